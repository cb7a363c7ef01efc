//! An entry with no `source`. It sets options of a mount that is there, both live and for the next boot.

use hostconfig_crds::{
    mount_options::{self, setting_of},
    reason::Reason,
    resources as spec,
};

use super::{
    Mount, OptionsOnly, Original, harm, remount,
    settings::{self, Setting, Settings},
};
use crate::{
    host::{
        drop_ins,
        mount_table::{self, Mounted, unescape},
    },
    kinds::{
        contract::{Clash, Cx, Difference, Verdict, Watch, all_true},
        procedure::{Assessed, Procedure},
        storage::{
            boot_order, boot_units,
            fstab::{Row, has},
            listing::Listing,
            recognition::{as_row, drop_covered, point_of},
        },
    },
    model::{Failure, Problem, Renderer},
};

/// systemd makes these mounts itself, and [`REMOUNT_UNIT`] then gives them their options from fstab.
const SYSTEMD_MOUNTS: &str = "/dev,/dev/pts,/dev/shm,/proc,/run,/sys";
const REMOUNT_UNIT: &str = "systemd-remount-fs.service";

/// What decides the mount's options at the next boot.
enum AtBoot {
    /// A line that fstab has.
    Listed(String),
    /// A line that fstab needs, which so far describes the mount as it is made today.
    Unlisted(String),
    /// No line is needed, or none is left to undo.
    Settled,
}

impl OptionsOnly {
    pub fn render(
        spec: &spec::Mount,
        path: &str,
        renderer: &mut Renderer<'_>,
    ) -> Result<Self, Failure> {
        let (options, mut settings) =
            (renderer.each("options", &spec.options, mount_options::check)?, Settings::new());
        for option in options.iter().flat_map(|it| it.split(',')) {
            mount_options::check_harmless(option, path)
                .map_err(|why| renderer.invalid("options", &why))?;
            settings.insert(setting_of(option).to_owned(), Setting::declared(option));
        }
        Ok(Self { settings, if_exists: spec.if_exists, added_line: None })
    }

    /// An entry with a `source` writes the whole line, so it must have all of our options itself.
    pub fn clash(&self, other: &Mount) -> Option<Clash> {
        let differs = |(name, ours): (&String, &Setting)| match (&other.options_only, &other.wanted)
        {
            (Some(theirs), _) => theirs.settings.get(name).is_some_and(|it| it.live != ours.live),
            (None, Some(row)) => settings::listed(name, &row.options).last() != Some(&ours.live),
            (None, None) => false,
        };
        let is_absent = other.options_only.is_none() && other.wanted.is_none();
        Clash::on([
            ("state", is_absent && !self.if_exists),
            ("options", self.settings.iter().any(differs)),
        ])
    }

    pub fn yield_to(&mut self, other: &Self) -> bool {
        self.settings.extract_if(.., |name, _| other.settings.contains_key(name)).count() > 0
    }

    /// Combines two originals.
    pub fn merge(mut self, later: Self) -> Self {
        for (name, later) in later.settings {
            let ours = &mut self.settings.entry(name).or_insert_with(|| later.clone()).replaced_by;
            ours.retain(|it| !later.replaced_by.contains(it));
            ours.extend(later.replaced_by);
        }
        Self { added_line: self.added_line.or(later.added_line), ..self }
    }

    fn declared(&self) -> impl Iterator<Item = &str> {
        self.settings.values().filter(|it| it.is_declared()).map(|it| it.live.as_str())
    }

    fn is_undo(&self) -> bool {
        self.declared().next().is_none()
    }

    pub async fn plan_change(&self, path: &str, cx: &mut Cx<'_>) -> Assessed<Original> {
        let mut table = mount_table::read(cx.host)?;
        let point = point_of(cx.host, &table, path.as_ref());
        drop_covered(cx.host, &mut table, &point);
        cx.watches.push(Watch::Path(point.clone()));
        let mut listing = Listing::read(cx, &table, &point)?;
        let mounted = table.iter().rfind(|it| it.point == point);
        let at_boot = match mounted {
            _ if self.is_undo() => listing.line()?.map_or(AtBoot::Settled, AtBoot::Listed),
            None if self.if_exists => return Ok(Verdict::Converged(None)),
            None => {
                let advice = "Correct `path`, add `source` and `type` to mount something, or set `ifExists: true`.";
                return Err(Problem::new(Reason::NotFound, format!("{path} is not a mount point"))
                    .advise(advice));
            }
            Some(mounted) => {
                for option in self.declared() {
                    remount::expect_possible(option, mounted)?;
                    harm::expect_none(cx, option, &point, &table, &listing.fstab.rows())?;
                }
                self.at_boot(cx, &listing, mounted, &table)?
            }
        };
        let mut difference = Difference::default();
        let row = self.edit_fstab(cx, &at_boot, &mut listing, &table, &mut difference).await?;
        let mut changed = Vec::new();
        for (name, setting) in &self.settings {
            let found = mounted.map(|it| settings::live(name, it));
            if let Some(found) = found.filter(|it| setting.needs_remount(cx.host, it)) {
                difference.add(found, &setting.live);
                changed.push(setting.live.as_str());
            }
        }
        // Remount before editing fstab, so that an option that the kernel refuses never gets listed.
        let remounts = !changed.is_empty();
        let mut steps =
            mounted.filter(|_| remounts).map(|it| remount::steps(it, &changed)).unwrap_or_default();
        steps.extend(listing.fstab.steps(cx).await?);
        let summary = all_true([("remount", remounts), ("edit fstab", listing.fstab.is_changed())]);
        let live_row = mounted.map(|it| as_row(it, &point.to_string_lossy(), &table));
        // The other fields are for an undo after the entry has gained a `source`.
        let original = Original {
            options_only: Some(self.earlier(mounted, &at_boot)),
            mounted: listing.rows.first().cloned().or(live_row),
            ours: Vec::from_iter(row),
            fstab: listing.fstab.undos.clone(),
            made_directories: 0,
            listed: Some(listing.rows.clone()),
            was_locked: None,
        };
        Ok(Procedure::new(steps, original).verdict(summary, difference, remounts))
    }

    fn at_boot(
        &self,
        cx: &mut Cx<'_>,
        listing: &Listing,
        mounted: &Mounted,
        table: &[Mounted],
    ) -> Result<AtBoot, Problem> {
        let path = mounted.point.to_string_lossy();
        let refuse = |cause: String, advice: &str| {
            Err(Problem::new(Reason::NotInEffect, cause).advise(advice))
        };
        let is_systemds = has(SYSTEMD_MOUNTS, &path);
        if (is_systemds || path == "/") && drop_ins::is_unit_masked(cx.host, REMOUNT_UNIT) {
            let cause =
                format!("{REMOUNT_UNIT} is masked, so {path} would lose its options at boot");
            return refuse(cause, "Unmask that unit.");
        } else if listing.rows.len() > 1 {
            return refuse(
                format!("/etc/fstab has several lines for {path}"),
                "Remove all but one.",
            );
        } else if let Some(line) = listing.line()? {
            return Ok(AtBoot::Listed(line));
        } else if is_systemds {
            let own = mounted.options.split_once(',').map_or("", |(_, own)| own);
            // Only a tmpfs keeps its own options in a remount that doesn't name them.
            let own = if mounted.file_system.ends_with("tmpfs") { "" } else { own };
            let options = format!("{},{own}", mounted.flags).replace(",seclabel", "");
            let options = options.trim_end_matches(',').to_owned();
            let (source, file_system) = (mounted.source.clone(), mounted.file_system.clone());
            return Ok(AtBoot::Unlisted(
                Row { source, path: path.into(), file_system, options }.line(0),
            ));
        }
        let host = cx.host;
        let has_ours = |row: &Row| {
            let mut declared = self.settings.iter().filter(|it| it.1.is_declared());
            declared.all(|(name, it)| !it.needs_edit(host, &settings::listed(name, &row.options)))
        };
        match boot_units::row_of_unit(cx, &path) {
            Some(row) if has_ours(&row) => Ok(AtBoot::Settled),
            Some(row) if row.ignores_source() => {
                Ok(AtBoot::Unlisted(boot_order::for_boot(host, &row, None, &[], table).line(0)))
            }
            _ => refuse(
                format!("/etc/fstab doesn't list {path}, so its options would be lost at boot"),
                "Add `source` and `type`, or set the options where the mount is made.",
            ),
        }
    }

    /// Changes only the options of the line. Returns the line's new row, if the line stays.
    async fn edit_fstab(
        &self,
        cx: &mut Cx<'_>,
        at_boot: &AtBoot,
        listing: &mut Listing,
        table: &[Mounted],
        difference: &mut Difference,
    ) -> Result<Option<Row>, Problem> {
        let (AtBoot::Listed(line) | AtBoot::Unlisted(line)) = at_boot else { return Ok(None) };
        let (before, found, after) = settings::split_line(line);
        let mut options = found.to_owned();
        for (name, setting) in &self.settings {
            if setting.needs_edit(cx.host, &settings::listed(name, found)) {
                options = settings::replace(&options, name, &setting.listed);
                let option = setting.listed.last().or(setting.replaced_by.last()).unwrap_or(name);
                difference.turn(format!("{option} in fstab"), !setting.listed.is_empty());
            }
            if setting.is_declared() && settings::is_overridden(&setting.live, &options) {
                options = format!("{},{}", settings::replace(&options, name, &[]), setting.live);
                difference.turn(format!("{} last in fstab", setting.live), true);
            }
        }
        let space = if before.ends_with([' ', '\t']) || options.is_empty() { "" } else { " " };
        let new = format!("{before}{space}{options}{after}");
        if self.added_line.as_ref() == Some(&new) {
            difference.turn("in fstab", false);
            return listing.declare(cx, table, None).await.map(|()| None);
        }
        let mut fields = before.split_ascii_whitespace().map(unescape);
        let [source, path, file_system] =
            std::array::from_fn(|_| fields.next().unwrap_or_default());
        let row = Row { source, path, file_system, options: unescape(&options) };
        if row.file_system.is_empty() {
            let cause = format!("the line for {} in /etc/fstab has no type", row.path);
            return Err(Problem::new(Reason::ParseError, cause).advise("Correct it on the host."));
        } else if !self.is_undo() {
            boot_units::expect_no_override(cx, &row).await?;
        }
        let is_unlisted = matches!(at_boot, AtBoot::Unlisted(_));
        if is_unlisted {
            difference.turn("in fstab", true);
        }
        if is_unlisted || new != *line {
            listing.set_line(&row, new)?;
        }
        Ok(Some(row))
    }

    /// Returns how our settings are before the change.
    fn earlier(&self, mounted: Option<&Mounted>, at_boot: &AtBoot) -> Self {
        let (options, added_line) = match at_boot {
            AtBoot::Listed(line) => (settings::split_line(line).1, None),
            AtBoot::Unlisted(line) => (settings::split_line(line).1, Some(line.clone())),
            AtBoot::Settled => ("", None),
        };
        let earlier = |(name, ours): (&String, &Setting)| {
            let live = mounted.map_or_else(|| ours.live.clone(), |it| settings::live(name, it));
            let (listed, replaced_by) = (settings::listed(name, options), vec![ours.live.clone()]);
            (name.clone(), Setting { live, listed, replaced_by })
        };
        Self { settings: self.settings.iter().map(earlier).collect(), if_exists: true, added_line }
    }
}

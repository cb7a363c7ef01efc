//! Plans the commands that bring the live mounts at a path to their desired state.

use std::{path::Path, time::Duration};

use hostconfig_crds::reason::Reason;

use super::{
    device,
    fstab::{Row, has},
    holders,
    options::{self, Effect, FLAGS},
    recognition::{self, as_row, first_mounted, same_type},
};
use crate::{
    host::{Host, command::quote, files::Entry, mount_table::Mounted},
    kinds::{
        contract::Cx,
        procedure::{Run, Step},
    },
    model::{Doing, Problem},
};

/// mount keeps trying an NFS server that is down for two minutes.
const MOUNT_TIMEOUT: Duration = Duration::from_secs(180);
const MOUNT: &str = r#"mount -t "$1" -o "$2" --source "$3" --target "$4""#;

/// The existing mounts that may be unmounted.
pub enum Unmounts {
    Any,
    Only(Vec<Row>),
    /// An undo unmounts only the mounts that we have made from these rows.
    Made(Vec<Row>),
}

pub struct Goal<'a> {
    /// The mount point, without links.
    pub path: &'a str,
    pub wanted: Option<&'a Row>,
    pub unmounts: Unmounts,
    /// The rows that fstab has for the path now.
    pub listed: &'a [Row],
    pub has_new_options: bool,
    pub format: bool,
    pub over_existing: bool,
}

#[derive(Default)]
pub struct LivePlan {
    pub steps: Vec<Step>,
    pub words: Vec<&'static str>,
    /// The mount that is there now.
    pub mounted: Option<Row>,
    /// The flags of that mount according to the kernel, whatever fstab says.
    pub flags: Option<String>,
    pub made_directories: usize,
    /// The wanted mount, if it is mounted already.
    pub kept: Option<Mounted>,
    /// A check that the wanted mount works, which runs before the present mount is removed.
    pub proof: Option<Run>,
    /// The command that removes the directories that we made. It runs after all other steps.
    pub rmdir: Option<Run>,
}

impl Goal<'_> {
    pub async fn plan(&self, cx: &mut Cx<'_>, table: &[Mounted]) -> Result<LivePlan, Problem> {
        let point = Path::new(self.path);
        let mut stack = Vec::from_iter(table.iter().filter(|it| it.point == point));
        let mut live = LivePlan::default();
        if let Some(top) = stack.last() {
            let listed = first_mounted(cx, self.listed, self.listed, top).await?.cloned();
            live.flags = Some(top.flags.clone());
            live.mounted = Some(listed.unwrap_or_else(|| as_row(top, self.path, table)));
        }
        let mut unmounts = 0;
        while let Some(top) = stack.last().copied() {
            let wanted = self.wanted.map_or(&[][..], std::slice::from_ref);
            if let Some(wanted) = first_mounted(cx, wanted, self.listed, top).await? {
                live.add_unmounts(point, unmounts);
                if unmounts == 0 {
                    self.remount(cx.host, wanted, top, &mut live)?;
                    live.kept = Some(top.clone());
                }
                return Ok(live);
            } else if !self.may_unmount(cx, top).await? {
                break;
            }
            self.expect_no_files_are_lost(cx, top, table)?;
            unmounts += 1;
            stack.pop();
        }
        let Some(wanted) = self.wanted else {
            live.add_unmounts(point, unmounts);
            return Ok(live);
        };
        match stack.last() {
            // An undo never hides what someone else has mounted since.
            Some(_) if unmounts == 0 && matches!(self.unmounts, Unmounts::Made(_)) => {
                return Ok(live);
            }
            Some(top) if !self.over_existing => {
                let cause = format!(
                    "{} ({}) is mounted at {} already, and fstab doesn't list it",
                    top.source, top.file_system, self.path
                );
                let advice = "Unmount it, or set `overExisting: true` to hide it.";
                return Err(Problem::new(Reason::MountFailed, cause).advise(advice));
            }
            None if unmounts == 0 => live.made_directories = self.check_point(cx.host, wanted)?,
            _ => {}
        }
        self.prepare_source(cx, wanted, &mut live).await?;
        if unmounts > 0 {
            let trial_mount = trial_mount(wanted, self.path, unmounts);
            // A device can be tried only once it is formatted.
            if live.steps.is_empty() {
                live.proof = Some(trial_mount);
            } else {
                live.steps.push(trial_mount.into());
            }
        }
        live.add_unmounts(point, unmounts);
        let script =
            format!("{}{}{MOUNT}", mount_point_script(cx.host, wanted), scope_prefix(wanted));
        let run = Run::script("mount", &script, &arguments(wanted, self.path));
        live.add("mount", as_mount_command(run));
        live.steps
            .push(recognition::remember(cx, &Row { path: self.path.into(), ..wanted.clone() }));
        Ok(live)
    }

    /// Fails if unmounting would delete files that the user has not agreed to lose. A tmpfs loses its
    /// files with its last mount.
    fn expect_no_files_are_lost(
        &self,
        cx: &Cx<'_>,
        top: &Mounted,
        table: &[Mounted],
    ) -> Result<(), Problem> {
        let (is_allowed, advice) = match self.unmounts {
            Unmounts::Any => (true, ""),
            Unmounts::Only(_) => {
                (self.over_existing, "Move them away, or set `overExisting: true`.")
            }
            Unmounts::Made(_) => (!cx.is_revert, "If they may go, declare the mount `Absent`."),
        };
        let is_last = table.iter().filter(|it| it.device == top.device).count() == 1;
        let is_in_memory = ["tmpfs", "ramfs"].contains(&top.file_system.as_str());
        if is_allowed || !is_in_memory || !is_last || cx.host.list(&top.point).next().is_none() {
            return Ok(());
        }
        let cause =
            format!("{} holds files in memory, and unmounting would delete them", self.path);
        Err(Problem::new(Reason::DirectoryNotEmpty, cause).advise(advice))
    }

    async fn may_unmount(&self, cx: &mut Cx<'_>, top: &Mounted) -> Result<bool, Problem> {
        // Only the source and the options tell one tmpfs from another.
        let could_be_another = |row: &&Row| {
            let differs = |effect| !options::with_effect(row, top, effect).is_empty();
            row.ignores_source()
                && top.file_system == row.file_system
                && (row.source != top.source
                    || differs(Effect::NeedsRemount)
                    || differs(Effect::NeedsNewMount))
        };
        let rows = match &self.unmounts {
            Unmounts::Any => return Ok(true),
            Unmounts::Only(rows) => rows.clone(),
            Unmounts::Made(rows) => {
                rows.iter().filter(|it| !could_be_another(it)).cloned().collect()
            }
        };
        Ok(first_mounted(cx, &rows, self.listed, top).await?.is_some())
    }

    fn remount(
        &self,
        host: &dyn Host,
        wanted: &Row,
        top: &Mounted,
        live: &mut LivePlan,
    ) -> Result<(), Problem> {
        if has(&top.flags, "rw")
            && has(&top.options, "ro")
            && !wanted.is_bind()
            && !wanted.has("ro")
        {
            let cause = format!(
                "the file system at {} has gone read-only, as it does after errors",
                self.path
            );
            let advice = "See `dmesg` on the node, and check the disk.";
            return Err(Problem::new(Reason::ReadOnlyFilesystem, cause).advise(advice));
        }
        let differs = |(flag, opposite): &(&str, &str)| {
            let last = wanted.options.rsplit(',').find(|it| it == flag || has(opposite, it));
            let usual = (*flag == "ro" && !wanted.is_bind()).then_some(false);
            last.map(|it| it == *flag)
                .or(usual)
                .is_some_and(|is_set| is_set != has(&top.flags, flag))
        };
        let is_same = live.mounted.as_ref().is_some_and(|it| options::are_same(it, wanted));
        let (is_new, is_served) =
            (self.has_new_options && !is_same, options::is_served(&top.file_system));
        // A wrong option would otherwise get into fstab unnoticed, and fail at the next boot.
        if is_new && top.file_system.starts_with("nfs") && !wanted.is_bind() {
            live.proof = Some(trial_mount(wanted, self.path, 1));
        }
        if FLAGS.iter().any(differs)
            || !options::with_effect(wanted, top, Effect::NeedsRemount).is_empty()
            || (is_new && !is_served)
        {
            // Keep the present flags, except `ro` and those that came from the old options in fstab.
            let had = |flag: &str| live.mounted.as_ref().is_some_and(|it| it.has(flag));
            let is_ours = !self.listed.is_empty();
            let flags = FLAGS.iter().filter(|(flag, _)| has(&top.flags, flag));
            let is_cleared = |flag: &str| flag == "ro" || (is_ours && had(flag));
            let flags =
                flags.map(|&(flag, opposite)| if is_cleared(flag) { opposite } else { flag });
            let start = if wanted.is_bind() || is_served { "remount,bind" } else { "remount" };
            let older = live.mounted.as_ref().filter(|it| self.listed.contains(it));
            let dropped = older.map(|it| options::dropped(it, wanted, top)).unwrap_or_default();
            let reset = |it: &&str| options::reset(&top.file_system, it, memory(host));
            let resets = Vec::from_iter(dropped.iter().filter_map(reset));
            // A remount that names no access-time flag keeps the present one.
            let is_strict = is_ours && had("strictatime") && !wanted.has("strictatime");
            let options = [start].into_iter().chain(is_strict.then_some("relatime")).chain(flags);
            let options = options.chain(resets.iter().map(String::as_str));
            let options = Vec::from_iter(options.chain(options::own(wanted))).join(",");
            let words = ["mount", "-o", &options, "--source", &top.source, "--target", self.path];
            live.add("remount", as_mount_command(Run::program(&words)));
        }
        Ok(())
    }

    /// Fails if the mount point is unsuitable. Returns the number of directories that must be created.
    fn check_point(&self, host: &dyn Host, wanted: &Row) -> Result<usize, Problem> {
        let path = Path::new(self.path);
        let refuse = |reason: Reason, cause: &str, advice: &str| {
            Err(Problem::new(reason, format!("{} {cause}", self.path)).advise(advice))
        };
        match host.find(path).doing("read", path)?.map(|it| it.entry) {
            None => Ok(path.ancestors().take_while(|it| host.stat(it).is_none()).count()),
            Some(Entry::Directory { empty }) if empty || self.over_existing => Ok(0),
            Some(Entry::File) if wanted.is_bind() && self.over_existing => Ok(0),
            Some(Entry::Directory { .. }) => refuse(
                Reason::DirectoryNotEmpty,
                "has entries, which a mount would hide",
                "Move them away, or set `overExisting: true`.",
            ),
            Some(_) => refuse(
                Reason::WrongType,
                "is not a directory",
                "Check the path; to bind a file over a file, set `overExisting: true`.",
            ),
        }
    }

    async fn prepare_source(
        &self,
        cx: &mut Cx<'_>,
        wanted: &Row,
        live: &mut LivePlan,
    ) -> Result<(), Problem> {
        let (source, file_system) = (&wanted.source, &wanted.file_system);
        let is_device = wanted.is_of_device();
        if !is_device && (!source.starts_with('/') || source.starts_with("//")) {
            return Ok(());
        }
        let Some(device) = device::resolve(cx, source).await? else {
            let cause = format!("the host has no {source}");
            let advice = "Attach it, or correct `source`.";
            return Err(Problem::new(Reason::NotFound, cause).advise(advice));
        };
        if !is_device {
            return Ok(());
        }
        let found = device::contents(cx.host, &device).await?;
        let fits = |it: &String| same_type(file_system, it);
        match &found[..] {
            [] if self.format => live.add("format", device::format(&device, file_system)),
            [] => {
                let cause = format!("{source} has no file system");
                let advice = "If it is to get one, set `format: true`.";
                return Err(Problem::new(Reason::MountFailed, cause).advise(advice));
            }
            [only] if fits(only) => {}
            // A device may show several signatures. For example, vfat's boot sector looks like a
            // partition table.
            _ if !self.format && found.iter().any(fits) => {}
            _ => {
                let cause = format!(
                    "{source} has {}, so it is neither formatted nor mounted as {file_system}",
                    found.join(", ")
                );
                let advice = "Correct `source` or `type`; or if its data may go, wipe it by hand.";
                return Err(Problem::new(Reason::DeviceNotBlank, cause).advise(advice));
            }
        }
        Ok(())
    }
}

impl LivePlan {
    fn add(&mut self, word: &'static str, run: Run) {
        self.steps.push(run.into());
        self.words.push(word);
    }

    fn add_unmounts(&mut self, point: &Path, count: usize) {
        for _ in 0..count {
            self.add("unmount", unmount(point));
        }
    }
}

/// Returns the host's memory in KiB.
pub fn memory(host: &dyn Host) -> Option<u64> {
    let text = host.lossy_text("/proc/meminfo".as_ref()).ok()?;
    let total = text.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    total.split_whitespace().next()?.parse().ok()
}

fn as_mount_command(run: Run) -> Run {
    let advice =
        "Check `source`, `type` and `options`; its output, and `dmesg` on the node, say why.";
    run.within(MOUNT_TIMEOUT).failing_as(Reason::MountFailed, advice)
}

fn unmount(point: &Path) -> Run {
    let point = point.to_owned();
    let run = Run::program(&["umount", "--no-canonicalize", "--", &point.to_string_lossy()]);
    as_mount_command(run).diagnosed(move |host, finished| {
        let mut holders = holders::of(host, &point);
        if holders.is_empty() && finished.output.contains("busy") {
            holders.push("the kernel, or a mapped file".to_owned());
        }
        let cause = format!(
            "{} is in use by {}, and is never unmounted by force",
            point.display(),
            holders.join(", ")
        );
        let advice = "Stop that first. After a Revert has given up, declare the mount `Absent`.";
        (!holders.is_empty()).then(|| Problem::new(Reason::InUse, cause).advise(advice))
    })
}

fn mount_point_script(host: &dyn Host, wanted: &Row) -> &'static str {
    match wanted.is_bind() && host.is_file(wanted.source.as_ref()) {
        true => "mkdir -p \"${4%/*}/\"\n[ -e \"$4\" ] || : >\"$4\"\n",
        false => "mkdir -p \"$4\"\n",
    }
}

/// Returns the prefix that gives a mount helper's daemon its own scope, so that it outlives our command.
fn scope_prefix(wanted: &Row) -> &'static str {
    let has_daemon = ["fuse", "glusterfs", "ntfs", "efs", "davfs"]
        .iter()
        .any(|it| wanted.file_system.starts_with(it));
    if has_daemon { "systemd-run --quiet --scope " } else { "" }
}

/// Returns the arguments for the [`MOUNT`] script.
fn arguments<'a>(row: &'a Row, point: &'a str) -> [&'a str; 4] {
    let options = if row.options.is_empty() { "defaults" } else { &row.options };
    [&row.file_system, options, &row.source, point]
}

/// Returns a command that tries the row in a private mount namespace, after this many unmounts.
fn trial_mount(row: &Row, point: &str, unmounts: usize) -> Run {
    let unmount = "umount -n --lazy --no-canonicalize -- \"$4\"\n";
    let inner = format!("{}{MOUNT} -n\n{unmount}", unmount.repeat(unmounts));
    let script =
        format!("unshare --mount --propagation private sh -ec {} sh \"$@\"", quote(&inner));
    let subject = "the old mount stays, because a trial of the new one";
    as_mount_command(Run::script(subject, &script, &arguments(row, point)))
}

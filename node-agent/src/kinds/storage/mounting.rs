//! From what is mounted at a path and what should be, to the commands between.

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
    model::problem::{Doing, Problem},
};

/// An NFS server that is down is tried for two minutes.
const MOUNT_TIMEOUT: Duration = Duration::from_secs(180);
const MOUNT: &str = r#"mount -t "$1" -o "$2" --source "$3" --target "$4""#;

pub enum Unmounts {
    Any,
    Only(Vec<Row>),
    /// For an undo: only the very mounts that we have made from these rows.
    Made(Vec<Row>),
}

pub struct Goal<'a> {
    /// The mount point, without links.
    pub path: &'a str,
    pub wanted: Option<&'a Row>,
    pub unmounts: Unmounts,
    /// What fstab has for the path now.
    pub listed: &'a [Row],
    pub has_new_options: bool,
    pub format: bool,
    pub over_existing: bool,
}

#[derive(Default)]
pub struct Live {
    pub steps: Vec<Step>,
    pub words: Vec<&'static str>,
    /// What is mounted there now.
    pub mounted: Option<Row>,
    /// As the kernel has them, whatever fstab says.
    pub flags: Option<String>,
    pub made_directories: usize,
    /// The wanted mount, where it is there already.
    pub kept: Option<Mounted>,
    /// Shows that the wanted mount works, before the present one is given up.
    pub proof: Option<Run>,
}

impl Goal<'_> {
    pub async fn plan(&self, cx: &mut Cx<'_>, table: &[Mounted]) -> Result<Live, Problem> {
        let point = Path::new(self.path);
        let mut stack = Vec::from_iter(table.iter().filter(|it| it.point == point));
        let mut live = Live::default();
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
                    self.remount(wanted, top, &mut live)?;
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
                let message = format!(
                    "{} ({}) is mounted at {} already, and fstab doesn't list it. Unmount it, or set `overExisting: true` to hide it.",
                    top.source, top.file_system, self.path
                );
                return Err(Problem::new(Reason::MountFailed, message));
            }
            None if unmounts == 0 => live.made_directories = self.check_point(cx.host, wanted)?,
            _ => {}
        }
        self.prepare_source(cx, wanted, &mut live).await?;
        if unmounts > 0 {
            let trial = trial(wanted, self.path, unmounts);
            // A device can be tried only once it is formatted.
            if live.steps.is_empty() {
                live.proof = Some(trial);
            } else {
                live.steps.push(trial.into());
            }
        }
        live.add_unmounts(point, unmounts);
        let script = format!("{}{}{MOUNT}", making_point(cx.host, wanted), outliving(wanted));
        live.add("mount", failing(Run::script("mount", &script, &arguments(wanted, self.path))));
        live.steps
            .push(recognition::remember(cx, &Row { path: self.path.into(), ..wanted.clone() }));
        Ok(live)
    }

    /// The files in a tmpfs go with its last mount.
    fn expect_no_files_are_lost(
        &self,
        cx: &Cx<'_>,
        top: &Mounted,
        table: &[Mounted],
    ) -> Result<(), Problem> {
        let (is_meant, advice) = match self.unmounts {
            Unmounts::Any => (true, ""),
            Unmounts::Only(_) => {
                (self.over_existing, "Move them away, or set `overExisting: true`.")
            }
            Unmounts::Made(_) => (!cx.is_revert, "If they may go, declare the mount `Absent`."),
        };
        let is_last = table.iter().filter(|it| it.device == top.device).count() == 1;
        let is_in_memory = ["tmpfs", "ramfs"].contains(&top.file_system.as_str());
        if is_meant || !is_in_memory || !is_last || cx.host.list(&top.point).next().is_none() {
            return Ok(());
        }
        let message = format!(
            "{} holds files in memory, and unmounting would delete them. {advice}",
            self.path
        );
        Err(Problem::new(Reason::DirectoryNotEmpty, message))
    }

    async fn may_unmount(&self, cx: &mut Cx<'_>, top: &Mounted) -> Result<bool, Problem> {
        // Every tmpfs looks like every other, apart from its source and its options.
        let could_be_another = |row: &&Row| {
            let differs = |effect| !options::with_effect(row, top, effect).is_empty();
            row.has_any_word_as_source()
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

    fn remount(&self, wanted: &Row, top: &Mounted, live: &mut Live) -> Result<(), Problem> {
        if has(&top.flags, "rw")
            && has(&top.options, "ro")
            && !wanted.is_bind()
            && !wanted.has("ro")
        {
            let message = format!(
                "the file system at {} has gone read-only, as it does after errors. See `dmesg` on the node, and check the disk.",
                self.path
            );
            return Err(Problem::new(Reason::ReadOnlyFilesystem, message));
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
            live.proof = Some(trial(wanted, self.path, 1));
        }
        if FLAGS.iter().any(differs)
            || !options::with_effect(wanted, top, Effect::NeedsRemount).is_empty()
            || (is_new && !is_served)
        {
            // It keeps what it had before, unless that came from options that are gone.
            let had = |flag: &str| live.mounted.as_ref().is_some_and(|it| it.has(flag));
            let is_ours = !self.listed.is_empty();
            let flags = FLAGS.iter().filter(|(flag, _)| has(&top.flags, flag));
            let flags =
                flags.map(
                    |(flag, opposite)| {
                        if *flag == "ro" || (is_ours && had(flag)) { *opposite } else { *flag }
                    },
                );
            let start = if wanted.is_bind() || is_served { "remount,bind" } else { "remount" };
            let options =
                Vec::from_iter([start].into_iter().chain(flags).chain(options::own(wanted)))
                    .join(",");
            let run = Run::program(&[
                "mount",
                "-o",
                &options,
                "--source",
                &top.source,
                "--target",
                self.path,
            ]);
            live.add("remount", failing(run));
        }
        Ok(())
    }

    /// Gives how many directories are missing.
    fn check_point(&self, host: &dyn Host, wanted: &Row) -> Result<usize, Problem> {
        let path = Path::new(self.path);
        let refuse =
            |reason: Reason, text: &str| Err(Problem::new(reason, format!("{} {text}", self.path)));
        match host.find(path).doing("read", path)?.map(|it| it.entry) {
            None => Ok(path.ancestors().take_while(|it| host.stat(it).is_none()).count()),
            Some(Entry::Directory { empty }) if empty || self.over_existing => Ok(0),
            Some(Entry::File) if wanted.is_bind() && self.over_existing => Ok(0),
            Some(Entry::Directory { .. }) => refuse(
                Reason::DirectoryNotEmpty,
                "has entries, which a mount would hide. Move them away, or set `overExisting: true`.",
            ),
            Some(_) => refuse(
                Reason::WrongType,
                "is not a directory. Check the path; to bind a file over a file, set `overExisting: true`.",
            ),
        }
    }

    async fn prepare_source(
        &self,
        cx: &mut Cx<'_>,
        wanted: &Row,
        live: &mut Live,
    ) -> Result<(), Problem> {
        let (source, file_system) = (&wanted.source, &wanted.file_system);
        let is_device = wanted.is_of_device();
        if !is_device && (!source.starts_with('/') || source.starts_with("//")) {
            return Ok(());
        }
        let Some(device) = device::resolve(cx, source).await? else {
            let message = format!("the host has no {source}. Attach it, or correct `source`.");
            return Err(Problem::new(Reason::NotFound, message));
        };
        if !is_device {
            return Ok(());
        }
        let found = device::contents(cx.host, &device).await?;
        let fits = |it: &String| same_type(file_system, it);
        match &found[..] {
            [] if self.format => live.add("format", device::format(&device, file_system)),
            [] => {
                let message = format!(
                    "{source} has no file system. If it is to get one, set `format: true`."
                );
                return Err(Problem::new(Reason::MountFailed, message));
            }
            [only] if fits(only) => {}
            // Such as vfat, whose boot sector passes for a partition table.
            _ if !self.format && found.iter().any(fits) => {}
            _ => {
                let message = format!(
                    "{source} has {}, so it is neither formatted nor mounted as {file_system}. Correct `source` or `type`; or if its data may go, wipe it by hand.",
                    found.join(", ")
                );
                return Err(Problem::new(Reason::DeviceNotBlank, message));
            }
        }
        Ok(())
    }
}

impl Live {
    fn add(&mut self, word: &'static str, run: Run) {
        self.steps.push(run.into());
        self.words.push(word);
    }

    fn add_unmounts(&mut self, point: &Path, count: usize) {
        (0..count).for_each(|_| self.add("unmount", unmount(point)));
    }
}

fn failing(run: Run) -> Run {
    let advice =
        "Check `source`, `type` and `options`; its output, and `dmesg` on the node, say why.";
    run.within(MOUNT_TIMEOUT).failing_as(Reason::MountFailed, advice)
}

fn unmount(point: &Path) -> Run {
    let point = point.to_owned();
    let run = Run::program(&["umount", "--no-canonicalize", "--", &point.to_string_lossy()]);
    failing(run).diagnosed(move |host, finished| {
        let mut holders = holders::of(host, &point);
        holders.extend(
            (holders.is_empty() && finished.output.contains("busy"))
                .then(|| "the kernel, or a mapped file".to_owned()),
        );
        let message = format!(
            "{} is in use by {}, and is never unmounted by force. Stop that first. After a Revert has given up, declare the mount `Absent`.",
            point.display(),
            holders.join(", ")
        );
        (!holders.is_empty()).then(|| Problem::new(Reason::InUse, message))
    })
}

fn making_point(host: &dyn Host, wanted: &Row) -> &'static str {
    match wanted.is_bind() && host.is_file(wanted.source.as_ref()) {
        true => "mkdir -p \"${4%/*}/\"\n[ -e \"$4\" ] || : >\"$4\"\n",
        false => "mkdir -p \"$4\"\n",
    }
}

/// A helper's daemon stays behind, and would be ended with our command.
fn outliving(wanted: &Row) -> &'static str {
    let has_daemon = ["fuse", "glusterfs", "ntfs", "efs", "davfs"]
        .iter()
        .any(|it| wanted.file_system.starts_with(it));
    if has_daemon { "systemd-run --quiet --scope " } else { "" }
}

/// For [`MOUNT`].
fn arguments<'a>(row: &'a Row, point: &'a str) -> [&'a str; 4] {
    let options = if row.options.is_empty() { "defaults" } else { &row.options };
    [&row.file_system, options, &row.source, point]
}

/// Replaces this many mounts with the row's, in a mount namespace that nothing else sees.
fn trial(row: &Row, point: &str, unmounts: usize) -> Run {
    let unmount = "umount -n --lazy --no-canonicalize -- \"$4\"\n";
    let inner = format!("{}{MOUNT} -n\n{unmount}", unmount.repeat(unmounts));
    let script =
        format!("unshare --mount --propagation private sh -ec {} sh \"$@\"", quote(&inner));
    failing(Run::script(
        "the old mount stays, because a trial of the new one",
        &script,
        &arguments(row, point),
    ))
}

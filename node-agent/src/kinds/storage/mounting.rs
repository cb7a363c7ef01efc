//! From what is mounted at a path and what should be, to the commands between.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use hostconfig_crds::reason::Reason;

use super::{device, fstab::Row, holders};
use crate::{
    host::{
        Host,
        files::Entry,
        mount_table::{self, Mounted},
    },
    kinds::{
        context::Cx,
        procedure::{Run, Step},
    },
    model::problem::{Doing, Problem},
};

/// An NFS server that is down is tried for two minutes.
const MOUNT_TIMEOUT: Duration = Duration::from_secs(180);
/// Each flag that the kernel shows, and the option that clears it.
const FLAGS: [(&str, &str); 6] = [
    ("ro", "rw"),
    ("nosuid", "suid"),
    ("nodev", "dev"),
    ("noexec", "exec"),
    ("noatime", "atime,relatime"),
    ("nodiratime", "diratime"),
];

pub enum Unmounts {
    Any,
    Only(Vec<Row>),
}

pub struct Goal<'a> {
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
}

impl Goal<'_> {
    pub async fn plan(&self, cx: &mut Cx<'_>) -> Result<Live, Problem> {
        let (table, point) = (mount_table::read(cx.host)?, point_of(cx.host, self.path.as_ref()));
        let mut stack = Vec::from_iter(table.iter().filter(|it| it.point == point));
        let mut live = Live::default();
        if let Some(top) = stack.last() {
            let listed = first_mounted(cx, self.listed, top).await?.cloned();
            live.flags = Some(top.flags.clone());
            live.mounted = Some(listed.unwrap_or_else(|| as_row(top, self.path, &table)));
        }
        while let Some(top) = stack.last().copied() {
            if let Some(wanted) =
                first_mounted(cx, self.wanted.map_or(&[], std::slice::from_ref), top).await?
            {
                if live.steps.is_empty() {
                    self.remount(wanted, top, &mut live)?;
                }
                return Ok(live);
            }
            if let Unmounts::Only(rows) = &self.unmounts
                && first_mounted(cx, rows, top).await?.is_none()
            {
                break;
            }
            live.add("unmount", unmount(&point));
            stack.pop();
        }
        let Some(wanted) = self.wanted else { return Ok(live) };
        match stack.last() {
            Some(top) if !self.over_existing => {
                let message = format!(
                    "{} ({}) is mounted at {} already, and fstab doesn't list it. Unmount it, or set `overExisting: true` to hide it.",
                    top.source, top.file_system, self.path
                );
                return Err(Problem::new(Reason::MountFailed, message));
            }
            None if live.steps.is_empty() => {
                live.made_directories = self.check_point(cx.host, wanted)?
            }
            _ => {}
        }
        self.prepare_source(cx, wanted, &mut live).await?;
        let script = format!(
            "{}mount -t \"$1\" -o \"$2\" --source \"$3\" --target \"$4\"",
            making_point(cx.host, wanted)
        );
        let options = if wanted.options.is_empty() { "defaults" } else { &wanted.options };
        let run = Run::script(
            "mount",
            &outliving(&script, wanted),
            &[&wanted.file_system, options, &wanted.source, self.path],
        );
        live.add("mount", failing(run));
        Ok(live)
    }

    fn remount(&self, wanted: &Row, top: &Mounted, live: &mut Live) -> Result<(), Problem> {
        let has = |list: &str, flag: &str| list.split(',').any(|it| it == flag);
        if has(&top.flags, "rw") && has(&top.options, "ro") && !is_bind(wanted) && !wanted.has("ro")
        {
            let message = format!(
                "the file system at {} has gone read-only, as it does after errors. See `dmesg` on the node, and check the disk.",
                self.path
            );
            return Err(Problem::new(Reason::ReadOnlyFilesystem, message));
        }
        let differs = |(flag, opposite): &(&str, &str)| {
            let last = wanted.options.rsplit(',').find(|it| it == flag || has(opposite, it));
            let usual = (*flag == "ro" && !is_bind(wanted)).then_some(false);
            last.map(|it| it == *flag)
                .or(usual)
                .is_some_and(|is_set| is_set != has(&top.flags, flag))
        };
        let is_same =
            live.mounted.as_ref().is_some_and(|it| own_options(it) == own_options(wanted));
        // Neither kind of network file system takes new options while it is mounted.
        let is_fixed = ["nfs", "fuse"].iter().any(|it| top.file_system.starts_with(it));
        if FLAGS.iter().any(differs) || (self.has_new_options && !is_same && !is_fixed) {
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
            let start = if is_bind(wanted) || is_fixed { "remount,bind" } else { "remount" };
            let options =
                Vec::from_iter([start].into_iter().chain(flags).chain(own_options(wanted)))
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
            Some(Entry::File) if is_bind(wanted) && self.over_existing => Ok(0),
            Some(Entry::Directory { .. }) => refuse(
                Reason::DirectoryNotEmpty,
                "has entries, which a mount would hide. Move them away, or set `overExisting: true`.",
            ),
            Some(Entry::Symlink(target)) => refuse(
                Reason::WrongType,
                &format!("is a symbolic link to {target}. Declare the target's path instead."),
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
        let is_device = device::is_named_by(source) && !is_bind(wanted);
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
            "{} is in use by {}, and is never unmounted by force. Stop that first.",
            point.display(),
            holders.join(", ")
        );
        (!holders.is_empty()).then(|| Problem::new(Reason::InUse, message))
    })
}

fn making_point(host: &dyn Host, wanted: &Row) -> &'static str {
    match is_bind(wanted) && host.is_file(wanted.source.as_ref()) {
        true => "mkdir -p \"${4%/*}/\"\n[ -e \"$4\" ] || : >\"$4\"\n",
        false => "mkdir -p \"$4\"\n",
    }
}

/// A FUSE helper stays behind, and would be ended with our command.
fn outliving(script: &str, wanted: &Row) -> String {
    let has_helper =
        ["fuse", "glusterfs", "ntfs"].iter().any(|it| wanted.file_system.starts_with(it));
    match has_helper {
        true => script.replace("mount -t", "systemd-run --quiet --scope mount -t"),
        false => script.to_owned(),
    }
}

/// The point itself is not touched, as a server that is down would hold up the agent.
fn point_of(host: &dyn Host, path: &Path) -> PathBuf {
    let real = || Some(host.resolve(path.parent()?)?.join(path.file_name()?));
    real().unwrap_or_else(|| path.to_owned())
}

fn is_bind(row: &Row) -> bool {
    row.has("bind") || row.has("rbind")
}

/// Without those that only the boot heeds.
fn own_options(row: &Row) -> Vec<&str> {
    let is_own = |it: &&str| {
        !["", "defaults", "nofail", "bind", "rbind"].contains(it) && !it.starts_with("x-systemd.")
    };
    row.options.split(',').filter(is_own).collect()
}

fn same_type(declared: &str, found: &str) -> bool {
    let family = |name: &str| match name {
        "nfs4" => "nfs".to_owned(),
        "smb3" => "cifs".to_owned(),
        "ntfs3" | "ntfs-3g" | "fuseblk" => "ntfs".to_owned(),
        other => other.trim_start_matches("fuse.").to_owned(),
    };
    declared == "auto" || family(declared) == family(found)
}

/// The first of the rows that `mounted` is a mount of, whatever its options.
async fn first_mounted<'a>(
    cx: &mut Cx<'_>,
    rows: &'a [Row],
    mounted: &Mounted,
) -> Result<Option<&'a Row>, Problem> {
    for row in rows {
        if is_mount_of(cx, row, mounted).await? {
            return Ok(Some(row));
        }
    }
    Ok(None)
}

async fn is_mount_of(cx: &mut Cx<'_>, row: &Row, mounted: &Mounted) -> Result<bool, Problem> {
    let host = cx.host;
    if is_bind(row) {
        let inode = |path: &Path| host.stat(path).map(|it| it.inode);
        return Ok(inode(row.source.as_ref()).is_some_and(|it| Some(it) == inode(&mounted.point)));
    } else if !same_type(&row.file_system, &mounted.file_system) {
        return Ok(false);
    } else if row.source.trim_end_matches('/') == mounted.source.trim_end_matches('/') {
        return Ok(true);
    }
    let Some(source) = device::resolve(cx, &row.source).await? else {
        // Such as tmpfs, whose source is any word.
        return Ok(!row.source.contains(['/', ':', '=']));
    };
    let says = |file: PathBuf, text: &str| host.text(&file).is_ok_and(|it| it.trim_end() == text);
    Ok(host.resolve(mounted.source.as_ref()).as_ref() == Some(&source)
        || says(device::details(&source).join("dev"), &mounted.device)
        || says(
            device::details(mounted.source.as_ref()).join("loop/backing_file"),
            &source.to_string_lossy(),
        ))
}

/// What would mount it again.
fn as_row(mounted: &Mounted, path: &str, table: &[Mounted]) -> Row {
    let is_outer = |it: &&Mounted| {
        it.device == mounted.device
            && it.point != mounted.point
            && Path::new(&mounted.root).starts_with(&it.root)
    };
    let outer = table.iter().find(is_outer).filter(|_| mounted.root != "/");
    let (source, file_system, more) = match outer {
        Some(outer) => {
            let inside = mounted.root[outer.root.len()..].trim_start_matches('/');
            (outer.point.join(inside).to_string_lossy().into_owned(), "none".to_owned(), "bind")
        }
        None => {
            let own = mounted.options.split_once(',').map_or("", |(_, own)| own);
            (mounted.source.clone(), mounted.file_system.clone(), own)
        }
    };
    let options = format!("{},{more}", mounted.flags).trim_end_matches(',').to_owned();
    Row { source, path: path.to_owned(), file_system, options }
}

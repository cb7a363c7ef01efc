//! Mount options, compared with what the kernel shows of a mount.

use std::collections::BTreeSet;

use super::fstab::{Row, has};
use crate::host::mount_table::Mounted;

/// Each flag that the kernel shows, and the options that clear it.
pub const FLAGS: [(&str, &str); 6] = [
    ("ro", "rw"),
    ("nosuid", "suid"),
    ("nodev", "dev"),
    ("noexec", "exec"),
    ("noatime", "atime,relatime"),
    ("nodiratime", "diratime"),
];
/// mount(8) handles these options itself for every type, so the file system never sees them.
const GENERAL: &str = "_netdev,async,auto,comment,group,iversion,loop,loud,noiversion,nolazytime,\
norelatime,nostrictatime,nouser,owner,private,rprivate,rshared,rslave,runbindable,shared,silent,\
slave,symfollow,unbindable,user,users";
/// The kernel shows each of these options whenever it is set, for every type.
const ALWAYS_SHOWN: &str = "sync,dirsync,lazytime,nosymfollow";

/// How one type of file system shows its options. Each string is a comma-separated list.
#[derive(Clone, Copy, Default)]
struct Dialect {
    /// The options that are shown whenever they are set.
    flags: &'static str,
    /// The keys that are shown with the value that they were given, unless that is the default.
    values: &'static str,
    /// The values that apply when their keys are not shown.
    defaults: &'static str,
    /// Other options that a mount may show although nobody has asked for them.
    usual: &'static str,
    /// The options that a remount can change.
    remountable: &'static str,
    /// The options that only control the mount command, or that the server may change.
    ignored: &'static str,
    /// Other spellings, and what the kernel shows for each.
    synonyms: &'static [(&'static str, &'static str)],
}

fn dialect(file_system: &str) -> Dialect {
    match file_system {
        "tmpfs" => Dialect {
            values: "size,nr_inodes,mode,uid,gid",
            defaults: "mode=1777,uid=0,gid=0",
            usual: "inode64",
            remountable: "size,nr_inodes",
            ..Dialect::default()
        },
        "xfs" => Dialect {
            flags: "usrquota,grpquota,prjquota,uqnoenforce,gqnoenforce,pqnoenforce,noquota,discard,\
                nouuid,wsync,noalign,swalloc,largeio,filestreams,grpid,inode32,inode64",
            values: "logbufs,logbsize,allocsize",
            usual: "inode64,logbufs=8,logbsize=32k,noquota",
            remountable: "inode32,inode64",
            ignored: "attr2,noikeep,sunit,swidth",
            synonyms: &[
                ("quota", "usrquota"),
                ("uquota", "usrquota"),
                ("gquota", "grpquota"),
                ("pquota", "prjquota"),
                ("qnoenforce", "uqnoenforce"),
                ("bsdgroups", "grpid"),
            ],
            ..Dialect::default()
        },
        "nfs" | "nfs4" => Dialect {
            flags: "hard,soft,softerr,noac,nocto,noresvport",
            values: "vers,proto,timeo,retrans,nconnect",
            defaults: "nconnect=1",
            usual: "hard,vers=4.2,proto=tcp,timeo=600,retrans=2,sec=sys,rsize=1048576,wsize=1048576,\
                local_lock=none",
            ignored: "bg,fg,retry,intr,nointr,sloppy",
            synonyms: &[("nfsvers", "vers"), ("tcp", "proto=tcp"), ("udp", "proto=udp")],
            ..Dialect::default()
        },
        "ext3" | "ext4" => Dialect {
            values: "data,commit,errors",
            usual: "data=ordered",
            remountable: "commit,errors",
            ..Dialect::default()
        },
        "btrfs" => Dialect {
            values: "subvol,subvolid",
            usual: "ssd,space_cache=v2,discard=async,subvol=/,subvolid=5",
            ..Dialect::default()
        },
        _ => Dialect::default(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Holds,
    NeedsRemount,
    /// The option is not in effect, and only a new mount would set it.
    NeedsNewMount,
    /// A bind mount has no such option, and mount(8) silently ignores it.
    Meaningless,
    /// The kernel doesn't show whether the option is in effect.
    Unknown,
}

/// Returns the row's options, without `bind` and those that only matter to the boot.
pub fn own(row: &Row) -> Vec<&str> {
    let is_own = |it: &&str| {
        !has(",defaults,auto,nofail,_netdev,bind,rbind", it) && !it.starts_with("x-systemd.")
    };
    row.options.split(',').filter(is_own).collect()
}

/// Whether both rows have the same options, in any order.
pub fn are_same(one: &Row, other: &Row) -> bool {
    let set = |row| BTreeSet::from_iter(own(row).into_iter().filter(|it| *it != "rw"));
    set(one) == set(other) && one.is_bind() == other.is_bind()
}

/// Whether a remount succeeds without changing the file system's own options.
pub fn ignores_remount(file_system: &str) -> bool {
    ["nfs", "fuse", "xfs", "overlay"].iter().any(|it| file_system.starts_with(it))
}

/// Returns the row's options that have this effect on the mount. [`FLAGS`] always count as [`Effect::Holds`].
pub fn with_effect<'a>(row: &'a Row, mounted: &Mounted, wanted: Effect) -> Vec<&'a str> {
    let all = own(row);
    let is_repeated = |at: usize| all[at + 1..].iter().any(|it| key(it) == key(all[at]));
    let last = (0..all.len()).filter(|at| !is_repeated(*at)).map(|at| all[at]);
    last.filter(|it| effect(it, row.is_bind(), mounted) == wanted).collect()
}

/// Returns the file system's own options that the mount has and that the row doesn't name, as the kernel
/// shows them. Those that any new mount may have are left out.
pub fn undeclared<'a>(row: &Row, mounted: &'a Mounted) -> Vec<&'a str> {
    let dialect = dialect(&mounted.file_system);
    let is_undeclared = |it: &&str| {
        !has("ro,rw,seclabel", it)
            && !has(dialect.usual, it)
            && !has(dialect.ignored, key(it))
            && !own(row).iter().any(|option| dialect.shown_key(option) == key(it))
    };
    mounted.options.split_terminator(',').filter(|it| !row.is_bind() && is_undeclared(it)).collect()
}

/// Returns the options that the mount still has from the row `older`, and that `wanted` has dropped.
pub fn dropped<'a>(older: &Row, wanted: &Row, mounted: &'a Mounted) -> Vec<&'a str> {
    let not_from_older = undeclared(older, mounted);
    let mut all = undeclared(wanted, mounted);
    all.retain(|it| !older.is_bind() && !not_from_older.contains(it));
    all
}

/// Returns the option with which a remount takes a dropped option back, if there is one. A remount keeps
/// most options that it isn't given. `memory` is the host's memory in KiB.
pub fn reset(file_system: &str, dropped: &str, memory: Option<u64>) -> Option<String> {
    // A tmpfs may use half of the memory by default, and has an inode for each of those pages.
    let pages = memory.map(|it| it / 4 / 2);
    let option = match (file_system, key(dropped)) {
        ("tmpfs", "size") => return Some(format!("size={}k", pages? * 4)),
        ("tmpfs", "nr_inodes") => return Some(format!("nr_inodes={}", pages?)),
        ("tmpfs", "huge") => "huge=never",
        ("ext3" | "ext4", "commit") => "commit=0",
        ("ext3" | "ext4" | "btrfs", "discard") => "nodiscard",
        ("xfs", "inode32") => "inode64",
        _ => return None,
    };
    Some(option.to_owned())
}

pub fn key(option: &str) -> &str {
    option.split('=').next().unwrap_or(option)
}

fn effect(option: &str, is_bind: bool, mounted: &Mounted) -> Effect {
    let shown = format!("{},{}", mounted.flags, mounted.options);
    let is_flag = FLAGS.iter().any(|(flag, opposite)| option == *flag || has(opposite, option));
    if is_flag
        || has(GENERAL, key(option))
        || option.to_lowercase().starts_with("x-")
        || has(&shown, option)
    {
        return Effect::Holds;
    } else if option == "strictatime" {
        let is_strict = !has(&shown, "relatime") && !has(&shown, "noatime");
        return if is_strict { Effect::Holds } else { Effect::NeedsRemount };
    } else if is_bind && option != "nosymfollow" {
        return Effect::Meaningless;
    } else if has(ALWAYS_SHOWN, option) {
        let is_fixed = option == "dirsync" || is_served(&mounted.file_system);
        return if is_fixed { Effect::NeedsNewMount } else { Effect::NeedsRemount };
    }
    let dialect = dialect(&mounted.file_system);
    let synonym = dialect.synonyms.iter().find(|(other, _)| *other == key(option));
    let option = synonym.map_or(option.to_owned(), |(from, to)| option.replacen(from, to, 1));
    match dialect.holds(&option, &shown) {
        None => Effect::Unknown,
        Some(true) => Effect::Holds,
        Some(false) if has(dialect.remountable, key(&option)) => Effect::NeedsRemount,
        Some(false) => Effect::NeedsNewMount,
    }
}

/// Whether a server or a helper provides the file system. Only the mount's own flags can change then.
pub fn is_served(file_system: &str) -> bool {
    ["nfs", "fuse"].iter().any(|it| file_system.starts_with(it))
}

impl Dialect {
    /// Returns the key under which the kernel shows the option.
    fn shown_key<'a>(&self, option: &'a str) -> &'a str {
        let synonym = self.synonyms.iter().find(|(other, _)| *other == key(option));
        match synonym.map_or(key(option), |(_, shown)| key(shown)) {
            "nr_blocks" => "size",
            other => other,
        }
    }

    fn holds(&self, option: &str, shown: &str) -> Option<bool> {
        if has(self.ignored, key(option)) || has(shown, option) {
            return Some(true);
        } else if has(self.flags, option) {
            return Some(false);
        } else if let Some(flag) = option.strip_prefix("no").filter(|it| has(self.flags, it)) {
            return Some(!has(shown, flag));
        }
        let (name, wanted) = option.split_once('=').filter(|it| has(self.values, it.0))?;
        let mut all = shown.split(',').chain(self.defaults.split(','));
        let found = all.find_map(|it| it.strip_prefix(name)?.strip_prefix('='))?;
        match name {
            "vers" => Some(found.starts_with(wanted)),
            "proto" => Some(found.trim_end_matches('6') == wanted.trim_end_matches('6')),
            "subvol" => Some(found.trim_matches('/') == wanted.trim_matches('/')),
            "data" | "errors" => Some(found == wanted),
            // The kernel rounds a size up to whole pages.
            "size" => Some(number(found)?.abs_diff(number(wanted)?) < 64 << 10),
            // Zero asks for the default, which we can't compare.
            "commit" | "timeo" | "subvolid" if wanted == "0" => None,
            _ => Some(number(found)? == number(wanted)?),
        }
    }
}

/// Parses a number with an optional unit. Returns `None` for a percentage or a name.
fn number(text: &str) -> Option<u64> {
    let text = text.to_lowercase();
    let unit = ["k", "m", "g", "t"].iter().position(|it| text.ends_with(it));
    let digits = &text[..text.len() - usize::from(unit.is_some())];
    digits.parse::<u64>().ok()?.checked_mul(1 << unit.map_or(0, |at| 10 * (at + 1)))
}

#[cfg(test)]
mod tests {
    use super::{Effect::*, *};

    #[test]
    fn an_option_is_judged_by_what_the_kernel_shows() {
        let xfs = ("xfs", "rw,attr2,inode64,logbufs=8,logbsize=32k,usrquota");
        let nfs = ("nfs4", "rw,vers=4.2,rsize=65536,hard,proto=tcp,timeo=600,retrans=2,sec=sys");
        let tmpfs = ("tmpfs", "rw,size=1024k,mode=700");
        for ((file_system, shown), options, expected) in [
            (xfs, "uquota,nodiscard,logbsize=32768,noatime,x-a.b", Holds),
            (xfs, "prjquota,pquota,noquota,logbufs=4,discard", NeedsNewMount),
            (xfs, "inode32,lazytime", NeedsRemount),
            (nfs, "nfsvers=4,vers=4.2,tcp,hard,bg,nconnect=1,timeo=600", Holds),
            (nfs, "nfsvers=3,vers=4.1,soft,nconnect=4,udp,sync", NeedsNewMount),
            (nfs, "rsize=1048576,tls", Unknown),
            (tmpfs, "size=1M,size=1048000,mode=0700,uid=0", Holds),
            (tmpfs, "size=2m", NeedsRemount),
            (tmpfs, "mode=1777,gid=4", NeedsNewMount),
            (tmpfs, "size=10%,uid=ann", Unknown),
            (("btrfs", "rw,subvol=/@data"), "subvol=@data", Holds),
        ] {
            let (device, root, point, source) = Default::default();
            let (flags, file_system) = ("rw,relatime".into(), file_system.into());
            let mounted =
                Mounted { device, root, point, source, flags, file_system, options: shown.into() };
            for option in options.split(',') {
                assert_eq!(effect(option, false, &mounted), expected, "{option}");
            }
        }
    }
}

//! Reads the kernel's swap areas, and builds the commands that change them.

use std::path::Path;

use hostconfig_crds::reason::Reason;

use crate::{
    host::{
        Host,
        files::Entry,
        mount_table::{escape, unescape},
    },
    kinds::procedure::Run,
    model::{Doing, Problem},
};

/// The swap signature is at the end of the first page, for any of these page sizes.
const PAGE_SIZES: [usize; 3] = [4 << 10, 16 << 10, 64 << 10];
/// This label tells a swap file that we have made from one that has replaced it.
const LABEL: &str = "hostconfig";
const LABEL_OFFSET: usize = 1052;
/// The disk space that must remain free after a new swap file is made.
const SPARE_BYTES: u64 = 64 << 20;
const ROOM: &str = r#"free=$(($(stat -f -c '%a * %S' "${1%/*}/")))
[ "$free" -ge "$3" ] || { echo "Its disk has only $((free >> 20)) MiB free."; exit 1; }
"#;
/// The file is made under another name, so that the real path never holds half a file.
const PREPARE: &str = r#"new=$1.hostconfig-new
mkdir -p "${1%/*}/"
rm -f "$new"
"#;
/// `chattr +C` turns off copy-on-write, which a swap file can't have.
const CREATE: &str = r#"trap 'rm -f "$new"' EXIT
umask 077
set -C
: >"$new"
chattr +C "$new" 2>/dev/null || true
fallocate --length "$2" "$new"
mkswap --label "$4" "$new"
sync "$new"
# systemd may have turned the old one on again, and the kernel replaces none that is on.
mv -fT "$new" "$1" || { swapoff -- "$1" && mv -fT "$new" "$1"; }
"#;

pub fn active(host: &dyn Host) -> Vec<String> {
    let text = host.lossy_text("/proc/swaps".as_ref()).unwrap_or_default();
    text.lines().skip(1).filter_map(|line| line.split_whitespace().next()).map(unescape).collect()
}

/// Returns the size of the swap file at the path, or 0 for a device. Fails if there is no swap
/// signature, because the path then holds someone's data.
pub fn existing(host: &dyn Host, path: &Path) -> Result<Option<u64>, Problem> {
    let Some(found) = host.stat(path) else { return Ok(None) };
    let is_readable = matches!(found.entry, Entry::File | Entry::Special);
    let start =
        if is_readable { host.read(path, 64 << 10).doing("read", path)? } else { Vec::new() };
    if PAGE_SIZES.iter().any(|size| start.get(size - 10..*size) == Some(b"SWAPSPACE2")) {
        return Ok(Some(found.size));
    }
    let cause = format!("{0} has no swap signature, and is left as it is", path.display());
    let advice =
        format!("Check the path; or if its data may go, run `mkswap {0}`.", path.display());
    Err(Problem::new(Reason::WrongType, cause).advise(advice))
}

pub fn has_our_label(host: &dyn Host, path: &Path) -> bool {
    let header = host.read(path, 4 << 10).unwrap_or_default();
    header.get(LABEL_OFFSET..).is_some_and(|it| it.starts_with(format!("{LABEL}\0").as_bytes()))
}

pub fn create(path: &str, size: u64) -> Run {
    for_new_file(&format!("{PREPARE}{ROOM}{CREATE}"), path, size)
}

/// Fails unless the disk has room for a new file beside the one that is there.
pub fn check_room(path: &str, size: u64) -> Run {
    for_new_file(&format!("{PREPARE}{ROOM}"), path, size)
}

fn for_new_file(script: &str, path: &str, size: u64) -> Run {
    let (size, room) = (size.to_string(), size.saturating_add(SPARE_BYTES).to_string());
    Run::script(&format!("making {path}"), script, &[path, &size, &room, LABEL])
}

pub fn expect_own_kernel(host: &dyn Host) -> Result<(), Problem> {
    if !host.is_file("/run/systemd/container".as_ref()) {
        return Ok(());
    }
    let cause =
        "this node is a container, so its swap is that of the machine around it, and is left alone";
    Err(Problem::new(Reason::Unsupported, cause).advise("Skip it here with `when`."))
}

/// The command refuses unless all swapped-out data fits in memory, since the kernel would otherwise
/// kill processes.
pub fn off(path: &str) -> Run {
    let script = r#"available=$(awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo)
used=$(awk 'BEGIN { name = ARGV[2]; ARGC = 2 } $1 == name { print $4 }' /proc/swaps "$2")
[ "${used:-0}" -le "$available" ] || { echo "It holds $((used >> 10)) MiB, and $((available >> 10)) MiB of memory are free."; exit 1; }
swapoff -- "$1""#;
    let advice = "If memory is short, give it `disruption: Drain`; its output says.";
    Run::script("swapoff", script, &[path, &escape(path)]).failing_as(Reason::CommandFailed, advice)
}

/// The command accepts swap that is on already, since systemd may turn it on while starting the command.
pub fn on(path: &str) -> Run {
    let script = r#"swapon -- "$1" || cut -d ' ' -f 1 /proc/swaps | grep -Fqx -- "$2""#;
    Run::script("swapon", script, &[path, &escape(path)])
}

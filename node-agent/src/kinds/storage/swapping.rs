//! Swap as the kernel has it, and the commands that change it.

use std::path::Path;

use hostconfig_crds::reason::Reason;

use crate::{
    host::{
        Host,
        files::Entry,
        mount_table::{escape, unescape},
    },
    kinds::procedure::Run,
    model::problem::{Doing, Problem},
};

/// The magic ends the first page, whatever size that is.
const PAGE_SIZES: [usize; 3] = [4 << 10, 16 << 10, 64 << 10];
/// Tells a swap file that we have made from one that has taken its place.
const LABEL: &str = "hostconfig";
const LABEL_OFFSET: usize = 1052;
/// What a new swap file must leave free, besides its own size.
const SPARE_BYTES: u64 = 64 << 20;
const ROOM: &str = r#"free=$(($(stat -f -c '%a * %S' "${1%/*}/")))
[ "$free" -ge "$3" ] || { echo "Its disk has only $((free >> 20)) MiB free."; exit 1; }
"#;
/// The file is made under another name, so that the path never has half of one.
const PREPARE: &str = r#"new=$1.hostconfig-new
mkdir -p "${1%/*}/"
rm -f "$new"
"#;
/// A file with copy-on-write can't be swap.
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
    let text = host.text("/proc/swaps".as_ref()).unwrap_or_default();
    text.lines().skip(1).filter_map(|line| line.split_whitespace().next()).map(unescape).collect()
}

/// The size of the swap file there, or 0 for a device. Anything else is someone's data.
pub fn existing(host: &dyn Host, path: &Path) -> Result<Option<u64>, Problem> {
    let Some(found) = host.stat(path) else { return Ok(None) };
    let is_readable = matches!(found.entry, Entry::File | Entry::Special);
    let start =
        if is_readable { host.read(path, 64 << 10).doing("read", path)? } else { Vec::new() };
    if PAGE_SIZES.iter().any(|size| start.get(size - 10..*size) == Some(b"SWAPSPACE2")) {
        return Ok(Some(found.size));
    }
    let message = format!(
        "{0} has no swap signature, and is left as it is. Check the path; or if its data may go, run `mkswap {0}`.",
        path.display()
    );
    Err(Problem::new(Reason::WrongType, message))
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
    let message = "this node is a container, so its swap is that of the machine around it, and is left alone. Skip it here with `when`.";
    Err(Problem::new(Reason::Unsupported, message))
}

/// All that is swapped out must fit in memory, or the kernel ends processes to make room.
pub fn off(path: &str) -> Run {
    let script = r#"available=$(awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo)
used=$(awk 'BEGIN { name = ARGV[2]; ARGC = 2 } $1 == name { print $4 }' /proc/swaps "$2")
[ "${used:-0}" -le "$available" ] || { echo "It holds $((used >> 10)) MiB, and $((available >> 10)) MiB of memory are free."; exit 1; }
swapoff -- "$1""#;
    let advice = "If memory is short, give it `disruption: Drain`; its output says.";
    Run::script("swapoff", script, &[path, &escape(path)]).failing_as(Reason::CommandFailed, advice)
}

/// systemd may get there first, as it starts this command.
pub fn on(path: &str) -> Run {
    let script = r#"swapon -- "$1" || cut -d ' ' -f 1 /proc/swaps | grep -Fqx -- "$2""#;
    Run::script("swapon", script, &[path, &escape(path)])
}

//! Block devices: which one a source names, and what is on it.

use std::path::{Path, PathBuf};

use hostconfig_crds::reason::Reason;

use crate::{
    host::{Host, command::Command, files::Entry},
    kinds::{
        contract::{Cx, Watch},
        procedure::Run,
    },
    model::Problem,
};

const TAGS: [&str; 4] = ["UUID", "LABEL", "PARTUUID", "PARTLABEL"];
/// Prints each signature on `$1`. It reads both ends first, because libblkid reports an unreadable
/// device as blank.
const SIGNATURES: &str = r#"signatures() {
  size=$(blockdev --getsize64 "$1") && [ "$size" -ge 1048576 ] || { echo "It is under 1 MiB."; return 1; }
  for start in 0 $((size - 1048576)); do
    dd if="$1" of=/dev/null bs=1M count=1 skip="$start" iflag=skip_bytes status=none || return
  done
  wipefs --no-act --noheadings --output TYPE -- "$1"
}
"#;
/// Formats a blank device. The lock keeps udev and other partitioning tools away meanwhile.
const FORMAT: &str = r#"command -v "mkfs.$2" >/dev/null || { echo "The host has no mkfs.$2; declare its package."; exit 1; }
exec 9<"$1"
flock 9
found=$(signatures "$1")
[ -z "$found" ] || { echo "It is not blank any more: $found"; exit 1; }
"mkfs.$2" "$1" </dev/null
"#;

/// Returns the path under /dev that a source such as `UUID=...` names, or `None` if it names no device.
pub fn link_of(source: &str) -> Option<PathBuf> {
    match source.split_once('=').filter(|(tag, _)| TAGS.contains(tag)) {
        Some((tag, value)) => {
            Some(format!("/dev/disk/by-{}/{}", tag.to_lowercase(), value.trim_matches('"')).into())
        }
        None => source.starts_with("/dev/").then(|| source.into()),
    }
}

pub fn is_named_by(source: &str) -> bool {
    link_of(source).is_some()
}

/// Returns the real path of a device or file. A missing device is watched, since it may appear later.
pub async fn resolve(cx: &mut Cx<'_>, source: &str) -> Result<Option<PathBuf>, Problem> {
    let Some(link) = link_of(source) else {
        return Ok(source.starts_with('/').then(|| cx.host.resolve(source.as_ref())).flatten());
    };
    let found = cx.host.resolve(&link);
    if found.is_some() {
        return Ok(found);
    }
    cx.watches.push(Watch::Path(link));
    if source.starts_with('/') {
        return Ok(None);
    }
    // udev's link may not exist yet, or may be spelled differently.
    let finished =
        cx.host.run(Command { args: &[source], ..Command::new("findfs \"$1\"") }).await?;
    Ok(finished.succeeded().then(|| cx.host.resolve(finished.output.trim().as_ref())).flatten())
}

/// Whether both sources name one device or file.
pub async fn is_same(cx: &mut Cx<'_>, one: &str, other: &str) -> Result<bool, Problem> {
    let one = resolve(cx, one).await?;
    Ok(one.is_some() && one == resolve(cx, other).await?)
}

/// Returns the device's directory in sysfs.
pub fn details(device: &Path) -> PathBuf {
    Path::new("/sys/class/block").join(device.file_name().unwrap_or_default())
}

/// Lists the device's signatures, partitions and holders. The list is empty only for a blank device.
pub async fn contents(host: &dyn Host, device: &Path) -> Result<Vec<String>, Problem> {
    let name = device.to_string_lossy();
    if !host.stat(device).is_some_and(|it| it.entry == Entry::Special) {
        let cause = format!("{name} is not a block device");
        return Err(Problem::new(Reason::WrongType, cause).advise("Correct `source`."));
    }
    let text = format!("{SIGNATURES}signatures \"$1\"");
    let finished = host.run(Command { args: &[&name], ..Command::new(&text) }).await?;
    let advice = "What can't be read is neither formatted nor mounted; check the device.";
    let output = finished.or_problem(Reason::HostError, &format!("reading {name}"), advice)?.output;
    let mut found = Vec::from_iter(output.split_whitespace().map(str::to_owned));
    found.dedup();
    let (details, base) =
        (details(device), |path: PathBuf| Some(path.file_name()?.to_string_lossy().into_owned()));
    let partitions = host.list(&details).filter(|it| host.is_file(&it.join("partition")));
    found.extend(partitions.filter_map(base).map(|it| format!("the partition {it}")));
    found.extend(
        host.list(&details.join("holders")).filter_map(base).map(|it| format!("{it} on top of it")),
    );
    Ok(found)
}

/// Returns the command that formats the device. The command first checks again that the device is blank.
pub fn format(device: &Path, file_system: &str) -> Run {
    let subject = format!("formatting {}", device.display());
    let script = format!("{SIGNATURES}{FORMAT}");
    Run::script(&subject, &script, &[&device.to_string_lossy(), file_system])
}

//! Checks what systemd will mount and use as swap at the next boot. Its generator turns fstab into
//! units, but other units and drop-ins can override those.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use hostconfig_crds::reason::Reason;

use super::{
    device,
    fstab::{self, Row},
    options,
    recognition::same_type,
};
use crate::{
    host::{Host, command::Command, drop_ins},
    kinds::contract::{Cx, Watch},
    model::Problem,
};

/// A unit in these directories overrides the one that is generated from fstab.
const ABOVE_FSTAB: [&str; 4] = [
    "/etc/systemd/system.control",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
];
const OTHERS: [&str; 5] = [
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/run/systemd/generator.late",
];
const GENERATOR_DIRECTORIES: [&str; 3] = [
    "/etc/systemd/system-generators",
    "/usr/lib/systemd/system-generators",
    "/lib/systemd/system-generators",
];
/// systemd makes its own mounts in these trees, and has no units for them. It takes their options from fstab.
const API_TREES: [&str; 4] = ["/dev", "/proc", "/run", "/sys"];
/// systemd shortens a longer name with a hash.
const MAX_NAME_BYTES: usize = 255;
/// Prints the units that a boot would start. A bad line makes the generator fail, but it still writes
/// the other units, so the script fails only if there are no mount units at all.
const GENERATE: &str = r#"units=$(mktemp -d -p /run)
trap 'rm -rf "$units"' EXIT
SYSTEMD_LOG_TARGET=null "$1" "$units" "$units" "$units" || ls "$units"/*.mount >/dev/null
for link in "$units"/*.wants/* "$units"/*.requires/*; do printf '%s\n' "${link##*/}"; done"#;

/// Fails unless the next boot mounts this row of fstab.
pub async fn expect_mounted(cx: &mut Cx<'_>, row: &Row) -> Result<(), Problem> {
    let name = unit_name(row.path.as_ref(), "mount");
    expect_no_override(cx, row).await?;
    let is_exempt = API_TREES.iter().any(|it| Path::new(&row.path).starts_with(it));
    if is_exempt || name.len() > MAX_NAME_BYTES {
        return Ok(());
    }
    expect_generated(cx, &row.path, |it| it == name).await
}

/// Whether a unit file, and not fstab, mounts this row at boot.
pub async fn is_mounted_by_unit(cx: &mut Cx<'_>, row: &Row) -> bool {
    let name = unit_name(row.path.as_ref(), "mount");
    let Some(file) = enabled_unit(cx.host, &name) else { return false };
    let files = [file].into_iter().chain(drop_ins_of(cx.host, &name)).collect();
    disagreement(cx, files, row).await.is_ok_and(|it| it.is_none())
}

/// Returns what a unit file, and not fstab, mounts at this point at boot.
pub fn row_of_unit(cx: &mut Cx<'_>, point: &str) -> Option<Row> {
    let name = unit_name(point.as_ref(), "mount");
    watch(cx, &name);
    let files = [enabled_unit(cx.host, &name)?].into_iter().chain(drop_ins_of(cx.host, &name));
    let files = Vec::from_iter(files);
    let last = |key| files.iter().rev().find_map(|file| setting(cx.host, file, key));
    Some(Row {
        source: last("What")?,
        path: point.to_owned(),
        file_system: last("Type").unwrap_or("auto".to_owned()),
        options: last("Options").unwrap_or_default(),
    })
}

/// Fails if a unit would mount something at this mount point, which fstab doesn't list.
pub fn expect_unmounted(cx: &mut Cx<'_>, point: &Path) -> Result<(), Problem> {
    for name in ["mount", "automount"].map(|suffix| unit_name(point, suffix)) {
        watch(cx, &name);
        if let Some(file) = enabled_unit(cx.host, &name) {
            return Err(started_by(&file, &name, &format!("mounts {}", point.display()), ""));
        }
    }
    Ok(())
}

/// Fails unless the next boot turns on the swap in this row of fstab.
pub async fn expect_swapping(cx: &mut Cx<'_>, row: &Row) -> Result<(), Problem> {
    let path = device::link_of(&row.source).unwrap_or_else(|| row.source.clone().into());
    let name = unit_name(&path, "swap");
    watch(cx, &name);
    for unit in [&name, "swap.target"] {
        if drop_ins::is_unit_masked(cx.host, unit) {
            return Err(masked(unit, &row.source));
        }
    }
    // udev escapes a label in its own way, so the unit's name is known only for a path.
    let is_name_known = row.source.starts_with('/') && name.len() <= MAX_NAME_BYTES;
    let is_match = |it: &str| if is_name_known { it == name } else { it.ends_with(".swap") };
    expect_generated(cx, &row.source, is_match).await
}

/// Fails if a unit would turn on this swap area, which fstab doesn't list. `area` must be a resolved path.
pub fn expect_not_swapping(cx: &mut Cx<'_>, area: &Path) -> Result<(), Problem> {
    let host = cx.host;
    cx.watches.push(Watch::Directory("/etc/systemd/system/swap.target.wants".into()));
    let files = ABOVE_FSTAB.iter().chain(&OTHERS).flat_map(|it| host.list(it.as_ref()));
    for file in files.filter(|it| it.extension().is_some_and(|it| it == "swap")) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let what = setting(host, &file, "What").unwrap_or_default();
        let what = device::link_of(&what).unwrap_or_else(|| what.into());
        if host.resolve(&what).is_some_and(|it| it == area)
            && let Some(file) = enabled_unit(host, &name)
        {
            let action = format!("turns on {}", area.display());
            return Err(started_by(&file, &name, &action, ", or declare the path `*`"));
        }
    }
    Ok(())
}

/// Fails if a unit or a drop-in would win over this row of fstab at boot.
pub async fn expect_no_override(cx: &mut Cx<'_>, row: &Row) -> Result<(), Problem> {
    let name = &unit_name(row.path.as_ref(), "mount");
    watch(cx, name);
    let unit = first_file(cx.host, &ABOVE_FSTAB, name);
    if unit.as_ref().is_some_and(|it| drop_ins::is_mask(cx.host, it)) {
        return Err(masked(name, &row.path));
    }
    let files = unit.into_iter().chain(drop_ins_of(cx.host, name)).collect();
    let Some((file, key)) = disagreement(cx, files, row).await? else { return Ok(()) };
    let cause = format!(
        "{} wins over /etc/fstab at boot, and its `{key}=` differs from what is declared",
        file.display()
    );
    let advice = "Remove that file, or make the two agree.";
    Err(Problem::new(Reason::Overridden, cause).advise(advice))
}

/// Finds a setting that differs from the row. `files` are a unit file, if there is one, and its drop-ins.
async fn disagreement(
    cx: &mut Cx<'_>,
    files: Vec<PathBuf>,
    row: &Row,
) -> Result<Option<(PathBuf, &'static str)>, Problem> {
    let unit = files.first().filter(|it| it.extension().is_some_and(|it| it == "mount"));
    for key in ["What", "Type", "Options"] {
        let last = files.iter().rev().find_map(|file| Some((file, setting(cx.host, file, key)?)));
        let Some((file, value)) = last.or(unit.map(|file| (file, String::new()))) else { continue };
        let agrees = match key {
            "What" if value == row.source => true,
            "What" => device::is_same(cx, &value, &row.source).await?,
            "Type" => value.is_empty() || row.is_bind() || same_type(&value, &row.file_system),
            _ => options::are_same(&Row { options: value, ..row.clone() }, row),
        };
        if !agrees {
            return Ok(Some((file.clone(), key)));
        }
    }
    Ok(None)
}

async fn expect_generated(
    cx: &Cx<'_>,
    subject: &str,
    is_match: impl Fn(&str) -> bool,
) -> Result<(), Problem> {
    let Some(generator) = first_file(cx.host, &GENERATOR_DIRECTORIES, "systemd-fstab-generator")
    else {
        return Ok(());
    };
    let (cause, advice) = if drop_ins::is_mask(cx.host, &generator) {
        let cause = format!("{} masks the generator that reads fstab", generator.display());
        (cause, "Remove that file.")
    } else if generated(cx, &generator).await?.is_none_or(|it| it.lines().any(&is_match)) {
        return Ok(());
    } else {
        let advice = "Look for `fstab=no` on the kernel's command line, and see `journalctl -b -g fstab-generator`. In a container, systemd ignores devices and swap.";
        ("systemd's fstab generator does not start it".to_owned(), advice)
    };
    let cause = format!("{subject} is in /etc/fstab, but would be missing after a boot: {cause}");
    Err(Problem::new(Reason::NotInEffect, cause).advise(advice))
}

async fn generated(cx: &Cx<'_>, generator: &Path) -> Result<Option<Rc<str>>, Problem> {
    let text = cx.host.lossy_text(fstab::PATH.as_ref()).unwrap_or_default();
    let inputs = cx.records().digest(&(text, generator));
    let (args, label) = (&[&*generator.to_string_lossy()], "systemd-fstab-generator");
    if let Some(answer) = cx.in_progress.cached::<Option<Rc<str>>>(label, &inputs) {
        return Ok(answer);
    }
    let finished =
        cx.host.run(Command { args, label, keep: 1 << 20, ..Command::new(GENERATE) }).await?;
    let answer: Option<Rc<str>> = finished.succeeded().then(|| finished.output.into());
    cx.in_progress.cache(label, &inputs, answer.clone());
    Ok(answer)
}

fn watch(cx: &mut Cx<'_>, name: &str) {
    let directory = Path::new("/etc/systemd/system");
    cx.watches.push(Watch::Path(directory.join(name)));
    cx.watches.push(Watch::Directory(directory.join(format!("{name}.d"))));
}

/// Returns the unit's file, if another unit wants or requires the unit and it is not generated from fstab.
fn enabled_unit(host: &dyn Host, name: &str) -> Option<PathBuf> {
    // Skip units generated from fstab, which stay behind until systemd reloads.
    let is_own = |directory: &&str| {
        let source = setting(host, &Path::new(directory).join(name), "SourcePath");
        source.as_deref() != Some(fstab::PATH)
    };
    let directories = Vec::from_iter(ABOVE_FSTAB.into_iter().chain(OTHERS).filter(is_own));
    let file = first_file(host, &directories, name).filter(|it| !drop_ins::is_mask(host, it))?;
    let is_list = |it: &PathBuf| it.extension().is_some_and(|it| it == "wants" || it == "requires");
    let mut lists = directories.iter().flat_map(|it| host.list(it.as_ref())).filter(is_list);
    let is_in_force = |list: &Path| {
        !drop_ins::is_unit_masked(host, &list.file_stem().unwrap_or_default().to_string_lossy())
    };
    lists.any(|list| host.is_link(&list.join(name)) && is_in_force(&list)).then_some(file)
}

fn first_file(host: &dyn Host, directories: &[&str], name: &str) -> Option<PathBuf> {
    directories.iter().map(|it| Path::new(it).join(name)).find(|it| host.stat(it).is_some())
}

/// Returns a mount unit's drop-ins in order. `a-b.mount` also gets those of `a-.mount` and of `mount`.
fn drop_ins_of(host: &dyn Host, name: &str) -> Vec<PathBuf> {
    let prefixes = name.rmatch_indices('-').map(|(at, _)| format!("{}.mount", &name[..=at]));
    let names = Vec::from_iter([name.to_owned()].into_iter().chain(prefixes));
    let places = || ABOVE_FSTAB.iter().chain(&OTHERS);
    let named = places().flat_map(|place| names.iter().map(move |it| format!("{place}/{it}.d")));
    let general = places().map(|place| format!("{place}/mount.d"));
    drop_ins::in_order(host, &Vec::from_iter(named.chain(general)))
}

/// Returns the key's last value in the file. Sections are ignored, since our keys occur in only one.
fn setting(host: &dyn Host, file: &Path, key: &str) -> Option<String> {
    let text = host.lossy_text(file).ok()?.replace("\\\n", " ");
    let (_, value) =
        text.lines().filter_map(|it| it.split_once('=')).rfind(|(name, _)| name.trim() == key)?;
    Some(value.trim().replace("%%", "%"))
}

fn masked(unit: &str, subject: &str) -> Problem {
    let cause = format!("{unit} is masked, so {subject} would be missing after a boot");
    let advice = format!("Run `systemctl unmask '{unit}'`.");
    Problem::new(Reason::NotInEffect, cause).advise(advice)
}

fn started_by(file: &Path, name: &str, action: &str, other_fix: &str) -> Problem {
    let cause = format!("{} {action} again at boot", file.display());
    Problem::new(Reason::Overridden, cause).advise(format!("Mask the unit {name}{other_fix}."))
}

/// Returns the name of the path's unit, as `systemd-escape --path` does.
pub fn unit_name(path: &Path, suffix: &str) -> String {
    let path: PathBuf = path.components().collect();
    let escape = |(at, byte): (usize, u8)| match byte {
        b'/' => "-".to_owned(),
        b'.' if at > 0 => ".".to_owned(),
        b':' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    let text = path.to_string_lossy();
    let name: String = text.trim_start_matches('/').bytes().enumerate().map(escape).collect();
    format!("{name}.{suffix}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_is_escaped_as_systemd_does_it() {
        let name = super::unit_name("/.a//b-c/d e.f/".as_ref(), "mount");
        assert_eq!(name, r"\x2ea-b\x2dc-d\x20e.f.mount");
    }
}

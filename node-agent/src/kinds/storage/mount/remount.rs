//! Changes single options of a live mount, and keeps all its others.

use hostconfig_crds::{
    mount_options::{FLAGS, setting_of},
    reason::Reason,
};

use super::settings;
use crate::{
    host::mount_table::Mounted,
    kinds::{
        procedure::{Run, Step},
        storage::fstab::has,
    },
    model::Problem,
};

/// Fails if the option is for another type of file system, or is `rw` for a file system that has failed.
pub fn expect_possible(option: &str, mounted: &Mounted) -> Result<(), Problem> {
    let (point, found) = (mounted.point.display(), &mounted.file_system);
    if option == "rw" && has(&mounted.flags, "rw") && has(&mounted.options, "ro") {
        let cause =
            format!("the file system at {point} has gone read-only, as it does after errors");
        let advice = "See `dmesg` on the node, and check the disk.";
        return Err(Problem::new(Reason::ReadOnlyFilesystem, cause).advise(advice));
    }
    let needed = match setting_of(option) {
        "hidepid" | "gid" => "proc",
        "size" => "tmpfs",
        _ => return Ok(()),
    };
    if found == needed {
        return Ok(());
    }
    let cause = format!("{option} is for {needed}, and {point} is {found}");
    Err(Problem::new(Reason::Unsupported, cause).advise("Take it out of `options`."))
}

pub fn steps(mounted: &Mounted, changed: &[&str]) -> Vec<Step> {
    // A remount clears the flags that it isn't given, so it gets all of them.
    let flag = |name: &str| match changed.iter().find(|it| setting_of(it) == name) {
        Some(option) => (*option).to_owned(),
        None => settings::live(name, mounted),
    };
    let mut flags = Vec::from_iter(FLAGS.iter().map(|group| flag(group[0])));
    flags.extend(has(&mounted.flags, "nosymfollow").then(|| "nosymfollow".to_owned()));
    let flags = flags.join(",");
    let mut all = Vec::new();
    let values = Vec::from_iter(changed.iter().copied().filter(|it| it.contains('=')));
    let (is_read_only, opens) = (has(&mounted.options, "ro"), changed.contains(&"rw"));
    if !values.is_empty() || (is_read_only && opens) {
        // This changes the file system under all its mounts, so it must not pass on the `ro` of one mount.
        let access = if is_read_only && !opens { "ro" } else { "rw" };
        let shared = ["sync", "lazytime"].into_iter().filter(|it| has(&mounted.options, it));
        let more = Vec::from_iter([access].into_iter().chain(shared).chain(values)).join(",");
        all.push(format!("remount,{flags},{more}"));
    }
    all.push(format!("remount,bind,{flags}"));
    let point = mounted.point.to_string_lossy();
    let run = |options: String| {
        // With both a source and a target, mount doesn't add the options from fstab.
        let words = ["mount", "-o", &options, "--source", &mounted.source, "--target", &point];
        let advice = "Check `options`; its output, and `dmesg` on the node, say why.";
        Step::from(Run::program(&words).failing_as(Reason::MountFailed, advice))
    };
    all.into_iter().map(run).collect()
}

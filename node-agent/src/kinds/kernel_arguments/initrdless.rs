//! Ubuntu's cloud images, which set GRUB_FORCE_PARTUUID. Their entry first boots without an initrd and
//! with `panic=-1`. If that boot fails, GRUB boots the same entry again with its initrd.

use hostconfig_crds::{formats::command_line::Changes, reason::Reason};

use super::grub_menu::kernel_line;
use crate::model::Problem;

const PANIC: &str = "panic=-1";
/// A function in grub.cfg. It makes GRUB boot this entry again unless the boot succeeds.
const NOTE_ATTEMPT: &str = "initrdfail";
const IS_SECOND_ATTEMPT: &str = r#"[ "${initrdfail}" = 1 ]"#;

pub fn is_entry(body: &[String]) -> bool {
    let last = body.iter().rev().find_map(|it| kernel_line(it));
    body.iter().any(|it| it.trim() == NOTE_ATTEMPT)
        && last.is_some_and(|(_, arguments)| arguments.ends_with(PANIC))
}

/// Returns the command line without the `panic=-1` that the entry appends.
pub fn without_panic(line: &str) -> &str {
    line.trim_end().strip_suffix(PANIC).filter(|it| it.ends_with(' ')).unwrap_or(line).trim_end()
}

/// Adapts the entry's lines for a trial, so that it boots with its initrd and GRUB doesn't try it again.
pub fn for_one_boot(body: &[String]) -> impl Iterator<Item = String> {
    let kept = body.iter().filter(|it| it.trim() != NOTE_ATTEMPT);
    kept.map(|it| it.replace(IS_SECOND_ATTEMPT, "[ 1 = 1 ]"))
}

pub fn expect_compatible(declared: &Changes) -> Result<(), Problem> {
    if !declared.touches(PANIC) || declared.present.iter().any(|it| it == PANIC) {
        return Ok(());
    }
    let cause = "GRUB_FORCE_PARTUUID makes GRUB put panic=-1 after all other arguments, so `panic` can't be changed here";
    let advice = "Set the sysctl kernel.panic instead, or remove that setting from /etc/default/grub.d and run update-grub.";
    Err(Problem::new(Reason::Overridden, cause).advise(advice))
}

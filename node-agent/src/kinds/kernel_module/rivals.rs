//! Finds lines in other modprobe.d files that would win over ours. modprobe reads the files in name
//! order, and uses the last value of an option and the first `install` command.

use std::path::{Path, PathBuf};

use hostconfig_crds::reason::Reason;

use crate::{
    host::{Host, drop_ins},
    model::Problem,
};

pub const DIRECTORIES: [&str; 5] = [
    "/etc/modprobe.d",
    "/run/modprobe.d",
    "/usr/local/lib/modprobe.d",
    "/usr/lib/modprobe.d",
    "/lib/modprobe.d",
];

/// A file's path, and a line of that file.
type Located = (PathBuf, String);

/// Returns a line that wins over our file. `options` is `None` if the module is to be blocked.
pub fn find(host: &dyn Host, module: &str, ours: &Path, options: Option<&str>) -> Option<Located> {
    first_line(host, |path, line| {
        path != ours && wins(line, module, options, path.file_name() > ours.file_name())
    })
}

/// Fails if someone else's `install` line makes modprobe do nothing, perhaps even without an error.
pub fn expect_not_blocked(host: &dyn Host, module: &str, ours: &Path) -> Result<(), Problem> {
    let blocks = |(path, line): &Located| {
        path != ours && does_nothing(&Vec::from_iter(line.split_whitespace().skip(2)))
    };
    let Some(rival) = line_for(host, "install", module).filter(blocks) else { return Ok(()) };
    Err(problem(rival, &format!("so modprobe does not load {module}")))
}

pub fn problem((path, line): Located, effect: &str) -> Problem {
    let cause = format!("{} says `{line}`, {effect}", path.display());
    let advice = "Remove that line, as with a fileEdit that this module requires.";
    Problem::new(Reason::Overridden, cause).advise(advice)
}

/// Returns the first line that starts with this command and module.
pub fn line_for(host: &dyn Host, verb: &str, module: &str) -> Option<Located> {
    first_line(host, |_, line| line.replace('-', "_").split_whitespace().take(2).eq([verb, module]))
}

fn first_line(host: &dyn Host, is_meant: impl Fn(&Path, &str) -> bool) -> Option<Located> {
    drop_ins::in_order(host, &DIRECTORIES).into_iter().find_map(|path| {
        let text = host.lossy_text(&path).ok()?.replace("\\\n", "");
        let line = text.lines().find(|line| is_meant(&path, line))?.trim().to_owned();
        Some((path, line))
    })
}

fn wins(line: &str, module: &str, options: Option<&str>, is_later: bool) -> bool {
    let [verb, name, ref rest @ ..] = Vec::from_iter(line.split_whitespace())[..] else {
        return false;
    };
    name.replace('-', "_") == module
        && match (verb, options) {
            ("install", None) => !is_later && !does_nothing(rest),
            ("options", Some(ours)) if is_later => {
                let ours = Vec::from_iter(ours.split_whitespace().map(split_option));
                let mut theirs = rest.iter().map(|it| split_option(it));
                theirs.any(|(key, value)| ours.iter().any(|it| it.0 == key && it.1 != value))
            }
            _ => false,
        }
}

/// Whether these words of an `install` line keep the module from loading.
pub fn does_nothing(command: &[&str]) -> bool {
    command.first().is_some_and(|it| matches!(it.rsplit('/').next(), Some("true" | "false")))
}

pub fn split_option(option: &str) -> (String, String) {
    let (key, value) = option.split_once('=').unwrap_or((option, "1"));
    (key.replace('-', "_"), super::live::normal_value(value))
}

#[cfg(test)]
mod tests {
    use super::wins;

    #[test]
    fn only_a_later_option_or_an_earlier_command_that_disagrees_wins() {
        for (line, options, is_later, expected) in [
            ("options a-b max-x=2", Some("max_x=1 y"), true, true),
            ("options a_b max_x=2", Some("max_x=1"), false, false),
            ("options a_b y=Y z=3", Some("max_x=1 y"), true, false),
            ("options a_bc max_x=2", Some("max_x=1"), true, false),
            ("# options a_b max_x=2", Some("max_x=1"), true, false),
            ("install a_b /sbin/modprobe -i a_b", None, false, true),
            ("install a_b /sbin/modprobe -i a_b", None, true, false),
            ("install a_b /bin/true", None, false, false),
        ] {
            assert_eq!(wins(line, "a_b", options, is_later), expected, "{line}");
        }
    }
}

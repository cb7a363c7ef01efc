//! The settings that the distribution's unit passes to sshd on its command line. They win over every file.

use super::words::arguments;

/// The files that can hold such options, each with the name of its variable.
pub const FILES: [(&str, &str); 2] =
    [("/etc/default/ssh", "SSHD_OPTS"), ("/etc/sysconfig/sshd", "OPTIONS")];

/// Returns the number of the line that sets the variable, and the text of each `-o` option in it.
pub fn settings(text: &str, variable: &str) -> Option<(usize, Vec<String>)> {
    let assignments = (1..).zip(text.lines()).filter_map(|(number, line)| {
        Some((number, line.trim().strip_prefix(variable)?.strip_prefix('=')?))
    });
    let (number, value) = assignments.last()?;
    let (mut words, mut all) = (arguments(&arguments(value).join(" ")).into_iter(), Vec::new());
    while let Some(word) = words.next() {
        match word.strip_prefix("-o") {
            Some("") => all.extend(words.next()),
            joined => all.extend(joined.map(str::to_owned)),
        }
    }
    Some((number, all))
}

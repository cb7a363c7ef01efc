//! Edits /etc/default/grub on a host with boot entries. grub2-mkconfig rewrites each entry's
//! arguments from two variables in that file, and a host may set either or both.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::goal::Goal;

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let value = r#""(?:[^"\\]|\\(?s:.))*"|'[^']*'|[^\s"';]*"#;
    Regex::new(&format!(r"(?m)^[ \t]*(?:export[ \t]+)?(GRUB_CMDLINE_LINUX(?:_DEFAULT)?)=({value})"))
        .expect("the pattern is valid")
});

struct Assignment<'a> {
    variable: &'a str,
    /// The byte range of the value, including its quotes.
    place: Range<usize>,
    quote: char,
    arguments: &'a str,
}

/// Returns the file with the goal's arguments in one assignment, and with the arguments that they
/// replace removed from all assignments.
pub fn with_goal(text: &str, goal: &Goal) -> String {
    let all = assignments(text);
    // An assignment counts unless a later one replaces it, as opposed to adding to it.
    let counts = |at: &usize| {
        let variable = all[*at].variable;
        all[at + 1..].iter().all(|it| it.variable != variable || it.arguments.contains(variable))
    };
    let mut counting = Vec::from_iter((0..all.len()).filter(counts).map(|at| &all[at]));
    counting.sort_by_key(|it| it.variable);
    if goal.holds(&Vec::from_iter(counting.iter().map(|it| it.arguments)).join(" ")) {
        return text.to_owned();
    }
    let Some(variable) = counting.first().map(|it| it.variable) else {
        let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        return format!("{text}{end}GRUB_CMDLINE_LINUX=\"{}\"\n", goal.apply(""));
    };
    let holder = counting.iter().rfind(|it| it.variable == variable).map(|it| it.place.start);
    counting.sort_by_key(|it| it.place.start);
    let mut text = text.to_owned();
    for Assignment { place, quote, arguments, .. } in counting.into_iter().rev() {
        // The shell joins a line that ends in a backslash with the next line.
        let old = arguments.replace("\\\n", "");
        let new = if Some(place.start) == holder { goal.apply(&old) } else { goal.clear(&old) };
        if new != old {
            text.replace_range(place.clone(), &format!("{quote}{new}{quote}"));
        }
    }
    text
}

fn assignments(text: &str) -> Vec<Assignment<'_>> {
    let all = ASSIGNMENT.captures_iter(text).filter_map(|found| {
        let (variable, value) = (found.get(1)?.as_str(), found.get(2)?);
        let quote = if value.as_str().starts_with('\'') { '\'' } else { '"' };
        let inner = value.as_str().strip_prefix(quote).and_then(|it| it.strip_suffix(quote));
        let arguments = inner.unwrap_or(value.as_str());
        Some(Assignment { variable, place: value.range(), quote, arguments })
    });
    all.collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use hostconfig_crds::formats::command_line::Changes;

    use super::{super::goal::Footprint, *};

    #[test]
    fn the_shell_finds_the_goal_however_the_variables_are_set() {
        let declared = Changes { present: vec!["a=2".into()], absent: vec!["quiet".into()] };
        let goal = Goal::new(declared, &Footprint::default(), &[]);
        for (text, expected) in [
            ("GRUB_CMDLINE_LINUX_DEFAULT=\"x quiet\" # \"why\"\n", "x a=2"),
            ("GRUB_CMDLINE_LINUX_DEFAULT='a=1 y'\nGRUB_CMDLINE_LINUX=\"x quiet\"\n", "x a=2 y"),
            ("export GRUB_CMDLINE_LINUX=quiet", "a=2"),
            ("GRUB_CMDLINE_LINUX=\"x \\\n quiet\"\n", "x a=2"),
            ("GRUB_CMDLINE_LINUX=\"a=1\"\nGRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX y\"\n", "y a=2"),
            ("GRUB_CMDLINE_LINUX=\"a=2\"\nGRUB_CMDLINE_LINUX=\"y\"\n", "y a=2"),
            ("GRUB_TIMEOUT=1", "a=2"),
        ] {
            let edited = with_goal(text, &goal);
            let script = format!("{edited}\necho $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT");
            let output = Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected, "{edited}");
            assert_eq!(with_goal(&edited, &goal), edited);
        }
    }
}

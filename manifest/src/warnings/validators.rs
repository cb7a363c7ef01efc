//! Finds a `validate` that never reads `$1`. Such a command checks the old file, and accepts any new content.

use hostconfig_crds::{host_config::strings_in, revision::Revision, validate::Issue};
use hostconfig_template::has_markup;

const SHELLS: [&str; 3] = ["sh", "bash", "dash"];

pub fn find(revision: &Revision) -> Vec<Issue> {
    let files = revision.files.iter().map(|it| (&it.validate, it.template)).enumerate();
    let edits = revision.file_edits.iter().map(|it| (&it.validate, it.template)).enumerate();
    let all = files.map(|it| ("files", it)).chain(edits.map(|it| ("fileEdits", it)));
    let mut issues = Vec::new();
    for (list, (at, (command, is_template))) in all {
        let Some(command) = command else { continue };
        let is_in_var = is_template && has_markup(command) && var_may_use_it(revision, command);
        if !is_in_var && !uses_argument(command) {
            let fix = if command.contains("%s") {
                "write \"$1\" in place of %s"
            } else {
                "give it \"$1\""
            };
            issues.push(Issue::new(
                format!("spec.{list}[{at}].validate"),
                format!("never uses $1, which is the path of the new content, so it can't check that content; {fix}"),
            ));
        }
    }
    issues
}

fn var_may_use_it(revision: &Revision, command: &str) -> bool {
    revision.vars.iter().filter(|var| command.contains(&var.name)).any(|var| {
        let values = var.value.iter().chain(var.cases.iter().map(|case| &case.value));
        let mut strings = values.flat_map(|it| strings_in("", it));
        var.value_from.is_some() || strings.any(|(_, it)| has_markup(it) || mentions_argument(it))
    }) || (!revision.vars_from.is_empty() && has_markup(command))
}

fn uses_argument(command: &str) -> bool {
    let interpreter = command.strip_prefix("#!").and_then(|rest| rest.lines().next());
    if interpreter.is_some_and(|line| !line.split(['/', ' ']).any(|word| SHELLS.contains(&word))) {
        return true;
    }
    // Quotes are ordinary text in a here-document, and `eval` expands what they hold.
    if command.contains("<<") || command.contains("eval ") {
        return mentions_argument(command);
    }
    mentions_argument(&expanded_parts(command))
}

fn mentions_argument(text: &str) -> bool {
    let words = Vec::from_iter(text.split([' ', '\t', '\n', ';']).filter(|it| !it.is_empty()));
    let loops_over_arguments = words.windows(3).any(|it| matches!(it, ["for", _, "do"]));
    let expands = |rest: &str| rest.strip_prefix('{').unwrap_or(rest).starts_with(['1', '@', '*']);
    loops_over_arguments || text.split('$').skip(1).any(expands)
}

/// Returns the command without its comments, escaped characters and text in single quotes.
fn expanded_parts(command: &str) -> String {
    let (mut kept, mut letters, mut in_quotes) = (String::new(), command.chars(), false);
    while let Some(letter) = letters.next() {
        let starts_word = kept.chars().next_back().is_none_or(char::is_whitespace);
        kept.push(match letter {
            '\\' => letters.next().map_or(' ', |_| '_'),
            '\'' if !in_quotes => letters.find(|it| *it == '\'').unwrap_or(' '),
            '#' if !in_quotes && starts_word => letters.find(|it| *it == '\n').unwrap_or(' '),
            other => other,
        });
        in_quotes ^= letter == '"';
    }
    kept
}

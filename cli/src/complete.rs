//! Shell completion: scripts for `kubectl-hostconfig`, and candidates for the completion of `kubectl` itself.

use std::{env, io, path::Path, process::ExitCode, time::Duration};

use clap::{Arg, CommandFactory, FromArgMatches};
use k8s_openapi::api::core::v1::Node;

use crate::{arguments::Arguments, connect::Flags, name::BINARY, page, snapshot::Snapshot};

/// kubectl runs a program of this name with the words typed so far.
const HELPER: &str = "kubectl_complete-hostconfig";
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, PartialEq)]
enum Wanted {
    Words(Vec<String>),
    Configs,
    Nodes,
    Files,
}

pub fn script(shell: clap_complete::Shell) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), BINARY, &mut script);
    page::write(io::stdout(), &String::from_utf8_lossy(&script));
    ExitCode::SUCCESS
}

pub fn is_asked_by_kubectl() -> bool {
    let program = env::args_os().next().unwrap_or_default();
    Path::new(&program).file_stem().is_some_and(|name| name == HELPER)
}

/// Prints one candidate on each line, then a directive for kubectl: 0 offers file names too, and 4 does not.
pub async fn answer_kubectl() -> ExitCode {
    let mut words: Vec<String> =
        env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let partial = words.pop().unwrap_or_default();
    let (candidates, directive) = match wanted(&words, &partial) {
        Wanted::Files => (Vec::new(), 0),
        Wanted::Words(candidates) => (candidates, 4),
        names => {
            let found = tokio::time::timeout(TIMEOUT, look_up(&words, names)).await;
            (found.ok().flatten().unwrap_or_default(), 4)
        }
    };
    let mut page = page::Page::default();
    candidates.iter().filter(|it| it.starts_with(&partial)).for_each(|it| page.line([it.into()]));
    page.line([format!(":{directive}").into()]);
    page.print();
    ExitCode::SUCCESS
}

fn wanted(words: &[String], partial: &str) -> Wanted {
    let mut root = Arguments::command();
    root.build();
    let command = words.iter().find_map(|word| root.find_subcommand(word));
    let arguments = || command.unwrap_or(&root).get_arguments();
    let long = |argument: &Arg| argument.get_long().map(|long| format!("--{long}"));
    let takes_the_word = |argument: &&Arg| {
        let spellings = [long(argument), argument.get_short().map(|short| format!("-{short}"))];
        argument.get_action().takes_values()
            && !argument.is_require_equals_set()
            && spellings.iter().flatten().any(|spelling| Some(spelling) == words.last())
    };
    let argument = match (arguments().find(takes_the_word), command) {
        (Some(flag), _) => Some(flag),
        _ if partial.starts_with('-') => {
            return Wanted::Words(arguments().filter_map(long).collect());
        }
        (None, Some(command)) => command.get_positionals().next(),
        (None, None) => {
            return Wanted::Words(root.get_subcommands().map(|it| it.get_name().into()).collect());
        }
    };
    match argument.and_then(|it| it.get_value_names()?.first()).map(|name| name.as_str()) {
        Some("CONFIG") => Wanted::Configs,
        Some("NODE") => Wanted::Nodes,
        Some("FILE") => Wanted::Files,
        _ => {
            let values = argument.into_iter().flat_map(Arg::get_possible_values);
            let is_audit = command.is_some_and(|it| it.get_name() == "audit");
            let names = values.map(|value| value.get_name().to_owned());
            Wanted::Words(names.filter(|name| is_audit || name != "csv").collect())
        }
    }
}

async fn look_up(words: &[String], wanted: Wanted) -> Option<Vec<String>> {
    // A placeholder replaces the word being typed, so that the line parses and its connection flags are read.
    let line = [BINARY].into_iter().chain(words.iter().map(String::as_str)).chain(["name"]);
    let matches = Arguments::command().try_get_matches_from(line).ok()?;
    let cluster = Flags::from_arg_matches(&matches).ok()?.connect().ok()?;
    if wanted == Wanted::Nodes {
        return cluster.names::<Node>().await.ok();
    }
    let snapshot = Snapshot::of_configs(&cluster).await.ok()?;
    Some(snapshot.live_configs().map(|(name, _)| name.clone()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_position_wants_its_own_kind_of_word() {
        let after = |line: &str| wanted(&Vec::from_iter(line.split(' ').map(str::to_owned)), "");
        assert_eq!(after("status --watch"), Wanted::Configs);
        assert_eq!(after("--context a pause web --node"), Wanted::Nodes);
        assert_eq!(after("plan -f"), Wanted::Files);
        assert_eq!(after("lint -o"), Wanted::Words(vec!["text".into(), "json".into()]));
    }
}

//! Checks that sshd really uses the settings that we have written.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use hostconfig_crds::reason::Reason;

use super::{
    config::{Config, DIRECTORY, DROP_INS, Directive, Located, may_be_config},
    effective::{Query, Settings, query_sshd},
    reload::expect_reloaded,
};
use crate::{
    host::files,
    kinds::contract::{Cx, InProgress},
    model::Problem,
};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_CHECKS: usize = 5;

/// Each line with one of these keywords adds to the earlier lines, so none can be overridden.
const CUMULATIVE: [&str; 11] = [
    "acceptenv",
    "allowgroups",
    "allowusers",
    "denygroups",
    "denyusers",
    "hostcertificate",
    "hostkey",
    "listenaddress",
    "persourcepenalties",
    "port",
    "subsystem",
];

/// The files that we have written, and have not checked with sshd since.
#[derive(Default)]
struct JustWritten(HashSet<PathBuf>);

/// Notes that a file was written. Returns whether it must be observed again, to check it with sshd.
pub fn note_written(in_progress: &InProgress, path: &Path) -> bool {
    let is_config = may_be_config(path);
    if is_config {
        in_progress.get::<JustWritten>().0.insert(path.to_owned());
    }
    is_config
}

/// Turns the first failed check after a write into a wait, so that the rest of the config is applied
/// first. A later resource may remove a conflicting line, or create a file that ours refers to.
pub async fn wait_after_write(cx: &mut Cx<'_>, path: &Path) -> Option<Problem> {
    if !may_be_config(path) || !cx.in_progress.get::<JustWritten>().0.remove(path) {
        return None;
    }
    expect_file_in_effect(cx, path).await.err()?;
    Some(Problem::new(Reason::Applying, "the resource has been changed, and is being checked"))
}

/// Like [`expect_in_effect`], for the whole content of the file.
pub async fn expect_file_in_effect(cx: &mut Cx<'_>, path: &Path) -> Result<(), Problem> {
    let content = cx.host.read(path, MAX_FILE_BYTES).unwrap_or_default();
    expect_in_effect(cx, path, &String::from_utf8_lossy(&content)).await
}

/// Fails unless sshd uses each setting of `text`, which is all or part of the file at `path` as the
/// host has it now. Does nothing for a file that is not one of sshd's.
///
/// The reason is `Overridden` where another line wins, and `NotInEffect` where sshd doesn't read the
/// file or rejects its config. No message quotes a value.
pub async fn expect_in_effect(cx: &mut Cx<'_>, path: &Path, text: &str) -> Result<(), Problem> {
    if !may_be_config(path) {
        return Ok(());
    }
    // If a file changes during the check, sshd and we have read different configs.
    for _ in 0..MAX_CHECKS {
        let config = Config::read(cx.host);
        let result = check(cx, &config, path, text).await;
        if config.is_current(cx.host) {
            return result;
        }
    }
    Err(files::busy(DIRECTORY.as_ref()))
}

async fn check(cx: &mut Cx<'_>, config: &Config, path: &Path, text: &str) -> Result<(), Problem> {
    let Some(file) = cx.host.resolve(path) else { return Ok(()) };
    let is_read = config.files.iter().any(|read| **read == *file);
    let is_drop_in = cx.host.resolve(DROP_INS.as_ref()).as_deref() == file.parent();
    if !is_read && !is_drop_in {
        return Ok(());
    }
    cx.watches.extend(config.watches.iter().cloned());
    let declared = Vec::from_iter(text.lines().filter_map(Directive::parse));
    let settings = query_sshd(cx, config, Query::Global).await?;
    let check = Check { cx, config, settings: settings.as_deref() };
    if is_read {
        check.read_file(&file, &declared).await?;
        return expect_reloaded(cx);
    }
    check.unread_file(path, &declared).await
}

struct Check<'a> {
    cx: &'a Cx<'a>,
    config: &'a Config,
    /// `None` if the host has no sshd, or sshd has no host key yet.
    settings: Option<&'a Settings>,
}

impl Check<'_> {
    async fn read_file(&self, file: &Path, declared: &[Directive]) -> Result<(), Problem> {
        let (mut seen, mut checked) = (HashSet::new(), HashSet::new());
        for ours in &self.config.lines {
            let Directive { keyword, .. } = &ours.directive;
            if *ours.file != *file || CUMULATIVE.contains(&keyword.as_str()) {
                continue;
            }
            // A further copy of the same line, such as in a `Match` section, belongs to someone else.
            let copies = declared.iter().filter(|it| it.is_same(&ours.directive)).count();
            let nth_copy = (0..copies).find(|nth| !seen.contains(&(&ours.directive.text, *nth)));
            let Some(nth_copy) = nth_copy else { continue };
            seen.insert((&ours.directive.text, nth_copy));
            if !checked.insert((keyword, &ours.criteria)) {
                continue;
            }
            let winner = winner(self.config, ours);
            let is_in_effect =
                if ours.is_for_all() { self.agrees(&ours.directive).await } else { None };
            // If sshd can't say, decide by the order of the lines.
            if !is_in_effect.unwrap_or_else(|| winner.directive.is_same(&ours.directive)) {
                return Err(overridden(self.config, ours, winner));
            }
        }
        Ok(())
    }

    async fn unread_file(&self, path: &Path, declared: &[Directive]) -> Result<(), Problem> {
        if self.settings.is_none() {
            return Ok(());
        }
        for ours in declared {
            // A global line in an unread file may match sshd's value by chance, but a `Match` section
            // never applies.
            if ours.keyword == "match" || self.agrees(ours).await == Some(false) {
                let cause = format!(
                    "sshd doesn't read {}, so its {} has no effect",
                    path.display(),
                    ours.name
                );
                let advice = format!(
                    "Give the file a name that an `Include` line of {DIRECTORY}/sshd_config matches, or add such a line at the top."
                );
                return Err(Problem::new(Reason::NotInEffect, cause).advise(advice));
            }
        }
        Ok(())
    }

    /// Whether sshd has the value that this line asks for. Returns `None` if sshd can't say.
    async fn agrees(&self, ours: &Directive) -> Option<bool> {
        let found = self.settings?.values(&ours.keyword);
        if *found == [ours.arguments.join(" ")] {
            return Some(true);
        }
        // sshd prints `2m` as `120`, and `+name` as a whole list. So compare with what it would print if
        // our line came first.
        let globals = self.config.lines.iter().filter(|line| line.criteria.is_empty());
        let lines = [ours].into_iter().chain(globals.map(|line| &line.directive));
        let text = String::from_iter(lines.map(|line| format!("{}\n", line.text)));
        let supposed = query_sshd(self.cx, self.config, Query::OfText(&text)).await.ok()??;
        Some(supposed.values(&ours.keyword).iter().all(|value| found.contains(value)))
    }
}

/// Returns the line that sshd obeys in the connections that our line applies to.
fn winner<'a>(config: &'a Config, ours: &'a Located) -> &'a Located {
    let mut rivals =
        config.lines.iter().filter(|line| line.directive.keyword == ours.directive.keyword);
    // A line in a matching section wins over every global line, whatever their order.
    let applies = |line: &&Located| {
        !line.criteria.is_empty() && (line.is_for_all() || line.criteria == ours.criteria)
    };
    let in_section = rivals.clone().find(applies);
    in_section.or_else(|| rivals.find(|it| it.criteria.is_empty())).unwrap_or(ours)
}

fn overridden(config: &Config, ours: &Located, winner: &Located) -> Problem {
    let name = &ours.directive.name;
    if winner.directive.is_same(&ours.directive) {
        let files = Vec::from_iter(config.files.iter().map(|file| file.to_string_lossy()));
        let cause = format!("`sshd -T` shows another value for {name}");
        let advice = format!("Look for a `Match` section that sets it, in {}.", files.join(", "));
        return Problem::new(Reason::Overridden, cause).advise(advice);
    }
    let why = match winner.criteria == ours.criteria {
        true => "sshd keeps the first value that it reads",
        false => "its `Match all` section overrides ours",
    };
    let (file, line) = (winner.file.display(), winner.line);
    let cause = format!("{file}, line {line}, gives {name} another value, and {why}");
    Problem::new(Reason::Overridden, cause).advise("Remove that line, or change it there.")
}

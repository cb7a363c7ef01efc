//! Asks modprobe and modinfo about a module, and keeps each answer until modprobe's config changes.

use std::collections::HashMap;

use hostconfig_crds::reason::Reason;

use super::rivals::{self, does_nothing, parts};
use crate::{
    host::{command::Command, drop_ins},
    kinds::contract::Cx,
    model::problem::Problem,
};

/// This loads nothing. systemd-modules-load heeds the blacklist, though modprobe by itself does not.
const DRY_RUN: &str = "modprobe --show-depends --use-blacklist -- \"$1\"";
const PARAMETERS: &str = "modinfo --parameters -- \"$1\"";
/// The kernel takes these for every module.
const GENERAL_OPTIONS: [&str; 2] = ["async_probe", "dyndbg"];

/// Each answer by its question and module, with the digest of the config that it is from.
#[derive(Default)]
struct Cache(HashMap<(&'static str, String), (String, Option<String>)>);

/// Why the next boot would not load the module with these options, though our files ask for it.
pub async fn obstacle(
    cx: &Cx<'_>,
    module: &str,
    options: &str,
) -> Result<Option<Problem>, Problem> {
    let (host, line) = (cx.host, cx.host.text("/proc/cmdline".as_ref()).unwrap_or_default());
    if drop_ins::is_unit_masked(host, "systemd-modules-load.service") {
        let message = format!(
            "systemd-modules-load.service is masked, so nothing loads {module} at boot. Run `systemctl unmask systemd-modules-load`."
        );
        return Ok(Some(Problem::new(Reason::NotInEffect, message)));
    }
    let Some(answer) = ask(cx, DRY_RUN, module).await? else { return Ok(None) };
    let Some((verb, effect)) = judge(&answer, module, options) else { return Ok(None) };
    let place = match rivals::line_for(host, verb, module) {
        Some((path, line)) if verb != "options" => format!("{} says `{line}`", path.display()),
        _ if verb == "options" && !line.replace('-', "_").contains(&format!("{module}.")) => {
            "a file in modprobe.d has other options".to_owned()
        }
        _ => format!("the kernel's command line has a setting for {module}"),
    };
    let message = format!("{place}, so at boot {module} {effect}. Remove that setting.");
    Ok(Some(Problem::new(Reason::Overridden, message)))
}

/// The kernel loads a module with an option that it doesn't know, and only logs that. `hidden` are the
/// declared options that the loaded module doesn't show.
pub async fn expect_known(cx: &Cx<'_>, module: &str, hidden: &[&str]) -> Result<(), Problem> {
    if hidden.is_empty() {
        return Ok(());
    }
    let Some(answer) = ask(cx, PARAMETERS, module).await? else { return Ok(()) };
    let names = answer.lines().filter_map(|it| Some(it.split_once(':')?.0.replace('-', "_")));
    let known = Vec::from_iter(names.chain(GENERAL_OPTIONS.map(str::to_owned)));
    let Some(unknown) = hidden.iter().map(|it| parts(it).0).find(|it| !known.contains(it)) else {
        return Ok(());
    };
    let hint = hostconfig_text::did_you_mean(&unknown, known);
    let message = format!(
        "{module} has no option {unknown}, so the kernel ignores it. Correct `options`.{hint}"
    );
    Err(Problem::new(Reason::NotInEffect, message))
}

/// Gives nothing where modprobe has no answer, as when the running kernel's modules were removed.
async fn ask(cx: &Cx<'_>, question: &'static str, module: &str) -> Result<Option<String>, Problem> {
    let files = drop_ins::in_order(cx.host, &rivals::DIRECTORIES);
    let texts = Vec::from_iter(files.iter().map(|it| (it, cx.host.text(it).unwrap_or_default())));
    let key = (question, module.to_owned());
    let inputs = cx.records().digest(&texts);
    if let Some((then, answer)) = cx.in_progress.get::<Cache>().0.get(&key)
        && *then == inputs
    {
        return Ok(answer.clone());
    }
    let command =
        Command { args: &[module], keep: 64 << 10, label: "modprobe", ..Command::new(question) };
    let finished = cx.host.run(command).await?;
    let answer = finished.succeeded().then_some(finished.output);
    cx.in_progress.get::<Cache>().0.insert(key, (inputs, answer.clone()));
    Ok(answer)
}

/// Gives the kind of line that is in the way, and its effect.
fn judge(answer: &str, module: &str, options: &str) -> Option<(&'static str, String)> {
    let lines = Vec::from_iter(answer.lines().map(|it| Vec::from_iter(it.split_whitespace())));
    let is_own = |path: &str| {
        let file = path.rsplit('/').next().unwrap_or(path);
        file.split('.').next().is_some_and(|it| it.replace('-', "_") == module)
    };
    let not_loaded = |verb| Some((verb, "is not loaded".to_owned()));
    let own = lines.iter().find_map(|words| match &words[..] {
        ["insmod", path, given @ ..] if is_own(path) => Some(given),
        _ => None,
    });
    let mut commands = lines.iter().filter(|words| words.first() == Some(&"install"));
    let Some(given) = own else {
        return match commands.next_back() {
            None => not_loaded("blacklist"),
            Some(words) if does_nothing(&words[1..]) => not_loaded("install"),
            // Such a command usually loads the module itself.
            Some(_) => None,
        };
    };
    options.split_whitespace().map(parts).find_map(|(key, wanted)| {
        let (_, last) = given.iter().map(|it| parts(it)).rfind(|it| it.0 == key)?;
        (last != wanted).then(|| ("options", format!("gets {key}={last}")))
    })
}

//! Asks modprobe what it would do for a module at boot, and keeps the answer until its config changes.

use std::collections::HashMap;

use hostconfig_crds::reason::Reason;

use super::rivals::{self, does_nothing, parts};
use crate::{
    host::{command::Command, drop_ins},
    kinds::context::Cx,
    model::problem::Problem,
};

/// This loads nothing. systemd-modules-load heeds the blacklist, though modprobe by itself does not.
const QUESTION: &str = "modprobe --show-depends --use-blacklist -- \"$1\"";

/// Each module's answer, with the digest of the config that it is from.
#[derive(Default)]
struct Cache(HashMap<String, (String, Option<String>)>);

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
    let Some(answer) = ask(cx, module).await? else { return Ok(None) };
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

/// Gives nothing where modprobe has no answer, as when the running kernel's modules were removed.
async fn ask(cx: &Cx<'_>, module: &str) -> Result<Option<String>, Problem> {
    let files = drop_ins::in_order(cx.host, &rivals::DIRECTORIES);
    let texts = Vec::from_iter(files.iter().map(|it| (it, cx.host.text(it).unwrap_or_default())));
    let inputs = cx.records().digest(&texts);
    if let Some((then, answer)) = cx.in_progress.get::<Cache>().0.get(module)
        && *then == inputs
    {
        return Ok(answer.clone());
    }
    let command =
        Command { args: &[module], keep: 64 << 10, label: "modprobe", ..Command::new(QUESTION) };
    let finished = cx.host.run(command).await?;
    let answer = finished.succeeded().then_some(finished.output);
    cx.in_progress.get::<Cache>().0.insert(module.to_owned(), (inputs, answer.clone()));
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

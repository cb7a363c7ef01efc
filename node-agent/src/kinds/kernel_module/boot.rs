//! Asks modprobe and modinfo about a module, and caches their output until modprobe's config changes.

use hostconfig_crds::reason::Reason;

use super::rivals::{self, does_nothing, split_option};
use crate::{
    host::{command::Command, drop_ins},
    kinds::contract::Cx,
    model::Problem,
};

/// This command loads nothing. It applies the blacklist because systemd-modules-load does so too.
const DRY_RUN: &str = "modprobe --show-depends --use-blacklist -- \"$1\"";
const PARAMETERS: &str = "modinfo --parameters -- \"$1\"";
/// The kernel accepts these options for every module.
const GENERAL_OPTIONS: [&str; 2] = ["async_probe", "dyndbg"];

/// Returns the reason why the next boot would not load the module with these options, despite our files.
pub async fn obstacle(
    cx: &Cx<'_>,
    module: &str,
    options: &str,
) -> Result<Option<Problem>, Problem> {
    let (host, line) = (cx.host, cx.host.lossy_text("/proc/cmdline".as_ref()).unwrap_or_default());
    if drop_ins::is_unit_masked(host, "systemd-modules-load.service") {
        let cause =
            format!("systemd-modules-load.service is masked, so nothing loads {module} at boot");
        let advice = "Run `systemctl unmask systemd-modules-load`.";
        return Ok(Some(Problem::new(Reason::NotInEffect, cause).advise(advice)));
    }
    let Some(output) = cached_output(cx, DRY_RUN, module).await? else { return Ok(None) };
    let Some((verb, effect)) = find_obstacle(&output, module, options) else { return Ok(None) };
    let place = match rivals::line_for(host, verb, module) {
        Some((path, line)) if verb != "options" => format!("{} says `{line}`", path.display()),
        _ if verb == "options" && !line.replace('-', "_").contains(&format!("{module}.")) => {
            "a file in modprobe.d has other options".to_owned()
        }
        _ => format!("the kernel's command line has a setting for {module}"),
    };
    let cause = format!("{place}, so at boot {module} {effect}");
    Ok(Some(Problem::new(Reason::Overridden, cause).advise("Remove that setting.")))
}

/// Fails if the module has no such option, which the kernel would only log. `hidden` lists the
/// declared options that the loaded module doesn't show in sysfs.
pub async fn expect_known(cx: &Cx<'_>, module: &str, hidden: &[&str]) -> Result<(), Problem> {
    if hidden.is_empty() {
        return Ok(());
    }
    let Some(output) = cached_output(cx, PARAMETERS, module).await? else { return Ok(()) };
    let names = output.lines().filter_map(|it| Some(it.split_once(':')?.0.replace('-', "_")));
    let known = Vec::from_iter(names.chain(GENERAL_OPTIONS.map(str::to_owned)));
    let Some(unknown) = hidden.iter().map(|it| split_option(it).0).find(|it| !known.contains(it))
    else {
        return Ok(());
    };
    let hint = hostconfig_text::did_you_mean(&unknown, known);
    let cause = format!("{module} has no option {unknown}, so the kernel ignores it");
    Err(Problem::new(Reason::NotInEffect, cause).advise(format!("Correct `options`.{hint}")))
}

/// Returns the command's output, or `None` if it fails, as when the running kernel's modules were removed.
async fn cached_output(cx: &Cx<'_>, script: &str, module: &str) -> Result<Option<String>, Problem> {
    let files = drop_ins::in_order(cx.host, &rivals::DIRECTORIES);
    let texts =
        Vec::from_iter(files.iter().map(|it| (it, cx.host.lossy_text(it).unwrap_or_default())));
    let (key, inputs) = (format!("{script} {module}"), cx.records().digest(&texts));
    if let Some(output) = cx.in_progress.cached::<Option<String>>(&key, &inputs) {
        return Ok(output);
    }
    let command =
        Command { args: &[module], keep: 64 << 10, label: "modprobe", ..Command::new(script) };
    let finished = cx.host.run(command).await?;
    let output = finished.succeeded().then_some(finished.output);
    cx.in_progress.cache(&key, &inputs, output.clone());
    Ok(output)
}

/// Reads the output of [`DRY_RUN`]. Returns the modprobe.d command that gets in the way, and its effect.
fn find_obstacle(output: &str, module: &str, options: &str) -> Option<(&'static str, String)> {
    let lines = Vec::from_iter(output.lines().map(|it| Vec::from_iter(it.split_whitespace())));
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
            // Any other `install` command usually loads the module itself.
            Some(_) => None,
        };
    };
    options.split_whitespace().map(split_option).find_map(|(key, wanted)| {
        let (_, last) = given.iter().map(|it| split_option(it)).rfind(|it| it.0 == key)?;
        (last != wanted).then(|| ("options", format!("gets {key}={last}")))
    })
}

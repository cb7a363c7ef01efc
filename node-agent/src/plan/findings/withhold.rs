//! Withholds the output of whatever a Secret feeds. Such output could hold the secret in a form
//! that masking would not find.

use std::path::Path;

use hostconfig_crds::reference::{Kind, ResourceId};

use super::redact::shown_output;
use crate::{
    model::places::{
        UNIT_DIRECTORIES, is_within, short_name, template_of, unit_name, withheld_output,
    },
    plan::{
        configs::{Config, Configs, ResourceState},
        context::Context,
        effect::Effect,
    },
};

const WITHHELD: &str = "Its output is withheld, as a Secret feeds it";
/// A distribution's unit reads its environment from a file of the unit's name in one of these directories.
const ENVIRONMENT_DIRECTORIES: [&str; 2] = ["/etc/default", "/etc/sysconfig"];

/// Returns what may be shown of the journal output of a unit that no config declares.
pub fn unit_output(cx: &Context, configs: &Configs, unit: &str, output: &str) -> String {
    if is_unit_fed(configs, unit) {
        return format!("{WITHHELD}; root can read it on the node, with `journalctl -u {unit}`");
    }
    shown_output(cx.redactor, output)
}

/// Returns what may be shown of the log of a static pod.
pub fn pod_output(cx: &Context, configs: &Configs, manifest: &Path, output: &str) -> String {
    let mut all = configs.iter().flat_map(Config::loaded_resources);
    if all.any(|it| {
        it.desired().path() == Some(manifest)
            && (it.rendered.secret_fed || names_fed_file(configs, it))
    }) {
        return format!("{WITHHELD}.");
    }
    shown_output(cx.redactor, output)
}

/// Returns what may be shown of the output of a precondition's `command`.
pub fn precondition_output(cx: &Context, configs: &Configs, command: &str, output: &str) -> String {
    if mentions_fed_file(configs, command) {
        return "Its output is withheld, as it names a file that a Secret feeds.".to_owned();
    }
    shown_output(cx.redactor, output)
}

/// Saves the output on the host, if the status withholds it.
pub fn keep_if_withheld(
    cx: &mut Context,
    configs: &Configs,
    config: &str,
    resource: &ResourceState,
    output: &str,
) {
    if !cx.mode.is_read_only() && is_fed(configs, resource) {
        let path = withheld_output(config, &resource.id().to_string());
        cx.emit(Effect::KeepOutput { path, output: output.to_owned() });
    }
}

/// Returns the sentence that stands in for the resource's output, if that output is withheld.
pub fn withholding_note(
    cx: &Context,
    configs: &Configs,
    config: &str,
    resource: &ResourceState,
) -> Option<String> {
    let path = || withheld_output(config, &resource.id().to_string());
    is_fed(configs, resource).then(|| match cx.mode.is_read_only() {
        true => format!("{WITHHELD}."),
        false => format!("{WITHHELD}; root can read it on the node, in {}", path()),
    })
}

/// Whether a Secret of any config feeds the resource itself, its file or its unit.
fn is_fed(configs: &Configs, resource: &ResourceState) -> bool {
    let shares_file = |path: &Path| fed_paths(configs).any(|fed| fed == path);
    resource.rendered.secret_fed
        || resource.desired().path().is_some_and(shares_file)
        || (resource.id().kind == Kind::Service && is_unit_fed(configs, &resource.id().key))
}

/// Whether a Secret feeds one of the unit's own files, a file that those name, or a resource that
/// restarts or reloads the unit.
fn is_unit_fed(configs: &Configs, name: &str) -> bool {
    let unit = unit_name(name);
    let id = ResourceId::new(Kind::Service, short_name(&unit));
    configs.iter().flat_map(Config::loaded_resources).any(|it| {
        let is_own_file = it.desired().path().is_some_and(|path| is_file_of(&unit, path));
        match it.rendered.secret_fed {
            true => is_own_file || it.notifies.iter().any(|(target, _)| *target == id),
            false => is_own_file && names_fed_file(configs, it),
        }
    })
}

fn names_fed_file(configs: &Configs, resource: &ResourceState) -> bool {
    let text = serde_json::to_string(&resource.rendered.desired).unwrap_or_default();
    mentions_fed_file(configs, &text)
}

fn mentions_fed_file(configs: &Configs, text: &str) -> bool {
    fed_paths(configs).filter_map(Path::to_str).any(|path| text.contains(path))
}

fn is_file_of(unit: &str, path: &Path) -> bool {
    if is_within(path, &ENVIRONMENT_DIRECTORIES) {
        return path.ends_with(short_name(unit));
    }
    let is_unit = |name: &str| name == unit || Some(name) == template_of(unit).as_deref();
    let mut names = path.iter().filter_map(|name| name.to_str());
    is_within(path, &UNIT_DIRECTORIES)
        && names.any(|name| is_unit(name.strip_suffix(".d").unwrap_or(name)))
}

fn fed_paths(configs: &Configs) -> impl Iterator<Item = &Path> {
    let all = configs.iter().flat_map(Config::loaded_resources);
    all.filter(|it| it.rendered.secret_fed).filter_map(|it| it.desired().path())
}

//! What a command has printed, on its way to the cluster. Where a Secret feeds the resource, it stays on the host.

use super::{
    config::Config,
    effect::Effect,
    resource::ResourceState,
    state::{State, Step},
};
use crate::model::places::withheld_output;

pub const OUTPUT_BYTES: usize = 1024;

pub fn shown_output(state: &State, output: &str) -> String {
    end_of(state, output, OUTPUT_BYTES)
}

pub fn end_of(state: &State, output: &str, limit: usize) -> String {
    let shown = hostconfig_text::printable(&redact(state, output));
    hostconfig_text::tail(&shown, limit).to_owned()
}

/// A command that no Secret feeds can still print one, as from a file that it reads.
pub fn redact(state: &State, output: &str) -> String {
    let secrets =
        state.configs.iter().flat_map(Config::revisions).flat_map(|it| &it.source.secrets);
    let secrets = secrets.chain(state.configs.iter().flat_map(|it| &it.trial.secrets));
    let lines =
        secrets.flat_map(|secret| secret.lines()).map(str::trim).filter(|line| line.len() >= 4);
    lines.fold(output.to_owned(), |output, line| output.replace(line, "[secret]"))
}

/// Keeps the output, if it is to be withheld.
pub fn keeping(
    state: &State,
    config: &str,
    resource: &ResourceState,
    output: Option<&String>,
) -> Option<Effect> {
    let output =
        output.filter(|_| resource.rendered.secret_fed && !state.settings.read_only)?.clone();
    Some(Effect::KeepOutput { path: withheld_output(config, &resource.id().to_string()), output })
}

/// What a message says in place of the output, if that is withheld.
pub fn withholding(step: &Step<'_>, config: &str, resource: &ResourceState) -> Option<String> {
    let path = || withheld_output(config, &resource.id().to_string());
    resource.rendered.secret_fed.then(|| match step.state.settings.read_only {
        true => "Its output is withheld, as a Secret feeds it.".to_owned(),
        false => format!(
            "Its output is withheld, as a Secret feeds it; root can read it on the node, in {}",
            path()
        ),
    })
}

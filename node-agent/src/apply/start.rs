//! Reads the manifests, and starts an engine with an assignment for each config.

use std::{path::Path, thread};

use hostconfig_crds::{
    RETRY_ANNOTATION,
    host_config::{HostConfig, Mode, OnFailure},
    host_state::{Assignment, HostStateSpec, Preview},
    reason::Reason,
    resources::Service,
    revision::{Resolved, Revision},
    seal::Key,
};
use hostconfig_manifest::{self as manifest, Diagnostic, Manifests};
use kube::ResourceExt;

use super::arguments::Arguments;
use crate::{
    exec::{self, Engine, Inbox, LocalEngine},
    host::local::{facts, threads::together},
    model::{Problem, places::STATE_DIRECTORY, protocol::ToEngine},
    plan,
    store::{Machine, Store},
};

/// Adds the configs' names to `names` as soon as they are known, so that the caller has them after a failure
/// too.
pub async fn start(arguments: &Arguments, names: &mut Vec<String>) -> Result<LocalEngine, Problem> {
    // Bad input must not create a state directory. An existing directory can be opened while the files are
    // read.
    let is_early =
        Path::new(STATE_DIRECTORY).is_dir() && arguments.files.iter().all(|it| it.is_file());
    let (store, manifests) =
        together(|| is_early.then(|| open_store(arguments)), || manifest::read(&arguments.files));
    let manifests = manifests.map_err(invalid)?;
    warn(&manifests, arguments);
    names.extend(manifests.configs.iter().map(ResourceExt::name_any));
    let resolved = manifests.configs.iter().map(|config| manifests.resolve(config));
    let resolved: Vec<Resolved> = resolved.collect::<Result<_, _>>().map_err(invalid)?;
    let store = store.unwrap_or_else(|| open_store(arguments))?;
    let key = store.key.clone();
    let dependencies = |config: &HostConfig| {
        let names = config.spec.depends_on.iter().map(|it| it.name.clone());
        (config.name_any(), names.collect())
    };
    let mode = plan::Mode::Standalone {
        watch: arguments.watch,
        read_only: !store.is_writable(),
        depends_on: manifests.configs.iter().map(dependencies).collect(),
    };
    let mut local = LocalEngine::start(facts::host_name(), mode, store, Inbox::default()).await?;
    let mut spec = HostStateSpec::default();
    for (config, resolved) in manifests.configs.iter().zip(resolved) {
        spec.assignments.push(assign(&mut local.engine, config, resolved, &key, arguments)?);
    }
    local.engine.receive(ToEngine::Spec { generation: 1, spec: Box::new(spec) });
    // Freeing the manifests takes a while, so another thread does it.
    let _ = thread::Builder::new().spawn(|| drop(manifests));
    Ok(local)
}

fn invalid(diagnostics: Vec<Diagnostic>) -> Problem {
    let lines: Vec<String> = diagnostics.iter().map(Diagnostic::labelled).collect();
    Problem::new(Reason::InvalidSpec, lines.join("\n"))
}

fn warn(manifests: &Manifests, arguments: &Arguments) {
    let mistakes = manifests.configs.iter().flat_map(|config| manifests.lint(config));
    for diagnostic in mistakes.chain(manifests.warnings.clone()) {
        eprintln!("warning: {diagnostic}");
    }
    for config in &manifests.configs {
        let name = config.name_any();
        if config.spec.rollout.on_failure == OnFailure::RollBack && !arguments.audit {
            eprintln!(
                "warning: {name}: spec.rollout.onFailure: nothing is rolled back without a cluster"
            );
        }
        if config.spec.updates.is_some() {
            eprintln!("warning: {name}: spec.updates: nothing is patched without a cluster");
        }
    }
}

fn open_store(arguments: &Arguments) -> Result<Store, Problem> {
    if !rustix::process::geteuid().is_root() {
        let message = "this reads and changes the host as root; run it with sudo";
        return Err(Problem::new(Reason::Unsupported, message));
    }
    exec::understood(match arguments.audit {
        true => Store::peek(STATE_DIRECTORY.as_ref(), &Machine::local())?,
        false => Store::open_local()?,
    })
}

/// Makes the config's revision and assignment, as the controller would, but with the node's key.
fn assign(
    engine: &mut Engine,
    config: &HostConfig,
    resolved: Resolved,
    key: &Key,
    arguments: &Arguments,
) -> Result<Assignment, Problem> {
    // A config has only one revision here, so its own name will do.
    let name = config.name_any();
    let revision =
        resolved.seal(key).map_err(|error| Problem::new(Reason::HostError, error.to_string()))?;
    let sealed_key = revision.secrets.as_ref().map(|sealed| sealed.controller_key.clone());
    engine.give_revision(name.clone(), Revision { updates: None, ..revision });
    let preview = Preview { of: name.clone(), diff: false, validate: true };
    Ok(Assignment {
        config: name.clone(),
        id: name.clone(),
        preview: arguments.validate.then_some(preview),
        revision: name,
        mode: if arguments.audit { Mode::Audit } else { config.spec.mode },
        sealed_key,
        interval: config.spec.interval,
        suspend: config.spec.suspend,
        removal_policy: config.spec.removal_policy(),
        unrestarted: Service::unrestarted(&config.spec.services),
        retry: config.annotations().get(RETRY_ANNOTATION).cloned(),
        ..Assignment::default()
    })
}

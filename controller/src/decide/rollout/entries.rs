//! Edits the entries of a HostState's spec: its assignments, removals and scans.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Admission, Assignment, Preview, Removal, SealedKey},
};

use super::{member::Change, removal, settings::Settings, suspects};
use crate::decide::{clock::after, host::Host, pass::Pass, target::Target};

/// A Node without a HostState counts as new up to this age. An older Node is taken to have lost its HostState.
const NEW_NODE_AGE: Duration = Duration::from_secs(300);

/// Copies the Node's pauses into the spec, updates `joining`, and drops the entries of deleted configs.
pub fn sync_with_node(pass: &Pass<'_>, host: &mut Host<'_>) {
    let node = host.node;
    if !node.paused().eq(&host.spec().paused) {
        host.edit().paused = node.paused().map(str::to_owned).collect();
    }

    if host.before.is_none() && pass.clock.now < after(node.meta.created, NEW_NODE_AGE) {
        let older = pass.targets.values().filter(|it| it.config.meta.created < node.meta.created);
        host.edit().joining = older.map(|target| target.name.to_owned()).collect();
    }
    let is_due = |config: &&String| {
        pass.targets.get(config.as_str()).is_some_and(|it| it.enforces() && it.selects(host))
    };
    if !host.spec().joining.iter().all(|config| is_due(&config)) {
        host.edit().joining = host.spec().joining.iter().filter(is_due).cloned().collect();
    }

    let restored = pass.fleet.lost.contains_key(host.name);
    let orphans: Vec<String> = (host.spec().entries().map(|(_, config)| config))
        .filter(|config| pass.fleet.configs.get(config).is_none())
        .filter(|config| {
            let finished = host.report(config).is_some_and(|report| report.is_done());
            restored || finished || !host.removal_outlives_config(config)
        })
        .cloned()
        .collect();
    orphans.iter().for_each(|config| drop_entry(host, config));
    let is_wanted = |config: &str| pass.fleet.configs.get(config).is_some();
    if !host.spec().scans.iter().all(|scan| is_wanted(&scan.config)) {
        host.edit().scans.retain(|scan| is_wanted(&scan.config));
    }

    // A node that is down can't report again to a restored HostState. Mark its finished assignments as
    // `Unreachable`, so that they don't look unfinished and take a slot.
    if restored && !node.ready {
        let ready = host.spec().assignments.iter().map(|it| host.is_ready(&it.config));
        let ready = Vec::from_iter(ready);
        for (assignment, _) in host.edit().assignments.iter_mut().zip(ready).filter(|it| it.1) {
            assignment.admission = Admission::Unreachable;
        }
    }
}

/// Copies the settings that are not part of the revision into the config's entry. This needs no slot.
pub fn refresh_settings(pass: &Pass<'_>, target: &Target<'_>, host: &mut Host<'_>) {
    if target.config.unreadable.is_some() {
        return;
    }
    let (spec, retry) = (target.spec, &target.config.retry);
    let mut retried = false;
    if let Some(at) = host.spec().assignments.iter().position(|it| it.config == target.name) {
        let old = &host.spec().assignments[at];
        retried = old.retry != *retry;
        let settings = Settings::wanted(pass, target, host, old);
        let seal = missing_key(pass, target, host, old);
        if retried || seal.is_some() || settings != Settings::of(old) {
            let new = &mut host.edit().assignments[at];
            settings.write(new);
            new.retry.clone_from(retry);
            if let Some((key, revision)) = seal {
                (new.sealed_key, new.sealed_for) = (Some(key), Some(revision));
            }
        }
    } else if let Some(at) = host.spec().removals.iter().position(|it| it.config == target.name) {
        let old = &host.spec().removals[at];
        retried = old.retry != *retry;
        let settings = (spec.suspend, host.readable_policy(spec.removal_policy()));
        if retried || settings != (old.suspend, old.removal_policy) {
            let new = &mut host.edit().removals[at];
            (new.suspend, new.removal_policy) = settings;
            new.retry.clone_from(retry);
        }
    }
    if retried && host.spec().failed_drain.is_some() {
        host.edit().failed_drain = None;
    }
    if retried && host.spec().hooks.iter().any(|it| it.config == target.name && it.failed.is_some())
    {
        let own = host.edit().hooks.iter_mut().filter(|it| it.config == target.name);
        own.flat_map(|it| &mut it.failed).for_each(|it| it.retry_at = pass.clock.stamp());
    }
}

/// Adds, replaces or removes the config's scan for updates. This needs no slot.
pub fn refresh_scan(target: &Target<'_>, host: &mut Host<'_>, selected: bool) {
    let wanted = if selected { target.scan.as_ref() } else { None };
    let given = host.spec().scans.iter().find(|scan| scan.config == target.name);
    let is_held = target.problem.is_some() || target.spec.suspend || !host.can_scan();
    if given.map(|it| &it.id) == wanted.map(|it| &it.id) || (is_held && selected) {
        return;
    }
    let scans = &mut host.edit().scans;
    scans.retain(|scan| scan.config != target.name);
    scans.extend(wanted.cloned());
    scans.sort_by(|one, other| one.config.cmp(&other.config));
}

/// The sealed key that the assignment lacks, and the revision's UID. The writer fills in the ciphertext.
fn missing_key(
    pass: &Pass<'_>,
    target: &Target<'_>,
    host: &Host<'_>,
    assignment: &Assignment,
) -> Option<(SealedKey, String)> {
    let stored = match target.update {
        Some(update) if update.name == assignment.revision => update.stored,
        _ => pass.fleet.revisions.get(&assignment.revision)?,
    };
    stored.secrets.as_ref()?;
    let recipient = host.agent()?.recipient.as_ref()?;
    let sealed = assignment.sealed_key.as_ref().is_some_and(|key| key.recipient == *recipient)
        && assignment.sealed_for.as_ref() == Some(&stored.meta.uid);
    let key = || SealedKey { recipient: recipient.clone(), ciphertext: Default::default() };
    (!sealed).then(|| (key(), stored.meta.uid.clone()))
}

pub fn set_entry(
    pass: &Pass<'_>,
    target: &Target<'_>,
    host: &mut Host<'_>,
    change: Change<'_>,
    admission: Admission,
) {
    let handover = removal::handover(pass, target, host, change);
    let id = next_id(pass, target, host);
    let is_protected = target.enforces() && !host.agent_is_outdated();
    let suspected = if is_protected { suspects::suspicion(pass, host, target.name) } else { None };
    let (config, assigned_at) = (target.name.to_owned(), Some(pass.clock.stamp()));
    // The node stays out of service until what replaces the granted entry has succeeded.
    if host.is_drained_for(target.name)
        && let Some(drain) = &mut host.edit().drain
    {
        drain.assignments.push(id.clone());
    }
    drop_entry(host, target.name);
    let (node, policy) = (host.node, host.readable_policy(target.spec.removal_policy()));
    let undoes = target.undone_to.is_some() && !host.agent_is_outdated();
    let spec = host.edit();
    spec.joining.retain(|joining| joining != target.name);
    match change {
        Change::Assign(revision) => {
            let values = revision.values(node).into_iter();
            let copy = target.config.plan_copy.as_ref();
            let preview =
                copy.map(|it| Preview { of: it.of.clone(), diff: it.diff, validate: it.validate });
            let assignment = Assignment {
                config,
                id,
                revision: revision.name.to_owned(),
                mode: target.spec.mode,
                node_values: values.map(|(name, value)| (name.clone(), value.clone())).collect(),
                assigned_at,
                admission,
                handover,
                preview,
                suspected,
                removal_policy: policy,
                undoes,
                ..Assignment::default()
            };
            let at = spec.assignments.partition_point(|other| other.config < assignment.config);
            spec.assignments.insert(at, assignment);
        }
        Change::Remove => {
            let removal = Removal {
                config,
                id,
                assigned_at,
                admission,
                handover,
                suspected,
                ..Removal::default()
            };
            let at = spec.removals.partition_point(|other| other.config < removal.config);
            spec.removals.insert(at, removal);
        }
    }
    refresh_settings(pass, target, host);
}

/// Tells a node that has just been admitted that no other node has finished the change.
pub fn mark_first(target: &Target<'_>, host: &mut Host<'_>) {
    if let Some(it) = host.edit().assignments.iter_mut().find(|it| it.config == target.name) {
        it.goes_first = it.confirm_within.is_some();
    }
}

/// Lets the drain of a node that has just been admitted start outside the config's windows.
pub fn skip_window(target: &Target<'_>, host: &mut Host<'_>) {
    if !target.has_windows() || host.agent_is_outdated() {
        return;
    }
    let spec = host.edit();
    let assigned = spec.assignments.iter_mut().map(|it| (&it.config, &mut it.skips_window));
    let removed = spec.removals.iter_mut().map(|it| (&it.config, &mut it.skips_window));
    assigned.chain(removed).filter(|it| it.0 == target.name).for_each(|it| *it.1 = true);
}

pub fn switch_to_audit(pass: &Pass<'_>, target: &Target<'_>, host: &mut Host<'_>) {
    let id = next_id(pass, target, host);
    if let Some(it) = host.edit().assignments.iter_mut().find(|it| it.config == target.name) {
        (it.id, it.mode, it.assigned_at) = (id, Mode::Audit, Some(pass.clock.stamp()));
    }
}

pub fn drop_entry(host: &mut Host<'_>, config: &str) {
    let spec = host.edit();
    spec.assignments.retain(|assignment| assignment.config != config);
    spec.removals.retain(|removal| removal.config != config);
}

/// Makes an id that differs from every earlier id on the node, so that an old report can't match a new entry.
fn next_id(pass: &Pass<'_>, target: &Target<'_>, host: &Host<'_>) -> String {
    let mut hasher = DefaultHasher::new();
    let previous = host.entry(target.name).map(|entry| entry.id);
    (host.name, target.name, previous, pass.clock.now.as_nanosecond()).hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

//! The `undo` command. It annotates the config, and the controller then rolls the earlier revision out.

use std::{process::ExitCode, time::Duration};

use clap::Args;
use hostconfig_crds::{
    config_status::{FleetReason, PastRevision},
    host_config::{HostConfig, Mode},
    undo::{self, Undo},
};
use serde_json::json;

use crate::{
    cluster::{self, Cluster, Error},
    done::{Done, report},
    history,
    page::Format,
    snapshot::Config,
    wait,
};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Arguments {
    /// The config to undo
    #[arg(value_parser = cluster::config_name)]
    config: String,
    /// A number from `history`; by default the last earlier revision that finished rolling out
    #[arg(long, value_name = "N")]
    to_revision: Option<u64>,
    /// End the undo, so that the nodes follow the spec again
    #[arg(long, conflicts_with = "to_revision")]
    cancel: bool,
}

pub async fn run(cluster: &Cluster, asked: &Arguments, format: Format) -> Result<ExitCode, Error> {
    let name = &asked.config;
    if !asked.cancel {
        let is_ready = |it: &Config| it.deleting || has_latest_in_history(it);
        wait::for_config(cluster, name, TIMEOUT, is_ready).await?;
    }
    // Retry on a conflict, because the controller's status writes change the resource version too.
    let result = cluster::retry_conflicts(async || act(cluster, asked).await).await?;
    Ok(report(vec![Done::to_config(name, result)], format))
}

async fn act(cluster: &Cluster, asked: &Arguments) -> Result<String, Error> {
    let name = &asked.config;
    let object = cluster.get::<HostConfig>(name).await?;
    let (version, config) = (object.metadata.resource_version.clone(), Config::from(object));
    // Sets or removes the annotation, and returns the config once the controller has seen that.
    let annotate = async |undo: Option<&Undo>| {
        let merge = json!({"metadata": {
            "resourceVersion": version,
            "annotations": {undo::ANNOTATION: undo.map(|undo| json!(undo).to_string())},
        }});
        cluster.patch::<HostConfig>(name, merge).await?;
        wait::for_config(cluster, name, TIMEOUT, |it| it.main_condition().is_some()).await
    };
    if asked.cancel {
        if config.undo.is_none() {
            return Ok("is not undone".to_owned());
        }
        let after = annotate(None).await?;
        return Ok(result(&after, "follows its spec again", "follows its spec again"));
    }
    let (to, latest) = choose(name, &config, asked.to_revision)?;
    let undo = Undo { to: to.revision.clone(), from: latest.revision.clone() };
    let target = format!("revision {} ({})", to.number, to.revision);
    if config.undo.as_ref() == Some(&undo) {
        return Ok(format!("is already undone to {target}; for another, give --to-revision"));
    }
    let after = annotate(Some(&undo)).await?;
    if after.undo != Some(undo) {
        return Err(Error::Other(format!(
            "{name} was not undone: its spec or a source has just changed, or that revision is gone. See: kubectl hostconfig history {name}"
        )));
    }
    Ok(result(&after, &format!("undone to {target}"), &format!("goes back to {target}")))
}

/// Returns `done` if the rollout has begun. If it has not, returns `to_come` with what the rollout waits for.
fn result(after: &Config, done: &str, to_come: &str) -> String {
    match after.main_condition() {
        _ if after.spec.suspend => format!("is paused, and {to_come} once it is resumed"),
        None => format!("{to_come} once the controller sees this"),
        Some(condition) if after.is_invalid() => {
            format!("{to_come} once this is corrected: {}", condition.message)
        }
        Some(_) => done.to_owned(),
    }
}

/// A new revision joins the history a moment after the controller has seen its spec.
fn has_latest_in_history(config: &Config) -> bool {
    let status = &config.status;
    let is_listed = |name: &String| status.history.iter().any(|past| past.revision == *name);
    // An undo rolls its revision out with the latest lists of nodes, and the history does not have that copy.
    let is_known = config.undo.is_some() || status.update_revision.as_ref().is_none_or(is_listed);
    config.condition_for_spec().is_some() && is_known
}

/// Returns the revision to go back to, and the latest revision.
fn choose<'a>(
    name: &str,
    config: &'a Config,
    number: Option<u64>,
) -> Result<(&'a PastRevision, &'a PastRevision), Error> {
    let refuse = |why: &str| Err(Error::Other(format!("can't undo {name}: {why}")));
    if config.deleting {
        return refuse("it is being deleted");
    }
    let Some(condition) = config.condition_for_spec() else {
        return refuse("the controller has not seen its latest spec; try again in a moment");
    };
    if config.is_invalid() {
        return refuse(&format!("its spec must be fixed first: {}", condition.message));
    }
    let history = &config.status.history[..];
    let Some((latest, earlier @ [.., previous])) = history.split_last() else {
        return refuse("it has no earlier revision");
    };
    let by_number =
        format!("choose a revision with --to-revision, from: kubectl hostconfig history {name}");
    let existing =
        config.undo.as_ref().and_then(|it| earlier.iter().find(|past| past.revision == it.to));
    let to = match (number, existing) {
        (Some(number), _) => &history[history::numbered(name, &config.status, number)?],
        // Two people who undo at once must not go two steps back.
        (None, Some(existing)) => existing,
        // The change that the user wants to undo has made no revision, so going back would undo an earlier one.
        _ if condition.reason == FleetReason::MissingSource.as_str() && !latest.unproven => {
            return refuse(&format!(
                "a source is missing, so the nodes still have revision {}. Restore the source or the spec, or {by_number}",
                latest.number
            ));
        }
        // No revision finishes rolling out in Audit.
        _ if config.spec.mode == Mode::Audit => previous,
        _ if let Some(proven) = earlier.iter().rfind(|past| !past.unproven) => proven,
        _ => return refuse(&format!("no earlier revision has finished rolling out; {by_number}")),
    };
    if to == latest {
        let why = format!("revision {} is what its spec says", to.number);
        return refuse(&format!("{why}; to end an undo, give --cancel"));
    }
    Ok((to, latest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{condition, fleet, history};

    /// The number of the revision that a plain `undo` goes to, or why it refuses.
    fn chosen(mode: &str, reason: &str, proven: &[bool]) -> String {
        let mut snapshot = fleet(0);
        let status =
            json!({"conditions": [condition("Stalled", reason, "")], "history": history(proven)});
        snapshot.add_config("web", json!({"allNodes": true, "mode": mode}), status);
        choose("web", &snapshot.configs["web"], None)
            .map_or_else(|error| error.to_string(), |(to, _)| to.number.to_string())
    }

    #[test]
    fn a_plain_undo_goes_to_the_last_earlier_revision_that_finished() {
        assert_eq!(chosen("Enforce", "RolloutHalted", &[true, false, false]), "1");
        assert_eq!(chosen("Enforce", "Converged", &[true, true, false, true]), "2");
        assert_eq!(chosen("Enforce", "MissingSource", &[true, true, false]), "2");
        assert_eq!(chosen("Audit", "Audited", &[true, false, false]), "2");
    }

    #[test]
    fn a_plain_undo_does_not_guess() {
        for (reason, proven, words) in [
            ("RolloutHalted", [false, false], "no earlier revision has finished"),
            ("MissingSource", [true, true], "the nodes still have revision 2"),
        ] {
            let refusal = chosen("Enforce", reason, &proven);
            assert!(refusal.contains(words) && refusal.contains("--to-revision"), "{refusal}");
        }
    }
}

//! The part of an upgrade that needs no drain: resolving the packages and downloading them.

use std::time::Duration;

use hostconfig_crds::{reason::Reason, updates::PackageSet};

use super::solve::{Solution, Solver};
use crate::{
    host::{
        Host,
        command::Command,
        packages::{Available, version_matches},
    },
    kinds::package::{OUTPUT_BYTES, not_refreshed, refresh_failed},
    model::Problem,
};

const REFRESH_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(3600);

pub async fn refresh(host: &dyn Host) -> Result<(), Problem> {
    let manager = host.packages()?;
    let script = manager.refresh_script();
    let command =
        Command { timeout: Some(REFRESH_TIMEOUT), keep: OUTPUT_BYTES, ..Command::new(&script) };
    let finished = host.run(command).await?;
    let Some(what) = not_refreshed(manager, &finished) else { return Ok(()) };
    Err(refresh_failed(manager, &what, &finished))
}

impl Solver<'_> {
    /// The index is refreshed only after a failure, because a newer index may have lost a version of the set.
    pub async fn prepare(&self, due: &PackageSet) -> Result<Solution, Problem> {
        match self.resolve_and_download(due).await {
            Err(problem)
                if matches!(problem.reason, Reason::VersionNotFound | Reason::DownloadFailed) =>
            {
                let refreshed = refresh(self.host).await;
                let retried = self.resolve_and_download(due).await;
                retried.map_err(|problem| refreshed.err().unwrap_or(problem))
            }
            other => other,
        }
    }

    async fn resolve_and_download(&self, due: &PackageSet) -> Result<Solution, Problem> {
        let (wanted, held_back) = self.split_by_availability(due).await?;
        let mut solution = self.solve(&wanted).await?;
        // The scan found this update installable, so the fault is on this node. It must not count as patched.
        if let Some((name, why)) =
            solution.blocked.iter().find(|(_, why)| why.reason == Reason::PackageFailed)
        {
            let cause = format!("{name} can't be upgraded; the output says why");
            let advice = "Mend that on the host, or add it to spec.updates.exclude.".to_owned();
            return Err(Problem { cause, advice, ..why.clone() });
        }
        let why = || {
            Problem::new(
                Reason::PassedOver,
                "the settings of the host's package manager keep it back",
            )
        };
        solution.blocked.extend(held_back.into_iter().map(|name| (name, why())));
        if !solution.steps.is_empty() {
            let script = self.manager.download_script(&solution.steps);
            let finished = self
                .host
                .run(Command { timeout: Some(DOWNLOAD_TIMEOUT), ..Command::new(&script) })
                .await?;
            let subject = "the download of the updates";
            let result =
                finished.or_problem(Reason::DownloadFailed, subject, "Its output says why.");
            result.map_err(|problem| self.manager.profile().without_progress(problem))?;
        }
        Ok(solution)
    }

    /// Returns the updates to install, and the names of those that the package manager's settings keep back.
    async fn split_by_availability(
        &self,
        due: &PackageSet,
    ) -> Result<(PackageSet, Vec<String>), Problem> {
        let (manager, database) = (self.manager, self.rules.database);
        let offered = manager.look_up(&Vec::from_iter(due.keys().map(String::as_str))).await?;
        let newest = manager.upgrades(false).await?;
        let (mut wanted, mut held_back, mut gone) = (PackageSet::new(), Vec::new(), Vec::new());
        for ((name, version), offered) in due.iter().zip(offered) {
            let has = |versions: &[String]| versions.iter().any(|it| version_matches(version, it));
            let is_allowed = database.broken.contains_key(name)
                || newest.get(name).is_some_and(|it| !manager.is_older(it, version));
            match offered {
                Available::Real { versions, barred }
                    if has(&versions) && !has(&barred.versions) && is_allowed =>
                {
                    wanted.insert(name.clone(), version.clone());
                }
                Available::Real { versions, .. } if has(&versions) => held_back.push(name.clone()),
                Available::Excluded(_) => held_back.push(name.clone()),
                _ => gone.push(format!("{name} {version}")),
            }
        }
        let more = match gone.len() {
            0 => return Ok((wanted, held_back)),
            1 => String::new(),
            count => format!(" and {} more of the set", count - 1),
        };
        let message = format!("the host's repositories no longer have {}{more}", gone[0]);
        Err(Problem::new(Reason::VersionNotFound, message)
            .advise("Freeze a new set with `kubectl hostconfig patch`."))
    }
}

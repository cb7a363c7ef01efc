//! The part of an upgrade that needs no drain: resolving the packages and downloading them.

use std::time::Duration;

use hostconfig_crds::{reason::Reason, updates::PackageSet};

use super::{
    solve::{Solution, Solver},
    supply::Origin,
};
use crate::{
    host::{Host, command::Command},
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
    pub async fn prepare(
        &self,
        due: &PackageSet,
        origin: &Origin<'_>,
    ) -> Result<Solution, Problem> {
        match self.resolve_and_download(due, origin.config, false).await {
            Err(problem)
                if matches!(problem.reason, Reason::VersionNotFound | Reason::DownloadFailed) =>
            {
                let refreshed = refresh(self.host).await;
                // A version that a failed refresh has not found may still be there, and is not passed over.
                let substitutes = origin.is_new_node && refreshed.is_ok();
                let retried = self.resolve_and_download(due, origin.config, substitutes).await;
                retried.map_err(|problem| refreshed.err().unwrap_or(problem))
            }
            other => other,
        }
    }

    async fn resolve_and_download(
        &self,
        due: &PackageSet,
        config: &str,
        substitutes: bool,
    ) -> Result<Solution, Problem> {
        let supply = self.supply(due, config, substitutes).await?;
        let solver = Solver {
            frozen: Some(&supply.frozen),
            files: &supply.files,
            takes_any_dependency: substitutes,
            ..*self
        };
        let mut solution =
            Solution { substitutes: supply.substitutes, ..solver.solve(&supply.wanted).await? };
        solution.blocked.retain(|name, _| due.contains_key(name));
        // The scan found this update installable, so the fault is on this node. It must not count as patched.
        if let Some((name, why)) =
            solution.blocked.iter().find(|(_, why)| why.reason == Reason::PackageFailed)
        {
            let cause = format!("{name} can't be upgraded; the output says why");
            let advice = "Mend that on the host, or add it to spec.updates.exclude.".to_owned();
            return Err(Problem { cause, advice, ..why.clone() });
        }
        let left = supply.left.into_iter();
        solution
            .blocked
            .extend(left.map(|(name, why)| (name, Problem::new(Reason::PassedOver, why))));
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
}

//! Takes back an upgrade that has failed half way, once the set no longer has it or passes it over.

use hostconfig_crds::updates::PackageSet;

use super::memo::Memo;
use crate::{
    host::{
        Host,
        packages::{Database, PackageStep, Simulation},
    },
    kinds::package::{JobPlan, check_simulation, way_back},
    model::{Problem, journal::Purpose},
};

impl Memo {
    /// Notes the versions that a transaction is about to replace.
    pub fn note_replaced(&mut self, simulation: &Simulation, database: &Database) {
        (self.has_only_prepared, self.has_started_services) = (false, false);
        if database.broken.is_empty() {
            self.replaced.clear();
        }
        let names = simulation.versions.keys().filter(|it| !database.broken.contains_key(*it));
        for name in names {
            let version = database.installed.get(name).and_then(|it| it.versions.first());
            self.replaced.entry(name.clone()).or_insert(version.cloned());
        }
    }

    /// Lists the packages that our upgrade has left half done, and that no due upgrade is going to finish.
    pub fn abandoned(&self, due: &PackageSet, database: &Database) -> Vec<String> {
        let ours = database.broken.keys().filter(|name| self.replaced.contains_key(*name));
        ours.filter(|name| !due.contains_key(*name)).cloned().collect()
    }
}

/// Plans the job that puts back every half-done package. If their old versions need the old versions of other
/// packages, the whole transaction goes back. What is still due is then upgraded again.
pub async fn take_back(host: &dyn Host, memo: &Memo, member: &str) -> Result<JobPlan, Problem> {
    let manager = host.packages()?;
    let database = manager.database().await?;
    let step = |(name, version): (&String, &Option<String>)| {
        let is_held = database.held.contains(name);
        let mut step = PackageStep {
            name: name.clone(),
            version: version.clone(),
            install: version.is_some(),
            remove: version.is_none(),
            release: is_held,
            hold: is_held,
            ..PackageStep::default()
        };
        way_back::take(host, &mut step);
        step
    };
    let is_half_done = |it: &PackageStep| database.broken.contains_key(&it.name);
    let all =
        Vec::from_iter(memo.replaced.iter().map(step).filter(|it| it.install || is_half_done(it)));
    let mut steps = Vec::from_iter(all.iter().filter(|it| is_half_done(it)).cloned());
    let removes_others = |simulation: &Simulation| {
        simulation.removes.iter().any(|name| !database.broken.contains_key(name))
    };
    let simulation = match manager.simulate(&steps).await {
        Ok(simulation) if !removes_others(&simulation) => simulation,
        _ => {
            steps = all;
            let simulated = manager.simulate(&steps).await;
            check_simulation(simulated, &steps, &database)?
        }
    };
    let script = manager.transaction_script(&steps, &database);
    let touched = &simulation.installs | &simulation.removes;
    Ok(JobPlan { touched, ..JobPlan::new(Purpose::Transact, script, &[member]) })
}

//! Picks as many updates as work together, remove nothing, and leave the passed-over packages alone.

use std::collections::{BTreeMap, VecDeque};

use hostconfig_crds::{
    reason::Reason,
    updates::{PackageSet, PassedOver},
};

use super::rules::Rules;
use crate::{
    host::{
        Host,
        packages::{Mark, PackageManager, PackageStep, Simulation},
    },
    kinds::package::check_simulation,
    model::Problem,
};

pub struct Solver<'a> {
    pub host: &'a dyn Host,
    pub manager: &'a dyn PackageManager,
    pub rules: &'a Rules<'a>,
    /// The only versions that dependencies may have. This is `None` in a scan, which allows any version.
    pub frozen: Option<&'a PackageSet>,
    /// A later version than the set's may need a package that the set doesn't have.
    pub takes_any_dependency: bool,
    /// The packages to install from a file, each with that file.
    pub files: &'a BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Solution {
    pub steps: Vec<PackageStep>,
    pub simulation: Simulation,
    pub blocked: BTreeMap<String, Problem>,
    /// The later versions that are taken in place of the set's.
    pub substitutes: PackageSet,
}

impl<'a> Solver<'a> {
    pub fn new(
        host: &'a dyn Host,
        manager: &'a dyn PackageManager,
        rules: &'a Rules<'a>,
        frozen: Option<&'a PackageSet>,
    ) -> Self {
        static NO_FILES: BTreeMap<String, String> = BTreeMap::new();
        Self { host, manager, rules, frozen, takes_any_dependency: false, files: &NO_FILES }
    }

    /// Splits a group that fails in half, so that one bad update among hundreds costs only a few simulations.
    pub async fn solve(&self, wanted: &PackageSet) -> Result<Solution, Problem> {
        let (mut solution, mut taken) = (Solution::default(), Vec::new());
        let mut groups = VecDeque::from([Vec::from_iter(wanted)]);
        let mut may_regroup = true;
        while let Some(group) = groups.pop_front().filter(|group| !group.is_empty()) {
            let all = [&taken[..], &group[..]].concat();
            match (self.attempt(&all).await, &group[..]) {
                (Ok((steps, simulation)), _) => {
                    (solution.steps, solution.simulation, taken) = (steps, simulation, all);
                }
                (Err(problem), _) if !is_refusal(&problem) => return Err(problem),
                (Err(problem), [(name, _)]) => {
                    solution.blocked.insert((*name).clone(), problem);
                }
                (Err(_), _) => {
                    groups.extend(group.chunks(group.len().div_ceil(2)).map(<[_]>::to_vec))
                }
            }
            // Two packages that need each other's exact version fail alone, so the failures get one try
            // together.
            if groups.is_empty() && std::mem::take(&mut may_regroup) {
                let is_unsolved = |name: &String| {
                    solution.blocked.get(name).is_some_and(|it| it.reason == Reason::PackageFailed)
                };
                groups.push_back(wanted.iter().filter(|(name, _)| is_unsolved(name)).collect());
            }
        }
        let is_taken = |name: &String| taken.iter().any(|it| it.0 == name);
        solution
            .blocked
            .retain(|name, _| !is_taken(name) && !solution.simulation.versions.contains_key(name));
        Ok(solution)
    }

    async fn attempt(
        &self,
        wanted: &[(&String, &String)],
    ) -> Result<(Vec<PackageStep>, Simulation), Problem> {
        let database = self.rules.database;
        let mut steps =
            Vec::from_iter(wanted.iter().map(|(name, version)| self.step(name, version)));
        let frozen = self.frozen.into_iter().flatten();
        let absent = frozen.filter(|(name, _)| !database.installed.contains_key(*name));
        steps.extend(absent.map(|(name, version)| PackageStep {
            name: name.clone(),
            version: Some(version.clone()),
            is_preference: true,
            ..PackageStep::default()
        }));
        loop {
            let mut simulated = self.manager.simulate(&steps).await;
            if let Ok(Simulation { installs, removes, .. }) = &mut simulated {
                // Removing an old kernel to make room for a new one of the same name is no removal of the
                // package.
                removes.retain(|name| !installs.contains(name));
            }
            let simulation = check_simulation(simulated, &steps, database)?;
            let is_asked = |name: &String| steps.iter().any(|it| it.install && it.name == *name);
            let brought = simulation.versions.iter().filter(|(name, _)| !is_asked(name));
            let corrections =
                brought.filter_map(|(name, version)| self.correction(name, version).transpose());
            let corrections: Vec<PackageStep> = corrections.collect::<Result<_, _>>()?;
            if corrections.is_empty() {
                return Ok((steps, simulation));
            }
            steps.extend(corrections);
        }
    }

    /// Returns the step that holds a dependency to its frozen version, if it would get another version.
    fn correction(&self, name: &str, version: &str) -> Result<Option<PackageStep>, Problem> {
        let refuse = |why: &str| {
            Err(Problem::new(Reason::PassedOver, format!("it needs {name} {version}, which {why}")))
        };
        match self.rules.passed_over(name, version) {
            Some(PassedOver::Pinned) => return refuse("a config pins or declares Absent"),
            Some(_) => return refuse("is passed over"),
            None => {}
        }
        let (manager, database) = (self.manager, self.rules.database);
        match self.frozen.map(|set| set.get(name)) {
            None => Ok(None),
            Some(Some(frozen)) if frozen == version => Ok(None),
            Some(Some(frozen))
                if database.newest(name, manager).is_none_or(|it| manager.is_older(it, frozen)) =>
            {
                Ok(Some(self.step(name, frozen)))
            }
            Some(_) if self.takes_any_dependency => Ok(None),
            Some(_) => refuse("is not in the set; the next round will have it"),
        }
    }

    fn step(&self, name: &str, version: &str) -> PackageStep {
        let is_held = self.rules.database.held.contains(name);
        let is_dependency = self.files.contains_key(name)
            && !self.rules.database.installed.contains_key(name)
            && !self.rules.database.broken.contains_key(name);
        PackageStep {
            name: name.to_owned(),
            file: self.files.get(name).cloned(),
            mark: is_dependency.then(|| Mark { package: name.to_owned(), is_automatic: true }),
            install: true,
            version: Some(version.to_owned()),
            release: is_held,
            hold: is_held,
            ..PackageStep::default()
        }
    }
}

/// Whether the problem is about these updates, and not that the package manager could not be asked.
fn is_refusal(problem: &Problem) -> bool {
    use Reason::{PackageFailed, PackageHeld, PassedOver, WouldRemovePackages};
    matches!(problem.reason, PackageFailed | PackageHeld | PassedOver | WouldRemovePackages)
}

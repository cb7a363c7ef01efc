//! A package manager that has every name, and no dependencies.

use std::{path::PathBuf, rc::Rc};

use hostconfig_crds::updates::PackageSet;

use super::machine::Fake;
use crate::host::{
    LaterResult,
    packages::{
        Available, Barred, Database, Installed, PackageManager, PackageStep, Profile, Recovery,
        Simulation,
    },
    repositories::Repositories,
};

const PROFILE: Profile = Profile {
    file_suffix: "",
    inspect_file: ("", ""),
    list_all_files: "true",
    stale_index_signs: &[],
    progress_lines: &[],
    without_architecture: |name| name,
};

impl PackageManager for Fake {
    fn name(&self) -> &'static str {
        "fake"
    }

    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn repositories(&self) -> &'static dyn Repositories {
        unreachable!("no history has a repository")
    }

    fn is_older(&self, one: &str, other: &str) -> bool {
        one < other
    }

    fn database_files(&self) -> &'static [&'static str] {
        &[]
    }

    fn database(&self) -> LaterResult<'_, Rc<Database>> {
        Box::pin(async {
            let names = self.slowly().await.machine().packages.clone().into_iter();
            let installed =
                names.map(|it| (it.clone(), Installed { listed_as: it, versions: Vec::new() }));
            Ok(Rc::new(Database { installed: installed.collect(), ..Database::default() }))
        })
    }

    fn files<'a>(&'a self, _: &'a str) -> LaterResult<'a, Vec<PathBuf>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    fn lock_holder(&self) -> Option<String> {
        None
    }

    fn look_up<'a>(&'a self, names: &'a [&str]) -> LaterResult<'a, Vec<Available>> {
        Box::pin(async {
            Ok(vec![
                Available::Real { versions: Vec::new(), barred: Barred::default() };
                names.len()
            ])
        })
    }

    fn names_in_index(&self) -> LaterResult<'_, Vec<String>> {
        unreachable!("no package is missing here")
    }

    fn simulate<'a>(&'a self, _: &'a [PackageStep]) -> LaterResult<'a, Simulation> {
        Box::pin(async {
            self.slowly().await;
            Ok(Simulation::default())
        })
    }

    fn upgrades(&self, _: bool) -> LaterResult<'_, PackageSet> {
        Box::pin(async { Ok(PackageSet::new()) })
    }

    fn download_script(&self, _: &[PackageStep]) -> String {
        String::new()
    }

    fn refresh_script(&self) -> String {
        String::new()
    }

    fn why_irreversible(&self, _: &str) -> Option<&'static str> {
        None
    }

    fn reboot_cause(&self) -> LaterResult<'_, Option<String>> {
        Box::pin(async { Ok(None) })
    }

    fn transaction_script(&self, steps: &[PackageStep], _: &Database) -> String {
        let line = |step: &PackageStep| {
            format!("{} {}\n", if step.remove { "remove" } else { "install" }, step.name)
        };
        steps.iter().map(line).chain(["sleep 250".to_owned()]).collect()
    }

    fn recovery(&self) -> Option<Recovery> {
        None
    }
}

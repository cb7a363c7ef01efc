//! A package manager that has every name, and no dependencies.

use std::{path::PathBuf, rc::Rc};

use hostconfig_crds::updates::PackageSet;

use super::machine::Fake;
use crate::host::{
    LaterResult,
    command::Finished,
    packages::{Available, Database, Format, Installed, PackageManager, Simulation, Step},
};

impl PackageManager for Fake {
    fn format(&self) -> Format {
        Format::Deb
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
            Ok(vec![Available::Real { versions: Vec::new(), barred: Vec::new() }; names.len()])
        })
    }

    fn names_in_index(&self) -> LaterResult<'_, Vec<String>> {
        unreachable!("no package is missing here")
    }

    fn simulate<'a>(&'a self, _: &'a [Step]) -> LaterResult<'a, Simulation> {
        Box::pin(async {
            self.slowly().await;
            Ok(Simulation::default())
        })
    }

    fn upgrades<'a>(&'a self, _: bool, _: &'a Database) -> LaterResult<'a, PackageSet> {
        Box::pin(async { Ok(PackageSet::new()) })
    }

    fn download_script(&self, _: &[Step]) -> String {
        String::new()
    }

    fn refresh_script(&self) -> String {
        String::new()
    }

    fn failed_repositories(&self, _: &Finished) -> Vec<String> {
        Vec::new()
    }

    fn source_lists(&self) -> &'static [&'static str] {
        &[]
    }

    fn names(&self, _: &str, _: &str) -> bool {
        false
    }

    fn transaction_script(&self, steps: &[Step], _: &Database) -> String {
        let line = |step: &Step| {
            format!("{} {}\n", if step.remove { "remove" } else { "install" }, step.name)
        };
        steps.iter().map(line).chain(["sleep 250".to_owned()]).collect()
    }

    fn recovery_script(&self) -> String {
        String::new()
    }
}

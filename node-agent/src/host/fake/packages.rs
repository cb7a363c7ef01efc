//! An apt that has every name in the versions 1 to 9, and no dependencies.

use std::{path::PathBuf, rc::Rc};

use hostconfig_crds::updates::PackageSet;

use super::machine::{Event, Fake, Machine, REBOOT_REQUIRED};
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
    failed_script_signs: &[],
    progress_lines: &[],
    without_architecture: |name| name,
};

const SOURCES: &str = "/etc/apt/sources.list.d";

impl Machine {
    pub(super) fn install_apt(&mut self) {
        self.make_directory(SOURCES);
        self.packages.insert("kernel".to_owned(), "1".to_owned());
    }

    /// Takes `NAME` or `NAME=VERSION`. A change to the package `kernel` asks for a reboot.
    pub fn install_package(&mut self, word: &str) {
        let (name, version) = word.split_once('=').unwrap_or((word, "1"));
        self.packages.insert(name.to_owned(), version.to_owned());
        self.events.push(Event::Packages);
        if name == "kernel" {
            self.write(REBOOT_REQUIRED, "");
        }
    }

    /// The output of `apt-get indextargets`, as far as it tells which files apt reads.
    pub(super) fn apt_index_targets(&self) -> String {
        self.entries(SOURCES.as_ref()).map(|file| format!("@|{}:1|||\n", file.display())).collect()
    }
}

impl PackageManager for Fake {
    fn name(&self) -> &'static str {
        "fake"
    }

    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn repositories(&self) -> &'static dyn Repositories {
        self.machine().repositories.expect("the test has given the host no repository format")
    }

    fn is_older(&self, one: &str, other: &str) -> bool {
        one < other
    }

    fn database_files(&self) -> &'static [&'static str] {
        &[]
    }

    fn database(&self) -> LaterResult<'_, Rc<Database>> {
        Box::pin(async {
            let packages = self.slowly().await.machine().packages.clone().into_iter();
            let installed = packages.map(|(name, version)| {
                (name.clone(), Installed { listed_as: name, versions: vec![version] })
            });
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
            let versions = (1..=9).map(|it| it.to_string()).collect();
            Ok(vec![Available::Real { versions, barred: Barred::default() }; names.len()])
        })
    }

    fn names_in_index(&self) -> LaterResult<'_, Vec<String>> {
        unreachable!("no package is missing here")
    }

    fn simulate<'a>(&'a self, steps: &'a [PackageStep]) -> LaterResult<'a, Simulation> {
        Box::pin(async {
            self.slowly().await;
            let mut simulation = Simulation::default();
            for PackageStep { name, version, install, remove, .. } in steps.iter().cloned() {
                if remove {
                    simulation.removes.insert(name);
                } else if install {
                    simulation.installs.insert(name.clone());
                    simulation.versions.insert(name, version.unwrap_or("1".to_owned()));
                }
            }
            Ok(simulation)
        })
    }

    fn upgrades(&self, _: bool) -> LaterResult<'_, PackageSet> {
        Box::pin(async {
            Ok(self.machine().packages.keys().map(|it| (it.clone(), "9".to_owned())).collect())
        })
    }

    fn download_script(&self, _: &[PackageStep]) -> String {
        String::new()
    }

    fn refresh_script(&self) -> String {
        String::new()
    }

    fn keep_script(&self, _: &[PackageStep], _: &PackageSet) -> String {
        String::new()
    }

    fn blind_spot(&self, _: bool) -> LaterResult<'_, Option<crate::model::Problem>> {
        Box::pin(async { Ok(None) })
    }

    fn is_kernel(&self, _: &str, _: &Database) -> bool {
        false
    }

    fn packages_of_kernel(&self, _: &str, _: &Database) -> Vec<String> {
        Vec::new()
    }

    fn repack(&self, _: Vec<(String, PathBuf)>) -> LaterResult<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    fn reboot_cause(&self) -> LaterResult<'_, Option<String>> {
        Box::pin(async { Ok(None) })
    }

    fn transaction_script(&self, steps: &[PackageStep], _: &Database) -> String {
        let line = |step: &PackageStep| match &step.version {
            _ if step.remove => format!("remove {}\n", step.name),
            Some(version) => format!("install {}={version}\n", step.name),
            None => format!("install {}\n", step.name),
        };
        steps.iter().map(line).chain(["sleep 250".to_owned()]).collect()
    }

    fn recovery(&self) -> Option<Recovery> {
        None
    }
}

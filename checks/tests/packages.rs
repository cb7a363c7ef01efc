//! A package manager is one folder and one registration.

use std::{fs, path::Path};

#[test]
fn only_the_registration_imports_a_package_manager() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("node-agent/src");
    let survey = hostconfig_checks::survey(&source.join("lib.rs")).unwrap();
    let entries = fs::read_dir(source.join("packages")).unwrap().map(|it| it.unwrap().path());
    let managers = Vec::from_iter(entries.filter(|it| it.is_dir()));
    assert!(managers.len() >= 2);
    for manager in managers {
        let outside = survey.imports.iter().filter(|(file, _)| !file.starts_with(&manager));
        let importers = outside.filter(|(_, all)| all.keys().any(|it| it.starts_with(&manager)));
        let importers = Vec::from_iter(importers.map(|(file, _)| file));
        assert_eq!(importers, [&source.join("packages/mod.rs")], "of {}", manager.display());
    }
}

/// Detection reads this machine. The kinds get their manager from `Host`, and the planner gets none.
#[test]
fn the_planner_and_the_kinds_detect_no_package_manager() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("node-agent/src");
    for file in hostconfig_checks::survey(&source.join("lib.rs")).unwrap().files {
        if ["plan", "kinds"].iter().any(|it| file.starts_with(source.join(it))) {
            let text = fs::read_to_string(&file).unwrap();
            assert!(!text.contains("packages::detect"), "{}", file.display());
        }
    }
}

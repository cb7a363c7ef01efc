//! The table of a transaction, as dnf 4 and 5 print it.

use hostconfig_crds::updates::PackageSet;

use crate::host::packages::Simulation;

pub const SUMMARY: &str = "Transaction Summary";
const INSTALLS: [&str; 3] = ["Installing", "Upgrading", "Downgrading"];

pub fn parse(output: &str) -> Simulation {
    parse_sections(output, &INSTALLS)
}

/// The updates that dnf leaves out, because their dependencies are broken or in conflict.
pub fn skipped(output: &str) -> PackageSet {
    // dnf 4 has a hint on the line after the heading.
    parse_sections(output, &["Skipping", "(add '--best"]).versions
}

/// A package's line is indented by one space. After a long name, the rest follows on lines indented further.
fn parse_sections(output: &str, installing: &[&str]) -> Simulation {
    let (mut simulation, mut heading) = (Simulation::default(), "");
    let mut lines = output.lines().take_while(|line| !line.starts_with(SUMMARY));
    while let Some(line) = lines.next() {
        let mut words = line.split_whitespace().map(str::to_owned);
        if !line.starts_with(' ') {
            heading = line;
        } else if line.trim_start().starts_with("replacing ") {
            let replaced = words.nth(1).map(|name| split_architecture(&name).0.to_owned());
            simulation.removes.extend(replaced.filter(|name| !simulation.installs.contains(name)));
        } else if !line.starts_with("  ") && heading.starts_with("Removing") {
            simulation.removes.extend(words.next());
        } else if !line.starts_with("  ") && installing.iter().any(|it| heading.starts_with(it)) {
            let rest = lines.clone().take_while(|line| line.starts_with("  "));
            let mut words = words.chain(rest.flat_map(str::split_whitespace).map(str::to_owned));
            let Some(name) = words.next() else { continue };
            if let Some((architecture, version)) = words.next().zip(words.next()) {
                let suffix = if architecture == "i686" { ".i686" } else { "" };
                let epoch = if version.contains(':') { "" } else { "0:" };
                simulation.versions.insert(format!("{name}{suffix}"), format!("{epoch}{version}"));
            }
            simulation.installs.insert(name);
        }
    }
    simulation
}

/// Splits `glibc.i686` into `glibc` and `.i686`. A name such as `python3.11` has no architecture.
pub fn split_architecture(name: &str) -> (&str, &str) {
    let known = [".noarch", ".x86_64", ".i686", ".aarch64", ".ppc64le", ".s390x", ".riscv64"];
    let split = |suffix| Some((name.strip_suffix(suffix)?, suffix));
    known.into_iter().find_map(split).unwrap_or((name, ""))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_version_is_found_with_its_epoch_though_its_line_is_wrapped() {
        let table = "Upgrading:\n glibc  i686  2.34-2  base  1 M\n a-name-that-is-long\n        noarch\n               1:2-1  base  1 k\nTransaction Summary";
        let expected = [("a-name-that-is-long", "1:2-1"), ("glibc.i686", "0:2.34-2")];
        assert_eq!(
            super::parse(table).versions,
            expected.map(|it| (it.0.into(), it.1.into())).into()
        );
    }
}

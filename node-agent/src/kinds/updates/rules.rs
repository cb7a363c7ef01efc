//! Which updates are passed over.

use hostconfig_crds::updates::PassedOver;
use wildmatch::WildMatch;

use crate::{
    host::packages::{Database, version_matches},
    model::{Pins, Records},
};

/// These packages are upgraded with the cluster, and not by patching.
const KUBERNETES: [&str; 14] = [
    "kubelet",
    "kubeadm",
    "kubectl",
    "k3s",
    "rke2-*",
    "containerd",
    "containerd.io",
    "cri-o",
    "cri-dockerd",
    "runc",
    "crun",
    "docker-ce*",
    "docker.io",
    "moby-*",
];

pub struct Rules<'a> {
    pub database: &'a Database,
    pub pins: Pins,
    exclude: Vec<WildMatch>,
    include: Vec<WildMatch>,
    kubernetes: Vec<WildMatch>,
    without_architecture: fn(&str) -> &str,
}

impl<'a> Rules<'a> {
    pub fn new(
        exclude: &[String],
        include: &[String],
        database: &'a Database,
        records: &Records,
        without_architecture: fn(&str) -> &str,
    ) -> Self {
        let compiled = |patterns: &[String]| patterns.iter().map(|it| WildMatch::new(it)).collect();
        Self {
            database,
            pins: records.pins(),
            exclude: compiled(exclude),
            include: compiled(include),
            kubernetes: KUBERNETES.map(WildMatch::new).into(),
            without_architecture,
        }
    }

    pub fn passed_over(&self, name: &str, version: &str) -> Option<PassedOver> {
        let bare = (self.without_architecture)(name);
        let is_in =
            |patterns: &[WildMatch]| patterns.iter().any(|it| it.matches(name) || it.matches(bare));
        let listed = self.database.listed_name(name);
        let pins =
            self.pins.iter().filter(|(pinned, _)| self.database.listed_name(pinned) == listed);
        let mut pins = pins.flat_map(|(_, by_config)| by_config.values());
        let is_included = is_in(&self.include);
        // An update that breaks a pin is passed over, because the config with the pin would only undo it.
        let breaks = |pin: &Option<String>| {
            !is_included || !pin.as_ref().is_some_and(|pin| version_matches(pin, version))
        };
        if is_in(&self.exclude) {
            Some(PassedOver::Excluded)
        } else if pins.any(breaks) {
            Some(PassedOver::Pinned)
        } else if is_included {
            None
        } else if self.database.held.contains(name) {
            Some(PassedOver::Held)
        } else {
            is_in(&self.kubernetes).then_some(PassedOver::Kubernetes)
        }
    }
}

#[cfg(test)]
mod tests {
    use hostconfig_crds::{seal::Key, updates::PassedOver::*};

    use super::*;

    #[test]
    fn include_lifts_all_but_an_exclusion_and_a_pin_that_the_version_would_break() {
        let database = Database { held: ["held".to_owned()].into(), ..Database::default() };
        let verdicts = |include: &[String]| {
            let mut rules = Rules::new(
                &["nvidia-*".into()],
                include,
                &database,
                &Records::new(&Key::generate()),
                |name| name.trim_end_matches(":i386"),
            );
            for (name, pin) in [("exact", "1.0"), ("series", "1.*")] {
                rules.pins.insert(name.into(), [("web".into(), Some(pin.into()))].into());
            }
            ["nvidia-smi:i386", "held", "exact", "series", "kubelet", "curl"]
                .map(|it| rules.passed_over(it, "1.1"))
        };
        assert_eq!(
            verdicts(&[]),
            [Some(Excluded), Some(Held), Some(Pinned), Some(Pinned), Some(Kubernetes), None]
        );
        assert_eq!(verdicts(&["*".into()]), [Some(Excluded), None, Some(Pinned), None, None, None]);
    }
}

//! The request to scan a node for updates, and the node's report.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use strum::{EnumString, IntoStaticStr};

use super::spec::{Scope, Updates};
use crate::is_default;

/// A request to refresh the package index once, and from then on to report the pending updates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scan {
    /// The HostConfig's name.
    pub config: String,
    /// An id that changes with each round, and with the other fields. The agent repeats it in its report.
    pub id: String,
    /// The config's `updates.scope`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
    /// The config's `updates.exclude`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// The config's `updates.include`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    /// `Report` (default) refreshes the index. `Round` also downloads the pending updates, and `Plan` does neither.
    #[serde(default, skip_serializing_if = "is_default")]
    pub purpose: ScanPurpose,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ScanPurpose {
    #[default]
    Report,
    Round,
    Plan,
}

impl Scan {
    pub fn new(config: &str, updates: &Updates, round: Timestamp) -> Self {
        let Updates { scope, exclude, include, .. } = updates.clone();
        let rules = Sha256::digest(serde_json::json!([scope, exclude, include]).to_string());
        let id = format!("{}-{}", round.as_second(), hex::encode(&rules[..4]));
        Self {
            config: config.to_owned(),
            id,
            scope,
            exclude,
            include,
            purpose: ScanPurpose::Report,
        }
    }
}

/// The updates that are pending on a node, according to the package index of its last scan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UpdateReport {
    /// The HostConfig's name.
    pub config: String,
    /// The id of the scan that this report is about.
    pub id: String,
    /// The OS release and architecture, such as `debian 12 amd64`.
    pub platform: String,
    /// A line for each package, with its name, its installed version or `-`, the new version, and any reason
    /// why patching skips it.
    #[serde(skip_serializing_if = "Vec::is_empty", with = "lines")]
    #[schemars(with = "String")]
    pub packages: Vec<Update>,
    /// The services that still use a program or a library that has been replaced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<String>,
    /// Why the host needs a reboot, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reboot: Option<String>,
    /// Why the list may be incomplete, for example because a repository can't be reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl UpdateReport {
    /// Returns the updates that a round of patching would install.
    pub fn pending(&self) -> impl Iterator<Item = &Update> {
        self.packages.iter().filter(|update| update.passed_over.is_none())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    pub name: String,
    /// The installed version, or `None` for a new package that another update needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installed: Option<String>,
    pub available: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed_over: Option<PassedOver>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, EnumString, IntoStaticStr,
)]
pub enum PassedOver {
    Excluded,
    Held,
    Pinned,
    Kubernetes,
    /// The update would remove a package or upgrade a skipped one, or can't be installed at all.
    Blocked,
}

/// Stores the updates as one string, to keep writes fast, like [`crate::json_lines`] but at half the size.
mod lines {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{PassedOver, Update};

    const NOT_INSTALLED: &str = "-";

    pub fn serialize<S: Serializer>(list: &[Update], to: S) -> Result<S::Ok, S::Error> {
        let line = |Update { name, installed, available, passed_over }: &Update| {
            let words = [name, installed.as_deref().unwrap_or(NOT_INSTALLED), available];
            Vec::from_iter(words.into_iter().chain(passed_over.map(Into::into))).join(" ")
        };
        to.serialize_str(&Vec::from_iter(list.iter().map(line)).join("\n"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Update>, D::Error> {
        let update = |line: &str| {
            let mut words = line.split(' ');
            Some(Update {
                name: words.next()?.to_owned(),
                installed: Some(words.next()?).filter(|it| *it != NOT_INSTALLED).map(Into::into),
                available: words.next()?.to_owned(),
                // An unknown reason must still keep the update from being installed.
                passed_over: words.next().map(|why| why.parse().unwrap_or(PassedOver::Blocked)),
            })
        };
        Ok(String::deserialize(from)?.lines().filter_map(update).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_report_keeps_its_lines_and_a_reason_that_is_unknown_still_passes_over() {
        let lines = "a 1:1.0 1:1.1\nb - 2\nc 1 2 Held";
        let report: UpdateReport = serde_json::from_value(json!({"packages": lines})).unwrap();
        assert_eq!(json!(report)["packages"], lines);
        assert_eq!(
            Vec::from_iter(report.pending().map(|it| it.installed.is_some())),
            [true, false]
        );

        let later = json!({"packages": "a 1 2 Quarantined\nbroken"});
        let later: UpdateReport = serde_json::from_value(later).unwrap();
        assert_eq!((later.packages.len(), later.pending().count()), (1, 0));
    }
}

//! All the findings of `doctor`. `--output json` prints this type.

use serde::Serialize;

use super::{
    finding::{Finding, Level},
    nodes::NodeReport,
};

#[derive(Serialize)]
pub struct Diagnosis {
    pub healthy: bool,
    pub install: Vec<Finding>,
    pub nodes: Vec<NodeReport>,
    #[serde(skip)]
    pub exit_code: u8,
}

impl Diagnosis {
    pub fn of(install: Vec<Finding>, nodes: Vec<NodeReport>) -> Self {
        let findings = install.iter().chain(nodes.iter().flat_map(|node| &node.findings));
        let exit_code = match findings.map(|finding| finding.level).min() {
            Some(Level::Problem) => 1,
            Some(Level::Unknown) => 3,
            _ => 0,
        };
        Self { healthy: exit_code == 0, install, nodes, exit_code }
    }
}

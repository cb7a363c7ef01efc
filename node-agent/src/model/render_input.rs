//! What goes into rendering a revision, and how that can fail.

use std::{collections::BTreeMap, rc::Rc};

use hostconfig_crds::{revision::Revision, seal::Secrets};
use serde::{Deserialize, Serialize};

use super::facts::Facts;

#[derive(Serialize, Deserialize)]
pub struct Input {
    pub revision: Rc<Revision>,
    pub secrets: Secrets,
    pub node_name: String,
    pub node_values: BTreeMap<String, String>,
    pub facts: Facts,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    /// The revision has a template, and this renderer may not run templates.
    NeedsTemplates,
    Invalid(String),
}

//! The desired state of the paths that one entry matches.

use hostconfig_crds::{
    reference::{Kind, ResourceId},
    resources::{self as spec, FileType, Presence},
    validate,
};
use serde::{Deserialize, Serialize};

use super::history::History;
use crate::{
    kinds::file::Limits,
    model::{Failure, Renderer},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Glob {
    pub path: String,
    /// `*` and `?` in the path are wildcards.
    pub is_pattern: bool,
    pub recursive: bool,
    pub file_type: FileType,
    pub removes: bool,
    pub mode: Option<u32>,
    pub limits: Limits,
    pub owner: Option<String>,
    pub group: Option<String>,
    /// The earlier changes to take back. The declared fields apply on top of the result.
    pub back: History,
    /// This desired state only takes changes back, and declares nothing.
    pub is_undo: bool,
}

impl Glob {
    pub(super) fn of(spec: &spec::File, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let removes = spec.state == Presence::Absent;
        // An expression inside a block can't be rendered alone, and a pattern that removes has no block.
        if removes || (spec.glob == Some(true) && !spec.path.contains("{%")) {
            for expression in spec.path_expressions() {
                if renderer.field("path", expression, |_| Ok(()))?.trim().is_empty() {
                    let message = format!(
                        "{expression} is empty, so the pattern could match too much; give it a value, or skip the entry with `when`"
                    );
                    return Err(renderer.invalid("path", &message));
                }
            }
        }
        Ok(Self {
            path: renderer.field("path", &spec.path, spec.path_form())?,
            is_pattern: spec.glob == Some(true),
            recursive: spec.recursive,
            file_type: spec.file_type,
            removes,
            mode: renderer.mode(&spec.mode)?,
            limits: Limits::of(spec),
            owner: renderer.optional("owner", spec.owner.as_deref(), validate::account)?,
            group: renderer.optional("group", spec.group.as_deref(), validate::account)?,
            ..Self::default()
        })
    }

    pub(super) fn restoring(path: &str, back: History) -> Self {
        Self { path: path.to_owned(), back, is_undo: true, ..Self::default() }
    }

    pub(super) fn claim(&self) -> ResourceId {
        ResourceId::new(Kind::Glob, &self.path)
    }
}

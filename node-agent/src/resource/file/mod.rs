//! Files, directories and symbolic links.

mod attributes;
mod mirror;
mod observe;
mod original;
mod place;
mod plan;
mod remote;
mod write;

use std::path::Path;

use hostconfig_crds::{
    reference::Kind,
    resources::{self as spec, FileType, Presence},
    revision::Blob,
    validate,
};
use serde::{Deserialize, Serialize};

pub use self::{
    observe::near_names,
    original::Original,
    plan::{Action, NEVER_CREATED},
    write::{apply, write_generated},
};
use super::{Look, Verdict, both_set_differently, first_true};
use crate::{
    host::download::Remote,
    problem::{Doing, Problem},
    render::{Failure, Renderer},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub shape: Shape,
    pub mode: Option<u32>,
    pub owner: Option<String>,
    pub group: Option<String>,
    pub validate: Option<String>,
    /// A Secret feeds the content.
    pub private: bool,
    /// Set where this puts an original back.
    pub undoing: Option<Box<Original>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    #[default]
    Absent,
    /// With no content, only the metadata is managed.
    File(Option<Content>),
    Directory,
    Symlink(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Inline(Blob),
    /// An original in the store, by its SHA-256.
    Saved(String),
    Remote(Remote),
}

impl Content {
    fn render(spec: &spec::File, renderer: &mut Renderer<'_>) -> Result<Option<Self>, Failure> {
        let from = spec.content_from.as_ref();
        let Some((from, url)) = from.and_then(|from| Some((from, from.url.as_ref()?))) else {
            let source = from.and_then(spec::ContentSource::in_cluster);
            return Ok(renderer
                .content("content", spec.content.clone(), source.as_ref(), spec.template)?
                .map(Self::Inline));
        };
        Ok(Some(Self::Remote(Remote {
            url: renderer.field("contentFrom.url", url, validate::url)?,
            sha256: renderer
                .field(
                    "contentFrom.sha256",
                    from.sha256.as_deref().unwrap_or_default(),
                    validate::sha256,
                )?
                .to_lowercase(),
            member: renderer.optional(
                "contentFrom.archiveMember",
                from.archive_member.as_deref(),
                validate::link_target,
            )?,
        })))
    }
}

/// Assesses a file that is another program's, and only in part ours. What it holds while that program
/// writes it is no ground for a change, a failure, or the end of an undo.
pub fn assess_shared(
    path: &Path,
    look: &mut Look<'_>,
    undoing: bool,
    assess: impl FnOnce(&mut Look<'_>) -> Result<Verdict, Problem>,
) -> Result<Verdict, Problem> {
    let found = observe::find(path).doing("read", path)?;
    if let Some(observe::Found { entry: observe::Entry::File, mode, uid, gid, .. }) = found {
        look.attributes = attributes::unusual(attributes::Wanted { mode, uid, gid }, false);
    }
    let verdict = assess(look);
    let holds = matches!(verdict, Ok(Verdict::Converged(_))) && !undoing;
    if !holds && place::is_being_written(path) { Err(place::busy(path)) } else { verdict }
}

impl File {
    /// A file that is wholly another resource's own, or with no content, its absence.
    pub fn generated(path: &Path, content: Option<String>) -> Self {
        let text =
            |content: String| Blob::Text(format!("# Managed by hostconfig.\n{content}").into());
        let shape = content
            .map_or(Shape::Absent, |content| Shape::File(Some(Content::Inline(text(content)))));
        Self { path: path.to_string_lossy().into_owned(), shape, ..Self::default() }
    }

    /// The change that a generated file needs, if any.
    pub fn action(&self, look: &mut Look<'_>) -> Result<Option<Action>, Problem> {
        Ok(match self.assess(look)? {
            Verdict::Change(super::Change { action: super::Action::File(action), .. }) => {
                Some(Action { originals: Some(Vec::new()), ..*action })
            }
            _ => None,
        })
    }

    pub fn render(spec: &spec::File, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let shape = match (spec.state, spec.file_type, &spec.link_target) {
            (Presence::Absent, ..) => Shape::Absent,
            (_, FileType::Directory, _) => Shape::Directory,
            (_, FileType::Symlink, target) => Shape::Symlink(renderer.field(
                "linkTarget",
                target.as_deref().unwrap_or_default(),
                validate::link_target,
            )?),
            (_, FileType::File, _) => Shape::File(Content::render(spec, renderer)?),
        };
        Ok(Self {
            private: renderer.is_secret_fed(),
            path: renderer.field("path", &spec.path, validate::path)?,
            shape,
            mode: spec.mode.map(|mode| mode.0),
            owner: renderer.optional("owner", spec.owner.as_deref(), validate::account)?,
            group: renderer.optional("group", spec.group.as_deref(), validate::account)?,
            validate: renderer.command("validate", spec.validate.as_deref(), spec.template)?,
            undoing: None,
        })
    }

    pub(super) fn assess(&self, look: &mut Look<'_>) -> Result<Verdict, Problem> {
        let observed = observe::observe(self, look)?;
        if look.id.kind == Kind::File {
            look.attributes = self.to_remember(&observed);
        }
        self.plan(observed)
    }

    pub(super) fn disagreement(&self, other: &Self) -> Option<&'static str> {
        let shapes = match (&self.shape, &other.shape) {
            (Shape::File(one), Shape::File(other)) => ("content", both_set_differently(one, other)),
            (Shape::Symlink(one), Shape::Symlink(other)) => ("linkTarget", one != other),
            (Shape::Absent, _) | (_, Shape::Absent) => ("state", self.shape != other.shape),
            (one, other) => ("type", one != other),
        };
        first_true([
            shapes,
            ("mode", both_set_differently(&self.mode, &other.mode)),
            ("owner", both_set_differently(&self.owner, &other.owner)),
            ("group", both_set_differently(&self.group, &other.group)),
        ])
    }
}

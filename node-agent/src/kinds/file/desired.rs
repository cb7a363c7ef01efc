//! The desired state of a file, a directory or a link.

use std::path::Path;

use hostconfig_crds::{resources as spec, revision::Blob, validate};
use serde::{Deserialize, Serialize};

use super::{
    limits::Limits,
    original::{Original, Was},
};
use crate::{
    host::files::{Content, Remote, Runtime},
    model::{Failure, Renderer},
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
    /// The original that this desired state puts back, if it is an undo.
    pub undoing: Option<Box<Original>>,
    /// The undo is part of a rollback, so it applies even if someone else has written the file since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rolls_back: bool,
    #[serde(default, skip_serializing_if = "Limits::are_unset")]
    pub limits: Limits,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    #[default]
    Absent,
    /// If the content is `None`, only the mode, owner and group are managed.
    File(Option<Content>),
    Directory,
    Symlink(String),
}

impl Content {
    pub(super) fn render(
        spec: &spec::File,
        renderer: &mut Renderer<'_>,
    ) -> Result<Option<Self>, Failure> {
        let from = spec.content_from.as_ref();
        let source = from.and_then(spec::ContentSource::in_cluster);
        let (Some(from), None) = (from, &source) else {
            return Ok(renderer
                .content("content", spec.content.clone(), source.as_ref(), spec.template)?
                .map(Self::Inline));
        };
        let whole = Remote::render_source("contentFrom", &from.remote(), renderer)?;
        let member = from.archive_member.as_deref();
        let member =
            renderer.optional("contentFrom.archiveMember", member, validate::link_target)?;
        Ok(Some(Self::Remote(Remote { member: member.or(whole.member), ..whole })))
    }
}

impl Remote {
    pub fn render(
        field: &str,
        url: &str,
        sha256: &str,
        renderer: &mut Renderer<'_>,
    ) -> Result<Self, Failure> {
        Ok(Self {
            url: renderer.field(&format!("{field}.url"), url, validate::url)?,
            sha256: renderer
                .field(&format!("{field}.sha256"), sha256, validate::sha256)?
                .to_lowercase(),
            ..Self::default()
        })
    }

    pub fn render_source(
        field: &str,
        source: &spec::RemoteSource,
        renderer: &mut Renderer<'_>,
    ) -> Result<Self, Failure> {
        let (Some(image), Some(path)) = (&source.image, &source.image_path) else {
            let [url, sha256] =
                [&source.url, &source.sha256].map(|it| it.as_deref().unwrap_or_default());
            return Self::render(field, url, sha256, renderer);
        };
        let image = renderer.field(&format!("{field}.image"), image, validate::image)?;
        let path = renderer.field(&format!("{field}.imagePath"), path, validate::image_path)?;
        let sha256 = image.rsplit(':').next().unwrap_or_default().to_owned();
        Ok(Self { url: image, sha256, member: Some(path), runtime: Some(Runtime::default()) })
    }
}

impl File {
    /// A file that another resource writes whole, with a header that says so. With `None`, the file is to be
    /// absent.
    pub fn generated(path: &Path, content: Option<String>) -> Self {
        let text =
            |content: String| Blob::Text(format!("# Managed by hostconfig.\n{content}").into());
        Self::holding(&path.to_string_lossy(), content.map(text))
    }

    /// A file with exactly this content. With `None`, the file is to be absent.
    pub fn holding(path: &str, content: Option<Blob>) -> Self {
        let shape = content.map_or(Shape::Absent, |it| Shape::File(Some(Content::Inline(it))));
        Self { path: path.to_owned(), shape, ..Self::default() }
    }

    /// Whether this is an undo of a file whose earlier content was too large to keep.
    pub fn has_lost_original(&self) -> bool {
        self.undoing.as_ref().is_some_and(|original| original.was == Was::TooLarge)
    }

    pub(super) fn restoring(original: Original, path: &str) -> Self {
        let shape = match &original.was {
            Was::Absent | Was::TooLarge => Shape::Absent,
            Was::File(sha256) => Shape::File(sha256.clone().map(Content::Saved)),
            Was::Directory => Shape::Directory,
            Was::Symlink(target) => Shape::Symlink(target.clone()),
        };
        Self {
            path: path.to_owned(),
            mode: (!matches!(shape, Shape::Symlink(_))).then_some(original.mode),
            owner: Some(original.uid.to_string()),
            group: Some(original.gid.to_string()),
            shape,
            undoing: Some(Box::new(original)),
            ..Self::default()
        }
    }
}

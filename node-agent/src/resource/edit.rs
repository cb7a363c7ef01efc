//! Edits of files that we don't own. The new text is written as any file is.

use std::{io::Read, os::unix::fs::OpenOptionsExt, path::Path};

use hostconfig_crds::{
    edit::{self, Block, Line, Part, Undo},
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::{self as spec, Presence},
    validate,
};

use serde::{Deserialize, Serialize};

use super::{
    Action, Look, Verdict,
    file::{self, Content, File, Shape},
};
use crate::{
    problem::{Doing, Problem},
    render::{Failure, Renderer},
};

const MAX_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub name: String,
    pub path: String,
    pub parts: Vec<Part>,
    pub validate: Option<String>,
    create: bool,
    secret_fed: bool,
    /// Set where this takes parts back, with the key of each one's claim.
    undoing: Vec<(String, Original)>,
}

/// Of one part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Original {
    path: String,
    undo: Undo,
    created_file: bool,
}

impl Original {
    pub fn and(self, later: Self) -> Self {
        Self { undo: self.undo.and(later.undo), ..self }
    }

    pub fn restore(&self, key: &str) -> Edit {
        Edit {
            name: key.to_owned(),
            path: self.path.clone(),
            undoing: vec![(key.to_owned(), self.clone())],
            ..Edit::default()
        }
    }
}

impl Edit {
    pub fn render(spec: &spec::FileEdit, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::label)?;
        let mut parts = Vec::new();
        if let Some(merge) = &spec.merge {
            let content =
                renderer.text("merge.content", Some(&merge.content), None, spec.template)?;
            parts = edit::merge_parts(merge.format, &content)
                .map_err(|error| renderer.refuse("merge.content", &error))?;
        }
        if let Some(content) = &spec.block {
            let block = Block {
                name: name.clone(),
                content: renderer.text("block", Some(content), None, spec.template)?,
            };
            block.check().map_err(|error| renderer.refuse("block", &error))?;
            parts.push(Part::Block(block));
        }
        if let Some(line) = &spec.line {
            let value = line
                .value
                .as_deref()
                .map(|value| renderer.text("line.value", Some(value), None, true))
                .transpose()?;
            value
                .as_deref()
                .map_or(Ok(()), validate::one_line)
                .map_err(|error| renderer.refuse("line.value", &error))?;
            parts.push(Part::Line(Line {
                pattern: line.pattern.clone(),
                value,
                present: line.state == Presence::Present,
            }));
        }
        Ok(Self {
            secret_fed: renderer.is_secret_fed(),
            path: renderer.field("path", &spec.path, validate::path)?,
            validate: renderer.command("validate", spec.validate.as_deref(), spec.template)?,
            create: spec.create,
            undoing: Vec::new(),
            name,
            parts,
        })
    }

    /// What the ledger knows each part by: the file and the place in it, whatever the edit is called.
    pub fn claim_of(&self, part: &Part) -> ResourceId {
        // A line with no pattern is known by its text, and that may be a secret.
        let hidden = self.secret_fed && matches!(part, Part::Line(Line { pattern: None, .. }));
        ResourceId::new(
            Kind::FileEdit,
            format!(
                "{} {}",
                self.path,
                if hidden { format!("line of {}", self.name) } else { part.label() }
            ),
        )
    }

    /// Takes on the next undo of the same file, so that the file is never left half way between them.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let alike = self.path == other.path && !self.undoing.is_empty();
        self.undoing.extend(other.undoing.iter().filter(|_| alike).cloned());
        alike
    }

    pub fn claims(&self) -> Vec<ResourceId> {
        let undone = self.undoing.iter().map(|(key, _)| ResourceId::new(Kind::FileEdit, key));
        self.parts.iter().map(|part| self.claim_of(part)).chain(undone).collect()
    }

    pub(super) fn assess(&self, look: &mut Look<'_>) -> Result<Verdict, Problem> {
        let before = self.read()?;
        let text = before.as_deref().unwrap_or_default();
        let (after, undos) = self.apply(text).map_err(|error| self.refusal(&error))?;
        let after = self.revert(after, look)?;
        if after == text {
            return Ok(Verdict::Converged(None));
        }
        if after.len() as u64 > MAX_BYTES {
            return Err(self.too_large("would become"));
        }
        let is_ours_and_empty = self.undoing.iter().any(|(_, original)| original.created_file)
            && matches!(after.trim_ascii(), b"" | b"{}");
        let shape = match before {
            // With no content, this only reports that it is missing, and suggests near names.
            None if !self.create => Shape::File(None),
            _ if is_ours_and_empty => Shape::Absent,
            _ => Shape::File(Some(Content::Inline(after.into()))),
        };
        let file = File {
            path: self.path.clone(),
            shape,
            validate: self.validate.clone(),
            private: self.secret_fed,
            ..File::default()
        };
        let mut verdict = file.assess(look).map_err(|problem| match problem.reason {
            Reason::NotFound => Problem {
                message: problem.message.replace(
                    file::NEVER_CREATED,
                    "so it can't be edited. Correct the path, or set `create: true`.",
                ),
                ..problem
            },
            _ => problem,
        })?;
        if let Verdict::Change(change) = &mut verdict {
            change.summary = "edit".to_owned();
            if let Action::File(action) = &mut change.action {
                action.made_from(before.as_deref());
                let original = |undo: Undo| {
                    super::Original::FileEdit(Original {
                        path: self.path.clone(),
                        undo,
                        created_file: before.is_none(),
                    })
                };
                action.originals = Some(
                    self.parts
                        .iter()
                        .zip(undos)
                        .filter_map(|(part, undo)| Some((self.claim_of(part), original(undo?))))
                        .collect(),
                );
            }
        }
        Ok(verdict)
    }

    fn apply(&self, content: &[u8]) -> Result<(Vec<u8>, Vec<Option<Undo>>), edit::Error> {
        edit::apply_to(&self.parts, self.path.as_ref(), content)
    }

    /// Parts that someone has changed, or claimed since, stay. That is said once nothing else is left to do.
    fn revert(&self, mut text: Vec<u8>, look: &Look<'_>) -> Result<Vec<u8>, Problem> {
        let (before, mut refusal) = (text.clone(), None);
        for (key, original) in &self.undoing {
            // With no entry, it has passed to another name of the file.
            let is_claimed =
                look.store.ledger.entries.get(&ResourceId::new(Kind::FileEdit, key)).is_none_or(
                    |entry| entry.claims.iter().any(|claim| claim.config != look.config),
                );
            match original.undo.revert_in(self.path.as_ref(), &text) {
                Ok(_) if is_claimed => {}
                Ok(reverted) => text = reverted,
                Err(error) => refusal = Some(self.refusal(&error)),
            }
        }
        refusal.filter(|_| text == before).map_or(Ok(text), Err)
    }

    fn read(&self) -> Result<Option<Vec<u8>>, Problem> {
        let path = Path::new(&self.path);
        if !path.is_file() {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        // A pipe that is swapped in must not be waited on.
        std::fs::File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .doing("read", path)?;
        if bytes.len() as u64 > MAX_BYTES { Err(self.too_large("is")) } else { Ok(Some(bytes)) }
    }

    fn too_large(&self, verb: &str) -> Problem {
        let size = format!("{verb} larger than {} MiB", MAX_BYTES >> 20);
        Problem::new(
            Reason::ParseError,
            format!("{} {size}, and is left untouched. Use a script for it.", self.path),
        )
    }

    fn refusal(&self, error: &edit::Error) -> Problem {
        match error {
            edit::Error::ChangedSince => Problem::new(Reason::Conflict, error.to_string()),
            _ => Problem::new(
                Reason::ParseError,
                format!(
                    "{}: {error}. It is left untouched; correct it on the host, or the edit.",
                    self.path
                ),
            ),
        }
    }

    /// The claims of two parts that can't both hold.
    pub fn clash(&self, other: &Self) -> Option<(ResourceId, ResourceId)> {
        let pairs =
            self.parts.iter().flat_map(|ours| other.parts.iter().map(move |theirs| (ours, theirs)));
        pairs
            .into_iter()
            .find(|(ours, theirs)| ours.contradicts(theirs))
            .map(|(ours, theirs)| (self.claim_of(ours), other.claim_of(theirs)))
    }

    /// Whether a file with this desired state would undo the edit.
    pub fn is_undone_by(&self, file: &File) -> bool {
        match &file.shape {
            Shape::File(None) => false,
            Shape::File(Some(Content::Inline(blob))) => {
                !self.apply(blob.bytes()).is_ok_and(|(edited, _)| edited == blob.bytes())
            }
            _ => true,
        }
    }

    /// Makes the edit part of content that the same config declares, or the two would undo each other.
    pub fn fold_into(&self, file: &mut File) -> Result<(), String> {
        let Shape::File(Some(Content::Inline(blob))) = &mut file.shape else {
            return Err("the same config declares that path as a download, or as no regular file; drop one of the two".to_owned());
        };
        *blob = self
            .apply(blob.bytes())
            .map_err(|error| format!("the content declared for {}: {error}", self.path))?
            .0
            .into();
        file.private |= self.secret_fed;
        file.validate = file.validate.take().or(self.validate.clone());
        Ok(())
    }
}

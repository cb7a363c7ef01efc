//! The desired state of an edit, and its comparison with the file.

use std::path::Path;

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};
use hostconfig_edit::{self as edit, Line, Part, Undo};
use serde::{Deserialize, Serialize};

use crate::model::{Layout, Records};
use crate::{
    host::{Host, files::Content},
    kinds::{
        contract::{Cx, Difference},
        file::{self, File, Observed, Shape},
    },
    model::{Doing, Problem},
};

const MAX_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub name: String,
    pub path: String,
    pub parts: Vec<Part>,
    pub validate: Option<String>,
    pub create: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub if_exists: bool,
    pub secret_fed: bool,
    /// For an edit that reverts parts, each part's claim key and original. After a crash a key may have
    /// several originals, because the file may match any of them.
    pub undoing: Vec<(String, Original)>,
    /// The parts are reverted for a rollback, so the ledger may have no entries for them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rolls_back: bool,
}

/// How one part of the file was before our first change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Original {
    pub path: String,
    pub undo: Undo,
    pub created_file: bool,
    /// Whether a Secret fed the part. This is `None` in the records of early releases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_fed: Option<bool>,
    /// Whether the edit had `ifExists`, so that a missing file leaves nothing to revert.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub if_exists: bool,
}

/// The ledger's id for the part of an edit that has this key.
pub(super) fn claim(key: &str) -> ResourceId {
    ResourceId::new(Kind::FileEdit, key)
}

/// A file that the edit would change.
pub struct Edited {
    pub file: File,
    pub observed: Observed,
    pub before: Option<Vec<u8>>,
    /// How to revert each part, or `None` for a part that changes nothing.
    pub undos: Vec<Option<Undo>>,
    pub difference: Difference,
    pub layout: Option<Layout>,
}

impl Edit {
    /// A part is claimed by its file and its place in that file, whatever the edit is called.
    pub(super) fn claim_of(&self, part: &Part) -> ResourceId {
        // The label of a line with no pattern is its text, which may be a secret.
        let hidden = self.secret_fed && matches!(part, Part::Line(Line { pattern: None, .. }));
        let label = if hidden { format!("line of {}", self.name) } else { part.label() };
        claim(&format!("{} {label}", self.path))
    }

    /// The text that the edit puts in the file.
    pub(super) fn written_lines(&self, cx: &Cx<'_>) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Line(Line { value, present: true, .. }) => value.clone(),
            Part::Block(block) => Some(block.content.clone()),
            Part::Setting(setting) => Some(setting.text()),
            Part::Directive(directive) => Some(directive.text()),
            Part::Replace(replace) => {
                let original = cx.records().original::<Original>(&self.claim_of(part));
                let text = cx.host.lossy_text(self.path.as_ref()).ok()?;
                let recorded = match &original {
                    Some(Original { undo: Undo::Replace(undo), .. }) => Some(undo),
                    _ => None,
                };
                Some(replace.results_in(&text, recorded).join("\n"))
            }
            _ => None,
        });
        Vec::from_iter(texts).join("\n")
    }

    /// Returns the edited file, or `None` if the edit would change nothing.
    pub(super) async fn compare(&self, cx: &Cx<'_>) -> Result<Option<Edited>, Problem> {
        let before = self.read(cx.host)?;
        let text = before.as_deref().unwrap_or_default();
        let (after, undos) = match self.undoing.is_empty() {
            true => self.applied(cx, text).await,
            false => self.reverted(cx, text).await.map(|after| (after, Vec::new())),
        }
        .map_err(|error| self.refusal(&error))?;
        if after == text {
            return Ok(None);
        }
        if after.len() as u64 > MAX_BYTES {
            return Err(self.too_large("would become"));
        }
        let (after, layout) = self.in_earlier_order(&cx.records(), text, after);
        let is_ours_and_empty = self.undoing.iter().any(|(_, original)| original.created_file)
            && matches!(after.trim_ascii(), b"" | b"{}");
        let difference = self.difference(cx, &after, &undos);
        let shape = match before {
            // A file with no content is never created, and observing it finds similar names to suggest.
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
        Ok(Some(Edited { observed: file.look(cx).await?, file, before, undos, difference, layout }))
    }

    /// Puts lines that a Revert has taken out back where they were. Also returns the file's next record.
    fn in_earlier_order(
        &self,
        records: &Records,
        before: &[u8],
        mut after: Vec<u8>,
    ) -> (Vec<u8>, Option<Layout>) {
        let digest = |text: &[u8]| records.digest_with(&(), text);
        let mut layout = Layout::if_current(records.notes.layouts.get(&self.path), &digest, before);
        let has_anchor = |part: &Part| matches!(part, Part::Line(Line { anchor: Some(_), .. }));
        if !self.undoing.is_empty() {
            layout.remember(&digest, before);
        } else if !self.parts.iter().any(has_anchor)
            && let Some(earlier) = layout.earlier_form(&digest, &after)
            && self.apply(&earlier).is_ok_and(|(edited, _)| edited == earlier)
        {
            after = earlier;
        }
        let layout = layout.after_writing(&digest, [before, &after]);
        (after, layout)
    }

    fn difference(&self, cx: &Cx<'_>, after: &[u8], undos: &[Option<Undo>]) -> Difference {
        let may_quote = cx.may_quote && !self.secret_fed;
        if let Some(before) =
            may_quote.then(|| file::public_content(cx.host, self.path.as_ref())).flatten()
        {
            return file::changed_lines(&before, &String::from_utf8_lossy(after));
        }
        let wanted = |(part, _): (&Part, _)| match part {
            Part::Line(Line { value: Some(value), present: true, .. }) => value.clone(),
            Part::Line(_) => format!("no {}", part.label()),
            _ => format!("the declared {}", part.label()),
        };
        let wanted = Vec::from_iter(
            self.parts.iter().zip(undos).filter(|(_, undo)| undo.is_some()).map(wanted),
        );
        let wanted = if self.secret_fed || wanted.is_empty() {
            "the edit".to_owned()
        } else {
            wanted.join(", ")
        };
        let why = if cx.may_quote || self.secret_fed { ", which is private" } else { "" };
        Difference::of(format!("something else{why}"), wanted)
    }

    fn apply(&self, content: &[u8]) -> Result<(Vec<u8>, Vec<Option<Undo>>), edit::Error> {
        edit::apply_to(&self.parts, self.path.as_ref(), content)
    }

    pub(super) fn read(&self, host: &dyn Host) -> Result<Option<Vec<u8>>, Problem> {
        let path = Path::new(&self.path);
        if !host.is_file(path) {
            return Ok(None);
        }
        let bytes = host.read(path, MAX_BYTES + 1).doing("read", path)?;
        if bytes.len() as u64 > MAX_BYTES { Err(self.too_large("is")) } else { Ok(Some(bytes)) }
    }

    fn too_large(&self, verb: &str) -> Problem {
        let size = format!("{verb} larger than {} MiB", MAX_BYTES >> 20);
        let cause = format!("{} {size}, and is left untouched", self.path);
        Problem::new(Reason::ParseError, cause).advise("Use a script for it.")
    }

    fn refusal(&self, error: &edit::Error) -> Problem {
        match error {
            edit::Error::ChangedSince => Problem::new(Reason::Conflict, error.to_string()),
            _ => Problem::new(Reason::ParseError, format!("{}: {error}", self.path))
                .advise("It is left untouched; correct it on the host, or the edit."),
        }
    }

    /// Finds a part of each edit that contradict each other, and returns their claims.
    pub(super) fn contradiction(&self, other: &Self) -> Option<(ResourceId, ResourceId)> {
        self.parts.iter().find_map(|ours| {
            let theirs = other.parts.iter().find(|theirs| ours.contradicts(theirs))?;
            Some((self.claim_of(ours), other.claim_of(theirs)))
        })
    }

    /// Whether a file with this desired state would undo the edit.
    pub(super) fn is_undone_by(&self, file: &File) -> bool {
        match &file.shape {
            Shape::File(None) => false,
            Shape::Absent => !self.if_exists,
            Shape::File(Some(Content::Inline(blob))) => {
                !self.apply(blob.bytes()).is_ok_and(|(edited, _)| edited == blob.bytes())
            }
            _ => true,
        }
    }

    /// Applies the edit to the content that the same config declares for the file. Without this, the two
    /// would undo each other.
    pub fn fold_into(&self, file: &mut File) -> Result<(), String> {
        if self.if_exists && file.shape == Shape::Absent {
            return Ok(());
        }
        let Shape::File(Some(Content::Inline(blob))) = &mut file.shape else {
            return Err("the same config declares that path as a download, or as no regular file; drop one of the two".to_owned());
        };
        let explain = |error| format!("the content declared for {}: {error}", self.path);
        *blob = self.apply(blob.bytes()).map_err(explain)?.0.into();
        file.private |= self.secret_fed;
        file.validate = file.validate.take().or(self.validate.clone());
        Ok(())
    }
}

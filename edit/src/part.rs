//! Splits an edit into parts, applies them, and reverts them.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{
    block::{self, Block},
    bytes::editable,
    document::Document,
    error::Error,
    format::MergeFormat,
    item::{self, Item, Merged},
    key_value::{self, Directive},
    line::{self, Line},
    merge::{self, Key},
    replace::{self, Replace},
    setting::{self, Setting},
    ssh::Ssh,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Key(Key),
    Block(Block),
    Line(Line),
    Item(Item),
    Setting(Setting),
    Directive(Directive),
    Replace(Replace),
}

/// The record that is needed to revert one part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Undo {
    Key(merge::Undo),
    Block(block::BlockUndo),
    Line(line::LineUndo),
    Item(item::ItemUndo),
    Setting(setting::SettingUndo),
    Directive(key_value::DirectiveUndo),
    Replace(replace::ReplaceUndo),
}

/// Returns one part for each value in `content` that is not a table with entries.
pub fn merge_parts(format: MergeFormat, content: &str) -> Result<Vec<Part>, Error> {
    merge_parts_by(format, content, &[])
}

/// Like [`merge_parts`], but also splits lists if there are `list_keys`. Tables in a list are identified by the
/// first of those keys that they all have, and flags by their names.
pub fn merge_parts_by(
    format: MergeFormat,
    content: &str,
    list_keys: &[String],
) -> Result<Vec<Part>, Error> {
    merge_parts_for(Path::new(""), format, content, list_keys)
}

/// Like [`merge_parts_by`], for the file at `path`. `path` only identifies OpenSSH's files.
pub fn merge_parts_for(
    path: &Path,
    format: MergeFormat,
    content: &str,
    list_keys: &[String],
) -> Result<Vec<Part>, Error> {
    let content = content.strip_prefix('\u{feff}').unwrap_or(content);
    if format == MergeFormat::KeyValue {
        key_value::check_path(path)?;
        let directives = key_value::directives(content, Ssh::of(path))?;
        return Ok(directives.into_iter().map(Part::Directive).collect());
    }
    if matches!(format, MergeFormat::Ini | MergeFormat::Env) {
        return Ok(setting::settings(format, content)?.into_iter().map(Part::Setting).collect());
    }
    let part = |merged: Merged| match merged {
        Merged::Key(key) => Part::Key(key),
        Merged::Item(item) => Part::Item(item),
    };
    let parts = Vec::from_iter(item::merged(format, content, list_keys)?.into_iter().map(part));
    if parts.len() > merge::MAX_KEYS {
        let limit = merge::MAX_KEYS;
        return Err(Error::Refused(format!("is over the limit of {limit} keys; split the edit")));
    }
    Ok(parts)
}

/// Calls [`apply_to`] on a text that has no path.
pub fn apply(parts: &[Part], text: &str) -> Result<(String, Vec<Option<Undo>>), Error> {
    let (edited, undos) = apply_to(parts, Path::new(""), text.as_bytes())?;
    Ok((utf8(edited)?, undos))
}

/// Returns the new content, and an undo for each part that changed it. `path` only identifies OpenSSH's files.
pub fn apply_to(
    parts: &[Part],
    path: &Path,
    content: &[u8],
) -> Result<(Vec<u8>, Vec<Option<Undo>>), Error> {
    let ((bom, original), ssh) = (editable(content)?, Ssh::of(path));
    let (mut text, mut undos) = (original.to_vec(), vec![None; parts.len()]);
    let due = without_items_that_hold(parts, original);
    let alike = |(_, one): &(_, &Part), (_, next): &(_, &Part)| match (one, next) {
        (Part::Key(one), Part::Key(next)) => one.format == next.format,
        (Part::Setting(one), Part::Setting(next)) => one.format() == next.format(),
        (Part::Directive(_), Part::Directive(_)) => true,
        _ => false,
    };
    for run in due.chunk_by(alike) {
        let parts = run.iter().map(|(_, part)| *part);
        let made: Vec<Option<Undo>> = match run[0].1 {
            Part::Block(block) => vec![block.apply(&mut text, ssh)?.map(Undo::Block)],
            Part::Line(line) => vec![line.apply(&mut text, ssh)?.map(Undo::Line)],
            Part::Item(item) => vec![item.apply(&mut text, original)?.map(Undo::Item)],
            Part::Replace(replace) => vec![replace.apply(&mut text)?.map(Undo::Replace)],
            Part::Directive(_) => {
                let all = Vec::from_iter(parts.flat_map(Part::directive));
                let made = key_value::apply(&all, &mut text, ssh)?;
                made.into_iter().map(|undo| undo.map(Undo::Directive)).collect()
            }
            Part::Setting(_) => {
                let made =
                    setting::apply(&Vec::from_iter(parts.flat_map(Part::setting)), &mut text)?;
                made.into_iter().map(|undo| undo.map(Undo::Setting)).collect()
            }
            Part::Key(_) => {
                let made =
                    merge::apply(&Vec::from_iter(parts.flat_map(Part::key)), &mut text, original)?;
                made.into_iter().map(|undo| undo.map(Undo::Key)).collect()
            }
        };
        run.iter().zip(made).for_each(|((at, _), undo)| undos[*at] = undo);
    }
    // Refuse a result that is over the size limit, because it could not be reverted.
    editable(&text)?;
    Ok(([bom, &text].concat(), undos))
}

/// Drops the list items that are already correct, because applying an item takes several passes over the file.
fn without_items_that_hold<'a>(parts: &'a [Part], text: &[u8]) -> Vec<(usize, &'a Part)> {
    let mut file = None;
    let is_due = |(_, part): &(usize, &Part)| {
        let Part::Item(item) = part else { return true };
        let file = file.get_or_insert_with(|| Document::open(item.format(), text));
        !file.as_ref().is_ok_and(|file| item.holds(file.root()))
    };
    parts.iter().enumerate().filter(is_due).collect()
}

/// Reverts every part that can be reverted. Returns the new content, and the last error if a part was kept.
pub fn revert_all(undos: &[&Undo], path: &Path, content: &[u8]) -> (Vec<u8>, Option<Error>) {
    let (mut content, mut refusal, mut rest) = (content.to_owned(), None, undos);
    while !rest.is_empty() {
        if let Some((count, reverted, is_changed)) = revert_leading_lines(rest, path, &content) {
            (content, refusal) = (reverted, is_changed.then_some(Error::ChangedSince).or(refusal));
            rest = &rest[count..];
            continue;
        }
        let keys = || {
            rest.iter().map_while(|undo| if let Undo::Key(key) = undo { Some(key) } else { None })
        };
        let keys = Vec::from_iter(keys().take(merge::undo::independent(keys())));
        let run;
        (run, rest) = rest.split_at(keys.len().max(1));
        let together = |content: &[u8]| {
            let (bom, text) = editable(content).ok()?;
            let (reverted, is_changed) = merge::undo::revert(&keys, text).ok()?;
            Some(([bom, &reverted].concat(), is_changed))
        };
        if keys.len() > 1
            && let Some((reverted, is_changed)) = together(&content)
        {
            (content, refusal) = (reverted, is_changed.then_some(Error::ChangedSince).or(refusal));
            continue;
        }
        for undo in run {
            match undo.revert_in(path, &content) {
                Ok(reverted) => content = reverted,
                Err(error) => refusal = Some(error),
            }
        }
    }
    (content, refusal)
}

/// Reverts together the directives or the replacements that `undos` starts with. Returns their number, the new
/// content, and whether a part was kept because someone has changed it.
fn revert_leading_lines(
    undos: &[&Undo],
    path: &Path,
    content: &[u8],
) -> Option<(usize, Vec<u8>, bool)> {
    let directives = Vec::from_iter(undos.iter().map_while(|undo| undo.directive()));
    let replacements = Vec::from_iter(undos.iter().map_while(|undo| undo.replacement()));
    let count = directives.len() + replacements.len();
    if count == 0 {
        return None;
    }
    let (bom, text) = editable(content).ok()?;
    let (reverted, is_changed) = match directives.is_empty() {
        true => replace::revert(&replacements, text),
        false => key_value::revert(&directives, text, Ssh::of(path)),
    };
    Some((count, [bom, &reverted].concat(), is_changed))
}

impl Part {
    fn directive(&self) -> Option<&Directive> {
        if let Self::Directive(directive) = self { Some(directive) } else { None }
    }

    /// Returns the whole lines that the file must have for this part.
    fn wanted_lines(&self) -> impl Iterator<Item = String> {
        let lines = match self {
            Self::Line(line) => Vec::from_iter(line.wanted().cloned()),
            Self::Block(block) => block.lines().collect(),
            Self::Directive(directive) => directive.lines().collect(),
            _ => Vec::new(),
        };
        lines.into_iter()
    }

    fn key(&self) -> Option<&Key> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    fn setting(&self) -> Option<&Setting> {
        if let Self::Setting(setting) = self { Some(setting) } else { None }
    }

    /// Returns true if the part removes a key, including a key inside a list item.
    pub fn removes_key(&self) -> bool {
        match self {
            Self::Key(key) => key.value.is_null(),
            Self::Item(item) => item.removes_key(),
            _ => false,
        }
    }

    /// Returns true if the parsed value that this merge sets contains `text`. Don't use this for INI
    /// or KeyValue.
    pub fn has_in_value(&self, text: &str) -> bool {
        match self {
            Self::Key(key) => merge::has_text(&key.value, text),
            Self::Item(item) => item.has_in_value(text),
            Self::Setting(setting) => setting.has_in_value(text),
            Self::Block(_) | Self::Line(_) | Self::Directive(_) | Self::Replace(_) => false,
        }
    }

    /// Extends a line edit to also replace the line that `earlier` wrote. Returns `None` if that is not needed.
    pub fn replacing(&self, earlier: &Undo) -> Option<Self> {
        match (self, earlier) {
            (Self::Line(line), Undo::Line(earlier)) => {
                line.replacing(earlier.ours.as_ref()?).map(Self::Line)
            }
            (Self::Replace(ours), Undo::Replace(earlier)) => {
                ours.replacing(earlier).map(Self::Replace)
            }
            _ => None,
        }
    }

    /// Returns true if `earlier` only added a line, and this part wants a different line.
    pub fn supersedes(&self, earlier: &Undo) -> bool {
        let (Self::Line(line), Undo::Line(earlier)) = (self, earlier) else { return false };
        let is_wanted = earlier.ours.as_ref().is_some_and(|ours| line.wants(ours.as_bytes()));
        line.present && earlier.only_added() && !is_wanted
    }

    /// Returns the name that identifies this part among the parts of its file.
    pub fn label(&self) -> String {
        match self {
            Self::Key(key) => format!("key {}", key.dotted()),
            Self::Item(item) => format!("key {}", item.label()),
            Self::Setting(setting) => format!("key {}", setting.label()),
            Self::Directive(directive) => format!("key {}", directive.label()),
            Self::Replace(replace) => format!("replacement of {}", replace.pattern),
            Self::Block(block) => format!("block {}", block.name),
            Self::Line(line) => format!(
                "line {}",
                line.pattern.as_ref().or(line.value.as_ref()).map_or("", String::as_str)
            ),
        }
    }

    pub fn contradicts(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Key(one), Self::Key(other)) => one.contradicts(other),
            (Self::Block(one), Self::Block(other)) => one.name == other.name && one != other,
            (Self::Line(one), Self::Line(other)) => {
                one.would_change_line_of(other) || other.would_change_line_of(one)
            }
            (Self::Line(line), Self::Block(block)) | (Self::Block(block), Self::Line(line)) => {
                line.would_change(block.lines())
            }
            (Self::Item(one), Self::Item(other)) => one.contradicts(other),
            (Self::Item(item), Self::Key(key)) | (Self::Key(key), Self::Item(item)) => {
                item.is_replaced_by(key)
            }
            (Self::Setting(one), Self::Setting(other)) => one.contradicts(other),
            (Self::Directive(one), Self::Directive(other)) => one.contradicts(other),
            (Self::Replace(one), Self::Replace(other)) => one.contradicts(other),
            (Self::Replace(replace), other) | (other, Self::Replace(replace)) => {
                replace.would_change(other.wanted_lines())
            }
            (Self::Directive(directive), other) | (other, Self::Directive(directive)) => {
                directive.would_change(other.wanted_lines(), matches!(other, Self::Line(_)))
                    || matches!(other, Self::Line(line) if line.would_change(directive.lines()))
            }
            _ => false,
        }
    }
}

impl Undo {
    fn directive(&self) -> Option<&key_value::DirectiveUndo> {
        if let Self::Directive(undo) = self { Some(undo) } else { None }
    }

    fn replacement(&self) -> Option<&replace::ReplaceUndo> {
        if let Self::Replace(undo) = self { Some(undo) } else { None }
    }

    /// Calls [`Self::revert_in`] on a text that has no path.
    pub fn revert(&self, text: &str) -> Result<String, Error> {
        utf8(self.revert_in(Path::new(""), text.as_bytes())?)
    }

    /// Returns the reverted content. Content that is already reverted is returned unchanged.
    pub fn revert_in(&self, path: &Path, content: &[u8]) -> Result<Vec<u8>, Error> {
        let (bom, text) = editable(content)?;
        let reverted = match self {
            Self::Key(undo) => undo.revert(text)?,
            Self::Block(undo) => undo.revert(text)?,
            Self::Item(undo) => undo.revert(text)?,
            Self::Setting(undo) => undo.revert(text)?,
            Self::Line(undo) => undo.revert(text, Ssh::of(path)),
            Self::Replace(undo) => match replace::revert(&[undo], text) {
                (_, true) => return Err(Error::ChangedSince),
                (reverted, false) => reverted,
            },
            Self::Directive(undo) => match key_value::revert(&[undo], text, Ssh::of(path)) {
                (_, true) => return Err(Error::ChangedSince),
                (reverted, false) => reverted,
            },
        };
        Ok([bom, &reverted].concat())
    }

    /// Returns the text that a line or block edit wrote.
    pub fn written(&self) -> Option<&str> {
        match self {
            Self::Line(undo) => undo.ours.as_deref(),
            Self::Replace(undo) => Some(&undo.replacement),
            Self::Block(undo) => Some(&undo.ours.content),
            _ => None,
        }
    }

    /// Combines two undos of one part. The result has the first original value, and the later written value.
    pub fn and(self, later: Self) -> Self {
        match (self, later) {
            (Self::Key(first), Self::Key(later)) => Self::Key(first.and(later)),
            (Self::Block(first), Self::Block(later)) => Self::Block(first.and(later)),
            (Self::Line(first), Self::Line(later)) => Self::Line(first.and(later)),
            (Self::Item(first), Self::Item(later)) => Self::Item(first.and(later)),
            (Self::Setting(first), Self::Setting(later)) => Self::Setting(first.and(later)),
            (Self::Directive(first), Self::Directive(later)) => Self::Directive(first.and(later)),
            (Self::Replace(first), Self::Replace(later)) => Self::Replace(first.and(later)),
            (_, later) => later,
        }
    }
}

fn utf8(bytes: Vec<u8>) -> Result<String, Error> {
    String::from_utf8(bytes).map_err(|_| Error::Refused("the result is not UTF-8 text".into()))
}

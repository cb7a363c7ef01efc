//! Edits an Env file. A variable counts as set only if a shell would have its value at the end of the file.

use std::collections::{HashMap, HashSet};

use super::{
    place::{SectionAndKey, Setting, SettingUndo, Values},
    shell::{
        Assignment, Reach, Script,
        value::{in_quotes, is_same, unquoted, used_names},
    },
};
use crate::{
    bytes::{RawBytes, Splice, line_end, spliced, syntax_error, with_line_ends, without_cr},
    error::Error,
    format::MergeFormat,
};

/// Parses the content of an edit.
pub fn settings(text: &[u8]) -> Result<Vec<Setting>, Error> {
    let (script, mut seen) = (Script::parse(text)?, HashSet::new());
    if let Some(at) = script.code_at {
        let advice = "this is not an assignment; write NAME=value, with the value in quotes";
        return Err(syntax_error(text, at, advice));
    }
    let string = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let setting = |it: &Assignment<'_>| {
        let (key, value) = (string(it.name), &text[it.value.clone()]);
        let refuse = |why: &str| Err(syntax_error(text, it.value.start, why));
        if !seen.insert(key.clone()) {
            return refuse("this is set twice; keep one");
        } else if it.is_loose && in_quotes(value).is_none() {
            return refuse("this value has spaces; put it in quotes");
        }
        let export = if it.is_exported { "export " } else { "" };
        let line = match it.own_lines.clone() {
            Some(lines) => string(text[lines].trim_ascii_end()),
            None => format!("{export}{key}={}", string(value)),
        };
        let place = SectionAndKey { format: MergeFormat::Env, section: None, key };
        Ok(Setting { place, lines: vec![line], values: vec![Some(RawBytes(value.into()))] })
    };
    script.assignments.iter().map(setting).collect()
}

/// Returns the value without its quotes, escapes and expansion characters.
pub fn as_read(values: &Values) -> Vec<u8> {
    unquoted(&Wanted::of(values).written)
}

/// A wanted value, as the edit declares it and as it is written to the file, which may add quotes.
struct Wanted<'a> {
    declared: &'a [u8],
    written: Vec<u8>,
}

impl<'a> Wanted<'a> {
    fn of(values: &'a Values) -> Self {
        let declared = values.iter().flatten().next().map_or(&[][..], |it| &it.0);
        let line = [b"A=", declared].concat();
        let is_loose =
            Script::parse(&line).is_ok_and(|it| it.assignments.iter().any(|it| it.is_loose));
        let quoted = if is_loose { in_quotes(declared) } else { None };
        Self { declared, written: quoted.unwrap_or_else(|| declared.to_owned()) }
    }

    fn is(&self, found: &[u8]) -> bool {
        found == self.declared || is_same(found, &self.written)
    }
}

pub fn agree(one: &Values, other: &Values) -> bool {
    Wanted::of(one).is(&Wanted::of(other).written)
}

struct File<'a> {
    text: &'a [u8],
    script: Script<'a>,
    /// The positions of each variable's assignments in the script.
    by_name: HashMap<&'a [u8], Vec<usize>>,
}

impl<'a> File<'a> {
    fn parse(text: &'a [u8]) -> Result<Self, Error> {
        let (script, mut by_name) = (Script::parse(text)?, HashMap::<_, Vec<_>>::new());
        for (at, it) in script.assignments.iter().enumerate() {
            if it.reach != Reach::Command {
                by_name.entry(it.name).or_default().push(at);
            }
        }
        Ok(Self { text, script, by_name })
    }

    fn assignments(&self, name: &[u8]) -> Vec<&Assignment<'a>> {
        let positions = self.by_name.get(name).into_iter().flatten();
        positions.map(|at| &self.script.assignments[*at]).collect()
    }

    fn value(&self, assignment: &Assignment<'_>) -> RawBytes {
        without_cr(&self.text[assignment.value.clone()])
    }

    /// Returns the assignments that may decide the variable's final value. Returns `None` if none is sure to,
    /// so that a new line must be added.
    fn deciding(&self, setting: &Setting, wanted: &Wanted<'_>) -> Option<Vec<&Assignment<'a>>> {
        let (name, script) = (setting.place.key.as_bytes(), &self.script);
        let mut all = self.assignments(name);
        let deciding = all.split_off(all.iter().rposition(|it| it.reach == Reach::Always)?);
        let at = deciding[0].value.start;
        let is_set_later = |used: &&[u8]| {
            *used != name && self.assignments(used).last().is_some_and(|it| it.value.start > at)
        };
        let is_unsettled = script.changed_at.get(name).copied().max(script.any_changed_at)
            > Some(at)
            || used_names(wanted.declared).iter().any(is_set_later);
        let exports = setting.lines.concat().trim_start().starts_with("export ");
        (!is_unsettled && (!exports || script.exported.contains(name))).then_some(deciding)
    }

    fn holds(&self, setting: &Setting) -> bool {
        let wanted = Wanted::of(&setting.values);
        let deciding = self.deciding(setting, &wanted);
        deciding.is_some_and(|all| all.iter().all(|it| wanted.is(&self.value(it).0)))
    }

    /// Returns the offset for a new assignment. That is the end of the file, or below a commented-out default
    /// if the position can't affect any value.
    fn place_for_new(&self, name: &[u8], wanted: &Wanted<'_>) -> usize {
        let Script { code_at, uses, commented, changed_at, .. } = &self.script;
        let is_free = code_at.is_none()
            && !self.by_name.contains_key(name)
            && !changed_at.contains_key(name)
            && !uses.iter().any(|it| it.name == name)
            && used_names(wanted.declared).is_empty();
        match commented.get(name) {
            Some(at) if is_free => *at,
            _ => self.text.len(),
        }
    }

    fn change(&self, setting: &Setting, splices: &mut Vec<Splice>) -> Result<SettingUndo, Error> {
        let (key, wanted) = (&setting.place.key, Wanted::of(&setting.values));
        let (name, end) = (key.as_bytes(), line_end(self.text));
        let (found, appends) = (self.assignments(name), self.deciding(setting, &wanted).is_none());
        let adds_to_itself = |value: &[u8]| used_names(value).contains(&name);
        if adds_to_itself(wanted.declared)
            && (found.len() + usize::from(appends) > 1
                || found.iter().any(|it| !adds_to_itself(&self.value(it).0)))
        {
            return Err(Error::Refused(format!(
                "the new {key} refers to the old one, which it would replace; write the whole value, or use `block`"
            )));
        }
        let to_replace = found.iter().filter(|it| !wanted.is(&self.value(it).0));
        splices
            .extend(to_replace.map(|it| (it.value.clone(), with_line_ends(&wanted.written, end))));
        if appends {
            if let Some(at) = self.script.read_only.get(name).copied().or(self.script.returns_at) {
                let message = format!(
                    "this line could keep the shell from setting {key} at the end of the file; set it with a `line` edit and `before`"
                );
                return Err(syntax_error(self.text, at, &message));
            }
            let assignment = |value: &[u8]| format!("{key}={}", String::from_utf8_lossy(value));
            let (declared, written) = (assignment(wanted.declared), assignment(&wanted.written));
            let line = setting.lines.concat().replacen(&declared, &written, 1) + "\n";
            let at = self.place_for_new(name, &wanted);
            splices.push((at..at, with_line_ends(line.as_bytes(), end)));
        }
        Ok(SettingUndo {
            place: setting.place.clone(),
            was: Vec::new(),
            was_values: found.iter().map(|it| Some(self.value(it))).collect(),
            ours: setting.values.clone(),
            made_section: false,
            appended: appends,
        })
    }

    /// Refuses to replace a value that the file later uses for something that the edit doesn't declare.
    fn expect_no_side_effect(&self, all: &[&Setting], splices: &[Splice]) -> Result<(), Error> {
        let declared: HashSet<&[u8]> = all.iter().map(|it| it.place.key.as_bytes()).collect();
        let replaced: HashSet<usize> = splices.iter().map(|(range, _)| range.start).collect();
        let mut first_change = HashMap::new();
        for it in self.script.assignments.iter().filter(|it| replaced.contains(&it.value.start)) {
            first_change.entry(it.name).or_insert(it.value.start);
        }
        for used in &self.script.uses {
            let is_changed = first_change.get(used.name);
            if is_changed.is_some_and(|at| used.in_function || *at < used.at)
                && !used.assigned_to.is_some_and(|name| declared.contains(name))
            {
                let name = String::from_utf8_lossy(used.name);
                let message = format!(
                    "this line uses {name}, so more than {name} would change; if that is meant, declare this line's variable too, or use a `line` edit"
                );
                return Err(syntax_error(self.text, used.at, &message));
            }
        }
        Ok(())
    }
}

/// The text must end with a line end.
pub fn apply(all: &[&Setting], text: &[u8]) -> Result<(Vec<u8>, Vec<Option<SettingUndo>>), Error> {
    let (file, mut splices, mut undos) = (File::parse(text)?, Vec::new(), Vec::new());
    for setting in all {
        let holds = file.holds(setting);
        undos.push(if holds { None } else { Some(file.change(setting, &mut splices)?) });
    }
    if splices.is_empty() {
        return Ok((text.to_owned(), undos));
    }
    file.expect_no_side_effect(all, &splices)?;
    drop(file);
    let new = spliced(text, splices);
    let file = File::parse(&new)?;
    if let Some(setting) = all.iter().find(|it| !file.holds(it)) {
        return Err(Error::Refused(format!(
            "the shell wouldn't end up with the declared {}; look for a stray backslash or operator at the end of the file, or for a variable that the value uses before it is set",
            setting.place.key
        )));
    }
    drop(file);
    Ok((new, undos))
}

/// Restores only the values, because others may have changed the rest of their lines.
pub fn revert(undo: &SettingUndo, text: &[u8]) -> Result<Vec<u8>, Error> {
    let (file, ours) = (File::parse(text)?, Wanted::of(&undo.ours));
    let mut found = file.assignments(undo.place.key.as_bytes());
    if found.iter().map(|it| Some(file.value(it))).eq(undo.was_values.iter().cloned()) {
        return Ok(text.to_owned());
    } else if found.is_empty() || !found.iter().all(|it| ours.is(&file.value(it).0)) {
        return Err(Error::ChangedSince);
    }
    let (mut splices, count) = (Vec::new(), undo.was_values.len());
    if (undo.appended || count == 0) && found.len() > count {
        let lines = found.remove(count).own_lines.clone().ok_or(Error::ChangedSince)?;
        splices.push((lines, Vec::new()));
    }
    let was = undo.was_values.iter().flatten().skip(count.saturating_sub(found.len()));
    for (assignment, RawBytes(value)) in found.iter().zip(was) {
        splices.push((assignment.value.clone(), with_line_ends(value, line_end(text))));
    }
    Ok(spliced(text, splices))
}

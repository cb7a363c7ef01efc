use std::collections::BTreeMap;

use hostconfig_edit::{self as edit, Anchor, Block, Line, MergeFormat, Part, Replace};
use hostconfig_template::has_markup;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    common::{PATH_PATTERN, Presence},
    declare::{Rules, resource},
};
use crate::{
    check::{Checker, names},
    is_default,
};

resource! {
    /// A change to part of a file that something else owns. The rest of the file is kept.
    FileEdit, triggers [], rules [{
        "rule": "[has(self.merge), has(self.block), has(self.line)].exists_one(set, set)",
        "message": "set exactly one of merge, block and line",
    }] {
        /// The name of the edit, which also marks its block in the file. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// The absolute path of a file of at most 4 MiB. For a TOML, YAML or JSON `merge`, the file must be
        /// UTF-8. Rendered as a template.
        #[schemars(length(min = 2, max = 4095), regex(pattern = PATH_PATTERN))]
        pub path: String,
        /// Keys to set in a TOML, YAML, JSON, INI, Env or KeyValue file.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub merge: Option<Merge>,
        /// Text to keep between `# BEGIN hostconfig NAME` and `# END hostconfig NAME`. A new block goes at the
        /// end of the file, or above the first section of an OpenSSH file.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub block: Option<String>,
        /// A line to set, change or remove.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub line: Option<LineEdit>,
        /// If true, `merge.content`, `block` and this resource's commands are rendered as Jinja templates.
        #[serde(default, skip_serializing_if = "is_default")]
        pub template: bool,
        /// A command that must accept the edited file before it is installed. `$1` is the path of a copy of the
        /// file, which the command must not change.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub validate: Option<String>,
        /// If true, a missing file is created. By default, a missing file fails with `NotFound`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub create: bool,
        /// If true, a missing file is left missing, and the edit applies once the file appears.
        #[serde(default, skip_serializing_if = "is_default")]
        pub if_exists: bool,
    }
}

impl Rules for FileEdit {
    fn check(&self, checker: &mut Checker) {
        checker.rendered("name", Some(&self.name), names::label);
        checker.rendered("path", Some(&self.path), names::literal_path);
        checker.command("validate", self.validate.as_deref(), self.template);
        let ways = [self.merge.is_some(), self.block.is_some(), self.line.is_some()];
        checker.exactly_one(&ways, "merge, block and line");
        let message = "leaves a missing file missing, but create makes it; drop one of the two";
        checker.require(!(self.create && self.if_exists), "ifExists", message);

        if let Some(merge) = &self.merge {
            let has_stray_keys = !merge.list_keys.is_empty() && merge.is_by_lines();
            checker.require(!has_stray_keys, "merge", "listKeys is for TOML, YAML and JSON");
            checker.each_value("merge.listKeys", &merge.list_keys, 20, names::label);
            let parses = |content: &str| merge.parts(&self.path, content).map(drop);
            checker.text("merge.content", &merge.content, self.template, parses);
        }
        if let Some(block) = &self.block {
            checker.text("block", block, self.template, |content| {
                Block { name: self.name.clone(), content: content.to_owned() }.check()
            });
        }
        if let Some(line) = &self.line {
            checker.within("line", |checker| line.check(self.for_each.is_some(), checker));
        }
    }

    fn format(&self) -> u32 {
        let is_new = self.if_exists
            || self.merge.as_ref().is_some_and(|it| it.format == MergeFormat::KeyValue)
            || self.line.as_ref().is_some_and(|it| it.replace.is_some());
        if is_new { 3 } else { 1 }
    }
}

impl FileEdit {
    /// Returns the pairs of edits that contradict each other wherever both apply. Edits that need rendering, and
    /// pairs with two different conditions, are left to the agent.
    pub fn contradictions(all: &[Self]) -> Vec<(usize, usize)> {
        let mut by_path: BTreeMap<&str, Vec<(usize, Vec<Part>)>> = BTreeMap::new();
        for (at, edit) in all.iter().enumerate().filter(|(_, edit)| edit.for_each.is_none()) {
            by_path.entry(&edit.path).or_default().extend(edit.literal_parts().map(|it| (at, it)));
        }
        let mut pairs = Vec::new();
        for edits in by_path.values() {
            let parts = Vec::from_iter(edits.iter().map(|(_, parts)| &parts[..]));
            let found = edit::contradictions(&parts).into_iter();
            pairs.extend(found.map(|(one, other)| (edits[one].0, edits[other].0)));
        }
        pairs.retain(|(one, other)| match (&all[*one].when, &all[*other].when) {
            (Some(one), Some(other)) => one == other,
            _ => true,
        });
        pairs
    }

    /// Returns the parts of a valid edit that has no template.
    fn literal_parts(&self) -> Option<Vec<Part>> {
        let is_literal = |text: &str| !self.template || !has_markup(text);
        if let Some(merge) = self.merge.as_ref().filter(|it| is_literal(&it.content)) {
            return merge.parts(&self.path, &merge.content).ok();
        }
        if let Some(content) = self.block.clone().filter(|it| is_literal(it)) {
            return Some(vec![Part::Block(Block { name: self.name.clone(), content })]);
        }
        let line = self.line.as_ref()?;
        match (&line.pattern, &line.replace) {
            (Some(pattern), Some(new)) if !has_markup(pattern) && !has_markup(new) => {
                Some(vec![Part::Replace(Replace::new(pattern, new).ok()?)])
            }
            (_, None) if !line.value.as_deref().is_some_and(has_markup) => {
                Some(vec![line.part(line.value.clone())])
            }
            _ => None,
        }
    }
}

impl LineEdit {
    /// Returns the part for an edit without `replace`. `value` is `self.value` after rendering.
    pub fn part(&self, value: Option<String>) -> Part {
        let (before, after) = (self.before.clone(), self.after.clone());
        Part::Line(Line {
            pattern: self.pattern.clone(),
            anchor: before.map(Anchor::Before).or(after.map(Anchor::After)),
            value,
            present: self.state == Presence::Present,
        })
    }

    /// Returns true if `match` must be rendered. `is_repeated` says whether the entry has `forEach`.
    pub fn has_template_in_match(&self, is_repeated: bool) -> bool {
        (is_repeated || self.replace.is_some()) && self.pattern.as_deref().is_some_and(has_markup)
    }

    fn check_replace(&self, replace: &str, checker: &mut Checker) {
        let others = [&self.value, &self.before, &self.after];
        let is_alone = others.iter().all(|it| it.is_none()) && self.state == Presence::Present;
        let message = "replace needs match, and takes no value, before, after or state: Absent";
        checker.rule(is_alone && self.pattern.is_some(), message);
        let Some(pattern) = &self.pattern else { return };
        checker.text("match", pattern, true, Line::check_match);
        let message = "refers to a group with a backslash; write `$1` for the first group";
        checker.require(!Line::has_backreference(replace), "replace", message);
        checker.text("replace", replace, true, |replace| {
            names::one_line(replace).map_err(edit::Error::Refused)?;
            let has_known_groups = !has_markup(pattern) && Line::regex(pattern).is_ok();
            if has_known_groups { Replace::new(pattern, replace).map(drop) } else { Ok(()) }
        });
    }

    fn check(&self, is_repeated: bool, checker: &mut Checker) {
        if let Some(replace) = &self.replace {
            self.check_replace(replace, checker);
            return;
        }
        let is_absent = self.state == Presence::Absent;
        let complete = self.value.is_some() || (self.pattern.is_some() && is_absent);
        checker.rule(complete, "a Present line needs value, and an Absent one match or value");
        let anchors = usize::from(self.before.is_some()) + usize::from(self.after.is_some());
        let message = "a Present line takes before or after, not both, and an Absent one neither";
        checker.rule(anchors <= usize::from(!is_absent), message);
        let patterns = [("match", &self.pattern), ("before", &self.before), ("after", &self.after)];
        for (field, pattern) in patterns {
            let Some(pattern) = pattern else { continue };
            checker.require(!pattern.is_empty(), field, "is empty, and would match every line");
            checker.text(field, pattern, is_repeated && field == "match", |pattern| match field {
                "match" if !pattern.is_empty() => Line::check_match(pattern),
                _ => Line::regex(pattern).map(drop),
            });
        }
        let Some(value) = &self.value else { return };
        checker.require(!value.is_empty(), "value", "is empty; to remove lines, set state: Absent");
        checker.text("value", value, true, |value| {
            names::one_line(value).map_err(edit::Error::Refused)?;
            self.pattern.as_ref().map_or(Ok(()), |it| Line::check_value(it, value))
        });
    }
}

/// A structured merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.listKeys) || size(self.listKeys) == 0 || !(self.format in ['INI', 'Env', 'KeyValue'])",
    "message": "listKeys is for TOML, YAML and JSON",
}]))]
pub struct Merge {
    /// `TOML`, `YAML`, `JSON`, `INI`, `Env` or `KeyValue`: the format of both the file and `content`. `KeyValue`
    /// is for the `KEY value` lines of login.defs, sshd_config and chrony.conf.
    pub format: MergeFormat,
    /// The document to merge, as text. Tables are merged key by key, any other value replaces the file's value,
    /// and null removes a key.
    pub content: String,
    /// Fields that identify the items of a list, such as `name`. A list of tables is merged by the first of
    /// these that all its items have. A list of `--flag=value` is merged by flag.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub list_keys: Vec<String>,
}

impl Merge {
    /// Splits the merge into parts for the file at `path`. `content` is `self.content` after rendering.
    pub fn parts(&self, path: &str, content: &str) -> Result<Vec<Part>, edit::Error> {
        edit::merge_parts_for(path.as_ref(), self.format, content, &self.list_keys)
    }

    pub(crate) fn is_by_lines(&self) -> bool {
        matches!(self.format, MergeFormat::Ini | MergeFormat::Env | MergeFormat::KeyValue)
    }
}

/// A line to set or remove. With `Present`, the matching lines become one `value`. If no line matches, `value`
/// is appended, or in an OpenSSH file put above the first section. With `Absent`, the matching lines are
/// removed. With `replace`, only the text that matches is changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.value) || has(self.replace) || (has(self.match) && has(self.state) && self.state == 'Absent')",
    "message": "a Present line needs value, and an Absent one match or value",
}, {
    "rule": "has(self.state) && self.state == 'Absent' ? !has(self.before) && !has(self.after) : !has(self.before) || !has(self.after)",
    "message": "a Present line takes before or after, not both, and an Absent one neither",
}, {
    "rule": "!has(self.replace) || (has(self.match) && !has(self.value) && !has(self.before) && !has(self.after) && (!has(self.state) || self.state == 'Present'))",
    "message": "replace needs match, and takes no value, before, after or state: Absent",
}]))]
pub struct LineEdit {
    /// A regular expression that may match anywhere in a line. A line with the words of `value` always matches.
    /// With `replace` or `forEach`, this is rendered as a template, in which each value matches literally.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub pattern: Option<String>,
    /// The whole line, with no backreferences. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub value: Option<String>,
    /// The text that replaces each match of `match`. `$1` and `${name}` are groups, and `$$` is a dollar sign.
    /// No line is added. Rendered as a template, in which each value stays text.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4095))]
    pub replace: Option<String>,
    /// A regular expression. A new line goes above the first line that matches. Some line must match.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub before: Option<String>,
    /// A regular expression. A new line goes below the last line that matches. Some line must match.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub after: Option<String>,
    /// `Present` (default) or `Absent`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Presence,
}

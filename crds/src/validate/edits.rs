//! The rules of file edits.

use super::{Checker, names, templates::exactly_one};
use crate::{
    edit::{self, Block, Line},
    resources::{FileEdit, Presence},
    template::has_markup,
};

impl Checker {
    pub(super) fn file_edit(&mut self, field: &str, edit: &FileEdit) {
        self.rendered(format_args!("{field}.name"), Some(&edit.name), names::label);
        self.rendered(format_args!("{field}.path"), Some(&edit.path), names::path);
        self.command(format_args!("{field}.validate"), edit.validate.as_deref(), edit.template);
        let ways = [edit.merge.is_some(), edit.block.is_some(), edit.line.is_some()];
        self.require(exactly_one(&ways), field, "set exactly one of merge, block and line");

        if let Some(merge) = &edit.merge {
            let parses = |content: &str| edit::merge_parts(merge.format, content).map(drop);
            self.edit_text(
                &format!("{field}.merge.content"),
                &merge.content,
                edit.template,
                parses,
            );
        }
        if let Some(block) = &edit.block {
            let fits = |content: &str| {
                Block { name: edit.name.clone(), content: content.to_owned() }.check()
            };
            self.edit_text(&format!("{field}.block"), block, edit.template, fits);
        }
        if let Some(line) = &edit.line {
            let complete =
                line.value.is_some() || (line.pattern.is_some() && line.state == Presence::Absent);
            self.require(
                complete,
                format_args!("{field}.line"),
                "a Present line needs value, and an Absent one match or value",
            );
            if let Some(pattern) = &line.pattern {
                self.require(
                    !pattern.is_empty(),
                    format_args!("{field}.line.match"),
                    "is empty, and would match every line",
                );
                self.edit_text(&format!("{field}.line.match"), pattern, false, |pattern| {
                    Line::regex(pattern).map(drop)
                });
            }
            if let Some(value) = &line.value {
                self.require(
                    !value.is_empty(),
                    format_args!("{field}.line.value"),
                    "is empty; to remove lines, set state: Absent",
                );
                let is_line = |value: &str| names::one_line(value).map_err(edit::Error::Refused);
                self.edit_text(&format!("{field}.line.value"), value, true, is_line);
            }
        }
    }

    /// A template's result can be checked only on the node.
    fn edit_text(
        &mut self,
        field: &str,
        text: &str,
        template: bool,
        check: impl Fn(&str) -> Result<(), edit::Error>,
    ) {
        if template && has_markup(text) {
            self.template(field, text);
        } else {
            self.accept(field, check(text).map_err(|error| error.to_string()));
        }
    }
}

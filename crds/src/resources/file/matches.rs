//! The rules for a `files` entry with `glob` or `recursive`.

use super::{File, FileType};
use crate::{check::Checker, resources::common::Presence};

impl File {
    /// Whether the entry stands for the paths that it matches on the host.
    pub fn has_matches(&self) -> bool {
        self.glob == Some(true) || self.recursive
    }

    /// Returns each `{{ ... }}` of the path. An empty one could widen the pattern, so the node checks each alone.
    pub fn path_expressions(&self) -> impl Iterator<Item = &str> {
        self.path.split_inclusive("}}").filter_map(|it| Some(&it[it.find("{{")?..]))
    }

    pub(super) fn check_matches(&self, checker: &mut Checker) {
        if !self.has_matches() {
            return;
        }
        let writes = self.content.is_some()
            || self.content_from.is_some()
            || self.validate.is_some()
            || self.link_target.is_some();
        let message = "glob and recursive take no content, contentFrom, validate or linkTarget";
        checker.rule(!writes, message);
        let message = "can't be a template with glob or recursive; write an entry for each mode";
        checker.require(!crate::templated::is_template(&self.mode), "mode", message);
        let mode =
            self.mode.as_ref().and_then(|it| it.value()).or(self.max_mode.as_ref()).map(|it| it.0);
        let has_metadata =
            self.mode.is_some() || mode.is_some() || self.owner.is_some() || self.group.is_some();
        if self.state == Presence::Absent {
            let message = "is not for state: Absent, because nothing is deleted recursively";
            checker.require(!self.recursive, "recursive", message);
            checker.rule(!has_metadata, "an Absent pattern takes no mode, maxMode, owner or group");
            let hides_wildcard = self.path_expressions().any(|it| it.contains(['*', '?']));
            let message = "is a pattern that removes, so write it with no {% %}, and with its wildcards outside {{ }}";
            checker.require(!hides_wildcard && !self.path.contains("{%"), "path", message);
            return;
        }
        let message = "glob and recursive need mode, maxMode, owner or group, or state: Absent";
        checker.rule(has_metadata || writes, message);
        if let (Some(mode), FileType::Directory) = (mode, self.file_type) {
            // Whoever may list a directory must be able to enter it.
            let needed = 0o100 | (mode & 0o444) >> 2;
            let message = format!(
                "would make directories unsearchable; write \"{:04o}\", or leave out `type: Directory` to match only files",
                mode | needed
            );
            let field = if self.mode.is_some() { "mode" } else { "maxMode" };
            checker.require(mode & needed == needed, field, &message);
        }
    }
}

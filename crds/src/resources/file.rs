mod matches;

use std::sync::Arc;

use hostconfig_template::has_markup;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    common::{PATH_PATTERN, Presence},
    declare::{Rules, resource},
    sources::{ContentSource, SourcedField, TextRules},
};
use crate::{
    check::{Checker, names},
    is_default,
    templated::{Templated, is_template},
    values::FileMode,
};

resource! {
    /// A file, directory or symbolic link.
    File, triggers [], rules [{
        "rule": "!(has(self.content) && has(self.contentFrom))",
        "message": "set content or contentFrom, not both",
    }, {
        "rule": "!(has(self.content) || has(self.contentFrom) || has(self.validate)) || ((!has(self.type) || self.type == 'File' || (self.type == 'Directory' && !has(self.content) && !has(self.validate))) && (!has(self.state) || self.state == 'Present'))",
        "message": "content, contentFrom and validate are for a Present File, and contentFrom also for a Directory",
    }, {
        "rule": "!has(self.contentFrom) || (has(self.type) && self.type == 'Directory' ? !(has(self.contentFrom.configMapKeyRef) || has(self.contentFrom.secretKeyRef) || has(self.contentFrom.archiveMember)) : !(has(self.contentFrom.configMapRef) || has(self.contentFrom.secretRef) || has(self.contentFrom.stripComponents) || has(self.contentFrom.sources)))",
        "message": "configMapRef, secretRef, sources and stripComponents are for a Directory, which takes no single key or member",
    }, {
        "rule": "!has(self.purge) || !self.purge || (has(self.contentFrom) && has(self.type) && self.type == 'Directory')",
        "message": "purge is for a Directory with contentFrom",
    }, {
        "rule": "has(self.linkTarget) == (has(self.type) && self.type == 'Symlink' && (!has(self.state) || self.state == 'Present'))",
        "message": "a Present Symlink needs linkTarget, and nothing else takes it",
    }, {
        "rule": "!has(self.mode) || !has(self.type) || self.type != 'Symlink'",
        "message": "a Symlink has no mode",
    }, {
        "rule": "!has(self.maxMode) || (!has(self.mode) && (!has(self.type) || self.type != 'Symlink'))",
        "message": "set mode or maxMode, not both, and neither on a Symlink",
    }, {
        "rule": "!has(self.contentFrom) || !(has(self.contentFrom.url) || has(self.contentFrom.image) || has(self.contentFrom.sources)) || !has(self.template) || !self.template",
        "message": "a download can't be a template",
    }, {
        "rule": "!((has(self.glob) && self.glob) || (has(self.recursive) && self.recursive)) || !(has(self.content) || has(self.contentFrom) || has(self.validate) || has(self.linkTarget))",
        "message": "glob and recursive take no content, contentFrom, validate or linkTarget",
    }] {
        /// The absolute path, without `.`, `..`, `//` or a trailing slash. Missing parent directories are
        /// created with owner root and mode 0755. Rendered as a template.
        #[schemars(length(min = 2, max = 4095), regex(pattern = PATH_PATTERN))]
        pub path: String,
        /// If true, `path` is a pattern with `*` and `?`. The entry sets the metadata of the matches of its `type`, or
        /// removes them, and creates nothing. If false, `*` is an ordinary character.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub glob: Option<bool>,
        /// If true, the mode, owner and group apply to the files below a directory. With `type: Directory`, they also
        /// apply to the directories. A file that is not executable stays so.
        #[serde(default, skip_serializing_if = "is_default")]
        pub recursive: bool,
        /// `Present` (default) or `Absent`. A directory is removed only if it is empty.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: Presence,
        /// `File` (default), `Directory` or `Symlink`.
        #[serde(default, rename = "type", skip_serializing_if = "is_default")]
        pub file_type: FileType,
        /// The exact content, where `""` is an empty file. Without `content` and `contentFrom`, only the
        /// metadata is managed, and the file is never created.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub content: Option<Arc<str>>,
        /// The source of the content. For a `Directory`, this is a whole ConfigMap or Secret, archives or images.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub content_from: Option<ContentSource>,
        /// If true, the content and this resource's commands are rendered as Jinja templates.
        #[serde(default, skip_serializing_if = "is_default")]
        pub template: bool,
        /// What a `Symlink` points to. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 4095))]
        pub link_target: Option<String>,
        /// Octal permissions in quotes, such as `"0640"`. By default, a new file gets 0644, or 0600 if it uses
        /// a Secret. An existing file keeps its mode, unless it is world-readable and starts to use a Secret.
        /// May be a template that gives four digits.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub mode: Option<Templated<FileMode>>,
        /// The most permissive mode that is allowed, as an alternative to `mode`. Bits are only cleared.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_mode: Option<FileMode>,
        /// If true, the resource applies only if the path exists, and nothing is created.
        #[serde(default, skip_serializing_if = "is_default")]
        pub if_exists: bool,
        /// A user name, or a numeric ID in quotes, resolved on the host. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub owner: Option<String>,
        /// A group name, or a numeric ID in quotes, resolved on the host. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub group: Option<String>,
        /// A command that must accept new content before it is installed. `$1` is the path of a copy of the
        /// content, which the command must not change.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub validate: Option<String>,
        /// If true, a `Directory` with `contentFrom` loses every entry that is not from that source. An entry
        /// is kept if a config writes it, a package owns it, or it is a mount point.
        #[serde(default, skip_serializing_if = "is_default")]
        pub purge: bool,
    }
}

impl File {
    pub fn is_tree(&self) -> bool {
        self.file_type == FileType::Directory && self.content_from.is_some()
    }

    /// Returns the check that the rendered path must pass.
    pub fn path_form(&self) -> fn(&str) -> Result<(), String> {
        match self.glob {
            Some(true) => names::path_pattern,
            Some(false) => names::path,
            None if self.state == Presence::Absent || self.if_exists => names::literal_path,
            None => names::file_path,
        }
    }

    fn check_tree(&self, checker: &mut Checker) {
        checker.rule(!self.purge || self.is_tree(), "purge is for a Directory with contentFrom");
        if self.purge && !has_markup(&self.path) {
            checker.record("path", names::purged_path(&self.path));
        }
        let Some(from) = &self.content_from else { return };
        let has_file_source = from.config_map_key_ref.is_some()
            || from.secret_key_ref.is_some()
            || from.archive_member.is_some();
        let has_tree_source = from.config_map_ref.is_some()
            || from.secret_ref.is_some()
            || from.sources.is_some()
            || from.strip_components.is_some();
        checker.rule(
            if self.is_tree() { !has_file_source } else { !has_tree_source },
            "configMapRef, secretRef, sources and stripComponents are for a Directory, which takes no single key or member",
        );
    }
}

impl Rules for File {
    fn check(&self, checker: &mut Checker) {
        checker.rendered("path", Some(&self.path), self.path_form());
        if has_markup(&self.path) && !self.path.starts_with('{') {
            checker.record("path", names::path(&self.path));
        }
        checker.rendered("linkTarget", self.link_target.as_deref(), names::link_target);
        checker.rendered("owner", self.owner.as_deref(), names::account);
        checker.rendered("group", self.group.as_deref(), names::account);
        checker.command("validate", self.validate.as_deref(), self.template);
        if let Some(from) = &self.content_from {
            checker.within("contentFrom", |checker| from.check(checker));
            checker.rule(!from.is_fetched() || !self.template, "a download can't be a template");
        }
        if self.template
            && let Some(content) = &self.content
        {
            checker.template("content", content);
        }

        let present =
            |file_type: FileType| self.state == Presence::Present && self.file_type == file_type;
        self.check_tree(checker);
        self.check_matches(checker);
        let is_one_file = self.content.is_some() || self.validate.is_some();
        let filled = is_one_file || self.content_from.is_some();
        let has_both = self.content.is_some() && self.content_from.is_some();
        checker.rule(!has_both, "set content or contentFrom, not both");
        checker.rule(
            !filled || present(FileType::File) || (present(FileType::Directory) && !is_one_file),
            "content, contentFrom and validate are for a Present File, and contentFrom also for a Directory",
        );
        let message = "a Present Symlink needs linkTarget, and nothing else takes it";
        checker.rule(self.link_target.is_some() == present(FileType::Symlink), message);
        let is_link = self.file_type == FileType::Symlink;
        checker.templated("mode", &self.mode);
        checker.rule(self.mode.is_none() || !is_link, "a Symlink has no mode");
        let message = "set mode or maxMode, not both, and neither on a Symlink";
        checker.rule(self.max_mode.is_none() || (self.mode.is_none() && !is_link), message);
    }

    fn format(&self) -> u32 {
        let own =
            if self.glob.is_some() || self.recursive || is_template(&self.mode) { 3 } else { 1 };
        self.content_from.as_ref().map_or(1, ContentSource::format).max(own)
    }

    fn sources(&self) -> Vec<SourcedField<'_>> {
        let Some(from) = &self.content_from else { return Vec::new() };
        let is_template = self.template && !from.is_fetched();
        vec![SourcedField {
            field: "contentFrom".into(),
            config_map: from.config_map(),
            secret: from.secret(),
            is_whole: from.config_map_ref.is_some() || from.secret_ref.is_some(),
            bytes: None,
            text: is_template.then_some(TextRules { form: |_| Ok(()), template: true }),
        }]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FileType {
    #[default]
    File,
    Directory,
    Symlink,
}

//! Whole files, and edits of files.

use std::sync::Arc;

use super::*;

/// A clean absolute path, or a template that is checked once rendered.
const PATH_PATTERN: &str =
    r"^(\{[{%][^\x00\n]*|(/([^/.\x00\n][^/\x00\n]*|\.[^/.\x00\n][^/\x00\n]*|\.\.[^/\x00\n]+))+)$";

resource! {
    /// A file, directory or symbolic link.
    File keyed by path, triggers [], rules [{
        "rule": "!(has(self.content) && has(self.contentFrom))",
        "message": "set content or contentFrom, not both",
    }, {
        "rule": "!(has(self.content) || has(self.contentFrom) || has(self.validate)) || ((!has(self.type) || self.type == 'File') && (!has(self.state) || self.state == 'Present'))",
        "message": "content, contentFrom and validate are for a Present File",
    }, {
        "rule": "has(self.linkTarget) == (has(self.type) && self.type == 'Symlink' && (!has(self.state) || self.state == 'Present'))",
        "message": "a Present Symlink needs linkTarget, and nothing else takes it",
    }, {
        "rule": "!has(self.mode) || !has(self.type) || self.type != 'Symlink'",
        "message": "a Symlink has no mode",
    }, {
        "rule": "!has(self.contentFrom) || !has(self.contentFrom.url) || !has(self.template) || !self.template",
        "message": "a download can't be a template",
    }] {
        /// The absolute path, without `.`, `..`, `//` or a trailing slash. Missing parents are made as root, 0755. Rendered as a template.
        #[schemars(length(min = 2, max = 4095), regex(pattern = PATH_PATTERN))]
        pub path: String,
        /// `Present` (default) or `Absent`. A directory is removed only if it is empty.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: Presence,
        /// `File` (default), `Directory` or `Symlink`.
        #[serde(default, rename = "type", skip_serializing_if = "is_default")]
        pub file_type: FileType,
        /// The exact content; `""` is an empty file. With no content source only the metadata is managed, and the file is never created.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub content: Option<Arc<str>>,
        /// Takes the content from elsewhere.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub content_from: Option<ContentSource>,
        /// Renders the content and this resource's commands as Jinja templates.
        #[serde(default, skip_serializing_if = "is_default")]
        pub template: bool,
        /// What a `Symlink` points to. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 4095))]
        pub link_target: Option<String>,
        /// Octal permissions in quotes, such as `"0640"`. A new file is 0644, or 0600 when a Secret feeds it. An existing one keeps its mode, unless a Secret comes to feed it and anyone could read it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub mode: Option<FileMode>,
        /// A user name, or a numeric ID in quotes, resolved on the host. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub owner: Option<String>,
        /// A group name, or a numeric ID in quotes, resolved on the host. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub group: Option<String>,
        /// A command that must accept new content before it is installed. `$1` is a copy of it, which must be left as it is.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub validate: Option<String>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FileType {
    #[default]
    File,
    Directory,
    Symlink,
}

resource! {
    /// A change to part of a file that something else owns. All the rest of the file is kept.
    FileEdit keyed by name, triggers [], rules [{
        "rule": "[has(self.merge), has(self.block), has(self.line)].exists_one(set, set)",
        "message": "set exactly one of merge, block and line",
    }] {
        /// Identifies the edit, and names its block in the file. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// The absolute path of a file of at most 4 MiB, which for `merge` must be UTF-8. Rendered as a template.
        #[schemars(length(min = 2, max = 4095), regex(pattern = PATH_PATTERN))]
        pub path: String,
        /// Keys to set in a TOML, YAML or JSON file.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub merge: Option<Merge>,
        /// Text to keep between `# BEGIN hostconfig NAME` and `# END hostconfig NAME`. A new block goes at the end, or in an OpenSSH file above the first section.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub block: Option<String>,
        /// A line to set or remove.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub line: Option<LineEdit>,
        /// Renders `merge.content`, `block` and this resource's commands as Jinja templates.
        #[serde(default, skip_serializing_if = "is_default")]
        pub template: bool,
        /// A command that must accept the edited file before it is installed. `$1` is a copy of it, which must be left as it is.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub validate: Option<String>,
        /// Makes the file if it is missing. Otherwise that is `NotFound`, as a mistyped path should be.
        #[serde(default, skip_serializing_if = "is_default")]
        pub create: bool,
    }
}

/// A structured merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    /// `TOML`, `YAML` or `JSON`: the format of both the file and `content`.
    pub format: MergeFormat,
    /// A document, as text. Tables merge key by key, any other value replaces the file's, and null removes a key.
    pub content: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum MergeFormat {
    Toml,
    Yaml,
    Json,
}

/// Every line that matches becomes `value`, which is appended if none does; or every such line is removed. In an OpenSSH file a new line goes above the first section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.value) || (has(self.match) && has(self.state) && self.state == 'Absent')",
    "message": "a Present line needs value, and an Absent one match or value",
}]))]
pub struct LineEdit {
    /// A regular expression, sought anywhere in each line. A line that equals `value` always matches.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub pattern: Option<String>,
    /// The whole line. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub value: Option<String>,
    /// `Present` (default) or `Absent`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Presence,
}

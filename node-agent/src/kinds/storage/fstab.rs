//! Reads /etc/fstab, and edits it line by line.

use std::path::Path;

use hostconfig_crds::reason::Reason;
use hostconfig_edit::{self as edit, Anchor, Line, Part, Undo};
use serde::{Deserialize, Serialize};

use super::device;
use crate::{
    host::mount_table::{escape, unescape},
    kinds::{
        contract::Cx,
        procedure::{Step, read, rewrite},
    },
    model::Problem,
};

pub const PATH: &str = "/etc/fstab";
const SOURCELESS_TYPES: &str = "binfmt_misc,bpf,cgroup,cgroup2,configfs,debugfs,devpts,efivarfs,\
fusectl,hugetlbfs,mqueue,nfsd,overlay,proc,pstore,ramfs,resctrl,rpc_pipefs,securityfs,sysfs,tmpfs,tracefs";
const NO_ROWS: &str = "# See fstab(5).";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub source: String,
    pub path: String,
    pub file_system: String,
    /// The options, with commas between them.
    pub options: String,
}

pub struct Fstab {
    before: Vec<u8>,
    text: Vec<u8>,
    /// The undo of each edit, in the order of the edits.
    pub undos: Vec<Undo>,
}

/// Whether the comma-separated list has this option.
pub fn has(list: &str, option: &str) -> bool {
    list.split(',').any(|it| it == option)
}

impl Row {
    pub fn has(&self, option: &str) -> bool {
        has(&self.options, option)
    }

    /// Returns the value of each option with this key.
    pub fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.options.split(',').filter_map(move |it| it.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn is_bind(&self) -> bool {
        self.has("bind") || self.has("rbind")
    }

    pub fn is_of_device(&self) -> bool {
        device::is_named_by(&self.source) && !self.is_bind()
    }

    /// Whether the file system type ignores the source, as tmpfs does.
    pub fn ignores_source(&self) -> bool {
        has(SOURCELESS_TYPES, &self.file_system) && !self.is_bind()
    }

    /// Returns the paths that must exist before mounting, such as a bind source or an overlay's layers.
    pub fn needed_paths(&self) -> impl Iterator<Item = &Path> {
        let values = self.options.split(',').filter_map(|it| Some(it.split_once('=')?.1));
        let all = values.flat_map(|it| it.split(':')).chain([self.source.as_str()]);
        all.filter(|it| it.starts_with('/') && !it.starts_with("//")).map(Path::new)
    }

    /// Returns the row as a line of fstab. `pass` is the order of the fsck at boot, or 0 for no fsck.
    pub fn line(&self, pass: u8) -> String {
        let fields = [&self.source, &self.path, &self.file_system, &self.options];
        format!("{} 0 {pass}", fields.map(|it| escape(it)).join(" "))
    }
}

/// Returns a regular expression that matches this field in a line of fstab.
pub fn pattern(field: &str) -> String {
    regex::escape(&escape(field))
}

impl Fstab {
    pub fn read(cx: &mut Cx<'_>) -> Result<Self, Problem> {
        let text = read(cx, PATH)?.unwrap_or_default();
        Ok(Self { before: text.clone(), text, undos: Vec::new() })
    }

    pub fn rows(&self) -> Vec<Row> {
        let row = |line: &str| {
            let mut fields = line.split_ascii_whitespace().map(unescape);
            let source = fields.next().filter(|it| !it.starts_with('#'))?;
            let (path, file_system) = (fields.next()?, fields.next().unwrap_or("auto".to_owned()));
            Some(Row { source, path, file_system, options: fields.next().unwrap_or_default() })
        };
        encoding_rs::UTF_8.decode(&self.text).0.lines().filter_map(row).collect()
    }

    /// Returns the first line that matches `pattern`, as it is written.
    pub fn line(&self, pattern: &str) -> Result<Option<String>, Problem> {
        let regex = Line::regex(pattern).map_err(refusal)?;
        Ok(encoding_rs::UTF_8
            .decode(&self.text)
            .0
            .lines()
            .find(|it| regex.is_match(it))
            .map(str::to_owned))
    }

    /// Replaces all lines that match `pattern` with `value`, or removes them if it is `None`. A new
    /// line goes above any line that matches `above`.
    pub fn set(
        &mut self,
        pattern: String,
        value: Option<String>,
        above: Option<String>,
    ) -> Result<(), Problem> {
        let regex = Line::regex(&pattern).map_err(refusal)?;
        let count =
            String::from_utf8_lossy(&self.text).lines().filter(|it| regex.is_match(it)).count();
        if count > 1 && value.is_some() {
            self.edit(Line { pattern: Some(pattern.clone()), ..Line::default() })?;
        }
        let (present, anchor) = (value.is_some(), above.map(Anchor::Before));
        self.edit(Line { pattern: Some(pattern), value, present, anchor })?;
        // The guard of the system's paths refuses an empty fstab, so leave a comment in it.
        if self.text.trim_ascii().is_empty() {
            self.edit(Line { value: Some(NO_ROWS.to_owned()), present: true, ..Line::default() })?;
        }
        Ok(())
    }

    fn edit(&mut self, line: Line) -> Result<(), Problem> {
        let line = Part::Line(line);
        let (text, undos) = edit::apply_to(&[line], PATH.as_ref(), &self.text).map_err(refusal)?;
        self.text = text;
        self.undos.extend(undos.into_iter().flatten());
        Ok(())
    }

    /// Undoes our edits, but keeps lines that someone has changed since. The result is recorded as
    /// new edits, so that it can be undone too.
    pub fn revert(&mut self, undos: &[Undo]) -> Result<(), Problem> {
        for undo in undos.iter().rev() {
            self.text = undo.revert_in(PATH.as_ref(), &self.text).map_err(refusal)?;
        }
        let lines =
            |text: &[u8]| Vec::from_iter(String::from_utf8_lossy(text).lines().map(str::to_owned));
        let (before, after) = (lines(&self.before), lines(&self.text));
        let gone = before.iter().filter(|it| !after.contains(it)).map(|it| (it, false));
        let mut replay = self.before.clone();
        for (line, present) in
            gone.chain(after.iter().filter(|it| !before.contains(it)).map(|it| (it, true)))
        {
            let part = Part::Line(Line { value: Some(line.clone()), present, ..Line::default() });
            let (text, undos) = edit::apply_to(&[part], PATH.as_ref(), &replay).map_err(refusal)?;
            replay = text;
            self.undos.extend(undos.into_iter().flatten());
        }
        Ok(())
    }

    pub fn is_changed(&self) -> bool {
        self.text != self.before
    }

    pub async fn steps(&self, cx: &mut Cx<'_>) -> Result<Vec<Step>, Problem> {
        if !self.is_changed() {
            return Ok(Vec::new());
        }
        let (mut steps, _) =
            rewrite(cx, [(PATH.to_owned(), Some(self.text.clone().into()))]).await?;
        steps.push(Step::QueueDaemonReload);
        Ok(steps)
    }
}

/// Joins two lists of undos. A retried change gives the same undos again, and those are kept only once.
pub fn join_undos(mut first: Vec<Undo>, later: Vec<Undo>) -> Vec<Undo> {
    if !first.ends_with(&later) {
        first.extend(later);
    }
    first
}

fn refusal(error: edit::Error) -> Problem {
    Problem::new(Reason::ParseError, format!("{PATH}: {error}"))
        .advise("It is left untouched; correct it on the host.")
}

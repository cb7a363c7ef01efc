//! How a package manager stores its repositories, behind one interface.

use std::rc::Rc;

use hostconfig_crds::revision::Blob;
use serde::{Deserialize, Serialize};

use super::command::{Finished, LaterResult};
use crate::model::Problem;

/// The first line of each definition that we write.
pub const MARKER: &str = "# Managed by hostconfig.";

/// The path and text of each file. The text is only for searching, because it may be lossy.
pub type Files = Vec<(String, String)>;
/// The path and wanted content of each file, in the order of writing. `None` removes the file.
pub type Wanted = Vec<(String, Option<Blob>)>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub url: String,
    pub suites: Vec<String>,
    pub components: Vec<String>,
    /// The ASCII-armoured signing key.
    pub key: Option<String>,
    pub priority: Option<i32>,
}

/// The files of one repository. A key comes before the file that names it.
#[derive(Default)]
pub struct Layout {
    pub files: Wanted,
    /// The files to write instead if the proof exits 75.
    pub alternative: Option<Wanted>,
    /// A script that tries the repository in the directory `$work`, and the script's arguments.
    pub proof: Option<(&'static str, Vec<String>)>,
}

pub trait Repositories {
    /// The files, and the directories of files, that define repositories by default.
    fn source_lists(&self) -> &'static [&'static str];
    /// Reads the files that can define a repository on this host.
    fn sources(&self, settings: &mut dyn Settings) -> Files;
    /// The path of the file in which we define the repository.
    fn definition(&self, name: &str) -> String;
    /// Whether a file of a layout holds definitions, and not a key or a priority.
    fn is_definition(&self, path: &str) -> bool;
    /// Whether other repositories may share this file of a layout.
    fn is_shared(&self, path: &str) -> bool;
    /// Whether this line of a source list starts the definition of the named repository.
    fn starts_definition(&self, line: &str, name: &str) -> bool;
    /// The repositories that a refresh could not fetch. The refresh may have exited 0 in spite of them.
    fn failed_in(&self, refresh: &Finished) -> Vec<String>;
    /// Whether the text of a source list defines a repository that [`Self::failed_in`] has returned.
    fn defines(&self, source_list: &str, failed: &str) -> bool;

    /// The repository's files on a host that has no other repository. Without a `source`, they are removed.
    fn layout(&self, name: &str, source: Option<&Source>) -> Layout;
    /// Adapts the files of a layout to this host, so that what others have defined stays.
    fn fit(
        &self,
        settings: &mut dyn Settings,
        name: &str,
        files: Wanted,
    ) -> Result<Wanted, Problem>;
    /// The content of a definition file with our change taken back, and the later changes of others kept.
    /// Returns `None` if the file is to be left alone.
    fn undo(
        &self,
        name: &str,
        path: &str,
        now: Option<&str>,
        before: &Option<Blob>,
    ) -> Option<Option<Blob>>;
    /// Returns advice if the output of a failed proof shows a conflict with one of the `others`.
    fn explain_conflict(&self, others: &Files, source: &Source, output: &str) -> Option<String>;
    /// Fails unless the package manager uses the repository as `source` declares it. Without a `source`, the
    /// manager must use neither the named repository nor `unwanted`.
    fn expect_in_effect<'a>(
        &'a self,
        settings: &'a mut dyn Settings,
        name: &'a str,
        source: Option<&'a Source>,
        unwanted: Option<&'a Source>,
    ) -> LaterResult<'a, ()>;
}

/// Access to the package manager's settings. The resource is checked again when a file that it read changes.
pub trait Settings {
    /// Reads each of these files, and the files in each of these directories, in order.
    fn read_all(&mut self, places: &[&str]) -> Files;
    /// Reads a file that will be rewritten, and fails unless the file is UTF-8.
    fn read_exactly(&mut self, path: &str) -> Result<Option<String>, Problem>;
    /// Lists the files in `directory` whose names end in `suffix`, each with its inode and size as its text.
    fn stamps(&self, directory: &str, suffix: &str) -> Files;
    fn watch_directory(&mut self, directory: &str);
    /// Runs a script that has the directory `$work`. Its result is reused until `inputs` change.
    fn query<'a>(
        &'a self,
        script: &'static str,
        inputs: &'a Files,
    ) -> LaterResult<'a, Rc<Finished>>;
}

pub fn blob(text: impl Into<String>) -> Option<Blob> {
    Some(Blob::Text(text.into().into()))
}

pub fn lossy_text(content: &Option<Blob>) -> String {
    String::from_utf8_lossy(content.as_ref().map_or(&[], Blob::bytes)).into_owned()
}

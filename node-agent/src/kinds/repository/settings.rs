//! Reads the package manager's settings, and caches its answers about them until a file changes.

use std::{path::PathBuf, rc::Rc};

use hostconfig_crds::reason::Reason;

use crate::{
    host::{
        LaterResult,
        command::{Command, Exit, Finished},
        repositories::{Files, Settings},
    },
    kinds::{
        contract::{Cx, Watch},
        procedure::read_text,
    },
    model::Problem,
};

/// These lines give a script the directory `$work`. It is not in /tmp, because that may be in memory.
pub const WORK_DIRECTORY: &str = r#"work=$(mktemp -d /var/tmp/hostconfig-repository.XXXXXX)
trap 'rm -rf "$work"' EXIT
trap 'exit 143' TERM
chmod 755 "$work"
"#;

impl Settings for Cx<'_> {
    fn read_all(&mut self, places: &[&str]) -> Files {
        let mut files = Vec::new();
        for place in places {
            let mut paths = Vec::from_iter(self.host.list(place.as_ref()));
            paths.sort();
            let is_file = self.host.is_file(place.as_ref());
            paths.extend(is_file.then(|| PathBuf::from(place)));
            let directory = (!is_file).then(|| Watch::Directory(place.into()));
            for watch in [Watch::Path(place.into())].into_iter().chain(directory) {
                if !self.watches.contains(&watch) {
                    self.watches.push(watch);
                }
            }
            let read = |path: PathBuf| {
                Some((path.to_str()?.to_owned(), self.host.lossy_text(&path).ok()?))
            };
            files.extend(paths.into_iter().filter_map(read));
        }
        files
    }

    fn read_exactly(&mut self, path: &str) -> Result<Option<String>, Problem> {
        read_text(self, path)
    }

    fn stamps(&self, directory: &str, suffix: &str) -> Files {
        let mut paths = Vec::from_iter(self.host.list(directory.as_ref()));
        paths.retain(|path| path.to_string_lossy().ends_with(suffix));
        paths.sort();
        let stamp = |path| format!("{:?}", self.host.stat(path).map(|it| (it.inode, it.size)));
        paths.iter().map(|path| (path.display().to_string(), stamp(path))).collect()
    }

    fn watch_directory(&mut self, directory: &str) {
        self.watches.push(Watch::Directory(directory.into()));
    }

    fn query<'a>(
        &'a self,
        script: &'static str,
        inputs: &'a Files,
    ) -> LaterResult<'a, Rc<Finished>> {
        Box::pin(query(self, script, inputs))
    }
}

async fn query(cx: &Cx<'_>, script: &'static str, inputs: &Files) -> Result<Rc<Finished>, Problem> {
    let digest = cx.records().digest(inputs);
    if let Some(answer) = cx.in_progress.cached::<Rc<Finished>>(script, &digest) {
        return Ok(answer);
    }
    let text = format!("export LC_ALL=C\n{WORK_DIRECTORY}{script}");
    let finished = Rc::new(cx.host.run(Command { keep: 4 << 20, ..Command::new(&text) }).await?);
    if !matches!(finished.exit, Exit::Code(_)) {
        let subject = "asking the package manager for its repositories";
        let advice = "See whether it hangs on the host.";
        return Err(finished.problem(Reason::CheckError, subject, advice));
    }
    // A failure is not cached, because its cause may be temporary, such as a full disk.
    if finished.succeeded() {
        cx.in_progress.cache(script, &digest, finished.clone());
    }
    Ok(finished)
}

//! The package manager's own files, and its answers about them. An answer is kept until a file changes.

use std::{collections::HashMap, path::PathBuf, rc::Rc};

use hostconfig_crds::reason::Reason;

use crate::{
    host::command::{Command, Exit, Finished},
    kinds::contract::{Cx, Watch},
    model::problem::Problem,
};

/// Gives a script a directory of its own. /tmp may be in memory, and an index is large.
pub const WORKPLACE: &str = r#"work=$(mktemp -d /var/tmp/hostconfig-repository.XXXXXX)
trap 'rm -rf "$work"' EXIT
trap 'exit 143' TERM
chmod 755 "$work"
"#;

/// Each file's path and text.
pub type Files = Vec<(String, String)>;

/// By script: the digest of the files that it was run for, and how it ended.
#[derive(Default)]
struct Answers(HashMap<&'static str, (String, Rc<Finished>)>);

/// Reads and watches each of these files, and the files in each of these directories, in order.
pub fn read(cx: &mut Cx<'_>, places: &[&str]) -> Files {
    let mut files = Vec::new();
    for place in places {
        let mut paths = Vec::from_iter(cx.host.list(place.as_ref()));
        paths.sort();
        let is_file = cx.host.is_file(place.as_ref());
        paths.extend(is_file.then(|| PathBuf::from(place)));
        let watches =
            [Some(Watch::Path(place.into())), (!is_file).then(|| Watch::Directory(place.into()))];
        for watch in watches.into_iter().flatten() {
            if !cx.watches.contains(&watch) {
                cx.watches.push(watch);
            }
        }
        let read = |path: PathBuf| Some((path.to_str()?.to_owned(), cx.host.text(&path).ok()?));
        files.extend(paths.into_iter().filter_map(read));
    }
    files
}

/// Runs a script whose answer depends only on `inputs`. One answer serves for every repository.
pub async fn ask(
    cx: &Cx<'_>,
    script: &'static str,
    inputs: &Files,
) -> Result<Rc<Finished>, Problem> {
    let digest = cx.records().digest(inputs);
    let known = cx.in_progress.get::<Answers>().0.get(script).cloned();
    if let Some((_, answer)) = known.filter(|(then, _)| *then == digest) {
        return Ok(answer);
    }
    let text = format!("export LC_ALL=C\n{WORKPLACE}{script}");
    let finished = Rc::new(cx.host.run(Command { keep: 4 << 20, ..Command::new(&text) }).await?);
    if !matches!(finished.exit, Exit::Code(_)) {
        let subject = "asking the package manager for its repositories";
        return Err(finished.problem(
            Reason::CheckError,
            subject,
            "See whether it hangs on the host.",
        ));
    }
    // A failure may have a passing cause, such as a full disk.
    if finished.succeeded() {
        cx.in_progress.get::<Answers>().0.insert(script, (digest, finished.clone()));
    }
    Ok(finished)
}

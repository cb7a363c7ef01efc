//! Small files that a procedure writes whole. There are few of them, so the ledger itself holds their
//! original content.

use std::{collections::BTreeMap, io, path::Path};

use hostconfig_crds::{reason::Reason, revision::Blob};
use sha2::{Digest, Sha256};

use super::step::Step;
use crate::{
    host::files::FileChange,
    kinds::{
        contract::{Cx, Watch},
        file::File,
    },
    model::{Doing, Problem},
};

const MAX_BYTES: u64 = 4 << 20;

/// The content of each path, or `None` where there is no file.
pub type Texts = BTreeMap<String, Option<Blob>>;

pub fn text(content: impl Into<String>) -> Option<Blob> {
    Some(Blob::Text(content.into().into()))
}

/// Merges two maps of original values. The first map wins where both have a key.
pub fn earliest<K: Ord, T>(first: BTreeMap<K, T>, later: BTreeMap<K, T>) -> BTreeMap<K, T> {
    later.into_iter().chain(first).collect()
}

/// Reads a file and watches it for drift. Returns `None` if the file doesn't exist.
pub fn read(cx: &mut Cx<'_>, path: impl AsRef<Path>) -> Result<Option<Vec<u8>>, Problem> {
    let (path, watch) = (path.as_ref(), Watch::Path(path.as_ref().to_owned()));
    if !cx.watches.contains(&watch) {
        cx.watches.push(watch);
    }
    match cx.host.read(path, MAX_BYTES + 1) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(bytes) if bytes.len() as u64 > MAX_BYTES => {
            let (path, limit) = (path.display(), MAX_BYTES >> 20);
            let cause =
                format!("{path} is larger than the limit of {limit} MiB, and is left untouched");
            Err(Problem::new(Reason::ParseError, cause).advise("Check it on the host."))
        }
        other => other.map(Some).doing("read", path),
    }
}

pub fn read_text(cx: &mut Cx<'_>, path: impl AsRef<Path>) -> Result<Option<String>, Problem> {
    let refusal = || {
        let cause = format!("{} is not UTF-8, and is left untouched", path.as_ref().display());
        Problem::new(Reason::ParseError, cause).advise("Correct it on the host.")
    };
    read(cx, &path)?.map(|bytes| String::from_utf8(bytes).map_err(|_| refusal())).transpose()
}

/// Returns the steps that give the files this content, and the present content of each file that changes.
pub async fn rewrite(
    cx: &mut Cx<'_>,
    wanted: impl IntoIterator<Item = (String, Option<Blob>)>,
) -> Result<(Vec<Step>, Texts), Problem> {
    let (mut steps, mut before) = (Vec::new(), Texts::new());
    for (path, content) in wanted {
        let found = read(cx, &path)?;
        if found.as_deref() == content.as_ref().map(Blob::bytes) {
            continue;
        }
        let Some(change) = File::holding(&path, content).needed_change(cx).await? else { continue };
        let replaces = found.as_ref().map(|bytes| hex::encode(Sha256::digest(bytes)));
        steps.push(Step::File(FileChange { replaces, ..change }));
        before.insert(path, found.map(Blob::from));
    }
    Ok((steps, before))
}

//! Checks many files at once for the usual case, in which each already has its inline content.

use std::path::Path;

use super::{
    desired::{File, Shape},
    observe::{Accounts, Observed},
};
use crate::{
    host::files::{Content, is_kernel_file},
    kinds::{
        contract::{Cx, Verdict},
        sshd, systemd_files,
    },
};

pub async fn holding(all: &[&File], cxs: &mut [Cx<'_>]) -> Vec<bool> {
    let mut holding = vec![false; all.len()];
    let Some(host) = cxs.first().map(|cx| cx.host) else { return holding };
    let plain = all.iter().enumerate().filter_map(|(at, file)| Some((at, plain_content(file)?)));
    let (positions, wanted): (Vec<_>, Vec<_>) = plain.unzip();
    let mut last: Option<(&File, Accounts)> = None;
    for (at, found) in positions.into_iter().zip(host.find_holding(&wanted)) {
        let (file, cx, Some(_)) = (all[at], &mut cxs[at], &found) else { continue };
        if last.is_none_or(|(it, _)| (&it.owner, &it.group) != (&file.owner, &file.group)) {
            last = file.accounts(host).await.ok().map(|accounts| (file, accounts));
        }
        let Some((_, (uid, gid))) = last else { continue };
        let (same_content, remembered) = (true, cx.attributes);
        let observed =
            Observed { found, same_content, uid, gid, remembered, ..Observed::default() };
        let attributes = file.to_remember(&observed);
        if matches!(file.compare(observed), Ok(Verdict::Converged(None))) {
            (holding[at], cx.attributes) = (true, attributes);
        }
    }
    holding
}

/// Whether sshd or systemd may read the file, so that its settings are checked for being in effect.
pub fn is_checked_for_effect(path: &Path) -> bool {
    sshd::may_be_config(path) || systemd_files::is_daemon_file(path)
}

/// Returns `None` for a file that needs more checks than a comparison of its content and attributes.
fn plain_content(file: &File) -> Option<(&Path, &[u8])> {
    let (path, Shape::File(Some(Content::Inline(blob)))) = (Path::new(&file.path), &file.shape)
    else {
        return None;
    };
    let is_special = is_kernel_file(path) || is_checked_for_effect(path);
    (!file.private && file.undoing.is_none() && !is_special).then(|| (path, blob.bytes()))
}

//! Content from a URL or an image, which is fetched only while the file differs from it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::desired::{File, Shape};
use crate::{
    host::{
        Transfer,
        files::{Content, Remote},
    },
    kinds::contract::{CxMut, FollowUp, InProgress},
    model::Records,
};

/// The downloads that are under way or not yet used, by [`download_key`].
#[derive(Default)]
pub struct Downloads(pub HashMap<(PathBuf, String), Box<dyn Transfer>>);

/// The files in force that are a member of an archive.
#[derive(Default)]
struct Members(Vec<File>);

pub fn download_key(path: &Path, remote: &Remote) -> (PathBuf, String) {
    (path.to_owned(), remote.key())
}

/// The SHA-256 of the remote content. For a member of an archive, this is `None` until the archive has been
/// fetched.
pub fn expected_sha256<'a>(remote: &'a Remote, records: &'a Records) -> Option<&'a String> {
    if remote.member.is_some() {
        records.journal.members.get(&remote.key())
    } else {
        Some(&remote.sha256)
    }
}

pub fn keep_downloads_for(files: &[&File], in_progress: &InProgress) {
    let key = |file: &&File| Some(download_key(file.path.as_ref(), file.remote()?));
    let wanted: Vec<_> = files.iter().filter_map(key).collect();
    in_progress.get::<Downloads>().0.retain(|key, _| wanted.contains(key));
    let is_member = |it: &Remote| it.member.is_some() && it.runtime.is_none();
    let members = files.iter().filter(|it| it.remote().is_some_and(is_member));
    in_progress.get::<Members>().0 = members.map(|it| File::clone(it)).collect();
}

impl File {
    fn remote(&self) -> Option<&Remote> {
        let Shape::File(Some(Content::Remote(remote))) = &self.shape else { return None };
        Some(remote)
    }

    pub(super) async fn follow_download(&self, cx: &CxMut<'_>) -> FollowUp {
        let Some(remote) = self.remote() else { return Ok(None) };
        if self.limits.skips_missing(cx.host, &self.path) {
            return Ok(None);
        }
        let (path, downloads) = (Path::new(&self.path), || cx.in_progress.get::<Downloads>());
        let key = download_key(path, remote);
        let has_begun = downloads().0.contains_key(&key);
        if !has_begun && self.has_content(remote, cx).await {
            return Ok(None);
        }
        let start = || cx.host.download(&remote.through(&cx.records.borrow().critical), "");
        let ended = downloads().0.entry(key.clone()).or_insert_with(start).poll();
        let Some(result) = ended else {
            return Ok(Some(remote.under_way()));
        };
        if let (Ok(sha256), Some(_)) = (&result, &remote.member) {
            cx.records.borrow_mut().journal.edit().members.insert(remote.key(), sha256.clone());
            start_other_members(remote, cx).await;
        }
        // A download that is still needed is kept, so that a failing `validate` does not cause a new one at
        // each try.
        if result.is_err() || self.has_content(remote, cx).await {
            downloads().0.remove(&key);
        }
        result.map(|_| None)
    }

    async fn has_content(&self, remote: &Remote, cx: &CxMut<'_>) -> bool {
        let wanted = expected_sha256(remote, &cx.records.borrow()).cloned();
        wanted.is_some() && cx.host.sha256(self.path.as_ref()).await.ok() == wanted
    }
}

/// Takes out the other members that are needed while the archive is still here, even if their turn comes later.
async fn start_other_members(fetched: &Remote, cx: &CxMut<'_>) {
    let is_same_archive = |it: &Remote| it.url == fetched.url && it.sha256 == fetched.sha256;
    let shares_archive = |file: &&File| file.remote().is_some_and(is_same_archive);
    let files =
        Vec::from_iter(cx.in_progress.get::<Members>().0.iter().filter(shares_archive).cloned());
    for (file, remote) in files.iter().filter_map(|it| Some((it, it.remote()?))) {
        let key = download_key(file.path.as_ref(), remote);
        let has_begun = cx.in_progress.get::<Downloads>().0.contains_key(&key);
        if has_begun
            || file.limits.skips_missing(cx.host, &file.path)
            || file.has_content(remote, cx).await
        {
            continue;
        }
        let mut downloads = cx.in_progress.get::<Downloads>();
        downloads.0.entry(key).or_insert_with(|| cx.host.download(remote, ""));
    }
}

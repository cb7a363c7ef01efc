//! Content from a URL. It is fetched only while the file is not right.

use std::path::Path;

use hostconfig_crds::reason::Reason;

use super::{Content, File, Shape, observe};
use crate::{
    host::download::{Download, Remote},
    problem::Problem,
    resource::World,
    store::Store,
};

/// The SHA-256 of the file that it gives. For an archive's member that is known once it has been fetched.
pub(super) fn expected_sha256<'a>(remote: &'a Remote, store: &'a Store) -> Option<&'a String> {
    if remote.member.is_some() {
        store.journal.members.get(&remote.key())
    } else {
        Some(&remote.sha256)
    }
}

impl File {
    pub fn remote(&self) -> Option<&Remote> {
        if let Shape::File(Some(Content::Remote(remote))) = &self.shape {
            Some(remote)
        } else {
            None
        }
    }

    pub fn follow_up(&self, world: &mut World) -> Result<Option<Problem>, Problem> {
        let Some(remote) = self.remote() else { return Ok(None) };
        let (key, path) = (remote.key(), Path::new(&self.path));
        let slot = (self.path.clone(), key.clone());
        let is_right = |world: &World| {
            expected_sha256(remote, &world.store)
                .is_some_and(|wanted| observe::sha256(path).is_ok_and(|found| found == *wanted))
        };
        if !world.activity.downloads.contains_key(&slot) && is_right(world) {
            return Ok(None);
        }
        let directory = world.store.downloads();
        let download = world
            .activity
            .downloads
            .entry(slot.clone())
            .or_insert_with(|| Download::start(remote.clone(), &directory));
        let Some(result) = download.poll().cloned() else {
            return Ok(Some(Problem::new(
                Reason::Applying,
                format!("downloading {}", remote.shown()),
            )));
        };
        if let Some(sha256) = result.as_ref().ok().filter(|_| remote.member.is_some()) {
            world.store.journal.edit().members.insert(key, sha256.clone());
        }
        // One that is still needed is kept, so that a failing `validate` doesn't fetch it again and again.
        if result.is_err() || is_right(world) {
            world.activity.downloads.remove(&slot);
        }
        result.map(|_| None)
    }
}

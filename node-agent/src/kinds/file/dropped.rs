//! Puts back the content, mode, owner or group that a file no longer declares.

use std::path::Path;

use super::{
    attributes::closed_for_secret,
    desired::{File, Shape},
    original::{Original, SET_ID, Was},
    private::{CLOSED_ORIGINAL, Secrets},
    wanted::Wanted,
};
use crate::{
    host::files::Content,
    kinds::contract::{Cx, DroppedFields, declared},
    model::{Attributes, CONTENT_FIELD, SECRET_FIELD},
};

/// The fields that decide the mode. A Secret does, because it closes the file.
const OF_MODE: [&str; 3] = ["mode", "maxMode", SECRET_FIELD];

impl File {
    pub(super) fn declared_fields(&self) -> Vec<String> {
        // A file that is removed loses its attributes, so they come back when it is declared again.
        let is_absent = self.shape == Shape::Absent;
        declared([
            (CONTENT_FIELD, self.shape != Shape::File(None)),
            ("mode", self.mode.is_some() || is_absent),
            ("maxMode", self.limits.max_mode.is_some()),
            (SECRET_FIELD, self.private),
            ("owner", self.owner.is_some() || is_absent),
            ("group", self.group.is_some() || is_absent),
        ])
    }

    pub(super) async fn with_earlier_values(
        &self,
        original: &Original,
        dropped: &mut DroppedFields,
        cx: &Cx<'_>,
    ) -> Option<Self> {
        let (mut file, observed) = (self.clone(), self.look(cx).await.ok()?);
        if dropped.has(CONTENT_FIELD) {
            match self.earlier_content(original, cx).await {
                Ok(content) => file.shape = Shape::File(content),
                Err(why) => dropped.leave(CONTENT_FIELD, why),
            }
        }
        // An entry that replaces one of another type has no earlier attributes yet.
        if observed.replaces_ours && file.shape == self.shape {
            return Some(file);
        }
        let earlier = original.earlier_attributes(&self.shape, self.for_new(&observed));
        let has_mode = self.mode.is_none() && !matches!(self.shape, Shape::Symlink(_));
        if has_mode && OF_MODE.iter().any(|field| dropped.has(field)) {
            let close = |mode| if self.private { closed_for_secret(mode) } else { mode };
            file.mode = earlier.mode.map(|mode| self.limits.narrow(close(mode)));
        }
        if dropped.has("owner") {
            file.owner = earlier.uid.map(|uid| uid.to_string());
        }
        if dropped.has("group") {
            file.group = earlier.gid.map(|gid| gid.to_string());
        }

        if file.shape != self.shape && file.exposes(original, &file.look(cx).await.ok()?) {
            dropped.leave(CONTENT_FIELD, CLOSED_ORIGINAL);
            file.shape = self.shape.clone();
        }
        if self.shape == Shape::Directory
            && let Some(path) =
                file.opened_secret(cx, &file.look(cx).await.ok()?, Secrets::All).await
        {
            dropped.leave_all(&format!("{} may hold a secret", path.display()));
            return None;
        }

        let Some(found) = &observed.found else { return Some(file) };
        let lacks_set_id = earlier.mode.is_some_and(|mode| mode & SET_ID & !found.mode != 0);
        if self.mode.is_none()
            && lacks_set_id
            && (found.uid, found.gid) != (original.uid, original.gid)
        {
            file.mode = file.mode.map(|mode| mode & !SET_ID);
            let why =
                "the set-ID bit is not put back, because another owner or group has had the file";
            ["mode", "owner", "group"].iter().for_each(|field| dropped.leave(field, why));
        }
        let gains_readers = file.mode.is_some_and(|mode| mode & !found.mode & 0o044 != 0)
            || (dropped.has("owner")
                && earlier.uid.is_some_and(|it| ![0, found.uid].contains(&it)))
            || (dropped.has("group")
                && earlier.gid.is_some_and(|it| ![0, found.gid].contains(&it)));
        if gains_readers
            && file.shape == Shape::File(None)
            && (!original.ours.is_empty()
                || file.opened_secret(cx, &file.look(cx).await.ok()?, Secrets::All).await.is_some())
        {
            dropped.leave_all("what a config has left in the file may be a secret");
            return None;
        }
        Some(file)
    }

    /// Returns `None` if we have never changed the content, and the cause if it has to stay.
    async fn earlier_content(
        &self,
        original: &Original,
        cx: &Cx<'_>,
    ) -> Result<Option<Content>, &'static str> {
        let saved = match &original.was {
            Was::File(None) => return Ok(None),
            Was::File(Some(saved)) => saved,
            _ => return Err("there is no earlier content to put back"),
        };
        let path = Path::new(&self.path);
        let (found, now) = (cx.host.find(path).ok().flatten(), cx.host.sha256(path).await.ok());
        if now.as_ref() == Some(saved)
            || original.is_ours(&cx.records(), found.as_ref(), now.as_deref())
        {
            Ok(Some(Content::Saved(saved.clone())))
        } else {
            Err("someone has changed it since it was last written")
        }
    }
}

impl Original {
    /// Returns each attribute as it was before we changed it. An entry that we created gets those of a `new` one.
    fn earlier_attributes(&self, shape: &Shape, new: Wanted) -> Attributes {
        let was_alike = matches!(
            (&self.was, shape),
            (Was::File(_) | Was::TooLarge, Shape::File(_))
                | (Was::Directory, Shape::Directory)
                | (Was::Symlink(_), Shape::Symlink(_))
        );
        let (mode, uid, gid) = match &self.set {
            Some(set) => (
                set.modes.first().map(|_| self.mode),
                set.uids.first().map(|_| self.uid),
                set.gids.first().map(|_| self.gid),
            ),
            None if was_alike => (Some(self.mode), Some(self.uid), Some(self.gid)),
            None => (Some(new.mode), Some(new.uid), Some(new.gid)),
        };
        self.earlier.or(Attributes { directory: false, mode, uid, gid })
    }

    pub(super) fn forget(&mut self, field: &str) {
        if field == CONTENT_FIELD && self.saved_content().is_some() {
            (self.was, self.ours, self.saved_with) = (Was::File(None), Vec::new(), None);
        }
        match field {
            "mode" => self.earlier.mode = None,
            "owner" => self.earlier.uid = None,
            "group" => self.earlier.gid = None,
            _ => {}
        }
    }
}

//! Reads the state of a file from the host.

use std::{io, path::Path};

use hostconfig_crds::{reason::Reason, reference::Kind};
use sha2::{Digest, Sha256};

use super::{
    desired::{File, Shape},
    original::{Original, Was},
    remote::expected_sha256,
};
use crate::{
    host::{
        Host,
        files::{Content, Entry, Found, Xattrs, is_kernel_file},
        kernel_values::{self, kernel_value},
    },
    kinds::contract::Cx,
    model::{Attributes, Doing, Problem, Records},
};

pub type Accounts = (Option<u32>, Option<u32>);

#[derive(Debug, Default)]
pub struct Observed {
    pub found: Option<Found>,
    pub same_content: bool,
    /// The IDs of the declared owner and group.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    /// A suggestion of similar names, if the file is missing.
    pub hint: String,
    /// For an undo, whether the file is no longer as we left it.
    pub changed_since: bool,
    /// The entry has another type than the desired one, and is as we made it.
    pub replaces_ours: bool,
    /// The extended attributes of the original, if an entry of its type comes back.
    pub xattrs: Xattrs,
    /// For an undo or a change of type, the SHA-256 of the file's content.
    pub sha256: Option<String>,
    /// The attributes that the file had when it was last seen.
    pub remembered: Attributes,
    /// The group that a new entry would inherit from its set-group-ID directory.
    pub inherited_gid: Option<u32>,
    /// The file is about to hold a Secret, or has only just been declared to hold one.
    pub gains_secret: bool,
    /// The file has another name, and a user other than its owner can make names in its directory.
    pub may_be_planted: bool,
    /// The names of the present owner and group, where they are not as declared.
    pub found_owner: Option<String>,
    pub found_group: Option<String>,
    /// The present value, if the file is a kernel setting that may be quoted.
    pub kernel_value: Option<String>,
}

impl File {
    /// Returns the entry on the host if it has the desired type. Only then are its attributes kept.
    pub(super) fn found_of_same_type<'a>(&self, observed: &'a Observed) -> Option<&'a Found> {
        observed.found.as_ref().filter(|found| {
            matches!(
                (&self.shape, &found.entry),
                (Shape::File(_), Entry::File)
                    | (Shape::Directory, Entry::Directory { .. })
                    | (Shape::Symlink(_), Entry::Symlink(_))
            )
        })
    }

    pub async fn look(&self, cx: &Cx<'_>) -> Result<Observed, Problem> {
        if self.limits.skips_missing(cx.host, &self.path) {
            return Ok(Observed::default());
        }
        // The accounts are looked up first, because that can take long and the file may change meanwhile.
        let (uid, gid) = self.accounts(cx.host).await?;
        Ok(Observed { uid, gid, ..observe(self, cx).await? })
    }

    /// Looks up the IDs of the declared owner and group.
    pub(super) async fn accounts(&self, host: &dyn Host) -> Result<Accounts, Problem> {
        if self.shape == Shape::Absent {
            return Ok((None, None));
        }
        account_ids(host, [&self.owner, &self.group]).await
    }
}

pub async fn account_ids(
    host: &dyn Host,
    [owner, group]: [&Option<String>; 2],
) -> Result<Accounts, Problem> {
    let uid = if let Some(name) = owner { Some(host.uid(name).await?) } else { None };
    let gid = if let Some(name) = group { Some(host.gid(name).await?) } else { None };
    Ok((uid, gid))
}

async fn observe(file: &File, cx: &Cx<'_>) -> Result<Observed, Problem> {
    let (path, host) = (Path::new(&file.path), cx.host);
    let mut observed =
        Observed { found: host.find(path).doing("read", path)?, ..Observed::default() };
    match (&file.shape, &observed.found) {
        (Shape::File(Some(_)), Some(found))
            if is_kernel_file(path) && kernel_values::is_write_only(found) =>
        {
            let cause = format!("{} is write-only, so it can't be read back", file.path);
            let advice = "Use `sysctls`, or a script with `everyBoot`.";
            return Err(Problem::new(Reason::WriteOnly, cause).advise(advice).permanent());
        }
        (Shape::File(Some(content)), Some(found @ Found { entry: Entry::File, .. })) => {
            observed.same_content =
                has_content(cx, path, found, content).await.doing("read", path)?;
        }
        (Shape::File(None), None) => observed.hint = near_names(host, path),
        _ => {}
    }
    if let Some(original) = &file.undoing {
        if observed.found.as_ref().is_some_and(|found| found.entry == Entry::File) {
            observed.sha256 = Some(host.sha256(path).await.doing("read", path)?);
        }
        let (found, sha256) = (observed.found.as_ref(), observed.sha256.as_deref());
        observed.changed_since =
            !file.rolls_back && !original.is_ours(&cx.records(), found, sha256);
    }
    let parent = || {
        let mut parents = path.ancestors().skip(1).filter_map(|parent| host.stat(parent));
        parents.find(|it| matches!(it.entry, Entry::Directory { .. }))
    };
    match (file.found_of_same_type(&observed), &file.shape) {
        (_, Shape::Absent) => {}
        (None, _) => {
            observed.inherited_gid = parent().filter(|it| it.mode & 0o2000 != 0).map(|it| it.gid);
        }
        (Some(found), Shape::File(_)) if found.names > 1 => {
            let is_open = |it: Found| it.mode & 0o002 != 0 || ![0, found.uid].contains(&it.uid);
            observed.may_be_planted = parent().is_some_and(is_open);
        }
        _ => {}
    }
    observed.remembered = cx.attributes;
    if file.undoing.is_none() && cx.id.kind == Kind::File {
        observe_other_type(file, cx, &mut observed).await?;
    }
    // An edit never closes a file, because the file is not ours and others may need to read it.
    observed.gains_secret =
        file.private && cx.id.kind == Kind::File && (cx.is_new || !observed.same_content);
    Ok(observed)
}

/// Finds out whether an entry of another type is our own work. If that entry has replaced an original of the
/// desired type, the new entry gets the original's attributes.
async fn observe_other_type(
    file: &File,
    cx: &Cx<'_>,
    observed: &mut Observed,
) -> Result<(), Problem> {
    let (Some(found), None, Shape::File(_) | Shape::Directory | Shape::Symlink(_)) =
        (&observed.found, file.found_of_same_type(observed), &file.shape)
    else {
        return Ok(());
    };
    let Some(original) = cx.records().original::<Original>(cx.id) else { return Ok(()) };
    let path = Path::new(&file.path);
    if found.entry == Entry::File && !original.ours.is_empty() {
        observed.sha256 = Some(cx.host.sha256(path).await.doing("read", path)?);
    }
    observed.replaces_ours =
        original.is_ours(&cx.records(), Some(found), observed.sha256.as_deref());
    let directory = match (&original.was, &file.shape) {
        (Was::File(_) | Was::TooLarge, Shape::File(_)) => false,
        (Was::Directory, Shape::Directory) => true,
        _ => return Ok(()),
    };
    if observed.replaces_ours {
        // A set-ID bit belongs to the original program, and not to the content that is declared now.
        let mode = if directory { original.mode } else { original.mode & 0o777 };
        let (uid, gid) = (Some(original.uid), Some(original.gid));
        observed.remembered = Attributes { directory, mode: Some(mode), uid, gid };
        observed.xattrs = original.xattrs;
    }
    Ok(())
}

async fn has_content(
    cx: &Cx<'_>,
    path: &Path,
    found: &Found,
    content: &Content,
) -> io::Result<bool> {
    let host = cx.host;
    match content {
        Content::Inline(blob) if !is_kernel_file(path) => {
            let wanted = blob.bytes();
            Ok(found.size == wanted.len() as u64 && host.content(path, found.size)? == wanted)
        }
        Content::Inline(blob) => {
            let (live, name) = (host.content(path, u64::MAX)?, path.to_string_lossy());
            let wanted = kernel_value(&String::from_utf8_lossy(blob.bytes()));
            Ok(kernel_values::holds(&name, &String::from_utf8_lossy(&live), &wanted))
        }
        _ => Ok(host.sha256(path).await? == content_sha256(content, path, &cx.records())),
    }
}

/// Returns what [`Host::sha256`] will give once `content` is at `path`.
pub fn content_sha256(content: &Content, path: &Path, records: &Records) -> String {
    match content {
        Content::Inline(blob) if is_kernel_file(path) => {
            hex::encode(Sha256::digest(kernel_value(&String::from_utf8_lossy(blob.bytes()))))
        }
        Content::Inline(blob) => hex::encode(Sha256::digest(blob.bytes())),
        Content::Saved(sha256) => sha256.clone(),
        Content::Remote(remote) => expected_sha256(remote, records).cloned().unwrap_or_default(),
    }
}

/// Suggests names that are similar to the first missing component of the path.
pub fn near_names(host: &dyn Host, path: &Path) -> String {
    let missing = path.ancestors().take_while(|ancestor| host.stat(ancestor).is_none()).last();
    let Some((missing, parent)) = missing.and_then(|it| Some((it, it.parent()?))) else {
        return String::new();
    };
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    hostconfig_text::did_you_mean(
        &name(missing),
        host.list(parent).take(10_000).map(|it| name(&it)),
    )
}

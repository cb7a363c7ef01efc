//! Compares a file with its desired state, and decides on the change.

use std::path::Path;

use hostconfig_crds::reason::Reason;

use super::{
    desired::{File, Shape},
    observe::Observed,
    wanted::Wanted,
};
use crate::{
    host::files::{Content, Entry, FileChange, Work},
    kinds::contract::{Change, Verdict, all_true},
    model::Problem,
};

/// Returns the file's text after the change, if its mode lets every user read it.
pub fn public_text(change: &FileChange) -> Option<(&Path, &str)> {
    let text = match &change.work {
        Work::Write(Content::Inline(blob)) if change.mode & 0o004 != 0 => {
            str::from_utf8(blob.bytes()).ok()
        }
        Work::Remove { .. } => Some(""),
        _ => None,
    };
    Some((&change.path, text?))
}

/// The problem for an entry that is in the way of one of another type.
pub fn wrong_type(path: &Path, found: &Entry, advice: &str) -> Problem {
    let what = match found {
        Entry::Special => "a device, socket or pipe, and is left alone",
        Entry::Symlink(target) => {
            &format!("a symbolic link to {target}, and is neither followed nor replaced")
        }
        Entry::File => "a file, not a directory",
        Entry::Directory { .. } => "a directory",
    };
    Problem::new(Reason::WrongType, format!("{} is {what}", path.display())).advise(advice)
}

impl File {
    pub fn compare(&self, observed: Observed) -> Result<Verdict<FileChange>, Problem> {
        if self.limits.if_exists && observed.found.is_none() {
            return Ok(Verdict::Converged(None));
        }
        let work = self.work(&observed)?;
        let (kept, Wanted { mode, uid, gid }) =
            (self.found_of_same_type(&observed), self.wanted(&observed));

        let summary = match (kept, &work) {
            (_, Work::Remove { .. }) => "remove".to_owned(),
            (None, Work::Metadata) => return Ok(Verdict::Converged(None)),
            (None, _) => "create".to_owned(),
            (Some(found), _) => {
                let differences = all_true([
                    ("content", matches!(work, Work::Write(_))),
                    ("mode", mode != found.mode),
                    ("owner", uid != found.uid),
                    ("group", gid != found.gid),
                    ("target", matches!(work, Work::Link(_))),
                ]);
                if differences.is_empty() {
                    return Ok(Verdict::Converged(None));
                }
                format!("update {differences}")
            }
        };
        let fires = work != Work::Metadata;
        match (&self.undoing, kept) {
            (Some(original), _) if fires => original.permit_undo(observed.changed_since)?,
            (Some(original), Some(found)) => original.permit_restoring_set_id(found.uid)?,
            _ => {}
        }
        if !fires && observed.may_be_planted {
            let cause = format!(
                "{} is a hard link that a user may have planted, so its mode and owner are left alone",
                self.path
            );
            let advice = "Replace it with a copy, or declare its other name.";
            return Err(Problem::new(Reason::WrongType, cause).advise(advice));
        }
        let difference = self.difference(&observed, &work);
        let comes_back = if kept.is_none() { self.undoing.as_ref() } else { None };
        let action = FileChange {
            xattrs: comes_back.map(|it| it.xattrs.clone()).unwrap_or(observed.xattrs),
            path: self.path.clone().into(),
            work,
            mode,
            uid,
            gid,
            validate: self.validate.clone(),
            before: observed.found,
            replaces: if fires { observed.sha256 } else { None },
        };
        Ok(Verdict::Change(Change::new(summary, difference, fires, action)))
    }

    fn work(&self, observed: &Observed) -> Result<Work, Problem> {
        let refuse = |reason: Reason, cause: &str, advice: &str| {
            Err(Problem::new(reason, format!("{} {cause}", self.path)).advise(advice))
        };
        let path = Path::new(&self.path);
        let may_replace = self.undoing.is_some() || observed.replaces_ours;
        match (&self.shape, observed.found.as_ref().map(|found| &found.entry)) {
            (Shape::Absent, None)
            | (Shape::Directory, Some(Entry::Directory { .. }))
            | (Shape::File(None), Some(Entry::File)) => Ok(Work::Metadata),
            (Shape::File(Some(_)), Some(Entry::File)) if observed.same_content => {
                Ok(Work::Metadata)
            }
            (Shape::Symlink(wanted), Some(Entry::Symlink(target))) if wanted == target => {
                Ok(Work::Metadata)
            }

            (_, Some(found @ Entry::Special)) => Err(wrong_type(path, found, "Check the path.")),
            (_, Some(Entry::Directory { empty: false })) => refuse(
                Reason::DirectoryNotEmpty,
                "is a directory that is not empty",
                "Nothing is deleted recursively; check the path, or empty it.",
            ),
            (Shape::File(_) | Shape::Directory, Some(found @ Entry::Symlink(_)))
                if !may_replace =>
            {
                Err(wrong_type(path, found, "Declare the target's path instead."))
            }
            (Shape::Directory, Some(found @ Entry::File)) if !may_replace => {
                Err(wrong_type(path, found, "Check the path, or remove the file."))
            }
            (Shape::File(None), Some(_)) => {
                refuse(Reason::WrongType, "is not a regular file", "Set `type`, or check the path.")
            }
            (Shape::File(None), None) => {
                let cause = "doesn't exist, and a file with no content is never created";
                let advice = "Correct the path, give it content, or set `ifExists: true`.";
                refuse(Reason::NotFound, cause, &format!("{advice}{}", observed.hint))
            }

            (Shape::Absent, Some(_)) => Ok(Work::Remove {
                parents: self.undoing.as_ref().map_or(0, |original| original.made_parents),
            }),
            (Shape::File(Some(content)), _) => Ok(Work::Write(content.clone())),
            (Shape::Directory, _) => Ok(Work::MakeDirectory),
            (Shape::Symlink(target), _) => Ok(Work::Link(target.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use hostconfig_crds::revision::Blob;

    use super::*;
    use crate::host::files::Found;

    fn with_content() -> File {
        File {
            path: "/f".into(),
            shape: Shape::File(Some(Content::Inline(Blob::Text("x".into())))),
            ..File::default()
        }
    }

    fn found(entry: Entry) -> Observed {
        Observed {
            found: Some(Found {
                entry,
                mode: 0o4750,
                uid: 7,
                gid: 8,
                size: 1,
                inode: (1, 1),
                names: 1,
            }),
            ..Observed::default()
        }
    }

    fn change(file: &File, observed: Observed) -> (String, bool, [u32; 3]) {
        let Ok(Verdict::Change(Change { summary, fires, action, .. })) = file.compare(observed)
        else {
            panic!("expected a change")
        };
        (summary, fires, [action.mode, action.uid, action.gid])
    }

    #[test]
    fn an_existing_file_keeps_what_is_not_declared() {
        assert_eq!(
            change(&with_content(), found(Entry::File)),
            ("update content".into(), true, [0o4750, 7, 8])
        );
    }

    #[test]
    fn a_new_file_is_roots_and_private_when_a_secret_feeds_it() {
        assert_eq!(
            change(&with_content(), Observed::default()),
            ("create".into(), true, [0o644, 0, 0])
        );
        assert_eq!(
            change(&File { private: true, ..with_content() }, Observed::default()).2,
            [0o600, 0, 0]
        );
    }

    #[test]
    fn a_change_of_metadata_fires_no_trigger() {
        let observed = Observed { same_content: true, uid: Some(9), ..found(Entry::File) };
        assert_eq!(
            change(&with_content(), observed),
            ("update mode, owner".into(), false, [0o750, 9, 8])
        );
    }

    #[test]
    fn a_secret_closes_a_file_that_anyone_could_read_and_no_other() {
        for (found_mode, mode) in [(0o644, 0o600), (0o755, 0o700), (0o640, 0o640)] {
            let mut observed = Observed { gains_secret: true, ..found(Entry::File) };
            observed.found.iter_mut().for_each(|found| found.mode = found_mode);
            assert_eq!(change(&with_content(), observed).2, [mode, 7, 8]);
        }
    }

    #[test]
    fn nothing_of_another_type_is_destroyed() {
        let reason =
            |file: &File, entry| file.compare(found(entry)).err().map(|problem| problem.reason);
        assert_eq!(reason(&with_content(), Entry::Symlink("/t".into())), Some(Reason::WrongType));
        assert_eq!(reason(&with_content(), Entry::Special), Some(Reason::WrongType));
        for file in [with_content(), File::default()] {
            assert_eq!(
                reason(&file, Entry::Directory { empty: false }),
                Some(Reason::DirectoryNotEmpty)
            );
        }
    }
}

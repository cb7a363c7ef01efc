//! Moves a state directory from format 1 to format 2, safely against a crash at any step.
//!
//! The format of `identity.json` is the format of the directory, and every release reads that file first.
//!
//! 1. [`preparation`] keeps a copy of the directory, and writes the new documents to `migrating/`. Earlier
//!    releases still work with the directory, so each attempt starts again from their files.
//! 2. [`commit`] renames the new identity into place. From then on earlier releases say `StateTooNew`.
//! 3. [`completion`] renames the other documents into place, and needs no free space. If it is
//!    interrupted, the next start goes on with it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use serde::de::IgnoredAny;

use super::{
    directory::{Directory, remove_all},
    disk::Disk,
    envelope::{self, Envelope},
    format_1,
    layout::{
        ASSIGNMENTS, DOCUMENTS, EXT, FORMAT_1_COPY, IDENTITY, JOURNAL, LEDGER, MIGRATING,
        REVISIONS, TRIALS,
    },
};
use crate::{
    host::local::{atomic, guard},
    model::{
        Doing, Problem,
        places::{ORIGINALS, OUTPUT},
    },
};

/// The guard of an earlier release reads this file every second, and exits if its format is too new.
/// systemd then starts the guard again, from the program that the migration has put in place.
const OLD_GUARDS_FILE: &str = "ext/trials.json";

/// The migration is a list of these, so that tests can stop it after each one.
#[derive(Debug)]
pub enum Operation {
    Remove(PathBuf),
    Write(PathBuf, Vec<u8>),
    /// Gives a file a second name. The agent never writes a stored file in place, so that is a copy.
    Link(PathBuf, PathBuf),
    Rename(PathBuf, PathBuf),
    SyncFolder(PathBuf),
    ReplaceGuard(PathBuf),
}

pub fn is_due(directory: &Directory) -> Result<bool, Problem> {
    Ok(format_of(directory)? == Some(1))
}

/// Migrates a locked directory, or finishes an interrupted migration.
pub fn run(directory: &Directory, guard_programs: &[PathBuf]) -> Result<(), Problem> {
    match format_of(directory)? {
        None => return Ok(()),
        Some(1) => {
            if let Err(problem) = perform(&preparation(directory, guard_programs)?) {
                // Give the space back. The next attempt removes whatever stays.
                let _ = perform(&clean_start(directory));
                let advice = "This release converts the state directory before it changes anything. \
                              The directory is as the earlier release left it, and nothing is lost.";
                return Err(problem.advise(advice));
            }
            perform(&commit(directory))?;
            let copy = directory.path(FORMAT_1_COPY);
            tracing::info!("migrated the state directory; {} is the old one", copy.display());
        }
        Some(_) => {}
    }
    perform(&completion(directory)?)?;
    if guard_programs.is_empty() { remove_all(&directory.path(EXT)) } else { Ok(()) }
}

/// Makes the directory read as it will once its migration is complete, and writes nothing.
pub fn as_migrated(directory: Directory) -> Result<Directory, Problem> {
    if is_due(&directory)? {
        let documents = format_1::convert(&directory)?;
        return Ok(directory.with_overlay(documents));
    }
    let mut waiting = BTreeMap::new();
    if directory.path(MIGRATING).exists() && format_of(&directory)?.is_some() {
        for name in DOCUMENTS {
            let path = directory.path(MIGRATING).join(name);
            match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                found => waiting.extend([(name, found.doing("read", path)?)]),
            }
        }
    }
    Ok(directory.with_overlay(waiting))
}

fn format_of(directory: &Directory) -> Result<Option<u32>, Problem> {
    Ok(envelope::read::<IgnoredAny>(directory, IDENTITY)?.map(|identity| identity.format))
}

fn clean_start(directory: &Directory) -> [Operation; 2] {
    [MIGRATING, FORMAT_1_COPY].map(|name| Operation::Remove(directory.path(name)))
}

pub fn preparation(
    directory: &Directory,
    guard_programs: &[PathBuf],
) -> Result<Vec<Operation>, Problem> {
    let mut documents = format_1::convert(directory)?;
    documents.insert(OLD_GUARDS_FILE, Envelope::of(&(), TRIALS)?.to_bytes(TRIALS)?);
    let (root, migrating) = (directory.path(""), directory.path(MIGRATING));

    let mut links = Vec::new();
    for name in [IDENTITY, LEDGER, JOURNAL, ASSIGNMENTS, ORIGINALS, REVISIONS, EXT] {
        for file in files_within(&root, name.as_ref())? {
            links.push((root.join(&file), root.join(FORMAT_1_COPY).join(&file)));
            // The files in `ext/KIND/originals/` and `ext/output/` move up to one folder each.
            let (folder, file_name) = (file.parent().unwrap_or(&file), file.file_name());
            let new_folder = [ORIGINALS, OUTPUT].into_iter().find(|it| folder.ends_with(it));
            if let (EXT, Some(new_folder), Some(file_name)) = (name, new_folder, file_name) {
                links.push((root.join(&file), root.join(new_folder).join(file_name)));
            }
        }
    }
    let folders =
        BTreeSet::from_iter(links.iter().filter_map(|(_, to)| Some(to.parent()?.to_owned())));

    let mut all = Vec::from(clean_start(directory));
    all.extend(links.into_iter().map(|(from, to)| Operation::Link(from, to)));
    all.extend(folders.into_iter().map(Operation::SyncFolder));
    let write = |(name, bytes)| Operation::Write(migrating.join(name), bytes);
    all.extend(documents.into_iter().map(write));
    // This release's guard reads both formats, so the host has a working guard on both sides of the commit.
    all.extend(guard_programs.iter().cloned().map(Operation::ReplaceGuard));
    Ok(all)
}

pub fn commit(directory: &Directory) -> [Operation; 2] {
    let new_identity = directory.path(MIGRATING).join(IDENTITY);
    [
        Operation::Rename(new_identity, directory.path(IDENTITY)),
        Operation::SyncFolder(directory.path("")),
    ]
}

pub fn completion(directory: &Directory) -> Result<Vec<Operation>, Problem> {
    let (migrating, ext) = (directory.path(MIGRATING), directory.path(EXT));
    if !migrating.exists() {
        return Ok(Vec::new());
    }
    let mut all = Vec::new();
    // The old guard is stopped first, as the trials that it reads are no longer kept up to date.
    if migrating.join(OLD_GUARDS_FILE).exists() && ext.exists() {
        let to = directory.path(OLD_GUARDS_FILE);
        all.push(Operation::Rename(migrating.join(OLD_GUARDS_FILE), to));
        all.push(Operation::SyncFolder(ext.clone()));
    }
    for name in DOCUMENTS.into_iter().filter(|name| migrating.join(name).exists()) {
        all.push(Operation::Rename(migrating.join(name), directory.path(name)));
    }
    all.push(Operation::SyncFolder(directory.path("")));
    let old = fs::read_dir(ext).into_iter().flatten().flatten();
    all.extend(old.filter(|it| it.file_name() != TRIALS).map(|it| Operation::Remove(it.path())));
    all.push(Operation::Remove(migrating));
    Ok(all)
}

pub fn perform(operations: &[Operation]) -> Result<(), Problem> {
    let make_parent = |path: &Path| atomic::make_private(path.parent().unwrap_or(path));
    operations.iter().try_for_each(|operation| match operation {
        Operation::Remove(path) => remove_all(path),
        Operation::Write(path, bytes) => {
            make_parent(path)?;
            atomic::replace_private(path, bytes).doing("write", path)
        }
        Operation::Link(from, to) => {
            make_parent(to)?;
            link_or_copy(from, to).doing("write", to)
        }
        Operation::Rename(from, to) => fs::rename(from, to).doing("write", to),
        Operation::SyncFolder(path) => atomic::sync_directory(path).doing("sync", path),
        Operation::ReplaceGuard(program) => guard::replace_program(program).doing("write", program),
    })
}

fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    match fs::hard_link(from, to) {
        // An original is named by its content, so a file of the same name is the same.
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            atomic::replace_with(to, |copy| io::copy(&mut File::open(from)?, copy).map(drop))
        }
        _ => Ok(()),
    }
}

/// Lists the files at or below `name`. The results, like `name`, are relative to `root`.
pub fn files_within(root: &Path, name: &Path) -> Result<Vec<PathBuf>, Problem> {
    let path = root.join(name);
    if !path.is_dir() {
        return Ok(Vec::from_iter(path.is_file().then(|| name.to_owned())));
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(&path).doing("read", &path)? {
        files.extend(files_within(root, &name.join(entry.doing("read", &path)?.file_name()))?);
    }
    Ok(files)
}

//! Makes one batch's files and jobs ready, and then puts them to use.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    rc::Rc,
};

use hostconfig_crds::reason::Reason;

use super::{
    atomic,
    bound_files::BoundFiles,
    jobs::Job,
    labels::{self, Labels},
    mirror::Mirror,
    new_file,
    paths::Location,
    place::explain,
    read,
    scratch::Scratch,
    systemd::Systemd,
    threads,
};
use crate::{
    host::{
        Later, LaterResult, Staging,
        command::Command,
        files::{self, Content, FileChange, NotPlaced, Work},
    },
    model::{
        Doing, Problem,
        places::{ORIGINALS, STATE_DIRECTORY},
    },
};

/// More directories than this are synced on two threads, so that the disk has two requests at a time.
const FEW_DIRECTORIES: usize = 4;

type Download = Option<(PathBuf, String)>;

pub struct LocalStaging {
    systemd: Rc<Systemd>,
    scratch: Scratch,
    labels: Labels,
    bound: BoundFiles,
    /// The copies of originals, each with the SHA-256 that becomes its name once it is synced.
    copies: Vec<(PathBuf, String)>,
    /// The staging path of each file that was written ahead of its turn, by target.
    ahead: HashMap<PathBuf, PathBuf>,
    jobs: Vec<Job>,
    is_recorded: bool,
    /// The directories in which an entry was added or removed. They are synced when the batch is dropped.
    touched: BTreeSet<PathBuf>,
}

impl LocalStaging {
    pub fn new(systemd: Rc<Systemd>, scratch: Scratch) -> Self {
        let (labels, bound, copies, ahead, jobs, is_recorded, touched) = Default::default();
        Self { systemd, scratch, labels, bound, copies, ahead, jobs, is_recorded, touched }
    }

    async fn stage(&mut self, change: &FileChange, download: Download) -> Result<PathBuf, Problem> {
        let path = &change.path;
        match &change.work {
            Work::Write(_) if let Some(staged) = self.ahead.remove(path) => {
                self.label(change, &staged).await.map(|()| staged)
            }
            Work::Write(content) => {
                if let Some(command) = &change.validate {
                    let root = self.path_to_write(change)?;
                    let mirror = Mirror::make(root, path).map_err(|error| explain(path, error))?;
                    // The copy is closed at once, because an executable can't run while it is open for
                    // writing.
                    self.write(change, content, &download, &mirror.copy).await?;
                    self.label(change, &mirror.copy).await?;
                    mirror.validate(&self.systemd, command, Reason::ValidationFailed).await?;
                }
                let staged = self.path_to_write(change)?;
                let file = self.write(change, content, &download, &staged).await?;
                self.label(change, &staged).await?;
                self.scratch.written(file).await.doing("write", path)?;
                Ok(staged)
            }
            Work::Link(target) => {
                let staged = self.scratch.path_for(path).map_err(|error| explain(path, error))?;
                let link = Location::of(&staged).doing("write", path)?;
                rustix::fs::symlinkat(target, &link.directory, &link.name).doing("write", path)?;
                change.own_link(&link).doing("write", path)?;
                self.labels.give(&self.systemd, &staged, "lnk_file", path).await?;
                Ok(staged)
            }
            Work::Metadata | Work::MakeDirectory | Work::Remove { .. } => Ok(PathBuf::new()),
        }
    }

    /// Errors are ignored here. A file that fails is staged again in its turn, and the error is reported
    /// then.
    async fn write_ahead(&mut self, changes: &[&FileChange]) {
        let mut seen = HashSet::new();
        let plain =
            changes.iter().filter(|it| seen.insert(&it.path) && it.plain_content().is_some());
        let placed = plain.filter_map(|change| Some((*change, self.path_to_write(change).ok()?)));
        let placed = Vec::from_iter(placed);
        self.ahead.extend(new_file::write_all(&placed).await);
    }

    fn path_to_write(&mut self, change: &FileChange) -> Result<PathBuf, Problem> {
        let path = &change.path;
        match change.is_written_in_place(&self.bound) {
            true => Ok(self.scratch.path_at_home()),
            false => self.scratch.path_for(path).map_err(|error| explain(path, error)),
        }
    }

    async fn write(
        &self,
        change: &FileChange,
        content: &Content,
        download: &Download,
        staged: &Path,
    ) -> Result<fs::File, Problem> {
        let mut file = atomic::create_private(staged).doing("write", &change.path)?;
        match content {
            Content::Inline(blob) => file.write_all(blob.bytes()).doing("write", &change.path)?,
            Content::Saved(sha256) => {
                let advice = "Put it back from a backup, or set `removalPolicy: Retain` to leave the file as it is.";
                let source = Path::new(STATE_DIRECTORY).join(ORIGINALS).join(sha256);
                change.copy(&source, sha256, &mut file, ("the kept original", advice)).await?;
            }
            Content::Remote(_) => {
                let (source, sha256) =
                    download.as_ref().ok_or_else(|| files::busy(&change.path))?;
                let wording = ("the download", "It is fetched again.");
                change.copy(source, sha256, &mut file, wording).await?;
            }
        }
        change
            .give_attributes(&file, change.inherited_acl().as_deref())
            .map_err(|error| explain(&change.path, error))?;
        Ok(file)
    }

    /// Labels a new file. A file that replaces another keeps that file's label.
    async fn label(&mut self, change: &FileChange, staged: &Path) -> Result<(), Problem> {
        if change.replaces_file() {
            return Ok(());
        }
        self.labels.give(&self.systemd, staged, "file", &change.path).await
    }
}

impl Staging for LocalStaging {
    fn prepare_batch<'a>(&'a mut self, changes: &'a [&FileChange]) -> LaterResult<'a, ()> {
        Box::pin(async move {
            if self.scratch.is_bulk() {
                self.write_ahead(changes).await;
            }
            let kind_of = |change: &FileChange| match change.work {
                Work::Write(_) if !change.replaces_file() => "file",
                Work::MakeDirectory => "dir",
                Work::Link(_) => "lnk_file",
                _ => "",
            };
            for kind in ["file", "dir", "lnk_file"] {
                let paths = changes.iter().filter(|it| kind_of(it) == kind).map(|it| &*it.path);
                self.labels.learn(&self.systemd, kind, &Vec::from_iter(paths)).await?;
            }
            Ok(())
        })
    }

    fn stage_file<'a>(
        &'a mut self,
        change: &'a FileChange,
        download: Download,
    ) -> LaterResult<'a, PathBuf> {
        Box::pin(self.stage(change, download))
    }

    fn keep_original<'a>(&'a mut self, path: &'a Path) -> LaterResult<'a, String> {
        Box::pin(async move {
            let copy = self.scratch.path_at_home();
            let save = async {
                let mut file = atomic::create_private(&copy)?;
                let sha256 = read::copy_hashing(&mut read::reader(path)?, &mut file).await?;
                self.scratch.written(file).await.map(|()| sha256)
            };
            let sha256 = save.await.map_err(|error| {
                let path = path.display();
                Problem::io(format_args!("keep the original of {path} in {STATE_DIRECTORY}"), error)
            })?;
            self.copies.push((copy, sha256.clone()));
            Ok(sha256)
        })
    }

    fn stage_job(&mut self, purpose: &str, command: &Command<'_>) -> Result<String, Problem> {
        Ok(self.jobs.push_mut(Job::prepare(purpose, command)?).name.clone())
    }

    fn flush(&mut self) -> Result<(), Problem> {
        self.scratch.sync().doing("sync", &self.scratch.home)?;
        if self.copies.is_empty() {
            return Ok(());
        }
        let originals = Path::new(STATE_DIRECTORY).join(ORIGINALS);
        atomic::make_private(&originals)?;
        for (copy, sha256) in self.copies.drain(..) {
            fs::rename(copy, originals.join(sha256)).doing("keep an original in", &originals)?;
        }
        atomic::sync_directory(&originals).doing("sync", &originals)
    }

    fn mark_recorded(&mut self) {
        self.is_recorded = true;
    }

    fn place<'a>(
        &'a mut self,
        change: &'a FileChange,
        staged: &'a Path,
    ) -> Later<'a, Result<(), NotPlaced>> {
        Box::pin(async move {
            tokio::task::consume_budget().await;
            let made = if labels::are_in_use() { change.directories_to_make() } else { Vec::new() };
            change.place(staged, &self.bound, &mut self.touched).await.map_err(|error| {
                let problem = explain(&change.path, error);
                let untouched = change.is_atomic(&self.bound) || problem.reason == Reason::FileBusy;
                NotPlaced { untouched, problem }
            })?;
            for directory in made {
                let labelled = self.labels.give(&self.systemd, directory, "dir", directory).await;
                labelled.map_err(|problem| NotPlaced { untouched: false, problem })?;
            }
            Ok(())
        })
    }

    fn start_job<'a>(&'a mut self, job: &'a str) -> LaterResult<'a, ()> {
        Box::pin(async move {
            for staged in self.jobs.iter().filter(|staged| staged.name == job) {
                staged.start(&self.systemd).await?;
            }
            Ok(())
        })
    }
}

impl Drop for LocalStaging {
    fn drop(&mut self) {
        let touched = Vec::from_iter(self.touched.iter().filter(|directory| directory.exists()));
        match touched.len() > FEW_DIRECTORIES {
            true => threads::in_halves(&touched, sync_directories),
            false => sync_directories(&touched),
        };
        if !self.is_recorded {
            self.jobs.iter().for_each(Job::remove);
        }
    }
}

/// Errors are only logged, because the changes are already made and their triggers are pending.
fn sync_directories(all: &[&PathBuf]) -> Vec<()> {
    let sync = |directory: &&PathBuf| {
        if let Err(error) = atomic::sync_directory(directory) {
            tracing::warn!(%error, "can't sync {}", directory.display());
        }
    };
    all.iter().map(sync).collect()
}

impl FileChange {
    /// Copies content from the state directory, and reports `StateDamaged` if it is missing or has changed
    /// there.
    async fn copy(
        &self,
        source: &Path,
        sha256: &str,
        to: &mut fs::File,
        (what, advice): (&str, &str),
    ) -> Result<(), Problem> {
        let fault = |how: &dyn std::fmt::Display| {
            let (path, source) = (self.path.display(), source.display());
            let cause = format!("{what} of {path}, {source}, {how}");
            Problem::new(Reason::StateDamaged, cause).advise(advice)
        };
        let mut from = fs::File::open(source).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => fault(&"is missing"),
            _ => fault(&format_args!("can't be read: {error}")),
        })?;
        let copied = read::copy_hashing(&mut from, to).await.doing("write", &self.path)?;
        if copied == sha256 { Ok(()) } else { Err(fault(&"is damaged")) }
    }
}

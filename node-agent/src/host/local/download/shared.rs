//! Lets the downloads that take something from one archive or image fetch it only once.

use std::{
    collections::BTreeMap,
    fs::File,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use hostconfig_crds::reason::Reason;

use super::image::Image;
use crate::{host::files::Remote, model::Problem};

/// An archive or an image that is on this host, and can be read.
pub enum Fetched {
    /// The file is open, and has no name any more.
    Archive(File),
    Image(Image),
}

/// The sources that some download still holds, by URL and SHA-256.
type Sources = BTreeMap<(String, String), Weak<Mutex<Source>>>;

static SOURCES: Mutex<Sources> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Source {
    fetched: Option<Fetched>,
    failure: Option<(Instant, Problem)>,
}

/// A download holds its source through this value. An archive's disk space is freed when the last hold is dropped.
#[derive(Clone)]
pub struct Shared {
    source: Arc<Mutex<Source>>,
    since: Instant,
}

impl Shared {
    pub fn of(remote: &Remote) -> Self {
        let mut sources = SOURCES.lock().unwrap_or_else(PoisonError::into_inner);
        sources.retain(|_, it| it.strong_count() > 0);
        let known = sources.entry((remote.url.clone(), remote.sha256.clone())).or_default();
        let source = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&source);
        Self { source, since: Instant::now() }
    }

    /// Fetches the source unless another download has, and reads it. Readers take turns, because they share
    /// the position in an archive's file. A failed fetch also fails the downloads that were waiting for it.
    pub fn read<T>(
        &self,
        cancelled: &AtomicBool,
        fetch: impl FnOnce() -> Result<Fetched, Problem>,
        read: impl FnOnce(&Fetched) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let mut source = self.source.lock().unwrap_or_else(PoisonError::into_inner);
        let is_cancelled = || cancelled.load(Ordering::Relaxed);
        if is_cancelled() {
            return Err(Problem::new(Reason::DownloadFailed, "it is not needed any more"));
        }
        let fetched = match (source.fetched.take(), source.failure.clone()) {
            (Some(fetched), _) => fetched,
            (None, Some((failed, problem))) if failed > self.since => return Err(problem),
            (None, _) => fetch().inspect_err(|problem| {
                if !is_cancelled() {
                    source.failure = Some((Instant::now(), problem.clone()));
                }
            })?,
        };
        let result = read(&fetched);
        // The runtime may remove an image at any time, so each reader asks for it again.
        if let Fetched::Archive(_) = fetched {
            source.fetched = Some(fetched);
        }
        result
    }
}

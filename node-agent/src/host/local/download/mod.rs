//! Downloads. A thread streams each to the state directory, so that a download blocks no other work.

mod blobs;
mod client;
mod image;
mod settings;
mod shared;
mod unpack;

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
    time::Instant,
};

use hostconfig_crds::reason::Reason;
use sha2::{Digest, Sha256};

use self::{
    blobs::store,
    image::Image,
    settings::Settings,
    shared::{Fetched, Shared},
};
use super::atomic;
use crate::{
    host::{Transfer, archives::Listing, files::Remote},
    model::{
        Doing, Problem,
        places::{DOWNLOADS, STATE_DIRECTORY},
    },
};

/// Unwritten pages count against the pod's memory, so they are not left to pile up.
const FLUSH_EVERY_BYTES: u64 = 8 << 20;

pub struct Download<T> {
    path: PathBuf,
    cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<T, Problem>>>,
    result: Option<Result<T, Problem>>,
    /// Keeps the archive for other downloads that take something from it.
    _source: Shared,
}

/// Writes files, and fails once their total size is over the limit.
struct Saver<'a> {
    max_bytes: u64,
    total: u64,
    cancelled: &'a AtomicBool,
}

/// Downloads the file, or one member of the archive or image, to a name that ends in `suffix`.
pub fn file(remote: Remote, suffix: &str) -> Download<String> {
    Download::start(remote, suffix, |remote, source, target, cancelled| {
        let Some(member) = &remote.member else {
            return fetch(remote, target, cancelled).map(|_| remote.sha256.clone());
        };
        let mut saver = Saver::new(&Settings::from_environment()?, cancelled);
        let mut take = |content: &mut dyn Read| {
            remove(target);
            saver.save(content, &mut atomic::create_private(target)?)
        };
        source.read(
            cancelled,
            || fetch_source(remote, target, cancelled),
            |fetched| match fetched {
                Fetched::Archive(file) => unpack::with_member(file, member, &mut take),
                Fetched::Image(image) => image.file(member, &mut take),
            },
        )
    })
}

pub fn tree(remote: Remote, strip: usize) -> Download<Arc<Listing>> {
    Download::start(remote, "", move |remote, source, target, cancelled| {
        let mut saver = Saver::new(&Settings::from_environment()?, cancelled);
        let mut keep = |content: &mut dyn Read, to: &mut File| saver.save(content, to);
        let listing = source.read(
            cancelled,
            || fetch_source(remote, target, cancelled),
            |fetched| {
                fs::create_dir(target).doing("write", target)?;
                match fetched {
                    Fetched::Archive(file) => unpack::all(file, strip, target, &mut keep),
                    Fetched::Image(image) => {
                        let path = remote.member.as_deref().unwrap_or("/");
                        image.tree(path, &mut |content| store(target, content, &mut keep))
                    }
                }
            },
        );
        listing.map(Arc::new)
    })
}

impl<T: Send + 'static> Download<T> {
    fn start(
        remote: Remote,
        suffix: &str,
        work: impl FnOnce(&Remote, &Shared, &Path, &AtomicBool) -> Result<T, Problem> + Send + 'static,
    ) -> Self {
        let directory = Path::new(STATE_DIRECTORY).join(DOWNLOADS);
        let path = directory.join(format!("{:016x}{suffix}", fastrand::u64(..)));
        let cancelled = Arc::new(AtomicBool::new(false));
        let source = Shared::of(&remote);
        let (target, stop, shared) = (path.clone(), cancelled.clone(), source.clone());
        let thread = std::thread::spawn(move || {
            let result = work(&remote, &shared, &target, &stop);
            if result.is_err() || stop.load(Ordering::Relaxed) {
                remove(&target);
            }
            result
        });
        Self { path, cancelled, thread: Some(thread), result: None, _source: source }
    }
}

impl<T: Clone> Transfer<T> for Download<T> {
    fn path(&self) -> &Path {
        &self.path
    }

    fn poll(&mut self) -> Option<Result<T, Problem>> {
        if let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) {
            let crashed = |_| Err(Problem::new(Reason::DownloadFailed, "the download crashed"));
            self.result = Some(thread.join().unwrap_or_else(crashed));
        }
        self.result.clone()
    }
}

impl<T> Drop for Download<T> {
    fn drop(&mut self) {
        self.cancelled.store(true, Ordering::Relaxed);
        remove(&self.path);
    }
}

/// Whatever can't be removed now is removed when the agent next starts.
fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// Downloads the archive, or has the image pulled. Nothing is left at `target`.
fn fetch_source(
    remote: &Remote,
    target: &Path,
    cancelled: &AtomicBool,
) -> Result<Fetched, Problem> {
    if let Some(runtime) = &remote.runtime {
        let timeout = Settings::from_environment()?.timeout.0;
        return Image::pull(&remote.url, runtime, timeout, cancelled).map(Fetched::Image);
    }
    let file = fetch(remote, target, cancelled)?;
    remove(target);
    Ok(Fetched::Archive(file))
}

/// Downloads the file and checks its SHA-256.
fn fetch(remote: &Remote, target: &Path, cancelled: &AtomicBool) -> Result<File, Problem> {
    let settings = Settings::from_environment()?;
    let started = Instant::now();
    let failed = |cause: &dyn std::fmt::Display| {
        let cause = if started.elapsed() >= settings.timeout.0 {
            format!("it takes longer than {}", settings.timeout)
        } else {
            cause.to_string().replace(&remote.url, "it")
        };
        Problem::new(Reason::DownloadFailed, format!("can't download {}: {cause}", remote.shown()))
            .advise("Check the URL, and the chart's `downloads` values.")
    };
    let mut body = client::get(&remote.url, &settings).map_err(|error| failed(&error))?;
    let mut file = atomic::create_private(target).doing("write", target)?;
    let mut saver = Saver::new(&settings, cancelled);
    let found = saver.save(&mut body, &mut file).map_err(|error| match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Problem::io(
            format_args!("keep a download in {}", target.parent().unwrap_or(target).display()),
            error,
        ),
        _ => failed(&error),
    })?;
    if found != remote.sha256 {
        let message = format!("{} has the SHA-256 {found}, not the one declared", remote.shown());
        return Err(Problem::new(Reason::DigestMismatch, message)
            .advise("The old file stays; check the URL and `sha256`."));
    }
    Ok(file)
}

impl<'a> Saver<'a> {
    fn new(settings: &Settings, cancelled: &'a AtomicBool) -> Self {
        Self { max_bytes: settings.max_bytes, total: 0, cancelled }
    }

    /// Copies the content, and returns its SHA-256.
    fn save(&mut self, from: &mut dyn Read, to: &mut File) -> io::Result<String> {
        let (mut digest, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
        loop {
            let length = from.read(&mut buffer)?;
            if self.cancelled.load(Ordering::Relaxed) {
                return Err(io::Error::other("it is not needed any more"));
            } else if length == 0 {
                return Ok(hex::encode(digest.finalize()));
            }
            let before = self.total;
            self.total += length as u64;
            if self.total > self.max_bytes {
                let message = format!("it is larger than the limit of {} bytes", self.max_bytes);
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
            }
            digest.update(&buffer[..length]);
            to.write_all(&buffer[..length])?;
            if before / FLUSH_EVERY_BYTES != self.total / FLUSH_EVERY_BYTES {
                to.sync_data()?;
            }
        }
    }
}

//! Work on other threads than the engine's.

use std::{
    panic,
    sync::{LazyLock, mpsc},
    thread,
};

use futures::channel::oneshot;

type Job = (Box<dyn FnOnce() + Send>, oneshot::Sender<()>);

/// A single thread does all long calculations in turn, so that their memory never adds up.
static BACKGROUND: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
    let (sender, jobs) = mpsc::channel::<Job>();
    // If the thread can't start, the channel closes and each caller does its own work.
    let _ = thread::Builder::new().stack_size(8 << 20).spawn(move || {
        for (work, done) in jobs.into_iter().filter(|(_, done)| !done.is_canceled()) {
            work();
            let _ = done.send(());
        }
    });
    sender
});

/// Work that has not started yet is skipped when this future is dropped.
pub async fn in_background(work: Box<dyn FnOnce() + Send>) {
    let (done, ended) = oneshot::channel();
    match BACKGROUND.send((work, done)) {
        Ok(()) => ended.await.unwrap_or_default(),
        Err(mpsc::SendError((work, _))) => work(),
    }
}

/// Runs `own` here and `other` on a second thread. If no thread can start, both run here.
pub fn together<A, B: Send>(own: impl FnOnce() -> A, other: impl Fn() -> B + Sync) -> (A, B) {
    thread::scope(|scope| {
        let helper = thread::Builder::new().spawn_scoped(scope, &other);
        let own = own();
        match helper {
            Ok(helper) => (own, helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause))),
            Err(_) => (own, other()),
        }
    })
}

pub fn in_halves<T: Sync, R: Send>(all: &[T], work: impl Fn(&[T]) -> Vec<R> + Sync) -> Vec<R> {
    let (first, rest) = all.split_at(all.len() / 2);
    let (mut results, more) = together(|| work(first), || work(rest));
    results.extend(more);
    results
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_halves_keep_their_order() {
        for length in [0, 1, 7] {
            let all = Vec::from_iter(0..length);
            assert_eq!(in_halves(&all, <[u8]>::to_vec), all);
        }
    }
}

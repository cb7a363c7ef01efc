//! Runs slow requests in the background, so that a request that hangs delays no other config or node.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    panic::resume_unwind,
    task::{Context, Poll},
};

use futures::FutureExt;
use tokio::task::{JoinHandle, spawn_local};

/// Holds one task for each name. `B` is a task's basis: the inputs that must not change while it runs.
pub struct Tasks<B, T> {
    running: BTreeMap<String, Task<B, T>>,
}

struct Task<B, T> {
    basis: B,
    handle: JoinHandle<T>,
}

impl<B, T> Drop for Task<B, T> {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

impl<B, T> Default for Tasks<B, T> {
    fn default() -> Self {
        Self { running: BTreeMap::new() }
    }
}

impl<B, T: 'static> Tasks<B, T> {
    pub fn count(&self) -> usize {
        self.running.len()
    }

    pub fn is_running(&self, name: &str) -> bool {
        self.running.contains_key(name)
    }

    /// The caller must be inside a `LocalSet`.
    pub fn start(&mut self, name: &str, basis: B, work: impl Future<Output = T> + 'static) {
        self.running.insert(name.to_owned(), Task { basis, handle: spawn_local(work) });
    }

    /// Cancels the tasks that are not wanted, and drops any result that they have already.
    pub fn keep_only(&mut self, is_wanted: impl Fn(&String, &B) -> bool) {
        self.running.retain(|name, task| is_wanted(name, &task.basis));
    }

    /// Waits for a task to finish, and returns its name and result. Cancelling the wait loses nothing.
    pub async fn finished(&mut self) -> (String, T) {
        poll_fn(|cx| self.poll(cx)).await
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<(String, T)> {
        let finished = self.running.iter_mut().find_map(|(name, task)| {
            let Poll::Ready(result) = task.handle.poll_unpin(cx) else { return None };
            Some((name.clone(), result))
        });
        let Some((name, result)) = finished else { return Poll::Pending };
        self.running.remove(&name);
        // A task is aborted only when it leaves the map, so an error here is a panic.
        Poll::Ready((name, result.unwrap_or_else(|error| resume_unwind(error.into_panic()))))
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::task::{LocalSet, yield_now};

    use super::*;

    #[tokio::test]
    async fn a_task_that_hangs_delays_no_other_and_a_cancelled_task_gives_no_result() {
        let test = async {
            let mut tasks = Tasks::default();
            tasks.start("hangs", 2, pending());
            tasks.start("outdated", 1, async { "old" });
            yield_now().await;
            tasks.keep_only(|_, basis| *basis == 2);
            tasks.start("quick", 2, async { "new" });
            assert_eq!(tasks.finished().await, ("quick".to_owned(), "new"));
            assert!(tasks.finished().now_or_never().is_none());
            assert!(tasks.is_running("hangs") && tasks.count() == 1);
        };
        LocalSet::new().run_until(test).await;
    }
}

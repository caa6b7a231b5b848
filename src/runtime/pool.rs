//! Side threads, for work that blocks: syncs, file reads and writes, and searches of cold data.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::task::{Context, Poll, Waker};

use super::machine::StartError;
use super::tasks::{Priority, oneshot};
use super::thread_share::take_share;

type Job = Box<dyn FnOnce() + Send>;

/// Threads that are not pinned. Its queue is bounded by its callers: each waits for its job, and
/// the connections and the mesh bound the callers. The threads end when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct SidePool {
    jobs: crossbeam_channel::Sender<Job>,
}

impl SidePool {
    /// Starts the threads. Call it before pinning, or they inherit the caller's CPU.
    pub fn new(name: &str, priority: Priority, threads: usize) -> Result<Self, StartError> {
        let (jobs, queue) = crossbeam_channel::unbounded::<Job>();
        for _ in 0..threads {
            let queue = queue.clone();
            let serve = move || {
                take_share(priority);
                queue.into_iter().for_each(|job| job());
            };
            std::thread::Builder::new()
                .name(format!("shrike-{name}"))
                .spawn(serve)
                .map_err(StartError::Thread)?;
        }
        Ok(Self { jobs })
    }

    /// The jobs that wait for a thread.
    pub fn queued(&self) -> usize {
        self.jobs.len()
    }

    /// Starts `job` at once. It finishes even if the future is dropped. Its panic is the caller's.
    pub fn run<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        job: F,
    ) -> impl Future<Output = T> + use<T, F> {
        let (sender, receiver) = oneshot::shared();
        let job = move || _ = sender.send(catch_unwind(AssertUnwindSafe(job)));
        self.jobs.send(Box::new(job)).expect("the threads outlive every clone of the pool");
        async { receiver.await.expect("every job is run").unwrap_or_else(|panic| resume_unwind(panic)) }
    }

    /// Runs `work` on this core, or with `aside` on a side thread. It may wait only in
    /// [`pace`](super::pace), which does nothing there.
    pub async fn run_if<T: Send + 'static>(
        &self,
        aside: bool,
        work: impl AsyncFnOnce() -> T + Send + 'static,
    ) -> T {
        if !aside {
            return work().await;
        }
        let run_through = move || match std::pin::pin!(work()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("work that may run on a side thread waits for nothing"),
        };
        self.run(run_through).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_lone_thread_outlives_a_panic_and_finishes_what_nobody_waits_for() {
        let (pool, (sender, ran)) = (SidePool::new("test", Priority::Serve, 1).unwrap(), mpsc::channel());
        let panicked = pool.run(|| panic!("in a job"));
        drop(pool.run(move || sender.send(())));
        ran.recv().unwrap();
        assert!(AssertUnwindSafe(panicked).catch_unwind().now_or_never().unwrap().is_err());
    }
}

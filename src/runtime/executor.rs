//! One core: a pinned thread with its reactor.

use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use glommio::{LocalExecutor, LocalExecutorBuilder, Placement, PoolPlacement};

use super::beat::Beat;
use super::machine::StartError;
use super::tasks::{Priority, create_queues};
use super::thread_share::take_share;

/// A message does not interrupt a busy core, so this is how long one may wait behind other work.
const TIME_SLICE: Duration = Duration::from_micros(250);
/// RocksDB does the file I/O, so the reactor needs almost no registered memory.
const IO_MEMORY_BYTES: usize = 64 << 10;
const STACK_BYTES: usize = 8 << 20;

/// Numbers the cores of this process from 0. Not a CPU number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct CoreId(pub usize);

/// Where and how a core runs.
#[derive(Clone, Copy, Debug)]
pub struct CoreOptions {
    /// Which core it is.
    pub id: CoreId,
    /// The CPU to pin it to.
    pub cpu: Option<usize>,
    /// How long it polls for work before it sleeps. Waking costs more than a cheap query.
    pub spin: Duration,
}

fn make_executor(placement: Placement, spin: Duration) -> Result<LocalExecutor, StartError> {
    let builder = LocalExecutorBuilder::new(placement)
        .preempt_timer(TIME_SLICE)
        .spin_before_park(spin)
        .io_memory(IO_MEMORY_BYTES)
        .blocking_thread_pool_placement(PoolPlacement::Unbound(1));
    builder.make().map_err(|error| StartError::Reactor(error.to_string()))
}

/// The cores of one process.
#[derive(Debug)]
pub struct Cores {
    beat: Beat,
    threads: Vec<JoinHandle<()>>,
}

impl Cores {
    /// With none started yet.
    pub fn new() -> Result<Self, StartError> {
        Ok(Self { beat: Beat::start()?, threads: Vec::new() })
    }

    /// Starts a core that runs `main`, which is told the CPU if pinning worked. A core that panics ends
    /// the process, since its state can no longer be trusted and a restart recovers from disk.
    pub fn spawn<F: Future<Output = ()>>(
        &mut self,
        options: CoreOptions,
        main: impl FnOnce(Option<usize>) -> F + Send + 'static,
    ) -> Result<(), StartError> {
        let ((report_failure, failure), beat) = (mpsc::channel(), self.beat.clone());
        let run = move || {
            take_share(Priority::Serve);
            let pinned = options.cpu.and_then(|cpu| {
                let executor = make_executor(Placement::Fixed(cpu), options.spin);
                executor
                    .inspect_err(|error| tracing::warn!(core = options.id.0, cpu, %error, "running unpinned"))
                    .ok()
            });
            let cpu = options.cpu.filter(|_| pinned.is_some());
            match pinned.map_or_else(|| make_executor(Placement::Unbound, options.spin), Ok) {
                Ok(executor) => {
                    drop(report_failure);
                    let _guard = AbortOnPanic;
                    executor.spawn(beat.follow()).detach();
                    executor.run(async {
                        create_queues();
                        main(cpu).await;
                    });
                }
                Err(error) => _ = report_failure.send(error),
            }
        };
        let thread =
            std::thread::Builder::new().name(format!("shrike-core-{}", options.id.0)).stack_size(STACK_BYTES);
        self.threads.push(thread.spawn(run).map_err(StartError::Thread)?);
        failure.recv().map_or(Ok(()), Err)
    }

    /// Waits until every core's `main` has returned.
    pub fn join(self) {
        self.threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Resource, Rlimit, setrlimit};

    use super::*;

    /// The test runs itself again, as the process that is to end.
    #[test]
    fn a_panic_outside_any_request_ends_the_process() {
        const DOOMED: &str = "SHRIKE_TEST_DOOMED";
        if std::env::var_os(DOOMED).is_some() {
            setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
            let mut cores = Cores::new().unwrap();
            let options = CoreOptions { id: CoreId(0), cpu: None, spin: Duration::ZERO };
            cores.spawn(options, |_| async { panic!("on a core") }).unwrap();
            return cores.join();
        }
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let ended = again.arg("a_panic_outside_any_request").env(DOOMED, "").output().unwrap();
        assert_eq!(ended.status.signal(), Some(libc::SIGABRT));
    }
}

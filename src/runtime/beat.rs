//! Keeps a core from sleeping for long.
//!
//! glommio 0.12 parks with runnable tasks if it is preempted between polling its rings and running
//! them, and only the next event ends that sleep. So an event is never far off: a busy core keeps a
//! short timer pending, and a thread wakes every core at a slow rate. The timer alone would not do,
//! as the task that sets it can be among those left behind.

use std::future::poll_fn;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Poll, Waker};
use std::time::Duration;

use super::machine::StartError;
use super::tasks::sleep;

const BUSY_INTERVAL: Duration = Duration::from_millis(1);
const IDLE_INTERVAL: Duration = Duration::from_millis(20);

/// The thread that wakes the cores. It ends when the last clone is dropped.
#[derive(Clone, Debug)]
pub(super) struct Beat(mpsc::Sender<Waker>);

impl Beat {
    pub fn start() -> Result<Self, StartError> {
        let (sender, joining) = mpsc::channel();
        let mut cores: Vec<Waker> = Vec::new();
        let wake_cores = move || loop {
            match joining.recv_timeout(IDLE_INTERVAL) {
                Ok(core) => cores.push(core),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            cores.iter().for_each(Waker::wake_by_ref);
        };
        std::thread::Builder::new()
            .name("shrike-beat".into())
            .spawn(wake_cores)
            .map_err(StartError::Thread)?;
        Ok(Self(sender))
    }

    /// A core's side. It must be polled once before the executor runs.
    pub async fn follow(self) {
        self.0.send(poll_fn(|context| Poll::Ready(context.waker().clone())).await).ok();
        loop {
            let mut has_waited = false;
            poll_fn(
                |_| if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending },
            )
            .await;
            let mut interval = IDLE_INTERVAL;
            while was_busy(std::mem::replace(&mut interval, BUSY_INTERVAL)) {
                sleep(BUSY_INTERVAL).await;
            }
        }
    }
}

/// Whether other tasks have run since the last beat. This one was due `interval` after it.
fn was_busy(interval: Duration) -> bool {
    // Reading the figures resets them, and this task is one of those counted.
    let stats = glommio::executor().executor_stats();
    crate::meters::note_beat(stats.total_runtime(), interval);
    stats.tasks_executed() > 2
}

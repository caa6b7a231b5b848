//! Keeps a core from sleeping for long.
//!
//! glommio 0.12 parks with runnable tasks if it is preempted between polling its rings and running
//! them, and only the next event ends that sleep. So an event is never far off: a busy core keeps a
//! short timer pending, and a thread wakes every core at a slow rate. The timer alone would not do,
//! as the task that sets it can be among those left behind.
//!
//! That thread also keeps the coarse clock by which queues are judged.

use std::cell::{Cell, OnceCell};
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::machine::StartError;
use super::tasks::sleep;

const BUSY_INTERVAL: Duration = Duration::from_millis(1);
const IDLE_INTERVAL: Duration = Duration::from_millis(20);
/// If the thread oversleeps by this much, the process or the machine was paused.
const PAUSE: Duration = Duration::from_millis(200);
/// The most time that is allowed for catching up after pauses.
const MAX_CATCH_UP: Duration = Duration::from_secs(5);

thread_local! {
    /// The running time in microseconds, on a core.
    static CLOCK: OnceCell<Arc<AtomicU64>> = const { OnceCell::new() };
    static LAST_BEAT: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// How long the process has run, to 20 ms. It stands still through a pause, and for as long again
/// while the cores serve what piled up, so that a pause is not taken for an overload.
#[inline]
pub(super) fn running_time() -> Duration {
    Duration::from_micros(CLOCK.with(|clock| clock.get().map_or(0, |micros| micros.load(Ordering::Relaxed))))
}

/// Whether this core has so much to run that it has missed a beat.
#[inline]
pub(super) fn is_core_behind() -> bool {
    running_time() - LAST_BEAT.get() >= 2 * IDLE_INTERVAL
}

/// How much of the `gap` since the last beat is running time.
fn running_part(gap: Duration, catch_up: &mut Duration) -> Duration {
    if gap >= IDLE_INTERVAL + PAUSE {
        *catch_up = (*catch_up + gap).min(MAX_CATCH_UP);
        return Duration::ZERO;
    }
    let forgiven = gap.min(*catch_up);
    *catch_up -= forgiven;
    gap - forgiven
}

/// The thread that wakes the cores. It ends when the last clone is dropped.
#[derive(Clone, Debug)]
pub(super) struct Beat {
    joining: mpsc::Sender<Waker>,
    clock: Arc<AtomicU64>,
}

impl Beat {
    pub fn start() -> Result<Self, StartError> {
        let (sender, joining) = mpsc::channel();
        let mut cores: Vec<Waker> = Vec::new();
        let beat = Self { joining: sender, clock: Arc::default() };
        let (clock, mut last, mut catch_up) = (beat.clock.clone(), Instant::now(), Duration::ZERO);
        let wake_cores = move || loop {
            match joining.recv_timeout(IDLE_INTERVAL) {
                Ok(core) => cores.push(core),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            let gap = last.elapsed();
            last += gap;
            clock.fetch_add(running_part(gap, &mut catch_up).as_micros() as u64, Ordering::Relaxed);
            cores.iter().for_each(Waker::wake_by_ref);
        };
        std::thread::Builder::new()
            .name("shrike-beat".into())
            .spawn(wake_cores)
            .map_err(StartError::Thread)?;
        Ok(beat)
    }

    /// A core's side. It must be polled once before the executor runs.
    pub async fn follow(self) {
        CLOCK.with(|clock| _ = clock.set(self.clock));
        self.joining.send(poll_fn(|context| Poll::Ready(context.waker().clone())).await).ok();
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
    LAST_BEAT.set(running_time());
    // Reading the figures resets them, and this task is one of those counted.
    let stats = glommio::executor().executor_stats();
    crate::meters::note_beat(stats.total_runtime(), interval);
    stats.tasks_executed() > 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_and_as_long_again_are_not_running_time() {
        let mut catch_up = Duration::ZERO;
        let counted = [20, 150, 300, 200, 150, 20]
            .map(|gap| running_part(Duration::from_millis(gap), &mut catch_up).as_millis());
        assert_eq!(counted, [20, 150, 0, 0, 50, 20]);
    }
}

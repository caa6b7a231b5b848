//! Tasks on one core: their priorities, yielding, and the ways they wait for each other.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

pub use glommio::channels::{local_channel as channel, oneshot};
pub use glommio::timer::sleep;
use glommio::{Latency, Shares, TaskQueueHandle};

use super::turns::pace;
use crate::budget::{Budget, Resumable};

/// Which share of a busy core a task competes for. An idle core gives all its time to any.
#[derive(Clone, Copy, Debug)]
pub enum Priority {
    /// Connections, the mesh and searches: 1,000 shares.
    Serve,
    /// Parsing and indexing: 300.
    Write,
    /// Merging and checkpoints: 100.
    Maintain,
}

thread_local! {
    /// One for each priority, on a core.
    static QUEUES: Cell<Option<[TaskQueueHandle; 3]>> = const { Cell::new(None) };
}

pub(super) fn create_queues() {
    let create = |shares, name| {
        glommio::executor().create_task_queue(Shares::Static(shares), Latency::NotImportant, name)
    };
    QUEUES.set(Some([TaskQueueHandle::default(), create(300, "write"), create(100, "maintain")]));
}

/// The running task's priority, or none on a side thread.
#[inline]
pub(super) fn current_priority() -> Option<Priority> {
    let (queues, current) = (QUEUES.get()?, glommio::executor().current_task_queue());
    let all = [Priority::Serve, Priority::Write, Priority::Maintain];
    all.into_iter().find(|&priority| queues[priority as usize] == current)
}

/// Starts a task that nobody waits for. It first runs after the caller yields.
pub fn spawn(priority: Priority, task: impl Future<Output = ()> + 'static) {
    glommio::spawn_local_into(task, QUEUES.get().expect("only a core spawns")[priority as usize])
        .expect("a core's queues are never removed")
        .detach();
}

/// Starts a task at the caller's priority, and runs it until it first waits.
pub fn spawn_now(task: impl Future<Output = ()> + 'static) {
    glommio::spawn_local(task).detach();
}

/// Runs `work` to its end, pacing between steps, unless `should_stop` says so first.
pub async fn drive(work: &mut impl Resumable, mut should_stop: impl FnMut() -> bool) {
    while work.step(&mut Budget::new(Budget::STEP_NANOS)).is_err() && !should_stop() {
        pace().await;
    }
}

/// Drops many items, pacing between them.
pub async fn discard<T>(mut items: Vec<T>) {
    const PIECE: usize = 128;
    while !items.is_empty() {
        items.truncate(items.len().saturating_sub(PIECE));
        pace().await;
    }
}

/// The future's result, unless it takes longer than `limit`.
pub async fn timeout<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    glommio::future::timeout(limit, future).await.ok()
}

/// Wakes the tasks of this core that wait for some state to change.
#[derive(Debug, Default)]
pub struct Notify {
    waiting: RefCell<Vec<Waker>>,
}

impl Notify {
    /// Has every waiting task check its condition again.
    pub fn notify(&self) {
        self.waiting.take().into_iter().for_each(Waker::wake);
    }

    /// Returns once `condition` holds. It is checked now and after each `notify`.
    pub async fn until(&self, condition: impl Fn() -> bool) {
        std::future::poll_fn(|context| {
            if condition() {
                return Poll::Ready(());
            }
            let mut waiting = self.waiting.borrow_mut();
            if !waiting.iter().any(|waker| waker.will_wake(context.waker())) {
                waiting.push(context.waker().clone());
            }
            Poll::Pending
        })
        .await;
    }
}

/// Units of a resource that this core's tasks share, given out first come, first served.
#[derive(Debug)]
pub struct Semaphore {
    units: u64,
    inner: Rc<glommio::sync::Semaphore>,
}

/// Units that go back when this is dropped.
pub type Permit = glommio::sync::StaticPermit;

impl Semaphore {
    /// With this many units free.
    pub fn new(units: usize) -> Self {
        Self { units: units as u64, inner: Rc::new(glommio::sync::Semaphore::new(units as u64)) }
    }

    /// Waits for `units`, or for all there are if that is fewer.
    pub async fn acquire(&self, units: usize) -> Permit {
        self.inner.acquire_static_permit(self.units.min(units as u64)).await.expect("it is never closed")
    }
}

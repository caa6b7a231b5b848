//! Lets searches overtake indexing and merging within one step of that work.
//!
//! glommio alone would make a search wait twice at each hop between cores. A message does not end a
//! time slice, and a queue that has just become runnable goes behind those that already were. So
//! background work also stops for a doorbell, and each background queue then passes up one turn.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use super::tasks::{Priority, current_priority};

/// Tells a core that it has messages. Only background work resets it, so a core without any costs
/// its senders one read of a cache line that never changes.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(super) struct Doorbell(AtomicBool);

impl Doorbell {
    /// Call it after sending. A ring that is lost to a race delays a message by one time slice.
    #[inline]
    pub fn ring(&self) {
        if !self.0.load(Ordering::Relaxed) {
            self.0.store(true, Ordering::Release);
        }
    }

    fn answer(&self) -> bool {
        self.0.load(Ordering::Relaxed) && self.0.swap(false, Ordering::Acquire)
    }
}

thread_local! {
    /// This core's doorbell, with the tasks that read its inboxes.
    static INBOXES: RefCell<Vec<(Arc<Doorbell>, Waker)>> = const { RefCell::new(Vec::new()) };
    /// A bit for each priority that has yet to pass up its turn.
    static OWED: Cell<u8> = const { Cell::new(0) };
}

/// Has background work on this core wake `reader` when `doorbell` rings.
pub(super) fn listen(doorbell: Arc<Doorbell>, reader: Waker) {
    INBOXES.with_borrow_mut(|inboxes| inboxes.push((doorbell, reader)));
}

fn wake_readers_if_rung() -> bool {
    INBOXES.with_borrow(|inboxes| {
        let is_rung = inboxes.first().is_some_and(|(doorbell, _)| doorbell.answer());
        inboxes.iter().take_while(|_| is_rung).for_each(|(_, reader)| reader.wake_by_ref());
        is_rung
    })
}

/// Yields if other work should run now. On a side thread it does nothing.
#[inline]
pub async fn pace() {
    let Some(priority) = current_priority() else { return };
    let executor = glommio::executor();
    let is_background = !matches!(priority, Priority::Serve);
    if executor.need_preempt() || (is_background && wake_readers_if_rung()) {
        OWED.set(u8::MAX);
        executor.yield_task_queue_now().await;
    }
    let own = 1 << priority as u8;
    while is_background && OWED.replace(OWED.get() & !own) & own != 0 {
        executor.yield_task_queue_now().await;
    }
}

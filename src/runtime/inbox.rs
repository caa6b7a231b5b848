//! The receiving end of one of the mesh's queues.
//!
//! glommio keeps a waker for every poll of an empty queue, and drops one only for a message that it
//! has seen first. A doorbell wakes readers behind its back, so they would pile up. Hence a reader
//! that is still registered polls only when its sender's count says that there is a message.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use glommio::channels::shared_channel::ConnectedReceiver;

use super::turns::{Doorbell, listen};

/// The messages that have been put in one queue. Only background work has it read by the receiver.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(super) struct SentCount(AtomicU64);

impl SentCount {
    /// For the queue's one sender, after each message.
    #[inline]
    pub fn add_one(&self) {
        self.0.store(self.0.load(Ordering::Relaxed) + 1, Ordering::Release);
    }
}

struct Registration {
    is_held: AtomicBool,
    reader: Waker,
}

impl Wake for Registration {
    fn wake(self: Arc<Self>) {
        self.is_held.store(false, Ordering::Relaxed);
        self.reader.wake_by_ref();
    }
}

pub(super) struct Inbox<T: Send> {
    queue: ConnectedReceiver<T>,
    sent: Arc<SentCount>,
    received: u64,
    registration: Arc<Registration>,
    waker: Waker,
}

impl<T: Send> Inbox<T> {
    /// Only the task that calls this may read it.
    pub async fn open(queue: ConnectedReceiver<T>, sent: Arc<SentCount>, doorbell: Arc<Doorbell>) -> Self {
        let reader = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        listen(doorbell, reader.clone());
        let registration = Arc::new(Registration { is_held: false.into(), reader });
        Self { queue, sent, received: 0, waker: registration.clone().into(), registration }
    }

    /// The next message, unless the sender has stopped.
    pub async fn next(&mut self) -> Option<T> {
        let is_held = &self.registration.is_held;
        let message = poll_fn(|_| {
            if is_held.load(Ordering::Relaxed) && self.sent.0.load(Ordering::Acquire) <= self.received {
                return Poll::Pending;
            }
            let polled = pin!(self.queue.recv()).poll(&mut Context::from_waker(&self.waker));
            if polled.is_pending() {
                is_held.store(true, Ordering::Relaxed);
            }
            polled
        })
        .await;
        self.received += 1;
        message
    }
}

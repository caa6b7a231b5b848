//! What a connection or an HTTP/2 stream is doing, for the sweep that closes idle and stalled ones.
//!
//! Time is the server's count of seconds, so that a request reads no clock and sets no timer.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use hyper::body::Incoming;

use crate::meters::Connection;
use crate::runtime::Departure;

/// A connection is closed this long after its last reply, unless a whole request head has come.
const IDLE_SECONDS: u64 = 120;
/// The same during a stop. It leaves time for the end of a reply to be sent.
const STOPPING_IDLE_SECONDS: u64 = 1;
/// A client that must send or read to let its request go on has this long to move a byte.
const STALL_SECONDS: u64 = 60;
/// When connections are short, one may be closed that has been idle, or stalled, for this long.
const CROWDED_IDLE_SECONDS: u64 = 1;
const CROWDED_STALL_SECONDS: u64 = 5;

pub(super) struct Activity {
    now: Rc<Cell<u64>>,
    pub is_stream: bool,
    idle_seconds: Cell<u64>,
    last_reply: Cell<u64>,
    last_progress: Cell<u64>,
    /// Requests from their head's arrival until their reply's end.
    requests: Cell<u32>,
    requests_begun: Cell<u64>,
    opened: u64,
    /// Once it is known.
    pub protocol: Cell<Option<&'static str>>,
    pub is_awaiting_body: Cell<bool>,
    pub is_write_blocked: Cell<bool>,
    /// Whether the last request's body has been read to its end.
    pub is_body_read: Cell<bool>,
    /// Whether the next bytes to arrive should begin a request.
    pub expects_request: Cell<bool>,
    /// Whether the last request's head, as it came, had a `Content-Length`.
    pub has_content_length: Cell<bool>,
    waker: RefCell<Option<Waker>>,
    /// Whether a stream's task has ended. The task that reads its body may be another.
    pub is_abandoned: Cell<bool>,
    body_reader: RefCell<Option<Waker>>,
    /// A stream's body that its handler left before the end, for the stream's task to drain.
    pub unread_body: Cell<Option<Incoming>>,
    departure: OnceCell<Departure>,
    /// Whether a handler is running that would stop if the client left.
    pub is_watched: Cell<bool>,
    /// Set by the sweep, for the connection's task to look whether the client has left.
    pub is_look_due: Cell<bool>,
    is_evicted: Cell<bool>,
}

impl Activity {
    pub fn new(now: Rc<Cell<u64>>) -> Rc<Self> {
        Self::starting(now, false)
    }

    /// The activity of a new stream of this connection.
    pub fn for_stream(&self) -> Rc<Self> {
        Self::starting(self.now.clone(), true)
    }

    fn starting(now: Rc<Cell<u64>>, is_stream: bool) -> Rc<Self> {
        Rc::new(Self {
            is_stream,
            idle_seconds: Cell::new(IDLE_SECONDS),
            last_reply: Cell::new(now.get()),
            last_progress: Cell::new(now.get()),
            opened: now.get(),
            now,
            requests_begun: Cell::new(0),
            protocol: Cell::new(None),
            requests: Cell::new(0),
            is_awaiting_body: Cell::new(false),
            is_write_blocked: Cell::new(false),
            is_body_read: Cell::new(true),
            expects_request: Cell::new(true),
            has_content_length: Cell::new(false),
            waker: RefCell::new(None),
            is_abandoned: Cell::new(false),
            body_reader: RefCell::new(None),
            unread_body: Cell::new(None),
            departure: OnceCell::new(),
            is_watched: Cell::new(false),
            is_look_due: Cell::new(false),
            is_evicted: Cell::new(false),
        })
    }

    pub fn requests(&self) -> u32 {
        self.requests.get()
    }

    /// How the connection stands now.
    pub fn describe(&self, address: IpAddr) -> Connection {
        Connection {
            address,
            protocol: self.protocol.get(),
            age_seconds: self.now.get() - self.opened,
            idle_seconds: if self.requests() > 0 { 0 } else { self.now.get() - self.last_reply.get() },
            requests: self.requests_begun.get(),
            active_requests: self.requests(),
        }
    }

    pub fn note_progress(&self) {
        self.last_progress.set(self.now.get());
    }

    /// Sets one of the two waits. The client's time starts when the server begins to wait.
    pub fn set_waiting(&self, wait: &Cell<bool>, is_waiting: bool) {
        if !wait.replace(is_waiting) || !is_waiting {
            self.note_progress();
        }
    }

    pub fn set_body_read(&self, is_read: bool) {
        self.is_body_read.set(is_read);
        self.expects_request.set(is_read);
    }

    /// How long the client has kept the server waiting, if that is over the limit for its kind of wait.
    fn waited_over(&self, idle_seconds: u64, stall_seconds: u64) -> Option<u64> {
        if self.is_awaiting_body.get() || self.is_write_blocked.get() {
            Some(self.now.get() - self.last_progress.get()).filter(|&waited| waited > stall_seconds)
        } else {
            Some(self.now.get() - self.last_reply.get())
                .filter(|&waited| self.requests.get() == 0 && waited > idle_seconds)
        }
    }

    pub fn has_expired(&self) -> bool {
        self.is_evicted.get() || self.waited_over(self.idle_seconds.get(), STALL_SECONDS).is_some()
    }

    /// How long it has been of no use, if that is long enough for it to give way to a new connection.
    pub fn unused_seconds(&self) -> Option<u64> {
        self.waited_over(CROWDED_IDLE_SECONDS, CROWDED_STALL_SECONDS).filter(|_| !self.is_evicted.get())
    }

    pub fn evict(&self) {
        self.is_evicted.set(true);
        self.wake();
    }

    pub fn departure(&self) -> &Departure {
        self.departure.get_or_init(Departure::default)
    }

    pub fn expire_once_idle(&self) {
        self.idle_seconds.set(STOPPING_IDLE_SECONDS);
    }

    /// The result of `work`, unless the client keeps it waiting too long. Call it from one task only.
    pub async fn unless_expired<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|context| {
            if self.has_expired() {
                return Poll::Ready(None);
            }
            self.waker.borrow_mut().get_or_insert_with(|| context.waker().clone());
            work.as_mut().poll(context).map(Some)
        })
        .await
    }

    /// Tells a stream's handler that its reply is not wanted, and that no more of its body will come.
    pub fn abandon(&self) {
        self.departure().announce();
        self.is_abandoned.set(true);
        self.body_reader.take().into_iter().for_each(Waker::wake);
    }

    /// Ready after [`Self::abandon`]. A connection needs none of this: its end breaks its body.
    pub fn poll_abandoned(&self, context: &Context<'_>) -> Poll<()> {
        if self.is_abandoned.get() {
            return Poll::Ready(());
        }
        if self.is_stream {
            self.body_reader.replace(Some(context.waker().clone()));
        }
        Poll::Pending
    }

    pub fn wake(&self) {
        self.waker.borrow().iter().for_each(Waker::wake_by_ref);
    }
}

/// Keeps a connection from counting as idle.
pub(super) struct InRequest(pub Rc<Activity>);

impl InRequest {
    pub fn new(activity: Rc<Activity>) -> Self {
        activity.requests.set(activity.requests.get() + 1);
        activity.requests_begun.set(activity.requests_begun.get() + 1);
        Self(activity)
    }
}

impl Drop for InRequest {
    fn drop(&mut self) {
        self.0.requests.set(self.0.requests.get() - 1);
        self.0.last_reply.set(self.0.now.get());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_waiting_for_the_client_expires() {
        let now = Rc::new(Cell::new(0));
        let activity = Activity::new(now.clone());
        let after = |seconds| {
            now.set(now.get() + seconds);
            activity.has_expired()
        };
        let request = InRequest::new(activity.clone());
        assert!(!after(1000), "the server is working");
        activity.set_waiting(&activity.is_awaiting_body, true);
        assert!(!after(STALL_SECONDS));
        activity.set_waiting(&activity.is_awaiting_body, true);
        assert!(after(1), "polling again is no progress");
        activity.set_waiting(&activity.is_awaiting_body, false);
        drop(request);
        assert!(!after(IDLE_SECONDS));
        activity.note_progress();
        assert!(after(1), "a head sent a byte at a time earns no more time");
    }
}

//! What a connection is doing, for the sweep that closes idle and stalled ones.
//!
//! Time is the server's count of seconds, so that a request reads no clock and sets no timer.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Waker;

/// A connection is closed this long after its last reply, unless a whole request head has come.
const IDLE_SECONDS: u64 = 120;
/// A client that must send or read to let its request go on has this long to move a byte.
const STALL_SECONDS: u64 = 60;

#[derive(Debug)]
pub(super) struct Activity {
    now: Rc<Cell<u64>>,
    last_reply: Cell<u64>,
    last_progress: Cell<u64>,
    /// Requests from their head's arrival until their reply's end.
    requests: Cell<u32>,
    pub is_awaiting_body: Cell<bool>,
    pub is_write_blocked: Cell<bool>,
    /// Whether the last request's body has been read to its end.
    pub is_body_read: Cell<bool>,
    /// Whether the next bytes to arrive should begin a request.
    pub expects_request: Cell<bool>,
    /// Whether the last request's head, as it came, had a `Content-Length`.
    pub has_content_length: Cell<bool>,
    pub waker: RefCell<Option<Waker>>,
}

impl Activity {
    pub fn new(now: Rc<Cell<u64>>) -> Rc<Self> {
        Rc::new(Self {
            last_reply: Cell::new(now.get()),
            last_progress: Cell::new(now.get()),
            now,
            requests: Cell::new(0),
            is_awaiting_body: Cell::new(false),
            is_write_blocked: Cell::new(false),
            is_body_read: Cell::new(true),
            expects_request: Cell::new(true),
            has_content_length: Cell::new(false),
            waker: RefCell::new(None),
        })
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

    pub fn has_expired(&self) -> bool {
        if self.is_awaiting_body.get() || self.is_write_blocked.get() {
            self.now.get() - self.last_progress.get() > STALL_SECONDS
        } else {
            self.requests.get() == 0 && self.now.get() - self.last_reply.get() > IDLE_SECONDS
        }
    }

    pub fn wake(&self) {
        self.waker.borrow().iter().for_each(Waker::wake_by_ref);
    }
}

/// Keeps a connection from counting as idle.
#[derive(Debug)]
pub(super) struct InRequest(Rc<Activity>);

impl InRequest {
    pub fn new(activity: Rc<Activity>) -> Self {
        activity.requests.set(activity.requests.get() + 1);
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

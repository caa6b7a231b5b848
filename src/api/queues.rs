//! Which requests wait for a turn, and the reply to one that is refused.
//!
//! Reads and writes queue apart, so that writes that wait for the disk never get a read refused.
//! Imports are slowed by their own back-pressure, and the other routes are an operator's way in.

use std::rc::Rc;
use std::time::Duration;

use super::error::ApiError;
use super::params::MAX_JSON_BODY_BYTES;
use crate::http::{RequestBody, StatusCode};
use crate::meters::{Operation, note_shed};
use crate::runtime::{Admission, Overloaded, Turn};
use crate::schema::MAX_DOCUMENT_BYTES;

/// Enough to keep every core and side thread busy. More would only make each read slower.
const READS_AT_ONCE: usize = 32;
/// Writes share their syncs, so many at once cost little more than one.
const WRITES_AT_ONCE: usize = 512;
/// A refused request's body is read up to this size, which costs less than a new connection.
const MAX_DRAINED_BYTES: usize = 64 << 10;

pub(super) struct Queues {
    reads: Queue,
    writes: Queue,
}

pub(super) struct Queue {
    admission: Rc<Admission>,
    pub max_body_bytes: usize,
    /// Whether a request may be given up halfway.
    pub is_for_reads: bool,
    refusal: &'static str,
}

impl Queues {
    pub fn new() -> Self {
        Self {
            reads: Queue {
                admission: Admission::new(READS_AT_ONCE),
                max_body_bytes: MAX_JSON_BODY_BYTES,
                is_for_reads: true,
                refusal: "Overloaded: searches are coming faster than they can be answered. Try again shortly.",
            },
            writes: Queue {
                admission: Admission::new(WRITES_AT_ONCE),
                max_body_bytes: MAX_DOCUMENT_BYTES,
                is_for_reads: false,
                refusal: "Overloaded: writes are coming faster than they can be stored, and this one was not \
                          applied. Try again shortly, or send them as an import.",
            },
        }
    }

    pub fn of(&self, operation: Operation) -> Option<&Queue> {
        match operation {
            Operation::Search | Operation::Read => Some(&self.reads),
            Operation::Write | Operation::Delete => Some(&self.writes),
            Operation::Import | Operation::Other => None,
        }
    }
}

impl Queue {
    pub fn is_full(&self) -> bool {
        self.admission.check().is_err()
    }

    /// For a request that found the queue full.
    pub async fn refuse_unread(&self, body: RequestBody) -> ApiError {
        body.collect(MAX_DRAINED_BYTES).await.ok();
        self.refuse()
    }

    pub async fn turn(&self) -> Result<Turn, ApiError> {
        self.admission.turn().await.map_err(|Overloaded| self.refuse())
    }

    fn refuse(&self) -> ApiError {
        note_shed();
        ApiError {
            retry_after: Some(Duration::ZERO),
            ..ApiError::new(StatusCode::SERVICE_UNAVAILABLE, self.refusal)
        }
    }
}

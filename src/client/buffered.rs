//! Writes that are gathered into batches.
//!
//! One batch is under way while the next fills, and no more. So documents reach the server in the
//! order given, a retry overtakes nothing, and a slow server slows the caller.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::producer::{Batch, to_json};
use super::{ClientError, Producer, Refusal};

/// A batch is sent when it reaches any of these.
#[derive(Clone, Copy, Debug)]
pub struct BufferLimits {
    /// Its number of documents.
    pub documents: usize,
    /// Its size. The producer holds at most two batches.
    pub bytes: usize,
    /// The time since its first document.
    pub delay: Duration,
}

impl Default for BufferLimits {
    fn default() -> Self {
        Self { documents: 10_000, bytes: 4 << 20, delay: Duration::from_millis(200) }
    }
}

/// What became of one batch.
#[derive(Debug)]
pub struct Delivery<'a, T> {
    /// How many of its documents are now on disk and searchable.
    pub written: usize,
    /// The others, in order.
    pub refused: Vec<Refused<'a, T>>,
}

/// A document that the server would not take.
#[derive(Debug)]
pub struct Refused<'a, T> {
    /// What the caller gave with it.
    pub tag: &'a T,
    /// Its JSON, as it was sent.
    pub document: &'a [u8],
    /// Why.
    pub refusal: Refusal,
}

struct State<T> {
    batch: Batch,
    tags: Vec<T>,
    /// When the batch got its first document.
    begun: Instant,
    is_sending: bool,
    is_flushing: bool,
    is_closed: bool,
    failure: Option<ClientError>,
}

struct Shared<T> {
    producer: Producer,
    limits: BufferLimits,
    state: Mutex<State<T>>,
    changed: Condvar,
}

/// Writes many documents at the highest rate. Each has a *tag* of the caller's, such as a line
/// number, which comes back with it if it is refused.
///
/// Once a batch cannot be delivered nothing more is sent, and every call returns that error.
/// Dropping the producer sends what is left, but only [`Self::finish`] tells whether that worked.
pub struct BufferedProducer<T> {
    shared: Arc<Shared<T>>,
    sender: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> BufferedProducer<T> {
    /// `report` is called on another thread after each batch.
    pub fn new(
        producer: Producer,
        limits: BufferLimits,
        report: impl FnMut(Delivery<'_, T>) + Send + 'static,
    ) -> Self {
        let state = State {
            batch: Batch::default(),
            tags: Vec::new(),
            begun: Instant::now(),
            is_sending: false,
            is_flushing: false,
            is_closed: false,
            failure: None,
        };
        let shared = Arc::new(Shared { producer, limits, state: state.into(), changed: Condvar::new() });
        let own = shared.clone();
        let sender = std::thread::spawn(move || {
            let sent = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| own.send_batches(report)));
            own.lock().failure = sent.unwrap_or(Err(ClientError::Stopped)).err();
            own.changed.notify_all();
        });
        Self { shared, sender: Some(sender) }
    }

    /// Adds a document. It waits only while both batches are full.
    pub fn send(&mut self, document: &impl Serialize, tag: T) -> Result<(), ClientError> {
        self.send_json(&to_json(document)?, tag)
    }

    /// Adds a document that is JSON already. Only the server checks it.
    pub fn send_json(&mut self, json: &[u8], tag: T) -> Result<(), ClientError> {
        let shared = &*self.shared;
        let mut state = shared.wait_while(shared.lock(), |state| shared.is_full(state))?;
        shared.producer.add(json, &mut state.batch)?;
        state.tags.push(tag);
        if state.tags.len() == 1 {
            state.begun = Instant::now();
        }
        if state.tags.len() == 1 || shared.is_full(&state) {
            shared.changed.notify_all();
        }
        Ok(())
    }

    /// Waits until every document so far has been reported.
    pub fn flush(&mut self) -> Result<(), ClientError> {
        let mut state = self.shared.lock();
        state.is_flushing = true;
        self.shared.changed.notify_all();
        self.shared.wait_while(state, |state| state.is_sending || !state.tags.is_empty())?.is_flushing =
            false;
        Ok(())
    }

    /// Flushes, and ends the thread.
    pub fn finish(mut self) -> Result<(), ClientError> {
        self.flush()
    }
}

impl<T> Drop for BufferedProducer<T> {
    fn drop(&mut self) {
        self.shared.lock().is_closed = true;
        self.shared.changed.notify_all();
        self.sender.take().map(JoinHandle::join);
    }
}

impl<T> Shared<T> {
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State<T>>,
        must_wait: impl Fn(&State<T>) -> bool,
    ) -> Result<MutexGuard<'a, State<T>>, ClientError> {
        let state = self.changed.wait_while(state, |state| state.failure.is_none() && must_wait(state));
        let state = state.unwrap_or_else(PoisonError::into_inner);
        state.failure.clone().map_or(Ok(state), Err)
    }

    fn is_full(&self, state: &State<T>) -> bool {
        let BufferLimits { documents, bytes, .. } = self.limits;
        !state.tags.is_empty() && (state.tags.len() >= documents || state.batch.text.len() >= bytes)
    }

    fn send_batches(&self, mut report: impl FnMut(Delivery<'_, T>)) -> Result<(), ClientError> {
        let (mut batch, mut tags) = (Batch::default(), Vec::new());
        loop {
            let state = self.wait_while(self.lock(), |state| state.tags.is_empty() && !state.is_closed)?;
            if state.tags.is_empty() {
                return Ok(());
            }
            let delay = self.limits.delay.saturating_sub(state.begun.elapsed());
            let may_wait =
                |state: &mut State<T>| !(state.is_flushing || state.is_closed || self.is_full(state));
            let (mut state, _) = self
                .changed
                .wait_timeout_while(state, delay, may_wait)
                .unwrap_or_else(PoisonError::into_inner);
            std::mem::swap(&mut state.batch, &mut batch);
            std::mem::swap(&mut state.tags, &mut tags);
            state.is_sending = true;
            drop(state);
            self.changed.notify_all();

            let refused =
                Vec::from_iter(self.producer.deliver(&batch)?.into_iter().map(|(place, refusal)| Refused {
                    tag: &tags[place],
                    document: &batch.text[batch.lines[place].clone()],
                    refusal,
                }));
            report(Delivery { written: tags.len() - refused.len(), refused });
            batch.text.clear();
            batch.lines.clear();
            tags.clear();
            self.lock().is_sending = false;
            self.changed.notify_all();
        }
    }
}

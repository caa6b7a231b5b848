//! JSON Lines import. Reading the body, committing batches and sending results all overlap.
//!
//! The import is a task of its own, at the writers' priority. It does not wait for the client to
//! read: many clients send everything first.

mod lines;
mod results;

use std::rc::Rc;
use std::time::Instant;

use futures_util::future::join;

use self::lines::{Line, LineSplitter};
use self::results::{Echo, Results};
use super::call::Call;
use super::documents::{action, dirty_values};
use super::error::ApiError;
use super::reply;
use crate::http::{BodyError, RequestBody, Response};
use crate::memory::scaled;
use crate::meters::{Operation, note_request};
use crate::router::{Action, BatchOutcome, CollectionRef, Router};
use crate::runtime::{Permit, Priority, Semaphore, channel, pace, spawn};
use crate::schema::{DirtyValues, DocumentError};

/// How much of one import may be read and not yet committed.
const MAX_BYTES_IN_FLIGHT: usize = 12 << 20;
/// What a batch counts for, at least, so that tiny ones are bounded in number too.
const MIN_BATCH_BYTES: usize = 16 << 10;
/// The same for a line, since even the shortest takes hundreds of bytes once it is parsed.
const MIN_LINE_BYTES: usize = 192;
const MAX_BATCH_LINES: usize = 4096;
/// An update's echo is its whole document, whatever the line's size, so few are under way at once.
const ECHOED_PATCHES_PER_BATCH: usize = 16;

/// A batch that has been sent, and what its result lines are to repeat of each line.
struct SentBatch {
    outcome: BatchOutcome,
    echoes: Vec<Echo>,
    _room: Permit,
}

struct Import {
    router: Rc<Router>,
    route: usize,
    collection: CollectionRef,
    action: Action,
    dirty_values: Option<DirtyValues>,
    return_id: bool,
    return_doc: bool,
    results: Rc<Results>,
}

pub(super) async fn import(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    let (router, collection, params) = (call.router.clone(), call.collection()?, &call.params);
    // Only a hint, but a malformed one is still an error.
    params.number("batch_size")?;
    let results = Rc::new(Results::default());
    let (return_id, return_doc) = (params.flag("return_id"), params.flag("return_doc"));
    let import = Import {
        router,
        route: call.route,
        collection,
        action: action(params)?,
        dirty_values: dirty_values(params)?,
        return_id,
        return_doc,
        results: results.clone(),
    };
    spawn(Priority::Write, results.clone().finish_after(import.run(body)));
    Ok(reply::lines(results.into_body().await?))
}

/// The id of a line that is JSON, but does not fit the schema.
fn id_of_refused(line: &[u8]) -> Option<Box<str>> {
    #[derive(serde::Deserialize)]
    struct Named {
        id: Box<str>,
    }
    serde_json::from_slice::<Named>(line).ok().map(|named| named.id)
}

impl Import {
    async fn run(self, body: RequestBody) -> Result<(), BodyError> {
        let started = Instant::now();
        let (sender, sent) = channel::new_unbounded();
        let report = async {
            while let Some(SentBatch { outcome, echoes, _room }) = sent.recv().await {
                let mut echoes = echoes.into_iter();
                for outcome in outcome.wait().await {
                    self.results.push(outcome, echoes.next().unwrap_or_default());
                    pace().await;
                }
                self.results.flush();
            }
        };
        let (read, ()) = join(self.read(body, sender), report).await;
        note_request(self.route, Operation::Import, started.elapsed());
        read
    }

    /// Each piece of the body becomes a batch. The shards join those that queue up into one commit.
    async fn read(
        &self,
        mut body: RequestBody,
        sender: channel::LocalSender<SentBatch>,
    ) -> Result<(), BodyError> {
        let room = Semaphore::new(scaled(MAX_BYTES_IN_FLIGHT));
        let mut splitter = LineSplitter::default();
        loop {
            // If the body breaks off, its unfinished line is dropped with the splitter.
            let chunk = body.next_chunk().await?;
            let is_last = chunk.is_none();
            let lines = chunk.map_or_else(Vec::new, |chunk| splitter.split(&chunk));
            let lines = if is_last { splitter.finish().into_iter().collect() } else { lines };
            let (per_batch, least_bytes) = match self.action {
                Action::Update | Action::Emplace if self.return_doc => {
                    (ECHOED_PATCHES_PER_BATCH, scaled(MAX_BYTES_IN_FLIGHT) / 2)
                }
                _ => (MAX_BATCH_LINES, MIN_BATCH_BYTES),
            };
            let mut lines = lines.into_iter();
            while lines.len() > 0 {
                self.results.wait_for_room().await;
                let weight = |line: &Line| match line {
                    Line::Text(text) => text.len().max(MIN_LINE_BYTES),
                    Line::TooLong => MIN_LINE_BYTES,
                };
                let bytes: usize = lines.as_slice().iter().take(per_batch).map(weight).sum();
                let _room = room.acquire(bytes.max(least_bytes)).await;
                let (outcome, echoes) = self.send(lines.by_ref().take(per_batch)).await;
                sender.try_send(SentBatch { outcome, echoes, _room }).ok();
            }
            if is_last {
                return Ok(());
            }
        }
    }

    async fn send(&self, lines: impl Iterator<Item = Line>) -> (BatchOutcome, Vec<Echo>) {
        let (mut batch, mut echoes) = (self.router.batch(&self.collection, self.dirty_values), Vec::new());
        if self.return_doc {
            batch.echo_patches();
        }
        for line in lines {
            let mut echo = Echo::default();
            match line {
                Line::TooLong => batch.refuse(DocumentError::TooLarge),
                Line::Text(text) => {
                    echo.line = self.return_doc.then(|| text.clone());
                    let line = self.return_id.then(|| text.clone());
                    let id = batch.add(self.action, text, None).await;
                    echo.id = line.and_then(|line| id.map(Box::from).or_else(|| id_of_refused(&line)));
                }
            }
            if self.return_id || self.return_doc {
                echoes.push(echo);
            }
            pace().await;
        }
        (batch.submit().await, echoes)
    }
}

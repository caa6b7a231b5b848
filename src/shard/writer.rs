//! The write path: queued writes become one commit, one sync, one segment and one view.
//!
//! The segment is built on the core while a side thread syncs the log, and the view is published
//! when both are done. Only then is anything acknowledged.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::ShardError;
use super::by_filter::ByFilter;
use super::part::{Part, View};
use super::recount::Repair;
use super::resolve::{Outcome, Resolution, Sources, Write, resolve};
use crate::index::{Concatenation, DocOrdinal, LiveSegment, Segment, SegmentBuilder, SegmentId, Slot};
use crate::memory::scaled;
use crate::runtime::{Priority, discard, drive, oneshot, pace};
use crate::schema::{Document, Stamp};
use crate::store::{Change, Commit, StoredDocument};

/// Queued batches are joined into one commit until they reach this size.
const MAX_COMMIT_BYTES: usize = 4 << 20;
/// A document is read in one step, so a batch with a larger one is indexed on a side thread.
const MAX_INLINE_DOCUMENT_BYTES: usize = 64 << 10;
/// Writes wait while a part has more segments than this and merges are under way.
const MAX_SEGMENTS: usize = 64;

pub(super) fn commit_bytes() -> usize {
    scaled(MAX_COMMIT_BYTES)
}

fn only_deletes(writes: &[Write]) -> bool {
    writes.iter().all(|write| matches!(write, Write::Delete(_)))
}

pub(super) enum QueuedWrite {
    Batch { writes: Vec<Write>, done: oneshot::Sender<Result<Vec<Outcome>, ShardError>> },
    ByFilter(ByFilter),
    Repair(Repair),
}

impl Part {
    /// Queues writes at once, to be applied in order. They finish even if the future is dropped.
    pub fn write(
        self: &Rc<Self>,
        writes: Vec<Write>,
    ) -> impl Future<Output = Result<Vec<Outcome>, ShardError>> + use<> {
        self.enqueue(|done| QueuedWrite::Batch { writes, done })
    }

    pub(super) fn enqueue<T, F>(
        self: &Rc<Self>,
        write: F,
    ) -> impl Future<Output = Result<T, ShardError>> + use<T, F>
    where
        F: FnOnce(oneshot::Sender<Result<T, ShardError>>) -> QueuedWrite,
    {
        let (done, result) = oneshot::oneshot();
        if let Some(reason) = self.closed.borrow().clone() {
            done.send(Err(reason)).ok();
        } else {
            self.queue.borrow_mut().push_back(write(done));
            if !self.is_writing.replace(true) {
                self.spawn(Priority::Write, Self::drain_queue);
            }
        }
        async { result.await.unwrap_or(Err(ShardError::Stopping)) }
    }

    async fn drain_queue(self: Rc<Self>) {
        loop {
            let next = self.queue.borrow_mut().pop_front();
            match next {
                Some(QueuedWrite::Batch { writes, done }) => self.commit_group(writes, done).await,
                Some(QueuedWrite::ByFilter(write)) => self.commit_by_filter(write).await,
                Some(QueuedWrite::Repair(repair)) => self.repair(repair).await,
                None => return self.is_writing.set(false),
            }
        }
    }

    /// Commits a batch together with those that queued up behind it.
    async fn commit_group(
        self: &Rc<Self>,
        mut writes: Vec<Write>,
        done: oneshot::Sender<Result<Vec<Outcome>, ShardError>>,
    ) {
        if !only_deletes(&writes)
            && let Err(shortage) = self.admit().await
        {
            done.send(Err(shortage)).ok();
            return;
        }
        let has_room = self.has_room();
        let joins = |next: &mut _| matches!(next, QueuedWrite::Batch { writes, .. } if has_room || only_deletes(writes));
        let size = |writes: &[Write]| writes.iter().map(Write::bytes).sum::<usize>();
        let mut bytes = size(&writes);
        let mut callers = vec![(writes.len(), done)];
        while bytes < commit_bytes() {
            let next = self.queue.borrow_mut().pop_front_if(joins);
            let Some(QueuedWrite::Batch { writes: more, done }) = next else { break };
            bytes += size(&more);
            callers.push((more.len(), done));
            writes.extend(more);
        }
        let mut outcomes = self.apply(writes, true).await.map(Vec::into_iter);
        for (count, done) in callers {
            done.send(outcomes.as_mut().map(|all| all.take(count).collect()).map_err(|error| error.clone()))
                .ok();
        }
    }

    /// Applies writes to the index, and to storage too unless they came from there.
    pub(super) async fn apply(
        self: &Rc<Self>,
        writes: Vec<Write>,
        is_new: bool,
    ) -> Result<Vec<Outcome>, ShardError> {
        let count = writes.len();
        let (mut outcomes, mut rest) = self.commit_some(writes, is_new).await?;
        while !rest.is_empty() {
            match self.commit_some(std::mem::take(&mut rest), is_new).await {
                Ok((more, left)) => {
                    outcomes.extend(more);
                    rest = left;
                }
                Err(error) => outcomes.resize_with(count, || Err(Box::new(error.clone().into()))),
            }
        }
        Ok(outcomes)
    }

    /// Makes one commit of the first writes, usually all. Returns their outcomes, and the others.
    async fn commit_some(
        self: &Rc<Self>,
        writes: Vec<Write>,
        is_new: bool,
    ) -> Result<(Vec<Outcome>, Vec<Write>), ShardError> {
        self.changed
            .until(|| self.view().slice.segments().len() <= MAX_SEGMENTS || self.merging.borrow().is_empty())
            .await;
        let _lock = self.view_lock.acquire(1).await;
        let view = self.view();
        let pool = &self.options.write_pool;
        let is_heavy = is_heavy(&view, &writes).await;
        let sources = Sources { view: view.clone(), store: self.store.clone(), collection: self.collection };
        let Resolution { outcomes, added, removed_ids, retired, rest } =
            pool.run_if(is_heavy, async move || resolve(&sources, writes).await).await;
        if added.is_empty() && retired.is_empty() {
            return Ok((outcomes, rest));
        }

        let tail_bytes =
            added.iter().map(|(_, document)| document.source.json.len()).sum::<usize>() + 64 * retired.len();
        let commit = if is_new { Some(self.next_commit(&added, removed_ids).await) } else { None };
        let syncing = commit.map(|commit| {
            let (store, collection) = (self.store.clone(), self.collection);
            self.options.commit_pool.run(move || store.commit(collection, &commit).map(|()| commit))
        });
        let thinned = self.without(view.clone(), retired).await;
        let segment = self.build_segment(view, added).await;
        let mut changes = Vec::new();
        if let Some(syncing) = syncing {
            let commit = syncing.await?;
            self.progress.borrow_mut().advance(&commit);
            self.note_written(&commit);
            changes = commit.changes;
        }

        self.publish(|view| {
            for later in thinned {
                view.slice
                    .segment_mut(later.id)
                    .expect("the view lock keeps merges out")
                    .catch_up_with(later);
            }
            if let Some(segment) = segment {
                view.slice.insert(LiveSegment::new(self.new_segment_id(), segment));
            }
            view.version += 1;
        });
        self.last_write.set(Instant::now());
        self.note_unsaved(tail_bytes, false);
        self.maintain();
        discard(changes).await;
        Ok((outcomes, rest))
    }

    /// Numbers the changes within their slots. They are in key order, which RocksDB inserts fastest.
    async fn next_commit(&self, added: &[(Stamp, Document)], removed_ids: Vec<Box<str>>) -> Commit {
        let change = |id: Box<str>, document| Change { slot: Slot::of(&id), sequence: 0, id, document };
        let put = |(stamp, document): &(Stamp, Document)| {
            change(
                document.source.id.clone(),
                Some(StoredDocument {
                    stamp: *stamp,
                    epoch: document.epoch(),
                    json: Bytes::clone(document.whole()),
                }),
            )
        };
        let mut changes = Vec::with_capacity(added.len() + removed_ids.len());
        for change in added.iter().map(put).chain(removed_ids.into_iter().map(|id| change(id, None))) {
            changes.push(change);
            pace().await;
        }
        changes.sort_unstable_by_key(|change| change.slot);
        pace().await;
        let progress = self.progress.borrow();
        for of_slot in changes.chunk_by_mut(|a, b| a.slot == b.slot) {
            let last = progress.sequences.get(&of_slot[0].slot).copied().unwrap_or(0);
            (last + 1..).zip(of_slot).for_each(|(sequence, change)| change.sequence = sequence);
        }
        let newest_stamp = added.iter().map(|(stamp, _)| *stamp).max().unwrap_or_default();
        Commit { number: progress.commit + 1, newest_stamp, changes }
    }

    /// The segments that hold some of `retired`, with those deleted.
    async fn without(&self, view: Arc<View>, mut retired: Vec<(SegmentId, DocOrdinal)>) -> Vec<LiveSegment> {
        let holder = |view: &View, id| {
            view.slice.segments().iter().position(|live| live.id == id).expect("it has them")
        };
        let is_large = |&(id, doc): &_| {
            view.slice.segments()[holder(&view, id)].segment.stored().extent(doc).len()
                > MAX_INLINE_DOCUMENT_BYTES
        };
        let is_heavy = !retired.is_empty() && (view.is_cold || retired.iter().any(is_large));
        let thin = async move || {
            retired.sort_unstable();
            let mut thinned = Vec::new();
            for own in retired.chunk_by(|a, b| a.0 == b.0) {
                let live = thinned.push_mut(view.slice.segments()[holder(&view, own[0].0)].clone());
                for &(_, doc) in own {
                    live.delete(doc);
                    pace().await;
                }
            }
            thinned
        };
        self.options.write_pool.run_if(is_heavy, thin).await
    }

    async fn build_segment(&self, view: Arc<View>, documents: Vec<(Stamp, Document)>) -> Option<Segment> {
        if documents.is_empty() {
            return None;
        }
        let options = self.options.index;
        let is_heavy =
            documents.iter().any(|(_, document)| document.source.json.len() > MAX_INLINE_DOCUMENT_BYTES);
        let build = async move || {
            let mut builder = SegmentBuilder::new(&view.schema, &documents, options);
            drive(&mut builder, || false).await;
            let segment = open_in_memory(&builder.finish()).await;
            discard(documents).await;
            segment
        };
        Some(self.options.write_pool.run_if(is_heavy, build).await)
    }
}

/// The segment that a builder or a merger has written.
pub(super) async fn open_in_memory(chunks: &[Bytes]) -> Segment {
    let mut whole = Concatenation::new(chunks);
    drive(&mut whole, || false).await;
    Segment::open(whole.finish()).expect("the chunks are a whole segment")
}

/// Whether resolving `writes` could block, or has a step too long for a reactor.
async fn is_heavy(view: &View, writes: &[Write]) -> bool {
    if view.is_cold || writes.iter().any(|write| write.bytes() > MAX_INLINE_DOCUMENT_BYTES) {
        return true;
    }
    let is_large = |(segment, doc): (usize, _)| {
        view.slice.segments()[segment].segment.stored().json_len(doc) > MAX_INLINE_DOCUMENT_BYTES
    };
    for write in writes.iter().filter(|write| write.patch().is_some()) {
        // Hidden values are read from RocksDB.
        if view.schema.hides_values() || view.slice.find(write.id()).is_some_and(is_large) {
            return true;
        }
        pace().await;
    }
    false
}

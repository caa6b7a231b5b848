//! The state of one collection on one shard, and the views that it publishes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Instant, SystemTime};

use foldhash::{HashMap, HashSet};

use super::alteration::Alteration;
use super::writer::QueuedWrite;
use super::{ShardError, ShardOptions};
use crate::index::{SegmentId, Slice};
use crate::runtime::{Notify, Priority, Semaphore, pace, spawn};
use crate::schema::{Epoch, Schema};
use crate::store::{CollectionId, Fingerprint, Progress, SegmentFolder, ShardStore};

/// A part as of one commit. A query pins its view, so what it returns is what it ranked.
#[derive(Clone)]
pub struct View {
    /// The segments, with their deletes and documents.
    pub slice: Slice,
    /// The schema that they were indexed by.
    pub schema: Arc<Schema>,
    /// Changes when the documents do. A merge leaves it alone.
    pub version: u64,
    /// Whether some of the slice is out of memory, so that reading it could block.
    pub is_cold: bool,
}

/// Figures for `/stats`.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct PartStats {
    /// Live documents.
    pub documents: u64,
    /// Deleted or replaced documents that no merge has removed yet.
    pub deleted_documents: u64,
    /// Segments.
    pub segments: usize,
    /// Their size, with their copies of the documents.
    pub index_bytes: u64,
    /// Whether some of that is out of memory.
    pub cold: bool,
    /// Whether no write, merge or checkpoint is under way or due.
    pub settled: bool,
}

impl PartStats {
    /// The figures of this part and another together.
    pub fn plus(self, other: Self) -> Self {
        Self {
            documents: self.documents + other.documents,
            deleted_documents: self.deleted_documents + other.deleted_documents,
            segments: self.segments + other.segments,
            index_bytes: self.index_bytes + other.index_bytes,
            cold: self.cold || other.cold,
            settled: self.settled && other.settled,
        }
    }
}

/// A segment's file, which only a checkpoint makes durable.
#[derive(Clone, Copy, Debug)]
pub(super) struct FileState {
    pub file: Fingerprint,
    pub is_synced: bool,
    /// A file that was changed after this has to be checked.
    pub sound_at: SystemTime,
}

impl FileState {
    /// For a file that has just been written or checked.
    pub fn new(file: Fingerprint, is_synced: bool) -> Self {
        Self { file, is_synced, sound_at: SystemTime::now() }
    }
}

/// What has happened since the last checkpoint.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unsaved {
    pub since: Instant,
    /// What a start would have to index again.
    pub tail_bytes: usize,
    /// Whether a merge has made a file, so that older ones wait to be removed.
    pub has_new_file: bool,
}

/// One collection on one shard.
pub struct Part {
    pub(super) collection: CollectionId,
    pub(super) store: Arc<ShardStore>,
    pub(super) folder: SegmentFolder,
    pub(super) options: ShardOptions,
    view: RefCell<Arc<View>>,
    /// Held by whoever has read the view in order to change it.
    pub(super) view_lock: Semaphore,
    pub(super) progress: RefCell<Progress>,
    pub(super) next_segment: Rc<Cell<u64>>,
    pub(super) files: RefCell<HashMap<SegmentId, FileState>>,
    /// Set from when one of those is found damaged until the index is replaced.
    pub(super) damage: RefCell<Option<ShardError>>,

    pub(super) alteration: RefCell<Option<Rc<Alteration>>>,
    /// The part as it was in recent epochs, each with when that ended.
    pub(super) earlier: RefCell<Vec<(Instant, Rc<Part>)>>,

    pub(super) queue: RefCell<VecDeque<QueuedWrite>>,
    pub(super) is_writing: Cell<bool>,
    pub(super) last_write: Cell<Instant>,
    /// The sources of the merges under way.
    pub(super) merging: RefCell<HashSet<SegmentId>>,
    pub(super) unsaved: Cell<Option<Unsaved>>,
    pub(super) is_checkpointing: Cell<bool>,
    /// After a failure, no merge or checkpoint starts before this.
    pub(super) retry_at: Cell<Instant>,
    /// Whether it has been searched while cold, since residency was last checked.
    pub(super) is_wanted_warm: Cell<bool>,

    /// The tasks that write, merge or checkpoint. `changed` is notified when one ends.
    tasks: Cell<usize>,
    pub(super) changed: Notify,
    /// Why it takes no more work.
    pub(super) closed: RefCell<Option<ShardError>>,
    /// Set with `closed`, for a merge that may be on a side thread.
    pub(super) is_closing: Arc<AtomicBool>,
}

impl Part {
    pub(super) fn new(
        collection: CollectionId,
        schema: Arc<Schema>,
        store: Arc<ShardStore>,
        options: ShardOptions,
        next_segment: Rc<Cell<u64>>,
    ) -> Rc<Self> {
        Rc::new(Self {
            collection,
            folder: store.segment_folder(collection),
            store,
            options,
            view: RefCell::new(Arc::new(View {
                slice: Slice::default(),
                schema,
                version: 0,
                is_cold: false,
            })),
            view_lock: Semaphore::new(1),
            progress: RefCell::default(),
            next_segment,
            files: RefCell::default(),
            damage: RefCell::default(),
            alteration: RefCell::default(),
            earlier: RefCell::default(),
            queue: RefCell::default(),
            is_writing: Cell::new(false),
            last_write: Cell::new(Instant::now()),
            merging: RefCell::default(),
            unsaved: Cell::new(None),
            is_checkpointing: Cell::new(false),
            retry_at: Cell::new(Instant::now()),
            is_wanted_warm: Cell::new(false),
            tasks: Cell::new(0),
            changed: Notify::default(),
            closed: RefCell::new(None),
            is_closing: Arc::default(),
        })
    }

    /// An empty part of the same collection, whose segments never share a name with this one's.
    pub(super) fn sibling(&self, schema: Arc<Schema>) -> Rc<Self> {
        Self::new(
            self.collection,
            schema,
            self.store.clone(),
            self.options.clone(),
            self.next_segment.clone(),
        )
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.view.borrow().schema.epoch()
    }

    /// Takes in the fields that have been detected since its own revision of the schema.
    pub fn adopt(&self, schema: &Arc<Schema>) {
        if schema.extends(&self.view.borrow().schema) {
            self.publish(|view| view.schema = schema.clone());
        }
    }

    /// The collection that it belongs to.
    pub fn collection(&self) -> CollectionId {
        self.collection
    }

    /// The latest view. It holds every write that has been acknowledged.
    pub fn view(&self) -> Arc<View> {
        self.view.borrow().clone()
    }

    /// Publishes the next view. Readers of earlier ones are not affected.
    pub(super) fn publish(&self, change: impl FnOnce(&mut View)) {
        change(Arc::make_mut(&mut self.view.borrow_mut()));
    }

    pub(super) fn new_segment_id(&self) -> SegmentId {
        SegmentId(self.next_segment.replace(self.next_segment.get() + 1))
    }

    pub(super) fn note_unsaved(&self, tail_bytes: usize, has_new_file: bool) {
        let before = self.unsaved.get().unwrap_or(Unsaved {
            since: Instant::now(),
            tail_bytes: 0,
            has_new_file: false,
        });
        self.unsaved.set(Some(Unsaved {
            since: before.since,
            tail_bytes: before.tail_bytes + tail_bytes,
            has_new_file: before.has_new_file || has_new_file,
        }));
    }

    /// Starts a task that `close` will wait for.
    pub(super) fn spawn<F: Future<Output = ()> + 'static>(
        self: &Rc<Self>,
        priority: Priority,
        task: impl FnOnce(Rc<Self>) -> F,
    ) {
        self.tasks.set(self.tasks.get() + 1);
        let (part, task) = (self.clone(), task(self.clone()));
        spawn(priority, async move {
            task.await;
            part.tasks.set(part.tasks.get() - 1);
            part.changed.notify();
            part.maintain();
        });
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.borrow().is_some()
    }

    /// Gives up any alteration, and halts.
    pub(super) async fn close(&self, reason: ShardError) {
        // First, as writes may be waiting for it.
        let discard = self.end_alteration();
        self.halt(reason).await;
        discard.await;
    }

    /// Refuses further work, and waits for what is under way.
    pub(super) async fn halt(&self, reason: ShardError) {
        self.closed.replace(Some(reason));
        self.is_closing.store(true, Ordering::Relaxed);
        self.changed.until(|| self.tasks.get() == 0).await;
    }

    /// Those of `ids` that have no document.
    pub async fn absent(&self, ids: Vec<String>) -> Vec<String> {
        let view = self.view();
        let is_cold = view.is_cold;
        let look_up = async move || {
            let mut absent = Vec::new();
            for id in ids {
                absent.extend(view.slice.find(&id).is_none().then_some(id));
                pace().await;
            }
            absent
        };
        self.options.write_pool.run_if(is_cold, look_up).await
    }

    /// Its current figures.
    pub fn stats(&self) -> PartStats {
        let view = self.view();
        let segments = view.slice.segments();
        PartStats {
            documents: view.slice.live_count(),
            deleted_documents: segments.iter().map(|live| live.deleted().len()).sum(),
            segments: segments.len(),
            index_bytes: segments.iter().map(|live| live.segment.bytes().len() as u64).sum(),
            cold: view.is_cold,
            settled: self.tasks.get() == 0 && !self.has_work_at_rest(),
        }
    }
}

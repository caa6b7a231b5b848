//! One core's share of the data: each collection's slice, its writes, merges and recovery.
//!
//! A [`Part`] is one collection on one shard. It publishes immutable [`View`]s. One task writes to
//! it, others merge and checkpoint it, and any number read whichever view they began with.

mod admission;
mod alteration;
mod backlog;
mod by_filter;
mod checkpoint;
mod damage;
mod figures;
mod maintenance;
mod merge_policy;
mod merging;
mod part;
mod reads;
mod recount;
mod recovery;
mod resolve;
mod verification;
mod writer;

use std::cell::RefCell;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::join_all;

pub use alteration::{Advanced, AlterStep, Destination};
pub use by_filter::Updated;
pub use figures::{PartFigures, PartState};
pub use part::{Part, PartStats, View};
pub use recount::Recount;
pub use resolve::{Outcome, Write, WriteError};
pub use verification::Verdict;

use crate::index::IndexOptions;
use crate::memory::MemoryShortage;
use crate::runtime::SidePool;
use crate::schema::{Epoch, Schema, Stamp};
use crate::store::{CollectionId, ShardStore, StoreError, warm};

/// What every shard is given.
#[derive(Clone, Debug)]
pub struct ShardOptions {
    /// How segments are written.
    pub index: IndexOptions,
    /// A part is checkpointed once this much was written since the last time. It is the most that
    /// a start after a crash has to index again.
    pub max_tail_bytes: usize,
    /// For log syncs, which writers wait for.
    pub commit_pool: SidePool,
    /// For segment files and other slow storage work.
    pub file_pool: SidePool,
    /// For computing that may fault pages in, or that cannot be cut into short steps.
    pub compute_pool: SidePool,
    /// The same for writers, so that neither they nor searches wait for the other.
    pub write_pool: SidePool,
    /// Takes each collection whose index is damaged, and that index's epoch. If it is full, they are sent again.
    pub damaged: crossbeam_channel::Sender<(CollectionId, Epoch)>,
}

/// Why a shard cannot serve a collection.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ShardError {
    /// It was dropped while the request was under way.
    #[error("The collection has been dropped.")]
    Dropped,
    /// The request was planned for fields that the collection no longer has.
    #[error("The collection's schema changed while the request was under way. Send it again.")]
    SchemaChanged,
    /// Reading or writing failed.
    #[error("Storage failed: {0}.")]
    Storage(Arc<StoreError>),
    /// The memory budget is used up.
    #[error(transparent)]
    Memory(#[from] MemoryShortage),
    /// Its index is damaged, in the way that this says.
    #[error("The collection's index is being rebuilt, since {0}. No document is lost. Try again shortly.")]
    Rebuilding(Arc<str>),
    /// Loading it panicked.
    #[error("The collection could not be loaded. The server's log has the cause.")]
    Unloadable,
    /// The server is shutting down.
    #[error("The server is stopping.")]
    Stopping,
}

impl From<StoreError> for ShardError {
    fn from(error: StoreError) -> Self {
        Self::Storage(Arc::new(error))
    }
}

/// One RocksDB instance, and the parts that it stores.
pub struct Shard {
    store: Arc<ShardStore>,
    options: ShardOptions,
    /// A part that could not be recovered stays as its error, and keeps no other offline.
    parts: RefCell<HashMap<CollectionId, Result<Rc<Part>, ShardError>>>,
}

impl Shard {
    /// A shard with no part open yet.
    pub fn new(store: Arc<ShardStore>, options: ShardOptions) -> Rc<Self> {
        let shard = Rc::new(Self { store, options, parts: RefCell::default() });
        maintenance::start(&shard);
        shard
    }

    fn new_part(&self, collection: CollectionId, schema: Arc<Schema>) -> Rc<Part> {
        Part::new(collection, schema, self.store.clone(), self.options.clone(), Rc::default())
    }

    /// Adds the empty part of a new collection, or has a known one take in detected fields.
    pub fn adopt(&self, collection: CollectionId, schema: &Arc<Schema>) {
        let mut parts = self.parts.borrow_mut();
        if let Ok(part) =
            parts.entry(collection).or_insert_with(|| Ok(self.new_part(collection, schema.clone())))
        {
            part.adopt(schema);
        }
    }

    /// Loads a stored collection's part. Returns the newest stamp in it.
    pub async fn recover(&self, collection: CollectionId, schema: Arc<Schema>) -> Stamp {
        let part = self.new_part(collection, schema.clone());
        // A record that panics the indexer would otherwise end every start.
        let recovered =
            AssertUnwindSafe(part.recover()).catch_unwind().await.unwrap_or(Err(ShardError::Unloadable));
        if let Err(error) = &recovered {
            tracing::error!(collection = schema.name(), %error, "the collection is unavailable");
            part.halt(error.clone()).await;
        }
        self.parts.borrow_mut().insert(collection, recovered.as_ref().map(|_| part).map_err(Clone::clone));
        recovered.unwrap_or_default()
    }

    /// Reads in the busiest parts of every index, which checking the files may have pushed out again.
    pub async fn warm(&self) {
        let mut segments = Vec::new();
        for part in self.parts() {
            segments.extend(part.view().slice.segments().iter().map(|live| live.segment.clone()));
        }
        self.options.file_pool.run(move || segments.iter().for_each(|segment| warm(segment))).await;
    }

    /// Removes a collection's part and its data, if it has any here.
    pub async fn purge(&self, collection: CollectionId) -> Result<(), ShardError> {
        let removed = self.parts.borrow_mut().remove(&collection);
        if let Some(Ok(part)) = removed {
            part.close(ShardError::Dropped).await;
        }
        let store = self.store.clone();
        self.options.file_pool.run(move || store.purge(collection)).await?;
        // Nobody waits for the space.
        let store = Arc::downgrade(&self.store);
        drop(self.options.file_pool.run(move || store.upgrade().map(|store| store.reclaim(collection))));
        Ok(())
    }

    /// A collection's part.
    pub fn part(&self, collection: CollectionId) -> Result<Rc<Part>, ShardError> {
        self.parts.borrow().get(&collection).cloned().unwrap_or(Err(ShardError::Dropped))
    }

    /// The parts that are open.
    pub fn parts(&self) -> Vec<Rc<Part>> {
        self.parts.borrow().values().flatten().cloned().collect()
    }

    /// Finishes the writes under way, abandons merges, and saves every index.
    pub async fn stop(&self) -> Result<(), ShardError> {
        let stop = async |part: Rc<Part>| {
            part.close(ShardError::Stopping).await;
            part.checkpoint().await
        };
        let saved: Result<(), StoreError> =
            join_all(self.parts().into_iter().map(stop)).await.into_iter().collect();
        let store = self.store.clone();
        Ok(self.options.commit_pool.run(move || store.close()).await.and(saved)?)
    }
}

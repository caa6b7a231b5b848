//! The router on every core: sends each request to the shards that it concerns, and merges replies.
//!
//! Any core can serve any request. The catalog is the one thing with an owner, core 0, and the
//! others hold immutable copies of it.

mod alter;
mod analytics;
mod batch;
mod catalog;
mod clock;
mod editing;
mod error;
mod freshness;
mod limits;
mod messages;
mod metrics;
mod node;
mod owner;
mod placement;
mod reads;
mod references;
mod registry;
mod search;
mod serving;
mod statistics_cache;
#[cfg(test)]
mod tests;
mod upkeep;
mod writes;

use std::cell::RefCell;
use std::rc::Rc;

pub use alter::ChangeProgress;
pub use analytics::{AnalyticsRule, Deed, Event, EventType, Ledger, Query, ReportOrder, RuleKind, Settling};
pub use batch::{Action, BatchOutcome, WriteBatch};
pub use catalog::{Collection, CollectionRef};
pub use clock::{MAX_CORES, unix_seconds, unix_time};
pub use error::RouterError;
pub use freshness::Freshness;
pub use metrics::{CoreStats, NamedPart};
pub use node::{CoreSeed, NodeOptions, OpenError, open_node};
pub use reads::{DocumentWalk, Documents};
pub use registry::{Alias, Preset, Registry, Shelf, Shelved};
pub use search::{
    Count, CurationRequest, FoundDocument, Row, SHOWING_TIME, SearchResults, Stage, Suggestion,
};

use self::analytics::Seen;
use self::catalog::{CatalogOwner, LocalCatalog};
use self::clock::Clock;
use self::messages::{Reply, Request, ShardRequest};
use self::node::Node;
use self::placement::ShardId;
use self::statistics_cache::StatisticsCache;
use crate::access::Buckets;
pub use crate::backup::BackupError;
use crate::runtime::{CoreId, Mesh, Pending, Semaphore};
use crate::schema::DocumentReader;
pub use crate::search::{Facet, Highlighter, Marked, Snippet, SnippetOptions, TierInfo};
use crate::shard::Shard;
pub use crate::shard::{Outcome, PartFigures, PartState, Recount, ShardError, Updated, Verdict, WriteError};
pub use crate::store::{DiskSpace, StorageFigures, StoreError};
use crate::text::Tokenizer;

/// One core's way to all of the data.
pub struct Router {
    node: Node,
    mesh: Rc<Mesh<Request, Reply>>,
    /// The shards that this core owns.
    shards: Vec<(ShardId, Rc<Shard>)>,
    catalog: RefCell<LocalCatalog>,
    /// Present on core 0.
    owner: Option<CatalogOwner>,
    clock: Clock,
    reader: RefCell<DocumentReader>,
    tokenizer: RefCell<Tokenizer>,
    statistics: RefCell<StatisticsCache>,
    /// The bytes that this core's writers may have on their way to shards.
    write_room: Semaphore,
    /// The rate limits that this core keeps.
    buckets: RefCell<Buckets>,
    seen: RefCell<Seen>,
    ledger_turn: Semaphore,
    /// Held during a compaction or a recount, each of which keeps side threads for long.
    chore_turn: Semaphore,
    cpu: Option<usize>,
}

impl Router {
    /// Whether every core has recovered its data. Until then, nothing else may be called.
    pub fn is_ready(&self) -> bool {
        self.node.is_ready()
    }

    /// With fewer cores than shards, a core owns several.
    fn core_of(&self, shard: ShardId) -> CoreId {
        CoreId(usize::from(shard.0) % self.mesh.core_count())
    }

    async fn send(
        &self,
        shard: ShardId,
        collection: &Collection,
        request: ShardRequest,
    ) -> Pending<Request, Reply> {
        self.mesh
            .send(
                self.core_of(shard),
                request.lane(),
                Request::Shard {
                    shard,
                    collection: collection.id,
                    epoch: collection.schema.epoch(),
                    request,
                },
            )
            .await
    }

    /// Asks each of the collection's shards, by its place among them, and returns the replies in
    /// that order. Other cores are asked first, so that they work while this one does.
    async fn fan_out(
        &self,
        collection: &Collection,
        mut request: impl FnMut(usize) -> ShardRequest,
    ) -> Result<Vec<Reply>, RouterError> {
        let shards = collection.placement.shards();
        let mut pending: smallvec::SmallVec<[_; 8]> = shards.iter().map(|_| None).collect();
        for is_local in [false, true] {
            for (at, &shard) in shards.iter().enumerate() {
                if (self.core_of(shard) == self.mesh.core()) == is_local {
                    pending[at] = Some(self.send(shard, collection, request(at)).await);
                }
            }
        }
        let mut replies = Vec::with_capacity(pending.len());
        for pending in pending.into_iter().flatten() {
            replies.push(Reply::checked(pending.await)?);
        }
        Ok(replies)
    }

    async fn ask(&self, core: CoreId, request: Request) -> Result<Reply, RouterError> {
        Reply::checked(self.mesh.send(core, request.lane(), request).await.await)
    }

    /// Asks every core, and returns the replies in their order.
    async fn broadcast(&self, request: impl Fn() -> Request) -> Result<Vec<Reply>, RouterError> {
        let mut pending = Vec::new();
        for core in (0..self.mesh.core_count()).map(CoreId) {
            let request = request();
            pending.push(self.mesh.send(core, request.lane(), request).await);
        }
        futures_util::future::join_all(pending).await.into_iter().map(Reply::checked).collect()
    }
}

//! Gathers the figures of every core and shard, and runs the chores that an operator can ask for.

use std::sync::Weak;
use std::time::Duration;

use super::Router;
use super::catalog::Collection;
use super::error::RouterError;
use super::messages::{Reply, Request, ShardRequest, expect_reply};
use crate::meters::{self, Reading};
use crate::runtime::{CoreId, SidePool, pace};
use crate::shard::{PartFigures, Recount, ShardError, ShardOptions};
use crate::simd::SimdLevel;
use crate::store::{DiskSpace, ShardStore, StorageFigures, StoreError};

/// One part of a collection.
#[derive(Debug)]
pub struct NamedPart {
    /// The collection's name.
    pub collection: String,
    /// The shard that holds it.
    pub shard: u16,
    /// Its state and size.
    pub figures: PartFigures,
}

/// A copy of one core's figures.
#[derive(Debug)]
pub struct CoreStats {
    /// Which core it is.
    pub core: CoreId,
    /// The CPU that it is pinned to.
    pub cpu: Option<usize>,
    /// The shards that it owns.
    pub shards: Vec<u16>,
    /// What it has counted and timed.
    pub meters: Reading,
    /// Its requests to any core that await a reply, those for these figures included.
    pub in_flight: usize,
    /// Each part that it holds.
    pub parts: Vec<NamedPart>,
}

impl Router {
    /// Every core's figures, each with up to `connections` of its connections described.
    pub async fn stats(&self, connections: usize) -> Result<Vec<CoreStats>, RouterError> {
        let replies = self.broadcast(|| Request::Stats { connections }).await?;
        replies.into_iter().map(|reply| Ok(expect_reply!(reply, Reply::Stats(stats) => *stats))).collect()
    }

    /// How long the server has been running.
    pub fn uptime(&self) -> Duration {
        self.node.time.uptime()
    }

    /// The instruction set that kernels use.
    pub fn simd(&self) -> SimdLevel {
        self.node.shard_options.index.simd
    }

    /// Each pool of side threads, and the jobs that wait for it.
    pub fn side_queues(&self) -> [(&'static str, usize); 4] {
        let queued = |pool: fn(&ShardOptions) -> &SidePool| {
            self.node.all_options.iter().map(|own| pool(own).queued()).sum()
        };
        [
            ("commit", queued(|own| &own.commit_pool)),
            ("file", queued(|own| &own.file_pool)),
            ("compute", queued(|own| &own.compute_pool)),
            ("write", queued(|own| &own.write_pool)),
        ]
    }

    pub(super) async fn own_stats(&self, connections: usize) -> CoreStats {
        let mut parts = Vec::new();
        for collection in self.collections() {
            for (id, shard) in &self.shards {
                let collection_name = || collection.schema.name().to_owned();
                let named = |figures| NamedPart { collection: collection_name(), shard: id.0, figures };
                parts.extend(shard.figures(collection.id).map(named));
            }
            pace().await;
        }
        CoreStats {
            core: self.mesh.core(),
            cpu: self.cpu,
            shards: self.shards.iter().map(|(id, _)| id.0).collect(),
            meters: meters::read(connections),
            in_flight: self.mesh.in_flight(),
            parts,
        }
    }

    /// Runs `job` on a side thread for each shard in turn, so that it never takes many threads.
    pub(super) async fn on_stores<T: Send + 'static>(
        &self,
        stores: &[Weak<ShardStore>],
        job: fn(&ShardStore) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, RouterError> {
        let stores = stores.to_vec();
        let run = move |store: &Weak<ShardStore>| Ok(job(&*store.upgrade().ok_or(ShardError::Stopping)?)?);
        let each = move || stores.iter().map(run).collect::<Result<_, ShardError>>();
        Ok(self.node.shard_options.file_pool.run(each).await?)
    }

    /// The storage figures of every shard, in their order.
    pub async fn storage(&self) -> Result<Vec<StorageFigures>, RouterError> {
        self.on_stores(&self.node.stores, ShardStore::figures).await
    }

    /// The room on the data's file system.
    pub async fn disk_space(&self) -> Result<DiskSpace, RouterError> {
        self.on_stores(&self.node.stores[..1], |store| store.disk().space())
            .await?
            .pop()
            .ok_or(RouterError::NoAnswer)
    }

    /// Compacts every shard's RocksDB, and returns when that is done.
    pub async fn compact(&self) -> Result<(), RouterError> {
        let _turn = self.chore_turn.acquire(1).await;
        self.on_stores(&self.node.stores, ShardStore::compact).await.map(drop)
    }

    /// Compares a collection's index with its stored documents, and mends the index.
    pub async fn recount(&self, collection: &Collection) -> Result<Recount, RouterError> {
        let _turn = self.chore_turn.acquire(1).await;
        let replies = self.fan_out(collection, |_| ShardRequest::Recount).await?;
        let add = |sum, reply| Ok(sum + expect_reply!(reply, Reply::Recounted(recount) => recount));
        replies.into_iter().try_fold(Recount::default(), add)
    }
}

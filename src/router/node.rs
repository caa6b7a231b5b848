//! Starting and stopping: opens the data, gives each core its share, and recovers it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use futures_util::StreamExt;

use super::Router;
use super::analytics::{Keeper, Ledger};
use super::catalog::{Catalog, CatalogOwner, Collection, LocalCatalog};
use super::clock::{Clock, TimeBase};
use super::messages::{Reply, Request};
use super::placement::ShardId;
use super::registry::Registry;
use crate::backup::Place;
use crate::host::{Layout, Neighbourhood};
use crate::index::IndexOptions;
use crate::memory::scaled;
use crate::runtime::{
    Mesh, MeshLinks, Notify, Priority, Semaphore, SidePool, StartError, spawn, start_with_share,
};
use crate::schema::{Epoch, SchemaError};
use crate::shard::{Shard, ShardError, ShardOptions};
use crate::simd::SimdLevel;
use crate::store::{CollectionId, DataDirectory, Drawer, ShardStore, StoreError};
use crate::text::Tokenizer;

/// A core's requests in flight on one lane, to all cores together.
const MAX_REQUESTS_IN_FLIGHT: usize = 2048;
const MIN_REQUESTS_PER_PEER: usize = 32;
/// The documents that one core may have on their way to shards.
const MAX_WRITE_BYTES_IN_FLIGHT: usize = 64 << 20;
const MAX_TAIL_BYTES: usize = 32 << 20;
const MAX_DAMAGE_REPORTS: usize = 16;
/// The parts that one core recovers side by side.
const RECOVERING_PARTS: usize = 4;

/// How a node is to run.
#[derive(Clone, Debug)]
pub struct NodeOptions {
    /// The instruction set for kernels.
    pub simd: SimdLevel,
    /// See [`ShardOptions::max_tail_bytes`]. By default it follows the memory budget.
    pub max_tail_bytes: Option<usize>,
    /// The free space under which writes are refused, if not the usual.
    pub min_free_disk_bytes: Option<u64>,
    /// Where snapshots may be put.
    pub snapshot_root: Option<Place>,
}

/// Why the data could not be opened.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum OpenError {
    #[error("the catalog holds a collection that this build cannot use; upgrade Shrike: {0}")]
    Schema(#[from] SchemaError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Start(#[from] StartError),
}

/// A core's handles on what it shares with others. After the start none of it changes.
pub(super) struct Node {
    /// With the side threads of this core's NUMA node.
    pub shard_options: ShardOptions,
    /// Those of every NUMA node.
    pub all_options: Arc<[ShardOptions]>,
    pub time: Arc<TimeBase>,
    recovering_cores: Arc<AtomicUsize>,
    pub stores: Vec<Weak<ShardStore>>,
    pub snapshot_root: Option<Place>,
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.recovering_cores.load(Ordering::Acquire) == 0
    }
}

/// One core's share of a node, to be sent to its thread.
pub struct CoreSeed {
    node: Node,
    links: MeshLinks<Request, Reply>,
    stores: Vec<(ShardId, Arc<ShardStore>)>,
    catalog: Catalog,
    /// Collections whose drop or copy was interrupted.
    dropped: Vec<CollectionId>,
    next_id: CollectionId,
    /// Core 0 has these.
    owned: Option<(Ledger, crossbeam_channel::Receiver<(CollectionId, Epoch)>)>,
}

/// Opens every shard and the catalog, for 1 to [`MAX_CORES`](super::MAX_CORES) cores. RocksDB's threads
/// keep to the caller's CPUs.
pub fn open_node(
    directory: &DataDirectory,
    options: NodeOptions,
    layout: &Layout,
) -> Result<Vec<CoreSeed>, OpenError> {
    let NodeOptions { simd, max_tail_bytes, min_free_disk_bytes, snapshot_root } = options;
    let (max_tail_bytes, cores) = (max_tail_bytes.unwrap_or(scaled(MAX_TAIL_BYTES)), layout.core_cpus.len());
    let stores = start_with_share(Priority::Maintain, || directory.open_shards(cores, min_free_disk_bytes))?;
    let stores: Vec<_> = stores.into_iter().map(Arc::new).collect();
    let stored = stores[0].catalog()?;
    let (dropped, live): (Vec<_>, Vec<_>) = stored.records.into_iter().partition(|record| record.is_dropped);
    let collection = |record| Collection::from_record(record, &stored.dictionaries).map(Arc::new);
    let collections = live.into_iter().map(collection).collect::<Result<_, _>>()?;
    let (mut registry, mut ledger) = (Registry::default(), Ledger::default());
    stores[0].read_records(Drawer::Registry, |path, json| registry.load(path, json))?;
    stores[0].read_records(Drawer::Analytics, |path, json| ledger.load(path, json))?;
    let catalog = Catalog { collections, dictionaries: Arc::new(stored.dictionaries), registry };
    let (report_damage, damaged) = crossbeam_channel::bounded(MAX_DAMAGE_REPORTS);
    let mut owned = Some((ledger, damaged));

    let start_pools = |own_cores: usize| {
        let shards = (stores.len() * own_cores).div_ceil(cores);
        Ok::<_, StartError>(ShardOptions {
            index: IndexOptions::new(simd),
            max_tail_bytes,
            commit_pool: SidePool::new("commit", Priority::Write, 2 * shards + 2)?,
            file_pool: SidePool::new("file", Priority::Maintain, 2 * shards + 2)?,
            compute_pool: SidePool::new("compute", Priority::Serve, 8 * own_cores)?,
            write_pool: SidePool::new("write", Priority::Write, 2 * own_cores)?,
            damaged: report_damage.clone(),
        })
    };
    let near = |own: &Neighbourhood| own.side_cpus.confining(|| start_pools(own.cores.len()));
    let all_options: Arc<[_]> = layout.neighbourhoods.iter().map(near).collect::<Result<_, _>>()?;
    let (time, recovering_cores) = (Arc::new(TimeBase::new()), Arc::new(AtomicUsize::new(cores)));
    let node = |core| Node {
        shard_options: all_options[layout.neighbourhood_of(core)].clone(),
        all_options: all_options.clone(),
        time: time.clone(),
        recovering_cores: recovering_cores.clone(),
        stores: stores.iter().map(Arc::downgrade).collect(),
        snapshot_root: snapshot_root.clone(),
    };
    let links = MeshLinks::full(cores, (MAX_REQUESTS_IN_FLIGHT / cores).max(MIN_REQUESTS_PER_PEER));
    let seed = |(core, links)| CoreSeed {
        node: node(core),
        links,
        stores: (0..).map(ShardId).zip(stores.iter().cloned()).skip(core).step_by(cores).collect(),
        catalog: catalog.clone(),
        dropped: dropped.iter().map(|record| record.id).collect(),
        next_id: stored.next_id,
        owned: owned.take(),
    };
    Ok(links.into_iter().enumerate().map(seed).collect())
}

impl CoreSeed {
    /// Joins the mesh, on the core's own thread. The future that it returns recovers the core's data.
    pub async fn start(self, cpu: Option<usize>) -> (Rc<Router>, impl Future<Output = ()>) {
        let Self { node, links, stores, catalog, dropped, next_id, owned } = self;
        let mesh = Mesh::connect(links).await;
        let owner = owned.map(|(ledger, damaged)| CatalogOwner {
            damaged,
            unfinished_drops: RefCell::default(),
            analytics: Keeper::new(ledger),
            store: stores[0].1.clone(),
            catalog: RefCell::new(catalog.clone()),
            next_id: Cell::new(next_id),
            turn: Semaphore::new(1),
            changes: RefCell::default(),
            change_ended: Notify::default(),
        });
        let router = Rc::new(Router {
            shards: stores
                .into_iter()
                .map(|(id, store)| (id, Shard::new(store, node.shard_options.clone())))
                .collect(),
            catalog: RefCell::new(LocalCatalog::new(&catalog, 0)),
            owner,
            clock: Clock::new(mesh.core()),
            reader: RefCell::default(),
            tokenizer: RefCell::new(Tokenizer::new(node.shard_options.index.simd)),
            statistics: RefCell::default(),
            write_room: Semaphore::new(scaled(MAX_WRITE_BYTES_IN_FLIGHT)),
            buckets: RefCell::default(),
            seen: RefCell::default(),
            ledger_turn: Semaphore::new(1),
            chore_turn: Semaphore::new(1),
            cpu,
            node,
            mesh,
        });
        let handler = Rc::downgrade(&router);
        router.mesh.serve(move |request, responder| {
            if let Some(router) = handler.upgrade() {
                router.handle(request, responder);
            }
        });
        (router.clone(), router.recover(catalog, dropped))
    }
}

impl Router {
    /// Whether every shard has a working log, and room on its disk.
    pub fn takes_writes(&self) -> bool {
        self.node.stores.iter().filter_map(Weak::upgrade).all(|store| store.check_writable().is_ok())
    }

    async fn recover(self: Rc<Self>, catalog: Catalog, dropped: Vec<CollectionId>) {
        let parts = catalog.collections.iter().flat_map(|collection| {
            let shards = self.shards.iter().filter(|(id, _)| collection.placement.shards().contains(id));
            shards.map(|(_, shard)| shard.recover(collection.id, collection.schema.clone()))
        });
        let mut recovering = futures_util::stream::iter(parts).buffer_unordered(RECOVERING_PARTS);
        while let Some(newest) = recovering.next().await {
            self.node.time.resume_after(newest);
        }
        for (_, shard) in &self.shards {
            shard.warm().await;
        }
        for collection in dropped {
            self.finish_drop(collection).await;
        }
        self.node.recovering_cores.fetch_sub(1, Ordering::AcqRel);
        if self.owner.is_some() {
            spawn(Priority::Maintain, self.clone().keep_house());
            spawn(Priority::Maintain, self.clone().make_repairs());
        }
    }

    /// Saves this core's indexes and closes its shards. Call it once no core has requests left.
    pub async fn stop(&self) -> Result<(), ShardError> {
        futures_util::future::join_all(self.shards.iter().map(|(_, shard)| shard.stop()))
            .await
            .into_iter()
            .collect()
    }
}

//! The collections. Core 0 changes the catalog, one change at a time, and every core has the new
//! one before the change is acknowledged.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;

use super::Router;
use super::error::RouterError;
use super::messages::{Reply, Request, ShardRequest, expect_reply};
use super::placement::Placement;
use crate::runtime::{CoreId, Semaphore};
use crate::schema::{Schema, SchemaError};
use crate::shard::ShardError;
use crate::store::{CatalogRecord, CollectionId, ShardStore};

/// A collection's description. Immutable, and shared by every core.
#[derive(Debug)]
pub struct Collection {
    pub(super) id: CollectionId,
    /// Its fields.
    pub schema: Arc<Schema>,
    /// Unix seconds.
    pub created_at: u64,
    pub(super) placement: Placement,
}

impl Collection {
    pub(super) fn from_record(record: CatalogRecord) -> Result<Self, SchemaError> {
        let schema = Arc::new(Schema::new(record.definition)?);
        Ok(Self {
            id: record.id,
            schema,
            created_at: record.created_at,
            placement: Placement::new(&record.placement),
        })
    }

    fn record(&self, is_dropped: bool) -> CatalogRecord {
        let definition = self.schema.definition().clone();
        CatalogRecord {
            id: self.id,
            definition,
            created_at: self.created_at,
            placement: self.placement.runs(),
            is_dropped,
        }
    }
}

/// Every collection, oldest first.
pub(super) type Catalog = Vec<Arc<Collection>>;

/// A core's handle on a collection. Requests clone this, and so never touch the count that all
/// cores share.
#[derive(Clone, Debug)]
#[allow(clippy::redundant_allocation, reason = "the outer count is this core's own")]
pub struct CollectionRef(Rc<Arc<Collection>>);

impl Deref for CollectionRef {
    type Target = Collection;

    fn deref(&self) -> &Collection {
        &self.0
    }
}

/// One core's copy of the catalog.
#[derive(Default)]
pub(super) struct LocalCatalog {
    by_name: HashMap<String, CollectionRef>,
}

impl LocalCatalog {
    pub fn new(catalog: &Catalog) -> Self {
        let entry = |collection: &Arc<Collection>| {
            (collection.schema.name().to_owned(), CollectionRef(Rc::new(collection.clone())))
        };
        Self { by_name: catalog.iter().map(entry).collect() }
    }
}

/// What core 0 needs to change the catalog.
pub(super) struct CatalogOwner {
    pub store: Arc<ShardStore>,
    pub catalog: RefCell<Catalog>,
    pub next_id: Cell<CollectionId>,
    pub turn: Semaphore,
}

impl Router {
    /// The collection with this name.
    pub fn collection(&self, name: &str) -> Result<CollectionRef, RouterError> {
        self.catalog
            .borrow()
            .by_name
            .get(name)
            .cloned()
            .ok_or_else(|| RouterError::NoCollection(name.to_owned()))
    }

    /// Every collection, newest first.
    pub fn collections(&self) -> Vec<CollectionRef> {
        let mut all: Vec<_> = self.catalog.borrow().by_name.values().cloned().collect();
        all.sort_unstable_by_key(|collection| std::cmp::Reverse(collection.id));
        all
    }

    /// The number of documents in a collection.
    pub async fn count(&self, collection: &Collection) -> Result<u64, RouterError> {
        let replies = self.fan_out(collection, |_| ShardRequest::Count).await?;
        replies.into_iter().map(|reply| Ok(expect_reply!(reply, Reply::Count(count) => count))).sum()
    }

    /// Adds a collection, spread over one shard for each core.
    pub async fn create_collection(&self, schema: Schema) -> Result<Arc<Collection>, RouterError> {
        self.ask_owner(Request::CreateCollection(Arc::new(schema))).await
    }

    /// Removes a collection and its documents.
    pub async fn drop_collection(&self, name: &str) -> Result<Arc<Collection>, RouterError> {
        self.ask_owner(Request::DropCollection(name.to_owned())).await
    }

    async fn ask_owner(&self, request: Request) -> Result<Arc<Collection>, RouterError> {
        let reply = Reply::checked(self.mesh.send(CoreId(0), request.lane(), request).await.await)?;
        Ok(expect_reply!(reply, Reply::Collection(collection) => collection))
    }

    pub(super) async fn create_as_owner(&self, schema: Arc<Schema>) -> Result<Arc<Collection>, RouterError> {
        let owner = self.owner.as_ref().ok_or(RouterError::NoAnswer)?;
        let _turn = owner.turn.acquire(1).await;
        if self.collection(schema.name()).is_ok() {
            return Err(RouterError::CollectionExists(schema.name().to_owned()));
        }
        let collection = Arc::new(Collection {
            id: owner.next_id.replace(CollectionId(owner.next_id.get().0 + 1)),
            schema,
            created_at: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            placement: Placement::new(&Placement::even_runs(self.mesh.core_count())),
        });
        self.save_record(owner, collection.record(false)).await?;
        owner.catalog.borrow_mut().push(collection.clone());
        self.share_catalog(owner).await?;
        Ok(collection)
    }

    pub(super) async fn drop_as_owner(&self, name: &str) -> Result<Arc<Collection>, RouterError> {
        let owner = self.owner.as_ref().ok_or(RouterError::NoAnswer)?;
        let _turn = owner.turn.acquire(1).await;
        let collection = Arc::clone(&self.collection(name)?.0);
        self.save_record(owner, collection.record(true)).await?;
        owner.catalog.borrow_mut().retain(|other| other.id != collection.id);
        self.share_catalog(owner).await?;
        self.finish_drop(collection.id).await;
        Ok(collection)
    }

    /// Removes the data of a collection that is marked as dropped, then the mark. If that fails
    /// the collection is gone all the same, and the next start tries again.
    pub(super) async fn finish_drop(&self, id: CollectionId) {
        let Some(store) = self.owner.as_ref().map(|owner| owner.store.clone()) else { return };
        let finish = async {
            self.broadcast(|| Request::Purge(id)).await?;
            let forgotten = self.node.shard_options.commit_pool.run(move || store.remove_catalog_record(id));
            Ok::<(), RouterError>(forgotten.await.map_err(ShardError::from)?)
        };
        if let Err(error) = finish.await {
            tracing::error!(%error, "a dropped collection's data could not be removed");
        }
    }

    async fn save_record(&self, owner: &CatalogOwner, record: CatalogRecord) -> Result<(), ShardError> {
        let (store, next_id) = (owner.store.clone(), owner.next_id.get());
        Ok(self
            .node
            .shard_options
            .commit_pool
            .run(move || store.save_catalog_record(&record, next_id))
            .await?)
    }

    async fn share_catalog(&self, owner: &CatalogOwner) -> Result<(), RouterError> {
        let catalog = Arc::new(owner.catalog.borrow().clone());
        self.broadcast(|| Request::Install(catalog.clone())).await.map(drop)
    }

    pub(super) fn install(&self, catalog: &Catalog) {
        let previous = self.catalog.replace(LocalCatalog::new(catalog));
        let is_known = |collection: &Collection| {
            previous.by_name.get(collection.schema.name()).is_some_and(|known| known.id == collection.id)
        };
        for collection in catalog.iter().filter(|collection| !is_known(collection)) {
            for (_, shard) in self.shards.iter().filter(|(id, _)| collection.placement.shards().contains(id))
            {
                shard.create(collection.id, collection.schema.clone());
            }
        }
    }

    pub(super) async fn purge(&self, collection: CollectionId) -> Result<(), ShardError> {
        self.statistics.borrow_mut().forget(collection);
        for (_, shard) in &self.shards {
            shard.purge(collection).await?;
        }
        Ok(())
    }
}

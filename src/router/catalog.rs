//! The collections and stemming dictionaries, as every core knows them.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::Router;
use super::alter::ChangeProgress;
use super::error::RouterError;
use super::messages::{Reply, ShardRequest, expect_reply};
use super::placement::Placement;
use crate::runtime::{Notify, Semaphore};
use crate::schema::{Dictionaries, Dictionary, Schema, SchemaError};
use crate::shard::ShardError;
use crate::store::{CatalogRecord, CollectionId, ShardStore};

/// A collection's description. Immutable, and shared by every core.
#[derive(Clone, Debug)]
pub struct Collection {
    pub(super) id: CollectionId,
    /// Its fields.
    pub schema: Arc<Schema>,
    /// Unix seconds.
    pub created_at: u64,
    pub(super) placement: Placement,
}

impl Collection {
    pub(super) fn from_record(
        record: CatalogRecord,
        dictionaries: &Dictionaries,
    ) -> Result<Self, SchemaError> {
        Ok(Self {
            id: record.id,
            schema: Arc::new(Schema::from_record(record.schema, dictionaries)?),
            created_at: record.created_at,
            placement: Placement::new(&record.placement),
        })
    }

    pub(super) fn record(&self, is_dropped: bool) -> CatalogRecord {
        CatalogRecord {
            id: self.id,
            schema: self.schema.record(),
            created_at: self.created_at,
            placement: self.placement.runs(),
            is_dropped,
        }
    }

    pub(super) fn with_schema(&self, schema: Arc<Schema>) -> Self {
        Self { schema, ..self.clone() }
    }
}

/// All that core 0 hands to the others.
#[derive(Clone)]
pub(super) struct Catalog {
    pub collections: Vec<Arc<Collection>>,
    pub dictionaries: Arc<Dictionaries>,
}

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
pub(super) struct LocalCatalog {
    by_name: HashMap<String, CollectionRef>,
    dictionaries: Arc<Dictionaries>,
    has_references: bool,
}

impl LocalCatalog {
    pub fn new(catalog: &Catalog) -> Self {
        let entry = |collection: &Arc<Collection>| {
            (collection.schema.name().to_owned(), CollectionRef(Rc::new(collection.clone())))
        };
        Self {
            by_name: catalog.collections.iter().map(entry).collect(),
            dictionaries: catalog.dictionaries.clone(),
            has_references: catalog.collections.iter().any(|collection| collection.schema.has_references()),
        }
    }

    /// Whether any collection has a reference, so that a delete may have to cascade.
    pub fn has_references(&self) -> bool {
        self.has_references
    }
}

/// What core 0 needs to change the catalog.
pub(super) struct CatalogOwner {
    pub store: Arc<ShardStore>,
    pub catalog: RefCell<Catalog>,
    pub next_id: Cell<CollectionId>,
    /// Held by whoever has read the catalog in order to change it.
    pub turn: Semaphore,
    /// The collections that are being altered or cloned.
    pub changes: RefCell<HashMap<CollectionId, ChangeProgress>>,
    pub change_ended: Notify,
}

impl CatalogOwner {
    pub fn current(&self, id: CollectionId) -> Result<Arc<Collection>, ShardError> {
        let found = self.catalog.borrow().collections.iter().find(|collection| collection.id == id).cloned();
        found.ok_or(ShardError::Dropped)
    }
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

    /// The same collection as it is now, for work that may have outlasted a schema change.
    pub(super) fn latest(&self, collection: &Collection) -> Result<CollectionRef, ShardError> {
        let named = self.catalog.borrow().by_name.get(collection.schema.name()).cloned();
        named.filter(|named| named.id == collection.id).ok_or(ShardError::Dropped)
    }

    /// Every collection, newest first.
    pub fn collections(&self) -> Vec<CollectionRef> {
        let mut all: Vec<_> = self.catalog.borrow().by_name.values().cloned().collect();
        all.sort_unstable_by_key(|collection| std::cmp::Reverse(collection.id));
        all
    }

    /// Every stemming dictionary.
    pub fn dictionaries(&self) -> Arc<Dictionaries> {
        self.catalog.borrow().dictionaries.clone()
    }

    /// The stemming dictionary with this id.
    pub fn dictionary(&self, id: &str) -> Result<Arc<Dictionary>, RouterError> {
        self.dictionaries().get(id).cloned().ok_or_else(|| RouterError::NoDictionary(id.to_owned()))
    }

    /// The number of documents in a collection.
    pub async fn count(&self, collection: &Collection) -> Result<u64, RouterError> {
        let replies = self.fan_out(collection, |_| ShardRequest::Count).await?;
        replies.into_iter().map(|reply| Ok(expect_reply!(reply, Reply::Count(count) => count))).sum()
    }

    pub(super) fn install(&self, catalog: &Catalog) {
        self.catalog.replace(LocalCatalog::new(catalog));
        for collection in &catalog.collections {
            for (_, shard) in self.shards.iter().filter(|(id, _)| collection.placement.shards().contains(id))
            {
                shard.adopt(collection.id, &collection.schema);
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

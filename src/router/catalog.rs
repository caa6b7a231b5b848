//! The collections, stemming dictionaries and registry, as every core knows them.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::Router;
use super::alter::ChangeProgress;
use super::analytics::Keeper;
use super::error::RouterError;
use super::messages::{Reply, ShardRequest, expect_reply};
use super::placement::Placement;
use super::registry::{Registry, Shelved};
use crate::memory::scaled;
use crate::query::{ItemSet, Override, Stopwords, Synonym};
use crate::recent::Recent;
use crate::runtime::{Notify, Semaphore};
use crate::schema::{Dictionaries, Dictionary, Epoch, Schema, SchemaError};
use crate::shard::ShardError;
use crate::store::{CatalogRecord, CollectionId, ShardStore};
use crate::text::WordRules;

const MAX_VISIBLE_COUNTS_BYTES: usize = 4 << 20;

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
    pub registry: Registry,
}

/// What the registry holds for one collection, looked up once for all its searches.
pub(super) struct Curation {
    pub synonyms: Vec<Arc<ItemSet<Synonym>>>,
    pub overrides: Vec<Arc<ItemSet<Override>>>,
    pub stopwords: Option<Arc<Stopwords>>,
    /// Each way in which its fields cut text. Never empty.
    pub word_rules: Vec<WordRules>,
}

impl Curation {
    fn new(schema: &Schema, registry: &Registry) -> Self {
        fn sets<T: Shelved>(schema: &Schema, registry: &Registry) -> Vec<Arc<ItemSet<T>>> {
            let names = registry.sets_of::<T>(schema.definition());
            names.iter().filter_map(|name| T::shelf(registry).get(name.as_str()).cloned()).collect()
        }
        let mut word_rules = Vec::new();
        for rules in schema.fields().iter().filter(|field| field.is_text()).map(|field| &field.word_rules) {
            word_rules.extend((!word_rules.contains(rules)).then(|| rules.clone()));
        }
        word_rules.resize_with(word_rules.len().max(1), WordRules::default);
        let stopwords = registry.own_stopwords.get(schema.name()).cloned();
        Self { synonyms: sets(schema, registry), overrides: sets(schema, registry), stopwords, word_rules }
    }

    pub fn is_empty(&self) -> bool {
        self.synonyms.is_empty() && self.overrides.is_empty() && self.stopwords.is_none()
    }
}

struct LocalCollection {
    shared: Arc<Collection>,
    registry: Rc<Registry>,
    curation: OnceCell<Curation>,
    watched_as: Vec<Arc<str>>,
}

/// A core's handle on a collection. Requests clone this, and so never touch the count that all
/// cores share.
#[derive(Clone)]
pub struct CollectionRef(Rc<LocalCollection>);

impl CollectionRef {
    pub(super) fn curation(&self) -> &Curation {
        self.0.curation.get_or_init(|| Curation::new(&self.schema, &self.0.registry))
    }

    /// Those of its name and aliases that analytics are gathered under.
    pub fn watched_as(&self) -> &[Arc<str>] {
        &self.0.watched_as
    }
}

impl Deref for CollectionRef {
    type Target = Collection;

    fn deref(&self) -> &Collection {
        &self.0.shared
    }
}

/// One core's copy of the catalog.
pub(super) struct LocalCatalog {
    by_name: HashMap<String, CollectionRef>,
    dictionaries: Arc<Dictionaries>,
    has_references: bool,
    pub registry: Rc<Registry>,
    /// Changes whenever the rest does.
    pub generation: u64,
    /// For a collection's id and a key's filter: its shards' versions, and the documents that passed then.
    pub visible_counts: Recent<Vec<u8>, (Vec<u64>, u64)>,
}

impl LocalCatalog {
    pub fn new(catalog: &Catalog, generation: u64) -> Self {
        let registry = Rc::new(catalog.registry.clone());
        let local = |shared: &Arc<Collection>| {
            let (registry, curation, watched_as) = (registry.clone(), OnceCell::new(), Vec::new());
            (
                shared.schema.name().to_owned(),
                LocalCollection { shared: shared.clone(), registry, curation, watched_as },
            )
        };
        let mut by_name: HashMap<_, _> = catalog.collections.iter().map(local).collect();
        for name in registry.watched() {
            let alias = registry.aliases.get(name).filter(|_| !by_name.contains_key(name));
            let watched = by_name.get_mut(alias.map_or(name, |alias| &alias.collection_name));
            watched.into_iter().for_each(|collection| collection.watched_as.push(name.into()));
        }
        Self {
            by_name: by_name.into_iter().map(|(name, local)| (name, CollectionRef(Rc::new(local)))).collect(),
            registry,
            generation,
            visible_counts: Recent::new(scaled(MAX_VISIBLE_COUNTS_BYTES)),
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
    pub analytics: Keeper,
    /// Dropped collections whose data could not be removed yet.
    pub unfinished_drops: RefCell<Vec<CollectionId>>,
    /// See [`ShardOptions::damaged`](crate::shard::ShardOptions::damaged).
    pub damaged: crossbeam_channel::Receiver<(CollectionId, Epoch)>,
}

impl CatalogOwner {
    pub fn current(&self, id: CollectionId) -> Result<Arc<Collection>, ShardError> {
        let found = self.catalog.borrow().collections.iter().find(|collection| collection.id == id).cloned();
        found.ok_or(ShardError::Dropped)
    }
}

impl Router {
    /// The collection with this name or, if there is none, this alias.
    pub fn collection(&self, name: &str) -> Result<CollectionRef, RouterError> {
        let LocalCatalog { by_name, registry, .. } = &*self.catalog.borrow();
        let found = by_name.get(name).or_else(|| by_name.get(&registry.aliases.get(name)?.collection_name));
        found.cloned().ok_or_else(|| RouterError::NoCollection(name.to_owned()))
    }

    /// Whether `name` leads to `collection`.
    pub(super) fn is_name_of(&self, name: &str, collection: &Collection) -> bool {
        self.collection(name).is_ok_and(|named| named.id == collection.id)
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
        let generation = self.catalog.borrow().generation + 1;
        self.catalog.replace(LocalCatalog::new(catalog, generation));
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

//! Changing the catalog. Core 0 makes one change at a time, and every core has the new catalog
//! before the change is acknowledged.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Map, Value};

use super::catalog::{CatalogOwner, Collection};
use super::editing::Edit;
use super::error::RouterError;
use super::messages::{Reply, Request, expect_reply};
use super::placement::Placement;
use super::registry::Registry;
use super::{Router, unix_seconds};
use crate::query::{Override, Synonym};
use crate::runtime::CoreId;
use crate::schema::{CollectionDefinition, Detections, Dictionary, Epoch, Schema, SchemaChange};
use crate::shard::ShardError;
use crate::store::{CollectionId, ShardStore, StoreError};

/// What a core may ask core 0 to do.
pub(super) enum CatalogChange {
    Create(CollectionDefinition),
    Drop(String),
    Detect(CollectionId, Detections),
    Alter(CollectionId, SchemaChange),
    /// Replaces the index of this epoch, unless that has been done.
    Reindex(CollectionId, Epoch),
    Clone {
        source: CollectionId,
        name: String,
        metadata: Option<Map<String, Value>>,
        copy_documents: bool,
    },
    ImportDictionary {
        id: String,
        lines: Bytes,
    },
    DeleteDictionary(String),
    Edit(Edit),
}

impl Router {
    /// Adds a collection, spread over one shard for each core.
    pub async fn create_collection(
        &self,
        definition: CollectionDefinition,
    ) -> Result<Arc<Collection>, RouterError> {
        self.ask_owner(CatalogChange::Create(definition)).await
    }

    /// Removes a collection and its documents.
    pub async fn drop_collection(&self, name: &str) -> Result<Arc<Collection>, RouterError> {
        self.ask_owner(CatalogChange::Drop(name.to_owned())).await
    }

    /// Adds JSON Lines of words and roots to a stemming dictionary, and gives the lines back.
    pub async fn import_dictionary(&self, id: &str, lines: Bytes) -> Result<Bytes, RouterError> {
        let reply = self.send_to_owner(CatalogChange::ImportDictionary { id: id.to_owned(), lines }).await?;
        Ok(expect_reply!(reply, Reply::Document(Some(lines)) => lines))
    }

    /// Removes a stemming dictionary.
    pub async fn delete_dictionary(&self, id: &str) -> Result<(), RouterError> {
        self.send_to_owner(CatalogChange::DeleteDictionary(id.to_owned())).await.map(drop)
    }

    pub(super) async fn ask_owner(&self, change: CatalogChange) -> Result<Arc<Collection>, RouterError> {
        Ok(expect_reply!(self.send_to_owner(change).await?, Reply::Collection(collection) => collection))
    }

    pub(super) async fn send_to_owner(&self, change: CatalogChange) -> Result<Reply, RouterError> {
        self.ask(CoreId(0), Request::Change(Box::new(change))).await
    }

    pub(super) fn owner(&self) -> Result<&CatalogOwner, RouterError> {
        self.owner.as_ref().ok_or(RouterError::NoAnswer)
    }

    pub(super) async fn change_catalog(&self, change: CatalogChange) -> Result<Reply, RouterError> {
        let owner = self.owner()?;
        let collection = match change {
            CatalogChange::Create(definition) => self.create_as_owner(owner, definition).await,
            CatalogChange::Drop(name) => self.drop_as_owner(owner, &name).await,
            CatalogChange::Detect(id, detections) => self.detect_as_owner(owner, id, detections).await,
            CatalogChange::Alter(id, change) => {
                self.alter_as_owner(owner, id, move |schema, dictionaries| {
                    schema.changed(&change, dictionaries)
                })
                .await
            }
            CatalogChange::Reindex(id, damaged) => {
                let same = move |schema: &Schema, _: &_| {
                    let same = schema.with_detected(&Detections::default())?;
                    Ok(if same.index_epoch() == damaged { same.reindexed() } else { same })
                };
                self.alter_as_owner(owner, id, same).await
            }
            CatalogChange::Clone { source, name, metadata, copy_documents } => {
                let rename = move |schema: &Schema| schema.cloned_as(name, metadata);
                self.clone_as_owner(owner, source, rename, copy_documents).await
            }
            CatalogChange::ImportDictionary { id, lines } => {
                let _turn = owner.turn.acquire(1).await;
                let (earlier, name) = (self.dictionary(&id).ok(), id.clone());
                let import = move || Dictionary::import(&name, earlier.as_deref(), &lines);
                let (dictionary, lines) = self.node.shard_options.write_pool.run(import).await?;
                self.set_dictionary(owner, id, Some(dictionary)).await?;
                return Ok(Reply::Document(Some(lines)));
            }
            CatalogChange::Edit(edit) => {
                let _turn = owner.turn.acquire(1).await;
                let reply = self.edit_as_owner(owner, edit).await?;
                return self.share_catalog(owner).await.map(|()| Reply::Json(reply.into()));
            }
            CatalogChange::DeleteDictionary(id) => {
                let _turn = owner.turn.acquire(1).await;
                self.dictionary(&id)?;
                return self.set_dictionary(owner, id, None).await.map(|()| Reply::Done);
            }
        };
        collection.map(Reply::Collection)
    }

    async fn create_as_owner(
        &self,
        owner: &CatalogOwner,
        definition: CollectionDefinition,
    ) -> Result<Arc<Collection>, RouterError> {
        let _turn = owner.turn.acquire(1).await;
        let (dictionaries, registry) = (self.dictionaries(), self.registry());
        registry.check_links::<Synonym>(&definition.name, &definition.synonym_sets)?;
        registry.check_links::<Override>(&definition.name, &definition.curation_sets)?;
        let schema = self.make_schema(move || Schema::with_dictionaries(definition, &dictionaries)).await?;
        self.publish(owner, self.new_collection(owner, schema, None)?).await
    }

    pub(super) fn check_name_is_free(&self, name: &str) -> Result<(), RouterError> {
        let is_taken = self.collection(name).is_ok_and(|collection| collection.schema.name() == name);
        if is_taken { Err(RouterError::CollectionExists(name.to_owned())) } else { Ok(()) }
    }

    /// A collection with an id of its own, placed as `like` is or else evenly.
    pub(super) fn new_collection(
        &self,
        owner: &CatalogOwner,
        schema: Arc<Schema>,
        like: Option<&Collection>,
    ) -> Result<Collection, RouterError> {
        self.check_name_is_free(schema.name())?;
        let even = || Placement::new(&Placement::even_runs(self.mesh.core_count()));
        Ok(Collection {
            id: owner.next_id.replace(CollectionId(owner.next_id.get().0 + 1)),
            schema,
            created_at: unix_seconds(),
            placement: like.map_or_else(even, |like| like.placement.clone()),
        })
    }

    async fn drop_as_owner(&self, owner: &CatalogOwner, name: &str) -> Result<Arc<Collection>, RouterError> {
        let _turn = owner.turn.acquire(1).await;
        let collection = owner.current(self.collection(name)?.id)?;
        self.save(owner, &collection, true).await?;
        owner.catalog.borrow_mut().collections.retain(|other| other.id != collection.id);
        let (name, others) =
            (collection.schema.name().to_owned(), owner.catalog.borrow().collections.clone());
        let forget = move |registry: &mut Registry| {
            registry.remove_own(&name, &others);
            Ok(Value::Null)
        };
        let forgotten = self.edit_as_owner(owner, Box::new(forget)).await;
        self.share_catalog(owner).await?;
        self.finish_drop(collection.id).await;
        forgotten.map(|_| collection)
    }

    /// Removes the data of a collection that is marked as dropped, then the mark. If that fails
    /// the collection is gone all the same, and it is tried again later.
    pub(super) async fn finish_drop(&self, id: CollectionId) {
        let Ok(owner) = self.owner() else { return };
        let finish = async {
            self.broadcast(|| Request::Purge(id)).await?;
            self.store(owner, move |store| store.remove_catalog_record(id)).await
        };
        if let Err(error) = finish.await {
            tracing::error!(%error, "a dropped collection's data could not be removed yet");
            owner.unfinished_drops.borrow_mut().push(id);
        }
    }

    /// Replaces or removes a dictionary, unless an index has been built with it or is being built.
    async fn set_dictionary(
        &self,
        owner: &CatalogOwner,
        id: String,
        dictionary: Option<Dictionary>,
    ) -> Result<(), RouterError> {
        let current = self.collections().into_iter().map(|collection| collection.schema.clone());
        let coming: Vec<_> = owner.changes.borrow().values().map(|change| change.schema.clone()).collect();
        if let Some(user) = current.chain(coming).find(|schema| schema.uses_dictionary(&id)) {
            return Err(RouterError::DictionaryInUse { id, collection: user.name().to_owned() });
        }
        let (name, json) = (id.clone(), dictionary.as_ref().map(|dictionary| dictionary.json().clone()));
        self.store(owner, move |store| store.save_dictionary(&name, json.as_deref())).await?;
        let mut dictionaries = Arc::unwrap_or_clone(self.dictionaries());
        match dictionary {
            Some(dictionary) => dictionaries.insert(id, Arc::new(dictionary)),
            None => dictionaries.remove(&id),
        };
        owner.catalog.borrow_mut().dictionaries = Arc::new(dictionaries);
        self.share_catalog(owner).await
    }

    /// Saves a new or changed collection, and gives it to every core.
    pub(super) async fn publish(
        &self,
        owner: &CatalogOwner,
        collection: Collection,
    ) -> Result<Arc<Collection>, RouterError> {
        self.save(owner, &collection, false).await?;
        self.share(owner, collection).await
    }

    pub(super) async fn save(
        &self,
        owner: &CatalogOwner,
        collection: &Collection,
        is_dropped: bool,
    ) -> Result<(), RouterError> {
        let (collection, next_id) = (collection.clone(), owner.next_id.get());
        self.store(owner, move |store| store.save_catalog_record(&collection.record(is_dropped), next_id))
            .await
    }

    pub(super) async fn share(
        &self,
        owner: &CatalogOwner,
        collection: Collection,
    ) -> Result<Arc<Collection>, RouterError> {
        let collection = Arc::new(collection);
        owner.catalog.borrow_mut().collections.retain(|other| other.id != collection.id);
        owner.catalog.borrow_mut().collections.push(collection.clone());
        self.share_catalog(owner).await.map(|()| collection)
    }

    pub(super) async fn store(
        &self,
        owner: &CatalogOwner,
        write: impl FnOnce(&ShardStore) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<(), RouterError> {
        let store = owner.store.clone();
        Ok(self.node.shard_options.commit_pool.run(move || write(&store)).await.map_err(ShardError::from)?)
    }

    async fn share_catalog(&self, owner: &CatalogOwner) -> Result<(), RouterError> {
        let catalog = Arc::new(owner.catalog.borrow().clone());
        self.broadcast(|| Request::Install(catalog.clone())).await.map(drop)
    }
}

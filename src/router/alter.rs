//! Schema changes, detected fields and clones, as core 0 leads them.
//!
//! A change is all or nothing because one synced catalog record decides it. Before that the shards
//! hold only a second index, which a start throws away. After it, a start that finds an index of an
//! earlier epoch rebuilds it.

use std::sync::Arc;

use futures_util::future::join_all;
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::Router;
use super::catalog::{CatalogOwner, Collection};
use super::error::RouterError;
use super::messages::{Reply, Request, expect_reply};
use super::owner::CatalogChange;
use super::registry::Registry;
use crate::query::{Override, Synonym};
use crate::runtime::CoreId;
use crate::schema::{Detections, Dictionaries, Schema, SchemaChange, SchemaError};
use crate::shard::{Advanced, AlterStep, Destination};
use crate::store::CollectionId;

/// A change or a clone that is under way.
#[derive(Clone, Debug)]
pub struct ChangeProgress {
    /// The schema that the collection, or its clone, is to have.
    pub schema: Arc<Schema>,
    /// The documents checked and indexed so far.
    pub documents: u64,
}

/// The right to alter or clone one collection. Others queue for it.
struct Claim<'a> {
    owner: &'a CatalogOwner,
    collection: CollectionId,
}

impl Claim<'_> {
    fn progress<T>(&self, access: impl FnOnce(&mut ChangeProgress) -> T) -> T {
        access(self.owner.changes.borrow_mut().get_mut(&self.collection).expect("a claim keeps its entry"))
    }

    fn schema(&self) -> Arc<Schema> {
        self.progress(|progress| progress.schema.clone())
    }

    fn aim_at(&self, schema: Arc<Schema>) {
        self.progress(|progress| progress.schema = schema);
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.owner.changes.borrow_mut().remove(&self.collection);
        self.owner.change_ended.notify();
    }
}

impl CatalogOwner {
    async fn claim(&self, collection: CollectionId) -> Result<Claim<'_>, RouterError> {
        self.change_ended.until(|| !self.changes.borrow().contains_key(&collection)).await;
        let schema = self.current(collection)?.schema.clone();
        self.changes.borrow_mut().insert(collection, ChangeProgress { schema, documents: 0 });
        Ok(Claim { owner: self, collection })
    }
}

impl Router {
    /// Changes a collection, if every document fits the result.
    pub async fn alter_collection(
        &self,
        collection: &Collection,
        change: SchemaChange,
    ) -> Result<(), RouterError> {
        let (registry, name) = (self.registry(), collection.schema.name());
        let linked = registry
            .check_links::<Synonym>(name, change.synonym_sets.as_deref().unwrap_or_default())
            .and(registry.check_links::<Override>(name, change.curation_sets.as_deref().unwrap_or_default()));
        linked.map_err(|error| SchemaError::BadChange(error.to_string().trim_end_matches('.').to_owned()))?;
        self.ask_owner(CatalogChange::Alter(collection.id, change)).await.map(drop)
    }

    /// Adds a collection with the schema of `source`, and with `copy_documents` its documents.
    pub async fn clone_collection(
        &self,
        source: &Collection,
        name: String,
        metadata: Option<Map<String, Value>>,
        copy_documents: bool,
    ) -> Result<Arc<Collection>, RouterError> {
        self.ask_owner(CatalogChange::Clone { source: source.id, name, metadata, copy_documents }).await
    }

    /// The changes under way.
    pub async fn schema_changes(&self) -> Result<Vec<ChangeProgress>, RouterError> {
        let reply = self.ask(CoreId(0), Request::SchemaChanges).await?;
        Ok(expect_reply!(reply, Reply::SchemaChanges(changes) => changes))
    }

    /// Compiling patterns, or the tables of thousands of fields, takes milliseconds.
    pub(super) async fn make_schema(
        &self,
        make: impl FnOnce() -> Result<Schema, SchemaError> + Send + 'static,
    ) -> Result<Arc<Schema>, RouterError> {
        Ok(Arc::new(self.node.shard_options.write_pool.run(make).await?))
    }

    pub(super) async fn detect_as_owner(
        &self,
        owner: &CatalogOwner,
        id: CollectionId,
        detections: Detections,
    ) -> Result<Arc<Collection>, RouterError> {
        let turn = owner.turn.acquire(1).await;
        let collection = owner.current(id)?;
        if collection.schema.is_widened_by(&detections) {
            drop(turn);
            return self.alter_as_owner(owner, id, move |schema, _| widened(schema, &detections)).await;
        }
        let base = collection.schema.clone();
        let schema = self.make_schema(move || base.with_detected(&detections)).await?;
        self.publish(owner, collection.with_schema(schema)).await
    }

    pub(super) async fn alter_as_owner(
        &self,
        owner: &CatalogOwner,
        id: CollectionId,
        change: impl FnOnce(&Schema, &Dictionaries) -> Result<Schema, SchemaError> + Send + 'static,
    ) -> Result<Arc<Collection>, RouterError> {
        let claim = owner.claim(id).await?;
        let mut turn = owner.turn.acquire(1).await;
        let (base, dictionaries) = (owner.current(id)?, owner.catalog.borrow().dictionaries.clone());
        let base_schema = base.schema.clone();
        let schema = self.make_schema(move || change(&base_schema, &dictionaries)).await?;
        if schema.epoch() == base.schema.epoch() {
            return self.publish(owner, base.with_schema(schema)).await;
        }
        let reindexes = schema.index_epoch() == schema.epoch();
        let destination = if reindexes { Destination::Replacement } else { Destination::Nowhere };
        claim.aim_at(schema.clone());
        let alter = async {
            self.step(&base, AlterStep::Begin(schema, destination)).await?;
            if reindexes {
                drop(turn);
                self.catch_up(&claim, &base, destination, false).await?;
                turn = owner.turn.acquire(1).await;
                // Writes that are still on their way may need what was detected meanwhile.
                let missed = owner.current(id)?.schema.detected_since(&base.schema, &claim.schema());
                self.extend(&claim, missed).await?;
            }
            let _turn = turn;
            self.catch_up(&claim, &base, destination, true).await?;
            let changed = base.with_schema(claim.schema());
            self.save(owner, &changed, false).await?;
            // A shard fails here only if it is stopping, and its next start rebuilds its index.
            self.step(&base, AlterStep::Switch(changed.schema.clone())).await.ok();
            self.share(owner, changed).await
        };
        let altered = alter.await;
        self.step(&base, AlterStep::End).await.ok();
        altered
    }

    pub(super) async fn clone_as_owner(
        &self,
        owner: &CatalogOwner,
        source: CollectionId,
        rename: impl FnOnce(&Schema) -> Result<Schema, SchemaError> + Send + 'static,
        copy_documents: bool,
    ) -> Result<Arc<Collection>, RouterError> {
        let claim = owner.claim(source).await?;
        let source = owner.current(source)?;
        let source_schema = source.schema.clone();
        let schema = self.make_schema(move || rename(&source_schema)).await?;
        if !copy_documents {
            let _turn = owner.turn.acquire(1).await;
            return self.publish_clone(owner, &source, self.new_collection(owner, schema, None)?).await;
        }
        // With the same placement each shard copies its own part. Until all have, the clone is on
        // record as dropped, so that a crash leaves nothing of it.
        let turn = owner.turn.acquire(1).await;
        let clone = self.new_collection(owner, schema.clone(), Some(&source))?;
        self.save(owner, &clone, true).await?;
        drop(turn);
        claim.aim_at(schema.clone());
        let copy = async {
            let destination = Destination::Clone(clone.id);
            self.step(&source, AlterStep::Begin(schema, destination)).await?;
            self.catch_up(&claim, &source, destination, false).await?;
            let _turn = owner.turn.acquire(1).await;
            self.check_name_is_free(clone.schema.name())?;
            self.publish_clone(owner, &source, clone.with_schema(claim.schema())).await
        };
        let copied = copy.await;
        self.step(&source, AlterStep::End).await.ok();
        if owner.current(clone.id).is_err() {
            self.finish_drop(clone.id).await;
        }
        copied
    }

    async fn publish_clone(
        &self,
        owner: &CatalogOwner,
        source: &Collection,
        clone: Collection,
    ) -> Result<Arc<Collection>, RouterError> {
        let [from, to] = [source, &clone].map(|collection| collection.schema.name().to_owned());
        self.save(owner, &clone, false).await?;
        let copy = move |registry: &mut Registry| {
            registry.copy_own(&from, &to);
            Ok(Value::Null)
        };
        let copied = self.edit_as_owner(owner, Box::new(copy)).await;
        let shared = self.share(owner, clone).await;
        copied.and(shared)
    }

    /// Has the shards index documents until each has few enough left, or with `seal` none.
    async fn catch_up(
        &self,
        claim: &Claim<'_>,
        collection: &Collection,
        destination: Destination,
        seal: bool,
    ) -> Result<(), RouterError> {
        loop {
            let schema = claim.schema();
            let (mut has_more, mut detections) = (false, Detections::default());
            for advanced in self.step(collection, AlterStep::Advance { schema: schema.clone(), seal }).await?
            {
                if let Some((id, error)) = advanced.misfit {
                    return Err(RouterError::Misfit { id, problem: error.to_string() });
                }
                self.check_stored_references(&schema, advanced.references).await?;
                claim.progress(|progress| progress.documents += advanced.documents);
                detections.merge(advanced.detections);
                has_more |= advanced.has_more;
            }
            let starts_afresh = schema.is_widened_by(&detections);
            self.extend(claim, detections).await?;
            if starts_afresh {
                self.step(collection, AlterStep::Begin(claim.schema(), destination)).await?;
                claim.progress(|progress| progress.documents = 0);
            } else if !has_more {
                return Ok(());
            }
        }
    }

    async fn extend(&self, claim: &Claim<'_>, detections: Detections) -> Result<(), RouterError> {
        if !detections.is_empty() {
            let schema = claim.schema();
            claim.aim_at(self.make_schema(move || schema.with_detected(&detections)).await?);
        }
        Ok(())
    }

    async fn check_stored_references(
        &self,
        schema: &Schema,
        references: Vec<(Box<str>, String, String)>,
    ) -> Result<(), RouterError> {
        let mut by_field: IndexMap<String, Vec<_>> = IndexMap::new();
        references
            .into_iter()
            .for_each(|(id, field, key)| by_field.entry(field).or_default().push((id, key)));
        for (field, uses) in by_field {
            let Some(reference) = schema.field_named(&field).and_then(|field| field.reference.as_ref())
            else {
                continue;
            };
            let missing =
                self.missing_targets(reference, uses.iter().map(|(_, key)| key.clone()).collect()).await?;
            if let Some((id, key)) = uses.into_iter().find(|(_, key)| missing.keys.contains(key)) {
                return Err(RouterError::Misfit { id, problem: missing.explain(&field, reference, &key) });
            }
        }
        Ok(())
    }

    /// Has every shard of the collection take a step, and waits for all even if one fails.
    async fn step(&self, collection: &Collection, step: AlterStep) -> Result<Vec<Advanced>, RouterError> {
        let mut pending = Vec::new();
        for &shard in collection.placement.shards() {
            let request = Request::Alter { shard, collection: collection.id, step: step.clone() };
            pending.push(self.mesh.send(self.core_of(shard), request.lane(), request).await);
        }
        let advanced =
            |reply| Ok(expect_reply!(Reply::checked(reply)?, Reply::Advanced(advanced) => *advanced));
        join_all(pending).await.into_iter().map(advanced).collect()
    }
}

/// Another writer may have had the same fields widened while this one waited.
fn widened(schema: &Schema, detections: &Detections) -> Result<Schema, SchemaError> {
    let extended = schema.with_detected(detections)?;
    Ok(if schema.is_widened_by(detections) { extended.reindexed() } else { extended })
}

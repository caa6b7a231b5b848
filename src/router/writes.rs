//! Deleting documents, and updating those that pass a filter.

use std::sync::Arc;

use bytes::Bytes;

use super::Router;
use super::catalog::Collection;
use super::error::RouterError;
use super::messages::{Reply, ShardRequest, expect_reply};
use super::reads::Documents;
use super::references::Deleted;
use crate::query::{Condition, Scope};
use crate::schema::{DirtyValues, Patch};
use crate::shard::{Outcome, ShardError, Updated, WriteError};

impl Router {
    /// Deletes a document and those that require it, and returns it.
    pub async fn delete(&self, collection: &Collection, id: &str) -> Outcome {
        let mut batch = self.batch(collection, None);
        batch.delete(id);
        let json = batch.sole_outcome().await?;
        self.cascade(collection, Deleted::One(json.clone())).await.map_err(WriteError::from)?;
        Ok(json)
    }

    /// Deletes the documents that pass `filter_by`, which must not be blank, and returns them.
    pub async fn delete_matching(
        &self,
        collection: &Collection,
        filter_by: &[&str],
        scope: &Scope,
    ) -> Result<Documents, RouterError> {
        let plan = async |now: &Collection| {
            self.filter(now, filter_by, scope).await?.ok_or(RouterError::EmptyFilter)
        };
        self.delete_where(collection, plan).await
    }

    /// Deletes every document, and returns them.
    pub async fn truncate(&self, collection: &Collection) -> Result<Documents, RouterError> {
        self.delete_where(collection, async |_| Ok(Condition::ALL)).await
    }

    async fn delete_where(
        &self,
        collection: &Collection,
        plan: impl AsyncFn(&Collection) -> Result<Condition, RouterError>,
    ) -> Result<Documents, RouterError> {
        let deleted = self.joined(self.write_where(collection, plan, None).await?)?;
        self.cascade(collection, Deleted::Many(deleted.clone())).await?;
        Ok(deleted)
    }

    /// Lays `json` over each document that passes `filter_by` when its shard comes to it.
    pub async fn update_matching(
        &self,
        collection: &Collection,
        filter_by: &[&str],
        scope: &Scope,
        json: Bytes,
        dirty_values: Option<DirtyValues>,
    ) -> Result<Updated, RouterError> {
        let plan = async |now: &Collection| {
            self.filter(now, filter_by, scope).await?.ok_or(RouterError::NoUpdateFilter)
        };
        // A bad filter is refused before the patch can add fields.
        plan(&*self.latest(collection)?).await?;
        let patch = self.batch(collection, dirty_values).shared_patch(json).await.map_err(Box::new)?;
        let mut all = Updated::default();
        for reply in self.write_where(collection, plan, Some(patch)).await? {
            all.merge(expect_reply!(reply, Reply::Updated(updated) => updated));
        }
        match all {
            Updated { count: 0, failure: Some(error), .. } => Err(error.into()),
            all => Ok(all),
        }
    }

    /// Has each shard update, or without a patch delete, the matches of a condition. A shard whose
    /// schema has changed first does nothing, and is asked again with the condition planned anew.
    pub(super) async fn write_where(
        &self,
        collection: &Collection,
        plan: impl AsyncFn(&Collection) -> Result<Condition, RouterError>,
        patch: Option<Patch>,
    ) -> Result<Vec<Reply>, RouterError> {
        let (mut shards, mut replies) = (collection.placement.shards().to_vec(), Vec::new());
        while !shards.is_empty() {
            let collection = self.latest(collection)?;
            let condition = Arc::new(plan(&collection).await?);
            let mut pending = Vec::new();
            for shard in std::mem::take(&mut shards) {
                let request = match patch.clone().map(Box::new) {
                    Some(patch) => {
                        ShardRequest::UpdateMatching(collection.schema.clone(), condition.clone(), patch)
                    }
                    None => ShardRequest::DeleteMatching(condition.clone()),
                };
                pending.push((shard, self.send(shard, &collection, request).await));
            }
            for (shard, reply) in pending {
                match Reply::checked(reply.await) {
                    Err(RouterError::Shard(ShardError::SchemaChanged)) => shards.push(shard),
                    // What the other shards have updated must be told.
                    Err(RouterError::Shard(error)) if patch.is_some() => {
                        replies.push(Reply::Updated(Updated { failure: Some(error), ..Updated::default() }))
                    }
                    reply => replies.push(reply?),
                }
            }
        }
        Ok(replies)
    }
}

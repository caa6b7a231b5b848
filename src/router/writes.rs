//! Deleting documents, and updating those that pass a filter.

use std::sync::Arc;

use bytes::Bytes;

use super::Router;
use super::catalog::Collection;
use super::error::RouterError;
use super::messages::{Reply, ShardRequest, expect_reply};
use super::reads::Documents;
use super::references::Deleted;
use crate::query::Condition;
use crate::schema::DirtyValues;
use crate::shard::{Outcome, Updated, WriteError};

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
    ) -> Result<Documents, RouterError> {
        let condition = self.filter(collection, filter_by).await?.ok_or(RouterError::EmptyFilter)?;
        self.delete_where(collection, condition).await
    }

    /// Deletes every document, and returns them.
    pub async fn truncate(&self, collection: &Collection) -> Result<Documents, RouterError> {
        self.delete_where(collection, Condition::ALL).await
    }

    async fn delete_where(
        &self,
        collection: &Collection,
        condition: Condition,
    ) -> Result<Documents, RouterError> {
        let deleted = self.gather(collection, condition, ShardRequest::DeleteMatching).await?;
        self.cascade(collection, Deleted::Many(deleted.clone())).await?;
        Ok(deleted)
    }

    /// Lays `json` over each document that passes `filter_by` when its shard comes to it.
    pub async fn update_matching(
        &self,
        collection: &Collection,
        filter_by: &[&str],
        json: Bytes,
        dirty_values: Option<DirtyValues>,
    ) -> Result<Updated, RouterError> {
        // A bad filter is refused before the patch can add fields.
        let planned = self.latest(collection)?;
        let mut condition = self.filter(&planned, filter_by).await?;
        condition.as_ref().ok_or(RouterError::NoUpdateFilter)?;
        let (schema, patch) =
            self.batch(collection, dirty_values).shared_patch(json).await.map_err(Box::new)?;
        let collection = collection.with_schema(schema.clone());
        if schema.epoch() != planned.schema.epoch() {
            condition = self.filter(&collection, filter_by).await?;
        }
        let condition = Arc::new(condition.ok_or(RouterError::NoUpdateFilter)?);
        let request =
            |_| ShardRequest::UpdateMatching(schema.clone(), condition.clone(), Box::new(patch.clone()));
        let mut all = Updated::default();
        for reply in self.fan_out(&collection, request).await? {
            all.merge(expect_reply!(reply, Reply::Updated(updated) => updated));
        }
        Ok(all)
    }
}

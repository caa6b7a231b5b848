//! Reading documents without ranking them: one by id, or all that match, oldest first.

use std::sync::Arc;

use bytes::Bytes;

use super::Router;
use super::catalog::Collection;
use super::error::RouterError;
use super::messages::{Reply, ShardRequest, expect_reply};
use crate::query::{Condition, Join, Names, QueryError, Scope, parse_filters};
use crate::runtime::{Deadline, SidePool, pace};
use crate::schema::Stamp;
use crate::search::{Located, OldestFirst, Selection};

/// Documents as they stood at one moment on each shard, to be read oldest first.
#[derive(Clone)]
pub struct Documents {
    pub(super) selection: Selection,
    pub(super) is_cold: bool,
    pool: SidePool,
}

impl Documents {
    /// How many there are.
    pub fn count(&self) -> u64 {
        self.selection.count()
    }

    /// Starts reading those that were first written after `after`.
    pub fn walk(self, after: Stamp) -> DocumentWalk {
        DocumentWalk {
            remaining: Some(self.selection.oldest_first(after)),
            is_cold: self.is_cold,
            pool: self.pool,
        }
    }
}

/// A place in some [`Documents`].
pub struct DocumentWalk {
    remaining: Option<OldestFirst>,
    is_cold: bool,
    pool: SidePool,
}

impl DocumentWalk {
    /// Whether every document has been read.
    pub fn is_finished(&self) -> bool {
        self.remaining.as_ref().is_none_or(OldestFirst::is_finished)
    }

    /// Gives `visit` the stamp, id and JSON of each next document, until it returns false or none
    /// is left. It may run on another thread, so it works on `state`, which is handed back.
    pub async fn read<S: Send + 'static>(
        &mut self,
        state: S,
        visit: fn(&mut S, Stamp, &[u8], &[u8]) -> bool,
    ) -> S {
        let visit_record = move |state: &mut S, document: Located<'_>| {
            visit(state, document.stamp(), document.id(), &document.json())
        };
        self.read_located(state, visit_record).await
    }

    pub(super) async fn read_located<S: Send + 'static>(
        &mut self,
        mut state: S,
        visit: impl Fn(&mut S, Located<'_>) -> bool + Send + 'static,
    ) -> S {
        let Some(mut remaining) = self.remaining.take() else { return state };
        let read = async move || {
            while remaining.next_located().is_some_and(|document| visit(&mut state, document)) {
                pace().await;
            }
            (state, remaining)
        };
        let (state, remaining) = self.pool.run_if(self.is_cold, read).await;
        self.remaining = Some(remaining);
        state
    }
}

impl Router {
    /// The document with this id.
    pub async fn get(&self, collection: &Collection, id: &str) -> Result<Option<Bytes>, RouterError> {
        let shard = collection.placement.shards()[collection.placement.locate(id)];
        let reply = Reply::checked(self.send(shard, collection, ShardRequest::Get(id.into())).await.await)?;
        Ok(expect_reply!(reply, Reply::Document(json) => json))
    }

    /// The documents that pass `filter_by`, or all if it is blank; and its joins.
    pub async fn select(
        &self,
        collection: &Collection,
        filter_by: &[&str],
        scope: &Scope,
        deadline: &Deadline,
    ) -> Result<(Documents, Vec<Join>), RouterError> {
        let mut condition = self.parse_filter(collection, filter_by, scope)?.unwrap_or(Condition::ALL);
        let joins = Join::all_in(&condition);
        self.resolve_joins(&mut condition, deadline).await?;
        Ok((self.select_where(collection, condition, deadline).await?, joins))
    }

    fn parse_filter(
        &self,
        collection: &Collection,
        filter_by: &[&str],
        scope: &Scope,
    ) -> Result<Option<Condition>, QueryError> {
        parse_filters(
            filter_by,
            Names::new(&collection.schema, self, scope),
            &mut self.tokenizer.borrow_mut(),
        )
    }

    pub(super) async fn select_where(
        &self,
        collection: &Collection,
        condition: Condition,
        deadline: &Deadline,
    ) -> Result<Documents, RouterError> {
        let condition = Arc::new(condition);
        self.joined(
            self.fan_out(collection, |_| ShardRequest::Select(condition.clone(), deadline.clone())).await?,
        )
    }

    /// The condition of `filter_by` with its joins resolved, or none if it is blank. It is for a write,
    /// so it has no deadline.
    pub(super) async fn filter(
        &self,
        collection: &Collection,
        filter_by: &[&str],
        scope: &Scope,
    ) -> Result<Option<Condition>, RouterError> {
        let mut condition = self.parse_filter(collection, filter_by, scope)?;
        if let Some(condition) = &mut condition {
            self.resolve_joins(condition, &Deadline::NONE).await?;
        }
        Ok(condition)
    }

    /// Joins the selections that the shards gave.
    pub(super) fn joined(&self, replies: Vec<Reply>) -> Result<Documents, RouterError> {
        let mut all = Documents {
            selection: Selection::default(),
            is_cold: false,
            pool: self.node.shard_options.compute_pool.clone(),
        };
        for reply in replies {
            let (selection, is_cold) =
                expect_reply!(reply, Reply::Selected { selection, is_cold } => (selection, is_cold));
            all.selection.merge(selection);
            all.is_cold |= is_cold;
        }
        Ok(all)
    }
}

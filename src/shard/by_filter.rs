//! Deleting and updating by filter. Each takes its turn in the part's queue, so no other write
//! comes between finding the matches and changing them.

use std::rc::Rc;
use std::sync::Arc;

use super::ShardError;
use super::part::Part;
use super::resolve::{Write, WriteError};
use super::writer::{QueuedWrite, commit_bytes};
use crate::query::Condition;
use crate::runtime::{oneshot, pace};
use crate::schema::{Epoch, Patch, Stamp};
use crate::search::Selection;

/// What came of an update by filter.
#[derive(Debug, Default)]
pub struct Updated {
    /// The documents that were changed.
    pub count: u64,
    /// The matches that could not be.
    pub refused: u64,
    /// The id of one of those, and why.
    pub example: Option<(Box<str>, Box<WriteError>)>,
    /// Why some matches were not even tried.
    pub failure: Option<ShardError>,
}

impl Updated {
    /// Adds what came of it elsewhere.
    pub fn merge(&mut self, other: Self) {
        (self.count, self.refused) = (self.count + other.count, self.refused + other.refused);
        self.example = self.example.take().or(other.example);
        self.failure = self.failure.take().or(other.failure);
    }
}

pub(super) struct ByFilter {
    condition: Arc<Condition>,
    /// The epoch that the condition was planned in.
    epoch: Epoch,
    /// None for a delete.
    patch: Option<Patch>,
    done: oneshot::Sender<Result<(Selection, Updated), ShardError>>,
}

impl Part {
    /// Queues the update, or without a patch the deletion, of every document that matches when its
    /// turn comes. Gives those documents as they were.
    pub fn write_matching(
        self: &Rc<Self>,
        condition: Arc<Condition>,
        epoch: Epoch,
        patch: Option<Patch>,
    ) -> impl Future<Output = Result<(Selection, Updated), ShardError>> + use<> {
        self.enqueue(move |done| QueuedWrite::ByFilter(ByFilter { condition, epoch, patch, done }))
    }

    pub(super) async fn commit_by_filter(
        self: &Rc<Self>,
        ByFilter { condition, epoch, patch, done }: ByFilter,
    ) {
        let commit = async {
            // Waits out the end of a schema change, after which every core can plan in the new epoch.
            drop(self.view_lock.acquire(1).await);
            if epoch != self.epoch() {
                return Err(ShardError::SchemaChanged);
            }
            let (selection, mut updated) = (self.select(condition).await, Updated::default());
            let mut remaining = selection.clone().oldest_first(Stamp::default());
            while !remaining.is_finished() && updated.failure.is_none() {
                let patch_bytes = patch.as_ref().map_or(0, Patch::bytes);
                let next_ids = async move || {
                    let (mut ids, mut bytes) = (Vec::<Box<str>>::new(), 0);
                    while let Some(document) =
                        (bytes < commit_bytes()).then(|| remaining.next_located()).flatten()
                    {
                        ids.push(String::from_utf8_lossy(document.id()).into());
                        bytes += document.json_len() + patch_bytes;
                        pace().await;
                    }
                    (ids, remaining)
                };
                let ids;
                (ids, remaining) = self.options.write_pool.run_if(self.view().is_cold, next_ids).await;
                match self.commit_page(ids, patch.as_ref()).await {
                    // A delete may simply be sent again.
                    Err(error) if patch.is_some() => updated.failure = Some(error),
                    page => updated.merge(page?),
                }
            }
            Ok((selection, updated))
        };
        done.send(commit.await).ok();
    }

    async fn commit_page(
        self: &Rc<Self>,
        ids: Vec<Box<str>>,
        patch: Option<&Patch>,
    ) -> Result<Updated, ShardError> {
        if patch.is_some() {
            self.admit().await?;
        }
        let mut writes = Vec::with_capacity(ids.len());
        for id in ids.iter().cloned() {
            writes.push(match patch {
                Some(patch) => Write::Update(patch.for_document(id)),
                None => Write::Delete(id),
            });
            pace().await;
        }
        let mut updated = Updated::default();
        for (id, outcome) in ids.into_iter().zip(self.apply(writes, true).await?) {
            let example = outcome.err().map(|error| (id, error));
            updated.merge(Updated {
                count: example.is_none().into(),
                refused: example.is_some().into(),
                example,
                failure: None,
            });
        }
        Ok(updated)
    }
}

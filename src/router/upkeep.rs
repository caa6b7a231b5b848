//! Keeping the data sound: snapshots, checks, and the repairs that core 0 makes by itself.

use std::rc::Rc;
use std::sync::Weak;
use std::time::Duration;

use super::Router;
use super::catalog::{CatalogOwner, Collection};
use super::error::RouterError;
use super::messages::{Reply, ShardRequest, expect_reply};
use super::owner::CatalogChange;
use crate::backup::{BackupError, Summary};
use crate::runtime::sleep;
use crate::shard::{ShardError, Verdict};
use crate::store::Cut;

const REPAIR_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(60);

impl Router {
    /// Saves one instant of all the data under `name` in the snapshot root, while writes go on.
    pub async fn snapshot(&self, name: &str) -> Result<Summary, RouterError> {
        let place = self.node.snapshot_root.as_ref().ok_or(BackupError::NoRoot)?.child(name)?;
        let stores: Option<Vec<_>> = self.node.stores.iter().map(Weak::upgrade).collect();
        let stores = stores.ok_or(ShardError::Stopping)?;
        let save = move || place.save(|| Cut::take(&stores));
        Ok(self.node.shard_options.file_pool.run(save).await?)
    }

    /// Reads all of every shard's RocksDB, and gives what is wrong with each that is damaged.
    pub async fn verify_storage(&self) -> Result<Vec<String>, RouterError> {
        let _turn = self.chore_turn.acquire(1).await;
        let problems = self.on_stores(&self.node.stores, |store| Ok(store.read_through().err())).await?;
        Ok(problems.into_iter().flatten().map(|problem| problem.to_string()).collect())
    }

    /// Holds a collection's index against its stored documents.
    pub async fn verify_index(&self, collection: &Collection) -> Result<Verdict, RouterError> {
        let _turn = self.chore_turn.acquire(1).await;
        let replies = self.fan_out(collection, |_| ShardRequest::Verify).await?;
        let add = |sum, reply| Ok(sum + expect_reply!(reply, Reply::Verified(verdict) => *verdict));
        replies.into_iter().try_fold(Verdict::default(), add)
    }

    /// Builds a collection's index anew from its documents.
    pub async fn rebuild_index(&self, collection: &Collection) -> Result<(), RouterError> {
        tracing::warn!(collection = collection.schema.name(), "rebuilding the index from the documents");
        self.ask_owner(CatalogChange::Reindex(collection.id, collection.schema.index_epoch())).await.map(drop)
    }

    pub(super) async fn make_repairs(self: Rc<Self>) {
        let Ok(owner) = self.owner() else { return };
        loop {
            sleep(REPAIR_INTERVAL).await;
            if !self.is_ready() {
                continue;
            }
            if !owner.unfinished_drops.borrow().is_empty() && owner.store.check_healthy().is_ok() {
                for collection in owner.unfinished_drops.take() {
                    self.finish_drop(collection).await;
                }
            }
            self.rebuild_damaged(owner).await;
        }
    }

    async fn rebuild_damaged(&self, owner: &CatalogOwner) {
        let Ok((id, epoch)) = owner.damaged.try_recv() else { return };
        let damaged = owner.current(id).ok().filter(|collection| collection.schema.index_epoch() == epoch);
        let Some(collection) = damaged else { return };
        if let Err(error) = self.rebuild_index(&collection).await {
            tracing::error!(collection = collection.schema.name(), %error, "the index could not be rebuilt");
            sleep(RETRY_AFTER).await;
        }
        // Those that came meanwhile may be of the old index. Any damage that is left is reported again.
        owner.damaged.try_iter().for_each(drop);
    }
}

//! Changing the registry. Every core has the new one before a change is acknowledged.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;

use super::catalog::CatalogOwner;
use super::error::RouterError;
use super::messages::{Reply, expect_reply};
use super::owner::CatalogChange;
use super::registry::Registry;
use super::{Router, unix_seconds};
use crate::store::Drawer;

/// Changes a clone of the registry, and gives what its reply needs. If it fails, nothing has changed.
pub(super) type Edit = Box<dyn FnOnce(&mut Registry) -> Result<Value, RouterError> + Send + Sync>;

impl Router {
    /// The registry as this core has it now.
    pub fn registry(&self) -> Rc<Registry> {
        self.catalog.borrow().registry.clone()
    }

    /// Has core 0 make a change, durably. Changes are made one at a time, each on a side thread.
    pub async fn edit(
        &self,
        edit: impl FnOnce(&mut Registry) -> Result<Value, RouterError> + Send + Sync + 'static,
    ) -> Result<Value, RouterError> {
        Ok(
            expect_reply!(self.send_to_owner(CatalogChange::Edit(Box::new(edit))).await?, Reply::Json(json) => *json),
        )
    }

    /// Stores an edit and makes it core 0's. The caller has the turn, and shares the catalog afterwards.
    pub(super) async fn edit_as_owner(&self, owner: &CatalogOwner, edit: Edit) -> Result<Value, RouterError> {
        let before = owner.catalog.borrow().registry.clone();
        let apply = move || {
            let mut after = before.clone();
            edit(&mut after).map(|reply| (reply, after.changes_since(&before), after))
        };
        let (reply, records, after) = self.node.shard_options.write_pool.run(apply).await?;
        if !records.is_empty() {
            self.store(owner, move |store| store.save_records(Drawer::Registry, records)).await?;
            owner.catalog.borrow_mut().registry = after;
        }
        Ok(reply)
    }

    pub(super) async fn delete_expired_keys(&self) -> Result<(), RouterError> {
        let (keys, now) = (self.registry().keys.clone(), unix_seconds());
        let has_any = move |_: &mut _| keys.values().any(|key| key.definition.is_due_for_deletion(now));
        if self.compute(true, has_any).await {
            let delete = move |registry: &mut Registry| {
                Arc::make_mut(&mut registry.keys).retain(|_, key| !key.definition.is_due_for_deletion(now));
                Ok(Value::Null)
            };
            self.edit(delete).await?;
        }
        Ok(())
    }
}

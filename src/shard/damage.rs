//! Finds index files that have changed under the server, and keeps their part closed until it is rebuilt.

use std::time::SystemTime;

use super::ShardError;
use super::part::Part;
use crate::index::{LiveSegment, SegmentId};
use crate::store::{MIN_MAPPED_BYTES, StoreError};

impl Part {
    /// Fails while its index is known to be damaged. A read could be wrong, and an update could store that.
    #[inline]
    pub fn check_undamaged(&self) -> Result<(), ShardError> {
        self.damage.borrow().clone().map_or(Ok(()), Err)
    }

    /// Fails if a segment has a file, and that is no longer as it was written.
    pub(super) async fn check_file(&self, id: SegmentId) -> Result<(), StoreError> {
        let Some(state) = self.files.borrow().get(&id).copied() else { return Ok(()) };
        let folder = self.folder.clone();
        let check = move || {
            let now = SystemTime::now();
            (folder.changed_at(id).map_or(now, |changed| changed.max(now)), folder.check(id, state.file))
        };
        let (checked_at, checked) = self.options.file_pool.run(check).await;
        // It may have been merged away, and removed, meanwhile.
        if self.is_closed() || self.view().slice.segments().iter().all(|live| live.id != id) {
            return Ok(());
        }
        self.files.borrow_mut().entry(id).and_modify(|state| state.sound_at = checked_at);
        checked.inspect_err(|error| {
            if matches!(error, StoreError::Damaged { .. }) && self.check_undamaged().is_ok() {
                tracing::error!(collection = self.view().schema.name(), %error, "the index is closed");
                self.damage.replace(Some(ShardError::Rebuilding(error.to_string().into())));
            }
        })
    }

    /// Checks the mapped files that have been written to since they were known to be sound.
    pub(super) async fn check_touched_files(&self) -> Result<(), StoreError> {
        let is_mapped = |live: &&LiveSegment| live.segment.bytes().len() >= MIN_MAPPED_BYTES;
        let sound_at = |id| Some((id, self.files.borrow().get(&id)?.sound_at));
        let mut files: Vec<_> = self
            .view()
            .slice
            .segments()
            .iter()
            .filter(is_mapped)
            .filter_map(|live| sound_at(live.id))
            .collect();
        if files.is_empty() {
            return Ok(());
        }
        let folder = self.folder.clone();
        let touched = move || {
            files.retain(|&(id, sound_at)| folder.changed_at(id).is_some_and(|changed| changed > sound_at));
            files
        };
        for (id, _) in self.options.compute_pool.run(touched).await {
            self.check_file(id).await?;
        }
        Ok(())
    }

    /// Looks for damage, and asks for a rebuild for as long as there is any.
    pub(super) async fn watch_files(&self) {
        if self.check_undamaged().is_ok() {
            // A file that cannot be read now is tried again when it is merged.
            self.check_touched_files().await.ok();
        }
        if self.check_undamaged().is_err() {
            self.options.damaged.try_send((self.collection, self.view().schema.index_epoch())).ok();
        }
    }
}

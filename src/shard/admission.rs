//! Whether a part may take more documents. Deletes are never asked: they are the way out of a shortage.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::ShardError;
use super::part::Part;
use crate::memory::{Claimant, MemoryShortage};
use crate::runtime::sleep;

/// Most shortages of memory end with a checkpoint or a merge, so writers wait this long for that.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

thread_local! {
    /// When this core's writers first found no memory.
    static SHORT_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Whether writers have memory now.
pub(super) fn check_memory() -> Result<(), MemoryShortage> {
    let checked = Claimant::Writer.may_take(0);
    SHORT_SINCE.set(checked.err().map(|_| SHORT_SINCE.get().unwrap_or_else(Instant::now)));
    checked
}

/// Whether this core's writers have been without memory for so long that they are refused.
pub fn is_out_of_memory() -> bool {
    SHORT_SINCE.get().is_some_and(|since| since.elapsed() >= PATIENCE)
}

impl Part {
    /// Whether [`Self::admit`] would succeed at once.
    pub(super) fn has_room(&self) -> bool {
        check_memory().is_ok() && self.store.check_writable().is_ok()
    }

    /// Fails if the disk or the memory has no room for more documents.
    pub(super) async fn admit(&self) -> Result<(), ShardError> {
        self.store.check_writable()?;
        self.wait_for_memory().await
    }

    /// The same for a second index of its documents, which may use the room under the floor if it fits.
    /// Otherwise a damaged collection could not even be given deletes.
    pub(super) async fn admit_reindexing(&self) -> Result<(), ShardError> {
        if self.store.disk().room_for_index() < self.stats().index_bytes {
            self.store.check_writable()?;
        }
        self.wait_for_memory().await
    }

    async fn wait_for_memory(&self) -> Result<(), ShardError> {
        while let Err(shortage) = check_memory() {
            if is_out_of_memory() || self.is_closed() {
                return Err(shortage.into());
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}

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
    Claimant::Writer.may_take(0).inspect(|()| SHORT_SINCE.set(None))
}

impl Part {
    /// Whether [`Self::admit`] would succeed at once.
    pub(super) fn has_room(&self) -> bool {
        check_memory().is_ok() && self.store.check_writable().is_ok()
    }

    /// Fails if the disk or the memory has no room for more documents.
    pub(super) async fn admit(&self) -> Result<(), ShardError> {
        self.store.check_writable()?;
        while let Err(shortage) = check_memory() {
            let since = SHORT_SINCE.get().unwrap_or_else(Instant::now);
            SHORT_SINCE.set(Some(since));
            if since.elapsed() >= PATIENCE || self.is_closed() {
                return Err(shortage.into());
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}

//! One instant of all shards, set aside as a data directory of its own.
//!
//! Writes are held for a moment, so the cut is just what a power failure would have left then, and
//! opens as that would. Its large files are hard links, which makes the moment short.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use super::directory::{side_by_side, write_format};
use super::error::{Context, StoreError};
use super::records::{Checkpoint, CollectionId};
use super::shard_store::{CHECKPOINT_TAG, ShardStore};
use super::tuning::DEFAULT;

pub(super) const FOLDER: &str = "snapshot-under-way";

/// A folder inside the data directory. Dropping it removes the folder.
#[derive(Debug)]
pub struct Cut {
    path: PathBuf,
}

impl Cut {
    /// `stores` are all the shards, in order. There is one cut at a time.
    pub fn take(stores: &[Arc<ShardStore>]) -> Result<Self, StoreError> {
        let disk = stores[0].disk();
        let path = disk.path.join(FOLDER);
        match fs::DirBuilder::new().mode(0o700).create(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(StoreError::CutUnderWay),
            created => created.while_trying("create", &path)?,
        }
        let cut = Self { path };
        // Logs are copied while writes wait, so they should be short.
        side_by_side(stores.len(), |shard| stores[shard].flush())?;
        let held = disk.turnstile.write().unwrap_or_else(PoisonError::into_inner);
        side_by_side(stores.len(), |shard| {
            stores[shard].link_into(&cut.path.join(format!("shards/{shard}")))
        })?;
        drop(held);
        // Or a damaged snapshot would take the place of a good one, with checksums that vouch for it.
        side_by_side(stores.len(), |shard| {
            stores[shard].db.verify_copy(&cut.path.join(format!("shards/{shard}/db")))
        })?;
        write_format(&cut.path, stores.len())?;
        Ok(cut)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Cut {
    fn drop(&mut self) {
        // If this fails, the next start removes it.
        fs::remove_dir_all(&self.path).ok();
    }
}

impl ShardStore {
    fn link_into(&self, folder: &Path) -> Result<(), StoreError> {
        // Its log may hold a write that is still to be undone.
        self.db.check_writable()?;
        fs::create_dir_all(folder).while_trying("create", folder)?;
        let instance = self.db.instance()?;
        let checkpoint = self.db.named(rocksdb::checkpoint::Checkpoint::new(&instance))?;
        self.db.named(checkpoint.create_checkpoint_with_log_size(folder.join("db"), u64::MAX))?;
        self.db.scan(DEFAULT, (&[CHECKPOINT_TAG], &[CHECKPOINT_TAG + 1]), |key, value| {
            let Some(number) = key.last_chunk().copied().map(u32::from_be_bytes) else { return Ok(true) };
            let target = folder.join(format!("segments/{number}"));
            let segments = self.decode::<Checkpoint>(value)?.segments;
            self.segment_folder(CollectionId(number))
                .link_into(&target, segments.iter().map(|saved| saved.id))?;
            Ok(true)
        })
    }
}

//! Getting an instance to take writes again after one has failed.
//!
//! A write that fails may be in the log all the same, and would come back when that is replayed. So
//! the instance takes no more writes until it has been opened again and that write has been undone.
//! What undoes it is also put in a file, for a start that comes first.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rocksdb::{DB, DBRecoveryMode, ErrorKind, WriteBatch};
use xxhash_rust::xxh3::xxh3_64;

use super::{Database, Place, family};
use crate::store::directory::sync_path;
use crate::store::error::{Context, StoreError, unless_missing};
use crate::store::tuning::DEFAULT;

const UNDO_FILE: &str = "undo";

/// How far mending has got.
#[derive(Default)]
pub(super) struct Mending {
    /// The keys of writes that failed.
    pub doubtful: Vec<Place>,
    /// The instance that failed, until its last user is done. It has applied none of those writes.
    failed: Option<Arc<DB>>,
    /// Puts back what those keys held.
    undo: Option<Vec<u8>>,
    /// Whether the instance is open only for reading, and so may serve while another is opened.
    is_read_only: bool,
}

impl Database {
    pub(super) fn note_failure(&self, error: &StoreError) {
        if matches!(error, StoreError::Database { source, .. } if source.kind() == ErrorKind::Corruption) {
            // Each compaction of a damaged table would stop the writes of every collection again.
            self.compacts.store(false, Ordering::Relaxed);
        }
        if self.failure.swap(Some(Arc::new(error.to_string()))).is_none() {
            tracing::error!(%error, "a shard takes no writes until its storage works again");
        }
    }

    /// The first opening. On a disk too full for that, it can still be read.
    pub(super) fn start(&self, is_new: bool) -> Result<(), StoreError> {
        let mut mending = Mending { undo: self.saved_undo(), ..Mending::default() };
        let instance = match self.open_and_undo(is_new, &mut mending) {
            Err(ref error @ StoreError::Database { ref source, .. })
                if source.kind() == ErrorKind::IOError
                    && self.disk.check_floor().is_err()
                    && !is_new
                    && mending.undo.is_none() =>
            {
                self.note_failure(error);
                self.mending().is_read_only = true;
                self.named(self.open_to_read(&self.path, DBRecoveryMode::PointInTime))?
            }
            opened => opened?,
        };
        self.instance.store(Some(Arc::new(instance)));
        Ok(())
    }

    /// Call it now and then. It tries to mend a failure, and returns whether it has.
    pub fn tend(&self) -> bool {
        let Ok(mut mending) = self.mending.try_lock() else { return false };
        if self.is_failing() {
            return self.mend(&mut mending).inspect_err(|error| self.note_failure(error)).unwrap_or(false);
        }
        drop(mending);
        self.witness.note_manifest();
        if self.witness.has_lost_log() {
            tracing::warn!(path = %self.path.display(), "the database's log was removed; starting another");
            // Only a flush with something to save begins a new log.
            let nothing = |instance: &DB| {
                let mut batch = WriteBatch::default();
                batch.delete_cf(family(instance, DEFAULT), []);
                batch
            };
            self.write(nothing, Vec::new).and_then(|()| self.flush()).ok();
        }
        false
    }

    /// Each step can be taken again if a later one fails.
    fn mend(&self, mending: &mut Mending) -> Result<bool, StoreError> {
        if !mending.is_read_only {
            mending.failed = mending.failed.take().or_else(|| self.instance.swap(None));
        }
        if let Some(failed) = &mut mending.failed {
            // This also ends a compaction that someone is waiting for.
            failed.cancel_all_background_work(false);
            let Some(failed) = Arc::get_mut(failed) else { return Ok(false) };
            let mut undo = WriteBatch::default();
            for (name, key) in &mending.doubtful {
                match self.named(failed.get_cf(family(failed, name), key))? {
                    Some(value) => undo.put_cf(family(failed, name), key, value),
                    None => undo.delete_cf(family(failed, name), key),
                }
            }
            self.save_undo(undo.data());
            *mending = Mending { undo: Some(undo.data().to_vec()), ..Mending::default() };
        }
        self.instance.store(Some(Arc::new(self.open_and_undo(false, mending)?)));
        mending.is_read_only = false;
        self.failure.store(None);
        tracing::info!(path = %self.path.display(), "the shard takes writes again");
        Ok(true)
    }

    fn open_and_undo(&self, is_new: bool, mending: &mut Mending) -> Result<DB, StoreError> {
        let instance = self.open_instance(is_new)?;
        if let Some(undo) = &mending.undo {
            self.write_to(&instance, WriteBatch::from_data(undo))?;
            // It must be gone for good before the next write, or a start would undo that too.
            let path = self.undo_path();
            unless_missing(fs::remove_file(&path)).while_trying("remove", &path)?;
            sync_path(&self.path.join(".."))?;
            mending.undo = None;
        }
        Ok(instance)
    }

    fn undo_path(&self) -> PathBuf {
        self.path.with_file_name(UNDO_FILE)
    }

    /// As far as a failing disk allows.
    fn save_undo(&self, undo: &[u8]) {
        if fs::write(self.undo_path(), [undo, &xxh3_64(undo).to_le_bytes()].concat()).is_ok() {
            sync_path(&self.undo_path()).and_then(|()| sync_path(&self.path.join(".."))).ok();
        }
    }

    fn saved_undo(&self) -> Option<Vec<u8>> {
        let saved = fs::read(self.undo_path()).ok()?;
        let (undo, checksum) = saved.split_last_chunk()?;
        (xxh3_64(undo).to_le_bytes() == *checksum).then(|| undo.to_vec())
    }
}

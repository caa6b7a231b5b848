//! Whether a database's files hold all that they should. These checks open it only to read, since
//! opening it for writes removes whatever RocksDB cannot make sense of.

use std::path::Path;
use std::sync::PoisonError;

use rocksdb::{DB, DBRecoveryMode};

use super::{Database, scan};
use crate::store::error::{StoreError, damaged};
use crate::store::tuning::{FAMILIES, families};

impl Database {
    pub(super) fn open_to_read(&self, path: &Path, mode: DBRecoveryMode) -> Result<DB, rocksdb::Error> {
        let mut options = self.options.clone();
        options.set_wal_recovery_mode(mode);
        DB::open_cf_descriptors_read_only(&options, path, families(false), false)
    }

    pub(super) fn check_nothing_is_lost(&self) -> Result<(), StoreError> {
        self.witness.check_manifest()?;
        let last_write =
            |mode| self.open_to_read(&self.path, mode).map(|instance| instance.latest_sequence_number());
        let tear = match last_write(DBRecoveryMode::AbsoluteConsistency) {
            Ok(sequence) => return self.witness.check_sequence(sequence),
            Err(tear) => tear,
        };
        match last_write(DBRecoveryMode::PointInTime) {
            Ok(sequence) => self.witness.check_sequence(sequence)?,
            Err(error) if error == tear => return self.named(Err(error)),
            Err(error) => {
                return Err(damaged(&self.path, format!("in its log ({}): {error}", self.witness.logs())));
            }
        }
        tracing::warn!(path = %self.path.display(), %tear, "dropping the torn end of a log");
        Ok(())
    }

    /// Fails, with the name of a damaged file, unless a start would succeed and could read every entry.
    pub fn verify(&self) -> Result<(), StoreError> {
        let instance = self.instance()?;
        self.named(read_through(&instance))?;
        // Writes wait while the log is read, so it should be short.
        self.flush().ok();
        let _held = self.disk.turnstile.write().unwrap_or_else(PoisonError::into_inner);
        let keeps_files = instance.disable_file_deletions().is_ok();
        let checked = self.check_nothing_is_lost();
        if keeps_files {
            self.named(instance.enable_file_deletions())?;
        }
        checked
    }

    /// The same for a copy of it, which nothing writes to.
    pub fn verify_copy(&self, path: &Path) -> Result<(), StoreError> {
        let copy = self.open_to_read(path, DBRecoveryMode::AbsoluteConsistency);
        self.named(copy.and_then(|copy| read_through(&copy)))
    }
}

/// Reading checks RocksDB's checksums.
fn read_through(instance: &DB) -> Result<(), rocksdb::Error> {
    FAMILIES.into_iter().try_for_each(|name| scan(instance, name, (&[], &[u8::MAX; 5]), |_, _| true))
}

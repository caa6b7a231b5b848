//! One RocksDB instance: opening it whole, synced writes, and mending it after one has failed.
//!
//! A write that fails may be in the log all the same, and would come back when that is replayed. So
//! the instance takes no more writes until it has been opened again and that write has been undone.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwapOption;
use rocksdb::{
    ColumnFamily, DB, DBRawIterator, DBRecoveryMode, Options, ReadOptions, WriteBatch, WriteOptions,
};

use super::disk::Disk;
use super::error::{StoreError, damaged};
use super::tuning::{FAMILIES, families, instance_options, write_buffer_bytes};
use super::witness::Witness;

/// A family and a key in it.
pub(super) type Place = (&'static str, Vec<u8>);

/// How far mending has got.
#[derive(Default)]
struct Mending {
    /// The keys of writes that failed.
    doubtful: Vec<Place>,
    /// The instance that failed, until its last user is done. It has applied none of those writes.
    failed: Option<Arc<DB>>,
    /// What those keys held.
    undo: Vec<(Place, Option<Vec<u8>>)>,
}

pub(super) struct Database {
    pub path: PathBuf,
    pub disk: Arc<Disk>,
    options: Options,
    /// None while it is being opened again.
    instance: ArcSwapOption<DB>,
    /// Why it takes no writes.
    failure: ArcSwapOption<String>,
    /// Only side threads take it, and only after a failure.
    mending: Mutex<Mending>,
    witness: Witness,
    /// What has been written since a flush was last due.
    logged_bytes: AtomicUsize,
}

pub(super) fn family<'a>(instance: &'a DB, name: &str) -> &'a ColumnFamily {
    instance.cf_handle(name).expect("every family is opened")
}

impl Database {
    pub fn open(path: &Path, is_new: bool, shards: usize, disk: Arc<Disk>) -> Result<Self, StoreError> {
        let database = Self {
            path: path.to_owned(),
            disk,
            options: instance_options(shards),
            instance: ArcSwapOption::empty(),
            failure: ArcSwapOption::empty(),
            mending: Mutex::default(),
            witness: Witness::open(path, is_new)?,
            logged_bytes: 0.into(),
        };
        database.instance.store(Some(Arc::new(database.open_instance(is_new)?)));
        Ok(database)
    }

    fn open_instance(&self, is_new: bool) -> Result<DB, StoreError> {
        if !is_new {
            self.check_nothing_is_lost()?;
        }
        let mut options = self.options.clone();
        options.create_if_missing(is_new);
        options.create_missing_column_families(is_new);
        let instance = self.named(DB::open_cf_descriptors(&options, &self.path, families()))?;
        self.witness.note_manifest();
        Ok(instance)
    }

    /// It only reads, since opening for writes removes whatever RocksDB cannot make sense of.
    fn check_nothing_is_lost(&self) -> Result<(), StoreError> {
        self.witness.check_manifest()?;
        let last_write = |mode| {
            let mut options = self.options.clone();
            options.set_wal_recovery_mode(mode);
            let instance = DB::open_cf_descriptors_read_only(&options, &self.path, families(), false)?;
            Ok::<_, rocksdb::Error>(instance.latest_sequence_number())
        };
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

    /// Adds the instance's path to an error.
    pub fn named<T>(&self, result: Result<T, rocksdb::Error>) -> Result<T, StoreError> {
        result.map_err(|source| StoreError::Database { path: self.path.clone(), source })
    }

    pub fn instance(&self) -> Result<Arc<DB>, StoreError> {
        self.instance.load_full().ok_or_else(|| self.refusal())
    }

    fn refusal(&self) -> StoreError {
        let cause = self.failure.load_full().map(Arc::unwrap_or_clone);
        StoreError::Mending { cause: cause.unwrap_or_else(|| "the catalog could not be saved".to_owned()) }
    }

    pub fn is_failing(&self) -> bool {
        self.failure.load().is_some()
    }

    /// Fails if a write would be refused.
    pub fn check_writable(&self) -> Result<(), StoreError> {
        let is_refusing = self.is_failing() || self.disk.is_catalog_in_doubt.load(Ordering::SeqCst);
        if is_refusing { Err(self.refusal()) } else { Ok(()) }
    }

    /// Returns once the batch that `fill` makes is on disk. RocksDB joins concurrent calls in one sync.
    /// If it fails, the keys that `doubtful` gives will be put back as they were.
    pub fn write(
        &self,
        fill: impl FnOnce(&DB) -> WriteBatch,
        doubtful: impl FnOnce() -> Vec<Place>,
    ) -> Result<(), StoreError> {
        let _passing = self.disk.turnstile.read().unwrap_or_else(PoisonError::into_inner);
        let instance = self.instance()?;
        self.check_writable()?;
        // Mending waits for `instance` to be dropped, so it cannot miss these keys.
        self.write_to(&instance, fill(&instance)).inspect_err(|error| {
            let mut mending = self.mending.lock().unwrap_or_else(PoisonError::into_inner);
            mending.doubtful.extend(doubtful());
            self.note_failure(error);
        })
    }

    fn write_to(&self, instance: &DB, batch: WriteBatch) -> Result<(), StoreError> {
        let mut options = WriteOptions::default();
        options.set_sync(true);
        self.logged_bytes.fetch_add(batch.size_in_bytes(), Ordering::Relaxed);
        self.named(instance.write_opt(batch, &options))?;
        self.witness.note_sequence(instance.latest_sequence_number());
        Ok(())
    }

    fn note_failure(&self, error: &StoreError) {
        if self.failure.swap(Some(Arc::new(error.to_string()))).is_none() {
            tracing::error!(%error, "a shard takes no writes until its storage works again");
        }
    }

    /// Call it now and then. It tries to mend a failure, and returns whether it has.
    pub fn tend(&self) -> bool {
        let Ok(mut mending) = self.mending.try_lock() else { return false };
        if !self.is_failing() {
            drop(mending);
            self.witness.note_manifest();
            return false;
        }
        self.mend(&mut mending).inspect_err(|error| self.note_failure(error)).unwrap_or(false)
    }

    /// Each step can be taken again if a later one fails.
    fn mend(&self, mending: &mut Mending) -> Result<bool, StoreError> {
        mending.failed = mending.failed.take().or_else(|| self.instance.swap(None));
        if let Some(failed) = &mut mending.failed {
            // This also ends a compaction that someone is waiting for.
            failed.cancel_all_background_work(false);
            let Some(failed) = Arc::get_mut(failed) else { return Ok(false) };
            while let Some((name, key)) = mending.doubtful.last() {
                let value = self.named(failed.get_cf(family(failed, name), key))?;
                mending.undo.extend(mending.doubtful.pop().map(|place| (place, value)));
            }
            mending.failed = None;
        }
        let (instance, mut batch) = (self.open_instance(false)?, WriteBatch::default());
        for ((name, key), value) in &mending.undo {
            match value {
                Some(value) => batch.put_cf(family(&instance, name), key, value),
                None => batch.delete_cf(family(&instance, name), key),
            }
        }
        self.write_to(&instance, batch)?;
        mending.undo = Vec::new();
        self.instance.store(Some(Arc::new(instance)));
        self.failure.store(None);
        tracing::info!(path = %self.path.display(), "the shard takes writes again");
        Ok(true)
    }

    /// What `read` makes of a key's value, if it has one.
    pub fn get<T>(
        &self,
        name: &str,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        let instance = self.instance()?;
        self.named(instance.get_pinned_cf(family(&instance, name), key))?
            .map(|value| read(&value))
            .transpose()
    }

    /// Calls `visit` with each entry from `start` up to `end`, while it returns true.
    pub fn scan(
        &self,
        name: &str,
        (start, end): (&[u8], &[u8]),
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool, StoreError>,
    ) -> Result<(), StoreError> {
        let (instance, mut options) = (self.instance()?, ReadOptions::default());
        options.set_iterate_range(start..end);
        options.fill_cache(false);
        let mut entries: DBRawIterator<'_> = instance.raw_iterator_cf_opt(family(&instance, name), options);
        entries.seek(start);
        while let Some((key, value)) = entries.item() {
            if !visit(key, value)? {
                break;
            }
            entries.next();
        }
        self.named(entries.status())
    }

    /// Says so once, each time that enough has been written for a flush to be worth a file.
    pub fn take_flush_due(&self) -> bool {
        let reset = |bytes| (bytes >= write_buffer_bytes() / 2).then_some(0);
        self.logged_bytes.try_update(Ordering::Relaxed, Ordering::Relaxed, reset).is_ok()
    }

    pub fn flush(&self) -> Result<(), StoreError> {
        let instance = self.instance()?;
        FAMILIES.into_iter().try_for_each(|name| self.named(instance.flush_cf(family(&instance, name))))
    }

    pub fn close(&self) -> Result<(), StoreError> {
        let flushed = self.flush();
        self.instance()?.cancel_all_background_work(true);
        self.witness.note_manifest();
        flushed
    }
}

//! One RocksDB instance: opening it, synced writes, and reads.

mod checks;
mod mending;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwapOption;
use rocksdb::{ColumnFamily, DB, DBRawIterator, Options, ReadOptions, WriteBatch, WriteOptions};

use self::mending::Mending;
use super::disk::Disk;
use super::error::StoreError;
use super::tuning::{FAMILIES, families, instance_options, write_buffer_bytes};
use super::witness::Witness;

/// A family and a key in it.
pub(super) type Place = (&'static str, Vec<u8>);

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
    /// Cleared once a table has been found damaged.
    compacts: AtomicBool,
    witness: Witness,
    /// What has been written since a flush was last due.
    logged_bytes: AtomicUsize,
}

pub(super) fn family<'a>(instance: &'a DB, name: &str) -> &'a ColumnFamily {
    instance.cf_handle(name).expect("every family is opened")
}

fn scan(
    instance: &DB,
    name: &str,
    (start, end): (&[u8], &[u8]),
    mut goes_on: impl FnMut(&[u8], &[u8]) -> bool,
) -> Result<(), rocksdb::Error> {
    let mut options = ReadOptions::default();
    options.set_iterate_range(start..end);
    options.fill_cache(false);
    let mut entries: DBRawIterator<'_> = instance.raw_iterator_cf_opt(family(instance, name), options);
    entries.seek(start);
    while entries.item().is_some_and(|(key, value)| goes_on(key, value)) {
        entries.next();
    }
    entries.status()
}

impl Database {
    pub fn open(path: &Path, is_new: bool, shards: usize, disk: Arc<Disk>) -> Result<Self, StoreError> {
        let database = Self {
            path: path.to_owned(),
            options: instance_options(shards, disk.is_small),
            disk,
            compacts: true.into(),
            instance: ArcSwapOption::empty(),
            failure: ArcSwapOption::empty(),
            mending: Mutex::default(),
            witness: Witness::open(path, is_new)?,
            logged_bytes: 0.into(),
        };
        database.start(is_new)?;
        Ok(database)
    }

    fn open_instance(&self, is_new: bool) -> Result<DB, StoreError> {
        if !is_new {
            self.check_nothing_is_lost()?;
        }
        let mut options = self.options.clone();
        options.create_if_missing(is_new);
        options.create_missing_column_families(is_new);
        let instance = self.named(DB::open_cf_descriptors(
            &options,
            &self.path,
            families(self.compacts.load(Ordering::Relaxed)),
        ))?;
        self.witness.note_manifest();
        Ok(instance)
    }

    fn mending(&self) -> MutexGuard<'_, Mending> {
        self.mending.lock().unwrap_or_else(PoisonError::into_inner)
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
            let mut mending = self.mending();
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

    /// Calls `visit` with each entry from the range's start up to its end, while it returns true.
    pub fn scan(
        &self,
        name: &str,
        range: (&[u8], &[u8]),
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool, StoreError>,
    ) -> Result<(), StoreError> {
        let mut visited = Ok(true);
        let goes_on = |key: &[u8], value: &[u8]| {
            visited = visit(key, value);
            matches!(visited, Ok(true))
        };
        self.named(scan(&*self.instance()?, name, range, goes_on))?;
        visited.map(drop)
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

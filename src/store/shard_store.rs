//! One shard's RocksDB instance: its documents, its change log and its checkpoints.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB, DBCompressionType, DBRawIterator,
    Env, Options, ReadOptions, WriteBatch, WriteOptions,
};
use serde::de::DeserializeOwned;

use super::directory::sync_path;
use super::error::{Context, StoreError, damaged};
use super::records::{Checkpoint, CollectionId, Commit, DOCUMENT_KEY_HEAD, StoredDocument};
use super::segment_file::SegmentFolder;
use crate::index::Slot;

pub(super) const DOCUMENTS: &str = "documents";
const CHANGES: &str = "changes";
pub(super) const FAMILIES: [&str; 3] = ["default", DOCUMENTS, CHANGES];
const CHECKPOINT_TAG: u8 = b'p';

/// After a crash RocksDB replays its own log, so this also bounds the start.
const WRITE_BUFFER_BYTES: usize = 16 << 20;
const MAX_LOG_BYTES: u64 = 64 << 20;
/// Searches never read RocksDB. Recovery does, and updates of documents with hidden values.
const BLOCK_CACHE_BYTES: usize = 8 << 20;
const MAX_OPEN_FILES: i32 = 128;

/// A shard's storage. Each is an instance of its own, as families of one share a log and a mutex.
pub struct ShardStore {
    pub(super) db: DB,
    pub(super) path: PathBuf,
    pub(super) segments: PathBuf,
    last_write_failed: AtomicBool,
    /// What has been written since a flush was last due.
    logged_bytes: AtomicUsize,
}

fn family_options(cache: &Cache, write_buffer_bytes: usize) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(cache);
    table.set_cache_index_and_filter_blocks(true);
    table.set_block_size(32 << 10);
    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(write_buffer_bytes);
    options.set_max_write_buffer_number(3);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_bottommost_compression_type(DBCompressionType::Zstd);
    options.set_bottommost_compression_options(-14, 1, 0, 0, true);
    // Many small files cost little when nothing reads them, and compacting late saves rewrites.
    options.set_level_zero_file_num_compaction_trigger(16);
    options.set_level_zero_slowdown_writes_trigger(64);
    options.set_level_zero_stop_writes_trigger(96);
    options
}

impl ShardStore {
    /// Starts RocksDB's background threads, which every instance shares.
    pub(super) fn size_thread_pools(shards: usize, path: &Path) -> Result<(), StoreError> {
        let mut env = Env::new().map_err(|source| StoreError::Database { path: path.to_owned(), source })?;
        env.set_high_priority_background_threads(shards.div_ceil(2) as i32);
        env.set_low_priority_background_threads(shards.div_ceil(2) as i32);
        env.lower_thread_pool_io_priority();
        Ok(())
    }

    pub(super) fn open(shard_path: &Path, is_new: bool) -> Result<Self, StoreError> {
        let (path, segments) = (shard_path.join("db"), shard_path.join("segments"));
        if !is_new && !path.exists() {
            return Err(damaged(shard_path, "its database is missing; restore it from a backup"));
        }
        std::fs::create_dir_all(&segments).while_trying("create", &segments)?;
        let mut options = Options::default();
        options.create_if_missing(is_new);
        options.create_missing_column_families(is_new);
        options.set_max_open_files(MAX_OPEN_FILES);
        options.set_max_file_opening_threads(1);
        options.set_keep_log_file_num(3);
        options.set_max_log_file_size(4 << 20);
        options.set_max_total_wal_size(MAX_LOG_BYTES);
        options.set_bytes_per_sync(1 << 20);
        // Otherwise RocksDB reserves room for a whole log and manifest, even in an empty shard.
        options.set_manifest_preallocation_size(64 << 10);
        let cache = Cache::new_lru_cache(BLOCK_CACHE_BYTES);
        let family = |(name, bytes)| ColumnFamilyDescriptor::new(name, family_options(&cache, bytes));
        let small = WRITE_BUFFER_BYTES / 4;
        let families = [("default", small), (DOCUMENTS, WRITE_BUFFER_BYTES), (CHANGES, small)].map(family);
        let db = DB::open_cf_descriptors(&options, &path, families);
        let db = db.map_err(|source| StoreError::Database { path: path.clone(), source })?;
        if is_new {
            sync_path(shard_path)?;
        }
        Ok(Self { db, path, segments, last_write_failed: false.into(), logged_bytes: 0.into() })
    }

    pub(super) fn family(&self, name: &str) -> &ColumnFamily {
        self.db.cf_handle(name).expect("`open` opened every family")
    }

    pub(super) fn failed(&self, source: rocksdb::Error) -> StoreError {
        StoreError::Database { path: self.path.clone(), source }
    }

    /// Returns once the batch is on disk. RocksDB joins concurrent calls in one sync.
    pub(super) fn write_synced(&self, batch: WriteBatch) -> Result<(), StoreError> {
        let mut options = WriteOptions::default();
        options.set_sync(true);
        self.logged_bytes.fetch_add(batch.size_in_bytes(), Ordering::Relaxed);
        let written = self.db.write_opt(batch, &options);
        self.last_write_failed.store(written.is_err(), Ordering::Relaxed);
        written.map_err(|source| self.failed(source))
    }

    /// Whether the latest write failed.
    pub fn is_failing(&self) -> bool {
        self.last_write_failed.load(Ordering::Relaxed)
    }

    /// Tries a write that changes nothing.
    pub fn probe(&self) -> Result<(), StoreError> {
        self.write_synced(WriteBatch::default())
    }

    /// Calls `visit` with each entry from `start` up to `end`, while it returns true.
    pub(super) fn scan(
        &self,
        family: &str,
        (start, end): (&[u8], &[u8]),
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool, StoreError>,
    ) -> Result<(), StoreError> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(start..end);
        options.fill_cache(false);
        let mut entries: DBRawIterator<'_> = self.db.raw_iterator_cf_opt(self.family(family), options);
        entries.seek(start);
        while let Some((key, value)) = entries.item() {
            if !visit(key, value)? {
                break;
            }
            entries.next();
        }
        entries.status().map_err(|source| self.failed(source))
    }

    fn decode<T: DeserializeOwned>(&self, value: &[u8]) -> Result<T, StoreError> {
        postcard::from_bytes(value).map_err(|error| damaged(&self.path, error))
    }

    fn decode_document(&self, value: &[u8]) -> Result<StoredDocument, StoreError> {
        StoredDocument::from_value(value)
            .ok_or_else(|| damaged(&self.path, "a document's record is cut short"))
    }

    /// Where a collection's segment files are.
    pub fn segment_folder(&self, collection: CollectionId) -> SegmentFolder {
        SegmentFolder::new(self.segments.join(collection.0.to_string()))
    }

    /// Makes a commit durable: its documents and its log record, in one batch and one sync.
    pub fn commit(&self, collection: CollectionId, commit: &Commit) -> Result<(), StoreError> {
        let documents = self.family(DOCUMENTS);
        let size = |change: &super::Change| {
            52 + 2 * change.id.len() + change.document.as_ref().map_or(0, |document| document.json.len())
        };
        let mut batch = WriteBatch::with_capacity_bytes(commit.changes.iter().map(size).sum::<usize>() + 64);
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for change in &commit.changes {
            collection.write_document_key(change.slot, &change.id, &mut key);
            match &change.document {
                Some(document) => {
                    document.write_value(change.sequence, &mut value);
                    batch.put_cf(documents, &key, &value);
                }
                None => batch.delete_cf(documents, &key),
            }
        }
        let record = postcard::to_stdvec(commit).expect("plain data serialises into a vector");
        batch.put_cf(self.family(CHANGES), collection.change_key(commit.number), record);
        self.write_synced(batch)
    }

    /// The logged commits that follow number `after`, in order, until they hold `max_changes`.
    pub fn commits_after(
        &self,
        collection: CollectionId,
        after: u64,
        max_changes: usize,
    ) -> Result<Vec<Commit>, StoreError> {
        let (mut commits, mut changes) = (Vec::new(), 0);
        self.scan(CHANGES, (&collection.change_key(after + 1), &collection.prefix_end()), |_, value| {
            let commit: Commit = self.decode(value)?;
            changes += commit.changes.len();
            commits.push(commit);
            Ok(changes < max_changes)
        })?;
        Ok(commits)
    }

    /// The current document with this id.
    pub fn document(&self, collection: CollectionId, id: &str) -> Result<Option<StoredDocument>, StoreError> {
        let mut key = Vec::new();
        collection.write_document_key(Slot::of(id), id, &mut key);
        let value =
            self.db.get_pinned_cf(self.family(DOCUMENTS), key).map_err(|source| self.failed(source))?;
        value.map(|value| self.decode_document(&value)).transpose()
    }

    /// About `max_bytes` of the documents whose keys follow that of id `after`, each with its id.
    pub fn documents_after(
        &self,
        collection: CollectionId,
        after: Option<&str>,
        max_bytes: usize,
    ) -> Result<Vec<(Box<str>, StoredDocument)>, StoreError> {
        let mut start = collection.prefix().to_vec();
        if let Some(id) = after {
            collection.write_document_key(Slot::of(id), id, &mut start);
            start.push(0);
        }
        let (mut documents, mut bytes) = (Vec::new(), 0);
        self.scan(DOCUMENTS, (&start, &collection.prefix_end()), |key, value| {
            let id = key.get(DOCUMENT_KEY_HEAD..).and_then(|id| str::from_utf8(id).ok());
            let id = id.ok_or_else(|| damaged(&self.path, "a document's key holds no id"))?;
            documents.push((id.into(), self.decode_document(value)?));
            bytes += value.len();
            Ok(bytes < max_bytes)
        })?;
        Ok(documents)
    }

    /// The collection's last checkpoint, or an empty one.
    pub fn checkpoint(&self, collection: CollectionId) -> Result<Checkpoint, StoreError> {
        let value =
            self.db.get_pinned(collection.tagged(CHECKPOINT_TAG)).map_err(|source| self.failed(source))?;
        value.map_or_else(|| Ok(Checkpoint::default()), |value| self.decode(&value))
    }

    /// Saves a checkpoint whose files are synced, and drops the log records that it covers.
    pub fn save_checkpoint(
        &self,
        collection: CollectionId,
        checkpoint: &Checkpoint,
    ) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        let record = postcard::to_stdvec(checkpoint).expect("plain data serialises into a vector");
        batch.put(collection.tagged(CHECKPOINT_TAG), record);
        let [start, end] = [0, checkpoint.progress.commit + 1].map(|commit| collection.change_key(commit));
        batch.delete_range_cf(self.family(CHANGES), start, end);
        self.write_synced(batch)
    }

    /// Removes all of a collection. Safe to repeat.
    pub fn purge(&self, collection: CollectionId) -> Result<(), StoreError> {
        let (start, end) = (collection.prefix(), collection.prefix_end());
        let mut batch = WriteBatch::default();
        batch.delete(collection.tagged(CHECKPOINT_TAG));
        for family in [DOCUMENTS, CHANGES] {
            batch.delete_range_cf(self.family(family), start, end);
        }
        self.write_synced(batch)?;
        self.segment_folder(collection).remove()
    }

    /// Gives a purged collection's space back: a range delete alone frees nothing.
    pub fn reclaim(&self, collection: CollectionId) {
        let mut options = rocksdb::CompactOptions::default();
        options.set_exclusive_manual_compaction(false);
        for family in [DOCUMENTS, CHANGES] {
            self.db.compact_range_cf_opt(
                self.family(family),
                Some(collection.prefix()),
                Some(collection.prefix_end()),
                &options,
            );
        }
    }

    /// Says so once, each time that enough has been written for a flush to be worth a file.
    pub fn take_flush_due(&self) -> bool {
        let reset = |bytes| (bytes >= WRITE_BUFFER_BYTES / 2).then_some(0);
        self.logged_bytes.try_update(Ordering::Relaxed, Ordering::Relaxed, reset).is_ok()
    }

    /// Empties RocksDB's log and write buffers into its files.
    pub fn flush(&self) -> Result<(), StoreError> {
        let flush = |name| self.db.flush_cf(self.family(name)).map_err(|source| self.failed(source));
        FAMILIES.into_iter().try_for_each(flush)
    }

    /// Flushes and stops RocksDB's background work, so that this process can end and the next has
    /// nothing to replay.
    pub fn close(&self) -> Result<(), StoreError> {
        let flushed = self.flush();
        self.db.cancel_all_background_work(true);
        flushed
    }
}

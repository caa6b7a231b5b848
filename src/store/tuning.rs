//! RocksDB's options.

use std::path::Path;

use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamilyDescriptor, DBCompressionType, Env, Options, WriteBufferManager,
};
use rustix::process::{Resource, getrlimit};

use super::error::StoreError;
use crate::memory::scaled;

pub(super) const DEFAULT: &str = "default";
pub(super) const DOCUMENTS: &str = "documents";
pub(super) const CHANGES: &str = "changes";
pub(super) const FAMILIES: [&str; 3] = [DEFAULT, DOCUMENTS, CHANGES];

/// After a crash RocksDB replays its own log, so this also bounds the start.
const WRITE_BUFFER_BYTES: usize = 16 << 20;
/// Searches never read RocksDB. Recovery does, and updates of documents with hidden values.
const BLOCK_CACHE_BYTES: usize = 8 << 20;
const MAX_MANIFEST_BYTES: usize = 4 << 20;
/// The least is RocksDB's own.
const OPEN_FILES: (u64, u64) = (20, 128);

pub(super) fn write_buffer_bytes() -> usize {
    scaled(WRITE_BUFFER_BYTES)
}

/// Starts RocksDB's background threads, which every instance shares.
pub(super) fn size_thread_pools(shards: usize, path: &Path) -> Result<(), StoreError> {
    let mut env = Env::new().map_err(|source| StoreError::Database { path: path.to_owned(), source })?;
    env.set_high_priority_background_threads(shards.div_ceil(2) as i32);
    env.set_low_priority_background_threads(shards.div_ceil(2) as i32);
    env.lower_thread_pool_io_priority();
    Ok(())
}

/// For one of so many instances.
pub(super) fn instance_options(shards: usize, is_disk_small: bool) -> Options {
    // Connections may take three quarters of the descriptors.
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 8;
    let mut options = Options::default();
    options.set_max_open_files((descriptors / shards as u64).clamp(OPEN_FILES.0, OPEN_FILES.1) as i32);
    options.set_max_file_opening_threads(1);
    options.set_keep_log_file_num(3);
    options.set_max_log_file_size(4 << 20);
    options.set_max_total_wal_size(4 * write_buffer_bytes() as u64);
    options.set_write_buffer_manager(&WriteBufferManager::new_write_buffer_manager(
        4 * write_buffer_bytes(),
        false,
    ));
    options.set_bytes_per_sync(1 << 20);
    options.set_max_manifest_file_size(MAX_MANIFEST_BYTES);
    // Otherwise RocksDB reserves room for a whole manifest, even in an empty shard.
    options.set_manifest_preallocation_size(64 << 10);
    if is_disk_small {
        // Each log would take the room of a whole write buffer at once.
        return options.get_options_from_string("allow_fallocate=false").expect("RocksDB has this option");
    }
    options
}

/// The families of one instance, which share a cache.
pub(super) fn families(compacts: bool) -> [ColumnFamilyDescriptor; 3] {
    let cache = Cache::new_lru_cache(scaled(BLOCK_CACHE_BYTES));
    FAMILIES.map(|name| {
        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&cache);
        table.set_cache_index_and_filter_blocks(true);
        table.set_block_size(32 << 10);
        let mut options = Options::default();
        options.set_block_based_table_factory(&table);
        options.set_write_buffer_size(write_buffer_bytes() / if name == DOCUMENTS { 1 } else { 4 });
        options.set_max_write_buffer_number(3);
        options.set_disable_auto_compactions(!compacts);
        options.set_compression_type(DBCompressionType::Lz4);
        options.set_bottommost_compression_type(DBCompressionType::Zstd);
        options.set_bottommost_compression_options(-14, 1, 0, 0, true);
        // Many small files cost little when nothing reads them, and compacting late saves rewrites.
        options.set_level_zero_file_num_compaction_trigger(16);
        options.set_level_zero_slowdown_writes_trigger(64);
        options.set_level_zero_stop_writes_trigger(96);
        ColumnFamilyDescriptor::new(name, options)
    })
}

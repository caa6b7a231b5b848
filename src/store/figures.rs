//! What a shard's storage holds: its sizes, its ids, and compacting it on request.

use std::collections::BTreeMap;
use std::path::Path;

use rocksdb::{BottommostLevelCompaction, CompactOptions, properties};
use serde::Serialize;

use super::error::{Context, StoreError};
use super::records::{CollectionId, DOCUMENT_KEY_HEAD};
use super::shard_store::{DOCUMENTS, FAMILIES, ShardStore};

/// One column family, by RocksDB's own account.
#[derive(Debug, Serialize)]
#[allow(missing_docs, reason = "the names are those of `/rocksdb`")]
pub struct FamilyFigures {
    pub estimated_keys: u64,
    pub sst_bytes: u64,
    pub memtable_bytes: u64,
    pub pending_compaction_bytes: u64,
    /// From level 0 to the last that has any.
    pub files_by_level: Vec<u64>,
}

/// One shard's storage.
#[derive(Debug, Serialize)]
#[allow(missing_docs, reason = "the names are those of `/rocksdb`")]
pub struct StorageFigures {
    /// All of its files: RocksDB's and the segments.
    pub disk_bytes: u64,
    pub sst_bytes: u64,
    pub wal_bytes: u64,
    pub segment_bytes: u64,
    pub memtable_bytes: u64,
    pub block_cache_bytes: u64,
    pub pending_compaction_bytes: u64,
    pub running_compactions: u64,
    pub running_flushes: u64,
    pub background_errors: u64,
    /// Whether RocksDB is slowing or stopping writes, until compaction has caught up.
    pub write_stalled: bool,
    /// Whether the latest write failed.
    pub write_failed: bool,
    pub families: BTreeMap<&'static str, FamilyFigures>,
}

/// The file system that holds the data.
#[derive(Debug, Serialize)]
#[allow(missing_docs, reason = "the names say it")]
pub struct DiskSpace {
    pub total_bytes: u64,
    pub used_bytes: u64,
    pub available_bytes: u64,
}

/// The size of the files under `path` that are `counted`. One that vanishes meanwhile counts for nothing.
fn bytes_under(path: &Path, counted: fn(&Path) -> bool) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => bytes_under(&entry.path(), counted),
        Ok(metadata) if counted(&entry.path()) => metadata.len(),
        _ => 0,
    };
    std::fs::read_dir(path).into_iter().flatten().flatten().map(size).sum()
}

impl ShardStore {
    /// Its figures as they are now.
    pub fn figures(&self) -> Result<StorageFigures, StoreError> {
        let property = |family, name: &properties::PropName| {
            let value = self.db.property_int_value_cf(self.family(family), name);
            value.map(Option::unwrap_or_default).map_err(|source| self.failed(source))
        };
        let files = self.db.live_files().map_err(|source| self.failed(source))?;
        let mut families = BTreeMap::new();
        for family in FAMILIES {
            let mut files_by_level = Vec::new();
            for file in files.iter().filter(|file| file.column_family_name == family) {
                files_by_level.resize(files_by_level.len().max(file.level as usize + 1), 0);
                files_by_level[file.level as usize] += 1;
            }
            let figures = FamilyFigures {
                estimated_keys: property(family, properties::ESTIMATE_NUM_KEYS)?,
                sst_bytes: property(family, properties::LIVE_SST_FILES_SIZE)?,
                memtable_bytes: property(family, properties::SIZE_ALL_MEM_TABLES)?,
                pending_compaction_bytes: property(family, properties::ESTIMATE_PENDING_COMPACTION_BYTES)?,
                files_by_level,
            };
            families.insert(family, figures);
        }
        // These are the instance's, and every family gives the same.
        let shared = |name| property(DOCUMENTS, name);
        let segment_bytes = bytes_under(&self.segments, |_| true);
        Ok(StorageFigures {
            disk_bytes: bytes_under(&self.path, |_| true) + segment_bytes,
            sst_bytes: families.values().map(|family| family.sst_bytes).sum(),
            wal_bytes: bytes_under(&self.path, |file| file.extension().is_some_and(|own| own == "log")),
            segment_bytes,
            memtable_bytes: families.values().map(|family| family.memtable_bytes).sum(),
            block_cache_bytes: shared(properties::BLOCK_CACHE_USAGE)?,
            pending_compaction_bytes: families.values().map(|family| family.pending_compaction_bytes).sum(),
            running_compactions: shared(properties::NUM_RUNNING_COMPACTIONS)?,
            running_flushes: shared(properties::NUM_RUNNING_FLUSHES)?,
            background_errors: shared(properties::BACKGROUND_ERRORS)?,
            write_stalled: shared(properties::IS_WRITE_STOPPED)?
                + shared(properties::ACTUAL_DELAYED_WRITE_RATE)?
                > 0,
            write_failed: self.is_failing(),
            families,
        })
    }

    /// The room on its file system.
    pub fn disk_space(&self) -> Result<DiskSpace, StoreError> {
        let disk = rustix::fs::statvfs(&self.path).map_err(std::io::Error::from);
        let disk = disk.while_trying("measure the disk of", &self.path)?;
        Ok(DiskSpace {
            total_bytes: disk.f_blocks * disk.f_frsize,
            used_bytes: disk.f_blocks.saturating_sub(disk.f_bfree) * disk.f_frsize,
            available_bytes: disk.f_bavail * disk.f_frsize,
        })
    }

    /// Rewrites all of RocksDB's files, without what has been deleted or replaced. Writes go on.
    pub fn compact(&self) -> Result<(), StoreError> {
        self.flush()?;
        let mut options = CompactOptions::default();
        options.set_exclusive_manual_compaction(false);
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        for family in FAMILIES {
            self.db.compact_range_cf_opt(self.family(family), None::<&[u8]>, None::<&[u8]>, &options);
        }
        Ok(())
    }

    /// Gives `visit` each id that the collection had before the first call, while it returns true.
    pub fn visit_ids(
        &self,
        collection: CollectionId,
        mut visit: impl FnMut(&str) -> bool,
    ) -> Result<(), StoreError> {
        self.scan(DOCUMENTS, (&collection.prefix(), &collection.prefix_end()), |key, _| {
            Ok(visit(&String::from_utf8_lossy(key.get(DOCUMENT_KEY_HEAD..).unwrap_or_default())))
        })
    }
}

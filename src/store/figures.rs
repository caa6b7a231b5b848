//! What a shard's storage holds: its sizes, and compacting or checking it on request.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use rocksdb::{BottommostLevelCompaction, CompactOptions, WriteBatch, properties};
use serde::Serialize;

use super::database::family;
use super::error::{Context, StoreError};
use super::shard_store::ShardStore;
use super::tuning::{DOCUMENTS, FAMILIES};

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
    /// Whether a write has failed, and the shard has not recovered yet.
    pub write_failed: bool,
    pub families: BTreeMap<&'static str, FamilyFigures>,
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
        // One that is being opened again has only its files to tell of.
        let db = self.db.instance().ok();
        let property = |own, name: &properties::PropName| {
            let value = db.as_ref().map_or(Ok(None), |db| db.property_int_value_cf(family(db, own), name));
            self.db.named(value.map(Option::unwrap_or_default))
        };
        let files = self.db.named(db.as_ref().map_or(Ok(Vec::new()), |db| db.live_files()))?;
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
            disk_bytes: bytes_under(&self.db.path, |_| true) + segment_bytes,
            sst_bytes: families.values().map(|family| family.sst_bytes).sum(),
            wal_bytes: bytes_under(&self.db.path, |file| file.extension().is_some_and(|own| own == "log")),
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
            write_failed: self.db.is_failing(),
            families,
        })
    }

    /// Rewrites all of RocksDB's files, without what has been deleted or replaced. Writes go on.
    pub fn compact(&self) -> Result<(), StoreError> {
        self.flush()?;
        let (db, mut options) = (self.db.instance()?, CompactOptions::default());
        options.set_exclusive_manual_compaction(false);
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        let errors = || self.db.named(db.property_int_value(properties::BACKGROUND_ERRORS));
        let before = errors()?;
        for name in FAMILIES {
            db.compact_range_cf_opt(family(&db, name), None::<&[u8]>, None::<&[u8]>, &options);
        }
        if errors()? == before {
            return Ok(());
        }
        // The binding drops the error, and the next write meets it.
        drop(db);
        self.db.write(|_| WriteBatch::default(), Vec::new)?;
        Err(io::Error::other("the file LOG there has the cause")).while_trying("compact", &self.db.path)
    }

    /// Reads all of RocksDB's files. The error names the first that is damaged.
    pub fn verify(&self) -> Result<(), StoreError> {
        self.db.verify()
    }
}

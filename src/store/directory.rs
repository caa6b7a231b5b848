//! The data directory: its lock, its format version and its shards.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cut;
use super::disk::Disk;
use super::error::{Context, StoreError, damaged, unless_missing};
use super::shard_store::ShardStore;
use super::tuning::size_thread_pools;
use crate::memory::report_thread_count;

/// The layout of everything but segment files, which have their own and can be rebuilt.
const FORMAT: u32 = 1;
/// A directory that has shards does not open without this file.
pub const FORMAT_FILE: &str = "format.json";
const KEY_FILE: &str = "api-key";

#[derive(Debug, Serialize, Deserialize)]
struct Format {
    format: u32,
    /// Recorded so that a lost shard is reported, and not made anew.
    #[serde(default)]
    shards: usize,
}

/// A data directory that this process has locked.
#[derive(Debug)]
pub struct DataDirectory {
    path: PathBuf,
    _lock: File,
}

impl DataDirectory {
    /// Locks the directory at `path`, making it if need be. One of a newer format is left untouched.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        read_format(path)?;
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .while_trying("create the data directory", path)?;
        let lock_path = path.join("lock");
        let lock = File::create(&lock_path).while_trying("create", &lock_path)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse(path.to_owned())),
            Err(TryLockError::Error(error)) => Err(error).while_trying("lock", &lock_path),
        }
    }

    /// Opens every shard, side by side, and adds new ones until there are at least `wanted`.
    /// Call it before any thread is pinned: RocksDB's threads inherit their starter's affinity and weight.
    pub fn open_shards(
        &self,
        wanted: usize,
        min_free_bytes: Option<u64>,
    ) -> Result<Vec<ShardStore>, StoreError> {
        let shards_path = self.path.join("shards");
        let existing = match read_format(&self.path)? {
            Some(format) => format.shards,
            None if shards_path.exists() => {
                return Err(damaged(&self.path, format!("it has shards but no {FORMAT_FILE}")));
            }
            None => {
                write_format(&self.path, 0)?;
                0
            }
        };
        let leftover = self.path.join(cut::FOLDER);
        unless_missing(fs::remove_dir_all(&leftover)).while_trying("remove", &leftover)?;
        let shard_path = |shard: usize| shards_path.join(shard.to_string());
        // Those past the recorded number were being added, or the record is wrong.
        let present = (existing..).take_while(|&shard| shard_path(shard).exists()).count();
        let count = wanted.max(existing + present);
        if let Some(lost) = (0..existing).map(shard_path).find(|path| !path.join("db").exists()) {
            let problem = format!("{FORMAT_FILE} lists it, and its database is missing; restore a snapshot");
            return Err(damaged(&lost, problem));
        }
        size_thread_pools(count, &shards_path)?;
        let disk = Disk::watch(&self.path, count, min_free_bytes)?;
        let stores = side_by_side(count, |shard| {
            ShardStore::open(&shard_path(shard), (shard, count), shard >= existing, disk.clone())
        })?;
        // They hold keys, and the directory above may have been made by someone else.
        fs::set_permissions(&shards_path, fs::Permissions::from_mode(0o700)).ok();
        if count > existing {
            sync_path(&shards_path)?;
            write_format(&self.path, count)?;
            // The directory may be new, too.
            sync_path(&self.path.join("..")).ok();
        }
        Ok(stores)
    }

    /// The key kept here, and its file. `make` is called if there is none yet.
    pub fn api_key(&self, make: impl FnOnce() -> String) -> Result<(String, PathBuf), StoreError> {
        let path = self.path.join(KEY_FILE);
        if !path.exists() {
            replace_file(&self.path, KEY_FILE, &make())?;
        }
        // What is left of a key that was cut short could be guessed.
        match fs::read_to_string(&path).while_trying("read", &path)?.strip_suffix('\n').map(str::trim) {
            None | Some("") => {
                Err(damaged(&path, "it holds no whole line; delete it to have a new key made"))
            }
            Some(key) => Ok((key.to_owned(), path)),
        }
    }
}

/// Runs `work` for each of so many shards, each on a thread of its own.
pub(super) fn side_by_side<T: Send>(
    shards: usize,
    work: impl Fn(usize) -> Result<T, StoreError> + Sync,
) -> Result<Vec<T>, StoreError> {
    let work = |shard| (work(shard), report_thread_count()).0;
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..shards).map(|shard| scope.spawn(move || work(shard))));
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}

pub(super) fn write_format(directory: &Path, shards: usize) -> Result<(), StoreError> {
    let text = serde_json::to_string(&Format { format: FORMAT, shards }).expect("two numbers serialise");
    replace_file(directory, FORMAT_FILE, &text)
}

/// Writes a one-line file, all or nothing, that only its owner can read.
fn replace_file(directory: &Path, name: &str, line: &str) -> Result<(), StoreError> {
    let (path, draft) = (directory.join(name), directory.join(format!("{name}.new")));
    let write = || {
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        writeln!(file, "{line}")?;
        file.sync_all()?;
        fs::rename(&draft, &path)
    };
    write().while_trying("write", &path)?;
    sync_path(directory)
}

fn read_format(directory: &Path) -> Result<Option<Format>, StoreError> {
    let path = directory.join(FORMAT_FILE);
    match fs::read(&path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        read => parse_format(&read.while_trying("read", &path)?, directory).map(Some),
    }
}

fn parse_format(text: &[u8], directory: &Path) -> Result<Format, StoreError> {
    match serde_json::from_slice(text).map_err(|error| damaged(&directory.join(FORMAT_FILE), error))? {
        Format { format, .. } if format > FORMAT => {
            Err(StoreError::FormatTooNew { path: directory.to_owned(), found: format, newest: FORMAT })
        }
        format => Ok(format),
    }
}

/// Fails unless this build can open `directory`, whose [`FORMAT_FILE`] holds `text`.
pub fn check_format(text: &[u8], directory: &Path) -> Result<(), StoreError> {
    parse_format(text, directory).map(drop)
}

/// Syncs a file, or the names in a directory.
pub(super) fn sync_path(path: &Path) -> Result<(), StoreError> {
    File::open(path).and_then(|file| file.sync_all()).while_trying("sync", path)
}

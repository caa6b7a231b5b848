//! The data directory: its lock, its format version and its shards.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::{Context, StoreError, damaged};
use super::shard_store::ShardStore;

/// The layout of everything but segment files, which have their own and can be rebuilt.
const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "format.json";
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
    pub fn open_shards(&self, wanted: usize) -> Result<Vec<ShardStore>, StoreError> {
        let shards_path = self.path.join("shards");
        let existing = match read_format(&self.path)? {
            Some(format) => format.shards,
            None if shards_path.exists() => {
                return Err(damaged(&self.path, format!("it has shards but no {FORMAT_FILE}")));
            }
            None => {
                self.write_format(0)?;
                0
            }
        };
        let count = existing.max(wanted);
        ShardStore::size_thread_pools(count, &shards_path)?;
        let stores = std::thread::scope(|scope| {
            let open = |shard: usize| {
                let path = shards_path.join(shard.to_string());
                scope.spawn(move || ShardStore::open(&path, shard >= existing))
            };
            let opening: Vec<_> = (0..count).map(open).collect();
            let joined = opening
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            joined.collect::<Result<Vec<_>, _>>()
        })?;
        if count > existing {
            sync_path(&shards_path)?;
            self.write_format(count)?;
            // The directory may be new, too.
            sync_path(&self.path.join("..")).ok();
        }
        Ok(stores)
    }

    fn write_format(&self, shards: usize) -> Result<(), StoreError> {
        let text = serde_json::to_string(&Format { format: FORMAT, shards }).expect("two numbers serialise");
        self.replace_file(FORMAT_FILE, &text)
    }

    /// The key kept here, and its file. `make` is called if there is none yet.
    pub fn api_key(&self, make: impl FnOnce() -> String) -> Result<(String, PathBuf), StoreError> {
        let path = self.path.join(KEY_FILE);
        if !path.exists() {
            self.replace_file(KEY_FILE, &make())?;
        }
        match fs::read_to_string(&path).while_trying("read", &path)?.trim() {
            "" => Err(damaged(&path, "it is empty; delete it to have a new key made")),
            key => Ok((key.to_owned(), path)),
        }
    }

    /// Writes a one-line file, all or nothing, that only its owner can read.
    fn replace_file(&self, name: &str, line: &str) -> Result<(), StoreError> {
        let (path, draft) = (self.path.join(name), self.path.join(format!("{name}.new")));
        let write = || {
            let mut file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            writeln!(file, "{line}")?;
            file.sync_all()?;
            fs::rename(&draft, &path)
        };
        write().while_trying("write", &path)?;
        sync_path(&self.path)
    }
}

fn read_format(directory: &Path) -> Result<Option<Format>, StoreError> {
    let path = directory.join(FORMAT_FILE);
    let text = match fs::read(&path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        read => read.while_trying("read", &path)?,
    };
    match serde_json::from_slice::<Format>(&text).map_err(|error| damaged(&path, error))? {
        Format { format, .. } if format > FORMAT => {
            Err(StoreError::FormatTooNew { path: directory.to_owned(), found: format, newest: FORMAT })
        }
        format => Ok(Some(format)),
    }
}

/// Syncs a file, or the names in a directory.
pub(super) fn sync_path(path: &Path) -> Result<(), StoreError> {
    File::open(path).and_then(|file| file.sync_all()).while_trying("sync", path)
}

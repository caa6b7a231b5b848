//! Why storage failed.

use std::io;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

/// Each message names the file and, where there is one, the cure.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum StoreError {
    #[error("cannot {action} {path}: {source}")]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("the database in {path} failed: {source}")]
    Database { path: PathBuf, source: rocksdb::Error },
    #[error("{path} is damaged: {problem}")]
    Damaged { path: PathBuf, problem: String },
    #[error(
        "the disk is nearly full, with {available} free and a floor of {floor}; free some space, or delete documents"
    )]
    DiskFull { available: ByteSize, floor: ByteSize },
    #[error("a write has failed, and no more are taken until storage works again: {cause}")]
    Mending { cause: String },
    #[error("another snapshot is being taken")]
    CutUnderWay,
    #[error("another server is using the data directory {0}; stop it, or choose another --data-dir")]
    InUse(PathBuf),
    #[error(
        "the data directory {path} has format {found}, by its format.json, and this build reads up to {newest}; upgrade Shrike"
    )]
    FormatTooNew { path: PathBuf, found: u32, newest: u32 },
}

/// Names the file and the action in an I/O error.
pub(super) trait Context<T> {
    fn while_trying(self, action: &'static str, path: &Path) -> Result<T, StoreError>;
}

impl<T> Context<T> for io::Result<T> {
    fn while_trying(self, action: &'static str, path: &Path) -> Result<T, StoreError> {
        self.map_err(|source| StoreError::Io { action, path: path.to_owned(), source })
    }
}

pub(super) fn damaged(path: &Path, problem: impl ToString) -> StoreError {
    StoreError::Damaged { path: path.to_owned(), problem: problem.to_string() }
}

/// For work that is not needed if its file is not there.
pub(super) fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

//! Snapshots: copies of a data directory in a folder or an S3 bucket, and restoring from them.
//!
//! A snapshot has the files of a data directory, and `snapshot.json`, which lists each with its
//! checksum. That is written last, so a snapshot that has it is whole. Every call here blocks.

mod place;
mod transfer;

use std::cell::Cell;
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

pub use self::place::Place;
use self::transfer::{Shelf, block_on};
use crate::store::{Cut, FORMAT_FILE, Fingerprint, SEGMENT_EXTENSION, StoreError, check_format};

const LIST_FILE: &str = "snapshot.json";
const FILES_AT_ONCE: usize = 4;

/// Why a snapshot was not saved or restored.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum BackupError {
    #[error("the server was started without --snapshot-root, so it has nowhere to put a snapshot")]
    NoRoot,
    #[error("`{name}` is not a path under the snapshot root, {root}")]
    OutsideRoot { name: String, root: Place },
    #[error("`{0}` is neither a folder nor an s3://bucket/prefix")]
    BadPlace(String),
    #[error("{0} is not empty, and nothing is ever overwritten; choose another, or remove it")]
    NotEmpty(Place),
    #[error("{0} has no {LIST_FILE}, so it is not a snapshot, or one that was not finished")]
    NotASnapshot(Place),
    #[error("{place}: {source}")]
    Transfer { place: Place, source: Box<dyn std::error::Error + Send + Sync> },
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What was copied.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// Where the snapshot is.
    pub snapshot_path: String,
    /// How many files.
    pub files: usize,
    /// Their size.
    pub bytes: u64,
    /// What was wrong with each index file that is damaged. A start rebuilds those.
    #[serde(skip)]
    pub damaged_index: Vec<StoreError>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Listed {
    name: String,
    #[serde(flatten)]
    fingerprint: Fingerprint,
}

#[derive(Debug, Serialize, Deserialize)]
struct List {
    files: Vec<Listed>,
}

impl Place {
    /// Takes a cut and copies it here, if this place is empty. What fails leaves nothing behind.
    pub fn save(&self, take: impl FnOnce() -> Result<Cut, StoreError>) -> Result<Summary, BackupError> {
        block_on(self, async {
            let target = Shelf::empty(self).await?;
            let save = async {
                let cut = take()?;
                let source = Shelf::open(&Self::Folder(cut.path().to_owned()))?;
                let copy = async |(name, bytes): (String, u64)| {
                    source.copy(&name, bytes, &target).await.map(|fingerprint| Listed { name, fingerprint })
                };
                let files = with_format_last(source.list().await?, |(name, _)| name, copy).await?;
                let summary = self.summary(&files, Vec::new());
                let list = serde_json::to_vec_pretty(&List { files }).expect("a list has only string keys");
                target.put(LIST_FILE, list).await.map(|()| summary)
            };
            target.clear_unless_ok(save.await).await
        })
    }

    /// Makes a new data directory from the snapshot that is here.
    pub fn restore(&self, data_dir: &Path) -> Result<Summary, BackupError> {
        block_on(self, async {
            let source = Shelf::open(self)?;
            let list = source.get(LIST_FILE).await?.ok_or_else(|| BackupError::NotASnapshot(self.clone()))?;
            let List { files } =
                serde_json::from_slice(&list).map_err(|error| self.damaged(LIST_FILE, error))?;
            let format =
                source.get(FORMAT_FILE).await?.ok_or_else(|| self.damaged(FORMAT_FILE, "it is missing"))?;
            check_format(&format, &self.path_of(""))?;
            let sizes: foldhash::HashMap<_, _> = source.list().await?.into_iter().collect();
            let target = Shelf::empty(&Self::Folder(data_dir.to_owned())).await?;

            let copy = async |file: Listed| {
                let checked = match sizes.get(&file.name) {
                    None => Err(self.damaged(&file.name, "it is missing")),
                    Some(&bytes) => {
                        let found = source.copy(&file.name, bytes, &target).await?;
                        file.fingerprint.expect(found, &self.path_of(&file.name))
                    }
                };
                match checked {
                    Err(damage) if !file.name.ends_with(SEGMENT_EXTENSION) => Err(damage.into()),
                    checked => Ok((file, checked.err())),
                }
            };
            let copied = with_format_last(files, |file| &file.name, copy).await;
            let (files, damages): (Vec<_>, Vec<_>) =
                target.clear_unless_ok(copied).await?.into_iter().unzip();
            Ok(self.summary(&files, damages.into_iter().flatten().collect()))
        })
    }

    fn summary(&self, files: &[Listed], damaged_index: Vec<StoreError>) -> Summary {
        let bytes = files.iter().map(|file| file.fingerprint.bytes).sum();
        Summary { snapshot_path: self.to_string(), files: files.len(), bytes, damaged_index }
    }

    /// For messages.
    fn path_of(&self, name: &str) -> PathBuf {
        Path::new(&self.to_string()).join(name)
    }

    fn damaged(&self, name: &str, problem: impl ToString) -> StoreError {
        StoreError::Damaged { path: self.path_of(name), problem: problem.to_string() }
    }
}

/// Copies a few files at a time, and the format's when all others are there. So a copy that is cut
/// short never opens as a data directory.
async fn with_format_last<F, T>(
    files: Vec<F>,
    name: impl Fn(&F) -> &String,
    copy: impl AsyncFn(F) -> Result<T, BackupError>,
) -> Result<Vec<T>, BackupError> {
    let (last, first): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| name(file) == FORMAT_FILE);
    let (mut copied, has_failed) = (Vec::new(), Cell::new(false));
    for files in [first, last] {
        // Those under way at a failure are let finish, or they would be left behind.
        let files = stream::iter(files.into_iter().take_while(|_| !has_failed.get()));
        let each = files.map(|file| copy(file)).buffer_unordered(FILES_AT_ONCE);
        copied.extend(
            each.inspect(|result| has_failed.update(|has| has || result.is_err())).collect::<Vec<_>>().await,
        );
    }
    copied.into_iter().collect()
}

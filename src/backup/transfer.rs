//! Moving files between places, in pieces. A folder and a bucket are the same to it.

use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;
use xxhash_rust::xxh3::Xxh3;

use super::{BackupError, Place};
use crate::memory::report_thread_count;
use crate::store::Fingerprint;

/// The least that S3 takes as a part of a file.
const PIECE_BYTES: u64 = 5 << 20;
const MAX_RETRIES: usize = 5;
const RETRY_TIME: Duration = Duration::from_secs(60);

/// Runs `work` on this thread.
pub(super) fn block_on<T>(
    place: &Place,
    work: impl Future<Output = Result<T, BackupError>>,
) -> Result<T, BackupError> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().thread_name("shrike-backup").on_thread_stop(report_thread_count);
    place.named(runtime.build())?.block_on(work)
}

impl Place {
    fn named<T, E: std::error::Error + Send + Sync + 'static>(
        &self,
        result: Result<T, E>,
    ) -> Result<T, BackupError> {
        result.map_err(|source| BackupError::Transfer { place: self.clone(), source: source.into() })
    }
}

fn private_folder(path: &std::path::Path) -> std::io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The files at a place, by their paths from it.
pub(super) struct Shelf {
    place: Place,
    store: Arc<dyn ObjectStore>,
}

impl Shelf {
    pub fn open(place: &Place) -> Result<Self, BackupError> {
        let store: Arc<dyn ObjectStore> = match place {
            Place::Folder(path) => {
                place.named(std::fs::metadata(path))?;
                let folder = place.named(LocalFileSystem::new_with_prefix(path))?;
                Arc::new(folder.with_fsync(true))
            }
            Place::Bucket { bucket, prefix } => {
                let retry = RetryConfig {
                    max_retries: MAX_RETRIES,
                    retry_timeout: RETRY_TIME,
                    ..RetryConfig::default()
                };
                let bucket = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry).build();
                Arc::new(PrefixStore::new(place.named(bucket)?, prefix.clone()))
            }
        };
        Ok(Self { place: place.clone(), store })
    }

    /// Opens a place that has no file yet. A folder is made, for its owner alone, if it does not exist.
    pub async fn empty(place: &Place) -> Result<Self, BackupError> {
        if let Place::Folder(path) = place {
            place.named(private_folder(path))?;
            // Its own name must last too.
            std::fs::File::open(path.join("..")).and_then(|parent| parent.sync_all()).ok();
        }
        let shelf = Self::open(place)?;
        if place.named(shelf.store.list(None).try_next().await)?.is_some() {
            return Err(BackupError::NotEmpty(place.clone()));
        }
        if let Place::Folder(path) = place {
            // They hold keys, and a folder that was there already may be open to all.
            place.named(private_folder(&path.join("shards")))?;
        }
        Ok(shelf)
    }

    /// Each file's name and size.
    pub async fn list(&self) -> Result<Vec<(String, u64)>, BackupError> {
        let files = self.store.list(None).map_ok(|file| (file.location.into(), file.size));
        self.place.named(files.try_collect().await)
    }

    /// A small file, if it is there.
    pub async fn get(&self, name: &str) -> Result<Option<Bytes>, BackupError> {
        match self.store.get(&name.into()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => self.place.named(self.place.named(found)?.bytes().await).map(Some),
        }
    }

    pub async fn put(&self, name: &str, content: Vec<u8>) -> Result<(), BackupError> {
        self.place.named(self.store.put(&name.into(), content.into()).await).map(drop)
    }

    /// Copies a file of so many bytes to the same name in `target`, durably.
    pub async fn copy(&self, name: &str, bytes: u64, target: &Self) -> Result<Fingerprint, BackupError> {
        let (key, mut hasher) = (self.place.named(Key::parse(name))?, Box::<Xxh3>::default());
        let mut writer = BufWriter::with_capacity(target.store.clone(), key.clone(), PIECE_BYTES as usize)
            .with_max_concurrency(2);
        for start in (0..bytes).step_by(PIECE_BYTES as usize) {
            let copy_piece = async {
                let piece = self.store.get_range(&key, start..bytes.min(start + PIECE_BYTES)).await;
                let piece = self.place.named(piece)?;
                hasher.update(&piece);
                target.place.named(writer.put(piece).await)
            };
            if let Err(error) = copy_piece.await {
                writer.abort().await.ok();
                return Err(error);
            }
        }
        target.place.named(writer.shutdown().await)?;
        Ok(Fingerprint { bytes, checksum: hasher.digest() })
    }

    /// After a failure, removes what it can of the files that were copied here.
    pub async fn clear_unless_ok<T>(&self, result: Result<T, BackupError>) -> Result<T, BackupError> {
        if result.is_err() {
            let files = self.store.list(None).map_ok(|file| file.location).boxed();
            self.store.delete_stream(files).try_for_each(async |_| Ok(())).await.ok();
            if let Place::Folder(path) = &self.place {
                std::fs::remove_dir_all(path.join("shards")).ok();
            }
        }
        result
    }
}

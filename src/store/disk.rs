//! What the shards of a data directory share: the room on its disk, and the right to write.
//!
//! Writes stop at a floor of free space, which leaves room to delete and to compact. Since another
//! program may fill the disk all the same, a reserve file holds some more, and is given up at need.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use bytesize::ByteSize;
use rustix::fs::{FallocateFlags, fallocate};
use serde::Serialize;

use super::error::{Context, StoreError};

const RESERVE_FILE: &str = "reserve";
/// The default floor, unless that is over a tenth of the disk.
const FLOOR_BYTES_PER_SHARD: u64 = 128 << 20;
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// The file system that holds the data.
#[derive(Debug, Serialize)]
#[allow(missing_docs, reason = "the names say it")]
pub struct DiskSpace {
    pub total_bytes: u64,
    pub used_bytes: u64,
    pub available_bytes: u64,
}

impl DiskSpace {
    fn of(path: &Path) -> Result<Self, StoreError> {
        let disk = rustix::fs::statvfs(path).map_err(std::io::Error::from);
        let disk = disk.while_trying("measure the disk of", path)?;
        Ok(Self {
            total_bytes: disk.f_blocks * disk.f_frsize,
            used_bytes: disk.f_blocks.saturating_sub(disk.f_bfree) * disk.f_frsize,
            available_bytes: disk.f_bavail * disk.f_frsize,
        })
    }
}

/// A data directory's disk, as it was a moment ago.
#[derive(Debug)]
pub struct Disk {
    pub(super) path: PathBuf,
    shards: u64,
    pub(super) is_small: bool,
    floor_bytes: u64,
    reserve_bytes: u64,
    available_bytes: AtomicU64,
    /// Every write shares it, so whoever holds it alone sees all shards at one instant.
    pub(super) turnstile: RwLock<()>,
    /// Set until a failed change of the catalog has been undone. A crash would bring that change
    /// about, so no shard may take writes that assume it has not happened.
    pub(super) is_catalog_in_doubt: AtomicBool,
}

impl Disk {
    /// Measures the disk now, and from then on with a thread of its own.
    pub(super) fn watch(path: &Path, shards: usize, floor: Option<u64>) -> Result<Arc<Self>, StoreError> {
        let (space, shards) = (DiskSpace::of(path)?, shards as u64);
        let usual = (FLOOR_BYTES_PER_SHARD * shards).min(space.total_bytes / 10);
        let floor_bytes = floor.unwrap_or(usual);
        let disk = Arc::new(Self {
            path: path.to_owned(),
            shards,
            is_small: usual < FLOOR_BYTES_PER_SHARD * shards,
            floor_bytes,
            reserve_bytes: floor_bytes.min(usual) / 4,
            available_bytes: space.available_bytes.into(),
            turnstile: RwLock::default(),
            is_catalog_in_doubt: false.into(),
        });
        let mut has_reserve = disk.measure(path.join(RESERVE_FILE).exists());
        let watched = Arc::downgrade(&disk);
        let watch = move || {
            while let Some(still_has) = watched.upgrade().map(|disk| disk.measure(has_reserve)) {
                has_reserve = still_has;
                std::thread::sleep(WATCH_INTERVAL);
            }
        };
        std::thread::Builder::new().name("shrike-disk".into()).spawn(watch).while_trying("watch", path)?;
        Ok(disk)
    }

    /// Notes the free space, and gives up or takes back the reserve. Returns whether it is held.
    fn measure(&self, has_reserve: bool) -> bool {
        let Ok(DiskSpace { available_bytes, .. }) = self.space() else { return has_reserve };
        let was_low = self.available_bytes.swap(available_bytes, Relaxed) < self.floor_bytes;
        match self.check_floor() {
            Err(error) if !was_low => tracing::warn!("writes are refused: {error}"),
            Ok(()) if was_low => tracing::info!("the disk has room for writes again"),
            _ => {}
        }
        let path = self.path.join(RESERVE_FILE);
        if has_reserve && available_bytes < self.reserve_bytes {
            fs::remove_file(path).ok();
            return false;
        }
        if !has_reserve && available_bytes > self.floor_bytes.saturating_add(2 * self.reserve_bytes) {
            let Ok(file) = File::create(path) else { return false };
            // Some file systems cannot set room aside, and then there is only the floor.
            fallocate(file, FallocateFlags::empty(), 0, self.reserve_bytes).ok();
            return true;
        }
        has_reserve
    }

    /// Its room now. This may block.
    pub fn space(&self) -> Result<DiskSpace, StoreError> {
        DiskSpace::of(&self.path)
    }

    /// Fails if free space is under the floor.
    pub fn check_floor(&self) -> Result<(), StoreError> {
        let (available, floor) = (ByteSize(self.available_bytes.load(Relaxed)), ByteSize(self.floor_bytes));
        if available < floor { Err(StoreError::DiskFull { available, floor }) } else { Ok(()) }
    }

    /// The bytes of index files that one shard may write, and still leave room for deletes.
    pub fn room_for_index(&self) -> u64 {
        self.available_bytes.load(Relaxed).saturating_sub(self.reserve_bytes) / self.shards
    }
}

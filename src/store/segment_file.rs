//! Segment files: written once, checked when loaded, and mapped when large.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, mpsc};
use std::time::SystemTime;

use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};
use xxhash_rust::xxh3::Xxh3;

use super::directory::sync_path;
use super::error::{Context, StoreError, damaged, unless_missing};
use super::fingerprint::Fingerprint;
use super::residency::has_room;
use crate::index::{Segment, SegmentId, concatenate};

/// A smaller segment lives on the heap: a process may have only so many mappings.
pub const MIN_MAPPED_BYTES: usize = 1 << 20;
/// How the names of segment files end.
pub const SEGMENT_EXTENSION: &str = "segment";

/// The files of one collection on one shard.
#[derive(Clone, Debug)]
pub struct SegmentFolder {
    path: PathBuf,
}

impl SegmentFolder {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path }
    }

    fn file(&self, id: SegmentId) -> PathBuf {
        self.path.join(format!("{}.{SEGMENT_EXTENSION}", id.0))
    }

    /// Starts a segment's file.
    pub fn create(&self, id: SegmentId) -> Result<SegmentFileWriter, StoreError> {
        let path = self.file(id);
        let file = fs::create_dir_all(&self.path)
            .and_then(|()| File::create_new(&path))
            .while_trying("create", &path)?;
        Ok(SegmentFileWriter {
            file,
            draft: Draft(Some(path.clone())),
            path,
            bytes: 0,
            hasher: Box::default(),
        })
    }

    /// Opens a file that this process has just written.
    pub fn open(&self, id: SegmentId) -> Result<Segment, StoreError> {
        let path = self.file(id);
        Segment::open(read_or_map(&path)?).map_err(|error| damaged(&path, error))
    }

    /// Opens a file from an earlier run, if every byte is as it was written.
    pub fn open_checked(&self, id: SegmentId, expected: Fingerprint) -> Result<Segment, StoreError> {
        let path = self.file(id);
        let bytes = read_or_map(&path)?;
        expected.expect(Fingerprint::of(&bytes), &path)?;
        Segment::open(bytes).map_err(|error| damaged(&path, error))
    }

    /// Fails unless a file is still as it was written.
    pub fn check(&self, id: SegmentId, expected: Fingerprint) -> Result<(), StoreError> {
        let path = self.file(id);
        match Fingerprint::of_file(&path, u64::MAX) {
            Err(StoreError::Io { source, .. }) if source.kind() == ErrorKind::NotFound => {
                Err(damaged(&path, "it is missing"))
            }
            found => expected.expect(found?, &path),
        }
    }

    /// When a file was last written to, if that can be told.
    pub fn changed_at(&self, id: SegmentId) -> Option<SystemTime> {
        fs::metadata(self.file(id)).and_then(|file| file.modified()).ok()
    }

    /// Gives some files a second name in the folder `target`. One that is missing is left to be rebuilt.
    pub(super) fn link_into(
        &self,
        target: &Path,
        mut ids: impl Iterator<Item = SegmentId>,
    ) -> Result<(), StoreError> {
        fs::create_dir_all(target).while_trying("create", target)?;
        let target = Self::new(target.to_owned());
        ids.try_for_each(|id| {
            unless_missing(fs::hard_link(self.file(id), target.file(id))).while_trying("link", &self.file(id))
        })
    }

    /// Makes these files, and their names, durable.
    pub fn sync(&self, ids: &[SegmentId]) -> Result<(), StoreError> {
        if ids.is_empty() {
            return Ok(());
        }
        ids.iter().try_for_each(|&id| sync_path(&self.file(id)))?;
        sync_path(&self.path)?;
        sync_path(&self.path.join(".."))
    }

    /// Removes one segment's file.
    pub fn remove_file(&self, id: SegmentId) -> Result<(), StoreError> {
        let path = self.file(id);
        unless_missing(fs::remove_file(&path)).while_trying("remove", &path)
    }

    /// Removes every file but those of `kept`.
    pub fn remove_all_but(&self, kept: &[SegmentId]) -> Result<(), StoreError> {
        let entries = match fs::read_dir(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            entries => entries.while_trying("list", &self.path)?,
        };
        let kept: Vec<_> = kept.iter().map(|&id| self.file(id)).collect();
        for entry in entries {
            let path = entry.while_trying("list", &self.path)?.path();
            if path.extension().is_some_and(|extension| extension == SEGMENT_EXTENSION)
                && !kept.contains(&path)
            {
                fs::remove_file(&path).while_trying("remove", &path)?;
            }
        }
        Ok(())
    }

    pub(super) fn remove(&self) -> Result<(), StoreError> {
        unless_missing(fs::remove_dir_all(&self.path)).while_trying("remove", &self.path)
    }
}

/// Removes an unfinished file.
struct Draft(Option<PathBuf>);

impl Drop for Draft {
    fn drop(&mut self) {
        // If this fails, the next start removes the file.
        self.0.take().map(fs::remove_file);
    }
}

/// A segment file being written. Dropping it removes the file.
pub struct SegmentFileWriter {
    file: File,
    draft: Draft,
    path: PathBuf,
    bytes: u64,
    hasher: Box<Xxh3>,
}

impl SegmentFileWriter {
    /// Appends the segment's next bytes.
    pub fn append(&mut self, chunks: &[Bytes]) -> Result<(), StoreError> {
        for chunk in chunks {
            self.file.write_all(chunk).while_trying("write", &self.path)?;
            self.hasher.update(chunk);
            self.bytes += chunk.len() as u64;
        }
        Ok(())
    }

    /// Keeps the file. It is not synced yet: most are merged away before a checkpoint needs them.
    pub fn finish(mut self) -> Fingerprint {
        self.draft.0 = None;
        Fingerprint { bytes: self.bytes, checksum: self.hasher.digest() }
    }
}

fn read_or_map(path: &Path) -> Result<Bytes, StoreError> {
    let load = || {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        if length < MIN_MAPPED_BYTES as u64 {
            return Ok(concatenate(&[fs::read(path)?.into()]));
        }
        let mut options = MmapOptions::new();
        if has_room(length) {
            // Here, on a side thread, so that a reactor takes no page fault.
            options.populate();
        }
        // SAFETY: a segment file is never changed once written, and the directory's lock keeps
        // other servers away from it.
        let map = unsafe { options.map(&file) }?;
        LazyLock::force(&UNMAPPER);
        MAPPED_BYTES.fetch_add(map.len() as u64, Ordering::Relaxed);
        Ok(Bytes::from_owner(Mapping(Some(map))))
    };
    load().while_trying("read", path)
}

static MAPPED_BYTES: AtomicU64 = AtomicU64::new(0);
/// Its thread starts with the first mapping, from a side thread. Without it, a send drops the mapping.
static UNMAPPER: LazyLock<mpsc::Sender<Mmap>> = LazyLock::new(|| {
    let (sender, maps) = mpsc::channel();
    std::thread::Builder::new().name("shrike-unmap".into()).spawn(|| maps.into_iter().for_each(drop)).ok();
    sender
});

/// The size of all the segments that this process has mapped.
pub(super) fn mapped_bytes() -> u64 {
    MAPPED_BYTES.load(Ordering::Relaxed)
}

struct Mapping(Option<Mmap>);

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl Drop for Mapping {
    /// The last user is often a reactor, and unmapping a removed file frees all its pages, which
    /// takes milliseconds.
    fn drop(&mut self) {
        MAPPED_BYTES.fetch_sub(self.as_ref().len() as u64, Ordering::Relaxed);
        self.0.take().map(|map| UNMAPPER.send(map));
    }
}

//! A note, beside a database, of how far it has got.
//!
//! RocksDB takes a log or a manifest that has lost its end for one that a crash cut short, and opens
//! without a word. Only someone who remembers what was acknowledged can tell the two apart. The note is
//! written after each sync and is never synced itself, so it may be behind the database but not ahead.

use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use xxhash_rust::xxh3::xxh3_64;

use super::directory::sync_path;
use super::error::{Context, StoreError, damaged};
use super::fingerprint::Fingerprint;

const FILE: &str = "acknowledged";
/// Where its two entries are. Each is three numbers and their checksum.
const SEQUENCE_AT: u64 = 0;
const MANIFEST_AT: u64 = 32;

pub(super) struct Witness {
    file: File,
    path: PathBuf,
    database: PathBuf,
    /// The manifest's number and length as last noted, hashed.
    noted_manifest: AtomicU64,
}

impl Witness {
    /// With `is_new`, it forgets what it may have seen.
    pub fn open(database: &Path, is_new: bool) -> Result<Self, StoreError> {
        let path = database.with_file_name(FILE);
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(is_new).open(&path);
        let file = file.while_trying("open", &path)?;
        Ok(Self { file, path, database: database.to_owned(), noted_manifest: AtomicU64::new(0) })
    }

    fn write(&self, at: u64, numbers: [u64; 3]) {
        let [a, b, c] = numbers;
        let entry = [a, b, c, xxh3_64(bytemuck::bytes_of(&numbers))];
        // An entry that is behind only vouches for less.
        self.file.write_all_at(bytemuck::bytes_of(&entry), at).ok();
    }

    /// None if the entry is missing or damaged.
    fn read(&self, at: u64) -> Option<[u64; 3]> {
        let mut entry = [0u64; 4];
        self.file.read_exact_at(bytemuck::bytes_of_mut(&mut entry), at).ok()?;
        let [numbers @ .., checksum] = entry;
        (checksum == xxh3_64(bytemuck::bytes_of(&numbers))).then_some(numbers)
    }

    /// Notes that every write up to RocksDB's number `sequence` is synced.
    pub fn note_sequence(&self, sequence: u64) {
        self.write(SEQUENCE_AT, [sequence, 0, 0]);
    }

    /// The number and the path of the manifest that is in use.
    fn manifest(&self) -> Result<(u64, PathBuf), StoreError> {
        let current = self.database.join("CURRENT");
        let text = fs::read_to_string(&current).while_trying("read", &current)?;
        let (name, path) = (text.trim_end(), self.database.join(text.trim_end()));
        let number =
            name.strip_prefix("MANIFEST-").and_then(|number| number.parse().ok()).filter(|_| path.exists());
        number
            .map(|number| (number, path))
            .ok_or_else(|| damaged(&current, format!("there is no manifest {name:?}")))
    }

    /// Notes what RocksDB's list of its files holds, if that has grown.
    pub fn note_manifest(&self) -> Option<()> {
        let (number, path) = self.manifest().ok()?;
        let length = fs::metadata(&path).ok()?.len();
        let state = xxh3_64(bytemuck::bytes_of(&[number, length]));
        if self.noted_manifest.swap(state, Ordering::Relaxed) != state {
            // RocksDB may be about to sync those bytes. They are read afterwards, and no more of them.
            sync_path(&path).ok()?;
            let Fingerprint { bytes, checksum } = Fingerprint::of_file(&path, length).ok()?;
            self.write(MANIFEST_AT, [number, bytes, checksum]);
        }
        Some(())
    }

    /// Fails if the manifest no longer begins as it did.
    pub fn check_manifest(&self) -> Result<(), StoreError> {
        let (number, path) = self.manifest()?;
        match self.read(MANIFEST_AT) {
            Some([noted, bytes, checksum]) if noted == number => {
                Fingerprint { bytes, checksum }.expect(Fingerprint::of_file(&path, bytes)?, &path)
            }
            _ => Ok(()),
        }
    }

    /// Fails if a database whose last write has the number `found` lacks some that were acknowledged.
    pub fn check_sequence(&self, found: u64) -> Result<(), StoreError> {
        let Some([noted, ..]) = self.read(SEQUENCE_AT).filter(|[noted, ..]| *noted > found) else {
            return Ok(());
        };
        let problem = format!(
            "its log ({}) ends at write {found}, and {noted} were acknowledged; restore a snapshot, or remove {} \
             to go on without the rest",
            self.logs(),
            self.path.display()
        );
        Err(damaged(&self.database, problem))
    }

    fn log_names(&self) -> std::io::Result<Vec<String>> {
        let entries = fs::read_dir(&self.database)?.flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.retain(|name| name.ends_with(".log"));
        names.sort();
        Ok(names)
    }

    /// Whether it has been removed, as by a job that takes every `*.log` for a text log.
    pub fn has_lost_log(&self) -> bool {
        self.log_names().is_ok_and(|names| names.is_empty())
    }

    /// The names of the database's log files.
    pub fn logs(&self) -> String {
        let names = self.log_names().unwrap_or_default();
        if names.is_empty() { "no file is left".to_owned() } else { names.join(", ") }
    }
}

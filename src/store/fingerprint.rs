//! The length and checksum by which a file is known to be whole.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::error::{Context, StoreError, damaged};

const READ_BYTES: usize = 256 << 10;

/// What a run of bytes looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Its length.
    pub bytes: u64,
    /// Its xxh3.
    pub checksum: u64,
}

impl Fingerprint {
    pub(super) fn of(bytes: &[u8]) -> Self {
        Self { bytes: bytes.len() as u64, checksum: xxh3_64(bytes) }
    }

    /// That of a file, up to `max_bytes`.
    pub(super) fn of_file(path: &Path, max_bytes: u64) -> Result<Self, StoreError> {
        let mut hasher = Box::<Xxh3>::default();
        let read = File::open(path).and_then(|file| {
            std::io::copy(&mut BufReader::with_capacity(READ_BYTES, file.take(max_bytes)), &mut hasher)
        });
        Ok(Self { bytes: read.while_trying("read", path)?, checksum: hasher.digest() })
    }

    /// Fails, naming the file, unless `found` is the same.
    pub fn expect(self, found: Self, path: &Path) -> Result<(), StoreError> {
        if found.bytes != self.bytes {
            return Err(damaged(path, format!("it has {} bytes of {}", found.bytes, self.bytes)));
        }
        if found.checksum != self.checksum {
            let (found, written) = (found.checksum, self.checksum);
            return Err(damaged(path, format!("its checksum is {found:016x}, and was {written:016x}")));
        }
        Ok(())
    }
}

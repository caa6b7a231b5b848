//! A hash table from keys that are stored elsewhere to their ordinals.
//!
//! It probes linearly and is at most half full, since most look-ups are for absent keys and must
//! find a gap soon. An entry holds the ordinal plus one, and part of the hash above it.

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::output::{Array, Output, Section};

const ORDINAL_BITS: u32 = 24;
const ORDINAL_MASK: u32 = (1 << ORDINAL_BITS) - 1;
/// The most keys in one table.
pub(super) const MAX_KEYS: u32 = ORDINAL_MASK;

/// A key, hashed once for all the tables that it is looked for in.
#[derive(Clone, Copy)]
pub(super) struct Hashed<'a> {
    key: &'a [u8],
    hash: u64,
}

impl<'a> Hashed<'a> {
    #[inline]
    pub fn new(key: &'a [u8]) -> Self {
        Self { key, hash: xxh3_64(key) }
    }

    /// Where its probe starts, and its entry's tag. Both avoid the bits that choose an id's slot.
    #[inline]
    fn probe_start(self, table_len: usize) -> (usize, u32) {
        ((((self.hash >> 32) * table_len as u64) >> 32) as usize, self.hash as u32 & !ORDINAL_MASK)
    }
}

#[derive(Debug, Default)]
pub(super) struct LookupWriter {
    entries: Vec<u32>,
    len: u32,
}

impl LookupWriter {
    pub fn new(key_count: usize) -> Self {
        Self { entries: vec![0; key_count * 2 + 1], len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Gives a key the next ordinal.
    #[inline]
    pub fn push(&mut self, key: &[u8]) {
        let (mut at, tag) = Hashed::new(key).probe_start(self.entries.len());
        while self.entries[at] != 0 {
            at = if at + 1 == self.entries.len() { 0 } else { at + 1 };
        }
        self.len += 1;
        self.entries[at] = tag | self.len;
    }

    pub fn finish(self, output: &mut Output) -> Section {
        output.array(self.entries)
    }
}

#[derive(Debug)]
pub(super) struct Lookup(Array<u32>);

impl Lookup {
    pub fn open(section: Section, segment: &Bytes) -> Option<Self> {
        section.array(segment).map(Self)
    }

    /// The ordinal of a key. `key_at` gives the key of any ordinal.
    #[inline]
    pub fn find<'k>(&self, wanted: Hashed<'_>, key_at: impl Fn(u32) -> &'k [u8]) -> Option<u32> {
        let entries = &*self.0;
        let (start, tag) = wanted.probe_start(entries.len());
        (entries[start..].iter().chain(&entries[..start]))
            .take_while(|&&entry| entry != 0)
            .filter(|&&entry| entry & !ORDINAL_MASK == tag)
            .map(|entry| (entry & ORDINAL_MASK) - 1)
            .find(|&ordinal| key_at(ordinal) == wanted.key)
    }

    /// The key's ordinal if it is where its probe starts, as most are, and otherwise 0.
    #[inline]
    pub fn guess(&self, wanted: Hashed<'_>) -> u32 {
        let (start, tag) = wanted.probe_start(self.0.len());
        let entry = self.0[start];
        std::hint::select_unpredictable(
            entry & !ORDINAL_MASK == tag,
            (entry & ORDINAL_MASK).saturating_sub(1),
            0,
        )
    }

    /// False if the key is surely not here, as most are not. Its outcome is predictable, so the
    /// cache misses of many tables overlap.
    #[inline]
    pub fn may_hold(&self, wanted: Hashed<'_>) -> bool {
        let (start, tag) = wanted.probe_start(self.0.len());
        self.0[start..].first_chunk::<8>().is_none_or(|near| {
            let has_gap = near.iter().fold(false, |seen, &entry| seen | (entry == 0));
            near.iter().fold(!has_gap, |seen, &entry| seen | (entry & !ORDINAL_MASK == tag))
        })
    }
}

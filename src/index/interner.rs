//! Numbers the distinct byte strings of a batch, then gives them back in order.
//!
//! Strings lie end to end in an arena, each behind its number and length, and a linear-probing
//! table holds hashes and arena addresses. A repeated word thus costs two cache lines and no
//! allocation.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

use crate::budget::{Budget, Paused};

const ENTRY_HEADER_BYTES: usize = 8;
const MIN_SLOTS: usize = 16;
/// A range of at most this many strings is sorted in one piece.
const SORT_PIECE: usize = 1024;

/// The first eight bytes, as a number that orders most strings without a look at the rest.
#[inline]
pub(super) fn sort_prefix(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => {
            bytes.iter().zip((0..8).rev()).fold(0, |prefix, (&byte, at)| prefix | u64::from(byte) << (at * 8))
        }
    }
}

#[derive(Debug, Default)]
struct Arena(Vec<u8>);

impl Arena {
    /// The number and the bytes at an address.
    #[inline(always)]
    fn entry(&self, address: u32) -> (u32, &[u8]) {
        let (header, rest) = self.0[address as usize..].split_at(ENTRY_HEADER_BYTES);
        let [number, length] = [0, 1].map(|index| u32::from_le_bytes(header.as_chunks().0[index]));
        (number, &rest[..length as usize])
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct TableSlot {
    hash: u32,
    /// Plus one; zero marks a free slot.
    address: u32,
}

#[derive(Debug, Default)]
pub(super) struct Interner {
    hasher: RandomState,
    slots: Vec<TableSlot>,
    arena: Arena,
    /// Each string's [`sort_prefix`] and address.
    keys: Vec<(u64, u32)>,
}

impl Interner {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// The string's number: the count of distinct strings that came before it.
    #[inline(always)]
    pub fn intern(&mut self, bytes: &[u8]) -> u32 {
        if self.keys.len() * 2 >= self.slots.len() {
            self.grow();
        }
        let mut hasher = self.hasher.build_hasher();
        hasher.write(bytes);
        let hash = hasher.finish() as u32;
        let mask = self.slots.len() - 1;
        let mut at = hash as usize & mask;
        loop {
            let slot = self.slots[at];
            if slot.address == 0 {
                return self.insert(at, hash, bytes);
            }
            if slot.hash == hash {
                let (number, stored) = self.arena.entry(slot.address - 1);
                if stored == bytes {
                    return number;
                }
            }
            at = (at + 1) & mask;
        }
    }

    fn insert(&mut self, at: usize, hash: u32, bytes: &[u8]) -> u32 {
        let number = self.keys.len() as u32;
        let address = u32::try_from(self.arena.0.len()).expect("a batch is far under 4 GiB");
        self.arena.0.extend_from_slice(&number.to_le_bytes());
        self.arena.0.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        self.arena.0.extend_from_slice(bytes);
        self.slots[at] = TableSlot { hash, address: address + 1 };
        self.keys.push((sort_prefix(bytes), address));
        number
    }

    #[cold]
    fn grow(&mut self) {
        let mut slots = vec![TableSlot::default(); (self.slots.len() * 4).max(MIN_SLOTS)];
        let mask = slots.len() - 1;
        for slot in self.slots.iter().filter(|slot| slot.address != 0) {
            let mut at = slot.hash as usize & mask;
            while slots[at].address != 0 {
                at = (at + 1) & mask;
            }
            slots[at] = *slot;
        }
        self.slots = slots;
    }

    pub fn into_sorted(self) -> SortedStrings {
        SortedStrings {
            unsorted_ends: vec![self.keys.len()],
            arena: self.arena,
            keys: self.keys,
            sorted: 0,
            next: 0,
        }
    }
}

/// A quicksort that works only as far ahead as it is read, so that no step sorts everything.
#[derive(Debug)]
pub(super) struct SortedStrings {
    arena: Arena,
    keys: Vec<(u64, u32)>,
    /// The ends of the partitions that follow the sorted part, nearest last.
    unsorted_ends: Vec<usize>,
    sorted: usize,
    next: usize,
}

impl SortedStrings {
    /// The next string and its number.
    #[inline]
    pub fn next(&mut self, budget: &mut Budget) -> Result<Option<(u32, &[u8])>, Paused> {
        while self.next == self.sorted {
            if self.next == self.keys.len() {
                return Ok(None);
            }
            self.sort_further(budget)?;
        }
        budget.spend(20)?;
        self.next += 1;
        Ok(Some(self.arena.entry(self.keys[self.next - 1].1)))
    }

    fn sort_further(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        let end = self.unsorted_ends[self.unsorted_ends.len() - 1];
        let keys = &mut self.keys[self.sorted..end];
        budget.spend(keys.len() * 20)?;
        let order = |a: &(u64, u32), b: &(u64, u32)| {
            a.0.cmp(&b.0).then_with(|| self.arena.entry(a.1).1.cmp(self.arena.entry(b.1).1))
        };
        if keys.len() <= SORT_PIECE {
            keys.sort_unstable_by(order);
            self.unsorted_ends.pop();
            self.sorted = end;
        } else {
            keys.select_nth_unstable_by(keys.len() / 2, order);
            self.unsorted_ends.push(self.sorted + keys.len() / 2);
        }
        Ok(())
    }
}

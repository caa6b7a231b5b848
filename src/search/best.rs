//! The greatest entries so far, up to a limit.
//!
//! A short page keeps them in a heap, so that its bar rises with every entry. On a long one a heap's
//! mispredicted branches would cost more than the scoring, so entries pile up and are culled now and then.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use super::keys::Entry;

const MAX_HEAP_ENTRIES: usize = 48;

pub(super) enum Best {
    Heap(BinaryHeap<Reverse<Entry>>),
    Pile(Vec<Entry>),
}

/// The greater first. No two entries are equal, and this has no branch.
#[inline(always)]
fn descending(a: &Entry, b: &Entry) -> Ordering {
    let halves = |entry: &Entry| [0, 2].map(|at| u128::from(entry[at]) << 64 | u128::from(entry[at + 1]));
    let ([a_high, a_low], [b_high, b_low]) = (halves(a), halves(b));
    if (a_high > b_high) | ((a_high == b_high) & (a_low > b_low)) {
        Ordering::Less
    } else {
        Ordering::Greater
    }
}

/// Keeps the greatest `limit`, and gives the least of those.
fn cull(pile: &mut Vec<Entry>, limit: usize) -> Entry {
    let least = *pile.select_nth_unstable_by(limit - 1, descending).1;
    pile.truncate(limit);
    least
}

impl Best {
    pub fn new(limit: usize) -> Self {
        if limit <= MAX_HEAP_ENTRIES {
            Self::Heap(BinaryHeap::with_capacity(limit))
        } else {
            Self::Pile(Vec::new())
        }
    }

    /// How many more it takes to reach `limit`.
    pub fn room(&self, limit: usize) -> usize {
        match self {
            Self::Heap(heap) => limit - heap.len(),
            Self::Pile(pile) => limit.saturating_sub(pile.len()),
        }
    }

    /// Adds an entry that beats the last bar. Gives a new bar, which `limit` entries reach, if it has one.
    #[inline(always)]
    pub fn push(&mut self, entry: Entry, limit: usize) -> Option<Entry> {
        match self {
            Self::Heap(heap) => {
                if heap.len() < limit {
                    heap.push(Reverse(entry));
                } else if let Some(mut worst) = heap.peek_mut() {
                    worst.0 = entry;
                }
                heap.peek().filter(|_| heap.len() == limit).map(|worst| worst.0)
            }
            Self::Pile(pile) => {
                pile.push(entry);
                (pile.len() > limit.saturating_add(limit / 2)).then(|| cull(pile, limit))
            }
        }
    }

    /// The greatest first.
    pub fn into_sorted(self, limit: usize) -> Vec<Entry> {
        let mut entries = match self {
            Self::Heap(heap) => heap.into_iter().map(|Reverse(entry)| entry).collect(),
            Self::Pile(pile) => pile,
        };
        if entries.len() > limit {
            cull(&mut entries, limit);
        }
        entries.sort_unstable_by(descending);
        entries
    }
}

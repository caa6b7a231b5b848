//! Counts a field's values among the matches: by ordinal in a segment, then by value across them.

mod aggregate;
mod summary;

use std::cmp::Ordering;

pub use aggregate::aggregate;
pub use summary::{Facet, FacetStats, FacetValue};

use crate::index::{Column, DocOrdinal, DocSet};

/// Counts one column's ordinals.
pub(super) struct FacetCounter<'a> {
    column: &'a Column,
    /// A count for each ordinal. Until the matches are many for the column, they go to `few`
    /// instead, which spares a narrow search from clearing and scanning millions of counts.
    counts: Vec<u32>,
    few: Vec<u32>,
}

impl<'a> FacetCounter<'a> {
    pub fn new(column: &'a Column) -> Self {
        Self { column, counts: Vec::new(), few: Vec::new() }
    }

    /// Counts `matches`, of which there are `count`.
    pub fn count(&mut self, matches: &mut DocSet, count: usize) {
        let ordinals = self.column.value_count() as usize + 1;
        if self.counts.is_empty() && (self.few.len() + count) * 16 < ordinals {
            return for_each_counted(self.column, matches.list(), |_, ordinal| self.few.push(ordinal));
        }
        self.counts.resize(ordinals, 0);
        let counts = self.counts.as_mut_slice();
        self.few.drain(..).for_each(|ordinal| counts[ordinal as usize] += 1);
        // Bits are read row by row, which pays from about a match in each.
        match matches.bits().filter(|words| count >= words.len() && !self.column.is_multi()) {
            Some(words) => self.column.count_bits(matches.level(), matches.span(), words, counts),
            None => for_each_counted(self.column, matches.list(), |_, ordinal| counts[ordinal as usize] += 1),
        }
    }

    pub fn finish(mut self) -> FacetCounts {
        self.few.sort_unstable();
        let few = self.few.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32));
        // Growing from nothing would cost more than the counting, in a small segment.
        let room = (self.few.len() + self.counts.len()).min(256);
        let mut counts =
            FacetCounts { values: Vec::with_capacity(room * 12), entries: Vec::with_capacity(room) };
        for (ordinal, count) in
            few.chain((0..).zip(self.counts)).filter(|&(ordinal, count)| ordinal > 0 && count > 0)
        {
            counts.push(self.column.value(ordinal), count.into());
        }
        counts
    }
}

/// A document counts once for a value, under the first of its spellings.
#[inline(always)]
pub(super) fn for_each_counted(column: &Column, docs: &[DocOrdinal], mut visit: impl FnMut(usize, u32)) {
    if !column.is_multi() {
        return column.for_each_ordinal(docs, visit);
    }
    let mut last = None;
    column.for_each_ordinal(docs, |at, ordinal| {
        let counted = Some((at, column.group(ordinal)));
        if std::mem::replace(&mut last, counted) != counted {
            visit(at, ordinal);
        }
    });
}

/// Encoded values in order, each with its count.
#[derive(Clone, Debug, Default)]
pub struct FacetCounts {
    values: Vec<u8>,
    /// Where each value ends, and its count.
    entries: Vec<(usize, u64)>,
}

impl FacetCounts {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn push(&mut self, value: &[u8], count: u64) {
        self.values.extend_from_slice(value);
        self.entries.push((self.values.len(), count));
    }

    /// Each value and its count.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.entries
            .iter()
            .scan(0, |start, &(end, count)| Some((&self.values[std::mem::replace(start, end)..end], count)))
    }

    pub(super) fn merge(&mut self, other: Self) {
        if self.entries.is_empty() {
            *self = other;
            return;
        }
        let mut merged = Self {
            values: Vec::with_capacity(self.values.len() + other.values.len()),
            entries: Vec::with_capacity(self.len() + other.len()),
        };
        let mut others = other.iter().peekable();
        for (value, mut count) in self.iter() {
            while let Some(&(other, other_count)) = others.peek() {
                match other.cmp(value) {
                    Ordering::Less => merged.push(other, other_count),
                    Ordering::Equal => count += other_count,
                    Ordering::Greater => break,
                }
                others.next();
            }
            merged.push(value, count);
        }
        others.for_each(|(value, count)| merged.push(value, count));
        *self = merged;
    }
}

//! Keeps the best hits of one segment.
//!
//! Within a segment every sort key is a `u32`: a score, a column's ordinal or the document's own.
//! Three keys and the document make one `u128`, greater for a better hit, so any order costs one
//! comparison. Only the winners' keys are turned into values that other segments can compare.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::partial::{Hit, OrderKey};
use crate::index::{Column, DocOrdinal, DocSet, OrdinalSet, Segment};
use crate::query::{SortKey, SortSource};
use crate::schema::value::string_key;
use crate::schema::{Scalar, Schema};
use crate::simd::SimdLevel;

#[derive(Clone, Copy)]
struct Key<'a> {
    sort: SortKey,
    /// The field's column, if the key is a field and some document has a value.
    column: Option<&'a Column>,
}

impl Key<'_> {
    /// The rank of a number that is not 0 or `u32::MAX`, which are kept for missing values.
    /// Applied to a rank, gives the number back.
    #[inline(always)]
    fn directed(self, number: u32) -> u32 {
        if self.sort.descending { number } else { !number }
    }

    fn missing(self) -> u32 {
        if self.sort.missing_first { u32::MAX } else { 0 }
    }

    /// Calls `visit` with each document's place in `docs` and its rank, greater for a better one.
    #[inline(always)]
    fn for_each_rank(self, docs: &[DocOrdinal], scores: &[u32], mut visit: impl FnMut(usize, u32)) {
        match (self.sort.source, self.column) {
            (SortSource::Score, _) => {
                scores.iter().enumerate().for_each(|(at, &score)| visit(at, self.directed(score)))
            }
            (SortSource::Stamp, _) => {
                docs.iter().enumerate().for_each(|(at, doc)| visit(at, self.directed(!doc.0)))
            }
            (SortSource::Field(_), None) => (0..docs.len()).for_each(|at| visit(at, self.missing())),
            (SortSource::Field(_), Some(column)) => column.for_each_ordinal(docs, |at, ordinal| {
                visit(at, if ordinal == 0 { self.missing() } else { self.directed(column.group(ordinal)) });
            }),
        }
    }
}

fn rank_of(entry: u128, key: usize) -> u32 {
    (entry >> (96 - 32 * key)) as u32
}

/// Takes documents in increasing order.
pub(super) struct Collector<'a> {
    keys: SmallVec<[Key<'a>; SortKey::MAX]>,
    limit: usize,
    best: BinaryHeap<Reverse<u128>>,
    /// The least rank on the first key with which a later document can still be a hit.
    floor: u32,
    entries: Vec<u128>,
}

impl<'a> Collector<'a> {
    /// `limit` must not be 0.
    pub fn new(segment: &'a Segment, sort: &[SortKey], limit: usize) -> Self {
        let key = |&sort: &SortKey| match sort.source {
            SortSource::Field(field) => Key { sort, column: segment.column(field) },
            _ => Key { sort, column: None },
        };
        let best = BinaryHeap::with_capacity(limit.min(256));
        Self { keys: sort.iter().map(key).collect(), limit, best, floor: 0, entries: Vec::new() }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    #[inline(always)]
    pub fn floor(&self) -> u32 {
        self.floor
    }

    /// Says that enough documents, here or elsewhere, reach `floor` on the first key.
    pub fn raise_floor(&mut self, floor: u32) {
        self.floor = self.floor.max(floor);
    }

    /// Whether the order is the documents' own, so that the first matches are the hits.
    fn takes_first_matches(&self) -> bool {
        self.keys.first().is_none_or(|key| key.sort.source == SortSource::Stamp && key.sort.descending)
    }

    /// Whether no later document can be a hit.
    pub fn is_finished(&self) -> bool {
        self.takes_first_matches() && self.best.len() == self.limit
    }

    /// Drops from `set` documents that the first key alone rules out.
    pub fn prefilter(&self, level: SimdLevel, set: &mut DocSet) {
        if self.takes_first_matches() {
            return set.trim(self.limit - self.best.len());
        }
        let key = self.keys[0];
        let Some(column) = key.column.filter(|_| self.floor > 0) else { return };
        let past_last = column.value_count() + 1;
        // The ordinals below `edge` are on one side of the floor, and the rest on the other.
        let (below, above) = if key.sort.descending {
            let edge = self.floor.min(past_last);
            (1..edge, edge..past_last)
        } else {
            let mut edge = (!self.floor).saturating_add(1).min(past_last);
            while edge < past_last && column.group(edge) != edge {
                edge += 1;
            }
            (1..edge, edge..past_last)
        };
        let (competitive, beaten) = if key.sort.descending { (above, below) } else { (below, above) };
        // A range never holds the missing values, so which one is tested decides their fate.
        let (range, wanted) = if key.sort.missing_first { (beaten, false) } else { (competitive, true) };
        match (range.is_empty(), wanted) {
            (true, true) => _ = set.start_list(set.span()),
            (true, false) => {}
            (false, _) => column.narrow(level, &OrdinalSet::Range(range), set, wanted),
        }
    }

    /// Appends to `kept` those of `docs` that the first key, which is not the score, leaves in the race.
    pub fn keep_competitive(&self, docs: &[DocOrdinal], kept: &mut Vec<DocOrdinal>) {
        match self.keys.first().filter(|key| key.sort.source != SortSource::Score) {
            Some(key) => key.for_each_rank(docs, &[], |at, rank| {
                if rank >= self.floor {
                    kept.push(docs[at]);
                }
            }),
            None => kept.extend_from_slice(docs),
        }
    }

    /// Offers documents. `scores` may be empty if no key is the score.
    pub fn collect(&mut self, docs: &[DocOrdinal], scores: &[u32]) {
        if docs.is_empty() {
            return;
        }
        self.entries.clear();
        self.entries.extend(docs.iter().map(|doc| u128::from(!doc.0)));
        for (index, key) in self.keys.iter().enumerate() {
            key.for_each_rank(docs, scores, |at, rank| {
                self.entries[at] |= u128::from(rank) << (96 - 32 * index)
            });
        }
        for &entry in &self.entries {
            if self.best.len() < self.limit {
                self.best.push(Reverse(entry));
            } else if let Some(mut worst) = self.best.peek_mut().filter(|worst| entry > worst.0) {
                worst.0 = entry;
            }
        }
        if let Some(&Reverse(worst)) = self.best.peek().filter(|_| self.best.len() == self.limit) {
            // A later document is older, so it loses a tie unless another key may save it.
            self.raise_floor(rank_of(worst, 0).saturating_add(u32::from(self.keys.len() == 1)));
        }
    }

    /// The hits, best first, with a score if that is a key.
    pub fn into_hits(self, schema: &Schema, segment: &Segment, segment_index: u32) -> Vec<Hit> {
        let hit = |Reverse(entry): Reverse<u128>| {
            let doc = DocOrdinal(!(entry as u32));
            let stamp = segment.stored().stamp(doc).0.to_be_bytes();
            let mut hit = Hit { order: OrderKey::default(), score: 0, part: 0, segment: segment_index, doc };
            for (index, key) in self.keys.iter().enumerate() {
                let rank = rank_of(entry, index);
                match (key.sort.source, key.column.filter(|_| rank != key.missing())) {
                    (SortSource::Score, _) => {
                        hit.score = key.directed(rank);
                        hit.order.push(&hit.score.to_be_bytes(), key.sort.descending);
                    }
                    (SortSource::Stamp, _) => hit.order.push(&stamp, key.sort.descending),
                    (SortSource::Field(_), None) => {
                        hit.order.push(&[if key.sort.missing_first { 0 } else { 2 }], false)
                    }
                    (SortSource::Field(field), Some(column)) => {
                        let value = column.value(key.directed(rank));
                        let is_string = schema.field(field).kind.scalar == Scalar::String;
                        hit.order.push(&[1], false);
                        hit.order
                            .push(if is_string { string_key(value) } else { value }, key.sort.descending);
                    }
                }
            }
            hit.order.push(&stamp, true);
            hit
        };
        let mut entries = self.best.into_vec();
        entries.sort_unstable();
        entries.into_iter().map(hit).collect()
    }
}

//! Counts words by reading the sequences of a few documents.

use std::cmp::Reverse;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Within;
use super::candidates::Candidates;
use super::tallies::{Counted, REPORTED_PER_WANTED, SegmentTally};
use crate::budget::{Budget, Paused};
use crate::index::{DocOrdinal, Sieve, Spot, WordId, append_set_bits};

/// What one field of one document costs.
const SEQUENCE_NANOS: usize = 50;
/// So many documents are fetched from memory together.
const BATCH_DOCS: usize = 32;
/// Listing more documents than this would take too long for one step.
const MAX_SCANNED_DOCS: usize = 1 << 15;

pub(super) struct ScanCount<'a> {
    candidates: Candidates<'a>,
    sieves: SmallVec<[Sieve; 2]>,
    depth: usize,
    docs: Vec<DocOrdinal>,
    scanned: usize,
    /// Each with the last document that was counted for it.
    counted: HashMap<WordId, (Counted, Option<DocOrdinal>)>,
    codes: Vec<u32>,
}

impl<'a> ScanCount<'a> {
    /// Roughly what it would cost.
    pub fn nanos(candidates: &Candidates<'_>, within: &Within) -> usize {
        let fields = candidates.fields.iter().filter(|field| !field.terms.is_empty()).count();
        if within.count > MAX_SCANNED_DOCS { usize::MAX } else { within.count * fields * SEQUENCE_NANOS }
    }

    pub fn new(mut candidates: Candidates<'a>, within: Within, depth: usize) -> Self {
        candidates.fields.retain(|field| !field.terms.is_empty());
        let sieves = candidates.fields.iter().map(|field| Sieve::new(field.terms.clone())).collect();
        let mut docs = Vec::new();
        append_set_bits(candidates.level, &within.bits, 0, &mut docs);
        Self { candidates, sieves, depth, docs, scanned: 0, counted: HashMap::default(), codes: Vec::new() }
    }

    pub fn step(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        let Candidates { level, ref fields, .. } = self.candidates;
        for batch in self.docs[self.scanned..].chunks(BATCH_DOCS) {
            fields.iter().for_each(|field| field.text.sequences().touch(batch.iter().copied()));
            for &doc in batch {
                budget.spend(fields.len() * SEQUENCE_NANOS)?;
                for (field, sieve) in fields.iter().zip(&self.sieves) {
                    field.text.sequences().scan(level, doc, sieve, &mut self.codes, |spot| {
                        let ordinal = match spot {
                            Spot::Term { ordinal, .. } => ordinal,
                            Spot::End { length } => return budget.charge(length as usize),
                        };
                        let terms =
                            field.terms.get(field.terms.partition_point(|terms| terms.end <= ordinal));
                        if terms.is_none_or(|terms| ordinal < terms.start) {
                            return;
                        }
                        let word = field.words.word(ordinal);
                        let unseen = (Counted { word, found: 0, is_written: false }, None);
                        let (counted, last) = self.counted.entry(word).or_insert(unseen);
                        counted.found += u32::from(last.replace(doc) != Some(doc));
                        counted.is_written =
                            counted.is_written || field.words.is_written_in(ordinal, [doc].into_iter());
                    });
                }
                self.scanned += 1;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> SegmentTally {
        let mut counted: Vec<_> = self.counted.into_values().map(|(counted, _)| counted).collect();
        let (most, mut bound) = (self.depth.saturating_mul(REPORTED_PER_WANTED), 0);
        if counted.len() > most {
            bound = counted.select_nth_unstable_by_key(most, |counted| Reverse(counted.found)).1.found;
            counted.truncate(most);
        }
        SegmentTally { counted, bound }
    }
}

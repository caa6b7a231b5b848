//! Counts words by reading the sequences of a few documents.

use std::cmp::Reverse;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::candidates::{Candidates, FieldCandidates};
use super::tallies::{Counted, REPORTED_PER_WANTED, SegmentTally};
use super::{PIECE_NANOS, TERM_NANOS, Within};
use crate::budget::{Budget, Paused};
use crate::index::{DocOrdinal, DocSet, Sieve, Span, Spot, TermUnion, WordId};
use crate::simd::SimdLevel;

/// What one field of one document costs.
const SEQUENCE_NANOS: usize = 120;
/// So many sequences are fetched from memory together.
const BATCH_SEQUENCES: usize = 32;
/// Prefix lists leave about so many posting lists to read for a range of terms.
const LISTS_PER_RANGE: usize = 24;
/// Opening a union, or listing documents, must fit in about one step.
const MAX_UNION_NANOS: usize = 4 * Budget::STEP_NANOS;
const MAX_SCANNED_DOCS: usize = 1 << 17;

struct FieldScan<'a> {
    candidates: FieldCandidates<'a>,
    sieve: Sieve,
    /// The documents with any wanted term, if finding those saves more scanning than it costs.
    holders: Option<TermUnion<'a>>,
}

pub(super) struct ScanCount<'a> {
    fields: SmallVec<[FieldScan<'a>; 2]>,
    within: Within,
    level: SimdLevel,
    doc_count: u32,
    depth: usize,
    next_span: Option<Span>,
    /// The current span's documents, each with the place of a field to scan. In order.
    sequences: Vec<(DocOrdinal, u32)>,
    scanned: usize,
    /// Each with the last document that was counted for it.
    counted: HashMap<WordId, (Counted, Option<DocOrdinal>)>,
    set: DocSet,
    codes: Vec<u32>,
}

/// Roughly what it costs to scan one field, and whether that is by finding its holders first.
fn field_nanos(field: &FieldCandidates<'_>, within: &Within, doc_count: u32) -> (usize, bool) {
    let (of_all, postings, doc_count) =
        (within.count * SEQUENCE_NANOS, field.reading_nanos(), doc_count as usize);
    let lists: usize = field.terms.iter().map(|terms| terms.len().min(LISTS_PER_RANGE)).sum();
    let of_union = PIECE_NANOS + lists * TERM_NANOS + postings.min(field.terms.len() * doc_count / 16);
    let of_holders = of_union + of_all * postings.min(doc_count) / doc_count;
    if of_holders < of_all && of_union < MAX_UNION_NANOS { (of_holders, true) } else { (of_all, false) }
}

impl<'a> ScanCount<'a> {
    /// Roughly what it would cost.
    pub fn nanos(candidates: &Candidates<'_>, within: &Within) -> usize {
        let fields = candidates.holders().map(|field| field_nanos(field, within, candidates.doc_count).0);
        if within.count > MAX_SCANNED_DOCS { usize::MAX } else { fields.sum() }
    }

    pub fn new(
        Candidates { level, doc_count, fields, .. }: Candidates<'a>,
        within: Within,
        depth: usize,
    ) -> Self {
        let open = |field: FieldCandidates<'a>| FieldScan {
            sieve: Sieve::new(field.terms.clone()),
            holders: field_nanos(&field, &within, doc_count)
                .1
                .then(|| TermUnion::new(level, field.text, &field.terms)),
            candidates: field,
        };
        let fields = fields.into_iter().filter(|field| !field.terms.is_empty()).map(open).collect();
        let (next_span, set) = (Span::starting_at(0, doc_count), DocSet::new(level));
        let (sequences, scanned, counted, codes) = Default::default();
        Self { fields, within, level, doc_count, depth, next_span, sequences, scanned, counted, set, codes }
    }

    pub fn step(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        loop {
            self.scan(budget)?;
            let Some(span) = self.next_span else { return Ok(()) };
            budget.spend(PIECE_NANOS * self.fields.len())?;
            self.list_sequences(span);
            self.next_span = Span::starting_at(span.end, self.doc_count);
        }
    }

    fn list_sequences(&mut self, span: Span) {
        self.sequences.clear();
        self.scanned = 0;
        let within = &self.within.bits[span.words()];
        for (at, field) in (0..).zip(&mut self.fields) {
            if let Some(holders) = &mut field.holders {
                holders.add_to(span, self.set.start_bits(span));
                self.set.retain_bits(within, true);
            } else {
                self.set.copy_bits(span, within);
            }
            self.sequences.extend(self.set.list().iter().map(|&doc| (doc, at)));
        }
        // The stable sort merges runs that are in order already.
        self.sequences.sort();
    }

    fn scan(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        for batch in self.sequences[self.scanned..].chunks(BATCH_SEQUENCES) {
            for (at, field) in (0..).zip(&self.fields) {
                let docs = batch.iter().filter(|&&(_, own)| own == at).map(|&(doc, _)| doc);
                field.candidates.text.sequences().touch(docs);
            }
            for &(doc, at) in batch {
                budget.spend(SEQUENCE_NANOS)?;
                let FieldScan { candidates: FieldCandidates { text, words, terms }, sieve, .. } =
                    &self.fields[at as usize];
                text.sequences().scan(self.level, doc, sieve, &mut self.codes, |spot| {
                    let ordinal = match spot {
                        Spot::Term { ordinal, .. } => ordinal,
                        Spot::End { length } => return budget.charge(length as usize),
                    };
                    let range = terms.get(terms.partition_point(|range| range.end <= ordinal));
                    if range.is_none_or(|range| ordinal < range.start) {
                        return;
                    }
                    let word = words.word(ordinal);
                    let unseen = (Counted { word, found: 0, is_written: false }, None);
                    let (counted, last) = self.counted.entry(word).or_insert(unseen);
                    counted.found += u32::from(last.replace(doc) != Some(doc));
                    counted.is_written =
                        counted.is_written || words.is_written_in(ordinal, [doc].into_iter());
                });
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

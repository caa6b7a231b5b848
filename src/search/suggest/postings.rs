//! Counts words from their postings, commonest first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::candidates::{Candidates, FieldCandidates};
use super::tallies::{Counted, REPORTED_PER_WANTED, SegmentTally};
use super::{TERM_NANOS, Within};
use crate::budget::{Budget, Paused};
use crate::index::{Cursor, DocSet, FieldWords, Span, WordId};

/// Terms that have not been counted, all in one block of one field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pending {
    /// None of them is in more documents.
    bound: u32,
    field: u32,
    start: u32,
    end: u32,
}

pub(super) struct PostingsCount<'a> {
    candidates: Candidates<'a>,
    within: Within,
    depth: usize,
    pending: BinaryHeap<Pending>,
    seen: HashSet<WordId>,
    /// The `depth` highest counts so far.
    best: BinaryHeap<Reverse<u32>>,
    counted: Vec<Counted>,
    sets: [DocSet; 2],
}

impl<'a> PostingsCount<'a> {
    /// Roughly what it would cost. The fewer documents count, the later it can stop.
    pub fn nanos(candidates: &Candidates<'_>, within: &Within, depth: usize) -> usize {
        let visited = depth.saturating_mul(candidates.doc_count as usize) / within.count;
        candidates
            .holders()
            .map(|field| field.term_count().min(visited) * TERM_NANOS + field.reading_nanos())
            .sum()
    }

    pub fn new(candidates: Candidates<'a>, within: Within, depth: usize) -> Self {
        let mut pending = Vec::new();
        for (field, FieldCandidates { words, terms, .. }) in (0..).zip(&candidates.fields) {
            for mut terms in terms.iter().cloned() {
                while !terms.is_empty() {
                    let end = terms.end.min((terms.start + 1).next_multiple_of(FieldWords::BLOCK_TERMS));
                    let start = std::mem::replace(&mut terms.start, end);
                    let bound = match end - start {
                        1 => candidates.vocabulary.docs(words.word(start)),
                        _ => words.block_bound(start),
                    };
                    pending.push(Pending { bound, field, start, end });
                }
            }
        }
        let (sets, (seen, best, counted)) =
            ([(); 2].map(|()| DocSet::new(candidates.level)), Default::default());
        Self { candidates, within, depth, pending: pending.into(), seen, best, counted, sets }
    }

    /// It goes somewhat past what this segment alone needs, so that the merge is seldom in doubt.
    fn may_stop_at(&self, bound: u32) -> bool {
        let last_wanted = self.best.peek().filter(|_| self.best.len() == self.depth);
        last_wanted.is_some_and(|&Reverse(count)| u64::from(bound) * 4 <= u64::from(count) * 3)
            || self.counted.len() / REPORTED_PER_WANTED >= self.depth
    }

    pub fn step(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        while let Some(&Pending { bound, field, start, end }) = self.pending.peek() {
            if self.may_stop_at(bound) {
                break;
            }
            budget.spend(TERM_NANOS)?;
            self.pending.pop();
            let (vocabulary, words) =
                (self.candidates.vocabulary, self.candidates.fields[field as usize].words);
            if end - start > 1 {
                let single = |start| Pending {
                    bound: vocabulary.docs(words.word(start)),
                    field,
                    start,
                    end: start + 1,
                };
                self.pending.extend((start..end).map(single));
            } else if self.seen.insert(words.word(start)) {
                let counted = self.count(field as usize, start, budget);
                if counted.found > 0 {
                    self.counted.push(counted);
                    self.best.push(Reverse(counted.found));
                    if self.best.len() > self.depth {
                        self.best.pop();
                    }
                }
            }
        }
        Ok(())
    }

    /// Counts the word of one field's term in every field.
    fn count(&mut self, field: usize, ordinal: u32, budget: &mut Budget) -> Counted {
        let Candidates { level, doc_count, vocabulary, ref fields } = self.candidates;
        let word = fields[field].words.word(ordinal);
        let field_count = vocabulary.field_count(word);
        let holders = fields.iter().enumerate().filter_map(|(at, holder)| match at == field {
            true => Some((holder, ordinal)),
            false => Some((holder, (field_count > 1).then(|| holder.words.ordinal(word))??)),
        });
        let holders: SmallVec<[_; 2]> = holders.collect();
        let is_written = holders.iter().any(|(holder, ordinal)| holder.words.is_ever_written(*ordinal));
        match (&*self.within.bits, &*holders) {
            ([], all) if all.len() == field_count => {
                return Counted { word, found: vocabulary.docs(word), is_written };
            }
            ([], [(only, ordinal)]) => {
                return Counted { word, found: only.text.postings_at(*ordinal).count(), is_written };
            }
            _ => {}
        }

        let open = |(holder, ordinal): &(&FieldCandidates<'a>, u32)| {
            budget.charge(holder.words.reading_nanos(&(*ordinal..ordinal + 1)));
            Cursor::new(level, holder.text.postings_at(*ordinal))
        };
        let mut cursors: SmallVec<[_; 2]> = holders.iter().map(open).collect();
        let (mut counted, [earlier, own]) = (Counted { word, found: 0, is_written: false }, &mut self.sets);
        let next = |span: &Span| Span::starting_at(span.end, doc_count);
        for span in std::iter::successors(Span::starting_at(0, doc_count), next) {
            earlier.start_list(span);
            for (at, (cursor, (holder, ordinal))) in cursors.iter_mut().zip(&holders).enumerate() {
                cursor.select(span, own);
                self.within.bits.get(span.words()).into_iter().for_each(|bits| own.retain_bits(bits, true));
                if own.is_empty() {
                    continue;
                }
                if is_written && !counted.is_written {
                    counted.is_written = holder.words.is_written_in(*ordinal, own.list().iter().copied());
                }
                if earlier.is_empty() {
                    counted.found += own.len() as u32;
                    std::mem::swap(earlier, own);
                    continue;
                }
                own.subtract(earlier);
                counted.found += own.len() as u32;
                if at + 1 < holders.len() {
                    earlier.to_bits();
                    own.add_to(earlier.bits_mut().unwrap_or_default());
                }
            }
        }
        counted
    }

    pub fn finish(self) -> SegmentTally {
        let bound = self.pending.peek().map_or(0, |next| next.bound.min(self.within.count as u32));
        SegmentTally { counted: self.counted, bound }
    }
}

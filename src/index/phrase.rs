//! Finds where several terms stand side by side, or nearly.

use smallvec::SmallVec;

use super::doc_set::{DocOrdinal, DocSet};
use super::postings::{Cursor, Positions, Postings};
use super::quality::LengthNorm;
use crate::simd::{SimdLevel, with_simd};

/// Documents are checked this many at a time, so that their positions stay in the nearest cache.
const BATCH_DOCS: usize = 256;

/// Each term of a phrase: its place there, and its postings.
pub type PhraseTerms<'a> = SmallVec<[(u32, Postings<'a>); 1]>;

#[derive(Debug)]
struct PhraseTerm<'a> {
    cursor: Cursor<'a>,
    /// Its place in the phrase.
    offset: u32,
    /// Its positions in each document of the batch.
    positions: Vec<Positions<'a>>,
}

/// How many positions of the first term, in one document of the batch, have the others near.
fn count_near(terms: &[PhraseTerm<'_>], at: usize, slop: u32) -> u32 {
    let (lead, others) = (&terms[0], &terms[1..]);
    let is_near = |&position: &u32| {
        let distances = |term: &PhraseTerm<'_>| {
            let place = i64::from(position) - i64::from(lead.offset) + i64::from(term.offset);
            term.positions[at].distances_from(place, position)
        };
        let distances: SmallVec<[(u32, u32); 4]> = others.iter().map(distances).collect();
        let fits = |behind: u32| {
            behind <= slop && distances.iter().all(|&(back, ahead)| back <= behind || ahead <= slop - behind)
        };
        fits(0) || distances.iter().any(|&(back, _)| fits(back))
    };
    // No more often than the rarest term here, which is what the bounds assume.
    let most = others.iter().map(|term| term.positions[at].len()).min().unwrap_or(0);
    lead.positions[at].iter().filter(is_near).take(most as usize).count() as u32
}

/// A reader of one phrase.
#[derive(Debug)]
pub struct PhraseCursor<'a> {
    level: SimdLevel,
    /// Rarest first. The first one's positions are the candidates.
    terms: Vec<PhraseTerm<'a>>,
    frequencies: Vec<u32>,
    slop: u32,
}

impl<'a> PhraseCursor<'a> {
    /// For a phrase of at least two terms. With `slop`, the
    /// furthest that one stands ahead of its place and the furthest behind may add up to that much.
    pub fn new(level: SimdLevel, terms: &PhraseTerms<'a>, slop: u32) -> Self {
        let term = |&(offset, postings)| PhraseTerm {
            cursor: Cursor::new(level, postings),
            offset,
            positions: Vec::new(),
        };
        let mut terms: Vec<_> = terms.iter().map(term).collect();
        terms.sort_by_key(|term| term.cursor.postings().count());
        Self { level, terms, frequencies: Vec::new(), slop }
    }

    /// The cursor of each term. No document holds the phrase more often than it holds any of them.
    pub fn cursors(&mut self) -> impl Iterator<Item = &mut Cursor<'a>> {
        self.terms.iter_mut().map(|term| &mut term.cursor)
    }

    /// Appends to `frequencies` how often each document of a batch holds the phrase.
    fn count_batch(&mut self, docs: &[DocOrdinal]) {
        for term in &mut self.terms {
            term.cursor.positions(docs, &mut term.positions);
        }
        let [lead, second, rest @ ..] = self.terms.as_slice() else { return };
        let start = self.frequencies.len();
        if self.slop > 0 {
            return self.frequencies.extend((0..docs.len()).map(|at| count_near(&self.terms, at, self.slop)));
        }
        self.frequencies.resize(start + docs.len(), 0);
        with_simd!(self.level, _ => for (at, frequency) in self.frequencies[start..].iter_mut().enumerate() {
            for position in lead.positions[at].iter() {
                // A start before the text wraps round to a position that no term has.
                let start = position.wrapping_sub(lead.offset);
                let mut is_phrase = second.positions[at].contains(start.wrapping_add(second.offset));
                for term in rest {
                    is_phrase &= term.positions[at].contains(start.wrapping_add(term.offset));
                }
                *frequency += u32::from(is_phrase);
            }
        });
    }

    /// Keeps in `set` the documents that hold the phrase, or with `wanted` false those that do not.
    pub fn narrow(&mut self, set: &mut DocSet, wanted: bool) {
        self.frequencies.clear();
        set.list().chunks(BATCH_DOCS).for_each(|docs| self.count_batch(docs));
        set.retain(|at, _| (self.frequencies[at] > 0) == wanted);
    }

    /// Adds `weight` times the phrase's quality to the score of each of `docs` that holds it.
    pub fn add_scores(&mut self, docs: &[DocOrdinal], norm: LengthNorm, weight: u32, scores: &mut [u32]) {
        for (docs, scores) in docs.chunks(BATCH_DOCS).zip(scores.chunks_mut(BATCH_DOCS)) {
            self.frequencies.clear();
            self.count_batch(docs);
            for (at, (&frequency, score)) in self.frequencies.iter().zip(scores).enumerate() {
                if frequency > 0 {
                    *score += weight * norm.quality(frequency, self.terms[0].cursor.length_code(at));
                }
            }
        }
    }
}

//! Pair postings: where one common word directly follows another.
//!
//! A phrase costs as much as the documents that hold all its words, and for "of the" that is most
//! of them. A pair has postings like a word's, at its first word's positions, so a phrase of two is
//! a single term and a longer one starts from few documents. Merges write them for large fields.

use bytes::Bytes;
use integer_encoding::{VarInt, VarIntWriter};
use serde::{Deserialize, Serialize};

use super::output::{Array, Output, Section};
use super::postings::PostingsWriter;
use super::quality::length_code;
use super::sequences::{ELEMENT_GAP, FIRST_TERM, NEXT_VALUE};
use crate::budget::{Budget, Paused};

/// The place of a word that is not common. So many words are common at most.
const UNCOMMON: u8 = u8::MAX;
/// A common word is in at least one document of this many.
const COMMON_RATIO: usize = 256;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct PairSections {
    /// The common words' ordinals, in increasing order.
    words: Section,
    /// For each first word and each second, where the header of their postings is, or 0.
    headers: Section,
}

/// Picks the common words as their postings are written.
pub(super) struct CommonWords {
    segment_docs: usize,
    /// Each one's number of documents, and its ordinal.
    candidates: Vec<(usize, u32)>,
}

impl CommonWords {
    pub fn new(segment_docs: u32) -> Self {
        Self { segment_docs: segment_docs as usize, candidates: Vec::new() }
    }

    pub fn consider(&mut self, ordinal: u32, docs: usize) {
        if docs * COMMON_RATIO >= self.segment_docs {
            self.candidates.push((docs, ordinal));
        }
    }

    /// `word_count` leaves out the markers, which follow the words in a dictionary.
    pub fn into_writer(mut self, word_count: u32) -> PairWriter {
        self.candidates.retain(|&(_, ordinal)| ordinal < word_count);
        self.candidates.sort_unstable_by(|a, b| b.cmp(a));
        let mut words: Vec<u32> =
            self.candidates.iter().take(UNCOMMON.into()).map(|&(_, ordinal)| ordinal).collect();
        words.sort_unstable();
        let mut places = vec![UNCOMMON; word_count as usize];
        (0..).zip(&words).for_each(|(place, &ordinal)| places[ordinal as usize] = place);
        PairWriter {
            lists: vec![Occurrences::default(); words.len().pow(2)],
            words,
            places,
            before: Vec::new(),
            here: Vec::new(),
            headers: Vec::new(),
            reading: None,
        }
    }
}

/// Where one pair stands. They wait as varints, which take about what their postings will.
#[derive(Clone, Default)]
struct Occurrences {
    /// For each, the documents since the last one, and the position.
    bytes: Vec<u8>,
    last_doc: u32,
    count: u32,
}

impl Occurrences {
    #[inline]
    fn push(&mut self, doc: u32, position: u32) {
        for number in [doc - std::mem::replace(&mut self.last_doc, doc), position] {
            self.bytes.write_varint(number).expect("a vector takes any write");
        }
        self.count += 1;
    }
}

/// Takes every document's sequence in order, and then writes the postings.
pub(super) struct PairWriter {
    words: Vec<u32>,
    /// For each ordinal, its place in `words`.
    places: Vec<u8>,
    lists: Vec<Occurrences>,
    /// The common words at the last position, and at this one: a word may have several forms.
    before: Vec<u8>,
    here: Vec<u8>,
    headers: Vec<u64>,
    /// How far the list after the last header has been read, and the document before that.
    reading: Option<(usize, u32)>,
}

impl PairWriter {
    #[inline]
    pub fn push(&mut self, doc: u32, codes: &[u32]) {
        self.here.clear();
        let (mut next_position, mut shares_position) = (0, false);
        for &code in codes {
            let Some(ordinal) = code.checked_sub(FIRST_TERM) else {
                shares_position = code != NEXT_VALUE;
                if code == NEXT_VALUE {
                    next_position += ELEMENT_GAP;
                    self.here.clear();
                }
                continue;
            };
            if !std::mem::take(&mut shares_position) {
                std::mem::swap(&mut self.before, &mut self.here);
                self.here.clear();
                next_position += 1;
            }
            let second = self.places[ordinal as usize];
            if second != UNCOMMON {
                self.here.push(second);
                for &first in &self.before {
                    self.lists[usize::from(first) * self.words.len() + usize::from(second)]
                        .push(doc, next_position - 2);
                }
            }
        }
    }

    /// `lengths` are the documents' numbers of words.
    pub fn write(
        &mut self,
        postings: &mut PostingsWriter,
        lengths: &[u32],
        output: &mut Output,
        budget: &mut Budget,
    ) -> Result<(), Paused> {
        let mut positions = Vec::new();
        while let Some(list) = self.lists.get_mut(self.headers.len()) {
            if self.reading.is_none() {
                budget.spend(40)?;
                postings.begin_term(output, list.count as usize);
            }
            let (at, doc) = self.reading.get_or_insert_default();
            let next = |at: &mut usize| {
                let (number, length) = u32::decode_var(&list.bytes[*at..]).expect("`push` wrote it whole");
                *at += length;
                number
            };
            while *at < list.bytes.len() {
                budget.spend(20)?;
                *doc += next(at);
                positions.push(next(at));
                while list.bytes.get(*at) == Some(&0) {
                    *at += 1;
                    positions.push(next(at));
                }
                postings.push(output, *doc, length_code(lengths[*doc as usize]), positions.drain(..));
            }
            (*list, self.reading) = Default::default();
            self.headers.push(postings.finish_term(output).unwrap_or(0));
        }
        Ok(())
    }

    pub fn finish(self, output: &mut Output) -> PairSections {
        PairSections { words: output.array(self.words), headers: output.array(self.headers) }
    }
}

/// The pairs of one field in one segment. A small one has no common word.
pub(super) struct Pairs {
    words: Array<u32>,
    headers: Array<u64>,
}

impl Pairs {
    pub fn open(sections: PairSections, segment: &Bytes) -> Option<Self> {
        Some(Self { words: sections.words.array(segment)?, headers: sections.headers.array(segment)? })
    }

    /// If both words are common: where the header of their postings is, or 0 if they never meet.
    pub fn header(&self, first: u32, second: u32) -> Option<usize> {
        let place = |ordinal| self.words.binary_search(&ordinal).ok();
        Some(self.headers[place(first)? * self.words.len() + place(second)?] as usize)
    }
}

//! Counts of words from some segments, how they merge, and when the best of them are certain.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::index::{Vocabulary, WordId};

/// A segment reports at most this many words for each that is wanted.
pub(super) const REPORTED_PER_WANTED: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Counted {
    pub word: WordId,
    pub found: u32,
    /// Whether one of those documents has it as it stands, and not only as a form of other text.
    pub is_written: bool,
}

pub(super) struct SegmentTally {
    pub counted: Vec<Counted>,
    /// No word that is left out has a higher count.
    pub bound: u32,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    found: u64,
    /// The sum of the bounds of the segments that reported it.
    settled: u64,
    is_written: bool,
}

/// What a probe found in one slice, or in several.
#[derive(Clone, Debug, Default)]
pub struct Tallies {
    words: HashMap<Box<str>, Tally>,
    /// The sum of every segment's bound.
    bound: u64,
    /// Whether the probe had any document to look at.
    pub has_documents: bool,
    /// Whether a watched word may also be written with accents.
    pub has_accents: bool,
}

impl Tallies {
    pub(super) fn add(&mut self, vocabulary: &Vocabulary, SegmentTally { counted, bound }: SegmentTally) {
        self.bound += u64::from(bound);
        self.words.reserve(counted.len());
        for Counted { word, found, is_written } in counted {
            self.add_word(
                vocabulary.text(word).into(),
                Tally { found: found.into(), settled: bound.into(), is_written },
            );
        }
    }

    fn add_word(&mut self, word: Box<str>, more: Tally) {
        let tally = self.words.entry(word).or_default();
        tally.found += more.found;
        tally.settled += more.settled;
        tally.is_written |= more.is_written;
    }

    /// Adds what the same probe found in another slice.
    pub fn merge(mut self, other: Self) -> Self {
        other.words.into_iter().for_each(|(word, tally)| self.add_word(word, tally));
        self.bound += other.bound;
        self.has_documents |= other.has_documents;
        self.has_accents |= other.has_accents;
        self
    }

    /// The number of words.
    pub fn size(&self) -> usize {
        self.words.len()
    }

    /// The words that may be among the `limit` commonest, and whose counts are not yet whole. None if
    /// even a word that nobody reported may be.
    pub fn doubtful(&self, limit: usize) -> Option<Vec<Box<str>>> {
        if self.bound == 0 {
            return Some(Vec::new());
        }
        let mut counts: Vec<_> = self.written().map(|(_, count)| Reverse(count)).collect();
        let last = limit.checked_sub(1).filter(|&last| last < counts.len())?;
        let Reverse(floor) = *counts.select_nth_unstable(last).1;
        let is_doubtful =
            |tally: &Tally| tally.settled < self.bound && tally.found + self.bound - tally.settled >= floor;
        let doubtful = self.words.iter().filter(|(_, tally)| is_doubtful(tally));
        (self.bound < floor).then(|| doubtful.map(|(word, _)| word.clone()).collect())
    }

    /// Takes the whole counts of the doubtful words.
    pub fn settle(&mut self, whole: Self) {
        self.words.extend(whole.words);
    }

    /// The count of a word that was found in any form.
    pub fn count_of(&self, word: &str) -> Option<u64> {
        self.words.get(word).map(|tally| tally.found)
    }

    /// The words that some document has as they stand, each with its count.
    pub fn written(&self) -> impl Iterator<Item = (&str, u64)> {
        self.words.iter().filter(|(_, tally)| tally.is_written).map(|(word, tally)| (&**word, tally.found))
    }

    /// The `limit` commonest of those, in order.
    pub fn commonest(&self, limit: usize) -> Vec<(Box<str>, u64)> {
        let mut words: Vec<_> = self.written().map(|(word, count)| (Reverse(count), word)).collect();
        if words.len() > limit {
            words.select_nth_unstable(limit);
            words.truncate(limit);
        }
        words.sort_unstable();
        words.into_iter().map(|(Reverse(count), word)| (word.into(), count)).collect()
    }
}

//! The terms of one segment that a probe asks for.

use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use crate::index::{FieldWords, Segment, TermSet, TextField, Vocabulary};
use crate::query::Probe;
use crate::ranges::coalesce;
use crate::simd::SimdLevel;

pub(super) struct FieldCandidates<'a> {
    pub text: &'a TextField,
    pub words: &'a FieldWords,
    /// In order, and apart.
    pub terms: Vec<Range<u32>>,
}

pub(super) struct Candidates<'a> {
    pub level: SimdLevel,
    pub doc_count: u32,
    pub vocabulary: &'a Vocabulary,
    /// Each of the probe's fields that the segment has.
    pub fields: SmallVec<[FieldCandidates<'a>; 2]>,
}

impl<'a> Candidates<'a> {
    pub fn new(segment: &'a Segment, probe: &Probe, level: SimdLevel) -> Self {
        let vocabulary = segment.vocabulary(level);
        let members = vocabulary.expand(&probe.wanted.patterns, *probe.wanted.typos.end());
        let of_field = |&field| {
            let (text, words) = (segment.text(field)?, vocabulary.field(field)?);
            Some(FieldCandidates { text, words, terms: with_typos(&members, &probe.wanted.typos, words) })
        };
        let fields = probe.fields.iter().filter_map(of_field).collect();
        Self { level, doc_count: segment.doc_count(), vocabulary, fields }
    }

    pub fn has_accented_form(&self, watched: &[Box<str>]) -> bool {
        self.fields.iter().any(|field| {
            let ordinals = watched.iter().filter_map(|word| field.text.ordinal(word.as_bytes()));
            ordinals.flat_map(|ordinal| field.words.accented(only(ordinal))).next().is_some()
        })
    }

    /// Each field that has some of them.
    pub fn holders(&self) -> impl Iterator<Item = &FieldCandidates<'a>> {
        self.fields.iter().filter(|field| !field.terms.is_empty())
    }
}

impl FieldCandidates<'_> {
    pub fn term_count(&self) -> usize {
        self.terms.iter().map(Range::len).sum()
    }

    /// Roughly how long it takes to decode the postings of them all.
    pub fn reading_nanos(&self) -> usize {
        self.terms.iter().map(|terms| self.words.reading_nanos(terms)).sum()
    }
}

fn only(ordinal: u32) -> Range<u32> {
    ordinal..ordinal + 1
}

fn coalesced(ranges: impl Iterator<Item = Range<u32>>) -> Vec<Range<u32>> {
    let mut ranges: Vec<_> = ranges.collect();
    let kept = coalesce(&mut ranges);
    ranges.truncate(kept);
    ranges
}

/// The members whose fewest typos are among `typos`. An accent is not a typo.
fn with_typos(members: &TermSet, typos: &RangeInclusive<u8>, words: &FieldWords) -> Vec<Range<u32>> {
    let under = |typos: u8| {
        let bare =
            (0..2 * typos).flat_map(|cost| members.ranges(cost)).map(|members| words.terms_of(members));
        let bare: Vec<_> = bare.filter(|terms| !terms.is_empty()).collect();
        let bare = bare.iter().cloned();
        coalesced(bare.clone().chain(bare.flat_map(|terms| words.accented(terms)).map(only)))
    };
    let (mut kept, mut closer) = (Vec::new(), under(*typos.start()).into_iter().peekable());
    // Each range of closer terms lies within one of the wider set.
    for mut terms in under(typos.end() + 1) {
        while let Some(hole) = closer.next_if(|hole| hole.start < terms.end) {
            kept.push(std::mem::replace(&mut terms.start, hole.end)..hole.start);
        }
        kept.push(terms);
    }
    kept.retain(|terms| !terms.is_empty());
    kept
}

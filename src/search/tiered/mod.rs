//! The tiered ranking: matches by words and their variants, best by words matched, then typos,
//! then proximity.
//!
//! For a span, each *feature* is a bitset: the documents in which one field holds one word at one
//! cost. They give the matches, and [`buckets`] uses them to find the few worth scoring in full.

mod buckets;
mod score;
mod sightings;

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

pub use self::score::TierInfo;
use self::sightings::Sightings;
pub(super) use self::sightings::{Window, best_window};
use super::matcher::Matcher;
use crate::budget::Interrupt;
use crate::index::{
    DocOrdinal, DocSet, LiveSegment, Marker, Sieve, Span, TermSet, TermUnion, TextField, has_bit, union_bits,
};
use crate::query::{Reading, Tiered};
use crate::simd::{SimdLevel, with_simd};
use crate::text::MAX_TYPOS;

/// The documents of some terms, read a span at a time and only if they are asked for.
struct Feature<'a> {
    terms: TermUnion<'a>,
    span: Option<Span>,
    bits: Vec<u64>,
}

impl<'a> Feature<'a> {
    fn new(level: SimdLevel, text: &'a TextField, ranges: &[Range<u32>]) -> Self {
        Self { terms: TermUnion::new(level, text, ranges), span: None, bits: Vec::new() }
    }

    fn load(&mut self, span: Span) -> &[u64] {
        if self.span.replace(span) != Some(span) {
            self.bits.clear();
            self.bits.resize(span.words().len(), 0);
            self.terms.add_to(span, &mut self.bits);
        }
        &self.bits
    }
}

/// One word in one field that has some variant of it.
struct Place<'a> {
    word: usize,
    field: usize,
    terms: TermSet,
    /// By cost, least first.
    features: Vec<(u8, Feature<'a>)>,
}

/// One of the query's fields that has some place.
struct SearchedField<'a> {
    text: &'a TextField,
    weight: u8,
    sieve: Sieve,
    places: Range<usize>,
    /// The documents with a value of just so many words, for each marked length that could be exact.
    lengths: Vec<(usize, Option<Feature<'a>>)>,
}

/// A reading that some document of the segment may meet.
struct LiveReading<'a> {
    reading: &'a Reading,
    /// For each of the query's words, its place in the reading. The dropped ones come last.
    slots: Vec<Option<u8>>,
    phrases: Option<Matcher<'a>>,
    /// The documents of the current span that meet it.
    bits: Vec<u64>,
}

impl LiveReading<'_> {
    /// A word's place in the reading, if it counts there at this cost.
    #[inline]
    fn slot(&self, word: usize, cost: u8) -> Option<u8> {
        self.slots[word].filter(|&slot| cost == 0 || usize::from(slot) < self.reading.words.len())
    }
}

pub(super) struct TieredMatcher<'a> {
    tiered: &'a Tiered,
    level: SimdLevel,
    doc_count: u32,
    fields: Vec<SearchedField<'a>>,
    /// In the order of `fields`.
    places: Vec<Place<'a>>,
    readings: Vec<LiveReading<'a>>,
    span: Option<Span>,
    scratch: DocSet,
    /// Bitsets to reuse.
    spare: Vec<Vec<u64>>,
    sightings: Sightings,
    /// For a place and one of its terms, the matches that hold it.
    variants: HashMap<(usize, u32), u64>,
}

/// Finds the variants of words in one segment, with no more typos than could make a match.
struct Expander<'a> {
    tiered: &'a Tiered,
    texts: Vec<Option<&'a TextField>>,
    /// For each word: the typos looked for so far, and its terms in each field.
    words: Vec<Option<(u8, Vec<TermSet>)>>,
    interrupt: Interrupt<'a>,
}

impl Expander<'_> {
    /// Returns the fewest typos with which the segment has the word.
    fn expand(&mut self, word: usize, typos: u8) -> Option<u8> {
        let typed = &self.tiered.query.words[word];
        let typos = typos.min(typed.most_typos());
        if self.words[word].as_ref().is_none_or(|(known, _)| *known < typos) {
            self.interrupt.check().ok()?;
            let in_field = |(at, text): (usize, &Option<&TextField>)| {
                text.map(|text| text.expand(typed.patterns(at), typos)).unwrap_or_default()
            };
            self.words[word] = Some((typos, self.texts.iter().enumerate().map(in_field).collect()));
        }
        self.words[word]
            .iter()
            .flat_map(|(_, sets)| sets)
            .filter_map(|set| set.costs().next())
            .min()
            .map(|cost| cost / 2)
    }

    /// Returns whether a document could meet the reading.
    fn expand_reading(&mut self, reading: &Reading) -> bool {
        if !reading.needs_all {
            return reading.words.iter().filter(|&&word| self.expand(word, reading.typos).is_some()).count()
                > 0;
        }
        // Each word that is not here as typed takes at least one typo from the others.
        let least: Vec<u8> = reading.words.iter().map(|&word| self.expand(word, 0).unwrap_or(1)).collect();
        let Some(spare) = least.iter().try_fold(reading.typos, |spare, &typos| spare.checked_sub(typos))
        else {
            return false;
        };
        [true, false].into_iter().all(|is_missing| {
            let mut words = reading.words.iter().zip(&least).filter(|(_, typos)| (**typos > 0) == is_missing);
            words.all(|(&word, &typos)| self.expand(word, spare.saturating_add(typos)).is_some())
        })
    }

    /// A word's terms in a field. What was typed as another word is no variant of this one, or a
    /// document could match both with one word of its own.
    fn take_terms(&mut self, word: usize, field: usize, text: &TextField) -> TermSet {
        let mut terms =
            self.words[word].as_mut().map(|(_, sets)| std::mem::take(&mut sets[field])).unwrap_or_default();
        let (words, own) = (&self.tiered.query.words, &self.tiered.query.words[word]);
        if own.item.is_some() && terms.costs().any(|cost| cost > 0) {
            let is_own =
                |other: &str| *own.text == *other || own.fields[field].term.as_deref() == Some(other);
            let others = words
                .iter()
                .filter(|other| other.item.is_some() && other.item != own.item && !is_own(&other.text));
            others
                .filter_map(|other| text.ordinal(other.text.as_bytes()))
                .for_each(|ordinal| terms.remove_inexact(ordinal));
        }
        terms
    }
}

impl<'a> TieredMatcher<'a> {
    /// None if no document of the segment can meet any reading, or if its making is interrupted.
    pub fn new(
        live: &'a LiveSegment,
        tiered: &'a Tiered,
        level: SimdLevel,
        interrupt: Interrupt<'a>,
    ) -> Option<Self> {
        let query = &*tiered.query;
        let texts = query.fields.iter().map(|(field, _)| live.segment.text(*field)).collect();
        let mut expander = Expander { tiered, texts, words: vec![None; query.words.len()], interrupt };
        let mut readings = Vec::new();
        for reading in &tiered.readings {
            if !expander.expand_reading(reading) {
                continue;
            }
            let phrases = Matcher::new(live, &reading.phrases, level, Interrupt::NEVER);
            if phrases.is_some() || !reading.needs_all {
                let mut slots = vec![None; query.words.len()];
                let words = reading.words.iter().chain(&reading.dropped);
                words.zip(0..).for_each(|(&word, slot)| slots[word] = Some(slot));
                reading.dropped.iter().for_each(|&word| _ = expander.expand(word, 0));
                readings.push(LiveReading {
                    reading,
                    slots,
                    phrases: phrases.filter(|_| !reading.phrases.is_all()),
                    bits: Vec::new(),
                });
            }
        }
        readings.first()?;

        let (mut fields, mut places) = (Vec::new(), Vec::new());
        for (at, &(_, weight)) in query.fields.iter().enumerate() {
            let (Some(text), first) = (expander.texts[at], places.len()) else { continue };
            for word in
                (0..query.words.len()).filter(|&word| readings.iter().any(|live| live.slots[word].is_some()))
            {
                interrupt.check().ok()?;
                let terms = expander.take_terms(word, at, text);
                let features: Vec<_> =
                    terms.costs().map(|cost| (cost, Feature::new(level, text, terms.ranges(cost)))).collect();
                places.extend((!features.is_empty()).then_some(Place {
                    word,
                    field: fields.len(),
                    terms,
                    features,
                }));
            }
            if first < places.len() {
                let ranges = places[first..]
                    .iter()
                    .flat_map(|place| place.terms.costs().flat_map(|cost| place.terms.ranges(cost)));
                let (sieve, lengths) = (Sieve::new(ranges.cloned().collect()), Vec::new());
                fields.push(SearchedField {
                    text,
                    weight: weight as u8,
                    sieve,
                    places: first..places.len(),
                    lengths,
                });
            }
        }
        let (spare, sightings, variants) = Default::default();
        let (doc_count, scratch) = (live.segment.doc_count(), DocSet::new(level));
        Some(Self {
            tiered,
            level,
            doc_count,
            fields,
            places,
            readings,
            span: None,
            scratch,
            spare,
            sightings,
            variants,
        })
    }

    /// Looks up which documents have a value that could be just words of a reading.
    fn find_lengths(&mut self) {
        let has_one_field = self.fields.len() == 1;
        let lengths = |live: &LiveReading<'_>| {
            let Reading { words, dropped, needs_all, .. } = live.reading;
            // A lone field holds all that a match needs, so its bound never asks for a shorter length.
            let least = if has_one_field && *needs_all { words.len() } else { words.len().min(2) };
            least..=words.len() + dropped.len()
        };
        for field in self
            .fields
            .iter_mut()
            .filter(|field| field.lengths.is_empty() && self.tiered.options.prioritize_exact_match)
        {
            for length in self.readings.iter().flat_map(lengths) {
                let Some(marker) = Marker::length(length)
                    .filter(|_| field.lengths.iter().all(|(known, _)| *known != length))
                else {
                    continue;
                };
                let feature = |ordinal| {
                    Feature::new(self.level, field.text, std::slice::from_ref(&(ordinal..ordinal + 1)))
                };
                field.lengths.push((length, field.text.ordinal(marker.term()).map(feature)));
            }
        }
    }

    fn bits(&mut self, span: Span, fill: u64) -> Vec<u64> {
        let mut bits = self.spare.pop().unwrap_or_default();
        bits.clear();
        bits.resize(span.words().len(), fill);
        bits
    }

    /// Sets in `bits` the documents that hold a word with a number of typos in `typos`.
    fn add_holders(&mut self, span: Span, word: usize, typos: Range<u8>, bits: &mut [u64]) {
        let features =
            self.places.iter_mut().filter(|place| place.word == word).flat_map(|place| &mut place.features);
        features
            .filter(|(cost, _)| typos.contains(&(cost / 2)))
            .for_each(|(_, feature)| union_bits(self.level, bits, feature.load(span)));
    }

    /// The documents that hold every word, with few enough typos in all.
    fn holders_of_all(&mut self, span: Span, reading: &Reading) -> Vec<u64> {
        // For each number of typos, the documents that hold the words so far with no more.
        let is_budgeted = (1..=MAX_TYPOS).contains(&reading.typos) && reading.words.len() > 1;
        let levels = if is_budgeted { usize::from(reading.typos) + 1 } else { 1 };
        let mut within: Vec<_> = (0..levels).map(|_| self.bits(span, u64::MAX)).collect();
        for &word in &reading.words {
            let mut held: Vec<_> = (0..levels).map(|_| self.bits(span, 0)).collect();
            for (typos, bits) in (0..).zip(&mut held) {
                self.add_holders(
                    span,
                    word,
                    if is_budgeted { typos..typos + 1 } else { 0..reading.typos.min(MAX_TYPOS) + 1 },
                    bits,
                );
            }
            let any = with_simd!(self.level, _ => spend_typos(&mut within, &held));
            self.spare.append(&mut held);
            if !any {
                break;
            }
        }
        let all = within.pop().unwrap_or_default();
        self.spare.append(&mut within);
        all
    }

    /// Works out which documents of `span` meet each reading.
    fn load(&mut self, span: Span) {
        if self.span.replace(span) == Some(span) {
            return;
        }
        for at in 0..self.readings.len() {
            let (reading, old) = (self.readings[at].reading, std::mem::take(&mut self.readings[at].bits));
            self.spare.push(old);
            let mut bits =
                if reading.needs_all { self.holders_of_all(span, reading) } else { self.bits(span, 0) };
            for &word in reading
                .words
                .iter()
                .filter(|&&word| !reading.needs_all && self.tiered.query.words[word].phrase.is_none())
            {
                self.add_holders(span, word, 0..reading.typos.min(MAX_TYPOS) + 1, &mut bits);
            }
            if let Some(phrases) = &mut self.readings[at].phrases {
                if reading.needs_all {
                    self.scratch.copy_bits(span, &bits);
                    phrases.narrow(&mut self.scratch);
                    bits.fill(0);
                } else {
                    phrases.select(span, &mut self.scratch);
                }
                self.scratch.add_to(&mut bits);
            }
            self.readings[at].bits = bits;
        }
    }

    /// Makes `set` the documents of `span` that meet some reading, deleted ones perhaps among them.
    pub fn select(&mut self, span: Span, set: &mut DocSet) {
        self.load(span);
        set.copy_bits(span, &self.readings[0].bits);
        self.readings[1..]
            .iter()
            .for_each(|live| union_bits(self.level, set.bits_mut().unwrap_or_default(), &live.bits));
    }

    /// Loads every feature for the span of `doc`, and returns that span.
    fn load_all(&mut self, doc: DocOrdinal) -> Span {
        let span = Span::holding(doc, self.doc_count);
        self.load(span);
        self.places
            .iter_mut()
            .flat_map(|place| &mut place.features)
            .for_each(|(_, feature)| _ = feature.load(span));
        span
    }

    /// Whether a field holds some word in the document at `bit` of the span.
    fn has_word(&self, field: &SearchedField<'_>, bit: u32) -> bool {
        self.places[field.places.clone()]
            .iter()
            .flat_map(|place| &place.features)
            .any(|(_, feature)| has_bit(&feature.bits, bit))
    }

    /// Appends the score of each of `docs`, which lie in one span.
    pub fn score(&mut self, docs: &[DocOrdinal], scores: &mut Vec<u64>) {
        let Some(&first) = docs.first() else { return };
        let span = self.load_all(first);
        self.fields.iter().for_each(|field| {
            field
                .text
                .sequences()
                .touch(docs.iter().copied().filter(|doc| self.has_word(field, doc.0 - span.start)))
        });
        let mut sightings = std::mem::take(&mut self.sightings);
        scores.extend(docs.iter().map(|&doc| {
            sightings.gather(self, doc, doc.0 - span.start);
            let met = self.readings.iter().filter(|live| has_bit(&live.bits, doc.0 - span.start));
            met.map(|live| sightings.score(self, live)).max().unwrap_or(0)
        }));
        self.sightings = sightings;
    }

    /// Notes which variants each of `docs` holds.
    pub fn count_variants(&mut self, docs: &[DocOrdinal]) {
        let Some(&first) = docs.first() else { return };
        let (span, mut sightings) = (self.load_all(first), Sightings::default());
        for &doc in docs {
            sightings.gather(self, doc, doc.0 - span.start);
            sightings
                .distinct_terms()
                .into_iter()
                .for_each(|term| *self.variants.entry(term).or_default() += 1);
        }
    }

    /// Adds what [`Self::count_variants`] noted, by the variants' text.
    pub fn add_variants_to(self, variants: &mut BTreeMap<(usize, u8, Box<str>), u64>) {
        for ((place, ordinal), count) in self.variants {
            let Place { word, field, terms, .. } = &self.places[place];
            let text = String::from_utf8_lossy(&self.fields[*field].text.term(ordinal)).into();
            *variants.entry((*word, terms.cost_of(ordinal).unwrap_or(0), text)).or_default() += count;
        }
    }
}

/// Narrows each of `within` by one more word, whose holders by number of typos are `held`. Returns
/// whether any document is left.
#[inline(always)]
fn spend_typos(within: &mut [Vec<u64>], held: &[Vec<u64>]) -> bool {
    for total in (0..within.len()).rev() {
        let (fewer, own) = within.split_at_mut(total);
        own[0].iter_mut().zip(&held[0]).for_each(|(kept, exact)| *kept &= exact);
        for (before, holders) in fewer.iter().rev().zip(&held[1..]) {
            own[0]
                .iter_mut()
                .zip(before)
                .zip(holders)
                .for_each(|((kept, before), holders)| *kept |= before & holders);
        }
    }
    within[within.len() - 1].iter().fold(0, |seen, word| seen | word) != 0
}

//! Finds the best of a span's matches while scoring few of them.
//!
//! The matches are split by one feature after another, the better half first. What is known of a
//! bucket bounds its score, so most are dropped whole. In the rest, documents are scored newest
//! first only until the bound itself is on the page.

use std::ops::Range;

use super::score::{DocumentScore, MAX_WORDS_MATCHED, ValueMatch, WordCosts, as_typed};
use super::{Feature, TieredMatcher};
use crate::index::{DocOrdinal, DocSet, Span, append_set_bits, has_bit, mask_bits};
use crate::search::collector::Collector;

/// A smaller bucket is not split: asking of each document costs less.
const MIN_SPLIT_DOCS: usize = 32;
/// Bounds the recursion. Deeper features are asked of each document.
const MAX_SPLITS: usize = 48;
/// Documents are scored this many at a time, and the bar is read again in between.
const BATCH_DOCS: usize = 16;
/// A bucket is turned into a list this many bitset words at a time, as most of it is seldom needed.
const LIST_WORDS: usize = 32;

#[derive(Clone, Copy, Debug)]
enum Question {
    /// Does the document meet this reading?
    Reading(usize),
    /// Does this place have the document in its feature of this rank?
    Place(usize, usize),
    /// Does this field have a value of its length at this place in its list?
    Length(usize, usize),
}

/// The most that can still be true of a bucket's documents.
#[derive(Clone, Debug)]
struct Hopes {
    readings: Vec<bool>,
    /// For each place, the rank of the cheapest feature that is not ruled out.
    places: Vec<usize>,
    /// For each field, a bit for each of its lengths.
    lengths: Vec<u16>,
}

struct Ranking<'r, 'a, 'c> {
    matcher: &'r mut TieredMatcher<'a>,
    collector: &'r mut Collector<'c>,
    span: Span,
    questions: Vec<Question>,
    hopes: Hopes,
    own_hopes: Hopes,
    docs: Vec<DocOrdinal>,
    batch: Vec<DocOrdinal>,
    scores: Vec<u64>,
}

impl TieredMatcher<'_> {
    /// Offers the collector every one of `matches`, of which there are `count`, that it could keep.
    pub fn rank(&mut self, matches: &mut DocSet, count: usize, collector: &mut Collector<'_>) {
        let span = self.load_all(DocOrdinal(matches.span().start));
        self.find_lengths();
        let mut questions: Vec<_> = (0..self.readings.len())
            .filter(|_| self.readings.len() > 1 || !self.tiered.selects)
            .map(Question::Reading)
            .collect();
        for (at, place) in self.places.iter().enumerate() {
            questions.extend((0..place.features.len()).map(|rank| Question::Place(at, rank)));
        }
        for (at, field) in self.fields.iter().enumerate() {
            questions.extend(
                (0..field.lengths.len())
                    .filter(|&index| field.lengths[index].1.is_some())
                    .map(|index| Question::Length(at, index)),
            );
        }
        let marked = |lengths: &[(usize, Option<Feature<'_>>)]| {
            lengths.iter().rev().fold(0, |bits, (_, feature)| bits << 1 | u16::from(feature.is_some()))
        };
        let lengths = self.fields.iter().map(|field| marked(&field.lengths)).collect();
        let hopes =
            Hopes { readings: vec![true; self.readings.len()], places: vec![0; self.places.len()], lengths };
        let (docs, batch, scores) = Default::default();
        Ranking {
            matcher: self,
            collector,
            span,
            questions,
            own_hopes: hopes.clone(),
            hopes,
            docs,
            batch,
            scores,
        }
        .refine(matches.to_bits(), count, 0, 0);
    }

    fn answers(&mut self, span: Span, question: Question) -> &[u64] {
        match question {
            Question::Reading(at) => &self.readings[at].bits,
            Question::Place(at, rank) => self.places[at].features[rank].1.load(span),
            Question::Length(at, index) => {
                self.fields[at].lengths[index].1.as_mut().map_or(&[], |feature| feature.load(span))
            }
        }
    }

    /// The score of a document for which every hope is true, and whose words stand side by side.
    fn bound(&self, hopes: &Hopes) -> u64 {
        let options = &self.tiered.options;
        let readings = self.readings.iter().zip(&hopes.readings).filter(|(_, is_hoped)| **is_hoped);
        let bounds = readings.map(|(live, _)| {
            let mut document = DocumentScore::default();
            let hoped = |places: Range<usize>| {
                let ranked = self.places[places.clone()].iter().zip(&hopes.places[places]);
                ranked.filter_map(|(place, &rank)| {
                    let cost = place.features.get(rank)?.0;
                    Some((live.slot(place.word, cost)?, cost))
                })
            };
            let anywhere: WordCosts = hoped(0..self.places.len()).collect();
            // A document may lack a hoped word and so its cost. It then matches fewer words, which
            // outweighs that, unless they are too many to count or stand for others.
            let is_cost_bounded = live.reading.stands_for.is_none()
                && (live.reading.needs_all || anywhere.count() <= MAX_WORDS_MATCHED);
            for (field, hoped_lengths) in self.fields.iter().zip(&hopes.lengths) {
                let (words, cost) = anywhere.with_own(hoped(field.places.clone()));
                if words > 0 {
                    let may_be_all = field
                        .lengths
                        .iter()
                        .position(|(own, _)| *own == words as usize)
                        .is_none_or(|at| hoped_lengths >> at & 1 == 1);
                    let cost = if is_cost_bounded { cost } else { 0 };
                    document.add_possible_field(
                        ValueMatch::best_case(words, cost, may_be_all).score(live.reading, self.tiered),
                        field.weight,
                        options,
                    );
                }
            }
            document.finish(as_typed(anywhere.count(), live.reading), options)
        });
        bounds.max().unwrap_or(0)
    }
}

impl Hopes {
    /// Whether a question's answer is still unknown, and could lower the bound.
    fn is_open(&self, question: Question) -> bool {
        !matches!(question, Question::Place(at, rank) if self.places[at] != rank)
    }

    fn set(&mut self, question: Question, is_hoped: bool) {
        match question {
            Question::Reading(at) => self.readings[at] = is_hoped,
            Question::Place(at, rank) => self.places[at] = rank + usize::from(!is_hoped),
            Question::Length(at, index) => {
                self.lengths[at] = self.lengths[at] & !(1 << index) | u16::from(is_hoped) << index
            }
        }
    }
}

impl Ranking<'_, '_, '_> {
    /// Ranks a bucket of `count` documents, which agree on the questions before `next`.
    fn refine(&mut self, bits: &[u64], count: usize, next: usize, splits: usize) {
        let bound = self.matcher.bound(&self.hopes);
        if !self.collector.may_take(bound, DocOrdinal(self.span.start)) {
            return;
        }
        let next = (next..self.questions.len())
            .find(|&at| self.hopes.is_open(self.questions[at]))
            .unwrap_or(self.questions.len());
        let Some(&question) =
            self.questions.get(next).filter(|_| count >= MIN_SPLIT_DOCS && splits < MAX_SPLITS)
        else {
            return self.score_bucket(bits, bound, next);
        };
        let (mut half, level) = (self.matcher.spare.pop().unwrap_or_default(), self.matcher.level);
        let yes = mask_bits(level, bits, self.matcher.answers(self.span, question), true, &mut half);
        if yes > 0 {
            self.refine(&half, yes, next + 1, splits + 1);
        }
        self.hopes.set(question, false);
        if yes == 0 {
            self.refine(bits, count, next + 1, splits + 1);
        } else if yes < count
            && self.collector.may_take(self.matcher.bound(&self.hopes), DocOrdinal(self.span.start))
        {
            mask_bits(level, bits, self.matcher.answers(self.span, question), false, &mut half);
            self.refine(&half, count - yes, next + 1, splits + 1);
        }
        self.hopes.set(question, true);
        self.matcher.spare.push(half);
    }

    /// The bound of one document, given its own answers to the questions from `next` on.
    fn own_bound(&mut self, doc: DocOrdinal, next: usize) -> u64 {
        self.own_hopes.readings.copy_from_slice(&self.hopes.readings);
        self.own_hopes.places.copy_from_slice(&self.hopes.places);
        self.own_hopes.lengths.copy_from_slice(&self.hopes.lengths);
        for &question in &self.questions[next..] {
            if self.own_hopes.is_open(question)
                && !has_bit(self.matcher.answers(self.span, question), doc.0 - self.span.start)
            {
                self.own_hopes.set(question, false);
            }
        }
        self.matcher.bound(&self.own_hopes)
    }

    fn score_bucket(&mut self, bits: &[u64], bound: u64, next: usize) {
        let mut tied = None;
        if bound == self.collector.least_rank() && self.collector.has_tie_breaker() {
            let set = tied.insert(DocSet::new(self.matcher.level));
            set.copy_bits(self.span, bits);
            self.collector.prefilter_ties(set);
        }
        let mut docs = std::mem::take(&mut self.docs);
        for (words, first) in tied
            .as_mut()
            .map_or(bits, DocSet::to_bits)
            .chunks(LIST_WORDS)
            .zip((self.span.start..).step_by(LIST_WORDS * 64))
        {
            docs.clear();
            append_set_bits(self.matcher.level, words, first, &mut docs);
            if bound == self.collector.least_rank() {
                self.collector.keep_contenders(1, &mut docs);
            }
            for &doc in &docs {
                if !self.collector.may_take(bound, doc) {
                    self.flush();
                    return self.docs = docs;
                }
                let own_bound = if next < self.questions.len() && self.collector.least_rank() > 0 {
                    self.own_bound(doc, next)
                } else {
                    bound
                };
                self.batch.extend(self.collector.may_take(own_bound, doc).then_some(doc));
                if self.batch.len() == BATCH_DOCS {
                    self.flush();
                }
            }
        }
        self.flush();
        self.docs = docs;
    }

    fn flush(&mut self) {
        self.scores.clear();
        self.matcher.score(&self.batch, &mut self.scores);
        self.collector.collect(&self.batch, &self.scores);
        self.batch.clear();
    }
}

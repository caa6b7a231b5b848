//! A query as the tiered ranking takes it: several *readings*, of which a document's best counts.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::TextQuery;
use crate::query::condition::Condition;
use crate::query::error::QueryError;
use crate::query::request::{MatchMode, TextMatchType, TextOptions};
use crate::text::{MAX_TYPOS, Pattern};

/// One way to take the query: as typed, with words joined or split, or with some dropped.
#[derive(Clone, Debug)]
pub struct Reading {
    /// Places among the query's words.
    pub words: SmallVec<[usize; 4]>,
    /// The words that were left out. A match needs none, and scores for each that it holds as typed.
    pub dropped: SmallVec<[usize; 2]>,
    /// The most typos, in all the words together if all are needed, or else in each.
    pub typos: u8,
    /// Whether a match needs every word and phrase, rather than one.
    pub needs_all: bool,
    /// The phrases among the words, as a condition.
    pub phrases: Condition,
    /// If synonyms are among its words, the number of typed words that it is scored as.
    pub stands_for: Option<u32>,
}

impl Reading {
    /// The most words in a reading, the dropped ones among them.
    pub const MAX_WORDS: usize = 128;

    pub(super) fn new(
        query: &TextQuery,
        cuts: impl IntoIterator<Item = Range<usize>>,
        mode: MatchMode,
    ) -> Self {
        let (mut words, mut phrases) = (SmallVec::<[usize; 4]>::new(), Vec::new());
        for cut in cuts {
            words.extend(cut.clone());
            phrases.extend(
                query
                    .units(cut)
                    .filter(|unit| query.words[unit.start].phrase.is_some())
                    .map(|unit| query.held(unit)),
            );
        }
        let needs_all = mode == MatchMode::All;
        // An infix costs as much as two typos, and is not held to the budget.
        let is_infix = |&word: &usize| {
            query.words[word].fields.iter().any(|variants| matches!(*variants.patterns, [Pattern::Infix(..)]))
        };
        let typos = if words.iter().any(is_infix) { MAX_TYPOS } else { 0 };
        Self {
            words,
            dropped: SmallVec::new(),
            typos,
            needs_all,
            stands_for: None,
            phrases: if needs_all { Condition::and(phrases) } else { Condition::or(phrases) },
        }
    }

    /// The typos beyond which no more documents match.
    pub(super) fn most_typos(&self, query: &TextQuery) -> u8 {
        let each = self.words.iter().map(|&word| query.words[word].most_typos());
        if self.needs_all { each.fold(0, u8::saturating_add) } else { each.max().unwrap_or(0) }
    }
}

/// What the score is made of.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names are those of the HTTP API")]
pub struct TierOptions {
    pub text_match_type: TextMatchType,
    pub prioritize_exact_match: bool,
    pub prioritize_token_position: bool,
    pub prioritize_num_matching_fields: bool,
}

/// A query and its readings.
#[derive(Clone, Debug)]
pub struct Tiered {
    /// The words.
    pub query: Arc<TextQuery>,
    /// A document matches if it meets any.
    pub readings: Vec<Reading>,
    /// What the score is made of.
    pub options: TierOptions,
    /// Whether it decides what matches. If not, it only scores.
    pub selects: bool,
}

impl Tiered {
    /// With no reading yet.
    pub(super) fn new(query: Arc<TextQuery>, options: &TextOptions<'_>) -> Result<Self, QueryError> {
        let longest =
            query.items.iter().map(|item| item.cuts.iter().map(Range::len).max().unwrap_or(0)).sum();
        QueryError::check_limit(
            longest,
            Reading::MAX_WORDS,
            "Without `ranking=bm25`, the number of words in `q`",
        )?;
        if options.proximity_weight > 0.0 {
            return Err(QueryError::Parameter {
                parameter: "proximity_weight",
                expected: "left out unless `ranking=bm25`",
            });
        }
        let &TextOptions {
            text_match_type,
            prioritize_exact_match,
            prioritize_token_position,
            prioritize_num_matching_fields,
            ..
        } = options;
        let options = TierOptions {
            text_match_type,
            prioritize_exact_match,
            prioritize_token_position,
            prioritize_num_matching_fields,
        };
        Ok(Self { query, readings: Vec::new(), options, selects: true })
    }

    /// For each of the query's words, the typos that it may have. One that no reading has is still
    /// marked if it was typed.
    pub fn allowed_typos(&self) -> Vec<Option<u8>> {
        let mut allowed: Vec<_> = self.query.words.iter().map(|word| word.item.map(|_| 0)).collect();
        for reading in &self.readings {
            reading
                .words
                .iter()
                .for_each(|&word| allowed[word] = allowed[word].max(Some(reading.typos.min(MAX_TYPOS))));
        }
        allowed
    }

    /// Leaves a word only these variants, each with its cost, in the fields that it applies to.
    pub fn restrict(&mut self, word: usize, kept: &[(Box<str>, u8)]) {
        for variants in &mut Arc::make_mut(&mut self.query).words[word].fields {
            let is_variant = |(term, _): &&(Box<str>, u8)| {
                variants.patterns.iter().any(|pattern| pattern.cost(term, MAX_TYPOS).is_some())
            };
            variants.patterns = kept
                .iter()
                .filter(is_variant)
                .map(|(term, cost)| Pattern::Word(term.clone(), *cost))
                .collect();
        }
    }

    /// Roughly how many passes over a span it takes.
    pub fn weight(&self) -> usize {
        let of_word = |word: usize, typos| {
            let patterns = self.query.words[word].fields.iter().flat_map(|variants| &variants.patterns);
            patterns.map(|pattern| pattern.weight(typos)).sum::<usize>()
        };
        self.readings
            .iter()
            .map(|reading| reading.words.iter().map(|&word| of_word(word, reading.typos)).sum::<usize>())
            .sum()
    }
}

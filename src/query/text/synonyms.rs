//! Adds the synonyms of a query's words to it.
//!
//! One word for one becomes another variant of the typed word, which costs a plan almost nothing.
//! Any other replaces a run of items, and gives the tiered ranking more readings.

use std::collections::VecDeque;
use std::ops::Range;

use smallvec::SmallVec;

use super::plain::{Reader, Style};
use super::{Reading, TextQuery};
use crate::query::request::{MatchMode, Ranking};

/// The most synonyms that one query gains, and the most readings that they add at each step.
const MAX_SYNONYMS: usize = 1000;
const MAX_READINGS: usize = 64;

/// Words that may stand in for some of the query's items.
#[derive(Clone, Debug)]
pub struct Replacement {
    /// The items.
    pub items: Range<usize>,
    /// The words.
    pub words: Range<usize>,
}

/// A text that may stand in for a run of what was typed.
#[derive(PartialEq)]
pub(super) struct Offer<'a> {
    run: Range<usize>,
    pub text: &'a str,
    /// The places of the fields that it is looked for in.
    pub fields: SmallVec<[usize; 2]>,
}

impl<'a> Reader<'a> {
    /// Each run of `typed` that has synonyms by the rules of some of `fields`, with each of those.
    pub(super) fn synonyms_of(&mut self, typed: &[Option<&str>], places: Range<usize>) -> Vec<Offer<'a>> {
        let (lexicon, fields, mut found) = (self.options.lexicon, &self.fields[places.clone()], Vec::new());
        for (at, rules) in fields.iter().map(|searched| &searched.field.word_rules).enumerate() {
            if !lexicon.synonyms.is_empty()
                && fields[..at].iter().all(|other| other.field.word_rules != *rules)
            {
                lexicon.find_synonyms(typed, rules, self.tokenizer, |run, synonym, text| {
                    let applies = |at: &usize| synonym.applies(text, &self.fields[*at].field.word_rules);
                    let offer = Offer { run, text, fields: places.clone().filter(applies).collect() };
                    if offer.fields.is_empty() {
                        return;
                    }
                    self.query.lacks_synonyms |= found.len() == MAX_SYNONYMS;
                    found.extend((found.len() < MAX_SYNONYMS && !found.contains(&offer)).then_some(offer));
                });
            }
        }
        found
    }

    /// `items_before` has, for each of `typed` and for its end, the number of items made of those before.
    pub(super) fn add_synonyms(&mut self, typed: &[Option<&str>], items_before: &[usize]) {
        let may_merge =
            self.options.ranking() == Ranking::Tiered && !self.options.lexicon.options.demote_synonym_match;
        for Offer { run, text, fields } in self.synonyms_of(typed, 0..self.fields.len()) {
            let items = items_before[run.start]..items_before[run.end];
            if items.is_empty() {
                continue;
            }
            let cuts = self.cut(text, Style::Exact, fields, None).unwrap_or_default();
            let TextQuery { words, items: all, replacements, .. } = &mut self.query;
            for cut in cuts {
                let is_lone = |cut: &Range<usize>| cut.len() == 1 && words[cut.start].phrase.is_none();
                match &*all[items.start].cuts {
                    [own] if may_merge && items.len() == 1 && is_lone(own) && is_lone(&cut) => {
                        let added = std::mem::take(&mut words[cut.start].fields);
                        for (own, added) in words[own.start].fields.iter_mut().zip(added) {
                            own.patterns.extend(added.patterns);
                        }
                        words.truncate(if cut.end == words.len() { cut.start } else { words.len() });
                    }
                    _ => replacements.push(Replacement { items: items.clone(), words: cut }),
                }
            }
        }
    }
}

impl TextQuery {
    /// Each choice of replacements that lie among `items` and do not overlap, the fewest first.
    fn choices(&self, items: &[usize]) -> impl Iterator<Item = SmallVec<[&Replacement; 2]>> {
        let is_usable = |each: &&Replacement| each.items.clone().all(|item| items.contains(&item));
        let usable: Vec<_> = self.replacements.iter().filter(is_usable).collect();
        let mut pending: VecDeque<SmallVec<[_; 2]>> =
            usable.iter().map(|&one| [one].into_iter().collect()).collect();
        std::iter::from_fn(move || {
            let chosen = pending.pop_front()?;
            let later = usable.iter().filter(|next| next.items.start >= chosen[chosen.len() - 1].items.end);
            let room = MAX_READINGS.saturating_sub(pending.len());
            pending.extend(later.take(room).map(|&next| chosen.iter().copied().chain([next]).collect()));
            Some(chosen)
        })
    }

    /// Whether some synonyms, or some ways to combine them, are past the limits and are not searched.
    pub fn leaves_synonyms_out(&self) -> bool {
        self.lacks_synonyms
            || (self.replacements.len() > 1
                && self.choices(&Vec::from_iter(0..self.items.len())).nth(MAX_READINGS).is_some())
    }

    /// The readings of `items` in which synonyms stand for some.
    pub(super) fn synonym_readings(
        &self,
        items: impl Iterator<Item = usize>,
        mode: MatchMode,
    ) -> Vec<Reading> {
        if self.replacements.is_empty() {
            return Vec::new();
        }
        let items: Vec<_> = items.collect();
        let stands_for = items.iter().map(|&item| self.items[item].cuts[0].len() as u32).sum();
        let reading = |chosen: SmallVec<[&Replacement; 2]>| {
            let cuts =
                items.iter().filter_map(|item| match chosen.iter().find(|each| each.items.contains(item)) {
                    Some(replacement) => {
                        (replacement.items.start == *item).then(|| replacement.words.clone())
                    }
                    None => Some(self.items[*item].cuts[0].clone()),
                });
            Reading { stands_for: Some(stands_for), ..Reading::new(self, cuts, mode) }
        };
        let readings = self.choices(&items).take(MAX_READINGS).map(reading);
        readings.filter(|reading| reading.words.len() <= Reading::MAX_WORDS).collect()
    }
}

//! Scores one document in full, from where the query's words stand in it.

use std::cmp::Reverse;
use std::ops::Range;

use super::score::{DocumentScore, MAX_DISTANCE, ValueMatch, WINDOW, WordCosts, as_typed};
use super::{LiveReading, TieredMatcher};
use crate::index::{DocOrdinal, Spot};

#[derive(Clone, Copy, Debug)]
struct Sighting {
    place: u32,
    word: u32,
    ordinal: u32,
    position: u32,
    cost: u8,
}

/// A string, or one element of an array, with some sighting.
#[derive(Clone, Debug)]
struct Value {
    field: usize,
    sightings: Range<usize>,
    length: u32,
}

/// The variants of the query's words in one document.
#[derive(Debug, Default)]
pub(super) struct Sightings {
    sightings: Vec<Sighting>,
    values: Vec<Value>,
    /// For each word, the fewest typos with which the document has it. Only those sightings count:
    /// they are the ones that every segment looks for, whatever else it holds.
    least_typos: Vec<u8>,
    codes: Vec<u32>,
    /// One value's sightings for one reading: each one's position and place in the reading.
    counted: Vec<(u32, u8)>,
}

impl Sightings {
    /// `bit` is the document's place in the matcher's current span.
    pub fn gather(&mut self, matcher: &TieredMatcher<'_>, doc: DocOrdinal, bit: u32) {
        let Self { sightings, values, least_typos, codes, .. } = self;
        sightings.clear();
        values.clear();
        least_typos.clear();
        least_typos.resize(matcher.tiered.query.words.len(), u8::MAX);
        for (at, field) in matcher.fields.iter().enumerate().filter(|(_, field)| matcher.has_word(field, bit))
        {
            let mut first = sightings.len();
            field.text.sequences().scan(matcher.level, doc, &field.sieve, codes, |spot| match spot {
                Spot::Term { ordinal, position } => {
                    for place in field.places.clone() {
                        let (word, Some(cost)) =
                            (matcher.places[place].word, matcher.places[place].terms.cost_of(ordinal))
                        else {
                            continue;
                        };
                        least_typos[word] = least_typos[word].min(cost / 2);
                        sightings.push(Sighting {
                            place: place as u32,
                            word: word as u32,
                            ordinal,
                            position,
                            cost,
                        });
                    }
                }
                Spot::End { length } if first < sightings.len() => {
                    values.push(Value {
                        field: at,
                        sightings: std::mem::replace(&mut first, sightings.len())..sightings.len(),
                        length,
                    });
                }
                Spot::End { .. } => {}
            });
        }
    }

    /// Each place with each of its terms that the document holds.
    pub fn distinct_terms(&self) -> Vec<(usize, u32)> {
        let counted =
            self.sightings.iter().filter(|seen| seen.cost / 2 == self.least_typos[seen.word as usize]);
        let mut terms: Vec<_> = counted.map(|seen| (seen.place as usize, seen.ordinal)).collect();
        terms.sort_unstable();
        terms.dedup();
        terms
    }

    pub fn score(&mut self, matcher: &TieredMatcher<'_>, live: &LiveReading<'_>) -> u64 {
        let Self { sightings, values, least_typos, counted, .. } = self;
        let options = &matcher.tiered.options;
        let in_reading = |range: Range<usize>| {
            sightings[range].iter().filter_map(|seen| {
                let typos = seen.cost / 2;
                let counts = typos == least_typos[seen.word as usize] && typos <= live.reading.typos;
                Some((live.slot(seen.word as usize, seen.cost).filter(|_| counts)?, seen))
            })
        };
        let costs = |range| in_reading(range).map(|(slot, seen)| (slot, seen.cost)).collect::<WordCosts>();
        let (mut document, anywhere) = (DocumentScore::default(), costs(0..sightings.len()));
        for values in values.chunk_by(|a, b| a.field == b.field) {
            let mut best = 0;
            for value in values {
                let own = || in_reading(value.sightings.clone());
                let (words, cost) = anywhere.with_own(costs(value.sightings.clone()).iter());
                counted.clear();
                counted.extend(own().map(|(slot, seen)| (seen.position, slot)));
                let Some(window) = best_window(counted, words) else { continue };
                let position = match words {
                    _ if !options.prioritize_token_position => None,
                    1 => last_place(own().map(|(_, seen)| seen)),
                    _ => window.completion(counted),
                };
                let found = ValueMatch {
                    in_window: window.words,
                    words,
                    cost,
                    distance: window.width.min(MAX_DISTANCE),
                    position: position.unwrap_or(0),
                    has_no_others: value.length == words,
                };
                best = best.max(found.score(live.reading, matcher.tiered));
            }
            if best > 0 {
                document.add_field(best, matcher.fields[values[0].field].weight, options);
            }
        }
        document.finish(as_typed(anywhere.count(), live.reading), options)
    }
}

/// Where a word's first cheapest variant last stands, since Typesense ranks a lone word by its last place.
fn last_place<'s>(sightings: impl Iterator<Item = &'s Sighting> + Clone) -> Option<u32> {
    let cheapest = sightings.clone().min_by_key(|seen| seen.cost)?;
    sightings.filter(|seen| seen.ordinal == cheapest.ordinal).map(|seen| seen.position).last()
}

/// The position at which each of the words first comes.
#[inline]
fn first_of_each<'w>(words: impl Iterator<Item = &'w (u32, u8)>) -> impl Iterator<Item = u32> {
    let mut seen = 0u128;
    words.filter_map(move |&(position, slot)| {
        let is_new = seen >> slot & 1 == 0;
        seen |= 1 << slot;
        is_new.then_some(position)
    })
}

/// Some of the query's words, close together.
#[derive(Clone, Copy, Debug)]
pub(in crate::search) struct Window {
    /// How many distinct ones.
    pub words: u32,
    /// From the first to the last, as if words that share a position stood side by side.
    pub width: u32,
    /// The positions of its ends.
    pub first: u32,
    pub last: u32,
}

impl Window {
    /// The position by which all of `words` have come, counting on from the window's first.
    #[inline]
    pub fn completion(&self, words: &[(u32, u8)]) -> Option<u32> {
        first_of_each(words.iter().skip_while(|(position, _)| *position < self.first)).last()
    }
}

/// Among words at rising positions, the window with the most distinct ones, then the narrowest, then
/// the first. There are `distinct` in all.
pub(in crate::search) fn best_window(words: &[(u32, u8)], distinct: u32) -> Option<Window> {
    let mut best: Option<Window> = None;
    for (at, &(first, _)) in words.iter().enumerate() {
        if at > 0 && words[at - 1].0 == first {
            continue;
        }
        let near = words[at..].iter().take_while(|(position, _)| position - first <= WINDOW);
        let mut window = Window { words: 1, width: 0, first, last: first };
        for position in first_of_each(near).skip(1) {
            window.width += (position - window.last).max(1);
            (window.words, window.last) = (window.words + 1, position);
        }
        if best.is_none_or(|best| (window.words, Reverse(window.width)) > (best.words, Reverse(best.width))) {
            best = Some(window);
        }
        if window.words == distinct && window.width < distinct {
            break;
        }
    }
    best
}

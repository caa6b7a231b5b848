//! Scores one document in full, from where the query's words stand in it.

use std::cmp::Reverse;
use std::ops::Range;

use super::score::{DocumentScore, ValueMatch, WINDOW, as_typed};
use super::{LiveReading, TieredMatcher};
use crate::index::{DocOrdinal, Spot};
use crate::query::Reading;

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
        let (options, reading_words) = (&matcher.tiered.options, live.reading.words.len());
        let (mut document, mut anywhere) = (DocumentScore::default(), 0u128);
        let mut costs = [0u8; Reading::MAX_WORDS];
        for values in self.values.chunk_by(|a, b| a.field == b.field) {
            let mut best = 0;
            for value in values {
                self.counted.clear();
                let (mut here, mut cost) = (0u128, 0);
                for seen in &self.sightings[value.sightings.clone()] {
                    let typos = seen.cost / 2;
                    let Some(slot) = live.slots[seen.word as usize].filter(|_| {
                        typos == self.least_typos[seen.word as usize] && typos <= live.reading.typos
                    }) else {
                        continue;
                    };
                    let known = &mut costs[usize::from(slot)];
                    let before = if here >> slot & 1 == 1 { *known } else { 0 };
                    *known = if here >> slot & 1 == 1 { seen.cost.min(*known) } else { seen.cost };
                    (here, cost) = (here | 1 << slot, cost + u32::from(*known) - u32::from(before));
                    self.counted.push((seen.position, slot));
                }
                if let Some((in_window, distance, position)) = best_window(&self.counted, here.count_ones()) {
                    let (words, has_same_length) =
                        (here.count_ones(), value.length as usize == reading_words);
                    best = best.max(
                        ValueMatch { in_window, words, cost, distance, position, has_same_length }
                            .score(live.reading, matcher.tiered),
                    );
                    anywhere |= here;
                }
            }
            if best > 0 {
                document.add_field(best, matcher.fields[values[0].field].weight, options);
            }
        }
        document.finish(as_typed(anywhere.count_ones(), live.reading), options)
    }
}

/// Among words at rising positions, the window with the most distinct ones, then the narrowest, then
/// the first: its number of words, its width, and where it ends. There are `distinct` in all.
pub(in crate::search) fn best_window(words: &[(u32, u8)], distinct: u32) -> Option<(u32, u32, u32)> {
    let mut best: Option<(u32, Reverse<u32>, Reverse<u32>)> = None;
    for (at, &(start, _)) in words.iter().enumerate() {
        let (mut seen, mut end) = (0u128, start);
        for &(position, slot) in words[at..].iter().take_while(|(position, _)| position - start <= WINDOW) {
            end = if seen >> slot & 1 == 1 { end } else { position };
            seen |= 1 << slot;
        }
        // Words that share a position are no nearer than side by side.
        best = best.max(Some((
            seen.count_ones(),
            Reverse((end - start).max(seen.count_ones() - 1)),
            Reverse(end),
        )));
        if seen.count_ones() == distinct && end - start < distinct {
            break;
        }
    }
    best.map(|(count, Reverse(width), Reverse(end))| (count, width.min(WINDOW), end))
}

//! What some typed words may have been meant as, chosen from left to right.
//!
//! Each word's alternatives are counted only in the documents that hold the words chosen before it,
//! and something like each word after it. So its neighbours on both sides have their say.

use std::sync::Arc;

use super::Suggester;
use crate::query::{Condition, TypedWord, Wanted};
use crate::router::error::RouterError;
use crate::search::Tallies;
use crate::text::{Automaton, MAX_TYPOS, Near, misspelling_cost, strip_accents};

/// So many readings are carried from one word to the next.
const BEAM_WIDTH: usize = 4;
/// How much the logarithm of a count weighs against the cost of errors. It is under 1 since people
/// misspell a rare word more readily than a common one.
const FREQUENCY_WEIGHT: f32 = 0.8;
/// More alternatives than this are weighed on a side thread.
const MAX_INLINE_ALTERNATIVES: usize = 32;

/// One way to read the first words of the input.
#[derive(Clone, Debug, Default)]
pub(super) struct Reading {
    pub words: Vec<Box<str>>,
    pub typos: u8,
    /// Of the errors that it takes the typist to have made.
    pub cost: f32,
    /// The documents that bear it out.
    pub count: u64,
}

impl Reading {
    /// The less, the likelier.
    fn surprise(&self) -> f32 {
        self.cost - FREQUENCY_WEIGHT * (self.count as f32).ln()
    }

    pub fn sort_likeliest_first(readings: &mut [Self]) {
        readings.sort_by(|a, b| a.surprise().total_cmp(&b.surprise()).then_with(|| a.words.cmp(&b.words)));
    }

    fn then(&self, next: &Self) -> Self {
        let words = [&*self.words, &next.words].concat();
        Self { words, typos: self.typos + next.typos, cost: self.cost + next.cost, count: next.count }
    }
}

impl Suggester<'_> {
    pub(super) fn spell(&self, reading: &Reading) -> String {
        self.input.spell(reading.words.iter().map(|word| &**word))
    }

    /// The `most` likeliest readings of the first `count` words that have hits. `leeway` has, for every
    /// word of the input, its most typos and whether it may be unfinished.
    pub(super) async fn readings(
        &self,
        leeway: &[(u8, bool)],
        count: usize,
        most: usize,
    ) -> Result<Vec<Reading>, RouterError> {
        let (words, mut beam) = (&self.input.words, vec![Reading::default()]);
        for at in 0..count {
            let (width, mut longer) = (if at + 1 == count { most } else { BEAM_WIDTH }, Vec::new());
            for reading in &beam {
                let mut within = vec![self.holding(&self.spell(reading))?];
                for (later, &leeway) in words.iter().zip(leeway).skip(at + 1) {
                    within.push(self.input.resembling(
                        later,
                        leeway,
                        &mut self.router.tokenizer.borrow_mut(),
                    )?);
                }
                let next = self.alternatives(&words[at], leeway[at].0, Condition::and(within), width).await?;
                longer.extend(next.iter().map(|next| reading.then(next)));
            }
            Reading::sort_likeliest_first(&mut longer);
            longer.truncate(width);
            beam = longer;
        }
        Ok(beam)
    }

    /// The `most` likeliest readings of one word that some of the documents `within` bear out.
    pub(super) async fn alternatives(
        &self,
        word: &TypedWord,
        typos: u8,
        within: Condition,
        most: usize,
    ) -> Result<Vec<Reading>, RouterError> {
        let (within, wanted) = (
            Arc::new(within),
            Wanted { patterns: word.patterns(typos, false), typos: 0..=typos, depth: None },
        );
        let tallies = self.tally((&within, wanted, &[]), |tallies| tallies).await?;
        let (is_heavy, typed) =
            (tallies.size() > MAX_INLINE_ALTERNATIVES, strip_accents(&word.text).into_owned());
        let mut readings = self.router.compute(is_heavy, move |_| weigh(&tallies, &typed, most)).await;
        if readings.iter().all(|reading| reading.typos > 0) && !self.input.is_literal(&word.text) {
            // A search may find it as another form of a word, or as a run of characters.
            let as_typed = Condition::and([self.holding(&word.text)?, Condition::clone(&within)]);
            let count = self.count_where(as_typed).await?;
            readings.extend((count > 0).then(|| Reading {
                words: vec![word.text.clone()],
                count,
                ..Reading::default()
            }));
            Reading::sort_likeliest_first(&mut readings);
        }
        Ok(readings)
    }
}

fn weigh(tallies: &Tallies, typed: &str, most: usize) -> Vec<Reading> {
    let near = Near::new(typed, MAX_TYPOS, false);
    let reading = |(word, count): (&str, u64)| {
        let bare = strip_accents(word);
        // What is not near was found through its spelling in another script.
        let typos = near.as_ref().and_then(|near| near.cost(&bare, MAX_TYPOS)).map_or(0, |cost| cost / 2);
        let cost = if typos == 0 { 0.0 } else { misspelling_cost(&bare, typed) };
        Reading { words: vec![word.into()], typos, cost, count }
    };
    let mut readings: Vec<_> = tallies.written().map(reading).collect();
    // Words joined across punctuation are never offered, but whoever types them has made no error.
    let joined = tallies.count_of(typed).filter(|_| readings.iter().all(|reading| reading.typos > 0));
    readings.extend(joined.map(|count| reading((typed, count))));
    Reading::sort_likeliest_first(&mut readings);
    readings.truncate(most);
    readings
}

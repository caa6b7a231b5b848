//! Spellcheck: the queries with hits that are likeliest to have been typed as the input.

use std::sync::Arc;

use super::readings::Reading;
use super::{Suggester, Suggestion};
use crate::query::{Condition, TypedWord, Wanted};
use crate::router::error::RouterError;
use crate::text::RESPACING_COST;

/// The lengths from which a word that no document has may have one typo and two.
const UNKNOWN_TYPO_LENGTHS: [usize; 2] = [2, 4];
/// The same for a real word, which takes more to doubt.
const KNOWN_TYPO_LENGTHS: [usize; 2] = [3, 8];
/// So many ways to split or join words are tried.
const MAX_RESPACINGS: usize = 16;

/// Other text for `count` words of the input, from the one at `start`.
struct Respacing {
    start: usize,
    count: usize,
    words: Vec<Box<str>>,
}

impl Suggester<'_> {
    pub(super) async fn correct(&self) -> Result<Vec<Suggestion>, RouterError> {
        let words = &self.input.words;
        let typed = self.input.spell(words.iter().map(|word| &*word.text));
        if self.count(&typed).await? > 0 {
            return Ok(Vec::new());
        }
        let mut known = Vec::new();
        for word in words {
            known.push(words.len() > 1 && self.count(&word.text).await? > 0);
        }
        let leeway = |(word, &is_known): (&TypedWord, &bool)| {
            (word.most_typos(if is_known { KNOWN_TYPO_LENGTHS } else { UNKNOWN_TYPO_LENGTHS }), false)
        };
        let leeway: Vec<_> = words.iter().zip(&known).map(leeway).collect();
        let mut readings = self.readings(&leeway, words.len(), self.limit).await?;
        // From here on a reading has its whole text as one word, since spaces may have moved.
        readings.iter_mut().for_each(|reading| reading.words = vec![self.spell(reading).into()]);
        readings.extend(self.respaced(&known).await?);
        if readings.is_empty() && words.len() > 1 {
            let text = self.word_by_word(&known).await?;
            let count = self.count(&text).await?;
            return Ok(Vec::from_iter((text != typed).then_some(Suggestion { text, count })));
        }
        Reading::sort_likeliest_first(&mut readings);
        let mut suggestions: Vec<Suggestion> = Vec::new();
        for text in readings.iter().take(self.limit).map(|reading| reading.words.concat()) {
            if text != typed && suggestions.iter().all(|known| known.text != text) {
                suggestions.push(Suggestion { count: self.count(&text).await?, text });
            }
        }
        Ok(suggestions)
    }

    /// The input with each unknown word corrected by itself, for when no reading of it all has hits.
    async fn word_by_word(&self, known: &[bool]) -> Result<String, RouterError> {
        let mut whole = Reading::default();
        for (word, &is_known) in self.input.words.iter().zip(known) {
            let (typos, mut best) = (word.most_typos(UNKNOWN_TYPO_LENGTHS), Vec::new());
            if !is_known {
                best = self.alternatives(word, typos, self.input.filter.clone(), 1).await?;
            }
            whole.words.push(best.first().map_or(&word.text, |best| &best.words[0]).clone());
        }
        Ok(self.spell(&whole))
    }

    /// The readings with hits that join two words, or split an unknown one into two that stand together.
    async fn respaced(&self, known: &[bool]) -> Result<Vec<Reading>, RouterError> {
        let mut respacings = respacings(&self.input.words, known);
        let pieces = Wanted::listed(respacings.iter().flat_map(|each| each.words.clone()));
        let real = self.tally((&Arc::new(self.input.filter.clone()), pieces, &[]), |tallies| tallies).await?;
        respacings
            .retain(|each| each.words.iter().all(|word| real.written().any(|(real, _)| real == &**word)));
        let mut readings = Vec::new();
        for Respacing { start, count, words } in respacings.into_iter().take(MAX_RESPACINGS) {
            let (new, mut text) = (words.join(" "), String::new());
            for (at, word) in self.input.words.iter().enumerate() {
                if at == start || !(start..start + count).contains(&at) {
                    text.extend([&*word.gap, if at == start { &new } else { &word.text }]);
                }
            }
            let condition = Condition::and([self.holding(&text)?, self.holding(&format!("\"{new}\""))?]);
            let count = self.count_where(condition).await?;
            let reading = Reading { words: vec![text.into()], typos: 1, cost: RESPACING_COST, count };
            readings.extend((count > 0).then_some(reading));
        }
        Ok(readings)
    }
}

fn respacings(words: &[TypedWord], known: &[bool]) -> Vec<Respacing> {
    let mut all = Vec::new();
    for (start, word) in words.iter().enumerate().filter(|(_, word)| !word.is_unspaced) {
        if let Some(next) = words.get(start + 1) {
            all.push(Respacing { start, count: 2, words: vec![[&*word.text, &next.text].concat().into()] });
        }
        if !known[start] && word.most_typos(UNKNOWN_TYPO_LENGTHS) > 0 {
            let halves = word.text.char_indices().skip(1).map(|(at, _)| word.text.split_at(at));
            all.extend(halves.map(|(a, b)| Respacing { start, count: 1, words: vec![a.into(), b.into()] }));
        }
    }
    all
}

//! Autocomplete: the commonest ways to finish the last word, with as few typos as will do.

use std::cmp::Reverse;

use super::readings::Reading;
use super::{Suggester, Suggestion};
use crate::query::TypedWord;
use crate::router::error::RouterError;
use crate::text::MAX_TYPOS;

/// The lengths from which a word may have one typo and two, as in a search.
const TYPO_LENGTHS: [usize; 2] = [4, 7];
/// So many corrections of the earlier words are completed.
const MAX_READINGS: usize = 4;

/// Suggestions, each with its typos.
type Found = Vec<(u8, Suggestion)>;

impl Suggester<'_> {
    pub(super) async fn complete(&self) -> Result<Vec<Suggestion>, RouterError> {
        let Some((last, earlier)) = self.input.words.split_last() else { return Ok(Vec::new()) };
        let typed =
            Reading { words: earlier.iter().map(|word| word.text.clone()).collect(), ..Reading::default() };
        let (mut readings, mut found) = (vec![typed], Found::new());
        for typos in 0..=self.input.words.iter().map(|word| word.most_typos(TYPO_LENGTHS)).sum() {
            if found.is_empty() && (1..=MAX_TYPOS).contains(&typos) && !earlier.is_empty() {
                for corrected in Box::pin(self.correct_earlier(typos)).await? {
                    let is_new =
                        corrected.typos > 0 && readings.iter().all(|known| known.words != corrected.words);
                    readings.extend(is_new.then_some(corrected));
                }
            }
            let (room, mut alive) = (self.limit - found.len(), Vec::new());
            for mut reading in readings {
                let own =
                    typos.checked_sub(reading.typos).filter(|&own| own <= last.most_typos(TYPO_LENGTHS));
                let has_documents = match own {
                    Some(own) => self.finish(&mut reading, (last, own), room, &mut found).await?,
                    None => true,
                };
                alive.extend(has_documents.then_some(reading));
            }
            readings = alive;
            // One typo may fill a list up. More are only a last resort.
            if found.len() >= self.limit || (typos > 0 && !found.is_empty()) {
                break;
            }
        }
        found.sort_by(|(a, one), (b, other)| {
            (a, Reverse(one.count), &one.text).cmp(&(b, Reverse(other.count), &other.text))
        });
        Ok(found.into_iter().take(self.limit).map(|(_, suggestion)| suggestion).collect())
    }

    /// Readings of the earlier words, each with at most `typos`. With one, the last word must have none.
    async fn correct_earlier(&self, typos: u8) -> Result<Vec<Reading>, RouterError> {
        let last = self.input.words.len() - 1;
        let leeway = |(at, word): (usize, &TypedWord)| {
            let most = if at == last && typos == 1 { 0 } else { typos };
            (word.most_typos(TYPO_LENGTHS).min(most), at == last)
        };
        let leeway: Vec<_> = self.input.words.iter().enumerate().map(leeway).collect();
        self.readings(&leeway, last, MAX_READINGS).await
    }

    /// Adds to `found` the `most` best completions that have exactly `typos` in the last word. Returns
    /// whether any document holds the words of `reading`.
    async fn finish(
        &self,
        reading: &mut Reading,
        (last, typos): (&TypedWord, u8),
        most: usize,
        found: &mut Found,
    ) -> Result<bool, RouterError> {
        let within = self.holding(&self.spell(reading))?;
        let best = if last.is_unspaced {
            Box::pin(self.continuations(within, last, most)).await?
        } else {
            self.commonest(within, (last.patterns(typos, true), typos..=typos), most, &reading.words).await?
        };
        if best.has_accents && reading.typos == 0 && !best.words.is_empty() {
            Box::pin(self.restore_accents(reading)).await?;
        }
        for (word, count) in best.words {
            let text = self.input.spell(reading.words.iter().chain([&word]).map(|word| &**word));
            let suggestion = self.suggestion(text, count).await?;
            let is_new = found.iter().all(|(_, known)| known.text != suggestion.text);
            found.extend((is_new && suggestion.count > 0).then_some((reading.typos + typos, suggestion)));
        }
        Ok(best.has_documents)
    }

    /// Respells each word that was typed without accents, and that the documents only have with them.
    async fn restore_accents(&self, reading: &mut Reading) -> Result<(), RouterError> {
        let within = self.holding(&self.spell(reading))?;
        for (text, typed) in
            reading.words.iter_mut().zip(&self.input.words).filter(|(text, _)| text.is_ascii())
        {
            let spellings =
                self.commonest(within.clone(), (typed.patterns(0, false), 0..=0), MAX_READINGS, &[]).await?;
            if spellings.words.iter().all(|(spelling, _)| spelling != text) {
                spellings.words.into_iter().take(1).for_each(|(spelling, _)| *text = spelling);
            }
        }
        Ok(())
    }
}

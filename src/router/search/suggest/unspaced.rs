//! Completes text in a script without spaces.
//!
//! The index has such text a character at a time, and does not know where its words end. So the
//! words are cut, by dictionary, from the newest documents that hold what was typed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Commonest, Suggester};
use crate::query::{Condition, Plan, TypedWord};
use crate::router::error::RouterError;
use crate::schema::{DocumentReader, Field};
use crate::text::{is_unspaced, word_starts};

const SAMPLED_DOCUMENTS: usize = 64;
/// So many places in one value are looked at.
const SAMPLED_PLACES: usize = 8;
/// The dictionary is shown so many characters past what was typed.
const LOOKAHEAD_CHARS: usize = 16;

impl Suggester<'_> {
    /// The `most` commonest texts that carry `run` on to the end of a word.
    pub(super) async fn continuations(
        &self,
        within: Condition,
        run: &TypedWord,
        most: usize,
    ) -> Result<Commonest, RouterError> {
        let condition = Condition::and([within, self.holding(&format!("\"{}\"", run.text))?]);
        let plan = Plan { limit: SAMPLED_DOCUMENTS, ..Plan::counting(condition) };
        let round = self.router.whole_round(self.collection, plan, self.deadline).await?;
        let fields: Vec<Field> = self.input.fields.iter().map(|&field| field.clone()).collect();
        let (run, has_documents) = (run.text.clone(), round.result.found > 0);
        let read = move |_: &mut _| {
            let (mut reader, mut counts) = (DocumentReader::default(), BTreeMap::<Box<str>, u64>::new());
            for found in round.result.hits.iter().map(|hit| round.locate(hit)) {
                for field in &fields {
                    reader.any_string(&found.json(), field, |value| {
                        let places = value.match_indices(&*run).take(SAMPLED_PLACES);
                        let texts = places.flat_map(|(at, _)| word_ends(&value[at..], run.len()));
                        texts.for_each(|text| *counts.entry(text.into()).or_default() += 1);
                        false
                    });
                }
            }
            // The documents may have it only in another spelling, or in a field that is not stored.
            if counts.is_empty() && has_documents {
                counts.insert(run, 1);
            }
            let mut words = Vec::from_iter(counts);
            words.sort_by_key(|&(_, count)| Reverse(count));
            words.truncate(most);
            words
        };
        Ok(Commonest { words: self.router.compute(true, read).await, has_documents, has_accents: false })
    }
}

/// `text` to the end of the word in which its first `typed` bytes end, and if they end with that
/// word, to the end of the next too.
fn word_ends(text: &str, typed: usize) -> Vec<&str> {
    let ahead = text[typed..].chars().take_while(|&next| is_unspaced(next)).take(LOOKAHEAD_CHARS);
    let text = &text[..typed + ahead.map(char::len_utf8).sum::<usize>()];
    let ends = word_starts(text);
    let count = if ends.contains(&typed) { 2 } else { 1 };
    ends.into_iter().filter(|&end| end >= typed).take(count).map(|end| &text[..end]).collect()
}

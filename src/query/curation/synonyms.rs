//! Synonyms, and finding them in a query.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::words::{MAX_ENTRY_BYTES, Words, parted_and_joined};
use super::{Item, Lexicon};
use crate::text::{Automaton, Near, Tokenizer, WordRules};

const MAX_ENTRIES: usize = 1000;
/// A shorter beginning, or a shorter text with a typo, would stand for too many entries.
const MIN_PREFIX_CHARS: usize = 2;
const MIN_CHARS_FOR_TYPOS: [usize; 2] = [4, 7];
/// A loose match is tried for at most this many words together.
const MAX_LOOSE_WORDS: usize = 4;

/// Texts that mean the same. With a `root`, it finds the others and they do not find it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Synonym {
    synonyms: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    root: Option<String>,
    /// It applies only to fields of this language.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    locale: Option<String>,
    /// An entry with one of these is looked for only in fields that index it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    symbols_to_index: Option<Vec<char>>,
}

/// How synonyms are found and scored.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "the names are those of the HTTP API")]
pub struct SynonymOptions {
    pub synonym_prefix: bool,
    pub synonym_num_typos: u8,
    pub demote_synonym_match: bool,
}

/// A synonym, and the place of the entry that finds it, unless that is its root.
type Trigger = (Arc<Synonym>, Option<usize>);

/// Triggers by their words, joined by spaces. The first words of a longer one have an entry too,
/// perhaps empty, so that a look-up knows when to stop.
pub struct SynonymTable(HashMap<Box<str>, SmallVec<[Trigger; 1]>>);

fn forms(text: &str, rules: &WordRules, tokenizer: &mut Tokenizer) -> [Words; 2] {
    parted_and_joined(text, rules, tokenizer, |token| token.word)
}

fn extend_key(key: &mut String, word: &str) {
    key.extend([if key.is_empty() { "" } else { " " }, word]);
}

impl Synonym {
    fn root(&self) -> Option<&str> {
        self.root.as_deref().filter(|root| !root.is_empty())
    }

    fn triggers(&self, rules: &WordRules) -> impl Iterator<Item = (&str, Option<usize>)> {
        let entries = self.synonyms.iter().enumerate().map(|(at, entry)| (entry.as_str(), Some(at)));
        let all =
            self.root().map(|root| (root, None)).into_iter().chain(entries.filter(|_| self.root().is_none()));
        all.filter(|(text, _)| self.applies(text, rules))
    }

    /// Whether one of its entries means anything in a field with these rules.
    pub(in crate::query) fn applies(&self, entry: &str, rules: &WordRules) -> bool {
        let mut symbols = self.symbols_to_index.iter().flatten();
        self.locale.as_deref().is_none_or(|locale| locale.is_empty() || rules.is_for(locale))
            && symbols.all(|&symbol| rules.indexes(symbol) || !entry.contains(symbol))
    }
}

impl Item for Synonym {
    type Table = SynonymTable;

    fn check(&mut self) -> Result<(), String> {
        if !(1..=MAX_ENTRIES).contains(&self.synonyms.len()) {
            return Err(format!("`synonyms` must have 1 to {MAX_ENTRIES} entries."));
        }
        let mut texts = self.synonyms.iter().map(String::as_str).chain(self.root());
        if texts.any(|text| text.trim().is_empty() || text.len() > MAX_ENTRY_BYTES) {
            return Err(format!("A synonym cannot be blank, or longer than {MAX_ENTRY_BYTES} bytes."));
        }
        Ok(())
    }

    fn compile<'i>(
        items: impl Iterator<Item = &'i Arc<Self>>,
        rules: &WordRules,
        tokenizer: &mut Tokenizer,
    ) -> SynonymTable {
        let mut table = SynonymTable(HashMap::default());
        for synonym in items {
            for (text, entry) in synonym.triggers(rules) {
                let [parted, joined] = forms(text, rules, tokenizer);
                let joined = (joined.len() < parted.len()).then_some(joined);
                for words in joined.into_iter().chain([parted]) {
                    let mut key = String::new();
                    for (at, word) in words.iter().enumerate() {
                        extend_key(&mut key, &word.text);
                        let triggers = table.0.entry(key.as_str().into()).or_default();
                        triggers.extend((at + 1 == words.len()).then(|| (synonym.clone(), entry)));
                    }
                }
            }
        }
        table
    }
}

impl SynonymTable {
    /// The triggers that `key` begins or mistypes, in the order of their keys.
    fn near(&self, key: &str, is_prefix: bool, typos: u8) -> Vec<&Trigger> {
        let length = key.chars().count();
        let is_prefix = is_prefix && length >= MIN_PREFIX_CHARS;
        let typos = typos.min(MIN_CHARS_FOR_TYPOS.iter().filter(|&&least| length >= least).count() as u8);
        let near = Near::new(key, typos, is_prefix);
        let fits = |other: &str| match &near {
            Some(near) => near.cost(other, typos).is_some(),
            None => is_prefix && other.starts_with(key),
        };
        let mut found: Vec<_> = self.0.iter().filter(|(other, _)| ***other != *key && fits(other)).collect();
        found.sort_unstable_by_key(|(other, _)| (other.len(), *other));
        found.into_iter().flat_map(|(_, triggers)| triggers).collect()
    }
}

impl<'a> Lexicon<'a> {
    /// Calls `visit` with each run of `typed` that has synonyms, and each of those. `typed` is what
    /// stands between the query's spaces, with none for a phrase in quotes.
    pub(in crate::query) fn find_synonyms(
        &self,
        typed: &[Option<&str>],
        rules: &WordRules,
        tokenizer: &mut Tokenizer,
        mut visit: impl FnMut(Range<usize>, &'a Synonym, &'a str),
    ) {
        let tables: SmallVec<[_; 2]> = self.synonyms.iter().map(|set| set.table(rules, tokenizer)).collect();
        let cut: SmallVec<[_; 4]> =
            typed.iter().map(|text| text.map(|text| forms(text, rules, tokenizer))).collect();
        let SynonymOptions { synonym_prefix, synonym_num_typos, .. } = self.options;
        let mut key = String::new();
        for start in 0..cut.len() {
            let has_joined =
                || cut[start..].iter().flatten().any(|[parted, joined]| joined.len() < parted.len());
            for form in (0..2).filter(|&form| form == 0 || has_joined()) {
                key.clear();
                for (end, words) in (start + 1..).zip(cut[start..].iter().map_while(Option::as_ref)) {
                    words[form].iter().for_each(|word| extend_key(&mut key, &word.text));
                    let mut may_go_on = false;
                    for triggers in tables.iter().filter_map(|table| table.0.get(key.as_str())) {
                        for (synonym, own) in triggers {
                            let others =
                                synonym.synonyms.iter().enumerate().filter(|(at, _)| Some(*at) != *own);
                            others.for_each(|(_, text)| visit(start..end, synonym, text));
                        }
                        may_go_on = true;
                    }
                    let is_prefix = synonym_prefix && end == cut.len();
                    if (is_prefix || synonym_num_typos > 0) && end - start <= MAX_LOOSE_WORDS {
                        let near =
                            tables.iter().flat_map(|table| table.near(&key, is_prefix, synonym_num_typos));
                        for (synonym, _) in near {
                            // The entry that was meant is not what was typed, so it is offered too.
                            let entries = synonym.synonyms.iter().map(String::as_str);
                            synonym
                                .root()
                                .into_iter()
                                .chain(entries)
                                .for_each(|text| visit(start..end, synonym, text));
                        }
                        may_go_on = true;
                    }
                    if !may_go_on {
                        break;
                    }
                }
            }
        }
    }
}

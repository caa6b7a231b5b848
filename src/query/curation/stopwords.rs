//! Words that are taken out of a query.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::words::{MAX_ENTRY_BYTES, PerRules, as_written};
use super::{Compiled, Lexicon};
use crate::text::{Tokenizer, WordRules};

const MAX_STOPWORDS: usize = 100_000;

/// A named set, or a collection's own.
#[derive(Default, Serialize, Deserialize)]
pub struct Stopwords {
    stopwords: Vec<String>,
    /// Only a hint: the searched field's rules cut the words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    locale: Option<String>,
    #[serde(skip)]
    tables: PerRules<HashSet<Box<str>>>,
}

impl Stopwords {
    /// A set of these words.
    pub fn new(stopwords: Vec<String>) -> Self {
        Self { stopwords, ..Self::default() }
    }

    /// As they were written.
    pub fn words(&self) -> &[String] {
        &self.stopwords
    }

    /// Says why it cannot be used.
    pub fn check(&self) -> Result<(), String> {
        if self.stopwords.len() > MAX_STOPWORDS {
            return Err(format!("A set can have at most {MAX_STOPWORDS} stopwords."));
        }
        if self.stopwords.iter().any(|word| word.trim().is_empty() || word.len() > MAX_ENTRY_BYTES) {
            return Err(format!("A stopword cannot be blank, or longer than {MAX_ENTRY_BYTES} bytes."));
        }
        Ok(())
    }

    fn table(&self, rules: &WordRules, tokenizer: &mut Tokenizer) -> &HashSet<Box<str>> {
        self.tables.get_or_make(rules, || {
            let words = self.stopwords.iter().flat_map(|entry| entry.split_whitespace());
            words.map(|word| key(word, rules, tokenizer)).filter(|key| !key.is_empty()).collect()
        })
    }
}

fn key(text: &str, rules: &WordRules, tokenizer: &mut Tokenizer) -> Box<str> {
    as_written(text, rules, tokenizer).iter().map(|word| &*word.text).collect()
}

impl Compiled for Stopwords {
    fn is_ready_for(&self, rules: &WordRules) -> bool {
        self.tables.get(rules).is_some()
    }

    fn prepare_for(&self, rules: &WordRules, tokenizer: &mut Tokenizer) {
        self.table(rules, tokenizer);
    }
}

impl Lexicon<'_> {
    /// Whether what stands between two spaces of a query is a stopword.
    pub(in crate::query) fn stops(&self, typed: &str, rules: &WordRules, tokenizer: &mut Tokenizer) -> bool {
        !self.stopwords.is_empty() && {
            let key = key(typed, rules, tokenizer);
            self.stopwords.iter().any(|set| set.table(rules, tokenizer).contains(&key))
        }
    }
}

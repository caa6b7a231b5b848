//! What a site's owner adds to its searches: synonyms, stopwords, and rules that pin, hide and rewrite.
//!
//! All are stored as they were written. Fields cut text by different rules, so each set is compiled
//! once for each kind of field that meets it.

mod overrides;
mod pins;
mod stopwords;
mod synonyms;
mod words;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::overrides::{Binding, Effects, Override, RuleMatch, Triggers};
pub use self::pins::{Pin, Pins};
pub use self::stopwords::Stopwords;
pub use self::synonyms::{Synonym, SynonymOptions};
use self::words::PerRules;
use crate::text::{Tokenizer, WordRules};

/// A synonym or a curation rule.
pub trait Item: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What finds a set's items by their words.
    type Table: Send + Sync;

    /// Fills in its defaults, or says why it cannot be used.
    fn check(&mut self) -> Result<(), String>;

    /// The collections that it joins, once it has been checked.
    fn joined(&self) -> Vec<String> {
        Vec::new()
    }

    /// The table of `items`, which come in the order of their ids.
    fn compile<'i>(
        items: impl Iterator<Item = &'i Arc<Self>>,
        rules: &WordRules,
        tokenizer: &mut Tokenizer,
    ) -> Self::Table;
}

/// Items by their ids. Its own JSON leaves them out, as each is stored by itself.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct ItemSet<T: Item> {
    /// Anything that its owner wants to say of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// To change these, clone the set first: a clone has compiled nothing.
    #[serde(skip)]
    pub items: BTreeMap<Arc<str>, Arc<T>>,
    #[serde(skip)]
    tables: PerRules<T::Table>,
}

impl<T: Item> Default for ItemSet<T> {
    fn default() -> Self {
        Self { description: None, items: BTreeMap::new(), tables: PerRules::default() }
    }
}

impl<T: Item> Clone for ItemSet<T> {
    fn clone(&self) -> Self {
        Self { description: self.description.clone(), items: self.items.clone(), tables: PerRules::default() }
    }
}

impl<T: Item> ItemSet<T> {
    fn table(&self, rules: &WordRules, tokenizer: &mut Tokenizer) -> &T::Table {
        self.tables.get_or_make(rules, || T::compile(self.items.values(), rules, tokenizer))
    }
}

/// A set that can take long to compile, so that it is done ahead of planning and off the core.
pub trait Compiled: Send + Sync + 'static {
    /// Whether a plan for a field with these rules would find its work done.
    fn is_ready_for(&self, rules: &WordRules) -> bool;
    /// Does that work.
    fn prepare_for(&self, rules: &WordRules, tokenizer: &mut Tokenizer);
}

impl<T: Item> Compiled for ItemSet<T> {
    fn is_ready_for(&self, rules: &WordRules) -> bool {
        self.tables.get(rules).is_some()
    }

    fn prepare_for(&self, rules: &WordRules, tokenizer: &mut Tokenizer) {
        self.table(rules, tokenizer);
    }
}

/// The synonyms and stopwords of one search.
#[derive(Clone, Copy, Default)]
pub struct Lexicon<'a> {
    /// The sets whose entries `q` may hold.
    pub synonyms: &'a [&'a Arc<ItemSet<Synonym>>],
    /// How they are found and scored.
    pub options: SynonymOptions,
    /// The sets whose words are taken out of `q`.
    pub stopwords: &'a [&'a Arc<Stopwords>],
}

impl std::fmt::Debug for Lexicon<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} synonym and {} stopword sets", self.synonyms.len(), self.stopwords.len())
    }
}

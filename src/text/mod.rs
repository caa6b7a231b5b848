//! Cutting text into words, folding and stemming them so that spellings meet, and patterns of words.

mod fold;
mod pattern;
mod respell;
mod rules;
mod spelling;
mod stem;
mod tokenizer;
mod unicode;

pub use fold::{fold_case, fold_word, strip_accents};
pub use pattern::{Automaton, COSTS, Glob, MAX_TYPOS, Near, Pattern};
pub use rules::{RulesError, TextOptions, WordRules};
pub use spelling::{RESPACING_COST, misspelling_cost};
pub use stem::StemDictionary;
pub use tokenizer::{MAX_WORD_BYTES, Token, Tokenizer};
pub use unicode::{is_unspaced, typed_end, word_starts};

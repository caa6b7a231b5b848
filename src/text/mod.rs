//! Cutting text into words, and folding words so that spellings meet.

mod fold;
mod tokenizer;
mod unicode;

pub use fold::fold_case;
pub use tokenizer::{MAX_WORD_BYTES, Token, Tokenizer, WordRules};

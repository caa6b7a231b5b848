//! An owner's text as a field would cut it, and tables that are made once for each way of cutting.

use std::ops::Range;
use std::sync::OnceLock;

use smallvec::SmallVec;

use crate::text::{Token, Tokenizer, WordRules};

/// The longest synonym, stopword or query of a rule.
pub(super) const MAX_ENTRY_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub(super) struct Word {
    pub text: Box<str>,
    pub source: Range<usize>,
}

pub(super) type Words = SmallVec<[Word; 2]>;

/// The words of `text` twice: parted at punctuation, and joined across it. So `t-shirt` meets both
/// `t shirt` and `tshirt`.
pub(super) fn parted_and_joined(
    text: &str,
    rules: &WordRules,
    tokenizer: &mut Tokenizer,
    form: impl for<'t> Fn(&Token<'t>) -> &'t str,
) -> [Words; 2] {
    let (mut parted, mut joined) = (Words::new(), Words::new());
    tokenizer.tokenize(rules, text, |token| {
        let word = Word { text: form(&token).into(), source: token.source };
        if token.is_joined {
            joined.retain(|part| part.source.start < word.source.start);
        } else {
            parted.push(word.clone());
        }
        joined.push(word);
    });
    [parted, joined]
}

/// The words of `text`, folded but not stemmed, and joined across punctuation.
pub(super) fn as_written(text: &str, rules: &WordRules, tokenizer: &mut Tokenizer) -> Words {
    let [_, joined] = parted_and_joined(text, rules, tokenizer, |token| token.written());
    joined
}

/// A list that only grows, so that every core reads it without a lock.
pub(super) struct PerRules<T>(OnceLock<Box<(WordRules, T, Self)>>);

impl<T> Default for PerRules<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> PerRules<T> {
    pub fn get(&self, rules: &WordRules) -> Option<&T> {
        let (own, table, rest) = &**self.0.get()?;
        if own == rules { Some(table) } else { rest.get(rules) }
    }

    pub fn get_or_make(&self, rules: &WordRules, mut make: impl FnMut() -> T) -> &T {
        let (own, table, rest) = &**self.0.get_or_init(|| Box::new((rules.clone(), make(), Self::default())));
        if own == rules { table } else { rest.get_or_make(rules, make) }
    }
}

//! Finds the words of a text.
//!
//! One vector pass lower-cases the ASCII and marks the bytes that may be part of a word. A marked
//! stretch of pure ASCII is a finished word; any other goes to the Unicode rules.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::fold::fold_word;
use super::unicode::split_words;
use crate::simd::{SimdLevel, with_simd};

/// A longer word is indexed and searched by its beginning.
pub const MAX_WORD_BYTES: usize = 255;

const CHUNK_BYTES: usize = 64;

/// Which ASCII symbols count as letters in a field. All others separate words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WordRules {
    symbols: Vec<u8>,
}

impl WordRules {
    /// Rules under which the ASCII punctuation among `symbols` is part of words.
    pub fn with_symbols(symbols: impl IntoIterator<Item = u8>) -> Self {
        let mut symbols: Vec<u8> = symbols.into_iter().filter(u8::is_ascii_punctuation).collect();
        symbols.sort_unstable();
        symbols.dedup();
        Self { symbols }
    }

    /// Whether `symbol` is part of words.
    pub fn indexes(&self, symbol: u8) -> bool {
        self.symbols.contains(&symbol)
    }
}

/// One word of a text.
#[derive(Debug)]
pub struct Token<'a> {
    /// The folded word, as UTF-8. Never empty.
    pub word: &'a [u8],
    /// Where the word stands in the original text.
    pub source: Range<usize>,
    /// Whether it directly follows another word of a script without spaces. A query treats such a
    /// run as a phrase.
    pub continues_run: bool,
}

/// Cuts texts into words, reusing its buffers.
#[derive(Debug)]
pub struct Tokenizer {
    level: SimdLevel,
    lowered: Vec<u8>,
    /// A bit for each byte of `lowered` that may be part of a word.
    word_bytes: Vec<u64>,
    folded: String,
}

impl Tokenizer {
    /// A tokeniser that classifies bytes with the given instruction set.
    pub fn new(level: SimdLevel) -> Self {
        Self { level, lowered: Vec::new(), word_bytes: Vec::new(), folded: String::new() }
    }

    /// Calls `emit` with each word of `text`, in order.
    #[inline]
    pub fn tokenize(&mut self, rules: &WordRules, text: &str, mut emit: impl FnMut(Token<'_>)) {
        self.lowered.clear();
        self.lowered.extend_from_slice(text.as_bytes());
        // At least one byte of padding, so that the last word has an end.
        self.lowered.resize((text.len() + 1).next_multiple_of(CHUNK_BYTES), 0);
        self.word_bytes.clear();
        let all_ascii = with_simd!(self.level, simd => {
            lower_and_mark(simd, &mut self.lowered, &rules.symbols, &mut self.word_bytes)
        });

        let mut start = 0;
        let mut carry = 0;
        for (chunk, &marks) in self.word_bytes.iter().enumerate() {
            let mut edges = marks ^ (marks << 1 | carry);
            carry = marks >> 63;
            while edges != 0 {
                let bit = edges.trailing_zeros();
                edges &= edges - 1;
                let at = chunk * CHUNK_BYTES + bit as usize;
                if marks >> bit & 1 == 1 {
                    start = at;
                    continue;
                }
                let stretch = &self.lowered[start..at];
                if all_ascii || stretch.is_ascii() {
                    let word = &stretch[..stretch.len().min(MAX_WORD_BYTES)];
                    emit(Token { word, source: start..at, continues_run: false });
                } else {
                    emit_unicode(text, start..at, &mut self.folded, &mut emit);
                }
            }
        }
    }
}

#[cold]
fn emit_unicode(text: &str, stretch: Range<usize>, folded: &mut String, emit: &mut dyn FnMut(Token<'_>)) {
    split_words(&text[stretch.clone()], |word, continues_run| {
        let source = stretch.start + word.start..stretch.start + word.end;
        fold_word(&text[source.clone()], folded);
        let word = &folded.as_bytes()[..folded.floor_char_boundary(MAX_WORD_BYTES)];
        if !word.is_empty() {
            emit(Token { word, source, continues_run });
        }
    });
}

/// Lower-cases ASCII in place and marks letters, digits, `symbols` and all that is not ASCII.
/// Returns whether every byte was ASCII.
#[inline(always)]
fn lower_and_mark<S: Simd>(simd: S, bytes: &mut [u8], symbols: &[u8], marks: &mut Vec<u64>) -> bool {
    let mut seen = S::u8s::splat(simd, 0);
    for chunk in bytes.chunks_exact_mut(CHUNK_BYTES) {
        let mut chunk_marks = 0;
        for (index, lanes) in chunk.chunks_exact_mut(S::u8s::LEN).enumerate() {
            let original = S::u8s::from_slice(simd, lanes);
            let lower = original | 0x20;
            let is_letter = (lower - b'a').simd_lt(26);
            let mut in_word = is_letter | (original - b'0').simd_lt(10) | original.simd_ge(0x80);
            for &symbol in symbols {
                in_word |= original.simd_eq(symbol);
            }
            is_letter.select(lower, original).store_slice(lanes);
            chunk_marks |= in_word.to_bitmask() << (index * S::u8s::LEN);
            seen |= original;
        }
        marks.push(chunk_marks);
    }
    seen.simd_lt(0x80).all_true()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn words_at(level: SimdLevel, rules: &WordRules, text: &str) -> Vec<String> {
        let mut words = Vec::new();
        Tokenizer::new(level).tokenize(rules, text, |token| {
            assert!(text.get(token.source).is_some(), "offsets fall on characters");
            words.push(String::from_utf8(token.word.to_vec()).unwrap());
        });
        words
    }

    #[test]
    fn words_are_cut_and_folded() {
        let cases = [
            ("The T-Shirt, size_42!", "the t shirt size 42"),
            ("red\u{a0}kite\tand\nowl\u{3000}x\u{200b}y", "red kite and owl x y"),
            ("Cafe\u{301} CAFÉ café", "cafe cafe cafe"),
            ("Große İzmir ILIK ılık Ærø Łódź", "grosse izmir ilik ilik aero lodz"),
            ("Привет, ЁЖ! мой", "привет еж мой"),
            ("ΟΔΌΣ οδός", "οδοσ οδοσ"),
            ("ﬁne Ｗｉｄｅ soft\u{ad}ware it’s—so", "fine wide software it s so"),
            ("京都の寺abc ｶﾞ", "京 都 の 寺 abc ガ"),
            ("हिन्दी 한국어", "हिन्दी 한국어"),
            ("مُحَمَّد", "محمد"),
            ("go👍🏽now ❤\u{fe0f} Acme™ ©", "go 👍 now ❤ acme"),
            ("\u{301} !!! \u{feff}", ""),
        ];
        for (text, expected) in cases {
            assert_eq!(words_at(SimdLevel::best(), &WordRules::default(), text).join(" "), expected);
        }
    }

    #[test]
    fn symbols_join_words() {
        let rules = WordRules::with_symbols(*b"+#");
        assert_eq!(words_at(SimdLevel::best(), &rules, "C++, C# or É+"), ["c++", "c#", "or", "e+"]);
    }

    #[test]
    fn a_long_word_is_cut_between_characters() {
        let words = words_at(SimdLevel::best(), &WordRules::default(), &"я".repeat(200));
        assert_eq!(words, ["я".repeat(127)]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        /// The vector pass must agree with giving all of the text to the Unicode rules.
        #[test]
        fn every_level_agrees_with_the_slow_path(text in "([ -~]{0,70}|\\PC{0,3}){0,6}") {
            let mut expected = Vec::new();
            for stretch in text.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric()) {
                emit_unicode(stretch, 0..stretch.len(), &mut String::new(), &mut |token| {
                    expected.push(String::from_utf8(token.word.to_vec()).unwrap());
                });
            }
            for level in SimdLevel::supported() {
                prop_assert_eq!(&words_at(level, &WordRules::default(), &text), &expected, "at {}", level);
            }
        }
    }
}

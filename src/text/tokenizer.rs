//! Finds the words of a text.
//!
//! One vector pass lower-cases the ASCII and marks the bytes that may be part of a word. A marked
//! stretch of pure ASCII is a finished word; any other goes to the Unicode rules.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::fold::{fold_spelling, strip_accents};
use super::rules::WordRules;
use super::stem::StemCache;
use super::unicode::split_words;
use crate::simd::{SimdLevel, with_simd};

/// A longer word is indexed and searched by its beginning.
pub const MAX_WORD_BYTES: usize = 255;

const CHUNK_BYTES: usize = 64;

/// Parts that add up to more than this, as in a URL, are not indexed joined.
const MAX_JOINED_BYTES: usize = 100;

/// One word of a text. None of its forms is empty.
#[derive(Debug)]
pub struct Token<'a> {
    /// Folded, and stemmed if the field is.
    pub word: &'a str,
    /// Folded and not stemmed, if that differs.
    pub unstemmed: Option<&'a str>,
    /// With its accents and in its own script, if that differs.
    pub accented: Option<&'a str>,
    /// Where the word stands in the original text.
    pub source: Range<usize>,
    /// Whether it is the words before it, joined across punctuation. It takes no position of its
    /// own, but shares that of the last of them.
    pub is_joined: bool,
    /// Whether it directly follows another character of a script without spaces.
    pub continues_run: bool,
}

impl<'a> Token<'a> {
    /// The forms other than `word` under which it is indexed.
    #[inline(always)]
    pub fn other_forms(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.unstemmed.into_iter().chain(self.accented)
    }

    /// Folded and not stemmed.
    pub fn written(&self) -> &'a str {
        self.unstemmed.unwrap_or(self.word)
    }
}

/// Cuts texts into words, reusing its buffers.
#[derive(Debug)]
pub struct Tokenizer {
    level: SimdLevel,
    lowered: Vec<u8>,
    /// A bit for each byte of `lowered` that may be part of a word.
    word_bytes: Vec<u64>,
    joined: String,
    stem: String,
    stems: StemCache,
}

impl Default for Tokenizer {
    fn default() -> Self {
        Self::new(SimdLevel::best())
    }
}

impl Tokenizer {
    /// A tokeniser that classifies bytes with the given instruction set.
    pub fn new(level: SimdLevel) -> Self {
        let (lowered, word_bytes, joined, stem, stems) = Default::default();
        Self { level, lowered, word_bytes, joined, stem, stems }
    }

    /// Calls `emit` with each word of `text`, in order.
    #[inline]
    pub fn tokenize(&mut self, rules: &WordRules, text: &str, emit: impl FnMut(Token<'_>)) {
        self.lowered.clear();
        self.lowered.extend_from_slice(text.as_bytes());
        // At least one byte of padding, so that the last word has an end.
        self.lowered.resize((text.len() + 1).next_multiple_of(CHUNK_BYTES), 0);
        self.word_bytes.clear();
        let all_ascii = with_simd!(self.level, simd => {
            lower_and_mark(simd, &mut self.lowered, &rules.symbols, &mut self.word_bytes)
        });
        // SAFETY: these are the bytes of `text` with some ASCII letters changed for others, then zeros.
        let lowered = unsafe { std::str::from_utf8_unchecked(&self.lowered) };
        let mut words = Words {
            rules,
            text,
            emit,
            last: None,
            joined: &mut self.joined,
            joined_start: None,
            stem: &mut self.stem,
            stems: &mut self.stems,
        };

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
                let stretch = &lowered[start..at];
                if (all_ascii || stretch.is_ascii()) && rules.stemming.is_none() {
                    words.begin(start..at, false);
                    words.emit_plain(stretch, start..at);
                } else {
                    words.add_stretch(stretch, start);
                }
            }
        }
        words.end_joined();
    }
}

/// Makes tokens of the words of one text, and joins those that only punctuation parts.
struct Words<'a, F> {
    rules: &'a WordRules,
    text: &'a str,
    emit: F,
    /// The last word, and whether it is a single.
    last: Option<(Range<usize>, bool)>,
    /// The parts so far, and where the first began if there are several.
    joined: &'a mut String,
    joined_start: Option<usize>,
    stem: &'a mut String,
    stems: &'a mut StemCache,
}

fn shortened(word: &str) -> &str {
    &word[..word.floor_char_boundary(MAX_WORD_BYTES)]
}

impl<F: FnMut(Token<'_>)> Words<'_, F> {
    /// Notes the next word, before it is emitted.
    #[inline(always)]
    fn begin(&mut self, source: Range<usize>, is_single: bool) {
        if self.joined_start.is_some()
            || self.last.as_ref().is_some_and(|(last, _)| self.text.as_bytes()[last.end] != b' ')
        {
            self.join_or_end(&source, is_single);
        }
        self.last = Some((source, is_single));
    }

    fn join_or_end(&mut self, source: &Range<usize>, is_single: bool) {
        let Some((last, was_single)) = self.last.clone() else { return };
        if is_single || was_single || !self.rules.joins_across(&self.text[last.end..source.start]) {
            return self.end_joined();
        }
        if self.joined_start.is_none() {
            self.joined_start = Some(last.start);
            self.joined.clear();
            self.joined.push_str(&self.text[last]);
        }
        self.joined.push_str(&self.text[source.clone()]);
    }

    fn end_joined(&mut self) {
        let Some((start, (last, _))) = self.joined_start.take().zip(self.last.clone()) else { return };
        if self.joined.len() <= MAX_JOINED_BYTES {
            let mut joined = std::mem::take(self.joined);
            joined.make_ascii_lowercase();
            self.emit_folded(&joined, start..last.end, true, false);
            *self.joined = joined;
        }
    }

    #[inline(always)]
    fn emit_plain(&mut self, word: &str, source: Range<usize>) {
        let word = if word.len() > MAX_WORD_BYTES { shortened(word) } else { word };
        (self.emit)(Token {
            word,
            unstemmed: None,
            accented: None,
            source,
            is_joined: false,
            continues_run: false,
        });
    }

    /// `stretch` has no ASCII capitals, and begins at `offset` in the text.
    #[inline(never)]
    fn add_stretch(&mut self, stretch: &str, offset: usize) {
        let rules = self.rules;
        let mut add = |word: Range<usize>, is_single: bool| {
            let source = offset + word.start..offset + word.end;
            let continues_run =
                is_single && self.last.as_ref().is_some_and(|last| last.1 && last.0.end == source.start);
            self.begin(source.clone(), is_single);
            self.emit_folded(&stretch[word], source, false, continues_run);
        };
        if stretch.is_ascii() { add(0..stretch.len(), false) } else { split_words(rules, stretch, add) }
    }

    /// `word` has no ASCII capitals.
    fn emit_folded(&mut self, word: &str, source: Range<usize>, is_joined: bool, continues_run: bool) {
        let spelled = if word.is_ascii() { Cow::from(word) } else { fold_spelling(word).into() };
        let written = self.rules.respell(strip_accents(&spelled));
        let (spelled, written) = (shortened(&spelled), shortened(&written));
        let mut word = written;
        let stem;
        if let Some(stemming) = &self.rules.stemming {
            self.stems.stem(stemming, spelled, self.stem);
            stem = self.rules.respell(self.stem.as_str().into());
            word = if stem.is_empty() { word } else { shortened(&stem) };
        }
        if !written.is_empty() {
            let (unstemmed, accented) =
                ((written != word).then_some(written), (spelled != written).then_some(spelled));
            (self.emit)(Token { word, unstemmed, accented, source, is_joined, continues_run });
        }
    }
}

/// Lower-cases ASCII in place and marks letters, digits, `symbols` and all that is not ASCII.
/// Returns whether every byte was ASCII.
#[inline(always)]
fn lower_and_mark<S: Simd>(simd: S, bytes: &mut [u8], symbols: &[char], marks: &mut Vec<u64>) -> bool {
    let mut seen = S::u8s::splat(simd, 0);
    for chunk in bytes.chunks_exact_mut(CHUNK_BYTES) {
        let mut chunk_marks = 0;
        for (index, lanes) in chunk.chunks_exact_mut(S::u8s::LEN).enumerate() {
            let original = S::u8s::from_slice(simd, lanes);
            let lower = original | 0x20;
            let is_letter = (lower - b'a').simd_lt(26);
            let mut in_word = is_letter | (original - b'0').simd_lt(10) | original.simd_ge(0x80);
            for &symbol in symbols.iter().take_while(|symbol| symbol.is_ascii()) {
                in_word |= original.simd_eq(symbol as u8);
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
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::text::{StemDictionary, TextOptions, typed_end};

    /// Joined words follow a `+`, and other forms a `/`.
    fn words_at(level: SimdLevel, options: TextOptions<'_>, text: &str) -> String {
        let mut words = Vec::new();
        Tokenizer::new(level).tokenize(&WordRules::new(options).unwrap(), text, |token| {
            assert!(text.get(token.source.clone()).is_some(), "offsets fall on characters");
            let forms: Vec<_> = [token.word].into_iter().chain(token.other_forms()).collect();
            words.push(format!("{}{}", if token.is_joined { "+" } else { "" }, forms.join("/")));
        });
        words.join(" ")
    }

    fn words(options: TextOptions<'_>, text: &str) -> String {
        words_at(SimdLevel::best(), options, text)
    }

    #[test]
    fn words_are_cut_and_folded() {
        let cases = [
            ("The T-Shirt, size_42!", "the t shirt +tshirt size 42 +size42"),
            ("red\u{a0}kite\tand\nowl\u{3000}x\u{200b}y", "red kite and owl x y"),
            ("Cafe\u{301} CAFÉ cafe", "cafe/café cafe/café cafe"),
            ("Große ILIK ılık Ærø Łódź", "grosse ilik ilik/ılık aero/ærø lodz/łódź"),
            ("Привет, ЁЖ! мой", "привет еж/ёж мой"),
            ("ΟΔΌΣ οδός", "οδοσ/οδόσ οδοσ/οδόσ"),
            ("ﬁne Ｗｉｄｅ soft\u{ad}ware it’s so", "fine wide software it s +its so"),
            ("京都の寺abc ｶﾞ", "京 都 の 寺 abc ガ"),
            ("हिन्दी 한국어", "हिन्दी 한국어"),
            ("مُحَمَّد", "محمد"),
            ("go👍🏽now ❤\u{fe0f} Acme™ © 🇳🇴🇸🇪", "go 👍 now ❤ acme 🇳🇴 🇸🇪"),
            ("\u{301} !!! \u{feff}", ""),
        ];
        for (text, expected) in cases {
            assert_eq!(words(TextOptions::default(), text), expected);
        }
    }

    #[test]
    fn symbols_join_and_separators_part() {
        let options =
            TextOptions { symbols: &['+', '#', '€', '-'], separators: &['-'], ..TextOptions::default() };
        assert_eq!(words(options, "C++, C# 5€ a-b.c"), "c++ c# 5€ a b c +bc");
    }

    #[test]
    fn stems_follow_the_locale_and_the_dictionary() {
        let stemmed = |locale| TextOptions { locale, stem: true, ..TextOptions::default() };
        assert_eq!(words(stemmed(""), "Running runs run"), "run/running run/runs run");
        assert_eq!(words(stemmed("de-AT"), "Häuser"), "haus/hauser/häuser");
        let dictionary = Some(Arc::new(StemDictionary::new([("Mice", "mouse")])));
        assert_eq!(words(TextOptions { dictionary, ..stemmed("") }, "mice mouses"), "mous/mice mous/mouses");
    }

    #[test]
    fn a_long_word_is_cut_between_characters() {
        assert_eq!(words(TextOptions::default(), &"я".repeat(200)), "я".repeat(127));
    }

    #[test]
    fn a_typed_length_maps_back_to_whole_characters() {
        for (word, typed, expected) in [
            ("Running", 4, "Runn"),
            ("Große", 4, "Groß"),
            ("e\u{301}te", 1, "e\u{301}"),
            ("T-Shirt", 3, "T-Sh"),
        ] {
            assert_eq!(&word[..typed_end(&WordRules::default(), word, typed)], expected);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn every_level_agrees(text in "([ -~]{0,70}|\\PC{0,3}){0,6}") {
            let levels = SimdLevel::supported().into_iter();
            let results: Vec<_> = levels.map(|level| words_at(level, TextOptions::default(), &text)).collect();
            prop_assert!(results.iter().all(|result| *result == results[0]), "{:?}", results);
        }

        #[test]
        fn ascii_words_are_runs_of_letters_and_digits(text in "[ -~]{0,200}") {
            let mut expected = Vec::new();
            for chunk in text.to_lowercase().split(' ') {
                let parts: Vec<_> = chunk.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty()).collect();
                expected.extend(parts.iter().map(|part| part.to_string()));
                expected.extend((parts.len() > 1 && parts.concat().len() <= 100).then(|| format!("+{}", parts.concat())));
            }
            prop_assert_eq!(words(TextOptions::default(), &text), expected.join(" "));
        }
    }
}

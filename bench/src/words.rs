//! Words, cut the way Shrike cuts them.
//!
//! This is a second implementation on purpose: counts that agree with it say something about
//! the server's tokeniser.

use std::ops::Range;

use unicode_normalization::char::{decompose_canonical, is_combining_mark};

/// The byte range of the first word at or after `from`: a maximal run of letters and digits.
pub fn next_word(text: &str, from: usize) -> Option<Range<usize>> {
    let start = from + text[from..].find(char::is_alphanumeric)?;
    let ends_word = |c: char| !c.is_alphanumeric() && (c.is_ascii() || !is_combining_mark(c));
    let end = text[start..].find(ends_word).map_or(text.len(), |length| start + length);
    Some(start..end)
}

/// The words of `text`, as they are written.
pub fn split(text: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(next_word(text, 0), |word| next_word(text, word.end)).map(|word| &text[word])
}

/// Replaces `folded` with `word` in lower case and without Latin accents.
pub fn fold_into(word: &str, folded: &mut String) {
    folded.clear();
    if word.is_ascii() {
        folded.push_str(word);
        folded.make_ascii_lowercase();
        return;
    }
    for letter in word.chars().flat_map(char::to_lowercase) {
        let mut base = None;
        decompose_canonical(letter, |part| base = base.or(Some(part)));
        match (letter, base) {
            // The two common letters whose case fold is not their lower case.
            ('ß', _) => folded.push_str("ss"),
            ('ς', _) => folded.push('σ'),
            (_, Some(base)) if base.is_ascii() => folded.push(base),
            _ if is_combining_mark(letter) && folded.ends_with(|c: char| c.is_ascii()) => {}
            _ => folded.push(letter),
        }
    }
}

/// The folded words of `text`.
pub fn folded(text: &str) -> Vec<String> {
    let fold = |word| {
        let mut folded = String::new();
        fold_into(word, &mut folded);
        folded
    };
    split(text).map(fold).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_punctuation_splits() {
        assert_eq!(folded(" io_uring's T-Shirt—5.0 "), ["io", "uring", "s", "t", "shirt", "5", "0"]);
        assert!(folded("... ").is_empty());
    }

    #[test]
    fn only_latin_letters_lose_their_accents() {
        assert_eq!(folded("CAFÉ cafe\u{301}s Straße Йод"), ["cafe", "cafes", "strasse", "йод"]);
    }
}

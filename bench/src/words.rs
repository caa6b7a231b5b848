//! Words, cut the way Shrike cuts them.
//!
//! This is a second implementation on purpose: counts that agree with it say something about
//! the server's tokeniser. It covers scripts that put spaces between words, and no others.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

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
    // Decomposing sets accents apart, and turns forms such as `ﬁ` and `²` into plain ones.
    let mut bare = String::with_capacity(word.len());
    for letter in word.nfkd().flat_map(char::to_lowercase) {
        match letter {
            'ß' => bare.push_str("ss"),
            'æ' => bare.push_str("ae"),
            'œ' => bare.push_str("oe"),
            'ø' => bare.push('o'),
            'ł' => bare.push('l'),
            'ς' => bare.push('σ'),
            _ if is_combining_mark(letter) && bare.ends_with(|c: char| c.is_ascii()) => {}
            _ => bare.push(letter),
        }
    }
    folded.extend(bare.nfc());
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
        assert_eq!(folded("CAFÉ cafe\u{301}s Straße Æon Йод"), ["cafe", "cafes", "strasse", "aeon", "йод"]);
    }
}

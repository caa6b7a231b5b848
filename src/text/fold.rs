//! Strengths of folding: letter case alone, a word's spelling, and its accents too.

use std::borrow::Cow;

use icu_casemap::CaseMapper;
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use icu_properties::props::{DefaultIgnorableCodePoint, EmojiModifier, Script};
use icu_properties::{CodePointMapData, CodePointSetData};

/// Folds letter case and nothing else, for whole values: `C++` stays apart from `C#`, and `Maße`
/// from `Masse`. Composed and decomposed accents are the same text, so they meet too.
pub fn fold_case(value: &str) -> Cow<'_, str> {
    if value.is_ascii() {
        let has_upper = value.bytes().any(|byte| byte.is_ascii_uppercase());
        return if has_upper { value.to_ascii_lowercase().into() } else { value.into() };
    }
    let composed = ComposingNormalizerBorrowed::new_nfc().normalize(value);
    let fold = |letter: char| {
        if letter.is_ascii() { letter.to_ascii_lowercase() } else { CaseMapper::new().simple_fold(letter) }
    };
    composed.chars().map(fold).collect::<String>().into()
}

/// A word as it is indexed, but not stemmed.
pub fn fold_word(word: &str) -> String {
    strip_accents(&fold_spelling(word)).into_owned()
}

/// A word as it is spelled: compatibility forms unified and case folded, but with its accents.
pub(super) fn fold_spelling(word: &str) -> String {
    if word.is_ascii() {
        return word.to_ascii_lowercase();
    }
    let decomposed = DecomposingNormalizerBorrowed::new_nfkd().normalize(word);
    // Case folding can undo the normal form, so it is applied on both sides.
    let caseless = CaseMapper::new().fold_string(&decomposed);
    ComposingNormalizerBorrowed::new_nfkc()
        .normalize_iter(caseless.chars().filter(|&letter| !is_silent(letter)))
        .collect()
}

/// Drops from a folded spelling the marks that writers of its script treat as optional.
pub fn strip_accents(spelled: &str) -> Cow<'_, str> {
    if spelled.is_ascii() {
        return spelled.into();
    }
    let mut bare = String::with_capacity(spelled.len());
    let mut accents_are_optional = false;
    for letter in DecomposingNormalizerBorrowed::new_nfd().normalize(spelled).chars() {
        match letter {
            '\u{300}'..='\u{36f}' if accents_are_optional => {}
            '\u{300}'..='\u{36f}' => bare.push(letter),
            _ => {
                // In Cyrillic a mark makes another letter (и, й), except on е.
                let script = CodePointMapData::<Script>::new().get(letter);
                accents_are_optional =
                    matches!(script, Script::Latin | Script::Greek | Script::Common) || letter == 'е';
                match plain_latin(letter) {
                    Some(plain) => bare.push_str(plain),
                    None => bare.push(letter),
                }
            }
        }
    }
    ComposingNormalizerBorrowed::new_nfc().normalize(&bare).into_owned().into()
}

/// Characters that change how a word looks or sounds, but not which word it is.
pub(super) fn is_silent(letter: char) -> bool {
    match letter {
        '\0'..='\x7f' => letter == ' ',
        // Hebrew points, then Arabic vowel marks and the stretching stroke.
        '\u{591}'..='\u{5bd}' | '\u{5bf}' | '\u{5c1}' | '\u{5c2}' | '\u{5c7}' => true,
        '\u{64b}'..='\u{652}' | '\u{670}' | '\u{640}' => true,
        _ => {
            CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(letter)
                || CodePointSetData::new::<EmojiModifier>().contains(letter)
        }
    }
}

/// Latin letters that Unicode does not decompose, as people type them without the key.
fn plain_latin(letter: char) -> Option<&'static str> {
    Some(match letter {
        'æ' => "ae",
        'œ' => "oe",
        'ø' => "o",
        'đ' | 'ð' => "d",
        'ħ' => "h",
        'ı' => "i",
        'ł' => "l",
        'ŧ' => "t",
        'þ' => "th",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_values_lose_only_their_case() {
        assert_eq!(fold_case("ÉCOLE C++"), "école c++");
        assert_eq!(fold_case("E\u{301}cole"), fold_case("école"));
        assert_eq!(fold_case("ΟΔΟΣ"), fold_case("οδος"));
        assert_ne!(fold_case("Maße"), fold_case("Masse"));
        assert_ne!(fold_case("école"), fold_case("ecole"));
    }
}

//! The tokeniser's slow path: stretches of text that hold more than ASCII.

use std::ops::Range;

use icu_properties::props::{
    EmojiPresentation, ExtendedPictographic, GeneralCategory, GeneralCategoryGroup, GraphemeExtend, Script,
};
use icu_properties::{CodePointMapData, CodePointSetData};
use icu_segmenter::{GraphemeClusterSegmenter, WordSegmenter};

use super::fold::{fold_word, is_silent};
use super::rules::WordRules;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    /// Joins its neighbours in a word.
    Letter,
    /// A word by itself: an emoji, or a character of a script that is written without spaces.
    Single,
    /// Belongs to the character before it.
    Attachment,
    Separator,
}

fn classify(character: char) -> Class {
    if character.is_ascii() {
        return if character.is_ascii_alphanumeric() { Class::Letter } else { Class::Separator };
    }
    if character == '\u{200b}' {
        return Class::Separator;
    }
    let category = CodePointMapData::<GeneralCategory>::new().get(character);
    if GeneralCategoryGroup::Mark.contains(category)
        || CodePointSetData::new::<GraphemeExtend>().contains(character)
        || is_silent(character)
    {
        Class::Attachment
    } else if GeneralCategoryGroup::Letter.contains(category)
        || GeneralCategoryGroup::Number.contains(category)
    {
        if is_unspaced(character) { Class::Single } else { Class::Letter }
    } else if is_emoji(character) {
        Class::Single
    } else {
        Class::Separator
    }
}

/// Whether it is of a script that is written without spaces.
pub fn is_unspaced(character: char) -> bool {
    // The two long-vowel marks serve both kana, so Unicode gives them no script.
    matches!(character, 'ー' | 'ｰ')
        || matches!(
            CodePointMapData::<Script>::new().get(character),
            Script::Han
                | Script::Hiragana
                | Script::Katakana
                | Script::Thai
                | Script::Lao
                | Script::Khmer
                | Script::Myanmar
        )
}

fn is_emoji(character: char) -> bool {
    // The pictographs below U+2600 (©, ™, arrows) are mostly used as punctuation.
    CodePointSetData::new::<EmojiPresentation>().contains(character)
        || (character >= '\u{2600}' && CodePointSetData::new::<ExtendedPictographic>().contains(character))
}

/// What a reader sees as single characters, each with its class.
fn graphemes(rules: &WordRules, text: &str) -> impl Iterator<Item = (Range<usize>, Class)> {
    GraphemeClusterSegmenter::new().segment_str(text).skip(1).scan(0, move |start, end| {
        let first = text[*start..].chars().next()?;
        Some((
            std::mem::replace(start, end)..end,
            if rules.indexes(first) { Class::Letter } else { classify(first) },
        ))
    })
}

/// Calls `emit` with the bytes of each word in `stretch`, and whether it is a single.
pub(super) fn split_words(rules: &WordRules, stretch: &str, mut emit: impl FnMut(Range<usize>, bool)) {
    let mut open: Option<(usize, Class)> = None;
    for (Range { start: at, .. }, class) in graphemes(rules, stretch) {
        if class == Class::Attachment
            || (class == Class::Letter && open.is_some_and(|(_, open)| open == Class::Letter))
        {
            continue;
        }
        if let Some((start, class)) =
            std::mem::replace(&mut open, (class != Class::Separator).then_some((at, class)))
        {
            emit(start..at, class == Class::Single);
        }
    }
    if let Some((start, class)) = open {
        emit(start..stretch.len(), class == Class::Single);
    }
}

/// Where in `word`, as it was written, the first `typed` characters of its folded form end.
pub fn typed_end(rules: &WordRules, word: &str, typed: usize) -> usize {
    if word.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return typed.min(word.len());
    }
    let mut folded = 0;
    let mut letters = graphemes(rules, word).filter(|(_, class)| *class != Class::Separator);
    let last = letters.find(|(bytes, _)| {
        folded += rules.respell(fold_word(&word[bytes.clone()]).into()).chars().count();
        folded >= typed
    });
    last.map_or(word.len(), |(bytes, _)| bytes.end)
}

/// Where a dictionary says that the words of `text` begin, in scripts that have no spaces.
pub fn word_starts(text: &str) -> Vec<usize> {
    WordSegmenter::new_dictionary(Default::default()).segment_str(text).collect()
}

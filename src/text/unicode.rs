//! The tokeniser's slow path: stretches of text that hold more than ASCII.

use std::ops::Range;

use icu_properties::props::{
    EmojiPresentation, ExtendedPictographic, GeneralCategory, GeneralCategoryGroup, GraphemeExtend, Script,
};
use icu_properties::{CodePointMapData, CodePointSetData};

use super::fold::is_silent;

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

/// Every ASCII character that reaches this path is part of a word: the fast path cut at the others.
fn classify(character: char) -> Class {
    if character.is_ascii() {
        return Class::Letter;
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

fn is_unspaced(character: char) -> bool {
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

/// Calls `emit` with the bytes of each word in `stretch`, and whether it goes on a run of singles.
pub(super) fn split_words(stretch: &str, mut emit: impl FnMut(Range<usize>, bool)) {
    // The open word's start, class and `continues_run`.
    let mut open: Option<(usize, Class, bool)> = None;
    for (at, character) in stretch.char_indices() {
        let class = classify(character);
        let previous = open.map(|(_, class, _)| class);
        if class == Class::Attachment || (class == Class::Letter && previous == Some(Class::Letter)) {
            continue;
        }
        if let Some((start, _, continues_run)) = open.take() {
            emit(start..at, continues_run);
        }
        if class != Class::Separator {
            open = Some((at, class, class == Class::Single && previous == Some(Class::Single)));
        }
    }
    if let Some((start, _, continues_run)) = open {
        emit(start..stretch.len(), continues_run);
    }
}

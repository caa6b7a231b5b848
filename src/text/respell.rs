//! The second way in which a locale's words are written: Simplified Chinese, or Latin letters.

use std::borrow::Cow;

use icu_properties::CodePointMapData;
use icu_properties::props::Script;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Respelling {
    Simplified,
    Latin,
}

impl Respelling {
    pub fn of(language: &str) -> Option<Self> {
        match language.to_ascii_lowercase().as_str() {
            "zh" => Some(Self::Simplified),
            "be" | "bg" | "el" | "kk" | "mk" | "ru" | "sr" | "uk" => Some(Self::Latin),
            _ => None,
        }
    }

    /// `word` is folded. It is kept if nothing would be left of it.
    pub fn apply(self, word: Cow<'_, str>) -> Cow<'_, str> {
        let respelled = match self {
            _ if word.is_ascii() => return word,
            Self::Simplified => hanconv::t2s(&word),
            Self::Latin => word.chars().fold(String::new(), |mut latin, letter| {
                match CodePointMapData::<Script>::new().get(letter) {
                    Script::Cyrillic | Script::Greek => latin
                        .extend(any_ascii::any_ascii_char(letter).chars().filter(char::is_ascii_lowercase)),
                    _ => latin.push(letter),
                }
                latin
            }),
        };
        if respelled.is_empty() { word } else { respelled.into() }
    }
}

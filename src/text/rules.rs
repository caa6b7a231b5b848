//! How one field's text becomes words.

use std::borrow::Cow;
use std::sync::Arc;

use frostem::Algorithm;

use super::respell::Respelling;
use super::stem::{StemDictionary, Stemming};

/// A field's text options, as its schema gives them.
#[derive(Clone, Debug, Default)]
pub struct TextOptions<'a> {
    /// `symbols_to_index`.
    pub symbols: &'a [char],
    /// `token_separators`. One that is also among `symbols` separates.
    pub separators: &'a [char],
    /// A language tag such as `de` or `pt-BR`, or empty. It chooses the stemmer and any second spelling.
    pub locale: &'a str,
    /// Whether words are reduced to their stems.
    pub stem: bool,
    /// Roots that take precedence over the stemmer's. It implies `stem`.
    pub dictionary: Option<Arc<StemDictionary>>,
}

/// Why text options cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum RulesError {
    #[error("`token_separators` cannot hold the letter or digit `{0}`")]
    Separator(char),
    #[error("`symbols_to_index` cannot hold white space or a control character")]
    Symbol,
    #[error("`{0}` is not a locale; use a language code such as `en` or `de`")]
    Locale(String),
    #[error("there is no stemmer for the locale `{0}`; use `stem_dictionary`")]
    NoStemmer(String),
}

/// Punctuation is of three kinds. *Symbols* are part of words. *Separators* act as spaces. Any other
/// splits a word too, but the parts are also indexed joined.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WordRules {
    pub(super) symbols: Vec<char>,
    separators: Vec<char>,
    pub(super) stemming: Option<Stemming>,
    respelling: Option<Respelling>,
    /// Empty for English, which is the default.
    language: Box<str>,
}

fn language_of(locale: &str) -> Result<&str, RulesError> {
    match locale.split(['-', '_']).next().unwrap_or_default() {
        "" => Ok("en"),
        "nb" | "nn" => Ok("no"),
        code if matches!(code.len(), 2 | 3) && code.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
            Ok(code)
        }
        _ => Err(RulesError::Locale(locale.to_owned())),
    }
}

impl WordRules {
    /// Checks a field's options.
    pub fn new(options: TextOptions<'_>) -> Result<Self, RulesError> {
        if let Some(&letter) = options.separators.iter().find(|separator| separator.is_alphanumeric()) {
            return Err(RulesError::Separator(letter));
        }
        if options.symbols.iter().any(|symbol| symbol.is_whitespace() || symbol.is_control()) {
            return Err(RulesError::Symbol);
        }
        let language = language_of(options.locale)?;
        let stemming = match (Algorithm::from_name(language).ok(), options.dictionary) {
            (_, None) if !options.stem => None,
            (None, None) => return Err(RulesError::NoStemmer(options.locale.to_owned())),
            (algorithm, dictionary) => Some(Stemming { algorithm, dictionary }),
        };
        let sorted = |mut characters: Vec<char>| {
            characters.sort_unstable();
            characters.dedup();
            characters
        };
        let symbols = options.symbols.iter().filter(|symbol| !options.separators.contains(symbol));
        Ok(Self {
            symbols: sorted(symbols.copied().collect()),
            separators: sorted(options.separators.to_vec()),
            stemming,
            respelling: Respelling::of(language),
            language: if language == "en" { "" } else { language }.into(),
        })
    }

    /// Whether `locale` names their language.
    pub fn is_for(&self, locale: &str) -> bool {
        let own = if self.language.is_empty() { "en" } else { &self.language };
        language_of(locale).is_ok_and(|language| language.eq_ignore_ascii_case(own))
    }

    /// A folded word without accents, as the locale indexes it.
    #[inline]
    pub(super) fn respell<'w>(&self, word: Cow<'w, str>) -> Cow<'w, str> {
        match self.respelling {
            Some(respelling) => respelling.apply(word),
            None => word,
        }
    }

    /// Whether words are reduced to their stems.
    pub fn stems(&self) -> bool {
        self.stemming.is_some()
    }

    /// Whether `symbol` is part of words.
    pub fn indexes(&self, symbol: char) -> bool {
        self.symbols.contains(&symbol)
    }

    /// Whether two words with only `gap` between them are also indexed as one.
    #[inline]
    pub(super) fn joins_across(&self, gap: &str) -> bool {
        let separates =
            |c: char| c.is_whitespace() || c.is_control() || c == '\u{200b}' || self.separators.contains(&c);
        !gap.chars().any(separates)
    }
}

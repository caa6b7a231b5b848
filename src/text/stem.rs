//! Reduces a word to its stem, by dictionary and by Snowball's rules.

use std::sync::Arc;

use foldhash::HashMap;
use frostem::{Algorithm, Stemmer};

use super::fold::{fold_spelling, strip_accents};

/// At this many words, a language's cache starts afresh.
const MAX_CACHED_WORDS: usize = 50_000;

/// Words and their roots, such as `mice` and `mouse`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct StemDictionary {
    roots: HashMap<String, String>,
}

impl StemDictionary {
    /// From pairs of a word and its root. Of two for one word, the later stands.
    pub fn new<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self {
            roots: pairs.into_iter().map(|(word, root)| (fold_spelling(word), fold_spelling(root))).collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Stemming {
    pub algorithm: Option<Algorithm>,
    pub dictionary: Option<Arc<StemDictionary>>,
}

/// Snowball takes ten times as long as the rest of indexing a word, and most words come again.
#[derive(Debug, Default)]
pub(super) struct StemCache {
    languages: Vec<(Algorithm, Stems)>,
}

type Stems = HashMap<Box<str>, Box<str>>;

impl StemCache {
    /// Writes the folded stem of a word that still has its accents, as stemmers need them.
    pub fn stem(&mut self, stemming: &Stemming, spelled: &str, stem: &mut String) {
        stem.clear();
        // A root is stemmed too, so that it meets the regular forms of the same word.
        let word = stemming
            .dictionary
            .as_ref()
            .and_then(|known| known.roots.get(spelled))
            .map_or(spelled, String::as_str);
        let Some(algorithm) = stemming.algorithm else { return stem.push_str(&strip_accents(word)) };
        let at = self.languages.iter().position(|(own, _)| *own == algorithm).unwrap_or(self.languages.len());
        if at == self.languages.len() {
            self.languages.push((algorithm, HashMap::default()));
        }
        let cache = &mut self.languages[at].1;
        if let Some(known) = cache.get(word) {
            return stem.push_str(known);
        }
        if cache.len() >= MAX_CACHED_WORDS {
            cache.clear();
        }
        stem.push_str(&strip_accents(&Stemmer::new(algorithm).stem(word)));
        cache.insert(word.into(), stem.as_str().into());
    }
}

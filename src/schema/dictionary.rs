//! Stemming dictionaries as their owner gave them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::definition::{SchemaError, check_name};
use crate::text::StemDictionary;

/// The largest dictionary, as JSON.
pub const MAX_DICTIONARY_BYTES: usize = 32 << 20;

/// Every dictionary, by its id.
pub type Dictionaries = BTreeMap<String, Arc<Dictionary>>;

#[derive(Serialize, Deserialize)]
struct Pair {
    word: String,
    root: String,
}

/// Words and their roots.
#[derive(Debug)]
pub struct Dictionary {
    json: Bytes,
    roots: Arc<StemDictionary>,
}

impl Dictionary {
    /// Reads back what [`Self::json`] gave.
    pub fn from_json(json: Bytes) -> Result<Self, serde_json::Error> {
        Ok(Self::new(&serde_json::from_slice::<Vec<Pair>>(&json)?, json))
    }

    fn new(pairs: &[Pair], json: Bytes) -> Self {
        Self {
            json,
            roots: Arc::new(StemDictionary::new(pairs.iter().map(|pair| (&*pair.word, &*pair.root)))),
        }
    }

    /// The dictionary `id` with the pairs of some JSON Lines added, and those lines, tidied.
    pub fn import(id: &str, earlier: Option<&Self>, lines: &[u8]) -> Result<(Self, Bytes), SchemaError> {
        check_name(id, "A stemming dictionary's `id`")?;
        let earlier = earlier.and_then(|earlier| serde_json::from_slice::<Vec<Pair>>(&earlier.json).ok());
        let mut roots: IndexMap<_, _> =
            earlier.into_iter().flatten().map(|pair| (pair.word, pair.root)).collect();
        let lines = lines.strip_prefix("\u{feff}".as_bytes()).unwrap_or(lines).split(|&byte| byte == b'\n');
        let mut echoed = Vec::new();
        for (line, text) in (1..).zip(lines.map(<[u8]>::trim_ascii)).filter(|(_, text)| !text.is_empty()) {
            let refuse = |problem: String| SchemaError::DictionaryLine { line, problem };
            let Pair { word, root } =
                serde_json::from_slice(text).map_err(|error| refuse(error.to_string()))?;
            if word.trim().is_empty() || root.trim().is_empty() {
                return Err(refuse("neither may be blank".to_owned()));
            }
            roots.insert(word, root);
            echoed.push(text);
        }
        if echoed.is_empty() {
            return Err(SchemaError::DictionaryLine { line: 1, problem: "the body is empty".to_owned() });
        }
        let pairs: Vec<_> = roots.into_iter().map(|(word, root)| Pair { word, root }).collect();
        let json = serde_json::to_vec(&pairs).expect("strings serialise into a vector");
        if json.len() > MAX_DICTIONARY_BYTES {
            return Err(SchemaError::DictionaryTooLarge);
        }
        Ok((Self::new(&pairs, json.into()), echoed.join(&b'\n').into()))
    }

    /// An array of `{word, root}`, as it is stored and shown.
    pub fn json(&self) -> &Bytes {
        &self.json
    }

    pub(super) fn roots(&self) -> Arc<StemDictionary> {
        self.roots.clone()
    }
}

//! The keys that are made through the API.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::action::is_known;
use super::startup::{ApiKey, InvalidKey};
use crate::query::NamePatterns;

/// The last second of the year 4020, which is how Typesense says "never".
const NEVER: u64 = 64_723_363_199;
const MAX_PATTERNS: usize = 1000;
const MAX_TEXT_BYTES: usize = 1024;
pub(super) const PREFIX_BYTES: usize = 4;
pub(super) const SEARCH: &str = "documents:search";

/// Every key, by [`shelf_name`].
pub type Keys = BTreeMap<Arc<str>, Arc<Key>>;

/// Why a key cannot be made.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum KeyError {
    #[error("`actions` and `collections` must each have 1 to {MAX_PATTERNS} entries; `*` stands for all.")]
    Count,
    #[error("A key's texts can each have at most {MAX_TEXT_BYTES} bytes.")]
    TooLong,
    #[error(
        "`{0}` is not an action. Write `resource:verb`, `resource:*` or `*`, as in `documents:search` or \
         `collections:list`."
    )]
    Action(String),
    #[error("`collections` takes `*`, names and regular expressions such as `shop_.*`: {0}")]
    Pattern(#[from] regex::Error),
    #[error("`value` must be one or more visible ASCII characters.")]
    Value(#[from] InvalidKey),
}

/// What a key allows. It is the body of `POST /keys`, and what replies show.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyDefinition {
    description: String,
    pub(super) actions: Vec<String>,
    /// Names and patterns.
    pub collections: Vec<String>,
    #[serde(default = "never")]
    pub(super) expires_at: u64,
    #[serde(default)]
    autodelete: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) max_requests_per_minute: Option<NonZeroU32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) max_requests_per_minute_per_address: Option<NonZeroU32>,
}

fn never() -> u64 {
    NEVER
}

/// A key as it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Key {
    /// Its number, from 0. None is used twice.
    pub id: u64,
    /// What it allows.
    pub definition: KeyDefinition,
    /// The first characters of its text.
    pub value_prefix: String,
    /// Its text, kept only if it may be a parent, since scoped keys are signed with it.
    pub(super) secret: Option<String>,
}

pub(super) type Digest = [u8; 32];

pub(super) fn digest_of(text: &[u8]) -> Digest {
    digest(&SHA256, text).as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What the names of all keys with this prefix begin with.
pub(super) fn family(text: &[u8]) -> String {
    hex(&digest_of(&text[..text.len().min(PREFIX_BYTES)])[..4])
}

/// Digests alone, so that neither the stored name nor the time to find it tells anything of the text.
pub(super) fn shelf_name(text: &[u8]) -> String {
    family(text) + &hex(&digest_of(text))
}

impl Key {
    /// The same key with this id.
    pub fn numbered(self, id: u64) -> Self {
        Self { id, ..self }
    }
}

impl KeyDefinition {
    /// The key with this text, which has no id yet, and the name to keep it under.
    /// `served` are the actions that the routes ask for.
    pub fn into_key(self, text: &str, served: &[&str]) -> Result<(String, Key), KeyError> {
        ApiKey::new(text)?;
        if [&self.actions, &self.collections].iter().any(|list| !(1..=MAX_PATTERNS).contains(&list.len())) {
            return Err(KeyError::Count);
        }
        let texts = self.actions.iter().chain(&self.collections).chain([&self.description]);
        if texts.map(String::as_str).chain([text]).any(|text| text.len() > MAX_TEXT_BYTES) {
            return Err(KeyError::TooLong);
        }
        if let Some(other) = self.actions.iter().find(|action| !is_known(action, served)) {
            return Err(KeyError::Action(other.clone()));
        }
        NamePatterns::new(&self.collections)?;
        let secret = (self.actions == [SEARCH]).then(|| text.to_owned());
        let value_prefix = text[..text.len().min(PREFIX_BYTES)].to_owned();
        Ok((shelf_name(text.as_bytes()), Key { id: 0, definition: self, value_prefix, secret }))
    }

    /// Whether it has expired and asked to be deleted then.
    pub fn is_due_for_deletion(&self, now: u64) -> bool {
        self.autodelete && now > self.expires_at
    }
}

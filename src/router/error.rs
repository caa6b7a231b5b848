//! Why the router could not serve a request.

use super::registry::Shelved;
use crate::backup::BackupError;
use crate::query::QueryError;
use crate::runtime::Deadline;
use crate::schema::SchemaError;
use crate::shard::{ShardError, WriteError};

/// Each message names the cause.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum RouterError {
    #[error("Could not find a collection named `{0}`.")]
    NoCollection(String),
    #[error("A collection named `{0}` already exists.")]
    CollectionExists(String),
    #[error("`filter_by` is empty. To delete every document, pass `truncate=true`.")]
    EmptyFilter,
    #[error("An update by filter needs a `filter_by`. To update every document, pass `id:*`.")]
    NoUpdateFilter,
    #[error(
        "The schema was not changed, since the document with id `{id}` does not fit the new one. {problem}"
    )]
    Misfit { id: Box<str>, problem: String },
    #[error("Could not find a stemming dictionary named `{0}`.")]
    NoDictionary(String),
    #[error(
        "Stemming dictionary `{id}` cannot change while collection `{collection}` uses it. Import it under \
         a new id, and change the field to that."
    )]
    DictionaryInUse { id: String, collection: String },
    #[error("Could not find {kind} `{name}`.")]
    NoEntry { kind: String, name: String },
    #[error("{0}")]
    Taken(&'static str),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Schema(#[from] SchemaError),
    #[error(transparent)]
    Write(#[from] Box<WriteError>),
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error(transparent)]
    Shard(#[from] ShardError),
    #[error("No snapshot was saved: {0}.")]
    Backup(#[from] BackupError),
    /// For what would be wrong if it were partial.
    #[error(
        "Time ran out in a join, a rule's test or a suggestion, which cannot be answered in part. Narrow \
         the request, or raise `search_cutoff_ms`."
    )]
    TimedOut,
    /// A task panicked, or a reply was not of the kind asked for.
    #[error("Internal error: a core failed to answer. The server's log has the cause.")]
    NoAnswer,
}

impl RouterError {
    /// Fails once `deadline` has passed.
    pub(super) fn unless_late(deadline: &Deadline) -> Result<(), Self> {
        if deadline.has_passed() { Err(Self::TimedOut) } else { Ok(()) }
    }

    /// The registry has nothing of this kind under this name.
    pub fn no_entry(kind: &str, name: &str) -> Self {
        Self::NoEntry { kind: format!("the {kind}"), name: name.to_owned() }
    }

    /// The same for a set of synonyms or curations.
    pub fn no_set<T: Shelved>(name: &str) -> Self {
        Self::no_entry(&format!("{} set", T::KIND), name)
    }
}

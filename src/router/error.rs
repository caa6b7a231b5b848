//! Why the router could not serve a request.

use crate::query::QueryError;
use crate::shard::ShardError;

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
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error(transparent)]
    Shard(#[from] ShardError),
    /// A task panicked, or a reply was not of the kind asked for.
    #[error("Internal error: a core failed to answer. The server's log has the cause.")]
    NoAnswer,
}

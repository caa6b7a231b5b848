//! The status that each failure gets. Clients retry any 5xx, so bad input must never have one.

use std::time::Duration;

use crate::access::Denied;
use crate::http::{BodyError, StatusCode};
use crate::query::QueryError;
use crate::router::{BackupError, RouterError, ShardError, StoreError, WriteError};
use crate::schema::{DocumentError, SchemaError};

#[derive(Debug)]
pub(super) struct ApiError {
    pub status: StatusCode,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), retry_after: None }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn over_limit(message: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    /// For what we know of and do not do. It is refused, since ignoring it would mislead.
    pub fn unsupported(what: impl ToString) -> Self {
        QueryError::Unsupported(what.to_string()).into()
    }
}

impl From<Denied> for ApiError {
    fn from(error: Denied) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, error)
    }
}

impl From<QueryError> for ApiError {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::FieldNotFound { .. } => Self::new(StatusCode::NOT_FOUND, error),
            QueryError::Uncovered(_) => Self::new(StatusCode::UNAUTHORIZED, error),
            QueryError::TooDeep { .. } => Self::over_limit(error),
            _ => Self::bad_request(error),
        }
    }
}

impl From<ShardError> for ApiError {
    fn from(error: ShardError) -> Self {
        match error {
            ShardError::Dropped => Self::new(StatusCode::NOT_FOUND, error),
            ShardError::SchemaChanged
            | ShardError::Storage(_)
            | ShardError::Memory(_)
            | ShardError::Rebuilding(_)
            | ShardError::Unloadable
            | ShardError::Stopping => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
        }
    }
}

impl From<RouterError> for ApiError {
    fn from(error: RouterError) -> Self {
        match error {
            RouterError::NoCollection(_) | RouterError::NoEntry { .. } | RouterError::NoDictionary(_) => {
                Self::new(StatusCode::NOT_FOUND, error)
            }
            RouterError::CollectionExists(_)
            | RouterError::Taken(_)
            | RouterError::DictionaryInUse { .. } => Self::new(StatusCode::CONFLICT, error),
            RouterError::Refused(_)
            | RouterError::EmptyFilter
            | RouterError::NoUpdateFilter
            | RouterError::Misfit { .. } => Self::bad_request(error),
            RouterError::Schema(error) => error.into(),
            RouterError::Write(error) => error.into(),
            RouterError::Query(error) => error.into(),
            RouterError::Shard(error) => error.into(),
            RouterError::Backup(BackupError::NoRoot | BackupError::OutsideRoot { .. }) => {
                Self::bad_request(error)
            }
            RouterError::Backup(BackupError::NotEmpty(_) | BackupError::Store(StoreError::CutUnderWay)) => {
                Self::new(StatusCode::CONFLICT, error)
            }
            RouterError::Backup(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            RouterError::TimedOut => Self::new(StatusCode::REQUEST_TIMEOUT, error),
            RouterError::NoAnswer => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }
}

impl From<Box<WriteError>> for ApiError {
    fn from(error: Box<WriteError>) -> Self {
        match *error {
            WriteError::Exists(_) => Self::new(StatusCode::CONFLICT, error),
            WriteError::NotFound(_) => Self::new(StatusCode::NOT_FOUND, error),
            WriteError::Invalid(DocumentError::TooLarge) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, error),
            WriteError::Invalid(DocumentError::NewFields(_)) => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
            }
            WriteError::Invalid(_) | WriteError::Refused(_) => Self::bad_request(error),
            WriteError::Shard(error) => error.into(),
        }
    }
}

impl From<SchemaError> for ApiError {
    fn from(error: SchemaError) -> Self {
        match error {
            SchemaError::NoDictionary(_) => Self::new(StatusCode::NOT_FOUND, error),
            SchemaError::DictionaryTooLarge => Self::new(StatusCode::PAYLOAD_TOO_LARGE, error),
            _ => Self::bad_request(error),
        }
    }
}

impl From<BodyError> for ApiError {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::TooLarge(_) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, error),
            BodyError::NoRoom(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            BodyError::Broken(_) | BodyError::Stalled | BodyError::Corrupt { .. } => Self::bad_request(error),
        }
    }
}

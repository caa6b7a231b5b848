//! Why a command failed, and the exit code that says so.

use std::io;
use std::path::Path;

use crate::backup::BackupError;
use crate::client::ClientError;

/// Shown under `--help`. Code 2 is also clap's.
pub(super) const EXIT_CODES: &str = "Exit codes:
  0  Done
  1  The server refused the request, or a file cannot be read or written
  2  The command line is wrong
  3  Some documents or items were refused; the others were written
  4  The server cannot be reached, or is not ready
  5  The key is missing, or may not do this
  6  What was named does not exist";

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Client(#[from] ClientError),
    /// `place` is a file's name, perhaps with a line.
    #[error("{place}: {problem}")]
    File { place: String, problem: String },
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Partial(String),
    #[error("{0}")]
    NoKey(String),
    #[error(transparent)]
    Backup(#[from] BackupError),
    #[error("some data is damaged, and cannot be rebuilt; restore a snapshot")]
    Damaged,
}

impl Failure {
    pub fn file(place: impl ToString, problem: impl ToString) -> Self {
        Self::File { place: place.to_string(), problem: problem.to_string() }
    }

    pub fn path(path: &Path, problem: impl ToString) -> Self {
        Self::file(path.display(), problem)
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Usage(_)
            | Self::Client(ClientError::Url(_) | ClientError::Key | ClientError::EmptyName) => 2,
            Self::Partial(_) => 3,
            Self::Client(ClientError::Connection { .. }) => 4,
            Self::NoKey(_) => 5,
            Self::Client(error) => match error.status() {
                Some(502..=504) => 4,
                Some(401 | 403) => 5,
                Some(404) => 6,
                _ => 1,
            },
            Self::File { .. } | Self::Output(_) | Self::Backup(_) | Self::Damaged => 1,
        }
    }

    /// Whether any other request to the same server would fail too.
    pub fn stops_everything(&self) -> bool {
        matches!(self.exit_code(), 4 | 5)
    }

    /// Whether the reader of the output has had enough, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe)
    }
}

/// None if the server has no such thing.
pub(super) fn if_present<T>(result: Result<T, ClientError>) -> Result<Option<T>, ClientError> {
    match result {
        Err(error) if error.status() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

//! Why a call failed.

/// The server's answer to a request, or to a document, that it would not take.
#[derive(Clone, Debug, serde::Deserialize, thiserror::Error)]
#[error("{message} ({status})")]
pub struct Refusal {
    /// An HTTP status.
    #[serde(rename = "code")]
    pub status: u16,
    /// The cause.
    #[serde(rename = "error")]
    pub message: String,
}

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ClientError {
    #[error("`{0}` is not a URL such as http://127.0.0.1:8108")]
    Url(String),
    #[error("an API key can hold only visible characters")]
    Key,
    #[error("the certificate authorities hold no certificate in PEM")]
    Authorities,
    #[error("a name cannot be empty")]
    EmptyName,
    #[error("the request cannot be made: {0}")]
    Request(String),
    #[error("the document cannot be sent: {0}")]
    Document(String),
    #[error("no answer from {url}: {cause}")]
    Connection {
        url: String,
        cause: String,
        /// If so, the server may have acted on the request.
        was_sent: bool,
    },
    #[error("{url} gave an unexpected reply: {problem}")]
    Reply { url: String, problem: String },
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the producer has stopped, as its callback panicked")]
    Stopped,
}

impl From<ureq::http::Error> for ClientError {
    fn from(error: ureq::http::Error) -> Self {
        Self::Request(error.to_string())
    }
}

impl ClientError {
    /// The HTTP status, if the server gave one.
    pub fn status(&self) -> Option<u16> {
        if let Self::Refused(refusal) = self { Some(refusal.status) } else { None }
    }

    /// Whether the server may have acted on the request all the same. A 502 or 504 is a proxy's.
    pub(super) fn may_have_acted(&self) -> bool {
        matches!(self, Self::Connection { was_sent: true, .. }) || matches!(self.status(), Some(502 | 504))
    }

    /// Whether the same request could succeed later.
    pub(super) fn may_pass(&self) -> bool {
        matches!(self, Self::Connection { .. }) || matches!(self.status(), Some(408 | 429 | 502..=504))
    }
}

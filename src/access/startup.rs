//! Who may call the server.

use std::fmt;

use subtle::ConstantTimeEq;

const GENERATED_KEY_BYTES: usize = 24;

/// The start-up key, which may do anything. It is never logged or shown.
#[derive(Clone)]
pub struct ApiKey(Box<[u8]>);

/// A key was empty, or could not travel in a header.
#[derive(Debug, thiserror::Error)]
#[error("the API key must be one or more visible ASCII characters; choose another with --api-key")]
pub struct InvalidKey;

impl ApiKey {
    /// A key with this text.
    pub fn new(text: &str) -> Result<Self, InvalidKey> {
        let is_valid =
            !text.is_empty() && text.trim() == text && text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        is_valid.then(|| Self(text.as_bytes().into())).ok_or(InvalidKey)
    }

    /// The text of a new random key.
    pub fn generate() -> String {
        let mut bytes = [0; GENERATED_KEY_BYTES];
        getrandom::fill(&mut bytes).expect("Linux has a source of random bytes");
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Whether `offered` is this key. The time taken tells nothing of its content.
    pub fn accepts(&self, offered: &[u8]) -> bool {
        self.0.ct_eq(offered).into()
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("ApiKey(..)")
    }
}

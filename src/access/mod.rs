//! Who may call the server, what they may do, and how often.
//!
//! A key's text is never logged, and is compared only in constant time or by its SHA-256 digest.

mod action;
mod gate;
mod grant;
mod key;
mod rate;
mod scoped;
mod startup;

pub use gate::Gate;
pub use grant::{Denied, Grant, MAX_PARAMETERS};
pub use key::{Key, KeyDefinition, KeyError, Keys};
pub use rate::{Bucket, Buckets};
pub use scoped::parameter_pairs;
pub use startup::{ApiKey, InvalidKey};

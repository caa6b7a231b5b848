//! The log of slow requests and slow searches.

use std::time::Duration;

use super::call::Call;
use super::params::Params;
use super::{ROUTES, Route};

/// A longer path or value is cut, so that a line of the log stays short.
const MAX_VALUE_BYTES: usize = 1024;
const MAX_PARAMETERS: usize = 64;

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_VALUE_BYTES)]
}

/// As a query string that would repeat the request, less whatever may hold a key.
fn describe(params: &Params<'_>) -> String {
    let is_secret = |name: &str| {
        let name = name.to_ascii_lowercase();
        name.contains("key") || name == "authorization"
    };
    let mut text = form_urlencoded::Serializer::new(String::new());
    for (name, value) in params.iter().filter(|(name, _)| !is_secret(name)).take(MAX_PARAMETERS) {
        text.append_pair(cut(name), cut(value));
    }
    text.finish()
}

fn millis(elapsed: Duration) -> f64 {
    elapsed.as_micros() as f64 / 1e3
}

#[cold]
pub(super) fn log_request(call: &Call<'_>, path: &str, status: u16, elapsed: Duration) {
    let Route { method, path: pattern, .. } = ROUTES[call.route];
    // Someone may have put a key's text in place of its id.
    let path = if pattern.starts_with("/keys/") { pattern } else { cut(path) };
    let (ms, parameters) = (millis(elapsed), describe(&call.params));
    tracing::warn!(ms, method, path, status, client = %call.address, parameters, "slow request");
}

/// `params` are all that the search ran with: those of its body, its preset and its key too.
#[cold]
pub(super) fn log_search(
    call: &Call<'_>,
    collection: &str,
    params: &Params<'_>,
    found: u64,
    elapsed: Duration,
) {
    let (ms, parameters) = (millis(elapsed), describe(params));
    tracing::warn!(ms, collection, found, client = %call.address, parameters, "slow search");
}

//! What each fuzz target does with one input. It panics if the product is wrong, and otherwise
//! returns whether the input was accepted.

mod documents;
mod keys;
mod searches;
mod segments;
mod world;

pub use documents::document;
pub use keys::scoped_key;
pub use searches::{filter, parameters, query, sort};
pub use segments::segment;

/// The input without a seed's line break. HTTP refuses other text before any of our parsers sees it.
fn text(input: &[u8]) -> Option<&str> {
    str::from_utf8(input.strip_suffix(b"\n").unwrap_or(input)).ok()
}

//! Turns what a client asks for into one logical plan. Knows schemas, and nothing of segments.

mod error;
mod filter;
mod filter_syntax;
mod plan;
mod request;
mod sort;
mod text;

pub use error::QueryError;
pub use filter::parse_filters;
pub use plan::{Clause, Condition, Plan, SortKey, SortSource, ValueRange, Words};
pub use request::{MAX_HITS, MatchMode, SearchRequest};

//! Why a request could not become a plan.

/// Each message names the parameter and, where there is one, the cure.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum QueryError {
    #[error("Could not parse `filter_by` at character {column}: {problem}.")]
    FilterSyntax { column: usize, problem: &'static str },
    #[error("`filter_by` names `{0}`, which is not an indexed field of the collection.")]
    FilterField(String),
    #[error("`filter_by` on field `{field}`: `{value}` {problem}.")]
    FilterValue { field: String, value: String, problem: &'static str },
    #[error("`{parameter}` names `{field}`, which {problem}.")]
    FieldNotFound { parameter: &'static str, field: String, problem: &'static str },
    #[error("`query_by` names `{0}`, which is not an indexed string or string[] field.")]
    NotText(String),
    #[error("The collection has no indexed string field to search. Use `q=*`.")]
    NoTextFields,
    #[error("`query_by_weights` must have one whole number from 0 to 127 for each field of `query_by`.")]
    Weights,
    #[error("Could not parse `sort_by` at `{0}`. Write each key as `field:asc` or `field:desc`.")]
    SortSyntax(String),
    #[error("{what} is over the limit of {limit}.")]
    TooMany { what: &'static str, limit: usize },
    #[error(
        "Only the first {limit} hits can be fetched, and this page ends at hit {end}. Narrow the search, or export."
    )]
    TooDeep { end: u64, limit: usize },
    #[error("{0} is not supported by this release of Shrike.")]
    Unsupported(String),
}

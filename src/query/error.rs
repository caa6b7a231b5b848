//! Why a request could not become a plan.

/// Each message names the parameter and, where there is one, the cure.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum QueryError {
    #[error("Could not parse `{parameter}` at character {column}: {problem}.")]
    Syntax { parameter: &'static str, column: usize, problem: String },
    #[error("Could not use `{item}` in `{parameter}`: {problem}.")]
    Item { parameter: &'static str, item: String, problem: &'static str },
    #[error("`filter_by` names `{0}`, which is not an indexed field of the collection.")]
    FilterField(String),
    #[error("`filter_by` on field `{field}`: `{value}` {problem}.")]
    FilterValue { field: String, value: String, problem: &'static str },
    #[error("`{parameter}` names `{field}`, which {problem}.")]
    FieldNotFound { parameter: &'static str, field: String, problem: &'static str },
    #[error("The collection has no indexed string field to search. Use `q=*`.")]
    NoTextFields,
    #[error("Parameter `{parameter}` must be {expected}.")]
    Parameter { parameter: &'static str, expected: &'static str },
    #[error("Cannot join with `{collection}`: {problem}.")]
    Join { collection: String, problem: &'static str },
    #[error("The API key hides the field `{field}`, so `{parameter}` cannot use it.")]
    Hidden { parameter: &'static str, field: String },
    #[error("The API key's own filter cannot be used here. {0}")]
    KeyFilter(Box<QueryError>),
    #[error("The API key does not cover the collection `{0}`.")]
    Uncovered(String),
    #[error("{what} is over the limit of {limit}.")]
    TooMany { what: &'static str, limit: usize },
    #[error("The number of {unit} in `{parameter}` is over the limit of {limit}.")]
    LongList { parameter: &'static str, unit: &'static str, limit: usize },
    #[error(
        "Only the first {limit} hits can be fetched by page, and this one ends at hit {end}. Use `cursor`."
    )]
    TooDeep { end: u64, limit: usize },
    #[error("{0} is not supported by this release of Shrike.")]
    Unsupported(String),
}

impl QueryError {
    /// An error at the start of `rest`, which is the end of `whole`.
    pub(super) fn syntax(parameter: &'static str, whole: &str, rest: &str, problem: impl ToString) -> Self {
        let column = whole[..whole.len() - rest.len()].chars().count() + 1;
        Self::Syntax { parameter, column, problem: problem.to_string() }
    }

    pub(super) fn item(parameter: &'static str, item: &str, problem: &'static str) -> Self {
        Self::Item { parameter, item: item.to_owned(), problem }
    }

    pub(super) fn field(parameter: &'static str, field: &str, problem: &'static str) -> Self {
        Self::FieldNotFound { parameter, field: field.to_owned(), problem }
    }

    pub(super) fn check_limit(count: usize, limit: usize, what: &'static str) -> Result<(), Self> {
        if count > limit { Err(Self::TooMany { what, limit }) } else { Ok(()) }
    }
}

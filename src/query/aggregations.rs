//! Parses `aggregations`, such as `avg(price),percentiles(price,50,99)`.

use super::error::QueryError;
use super::lists::{call, finite, list};
use super::names::Names;
use crate::schema::{FieldId, Scalar};

const MAX_AGGREGATIONS: usize = 100;
const MAX_PERCENTILES: usize = 101;

/// A figure over every value of a field among the matches.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Aggregate {
    /// The number of matches. It has no field.
    Matches,
    Count,
    Distinct,
    Sum,
    Avg,
    Min,
    Max,
    /// For each percentage, the least value that at least so many of the values do not exceed.
    Percentiles(Vec<f64>),
    /// Counts in buckets of this width.
    Histogram(f64),
}

/// One item of `aggregations`.
#[derive(Clone, Debug)]
pub struct Aggregation {
    /// The item as it was written, which is its key in the reply.
    pub name: String,
    /// None if it has none, or no document has had it yet.
    pub field: Option<(FieldId, Scalar)>,
    /// What is worked out.
    pub aggregate: Aggregate,
}

pub(super) fn parse_aggregations(text: &str, names: Names<'_>) -> Result<Vec<Aggregation>, QueryError> {
    QueryError::check_limit(list(text).count(), MAX_AGGREGATIONS, "The number of aggregations")?;
    list(text).map(|item| parse_aggregation(item, names)).collect()
}

fn parse_aggregation(item: &str, names: Names<'_>) -> Result<Aggregation, QueryError> {
    const USAGE: &str = "write count(), count(f), distinct(f), sum(f), avg(f), min(f), max(f), percentiles(f, 50, 99) or histogram(f, width)";
    let bad = |problem| QueryError::item("aggregations", item, problem);
    let (function, arguments) = call(item).ok_or_else(|| bad(USAGE))?;
    let mut arguments = list(arguments);
    let name = arguments.next();
    let numbers: Vec<f64> = arguments.map(finite).collect::<Option<_>>().ok_or_else(|| bad(USAGE))?;
    let aggregate = match (function, name, numbers.as_slice()) {
        ("count", None, []) => Aggregate::Matches,
        (_, None, _) => return Err(bad(USAGE)),
        ("count", _, []) => Aggregate::Count,
        ("distinct", _, []) => Aggregate::Distinct,
        ("sum", _, []) => Aggregate::Sum,
        ("avg", _, []) => Aggregate::Avg,
        ("min", _, []) => Aggregate::Min,
        ("max", _, []) => Aggregate::Max,
        ("percentiles", _, [_, ..]) if numbers.iter().all(|share| (0.0..=100.0).contains(share)) => {
            QueryError::check_limit(numbers.len(), MAX_PERCENTILES, "The number of percentiles")?;
            Aggregate::Percentiles(numbers)
        }
        ("histogram", _, &[width]) if width > 0.0 => Aggregate::Histogram(width),
        _ => return Err(bad(USAGE)),
    };
    let field = name.map(|name| names.field("aggregations", name)).transpose()?.flatten();
    if let Some(field) = field.filter(|field| !field.index || !field.kind.scalar.is_number()) {
        if !field.index || !matches!(aggregate, Aggregate::Count | Aggregate::Distinct) {
            return Err(bad("its field is not an indexed number"));
        }
        if field.kind.scalar != Scalar::Bool
            && !(field.kind.scalar == Scalar::String && field.keeps_long_values())
        {
            return Err(bad("its field must be a number, a bool, or a string with `facet: true`"));
        }
    }
    Ok(Aggregation {
        name: item.to_owned(),
        field: field.map(|field| (field.id, field.kind.scalar)),
        aggregate,
    })
}

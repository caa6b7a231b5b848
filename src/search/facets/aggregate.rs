//! Aggregations. Each follows exactly from the counts of a field's values.

use std::ops::Range;

use serde_json::{Map, Value, json};

use super::FacetCounts;
use super::summary::json_number;
use crate::query::{Aggregate, Aggregation, QueryError};
use crate::schema::Scalar;
use crate::search::values::number;

const MAX_HISTOGRAM_BUCKETS: usize = 10_000;

/// The figure for `matches` documents, whose values of the aggregation's field are `counts`.
pub fn aggregate(aggregation: &Aggregation, matches: u64, counts: &FacetCounts) -> Result<Value, QueryError> {
    let scalar = aggregation.field.map_or(Scalar::Int64, |(_, scalar)| scalar);
    let total = || counts.iter().map(|(_, count)| count).sum::<u64>();
    Ok(match &aggregation.aggregate {
        Aggregate::Matches => matches.into(),
        Aggregate::Count => total().into(),
        Aggregate::Distinct => counts.totals(scalar).len().into(),
        Aggregate::Sum => counts.stats(scalar).map_or(0.into(), |stats| stats.sum.into()),
        Aggregate::Avg => counts.stats(scalar).map(|stats| stats.avg).into(),
        Aggregate::Min => counts.stats(scalar).map(|stats| stats.min).into(),
        Aggregate::Max => counts.stats(scalar).map(|stats| stats.max).into(),
        Aggregate::Percentiles(shares) => {
            let total = total() as f64;
            let percentile = |share: &f64| {
                let (rank, mut seen) = ((share * total / 100.0).ceil() as u64, 0);
                let reaches_rank = |&(_, count): &(_, u64)| {
                    seen += count;
                    seen >= rank
                };
                (
                    share.to_string(),
                    counts.iter().find(reaches_rank).and_then(|(value, _)| json_number(scalar, value)).into(),
                )
            };
            shares.iter().map(percentile).collect::<Map<_, _>>().into()
        }
        Aggregate::Histogram(width) => {
            let mut buckets: Vec<(Range<f64>, u64)> = Vec::new();
            for (value, count) in counts.iter() {
                let value = number(scalar, value);
                match buckets.last_mut().filter(|(last, _)| value < last.end || value == last.start) {
                    Some((_, total)) => *total += count,
                    None => buckets.push((bucket_of(value, *width), count)),
                }
                if buckets.len() > MAX_HISTOGRAM_BUCKETS {
                    break;
                }
            }
            if buckets.len() > MAX_HISTOGRAM_BUCKETS {
                return Err(QueryError::TooMany {
                    what: "The number of buckets in a histogram",
                    limit: MAX_HISTOGRAM_BUCKETS,
                });
            }
            buckets
                .iter()
                .map(|(edges, count)| json!({"from": edges.start, "to": edges.end, "count": count}))
                .collect()
        }
    })
}

/// Edges are rounded to 15 digits, so that three widths of 0.1 end at 0.3, as their user means.
fn bucket_of(value: f64, width: f64) -> Range<f64> {
    let edge = |place: f64| match place * width {
        exact if width.fract() == 0.0 => exact,
        near => format!("{near:.14e}").parse().unwrap_or(near),
    };
    let guess = (value / width).floor();
    let place = guess + f64::from(edge(guess + 1.0) <= value) - f64::from(edge(guess) > value);
    edge(place)..edge(place + 1.0)
}

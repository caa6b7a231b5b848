//! Turns the merged counts of a field's values into the facet that was asked for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::Number;

use super::FacetCounts;
use crate::query::{FacetOrder, FacetRange, FacetRequest};
use crate::schema::Scalar;
use crate::schema::value::{Value, string_key};
use crate::search::highlight::{Highlighter, SnippetOptions};
use crate::search::values::{key_of, number};
use crate::text::{MAX_TYPOS, Tokenizer, WordRules};

/// One field's values among all the matches.
#[derive(Debug, Default)]
pub struct Facet {
    /// The listed values. Those with equal counts are in their own order.
    pub values: Vec<FacetValue>,
    /// The distinct values, listed or not.
    pub total_values: usize,
    /// Present for a numeric field with some value.
    pub stats: Option<FacetStats>,
}

/// One listed value, or range.
#[derive(Debug)]
pub struct FacetValue {
    /// As text.
    pub value: String,
    /// The matches, or the groups, that hold it.
    pub count: u64,
    /// With the words of `facet_query` marked.
    pub highlighted: Option<String>,
    /// An object that holds it.
    pub parent: Option<serde_json::Value>,
}

/// Figures over every value of every match. Integers keep all their digits.
#[derive(Debug)]
pub struct FacetStats {
    /// The least.
    pub min: Number,
    /// The greatest.
    pub max: Number,
    /// Their sum, unless it overflows a float.
    pub sum: Option<Number>,
    /// Their mean.
    pub avg: f64,
}

pub(super) fn json_number(scalar: Scalar, encoded: &[u8]) -> Option<Number> {
    match Value::decode(scalar, encoded) {
        Value::Integer(number) => Some(number.into()),
        Value::Float(number) => Number::from_f64(number),
        _ => None,
    }
}

/// The part of an encoded value that makes it the value it is.
fn identity(scalar: Scalar, encoded: &[u8]) -> &[u8] {
    if scalar == Scalar::String { string_key(encoded) } else { encoded }
}

impl FacetCounts {
    /// Each value's commonest spelling and its total, in order. Spellings that differ only in case are one value.
    pub(super) fn totals(&self, scalar: Scalar) -> Vec<(&[u8], u64)> {
        let (mut totals, mut key, mut most) = (Vec::<(&[u8], u64)>::with_capacity(self.len()), &[][..], 0);
        for (value, count) in self.iter() {
            match totals.last_mut().filter(|_| scalar == Scalar::String && value.starts_with(key)) {
                Some((spelling, total)) => {
                    *total += count;
                    if count > most {
                        (*spelling, most) = (value, count);
                    }
                }
                None => {
                    (key, most) = (identity(scalar, value), count);
                    totals.push((value, count));
                }
            }
        }
        totals
    }

    pub(super) fn stats(&self, scalar: Scalar) -> Option<FacetStats> {
        let min = json_number(scalar, self.iter().next().filter(|_| scalar.is_number())?.0)?;
        let (mut whole_sum, mut float_sum, mut values, mut last) = (0i128, 0.0, 0, &[][..]);
        for (encoded, count) in self.iter() {
            match Value::decode(scalar, encoded) {
                Value::Integer(number) => whole_sum += i128::from(number) * i128::from(count),
                _ => float_sum += number(scalar, encoded) * count as f64,
            }
            (values, last) = (values + count, encoded);
        }
        let sum = whole_sum as f64 + float_sum;
        let exact_sum = Number::from_i128(whole_sum).filter(|_| scalar != Scalar::Float);
        Some(FacetStats {
            min,
            max: json_number(scalar, last)?,
            sum: exact_sum.or(Number::from_f64(sum)),
            avg: sum / values as f64,
        })
    }

    fn count_in(&self, scalar: Scalar, range: &FacetRange) -> u64 {
        self.iter()
            .filter(|(value, _)| (range.low..range.high).contains(&number(scalar, value)))
            .map(|(_, count)| count)
            .sum()
    }

    /// With `groups`, each one's own counts, a value counts once for each group that holds it.
    pub fn summarize(
        &self,
        request: &FacetRequest,
        groups: Option<&[&Self]>,
        listed: usize,
        (rules, marks, tokenizer): (&WordRules, &SnippetOptions, &mut Tokenizer),
    ) -> Facet {
        let Some((_, scalar)) = request.field else { return Facet::default() };
        let labels: Vec<_> = request.ranges.iter().map(|range| range.label.as_bytes()).collect();
        let mut totals = if labels.is_empty() { self.totals(scalar) } else { Vec::new() };
        for (range, label) in request.ranges.iter().zip(&labels) {
            let in_groups = |groups: &[&Self]| {
                groups.iter().filter(|group| group.count_in(scalar, range) > 0).count() as u64
            };
            totals.push((label, groups.map_or_else(|| self.count_in(scalar, range), in_groups)));
        }
        if let Some(groups) = groups.filter(|_| labels.is_empty()) {
            let mut holders: BTreeMap<&[u8], u64> = BTreeMap::new();
            groups
                .iter()
                .flat_map(|group| group.totals(scalar))
                .for_each(|(value, _)| *holders.entry(identity(scalar, value)).or_default() += 1);
            totals.iter_mut().for_each(|(value, total)| {
                *total = holders.get(identity(scalar, value)).copied().unwrap_or(0)
            });
        }
        totals.retain(|(_, total)| *total > 0);
        let text =
            |value| if labels.is_empty() { key_of(scalar, value) } else { String::from_utf8_lossy(value) };

        let mut highlighter = request.query.as_deref().map(|query| Highlighter::for_facets(query, tokenizer));
        if let Some(highlighter) = &mut highlighter {
            // As in a search, typos are forgiven only while nothing is found without them.
            let matching = |typos| {
                highlighter.allow_everywhere(typos);
                let kept: Vec<_> = totals
                    .iter()
                    .copied()
                    .filter(|(value, _)| highlighter.has_every_item(rules, &text(value)))
                    .collect();
                (!kept.is_empty()).then_some(kept)
            };
            totals = (0..=MAX_TYPOS).find_map(matching).unwrap_or_default();
        }

        let total_values = totals.len();
        let mut order: Vec<_> = totals.into_iter().enumerate().collect();
        match request.order {
            FacetOrder::Value(descending) if descending => order.reverse(),
            FacetOrder::Value(_) => {}
            FacetOrder::Count | FacetOrder::Sibling(..) => {
                let key = |&(place, (_, total)): &(usize, (_, u64))| (Reverse(total), place);
                if listed < order.len() {
                    order.select_nth_unstable_by_key(listed, key);
                    order.truncate(listed);
                }
                order.sort_unstable_by_key(key);
            }
        }
        let value = |(_, (value, count))| {
            let value = text(value).into_owned();
            let highlighted =
                highlighter.as_mut().map(|highlighter| highlighter.mark_whole(rules, &value, marks));
            FacetValue { value, count, highlighted, parent: None }
        };
        Facet {
            values: order.into_iter().take(listed).map(value).collect(),
            total_values,
            stats: self.stats(scalar),
        }
    }
}

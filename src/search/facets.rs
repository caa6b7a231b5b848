//! Counts a field's values among the matches: by ordinal in a segment, then by value across them.

use std::cmp::{Ordering, Reverse};

use super::partial::Partial;
use crate::index::{Column, DocOrdinal};
use crate::query::Plan;
use crate::schema::value::{Value, string_key};
use crate::schema::{FieldId, Scalar, Schema};

/// Counts one column's ordinals.
pub(super) struct FacetCounter<'a> {
    column: &'a Column,
    /// A count for each ordinal. Until the matches are many for the column, they go to `few`
    /// instead, which spares a narrow search from clearing and scanning millions of counts.
    counts: Vec<u32>,
    few: Vec<u32>,
}

impl<'a> FacetCounter<'a> {
    pub fn new(column: &'a Column) -> Self {
        Self { column, counts: Vec::new(), few: Vec::new() }
    }

    pub fn count(&mut self, docs: &[DocOrdinal]) {
        let ordinals = self.column.value_count() as usize + 1;
        if self.counts.is_empty() && (self.few.len() + docs.len()) * 16 < ordinals {
            return for_each_counted(self.column, docs, |ordinal| self.few.push(ordinal));
        }
        self.counts.resize(ordinals, 0);
        let counts = self.counts.as_mut_slice();
        self.few.drain(..).for_each(|ordinal| counts[ordinal as usize] += 1);
        for_each_counted(self.column, docs, |ordinal| counts[ordinal as usize] += 1);
    }

    pub fn finish(mut self) -> FacetCounts {
        self.few.sort_unstable();
        let few = self.few.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32));
        let mut counts = FacetCounts::default();
        for (ordinal, count) in
            few.chain((0..).zip(self.counts)).filter(|&(ordinal, count)| ordinal > 0 && count > 0)
        {
            counts.push(self.column.value(ordinal), count.into());
        }
        counts
    }
}

/// A document counts once for a value, under the first of its spellings.
#[inline(always)]
fn for_each_counted(column: &Column, docs: &[DocOrdinal], mut visit: impl FnMut(u32)) {
    if !column.is_multi() {
        return column.for_each_ordinal(docs, |_, ordinal| visit(ordinal));
    }
    let mut last = None;
    column.for_each_ordinal(docs, |at, ordinal| {
        let counted = Some((at, column.group(ordinal)));
        if std::mem::replace(&mut last, counted) != counted {
            visit(ordinal);
        }
    });
}

/// Encoded values in order, each with its count.
#[derive(Debug, Default)]
pub(super) struct FacetCounts {
    values: Vec<u8>,
    /// Where each value ends, and its count.
    entries: Vec<(usize, u64)>,
}

impl FacetCounts {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    fn push(&mut self, value: &[u8], count: u64) {
        self.values.extend_from_slice(value);
        self.entries.push((self.values.len(), count));
    }

    fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.entries
            .iter()
            .scan(0, |start, &(end, count)| Some((&self.values[std::mem::replace(start, end)..end], count)))
    }

    pub fn merge(&mut self, other: Self) {
        if self.entries.is_empty() {
            *self = other;
            return;
        }
        let mut merged = Self {
            values: Vec::with_capacity(self.values.len() + other.values.len()),
            entries: Vec::with_capacity(self.len() + other.len()),
        };
        let mut others = other.iter().peekable();
        for (value, mut count) in self.iter() {
            while let Some(&(other, other_count)) = others.peek() {
                match other.cmp(value) {
                    Ordering::Less => merged.push(other, other_count),
                    Ordering::Equal => count += other_count,
                    Ordering::Greater => break,
                }
                others.next();
            }
            merged.push(value, count);
        }
        others.for_each(|(value, count)| merged.push(value, count));
        *self = merged;
    }

    /// Spellings that differ only in case are one value, shown in the commonest of them.
    fn summarize(&self, field: FieldId, scalar: Scalar, listed: usize) -> Facet {
        // Each value's total, and the spelling that leads so far with its own count.
        let mut groups: Vec<(u64, &[u8], u64)> = Vec::with_capacity(self.len());
        let mut key: &[u8] = &[];
        for (value, count) in self.iter() {
            match groups.last_mut().filter(|_| scalar == Scalar::String && value.starts_with(key)) {
                Some((total, spelling, most)) => {
                    *total += count;
                    if count > *most {
                        (*spelling, *most) = (value, count);
                    }
                }
                None => {
                    key = string_key(value);
                    groups.push((count, value, count));
                }
            }
        }
        let total_values = groups.len();
        let order = |&(total, value, _): &(u64, _, u64)| (Reverse(total), value);
        if listed < groups.len() {
            groups.select_nth_unstable_by_key(listed, order);
            groups.truncate(listed);
        }
        groups.sort_unstable_by_key(order);
        let counts =
            groups.into_iter().map(|(total, value, _)| (Value::decode(scalar, value).to_string(), total));
        Facet { field, counts: counts.collect(), total_values, stats: self.stats(scalar) }
    }

    fn stats(&self, scalar: Scalar) -> Option<FacetStats> {
        let (mut whole_sum, mut float_sum, mut values) = (0i128, 0.0, 0);
        let mut extremes = None;
        for (encoded, count) in self.iter() {
            let number = match scalar {
                _ if !scalar.is_number() => return None,
                _ => Value::decode(scalar, encoded),
            };
            let number = match number {
                Value::Integer(number) => {
                    whole_sum += i128::from(number) * i128::from(count);
                    number.into()
                }
                Value::Float(number) => {
                    float_sum += number * count as f64;
                    serde_json::Number::from_f64(number)?
                }
                _ => return None,
            };
            values += count;
            extremes.get_or_insert_with(|| (number.clone(), number.clone())).1 = number.clone();
        }
        let (min, max) = extremes?;
        let sum = whole_sum as f64 + float_sum;
        let exact_sum = serde_json::Number::from_i128(whole_sum).filter(|_| scalar != Scalar::Float);
        Some(FacetStats {
            min,
            max,
            sum: exact_sum.or(serde_json::Number::from_f64(sum)),
            avg: sum / values as f64,
        })
    }
}

/// One field's values among all the matches.
#[derive(Debug)]
pub struct Facet {
    /// The field.
    pub field: FieldId,
    /// The commonest values, each with the number of matches that hold it. Ties are in value order.
    pub counts: Vec<(String, u64)>,
    /// The distinct values, listed or not.
    pub total_values: usize,
    /// Present for a numeric field with some value.
    pub stats: Option<FacetStats>,
}

/// Figures over every value of every match. Integers keep all their digits.
#[derive(Debug)]
pub struct FacetStats {
    /// The least.
    pub min: serde_json::Number,
    /// The greatest.
    pub max: serde_json::Number,
    /// Their sum, unless it overflows a float.
    pub sum: Option<serde_json::Number>,
    /// Their mean.
    pub avg: f64,
}

impl Partial {
    /// The plan's facets, once every part has been merged.
    pub fn summarize_facets(&self, schema: &Schema, plan: &Plan) -> Vec<Facet> {
        let none = FacetCounts::default();
        let summarize = |(at, &field): (usize, &FieldId)| {
            self.facets.get(at).unwrap_or(&none).summarize(
                field,
                schema.field(field).kind.scalar,
                plan.max_facet_values,
            )
        };
        plan.facets.iter().enumerate().map(summarize).collect()
    }
}

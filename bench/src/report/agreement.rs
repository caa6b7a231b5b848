//! Compares two engines' counts for the same queries.

use serde::Serialize;

use crate::query::{Class, Query};

/// Engines that cut words alike still differ on a few characters (`µ`, `½`, Chinese), so
/// a count may be off by this share of the larger count...
pub const TOLERANCE: f64 = 0.01;
/// ...or by this many documents, whichever is more...
pub const TOLERANCE_DOCUMENTS: u64 = 2;
/// ...as long as this share of the counts are exactly equal.
pub const EQUAL_SHARE_MIN: f64 = 0.9;

/// How one engine's counts for a class compare with the reference engine's.
#[derive(Debug, Serialize)]
pub struct Agreement {
    pub engine: String,
    pub reference: String,
    pub class: Class,
    /// Whether a disagreement fails the run.
    pub required: bool,
    pub queries: usize,
    pub equal: usize,
    /// The difference that is furthest beyond, or nearest to, its tolerance.
    pub worst: Option<Difference>,
}

/// One query that two engines count differently.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub query: Query,
    pub found: u64,
    pub expected: u64,
}

/// The difference between two counts, as a multiple of what is tolerated.
fn excess(found: u64, expected: u64) -> f64 {
    let tolerated = (found.max(expected) as f64 * TOLERANCE).max(TOLERANCE_DOCUMENTS as f64);
    found.abs_diff(expected) as f64 / tolerated
}

impl Agreement {
    /// Each side is a name and its counts for the first of `queries`.
    pub fn new(
        class: Class,
        queries: &[Query],
        side: (&str, &[u64]),
        reference: (&str, &[u64]),
        required: bool,
    ) -> Self {
        let rows: Vec<_> =
            queries.iter().zip(side.1.iter().copied().zip(reference.1.iter().copied())).collect();
        let unequal = rows.iter().filter(|(_, (found, expected))| found != expected);
        let worst = unequal.clone().max_by(|(_, a), (_, b)| excess(a.0, a.1).total_cmp(&excess(b.0, b.1)));
        Self {
            engine: side.0.to_owned(),
            reference: reference.0.to_owned(),
            class,
            required,
            queries: rows.len(),
            equal: rows.len() - unequal.count(),
            worst: worst.map(|&(query, (found, expected))| Difference {
                query: query.clone(),
                found,
                expected,
            }),
        }
    }

    /// The share of the counts that are exactly equal.
    pub fn equal_share(&self) -> f64 {
        self.equal as f64 / self.queries as f64
    }

    /// Describes the disagreement, if it fails the run.
    pub fn failure(&self) -> Option<String> {
        let Self { engine, reference, class, equal, queries, .. } = self;
        let Difference { query, found, expected } = self.worst.as_ref().filter(|_| self.required)?;
        (excess(*found, *expected) > 1.0 || self.equal_share() < EQUAL_SHARE_MIN).then(|| {
            format!(
                "{engine} and {reference} disagree on {class}: {equal} of {queries} counts are equal, \
                 and the worst is {found} against {expected} for {}",
                serde_json::json!(query)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Compares 20 counts, of which all but `pairs` are equal.
    fn compare(pairs: &[(u64, u64)], required: bool) -> Agreement {
        let (found, expected): (Vec<_>, Vec<_>) = pairs.iter().copied().chain([(7, 7); 20]).take(20).unzip();
        Agreement::new(Class::Term, &vec![Query::default(); 30], ("A", &found), ("B", &expected), required)
    }

    #[test]
    fn a_few_small_differences_are_tolerated() {
        let agreement = compare(&[(3, 5), (10_050, 10_000)], true);
        assert_eq!((agreement.equal, agreement.queries, agreement.failure()), (18, 20, None));
    }

    #[test]
    fn one_large_difference_or_many_small_ones_fail() {
        let failure = compare(&[(10_050, 10_000), (3, 6)], true).failure().unwrap();
        assert!(failure.contains("3 against 6"), "{failure}");
        assert!(compare(&[(10_200, 10_000)], true).failure().is_some());
        assert!(compare(&[(8, 7); 3], true).failure().is_some());
    }

    #[test]
    fn an_engine_with_other_rules_is_reported_but_does_not_fail() {
        let agreement = compare(&[(1_000, 50_000)], false);
        assert_eq!(agreement.failure(), None);
        assert_eq!(agreement.worst.unwrap().expected, 50_000);
    }
}

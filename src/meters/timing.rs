//! Durations counted in fixed buckets, so that those of any cores or servers can be added.

use std::ops::AddAssign;
use std::time::Duration;

/// Each bucket's upper bound. A last bucket takes the rest.
const BOUNDS_MICROS: [u64; 20] = [
    10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000, 60_000_000,
];

/// How often something took how long.
#[derive(Clone, Debug, Default)]
pub struct Timing {
    /// The sum of the durations.
    pub total: Duration,
    counts: [u64; BOUNDS_MICROS.len() + 1],
}

impl Timing {
    #[inline]
    pub(super) fn note(&mut self, elapsed: Duration) {
        // Searched from the short end, where the frequent durations are.
        let nanos = elapsed.as_nanos() as u64;
        self.counts[BOUNDS_MICROS.iter().take_while(|&&bound| bound * 1000 < nanos).count()] += 1;
        self.total += elapsed;
    }

    /// How many durations there are.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each bound, and how many durations were no longer.
    pub fn cumulative(&self) -> impl Iterator<Item = (Duration, u64)> {
        BOUNDS_MICROS.into_iter().zip(self.counts).scan(0, |within, (bound, count)| {
            *within += count;
            Some((Duration::from_micros(bound), *within))
        })
    }
}

impl AddAssign<&Self> for Timing {
    fn add_assign(&mut self, other: &Self) {
        self.total += other.total;
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
    }
}

impl<'a> std::iter::Sum<&'a Self> for Timing {
    fn sum<I: Iterator<Item = &'a Self>>(timings: I) -> Self {
        let mut sum = Self::default();
        timings.for_each(|timing| sum += timing);
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket() {
        let mut timing = Timing::default();
        for nanos in [0, 10_000, 10_001, 25_000, 3_600_000_000_000] {
            timing.note(Duration::from_nanos(nanos));
        }
        let within: Vec<_> = timing.cumulative().map(|(_, count)| count).collect();
        assert_eq!((&within[..3], within.last(), timing.count()), (&[2, 4, 4][..], Some(&4), 5));
    }
}

//! Rate limits. A bucket holds one minute's requests, and refills evenly.

use std::num::NonZeroU32;
use std::time::Duration;

use crate::recent::Recent;

const MINUTE: Duration = Duration::from_secs(60);
/// The most buckets that one core keeps. One that is forgotten is full again.
const MAX_BUCKETS: usize = 200_000;

/// One allowance.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    /// A hash of whose it is. It also picks the core that keeps it.
    pub id: u128,
    /// The requests that it holds.
    pub per_minute: NonZeroU32,
    /// Whose it is, in words.
    pub holder: &'static str,
}

impl Bucket {
    pub(super) fn new(owner: &[&[u8]], per_minute: NonZeroU32, holder: &'static str) -> Self {
        Self { id: xxhash_rust::xxh3::xxh3_128(&owner.concat()), per_minute, holder }
    }
}

/// The buckets that one core keeps, each as the time at which it will be full.
pub struct Buckets(Recent<u128, Duration>);

impl Default for Buckets {
    fn default() -> Self {
        Self(Recent::new(MAX_BUCKETS))
    }
}

impl Buckets {
    /// Takes `requests` from a bucket, or takes none and says how long to wait for them.
    pub fn spend(&mut self, bucket: Bucket, requests: u32, now: Duration) -> Result<(), Duration> {
        let full_at = self.0.get(&bucket.id).map_or(now, |full_at| now.max(*full_at));
        let full_at = full_at + MINUTE * requests / bucket.per_minute.get();
        if full_at > now + MINUTE {
            return Err(full_at - now - MINUTE);
        }
        self.0.insert(bucket.id, full_at, 1);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_gives_a_burst_and_then_an_even_flow() {
        let (mut buckets, seconds) = (Buckets::default(), Duration::from_secs);
        let bucket = Bucket::new(&[b"a"], NonZeroU32::new(6).unwrap(), "");
        assert_eq!(buckets.spend(bucket, 5, seconds(0)), Ok(()));
        assert_eq!(buckets.spend(bucket, 2, seconds(0)), Err(seconds(10)));
        assert_eq!(buckets.spend(bucket, 1, seconds(0)), Ok(()), "a refusal takes nothing");
        assert_eq!(buckets.spend(bucket, 1, seconds(9)), Err(seconds(1)));
        assert_eq!(buckets.spend(bucket, 1, seconds(10)), Ok(()));
        assert_eq!(
            buckets.spend(bucket, 7, seconds(9000)),
            Err(seconds(10)),
            "a pause saves up one minute's"
        );
    }
}

//! Which shard holds which slots of a collection.

use crate::index::Slot;

/// Numbers the shards of a data directory from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ShardId(pub u16);

/// A collection's own map of slots to shards. It need not use every shard.
#[derive(Clone, Debug)]
pub(super) struct Placement {
    /// Runs of slots, in order: each one's first slot, and its shard's place in `shards`.
    runs: Vec<(Slot, usize)>,
    shards: Vec<ShardId>,
}

impl Placement {
    /// The stored form of equal runs on the first `shard_count` shards.
    pub fn even_runs(shard_count: usize) -> Vec<(u16, u16)> {
        (0..shard_count)
            .map(|shard| ((shard * usize::from(Slot::COUNT) / shard_count) as u16, shard as u16))
            .collect()
    }

    /// From the stored form: each run's first slot and its shard.
    pub fn new(runs: &[(u16, u16)]) -> Self {
        let mut shards: Vec<_> = runs.iter().map(|&(_, shard)| ShardId(shard)).collect();
        shards.sort_unstable();
        shards.dedup();
        let run =
            |&(first, shard): &(u16, u16)| (Slot(first), shards.partition_point(|other| other.0 < shard));
        Self { runs: runs.iter().map(run).collect(), shards }
    }

    pub fn runs(&self) -> Vec<(u16, u16)> {
        self.runs.iter().map(|&(first, at)| (first.0, self.shards[at].0)).collect()
    }

    /// The shards that hold any of it.
    pub fn shards(&self) -> &[ShardId] {
        &self.shards
    }

    /// The place in [`Self::shards`] of the one that holds an id.
    pub fn locate(&self, id: &str) -> usize {
        let slot = Slot::of(id);
        self.runs[self.runs.partition_point(|&(first, _)| first <= slot) - 1].1
    }
}

//! What a shard says of its parts.

use serde::Serialize;

use super::{PartStats, Shard};
use crate::store::CollectionId;

/// What a part is doing. Of several states, the one that matters most is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum PartState {
    Idle,
    Checkpointing,
    Merging,
    Writing,
    Altering,
    /// It could not be recovered, or is damaged.
    Unavailable,
}

/// One part as it is now.
#[derive(Clone, Debug, Serialize)]
pub struct PartFigures {
    /// What it is doing.
    pub state: PartState,
    /// Its size.
    #[serde(flatten)]
    pub stats: PartStats,
    /// How many commits it has ever had.
    pub commits: u64,
    /// The batches that wait for the commit under way.
    pub queued_writes: usize,
    /// What a start after a crash would have to index again.
    pub unsaved_bytes: usize,
    /// Why it is unavailable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl PartFigures {
    /// The figures of this part and another together.
    pub fn plus(self, other: &Self) -> Self {
        Self {
            state: self.state.max(other.state),
            stats: self.stats.plus(other.stats),
            commits: self.commits + other.commits,
            queued_writes: self.queued_writes + other.queued_writes,
            unsaved_bytes: self.unsaved_bytes + other.unsaved_bytes,
            error: self.error.or_else(|| other.error.clone()),
        }
    }
}

impl Shard {
    /// The figures of a collection's part, if it has one here.
    pub fn figures(&self, collection: CollectionId) -> Option<PartFigures> {
        let part = match self.parts.borrow().get(&collection)? {
            Ok(part) => part.clone(),
            Err(error) => {
                return Some(PartFigures {
                    state: PartState::Unavailable,
                    stats: PartStats { settled: true, ..PartStats::default() },
                    commits: 0,
                    queued_writes: 0,
                    unsaved_bytes: 0,
                    error: Some(error.to_string()),
                });
            }
        };
        let states = [
            (part.check_undamaged().is_err(), PartState::Unavailable),
            (part.alteration.borrow().is_some(), PartState::Altering),
            (part.is_writing.get(), PartState::Writing),
            (!part.merging.borrow().is_empty(), PartState::Merging),
            (part.is_checkpointing.get(), PartState::Checkpointing),
        ];
        Some(PartFigures {
            state: states.into_iter().find(|(holds, _)| *holds).map_or(PartState::Idle, |(_, state)| state),
            stats: part.stats(),
            commits: part.progress.borrow().commit,
            queued_writes: part.queue.borrow().len(),
            unsaved_bytes: part.unsaved.get().map_or(0, |unsaved| unsaved.tail_bytes),
            error: part.check_undamaged().err().map(|error| error.to_string()),
        })
    }
}

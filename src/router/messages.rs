//! All that one core may ask of another. Each request gets exactly one reply.
//!
//! A message owns its data or shares what is immutable. A shard that is serving one never waits
//! for another core.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::alter::ChangeProgress;
use super::analytics::{LedgerRequest, Seen};
use super::catalog::{Catalog, Collection};
use super::error::RouterError;
use super::metrics::CoreStats;
use super::owner::CatalogChange;
use super::placement::ShardId;
use crate::access::Bucket;
use crate::query::{Condition, Plan, Probe};
use crate::runtime::{Deadline, Lane};
use crate::schema::{Epoch, Patch, Schema};
use crate::search::{Partial, Scoring, Selection, Statistics, Tallies};
use crate::shard::{Advanced, AlterStep, Outcome, Recount, Updated, Verdict, View, Write};
use crate::store::CollectionId;

pub(super) enum Request {
    Shard {
        shard: ShardId,
        collection: CollectionId,
        /// Of the schema that the request was planned under.
        epoch: Epoch,
        request: ShardRequest,
    },
    /// To core 0.
    Change(Box<CatalogChange>),
    /// To core 0.
    SchemaChanges,
    /// From core 0.
    Alter {
        shard: ShardId,
        collection: CollectionId,
        step: AlterStep,
    },
    /// From core 0: use this catalog, opening the parts of collections that are new in it.
    Install(Arc<Catalog>),
    /// From core 0: remove a dropped collection's data.
    Purge(CollectionId),
    /// With up to so many connections described.
    Stats {
        connections: usize,
    },
    /// To the core that keeps the bucket: take so many requests from it.
    Spend(Box<Bucket>, u32),
    /// To core 0.
    Ledger(Box<LedgerRequest>),
    /// From core 0: hand over what analytics have seen.
    Seen,
    ExpireCaches,
}

/// Which view a search is to read.
pub(super) enum ViewChoice {
    Latest,
    /// The latest, if it still has the version that the scoring was made from.
    Version(u64),
    /// The one that an earlier round counted.
    Pinned(Arc<View>),
}

pub(super) enum ShardRequest {
    Statistics(Arc<Plan>, Deadline),
    Search {
        plan: Arc<Plan>,
        scoring: Scoring,
        view: ViewChoice,
        with_statistics: bool,
        deadline: Deadline,
    },
    /// In the view that an earlier round read, or else in the latest.
    Tally(Arc<Probe>, Option<Arc<View>>, Deadline),
    Select(Arc<Condition>, Deadline),
    Get(Box<str>),
    Count,
    Version,
    /// Which of these ids have no document.
    Absent(Vec<String>),
    /// With the schema that has all of their fields, which the shard may not have heard of yet.
    Write(Arc<Schema>, Vec<Write>),
    UpdateMatching(Arc<Schema>, Arc<Condition>, Box<Patch>),
    DeleteMatching(Arc<Condition>),
    Recount,
    Verify,
}

pub(super) enum Reply {
    Failed(RouterError),
    Done,
    Collection(Arc<Collection>),
    Stats(Box<CoreStats>),
    Statistics {
        view: Arc<View>,
        statistics: Statistics,
    },
    Searched {
        view: Arc<View>,
        partial: Partial,
        statistics: Option<Statistics>,
        elapsed: Duration,
    },
    Tallied {
        view: Arc<View>,
        tallies: Tallies,
    },
    /// The view no longer has the version asked for.
    Stale,
    Selected {
        selection: Selection,
        is_cold: bool,
    },
    Document(Option<Bytes>),
    Count(u64),
    Absent(Vec<String>),
    Written(Vec<Outcome>),
    Updated(Updated),
    Recounted(Recount),
    Verified(Box<Verdict>),
    Advanced(Box<Advanced>),
    SchemaChanges(Vec<ChangeProgress>),
    Json(Box<serde_json::Value>),
    /// How long until a bucket has enough, if it has not now.
    Wait(Option<Duration>),
    Seen(Box<Seen>),
}

impl Request {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Shard { request, .. } => request.lane(),
            // Core 0 sends these while it serves a change to the catalog. On the changes'
            // own lane, those waiting their turn could take all the room.
            Self::Install(_) | Self::Purge(_) | Self::Alter { .. } => Lane::Read,
            Self::SchemaChanges | Self::Stats { .. } | Self::Spend(..) | Self::Seen | Self::ExpireCaches => {
                Lane::Read
            }
            Self::Change(_) | Self::Ledger(_) => Lane::Write,
        }
    }
}

impl ShardRequest {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Write(..)
            | Self::UpdateMatching(..)
            | Self::DeleteMatching(_)
            | Self::Recount
            | Self::Verify => Lane::Write,
            _ => Lane::Read,
        }
    }
}

impl Reply {
    /// What the mesh delivered, with failures as errors.
    pub fn checked(delivered: Option<Self>) -> Result<Self, RouterError> {
        match delivered {
            Some(Self::Failed(error)) => Err(error),
            Some(reply) => Ok(reply),
            None => Err(RouterError::NoAnswer),
        }
    }
}

/// Takes a reply apart, or fails the request if it is of another kind.
macro_rules! expect_reply {
    ($reply:expr, $pattern:pat => $value:expr) => {
        match $reply {
            $pattern => $value,
            _ => return Err($crate::router::RouterError::NoAnswer),
        }
    };
}
pub(super) use expect_reply;

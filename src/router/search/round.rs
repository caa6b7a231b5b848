//! Fans one plan out and merges what the shards found.
//!
//! BM25 needs the whole collection's statistics. If this core has them cached, a round is one trip
//! to each shard; if not, a first trip counts them and pins the views that the second ranks. There
//! is no trip to fetch: a reply carries its view, which is immutable and holds the documents.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use crate::meters::{Cache, note_lookup};
use crate::query::Plan;
use crate::router::Router;
use crate::router::catalog::Collection;
use crate::router::error::RouterError;
use crate::router::messages::{Reply, ShardRequest, ViewChoice, expect_reply};
use crate::runtime::Deadline;
use crate::search::{Hit, Located, Partial, Scoring, Statistics};
use crate::shard::View;

/// More hits, groups and facet values than this are merged on a side thread.
pub(super) const MAX_INLINE_MERGE: usize = 8192;

/// What one shard did in one round.
#[derive(Clone, Copy, Debug)]
pub struct ShardTiming {
    /// Its matches.
    pub found: u64,
    /// Its segments.
    pub segments: usize,
    /// From the start of its search to the end.
    pub elapsed: Duration,
}

/// What a plan found in all of a collection.
pub(super) struct Round {
    pub views: Vec<Arc<View>>,
    pub result: Partial,
    pub statistics: Statistics,
    pub scoring: Scoring,
    pub timings: SmallVec<[ShardTiming; 4]>,
}

impl Round {
    pub fn is_cold(&self) -> bool {
        self.views.iter().any(|view| view.is_cold)
    }

    #[inline]
    pub fn locate(&self, hit: &Hit) -> Located<'_> {
        Located {
            segment: &self.views[hit.part as usize].slice.segments()[hit.segment as usize].segment,
            doc: hit.doc,
        }
    }
}

impl Router {
    pub(super) async fn round(
        &self,
        collection: &Collection,
        plan: &Arc<Plan>,
        deadline: &Deadline,
    ) -> Result<Round, RouterError> {
        let is_ranked = plan.limit > 0 || plan.grouping.is_some();
        let one_trip = if plan.clauses.is_empty() || !is_ranked {
            self.rank(collection, plan, Statistics::default(), false, deadline, |_| ViewChoice::Latest)
                .await?
        } else if let Some(pinned) = Statistics::pinned_by(plan) {
            self.rank(collection, plan, pinned, false, deadline, |_| ViewChoice::Latest).await?
        } else if let Some(cached) =
            { note_lookup(Cache::Statistics, self.statistics.borrow_mut().get(collection.id, plan)) }
        {
            let version = |at: usize| ViewChoice::Version(cached.versions[at]);
            self.rank(collection, plan, cached.statistics, !cached.is_complete, deadline, version).await?
        } else {
            None
        };
        match one_trip {
            Some(round) => Ok(round),
            None => Box::pin(self.count_then_rank(collection, plan, deadline)).await,
        }
    }

    async fn count_then_rank(
        &self,
        collection: &Collection,
        plan: &Arc<Plan>,
        deadline: &Deadline,
    ) -> Result<Round, RouterError> {
        let (mut views, mut total) = (Vec::new(), Statistics::default());
        for reply in
            self.fan_out(collection, |_| ShardRequest::Statistics(plan.clone(), deadline.clone())).await?
        {
            let (view, statistics) =
                expect_reply!(reply, Reply::Statistics { view, statistics } => (view, statistics));
            views.push(view);
            total.merge(&statistics);
        }
        self.statistics.borrow_mut().put(collection.id, &views, plan, &total);
        let pinned = |at: usize| ViewChoice::Pinned(views[at].clone());
        self.rank(collection, plan, total, false, deadline, pinned).await?.ok_or(RouterError::NoAnswer)
    }

    /// Gives `None` if a shard has changed since `statistics` were counted. With `recount`, the
    /// shards count them again as they rank, to fill in what is missing.
    async fn rank(
        &self,
        collection: &Collection,
        plan: &Arc<Plan>,
        statistics: Statistics,
        recount: bool,
        deadline: &Deadline,
        view: impl Fn(usize) -> ViewChoice,
    ) -> Result<Option<Round>, RouterError> {
        let scoring = Scoring::new(plan, &statistics);
        let request = |at| ShardRequest::Search {
            plan: plan.clone(),
            scoring: scoring.clone(),
            view: view(at),
            with_statistics: recount,
            deadline: deadline.clone(),
        };
        let replies = self.fan_out(collection, request).await?;
        let mut round = Round {
            views: Vec::with_capacity(replies.len()),
            result: Partial::default(),
            statistics,
            scoring,
            timings: SmallVec::new(),
        };
        let (mut partials, mut total) = (Vec::with_capacity(replies.len()), Statistics::default());
        for reply in replies {
            let Reply::Searched { view, partial, statistics, elapsed } = reply else { return Ok(None) };
            round.timings.push(ShardTiming {
                found: partial.found,
                segments: view.slice.segments().len(),
                elapsed,
            });
            round.views.push(view);
            partials.push(partial);
            statistics.inspect(|statistics| total.merge(statistics));
        }
        if recount {
            round.scoring = Scoring::new(plan, &total);
            self.statistics.borrow_mut().put(collection.id, &round.views, plan, &total);
            round.statistics = total;
        }
        let (is_heavy, plan) =
            (partials.iter().map(Partial::size).sum::<usize>() > MAX_INLINE_MERGE, plan.clone());
        let merge = async move || {
            let mut all = Partial::default();
            for (part, mut partial) in (0..).zip(partials) {
                partial.assign_to(part);
                all.merge(partial, &plan);
            }
            all
        };
        round.result = self.node.shard_options.compute_pool.run_if(is_heavy, merge).await;
        round.result.is_cut_off |= round.statistics.is_cut_off;
        Ok(Some(round))
    }
}

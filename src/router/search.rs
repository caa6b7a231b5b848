//! Fans a search out and merges the top hits.
//!
//! Scores need the whole collection's statistics. If this core has them cached, a search is one
//! trip to each shard; if not, a first trip counts them and pins the views that the second ranks.
//! There is no trip to fetch: a reply carries its view, which is immutable and holds the documents.

use std::sync::Arc;
use std::time::Instant;

use super::Router;
use super::catalog::Collection;
use super::error::RouterError;
use super::messages::{Reply, ShardRequest, ViewChoice, expect_reply};
use crate::query::{Plan, SearchRequest};
use crate::search::{Facet, Hit, Partial, Scoring, Statistics};
use crate::shard::View;

/// More hits and facet values than this are merged on a side thread.
const MAX_INLINE_MERGE: usize = 8192;
const PAGE_BYTES: usize = 4096;

/// One page of a search.
pub struct SearchResults {
    /// The number of matches.
    pub found: u64,
    /// The number of documents in the collection.
    pub out_of: u64,
    /// Whether time ran out, so that hits and counts cover only part of the collection.
    pub is_cut_off: bool,
    /// One for each facet asked for.
    pub facets: Vec<Facet>,
    hits: Vec<Hit>,
    views: Vec<Arc<View>>,
    /// Absent if the search had no text.
    scoring: Option<Scoring>,
}

/// One hit of a page.
#[derive(Clone, Copy, Debug)]
pub struct FoundDocument<'a> {
    /// The stored document.
    pub json: &'a [u8],
    /// The integer that ranked it and the BM25 score that it stands for, if the search had text.
    pub score: Option<(u32, f32)>,
}

impl SearchResults {
    /// The page's hits, best first.
    pub fn hits(&self) -> impl Iterator<Item = FoundDocument<'_>> {
        self.hits.iter().map(|hit| FoundDocument {
            json: self.views[hit.part as usize].slice.segments()[hit.segment as usize]
                .segment
                .stored()
                .record(hit.doc)
                .1,
            score: self.scoring.as_ref().map(|scoring| (hit.score, scoring.bm25(hit.score))),
        })
    }

    /// Reads a byte every `stride`. The loads are independent, so their misses overlap.
    fn touch_documents(&self, stride: usize, limit: usize) {
        let bytes =
            self.hits().flat_map(|hit| hit.json.iter().take(limit).step_by(stride).chain(hit.json.last()));
        std::hint::black_box(bytes.fold(0, |seen, byte| seen | byte));
    }
}

/// What the shards found, and with what scoring.
struct Round {
    views: Vec<Arc<View>>,
    partials: Vec<Partial>,
    scoring: Scoring,
}

impl Router {
    /// Runs a search.
    pub async fn search(
        &self,
        collection: &Collection,
        request: &SearchRequest<'_>,
    ) -> Result<SearchResults, RouterError> {
        let plan = Arc::new(request.plan(&collection.schema, &mut self.tokenizer.borrow_mut())?);
        let deadline = Instant::now() + plan.time_limit;
        let one_trip = if plan.clauses.is_empty() || plan.limit == 0 {
            self.rank(collection, &plan, Statistics::default(), false, deadline, |_| ViewChoice::Latest)
                .await?
        } else if let Some(cached) = { self.statistics.borrow().get(collection.id, &plan) } {
            let version = |at: usize| ViewChoice::Version(cached.versions[at]);
            self.rank(collection, &plan, cached.statistics, !cached.is_complete, deadline, version).await?
        } else {
            None
        };
        let round = match one_trip {
            Some(round) => round,
            None => Box::pin(self.count_then_rank(collection, &plan, deadline)).await?,
        };

        let is_cold = round.views.iter().any(|view| view.is_cold);
        let is_heavy = is_cold || round.partials.iter().map(Partial::size).sum::<usize>() > MAX_INLINE_MERGE;
        let merge = async move || {
            let results = round.merge(&plan);
            if is_cold {
                results.touch_documents(PAGE_BYTES, usize::MAX);
            } else {
                results.touch_documents(64, 512);
            }
            results
        };
        Ok(self.node.shard_options.compute_pool.run_if(is_heavy, merge).await)
    }

    async fn count_then_rank(
        &self,
        collection: &Collection,
        plan: &Arc<Plan>,
        deadline: Instant,
    ) -> Result<Round, RouterError> {
        let (mut views, mut total) = (Vec::new(), Statistics::default());
        for reply in self.fan_out(collection, |_| ShardRequest::Statistics(plan.clone())).await? {
            let (view, statistics) =
                expect_reply!(reply, Reply::Statistics { view, statistics } => (view, statistics));
            views.push(view);
            total.merge(&statistics);
        }
        self.statistics.borrow_mut().put(collection.id, views.iter().map(|view| view.version), plan, &total);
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
        deadline: Instant,
        view: impl Fn(usize) -> ViewChoice,
    ) -> Result<Option<Round>, RouterError> {
        let scoring = Scoring::new(plan, &statistics);
        let request = |at| ShardRequest::Search {
            plan: plan.clone(),
            scoring: scoring.clone(),
            view: view(at),
            with_statistics: recount,
            deadline,
        };
        let replies = self.fan_out(collection, request).await?;
        let mut round = Round {
            views: Vec::with_capacity(replies.len()),
            partials: Vec::with_capacity(replies.len()),
            scoring,
        };
        let mut total = Statistics::default();
        for reply in replies {
            let Reply::Searched { view, partial, statistics } = reply else { return Ok(None) };
            round.views.push(view);
            round.partials.push(partial);
            statistics.inspect(|statistics| total.merge(statistics));
        }
        if recount {
            round.scoring = Scoring::new(plan, &total);
            self.statistics.borrow_mut().put(
                collection.id,
                round.views.iter().map(|view| view.version),
                plan,
                &total,
            );
        }
        Ok(Some(round))
    }
}

impl Round {
    fn merge(self, plan: &Plan) -> SearchResults {
        let mut all = Partial::default();
        for (part, mut partial) in (0..).zip(self.partials) {
            partial.assign_to(part);
            all.merge(partial, plan);
        }
        all.hits.drain(..plan.offset.min(all.hits.len()));
        SearchResults {
            found: all.found,
            out_of: all.out_of,
            is_cut_off: all.is_cut_off,
            facets: all.summarize_facets(&self.views[0].schema, plan),
            hits: all.hits,
            views: self.views,
            scoring: (!plan.clauses.is_empty()).then_some(self.scoring),
        }
    }
}

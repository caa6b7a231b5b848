//! A search from request to results: joins first, then rounds that widen while too little is found.

mod curated;
mod facets;
mod joins;
mod pins;
mod related;
mod results;
mod round;
mod suggest;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;

pub use self::curated::CurationRequest;
pub use self::results::{FoundDocument, Row, SearchResults, Stage};
use self::round::{MAX_INLINE_MERGE, Round};
pub use self::suggest::Suggestion;
use super::Router;
use super::catalog::Collection;
use super::error::RouterError;
use crate::meters::Laps;
use crate::query::{Catalog, Condition, Plan, Search, SearchRequest};
use crate::runtime::Deadline;
use crate::schema::Schema;
use crate::search::SnippetOptions;
use crate::text::Tokenizer;

/// Once its hits are chosen, a search has at least this long to show them, even past its deadline.
pub const SHOWING_TIME: Duration = Duration::from_millis(100);

/// A number of documents or groups.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    /// Those that were seen.
    pub found: u64,
    /// Whether time ran out, so that there may be more.
    pub is_cut_off: bool,
}

impl Catalog for Router {
    fn schema(&self, name: &str) -> Option<Arc<Schema>> {
        self.collection(name).ok().map(|collection| collection.schema.clone())
    }
}

impl Router {
    /// Runs a search as it stands: no rule is fired, and its scope's filter must be in `within`.
    pub(super) async fn search(
        &self,
        collection: &Collection,
        request: &SearchRequest<'_>,
        marks: &SnippetOptions,
        deadline: &Deadline,
    ) -> Result<SearchResults, RouterError> {
        let started = Instant::now();
        let mut search = Search::new(request, &collection.schema, self, &mut self.tokenizer.borrow_mut())?;
        let (mut laps, mut stages) = (Laps(started), Vec::new());
        let mut note = |name, round: Option<&Round>| {
            laps.end(name);
            if request.explain {
                stages.push(Stage {
                    name,
                    ended: started.elapsed(),
                    shards: round.map(|round| round.timings.to_vec()).unwrap_or_default(),
                });
            }
        };
        note("plan", None);
        if search.has_joins() {
            Box::pin(self.resolve_joins_of(&mut search, deadline)).await?;
            note("join", None);
        }
        let mut round = loop {
            let mut round = self.round(collection, &search.plan, deadline).await?;
            note("search", Some(&round));
            let found = round.result.rows_found(&search.plan);
            let is_late = || deadline.has_passed();
            // Most splits find nothing, so they are questioned only once some have.
            let tests = if found > 0 && !is_late() { search.split_tests() } else { Vec::new() };
            if !tests.is_empty() {
                let has_passed = Box::pin(self.passed(collection, tests, &request.within, deadline)).await?;
                if is_late() {
                    round.result.is_cut_off = true;
                } else if search.keep_splits(&has_passed) {
                    continue;
                }
            }
            round.result.is_cut_off |= search.may_widen(found) && is_late();
            if round.result.is_cut_off
                || !search.widen(found, request, &collection.schema, &mut self.tokenizer.borrow_mut())?
            {
                break round;
            }
        };
        let mut is_cut_off = round.result.is_cut_off;
        if search.max_candidates.is_some() && !is_cut_off {
            match Box::pin(self.cap_variants(collection, &mut search, deadline)).await {
                Err(RouterError::TimedOut) => is_cut_off = true,
                Err(error) => return Err(error),
                Ok(false) => {}
                Ok(true) => {
                    round = self.round(collection, &search.plan, deadline).await?;
                    note("max_candidates", Some(&round));
                }
            }
        }
        if !search.pins.is_empty() {
            round =
                Box::pin(self.round_with_pins(collection, &mut search, &request.within, deadline)).await?;
            note("pins", Some(&round));
        }
        let mut elsewhere = Vec::new();
        if search.facets.iter().any(|facet| facet.link.is_some() || facet.is_top_k) {
            elsewhere = Box::pin(self.count_elsewhere(collection, &search, deadline)).await?;
            is_cut_off |= deadline.has_passed();
        }
        round.result.is_cut_off |= is_cut_off;

        let is_heavy = round.is_cold() || round.result.size() > MAX_INLINE_MERGE;
        let (schema, marks) = (collection.schema.clone(), marks.clone());
        let finish = move |tokenizer: &mut Tokenizer| {
            SearchResults::new(schema, search, round, &elsewhere, (&marks, tokenizer))
        };
        let mut results = self.compute(is_heavy, finish).await?;
        if results.search.facets.iter().any(facets::needs_parents) {
            Box::pin(self.add_parents(collection, &mut results, deadline)).await?;
        }
        note("merge", None);
        results.stages = stages;
        Ok(results)
    }

    /// A round whose result would mislead if it were partial.
    async fn whole_round(
        &self,
        collection: &Collection,
        plan: Plan,
        deadline: &Deadline,
    ) -> Result<Round, RouterError> {
        RouterError::unless_late(deadline)?;
        let round = self.round(collection, &Arc::new(plan), deadline).await?;
        if round.result.is_cut_off { Err(RouterError::TimedOut) } else { Ok(round) }
    }

    /// Whether some document `within` passes each of `tests`.
    async fn passed(
        &self,
        collection: &Collection,
        tests: Vec<Condition>,
        within: &Condition,
        deadline: &Deadline,
    ) -> Result<Vec<bool>, RouterError> {
        let passes = async |test| {
            let plan = Arc::new(Plan::counting(Condition::and([test, within.clone()])));
            Ok(self.round(collection, &plan, deadline).await?.result.found > 0)
        };
        try_join_all(tests.into_iter().map(passes)).await
    }

    /// Runs `work` on this core, or if it `is_heavy` on a side thread.
    pub async fn compute<T: Send + 'static>(
        &self,
        is_heavy: bool,
        work: impl FnOnce(&mut Tokenizer) -> T + Send + 'static,
    ) -> T {
        if !is_heavy {
            return work(&mut self.tokenizer.borrow_mut());
        }
        let level = self.simd();
        self.node.shard_options.compute_pool.run(move || work(&mut Tokenizer::new(level))).await
    }

    /// The number of documents, or of groups, that any of these searches found. They must be of one
    /// collection, and group alike.
    pub async fn count_union(
        &self,
        collection: &Collection,
        searches: &[&Search],
        deadline: &Deadline,
    ) -> Result<Count, RouterError> {
        let filter = Condition::or(searches.iter().map(|search| search.matching()));
        let grouping = searches.first().and_then(|search| search.plan.grouping.clone());
        let plan = Arc::new(Plan { grouping, ..Plan::counting(filter) });
        let result = self.round(collection, &plan, deadline).await?.result;
        // A large result is dropped where it may be off the core.
        let is_heavy = result.size() > MAX_INLINE_MERGE;
        let count = move |_: &mut _| Count { found: result.rows_found(&plan), is_cut_off: result.is_cut_off };
        Ok(self.compute(is_heavy, count).await)
    }

    /// Leaves each word its cheapest variants, and of those the ones in most matches. Returns whether
    /// any was dropped.
    async fn cap_variants(
        &self,
        collection: &Collection,
        search: &mut Search,
        deadline: &Deadline,
    ) -> Result<bool, RouterError> {
        let (Some(most), Some(tiered)) = (search.max_candidates, &search.plan.tiered) else {
            return Ok(false);
        };
        let filter = Condition::and([search.plan.text.clone(), search.plan.filter.clone()]);
        let plan = Plan { tiered: Some(tiered.clone()), counts_variants: true, ..Plan::counting(filter) };
        let mut variants: Vec<_> =
            self.whole_round(collection, plan, deadline).await?.result.variants.into_iter().collect();
        variants.sort_by_key(|&((word, cost, _), count)| (word, cost, Reverse(count)));
        let mut has_dropped = false;
        for of_word in variants.chunk_by(|(a, _), (b, _)| a.0 == b.0).filter(|of_word| of_word.len() > most) {
            let kept: Vec<_> =
                of_word[..most].iter().map(|((_, cost, term), _)| (term.clone(), *cost)).collect();
            search.restrict(of_word[0].0.0, &kept);
            has_dropped = true;
        }
        Ok(has_dropped)
    }
}

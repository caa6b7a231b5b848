//! Runs a plan over a slice, one span of one segment at a time.

use smallvec::SmallVec;

use super::collector::Collector;
use super::facets::{FacetCounter, FacetCounts};
use super::matcher::{Matcher, Sources, look_up};
use super::partial::Partial;
use super::ranker::{Allowed, Ranker};
use super::scorer::Scorer;
use super::statistics::Scoring;
use crate::budget::{Budget, Paused, Resumable};
use crate::index::{DocSet, LiveSegment, Slice, Span};
use crate::query::{Plan, SortSource};
use crate::schema::Schema;
use crate::simd::SimdLevel;

/// The least that a span is taken to cost.
const SPAN_NANOS: usize = 4000;
/// When sorting by a field, the floor is read again after this many matches.
const SORT_BATCH_DOCS: usize = 256;

/// One search of one slice.
pub struct SliceSearch<'a> {
    slice: &'a Slice,
    schema: &'a Schema,
    plan: &'a Plan,
    scoring: &'a Scoring,
    level: SimdLevel,
    next_segment: usize,
    current: Option<SegmentSearch<'a>>,
    matches: DocSet,
    result: Partial,
}

impl<'a> SliceSearch<'a> {
    /// A search that has done no work yet.
    pub fn new(
        slice: &'a Slice,
        schema: &'a Schema,
        plan: &'a Plan,
        scoring: &'a Scoring,
        level: SimdLevel,
    ) -> Self {
        let result = Partial { out_of: slice.live_count(), ..Partial::default() };
        Self {
            slice,
            schema,
            plan,
            scoring,
            level,
            next_segment: 0,
            current: None,
            matches: DocSet::new(level),
            result,
        }
    }

    /// The result. If `step` has not returned `Ok`, it covers what was seen and says so.
    pub fn finish(mut self) -> Partial {
        self.result.is_cut_off = self.current.is_some() || self.next_segment < self.slice.segments().len();
        self.finish_segment();
        self.result
    }

    fn begin_segment(&mut self, live: &'a LiveSegment) -> Option<SegmentSearch<'a>> {
        let (plan, segment) = (self.plan, &*live.segment);
        let clauses: SmallVec<[_; 4]> =
            plan.clauses.iter().map(|clause| (clause, look_up(segment, &clause.words))).collect();
        let sources = Sources { live, schema: self.schema, level: self.level, clauses: &clauses };
        let matcher = Matcher::new(&sources, &plan.condition)?;
        let scorers =
            clauses.iter().zip(&self.scoring.clauses).filter_map(|((clause, postings), &scoring)| {
                Some(Scorer::new(
                    self.level,
                    postings.as_ref()?,
                    scoring,
                    segment.text(clause.words.field)?.norm(),
                ))
            });

        let limit = plan.hits_to_rank();
        let best_score_first =
            plan.sort.first().is_some_and(|key| key.source == SortSource::Score && key.descending);
        let known_count = matcher.known_count();
        let mut search = SegmentSearch {
            live,
            matcher,
            ranker: Ranker::new(self.level, if limit > 0 { scorers.collect() } else { Vec::new() }),
            collector: (limit > 0).then(|| Collector::new(segment, &plan.sort, limit)),
            facets: plan.facets.iter().map(|&field| segment.column(field).map(FacetCounter::new)).collect(),
            order: match (best_score_first, plan.matches_any_clause()) {
                (true, true) => Order::BestOfClauses,
                (true, false) => Order::BestOfMatches,
                (false, _) => {
                    Order::Keys { need_score: plan.sort.iter().any(|key| key.source == SortSource::Score) }
                }
            },
            must_count: plan.count && known_count.is_none(),
            found: known_count.unwrap_or(0).into(),
            next_span: Span::starting_at(0, segment.doc_count()),
        };
        if let Some(collector) = search.collector.as_mut().filter(|_| best_score_first) {
            collector.raise_floor(self.result.hits.get(limit - 1).map_or(0, |hit| hit.score));
            if search.order == Order::BestOfClauses && collector.floor() == 0 {
                search.ranker.seed(live.deleted().len() as usize, collector);
            }
        }
        Some(search)
    }

    fn finish_segment(&mut self) {
        let Some(SegmentSearch { live, mut ranker, collector, facets, order, found, .. }) =
            self.current.take()
        else {
            return;
        };
        let index = self.next_segment as u32 - 1;
        let mut hits = collector
            .map_or_else(Vec::new, |collector| collector.into_hits(self.schema, &live.segment, index));
        if order == (Order::Keys { need_score: false }) && !self.plan.clauses.is_empty() {
            hits.iter_mut().for_each(|hit| hit.score = ranker.score(&[hit.doc])[0]);
        }
        let facets =
            facets.into_iter().map(|counter| counter.map_or_else(FacetCounts::default, FacetCounter::finish));
        self.result.merge(Partial { found, hits, facets: facets.collect(), ..Partial::default() }, self.plan);
    }
}

impl Resumable for SliceSearch<'_> {
    fn step(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        loop {
            if let Some(search) = &mut self.current {
                while let Some(span) = search.next_span.filter(|_| search.has_work()) {
                    budget.spend(SPAN_NANOS)?;
                    budget.charge(search.search_span(span, self.level, &mut self.matches) * 2);
                    search.next_span = Span::starting_at(span.end, search.live.segment.doc_count());
                }
                self.finish_segment();
            }
            let Some(live) = self.slice.segments().get(self.next_segment) else { return Ok(()) };
            self.next_segment += 1;
            self.current = self.begin_segment(live);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    /// Best score first, and any live document with a clause matches: no match set is needed.
    BestOfClauses,
    /// Best score first, among the matches.
    BestOfMatches,
    /// Some other key first.
    Keys { need_score: bool },
}

struct SegmentSearch<'a> {
    live: &'a LiveSegment,
    matcher: Matcher<'a>,
    ranker: Ranker<'a>,
    /// Absent when no hit is wanted.
    collector: Option<Collector<'a>>,
    facets: Vec<Option<FacetCounter<'a>>>,
    order: Order,
    must_count: bool,
    found: u64,
    next_span: Option<Span>,
}

impl SegmentSearch<'_> {
    fn has_work(&self) -> bool {
        self.must_count
            || !self.facets.is_empty()
            || self.collector.as_ref().is_some_and(|collector| !collector.is_finished())
    }

    /// Returns the number of matches that were found on the way.
    fn search_span(&mut self, span: Span, level: SimdLevel, matches: &mut DocSet) -> usize {
        if let Some(collector) = self.collector.as_mut().filter(|_| self.order == Order::BestOfClauses) {
            self.ranker.rank_span(
                span,
                self.live.deleted_in(span).map_or(Allowed::All, Allowed::Except),
                collector,
            );
            if !self.must_count && self.facets.is_empty() {
                return 0;
            }
        }
        self.matcher.select(span, matches);
        let count = matches.len();
        if count == 0 {
            return 0;
        }
        self.found += if self.must_count { count as u64 } else { 0 };
        self.facets.iter_mut().flatten().for_each(|counter| counter.count(matches.list()));

        match (&mut self.collector, self.order) {
            (None, _) | (_, Order::BestOfClauses) => {}
            (Some(collector), Order::BestOfMatches) => {
                self.ranker.rank_matches(matches, count, self.live.segment.doc_count(), collector);
            }
            (Some(collector), Order::Keys { need_score }) => {
                collector.prefilter(level, matches);
                let mut competitive = Vec::new();
                for docs in matches.list().chunks(SORT_BATCH_DOCS) {
                    competitive.clear();
                    collector.keep_competitive(docs, &mut competitive);
                    collector.collect(
                        &competitive,
                        if need_score { self.ranker.score(&competitive) } else { &[] },
                    );
                }
            }
        }
        count
    }
}

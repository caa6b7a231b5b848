//! Runs a plan over a slice, one span of one segment at a time.

use smallvec::SmallVec;

use super::collector::Collector;
use super::facets::{FacetCounter, FacetCounts};
use super::groups::Grouper;
use super::keys::Keys;
use super::matcher::{Matcher, Sources, look_up};
use super::partial::Partial;
use super::ranker::{Allowed, Ranker};
use super::scorer::Scorer;
use super::statistics::{Scoring, Statistics};
use super::tiered::TieredMatcher;
use crate::budget::{Budget, Interrupt, Paused, Resumable};
use crate::index::{DocOrdinal, DocSet, LiveSegment, Slice, Span};
use crate::query::{Plan, SortKey};
use crate::simd::SimdLevel;

/// The least that a span is taken to cost.
const SPAN_NANOS: usize = 4000;
/// When every match is looked at, they are taken this many at a time.
const BATCH_DOCS: usize = 256;

/// One search of one slice.
pub struct SliceSearch<'a> {
    slice: &'a Slice,
    plan: &'a Plan,
    scoring: &'a Scoring,
    level: SimdLevel,
    /// The least that opening a segment or searching a span costs. A heavy plan pauses after each.
    piece_nanos: usize,
    interrupt: Interrupt<'a>,
    next_segment: usize,
    /// Boxed, since a search is part of a task, which is copied as it starts.
    current: Option<Box<SegmentSearch<'a>>>,
    matches: DocSet,
    result: Partial,
}

impl<'a> SliceSearch<'a> {
    /// A search that has done no work yet.
    pub fn new(slice: &'a Slice, plan: &'a Plan, scoring: &'a Scoring, level: SimdLevel) -> Self {
        slice.touch_terms(Statistics::words_of(plan));
        let mut result = Partial { out_of: slice.live_count(), ..Partial::default() };
        result.tallies.resize_with(plan.tallies.len(), FacetCounts::default);
        Self {
            slice,
            plan,
            scoring,
            level,
            piece_nanos: if plan.is_heavy() { Budget::STEP_NANOS } else { SPAN_NANOS },
            interrupt: Interrupt::NEVER,
            next_segment: 0,
            current: None,
            matches: DocSet::new(level),
            result,
        }
    }

    /// Lets `interrupt` end a step early. The result then says that it was cut off.
    pub fn interrupted_by(self, interrupt: Interrupt<'a>) -> Self {
        Self { interrupt, ..self }
    }

    /// The result. If `step` has not returned `Ok`, it covers what was seen and says so.
    pub fn finish(mut self) -> Partial {
        self.result.is_cut_off = self.current.is_some() || self.next_segment < self.slice.segments().len();
        self.finish_segment();
        self.result
    }

    fn begin_segment(&mut self, live: &'a LiveSegment) -> Option<Box<SegmentSearch<'a>>> {
        let (plan, segment, level, interrupt) = (self.plan, &*live.segment, self.level, self.interrupt);
        let clauses: SmallVec<[_; 4]> =
            plan.clauses.iter().map(|clause| (clause, look_up(segment, &clause.words))).collect();
        let matcher = Matcher::with_clauses(
            &Sources { live, level, clauses: &clauses, interrupt },
            &[&plan.text, &plan.filter],
        )?;
        let clauses_are_terms = clauses.iter().flat_map(|(_, terms)| terms).all(|terms| terms.len() == 1);
        let limit = plan.hits_to_rank();
        let is_ranked = limit > 0 || plan.grouping.is_some();
        let ranking = match plan
            .tiered
            .as_ref()
            .map(|tiered| (TieredMatcher::new(live, tiered, level, interrupt), tiered.selects))
        {
            Some((Some(tiered), _)) => Ranking::Tiered(tiered.into()),
            Some((None, true)) => return None,
            _ => {
                let scorers = Scorer::all(
                    live,
                    plan,
                    clauses.into_iter().map(|(_, postings)| postings),
                    self.scoring,
                    level,
                );
                Ranking::Bm25(Ranker::new(
                    level,
                    scorers.flatten().filter(|_| is_ranked).collect(),
                    plan.clauses_cover_matches,
                ))
            }
        };
        let text_selects = plan.tiered.as_ref().is_some_and(|tiered| tiered.selects);
        let best_score_first = plan.sort.first().is_some_and(|key| key.is_score() && key.descending);
        let keys = || {
            Keys::new(live, &plan.sort, if plan.tiered.is_some() { 1.0 } else { self.scoring.bm25(1) }, level)
        };
        let known_count = matcher.known_count(&plan.text).filter(|_| !text_selects);
        let mut search = Box::new(SegmentSearch {
            live,
            interrupt,
            matcher,
            text_selects,
            ranking,
            keeper: match &plan.grouping {
                Some(grouping) => Keeper::Groups(Grouper::new(segment, plan, grouping, keys()).into()),
                None if limit > 0 => Keeper::Hits(Collector::new(keys(), limit, plan.after.as_deref())),
                None => Keeper::Nothing,
            },
            tallies: plan.tallies.iter().map(|&field| segment.column(field).map(FacetCounter::new)).collect(),
            counts_variants: plan.counts_variants,
            order: match (
                best_score_first && plan.grouping.is_none(),
                clauses_are_terms && plan.matches_any_clause(),
            ) {
                (true, true) => Order::BestOfClauses,
                (true, false) => Order::BestOfMatches,
                (false, _) => Order::Keys {
                    need_score: plan.sort.iter().any(|key| key.is_score() || key.computes_with_score()),
                },
            },
            must_count: plan.count && known_count.is_none(),
            found: known_count.unwrap_or(0).into(),
            next_span: Span::starting_at(0, segment.doc_count()),
        });
        if let (Keeper::Hits(collector), true) = (&mut search.keeper, best_score_first) {
            collector.raise_floor(self.result.hits.get(limit - 1).map_or(0, |hit| hit.score));
            if let (Ranking::Bm25(ranker), Order::BestOfClauses, 0, None) =
                (&mut search.ranking, search.order, collector.least_rank(), &plan.after)
            {
                ranker.seed(live.deleted().len() as usize, collector);
            }
        }
        Some(search)
    }

    fn finish_segment(&mut self) {
        let Some(search) = self.current.take() else { return };
        let SegmentSearch { mut ranking, keeper, tallies, found, .. } = *search;
        let tallies = tallies
            .into_iter()
            .map(|counter| counter.map_or_else(FacetCounts::default, FacetCounter::finish));
        let mut own = Partial { found, tallies: tallies.collect(), ..Partial::default() };
        match keeper {
            Keeper::Hits(collector) => own.hits = collector.into_hits(),
            Keeper::Groups(grouper) => own.groups = grouper.finish(),
            Keeper::Nothing => {}
        }
        let lacks_scores = self.plan.is_scored() && !self.plan.sort.iter().any(SortKey::is_score);
        let mut scores = Vec::new();
        for hit in own.all_hits() {
            hit.segment = self.next_segment as u32 - 1;
            if lacks_scores {
                ranking.score(&[hit.doc], &mut scores);
                hit.score = scores[0];
            }
        }
        if let Ranking::Tiered(tiered) = ranking {
            tiered.add_variants_to(&mut own.variants);
        }
        self.result.merge(own, self.plan);
    }
}

impl Resumable for SliceSearch<'_> {
    fn step(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        loop {
            if let Some(search) = &mut self.current {
                while let Some(span) = search.next_span.filter(|_| search.has_work()) {
                    budget.spend(self.piece_nanos)?;
                    budget.charge(search.search_span(span, &mut self.matches) * 2);
                    self.interrupt.check()?;
                    search.next_span = Span::starting_at(span.end, search.live.segment.doc_count());
                }
                self.finish_segment();
            }
            let Some(live) = self.slice.segments().get(self.next_segment) else { return Ok(()) };
            budget.spend(self.piece_nanos)?;
            let begun = self.begin_segment(live);
            self.interrupt.check()?;
            self.next_segment += 1;
            self.current = begun;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    /// Best score first, and any live document with a clause matches: no match set is needed.
    BestOfClauses,
    /// Best score first, among the matches.
    BestOfMatches,
    /// Every match is looked at.
    Keys { need_score: bool },
}

enum Ranking<'a> {
    Bm25(Ranker<'a>),
    Tiered(Box<TieredMatcher<'a>>),
}

impl Ranking<'_> {
    /// Makes `scores` those of `docs`, which increase within one span.
    fn score(&mut self, docs: &[DocOrdinal], scores: &mut Vec<u64>) {
        scores.clear();
        match self {
            Self::Bm25(ranker) => scores.extend(ranker.score(docs).iter().copied().map(u64::from)),
            Self::Tiered(tiered) => tiered.score(docs, scores),
        }
    }
}

#[allow(
    clippy::large_enum_variant,
    reason = "there is one for a segment, and the large one is the usual one"
)]
enum Keeper<'a> {
    Hits(Collector<'a>),
    Groups(Box<Grouper<'a>>),
    Nothing,
}

struct SegmentSearch<'a> {
    live: &'a LiveSegment,
    interrupt: Interrupt<'a>,
    matcher: Matcher<'a>,
    /// Whether the tiered ranking finds the candidates, which the matcher only narrows.
    text_selects: bool,
    ranking: Ranking<'a>,
    keeper: Keeper<'a>,
    tallies: Vec<Option<FacetCounter<'a>>>,
    counts_variants: bool,
    order: Order,
    must_count: bool,
    found: u64,
    next_span: Option<Span>,
}

impl SegmentSearch<'_> {
    fn has_work(&self) -> bool {
        self.must_count
            || !self.tallies.is_empty()
            || match &self.keeper {
                Keeper::Hits(collector) => !collector.is_finished(),
                Keeper::Groups(_) => true,
                Keeper::Nothing => false,
            }
    }

    /// Returns the number of matches that were found on the way.
    fn search_span(&mut self, span: Span, matches: &mut DocSet) -> usize {
        if let (Keeper::Hits(collector), Ranking::Bm25(ranker), Order::BestOfClauses) =
            (&mut self.keeper, &mut self.ranking, self.order)
        {
            ranker.rank_span(
                span,
                self.live.deleted_in(span).map_or(Allowed::All, Allowed::Except),
                collector,
            );
            if !self.must_count && self.tallies.is_empty() {
                return 0;
            }
        }
        match &mut self.ranking {
            Ranking::Tiered(tiered) if self.text_selects => {
                tiered.select(span, matches);
                self.matcher.narrow(matches);
            }
            _ => self.matcher.select(span, matches),
        }
        let count = matches.len();
        if count == 0 || self.interrupt.is_raised() {
            return 0;
        }
        self.found += if self.must_count { count as u64 } else { 0 };
        self.tallies.iter_mut().flatten().for_each(|counter| counter.count(matches, count));
        if let (Ranking::Tiered(tiered), true) = (&mut self.ranking, self.counts_variants) {
            tiered.count_variants(matches.list());
        }
        self.keep(matches, count);
        count
    }

    fn keep(&mut self, matches: &mut DocSet, count: usize) {
        let (mut docs, mut scores) = (Vec::new(), Vec::new());
        match (&mut self.keeper, &mut self.ranking, self.order) {
            (Keeper::Hits(collector), Ranking::Bm25(ranker), Order::BestOfMatches) => {
                ranker.rank_matches(matches, count, self.live.segment.doc_count(), collector);
            }
            (Keeper::Hits(collector), Ranking::Tiered(tiered), Order::BestOfMatches) => {
                tiered.rank(matches, count, collector)
            }
            (Keeper::Hits(collector), ranking, Order::Keys { need_score }) => {
                collector.prefilter(matches);
                for batch in matches.list().chunks(BATCH_DOCS).take_while(|_| !self.interrupt.is_raised()) {
                    batch.clone_into(&mut docs);
                    collector.keep_contenders(0, &mut docs);
                    if need_score {
                        ranking.score(&docs, &mut scores);
                    }
                    collector.collect(&docs, &scores);
                }
            }
            (Keeper::Groups(grouper), ranking, Order::Keys { need_score }) => {
                for batch in matches.list().chunks(BATCH_DOCS).take_while(|_| !self.interrupt.is_raised()) {
                    if need_score {
                        ranking.score(batch, &mut scores);
                    }
                    grouper.collect(batch, &scores);
                }
            }
            _ => {}
        }
    }
}

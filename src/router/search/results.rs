//! One page of a search, and the documents behind it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::facets::values_to_list;
use super::round::{Round, ShardTiming};
use crate::query::{Distance, Pins, QueryError, Search, Served, SortKey};
use crate::schema::{FieldId, Schema};
use crate::search::{Facet, FacetCounts, Hit, Located, SnippetOptions, aggregate, clause_scores, group_name};
use crate::simd::SimdLevel;
use crate::store::begin_reading;
use crate::text::{Tokenizer, WordRules};

const PAGE_BYTES: usize = 4096;

/// One step of a search, for `explain`.
#[derive(Clone, Debug)]
pub struct Stage {
    /// What it did.
    pub name: &'static str,
    /// Since the search began.
    pub ended: Duration,
    /// Empty for a step of the router's own.
    pub shards: Vec<ShardTiming>,
}

/// A place on the page: a hit, or a group of them.
#[derive(Clone, Debug)]
pub struct Row {
    hits: Range<usize>,
    /// Its matches.
    pub found: u64,
    /// For a group, one for each of the search's aggregations.
    pub aggregations: Vec<Value>,
}

/// What a search found.
pub struct SearchResults {
    /// The schema that it was planned by.
    pub schema: Arc<Schema>,
    /// The search, as it was after widening.
    pub search: Search,
    /// The number of matches, or of groups.
    pub found: u64,
    /// The number of matches.
    pub found_docs: u64,
    /// The number of documents in the collection.
    pub out_of: u64,
    /// Whether time ran out, so that hits and counts cover only part of the collection.
    pub is_cut_off: bool,
    /// The page, best first.
    pub rows: Vec<Row>,
    /// One for each of the search's facets.
    pub facets: Vec<Facet>,
    /// One for each of the search's aggregations.
    pub aggregations: Vec<Value>,
    /// Empty unless the request asks for them.
    pub stages: Vec<Stage>,
    /// From a curation rule.
    pub metadata: Option<Box<Map<String, Value>>>,
    /// What this page and those before it hold.
    pub served: Served,
    last_ranked: Option<Hit>,
    hits: Vec<Hit>,
    round: Round,
}

/// One hit of a page.
#[derive(Clone, Copy)]
pub struct FoundDocument<'a> {
    results: &'a SearchResults,
    hit: &'a Hit,
}

/// Where the next page begins.
#[derive(Default)]
struct PageEnd {
    served: Served,
    last_ranked: Option<Hit>,
}

/// The page's rows, from the pinned ones followed by the ranked ones. `hit` gives a row's best.
fn page_of<T>(mut rows: Vec<T>, hit: fn(&mut T) -> &mut Hit, search: &Search, end: &mut PageEnd) -> Vec<T> {
    let pin = |row: &mut T| search.pins.get((hit(row).pin as usize).checked_sub(1)?).map(|pin| pin.position);
    let positions: Vec<_> = rows.iter_mut().map_while(pin).collect();
    search.buckets.inspect(|&buckets| {
        Hit::sort_in_buckets(&mut rows[positions.len()..], hit, buckets, &search.plan.sort)
    });
    if !positions.is_empty() {
        let ranked = rows.split_off(positions.len());
        let pinned = positions.into_iter().zip(rows).skip(search.served.pinned);
        rows = Pins::place(ranked, pinned, search.served.rows).collect();
    }
    rows.truncate(search.page.end);
    end.served.rows = search.served.rows.saturating_add(rows.len() as u64);
    end.served.pinned = search.served.pinned.saturating_add(rows.iter_mut().filter_map(pin).count());
    end.last_ranked = rows.iter_mut().map(hit).rfind(|hit| hit.pin == 0).cloned();
    rows.drain(..search.page.start.min(rows.len()));
    rows
}

impl SearchResults {
    /// `elsewhere` has the counts of the facets that the round did not tally, in their order.
    pub(super) fn new(
        schema: Arc<Schema>,
        search: Search,
        mut round: Round,
        elsewhere: &[FacetCounts],
        (marks, tokenizer): (&SnippetOptions, &mut Tokenizer),
    ) -> Result<Self, QueryError> {
        let (plan, all, none) = (&*search.plan, &mut round.result, FacetCounts::default());
        let place_of = |field: Option<(FieldId, _)>| {
            plan.tallies.iter().position(|own| Some(*own) == field.map(|(id, _)| id))
        };
        let aggregations = |found: u64, tallies: &[FacetCounts]| {
            let each = search
                .aggregations
                .iter()
                .map(|each| aggregate(each, found, place_of(each.field).map_or(&none, |at| &tallies[at])));
            each.collect::<Result<Vec<_>, _>>()
        };

        let (mut facets, mut elsewhere, plain) =
            (Vec::with_capacity(search.facets.len()), elsewhere.iter(), WordRules::default());
        for request in &search.facets {
            let place = place_of(request.field).filter(|_| request.link.is_none() && !request.is_top_k);
            let counts = if request.link.is_some() || request.is_top_k {
                elsewhere.next()
            } else {
                place.map(|at| &all.tallies[at])
            };
            let groups: Option<Vec<_>> = place
                .filter(|_| plan.grouping.is_some())
                .map(|at| all.groups().map(|group| &group.tallies[at]).collect());
            let owner = request.link.as_ref().map_or(&*schema, |link| &link.schema);
            let rules = request.field.map_or(&plain, |(field, _)| &owner.field(field).word_rules);
            let listed = values_to_list(request, search.max_facet_values);
            facets.push(counts.unwrap_or(&none).summarize(
                request,
                groups.as_deref(),
                listed,
                (rules, marks, tokenizer),
            ));
        }

        let found = all.rows_found(plan);
        let mut end = PageEnd::default();
        let (mut hits, mut rows) = (Vec::new(), Vec::with_capacity(search.page.len().min(found as usize)));
        if plan.grouping.is_some() {
            for group in page_of(all.take_best_groups(plan), |group| &mut group.hits[0], &search, &mut end) {
                let aggregations = aggregations(group.found, &group.tallies)?;
                rows.push(Row {
                    hits: hits.len()..hits.len() + group.hits.len(),
                    found: group.found,
                    aggregations,
                });
                hits.extend(group.hits);
            }
        } else {
            hits = page_of(std::mem::take(&mut all.hits), |hit| hit, &search, &mut end);
            rows.extend((0..hits.len()).map(|at| Row {
                hits: at..at + 1,
                found: 1,
                aggregations: Vec::new(),
            }));
        }
        let (aggregations, found_docs, out_of, is_cut_off) =
            (aggregations(all.found, &all.tallies)?, all.found, all.out_of, all.is_cut_off);
        // A large result is dropped here, where it may be off the core.
        *all = Default::default();
        let results = Self {
            schema,
            search,
            found,
            found_docs,
            out_of,
            is_cut_off,
            rows,
            facets,
            aggregations,
            stages: Vec::new(),
            metadata: None,
            served: end.served,
            last_ranked: end.last_ranked,
            hits,
            round,
        };
        if results.round.is_cold() {
            results.extents().for_each(begin_reading);
            results.touch_documents(PAGE_BYTES, usize::MAX)
        } else {
            results.touch_documents(64, 512)
        }
        Ok(results)
    }

    /// What a later page needs in order to score as this one did.
    pub fn statistics(&self) -> Box<[u64]> {
        self.round.statistics.to_list()
    }

    /// The place in the order of the last hit so far that was not pinned. A cursor is made of this.
    pub fn last_ranked(&self) -> Option<&[u8]> {
        self.last_ranked.as_ref().map(Hit::order)
    }

    /// The version of each view that it read.
    pub(super) fn versions(&self) -> impl Iterator<Item = u64> {
        self.round.views.iter().take(self.round.timings.len()).map(|view| view.version)
    }

    /// Every hit of the page, in order.
    pub fn hits(&self) -> impl Iterator<Item = FoundDocument<'_>> {
        self.hits.iter().map(|hit| FoundDocument { results: self, hit })
    }

    /// A row's hits, each with its place among all of the page's.
    pub fn hits_of(&self, row: &Row) -> impl Iterator<Item = (usize, FoundDocument<'_>)> + use<'_> {
        row.hits.clone().map(|at| (at, FoundDocument { results: self, hit: &self.hits[at] }))
    }

    /// A row's best hit.
    pub fn best_of(&self, row: &Row) -> FoundDocument<'_> {
        FoundDocument { results: self, hit: &self.hits[row.hits.start] }
    }

    fn extents(&self) -> impl Iterator<Item = &[u8]> {
        self.hits().map(|hit| hit.located().segment.stored().extent(hit.hit.doc))
    }

    /// Reads a byte every `stride`. The loads are independent, so their misses overlap.
    fn touch_documents(&self, stride: usize, limit: usize) {
        let bytes =
            self.extents().flat_map(|json| json.iter().take(limit).step_by(stride).chain(json.last()));
        std::hint::black_box(bytes.fold(0, |seen, byte| seen | byte));
    }
}

impl<'a> FoundDocument<'a> {
    #[inline]
    pub(super) fn located(self) -> Located<'a> {
        self.results.round.locate(self.hit)
    }

    /// The stored document.
    #[inline]
    pub fn json(self) -> Cow<'a, [u8]> {
        self.located().json()
    }

    /// The length of [`Self::json`].
    #[inline]
    pub fn json_len(self) -> usize {
        self.located().json_len()
    }

    /// Its id.
    pub fn id(self) -> &'a [u8] {
        self.located().id()
    }

    /// What names its row within the collection: its group's values, or if there are no groups its id.
    pub fn row_name(self) -> Box<[u8]> {
        let grouping = self.results.search.plan.grouping.as_ref();
        grouping.map_or_else(|| self.id().into(), |grouping| group_name(self.located(), grouping))
    }

    /// Its position, if it was pinned.
    pub fn pinned_at(self) -> Option<u32> {
        self.results.search.pins.get((self.hit.pin as usize).checked_sub(1)?).map(|pin| pin.position)
    }

    /// The integer that ranked it, if it was ranked and the search had text.
    pub fn text_match(self) -> Option<u64> {
        (self.results.search.plan.is_scored() && self.hit.pin == 0).then_some(self.hit.score)
    }

    /// Its BM25 score, if that is the ranking.
    pub fn bm25(self) -> Option<f64> {
        self.text_match()
            .filter(|_| self.results.search.plan.tiered.is_none())
            .map(|score| self.results.round.scoring.bm25(score))
    }

    /// What each of the plan's clauses, and then each of its constants, adds to its BM25 score.
    pub fn clause_scores(self, level: SimdLevel) -> impl Iterator<Item = f64> {
        let SearchResults { round, search, .. } = self.results;
        let live = &round.views[self.hit.part as usize].slice.segments()[self.hit.segment as usize];
        clause_scores(live, self.hit.doc, &search.plan, &round.scoring, level)
            .into_iter()
            .map(|score| round.scoring.bm25(score.into()))
    }

    /// Its sort keys, in a form that compares with those of another search that has keys of the same kinds.
    pub fn comparable_keys(self) -> Vec<u8> {
        let (mut hit, sort) = (self.hit.clone(), &self.results.search.plan.sort);
        // The integer score is scaled to each query.
        if let Some((score, index)) = self.bm25().zip(sort.iter().position(SortKey::is_score)) {
            hit.set_key(sort, index, score.to_bits());
        }
        hit.keys().to_vec()
    }

    /// The whole metres to its nearest point.
    pub fn meters(self, distance: &Distance) -> Option<u64> {
        self.located().meters(distance)
    }

    /// Its encoded values of a facet, as it lists them.
    pub fn listed(self, field: FieldId) -> impl Iterator<Item = &'a [u8]> {
        self.located().listed(field)
    }
}

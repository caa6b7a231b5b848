//! A checked request: the plan for the shards, and what the router makes of their answers.

use std::sync::Arc;

use super::aggregations::{Aggregation, parse_aggregations};
use super::condition::Condition;
use super::curation::Pin;
use super::error::QueryError;
use super::facets::{FacetRequest, parse_facets};
use super::filter::parse_filters;
use super::join::Join;
use super::lists::list;
use super::names::{Catalog, Names};
use super::plan::{Grouping, Plan};
use super::request::{MAX_HITS, SearchRequest, Served};
use super::scope::Scope;
use super::sort::{Buckets, SortKey, SortSource, parse_sort};
use super::text::{Relaxation, TextQuery, Widening, plan_text};
use crate::schema::{Projection, Schema};
use crate::text::Tokenizer;

const MAX_GROUP_LIMIT: usize = 99;
const MAX_GROUP_FIELDS: usize = 16;

/// A search that is ready to run.
#[derive(Debug)]
pub struct Search {
    /// What the shards run. [`Self::widen`] changes it.
    pub plan: Arc<Plan>,
    /// The words of `q`, if it has any.
    pub text: Option<Arc<TextQuery>>,
    /// The facets, in the order asked for.
    pub facets: Vec<FacetRequest>,
    /// How many values each facet lists.
    pub max_facet_values: usize,
    /// The aggregations, in the order asked for.
    pub aggregations: Vec<Aggregation>,
    /// Which of the ranked hits are the page. The plan may rank more.
    pub page: std::ops::Range<usize>,
    /// How the best hits' scores are made to tie.
    pub buckets: Option<Buckets>,
    /// The joins that a match meets, whose documents come back with it.
    pub joins: Vec<Join>,
    /// How many variants each word may have.
    pub max_candidates: Option<usize>,
    /// By position.
    pub pins: Vec<Pin>,
    /// The pinned documents that are shown, once the router has taken them out of the plan.
    pub pinned: Condition,
    /// What the pages before the cursor held.
    pub served: Served,
    /// What the caller's key shows of a document.
    pub shown: Projection,
    /// Whether that key has a filter.
    pub is_bound: bool,
    widening: Option<Widening>,
}

impl Search {
    /// Checks a request against a schema and plans it.
    pub fn new(
        request: &SearchRequest<'_>,
        schema: &Schema,
        catalog: &dyn Catalog,
        tokenizer: &mut Tokenizer,
    ) -> Result<Self, QueryError> {
        let end = request.offset.saturating_add(request.limit as u64);
        if end > MAX_HITS as u64 {
            return Err(QueryError::TooDeep { end, limit: MAX_HITS });
        }
        let names =
            Names { is_strict: request.validate_field_names, ..Names::new(schema, catalog, request.scope) };
        // A rule's joins were held to its writer's key.
        let as_owner = Names { scope: Scope::ALL, ..names };
        let mut filter = parse_filters(request.filter_by, names, tokenizer)?.unwrap_or(Condition::ALL);
        let joins = Join::all_in(&filter);
        if !request.within.is_all() {
            filter = Condition::and([filter, request.within.clone()]);
        }
        for text in request.owner_filters {
            filter = Condition::and([filter].into_iter().chain(parse_filters(&[text], as_owner, tokenizer)?));
        }
        if !request.pins.hidden.is_empty() {
            filter = Condition::and([filter, Condition::Ids(request.pins.hidden.clone()).negated()]);
        }
        let (after, grouping) = (request.after.clone(), grouping(request, names.reading("group_by"))?);
        let mut plan = Plan {
            after,
            statistics: request.statistics.clone(),
            grouping,
            offset: request.offset as usize,
            limit: request.limit,
            ..Plan::counting(filter)
        };
        let (text, widening) = plan_text(request.q, &request.text, names.reading("q"), tokenizer, &mut plan)?;
        let buckets;
        (plan.sort, buckets) = parse_sort(
            request.sort_by,
            if request.is_sorted_by_owner { as_owner } else { names.reading("sort_by") },
            plan.is_scored(),
            tokenizer,
        )?;
        if plan.grouping.is_none() && plan.sort.iter().any(|key| matches!(key.source, SortSource::GroupSize))
        {
            return Err(QueryError::item("sort_by", "_group_found", "it needs `group_by`"));
        }
        if buckets.is_some() && plan.after.is_some() {
            return Err(QueryError::item("sort_by", request.sort_by, "buckets cannot be paged by `cursor`"));
        }
        let page = plan.offset..end as usize;
        if buckets.is_some() && plan.limit > 0 {
            (plan.offset, plan.limit) = (0, page.end.max(Buckets::HITS));
        }
        let facets = parse_facets(request, names.reading("facet_by"), tokenizer)?;
        let aggregations = parse_aggregations(request.aggregations, names.reading("aggregations"))?;
        let own_facets = facets.iter().filter(|facet| facet.link.is_none() && !facet.is_top_k);
        let fields = own_facets
            .filter_map(|facet| facet.field)
            .chain(aggregations.iter().filter_map(|each| each.field));
        for (field, _) in fields {
            plan.tallies.extend((!plan.tallies.contains(&field)).then_some(field));
        }
        let (max_facet_values, max_candidates) = (request.max_facet_values, request.text.max_candidates);
        Ok(Self {
            plan: Arc::new(plan),
            text,
            facets,
            max_facet_values,
            aggregations,
            page,
            buckets,
            joins,
            max_candidates,
            pins: request.pins.in_order()?,
            pinned: Condition::NONE,
            served: request.served,
            shown: names.shown(),
            is_bound: !request.scope.filter_by.is_empty(),
            widening,
        })
    }

    /// All that it finds, as one condition.
    pub fn matching(&self) -> Condition {
        Condition::or([self.plan.matching(), self.pinned.clone()])
    }

    /// Whether its order depends on a value that the caller may not see. A cursor would hold that value.
    pub fn sorts_by_hidden(&self, schema: &Schema) -> bool {
        self.plan.sort.iter().any(|key| key.reads_hidden(schema, &self.shown))
    }

    /// Whether the router has joins to resolve.
    pub fn has_joins(&self) -> bool {
        let in_key = |key: &SortKey| match &key.source {
            SortSource::Rules(rules) => rules.iter().any(|(condition, _)| condition.has_join()),
            source => matches!(source, SortSource::Joined(_)),
        };
        self.plan.filter.has_join() || self.plan.sort.iter().any(in_key)
    }

    /// Leaves a word only these variants, each with its cost.
    pub fn restrict(&mut self, word: usize, kept: &[(Box<str>, u8)]) {
        Arc::make_mut(&mut self.plan).tiered.iter_mut().for_each(|tiered| tiered.restrict(word, kept));
    }

    /// Whether `found` is so few that the search could go on to widen.
    pub fn may_widen(&self, found: u64) -> bool {
        self.widening.as_ref().is_some_and(|widening| widening.may_go_on(found))
    }

    /// Loosens the plan by one step, if `found` is too few and there is a step left.
    /// The other arguments are those that it was made from.
    pub fn widen(
        &mut self,
        found: u64,
        request: &SearchRequest<'_>,
        schema: &Schema,
        tokenizer: &mut Tokenizer,
    ) -> Result<bool, QueryError> {
        let names =
            Names { is_strict: request.validate_field_names, ..Names::new(schema, &(), request.scope) };
        match (&mut self.widening, &mut self.text) {
            (Some(widening), Some(text)) if widening.may_go_on(found) => {
                widening.step(text, found, (&request.text, names, tokenizer), Arc::make_mut(&mut self.plan))
            }
            _ => Ok(false),
        }
    }

    /// A word is split only if some document has its halves side by side. These are the tests of that.
    pub fn split_tests(&self) -> Vec<Condition> {
        self.widening.iter().zip(&self.text).flat_map(|(widening, text)| widening.split_tests(text)).collect()
    }

    /// Takes the outcome of each of [`Self::split_tests`]. Returns whether the plan changed.
    pub fn keep_splits(&mut self, has_passed: &[bool]) -> bool {
        self.widening
            .as_mut()
            .is_some_and(|widening| widening.keep_splits(has_passed, Arc::make_mut(&mut self.plan)))
    }

    /// How the plan differs from `q` as it was typed.
    pub fn relaxation(&self) -> Relaxation {
        self.widening.as_ref().map(Widening::relaxation).unwrap_or_default()
    }

    /// For each of the text's words, the typos that it may have, or none if the plan does not look for it.
    pub fn allowed_typos(&self) -> Vec<Option<u8>> {
        let Some(text) = &self.text else { return Vec::new() };
        match &self.plan.tiered {
            Some(tiered) => tiered.allowed_typos(),
            None => (0..text.words.len())
                .map(|_| Some(self.widening.as_ref().map_or(u8::MAX, Widening::typos)))
                .collect(),
        }
    }
}

fn grouping(request: &SearchRequest<'_>, names: Names<'_>) -> Result<Option<Grouping>, QueryError> {
    if list(request.group_by).next().is_none() {
        return Ok(None);
    }
    if !(1..=MAX_GROUP_LIMIT).contains(&request.group_limit) {
        return Err(QueryError::Parameter { parameter: "group_limit", expected: "from 1 to 99" });
    }
    QueryError::check_limit(
        list(request.group_by).count(),
        MAX_GROUP_FIELDS,
        "The number of fields in `group_by`",
    )?;
    let mut fields = Vec::new();
    for name in list(request.group_by) {
        let not_a_facet =
            || QueryError::item("group_by", name, "it is not a facet; declare it with `facet: true`");
        match names
            .field("group_by", name)
            .map_err(|error| if name == "id" { not_a_facet() } else { error })?
        {
            Some(field) if !field.facet => return Err(not_a_facet()),
            field => fields.extend(field.map(|field| (field.id, field.kind.scalar))),
        }
    }
    Ok(Some(Grouping { fields, limit: request.group_limit, joins_missing: request.group_missing_values }))
}

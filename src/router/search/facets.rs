//! The facets that take more rounds: of the best hits only, of another collection, or with parents.

use std::sync::Arc;

use futures_util::future::try_join_all;
use serde_json::Value;

use super::results::SearchResults;
use crate::query::{Buckets, Condition, FacetOrder, FacetRequest, Key, Plan, QueryError, Search};
use crate::router::Router;
use crate::router::catalog::Collection;
use crate::router::error::RouterError;
use crate::runtime::Deadline;
use crate::search::{FacetCounts, FacetValue};
use crate::text::fold_case;

/// Each value's parent takes a round of its own.
const MAX_PARENTS: usize = 1000;
const PARENTS_AT_ONCE: usize = 16;

pub(super) fn needs_parents(facet: &FacetRequest) -> bool {
    facet.returns_parent || matches!(facet.order, FacetOrder::Sibling(..))
}

/// An order by a sibling is known only once every value has its parent.
pub(super) fn values_to_list(facet: &FacetRequest, asked: usize) -> usize {
    if matches!(facet.order, FacetOrder::Sibling(..)) { MAX_PARENTS + 1 } else { asked }
}

impl Router {
    /// The documents that a facet counts, and their collection if it is another.
    async fn counted_by(
        &self,
        collection: &Collection,
        search: &Search,
        facet: &FacetRequest,
        deadline: &Deadline,
    ) -> Result<Condition, RouterError> {
        let mut counted = search.matching();
        if facet.is_top_k {
            let plan = Plan {
                offset: 0,
                limit: Buckets::HITS,
                tallies: Vec::new(),
                grouping: None,
                after: None,
                ..Plan::clone(&search.plan)
            };
            let round = self.whole_round(collection, plan, deadline).await?;
            let mut ids = Vec::new();
            round
                .result
                .hits
                .iter()
                .for_each(|hit| round.locate(hit).for_each_key(&Key::Id, |id| ids.push(id.into())));
            counted = Condition::Ids(ids);
        }
        let Some(link) = &facet.link else { return Ok(counted) };
        let related = self.related_to(collection, counted, &link.own, &link.other, deadline).await?;
        let joined = search
            .joins
            .iter()
            .filter(|join| join.link.collection == link.collection)
            .map(|join| join.condition.clone());
        self.resolved(link, Condition::and([related].into_iter().chain(joined)), deadline).await
    }

    /// The counts of each facet that the search's own round does not tally. After `deadline` they are short.
    pub(super) async fn count_elsewhere(
        &self,
        collection: &Collection,
        search: &Search,
        deadline: &Deadline,
    ) -> Result<Vec<FacetCounts>, RouterError> {
        let mut counts = Vec::new();
        for facet in search.facets.iter().filter(|facet| facet.link.is_some() || facet.is_top_k) {
            let other = facet.link.as_ref().map(|link| self.linked(link)).transpose()?;
            let counted = match self.counted_by(collection, search, facet, deadline).await {
                Err(RouterError::TimedOut) => Condition::NONE,
                counted => counted?,
            };
            let plan = Plan {
                tallies: facet.field.iter().map(|(field, _)| *field).collect(),
                ..Plan::counting(counted)
            };
            let mut round =
                self.round(other.as_deref().unwrap_or(collection), &Arc::new(plan), deadline).await?;
            counts.push(round.result.tallies.pop().unwrap_or_default());
        }
        Ok(counts)
    }

    /// Gives each listed value the object that holds it in the newest match that has it. If time runs
    /// out, some go without.
    pub(super) async fn add_parents(
        &self,
        collection: &Collection,
        results: &mut SearchResults,
        deadline: &Deadline,
    ) -> Result<(), RouterError> {
        let SearchResults { search, facets, schema, is_cut_off, .. } = results;
        for (request, facet) in search.facets.iter().zip(facets).filter(|(request, _)| needs_parents(request))
        {
            if facet.values.len() > MAX_PARENTS {
                return Err(QueryError::TooMany {
                    what: "The number of values of a facet that needs their parents",
                    limit: MAX_PARENTS,
                }
                .into());
            }
            let Some((field, _)) = request.field else { continue };
            let other = request.link.as_ref().map(|link| self.linked(link)).transpose()?;
            let field = request.link.as_ref().map_or(&**schema, |link| &link.schema).field(field);
            let key = Key::Field(field.clone().into());
            let find_parent = async |counted: &Condition, value: &mut FacetValue| {
                let filter = Condition::and([counted.clone(), key.one_of([value.value.as_str().into()])]);
                let plan = Plan { limit: 1, count: false, ..Plan::counting(filter) };
                let round = self.whole_round(other.as_deref().unwrap_or(collection), plan, deadline).await?;
                let mut json = Vec::new();
                let shown = request.link.as_ref().map_or(&search.shown, |link| &link.shown);
                round.result.hits.first().inspect(|hit| shown.append(&round.locate(hit).json(), &mut json));
                let document = serde_json::from_slice(&json).ok();
                value.parent =
                    document.and_then(|document| holder(&document, &field.name, &value.value).cloned());
                Ok::<_, RouterError>(())
            };
            let find_all = async {
                let counted = self.counted_by(collection, search, request, deadline).await?;
                for values in facet.values.chunks_mut(PARENTS_AT_ONCE) {
                    try_join_all(values.iter_mut().map(|value| find_parent(&counted, value))).await?;
                }
                Ok(())
            };
            match find_all.await {
                Err(RouterError::TimedOut) => *is_cut_off = true,
                outcome => outcome?,
            }
            if let FacetOrder::Sibling(sibling, descending) = &request.order {
                let rank = |value: &FacetValue| {
                    let number = value.parent.as_ref().and_then(|parent| parent[sibling].as_f64());
                    number.map_or(f64::INFINITY, |number| if *descending { -number } else { number })
                };
                facet.values.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
                facet.values.truncate(search.max_facet_values);
            }
            facet.values.iter_mut().filter(|_| !request.returns_parent).for_each(|value| value.parent = None);
        }
        Ok(())
    }
}

/// The innermost object under `node` that has `wanted` at the end of `path`.
fn holder<'a>(node: &'a Value, path: &str, wanted: &str) -> Option<&'a Value> {
    let Value::Object(members) = node else {
        return node.as_array()?.iter().find_map(|element| holder(element, path, wanted));
    };
    let is_wanted = |leaf: &Value| match leaf {
        Value::String(text) => fold_case(text) == fold_case(wanted),
        Value::Number(number) => number.as_f64() == wanted.parse().ok(),
        other => other.as_bool() == wanted.parse().ok() && other.is_boolean(),
    };
    members.iter().find_map(|(key, member)| match path.strip_prefix(key.as_str())? {
        "" => {
            member.as_array().map_or(is_wanted(member), |leaves| leaves.iter().any(is_wanted)).then_some(node)
        }
        rest => holder(member, rest.strip_prefix('.')?, wanted),
    })
}

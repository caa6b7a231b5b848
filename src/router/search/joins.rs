//! Joins. Each is an earlier round that gathers the other collection's keys, which then stand in the
//! plan as a plain test.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::future::try_join_all;
use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};

use super::results::FoundDocument;
use crate::query::{
    Condition, JoinedOrder, Key, Link, Nesting, QueryError, Related, Search, SearchRequest, Selected,
    SortSource,
};
use crate::router::Router;
use crate::router::catalog::{Collection, CollectionRef};
use crate::router::error::RouterError;
use crate::schema::value::string_key;
use crate::schema::{Field, Scalar};
use crate::search::{Selection, SnippetOptions};
use crate::shard::ShardError;

/// The most keys that one join gathers.
const MAX_KEYS: usize = 2_000_000;
/// The keys of more documents than this are read on a side thread.
const MAX_INLINE_DOCUMENTS: u64 = 4096;
/// The most related documents that come back with one hit, and the most bytes.
const MAX_RELATED: usize = 10_000;
const MAX_RELATED_BYTES: usize = 16 << 20;
const RELATED_AT_ONCE: usize = 16;

type Members = IndexMap<String, Box<RawValue>>;

fn check_keys(count: usize) -> Result<(), QueryError> {
    if count > MAX_KEYS {
        Err(QueryError::TooMany { what: "The number of keys that a join matches", limit: MAX_KEYS })
    } else {
        Ok(())
    }
}

impl Router {
    /// The other side of a link, if its fields still mean what they did when the link was made.
    pub(super) fn linked(&self, link: &Link) -> Result<CollectionRef, RouterError> {
        let other = self.collection(&link.collection)?;
        let is_same = |field: &Field| {
            other
                .schema
                .field_named(&field.name)
                .is_some_and(|now| (now.id, now.kind) == (field.id, field.kind))
        };
        let is_unchanged =
            Arc::ptr_eq(&other.schema, &link.schema) || link.schema.fields().iter().all(is_same);
        if is_unchanged { Ok(other) } else { Err(ShardError::SchemaChanged.into()) }
    }

    /// Reads the documents of `collection` that meet `condition`.
    async fn read_matches<T: Send + 'static>(
        &self,
        collection: &Collection,
        condition: Condition,
        read: impl FnOnce(&Selection) -> Result<T, QueryError> + Send + 'static,
    ) -> Result<T, RouterError> {
        let documents = self.select_where(collection, condition).await?;
        let is_heavy = documents.is_cold || documents.count() > MAX_INLINE_DOCUMENTS;
        Ok(self.compute(is_heavy, move |_| read(&documents.selection)).await?)
    }

    /// The documents whose `wanted` key is a `given` key of some match of `condition` in `collection`.
    pub(super) async fn related_to(
        &self,
        collection: &Collection,
        condition: Condition,
        given: &Key,
        wanted: &Key,
    ) -> Result<Condition, RouterError> {
        let (given, wanted) = (given.clone(), wanted.clone());
        let gather = move |matches: &Selection| {
            let mut keys: HashSet<Box<str>> = HashSet::default();
            for document in matches.documents() {
                document.for_each_key(&given, |key| keys.extend((!keys.contains(key)).then(|| key.into())));
                check_keys(keys.len())?;
            }
            Ok(wanted.one_of(keys))
        };
        self.read_matches(collection, condition, gather).await
    }

    /// Replaces each join in `condition` with a test of keys.
    pub(in crate::router) async fn resolve_joins(
        &self,
        condition: &mut Condition,
    ) -> Result<(), RouterError> {
        let mut joins = Vec::new();
        condition.find_joins(&mut joins);
        for place in joins {
            let Condition::Join(mut join) = std::mem::replace(place, Condition::NONE) else { continue };
            Box::pin(self.resolve_joins(&mut join.condition)).await?;
            *place = self
                .related_to(&*self.linked(&join.link)?, join.condition, &join.link.other, &join.link.own)
                .await?;
        }
        Ok(())
    }

    pub(super) async fn resolve_joins_of(&self, search: &mut Search) -> Result<(), RouterError> {
        let plan = Arc::make_mut(&mut search.plan);
        self.resolve_joins(&mut plan.filter).await?;
        for key in &mut plan.sort {
            match &mut key.source {
                SortSource::Rules(rules) => {
                    for (condition, _) in rules {
                        self.resolve_joins(condition).await?;
                    }
                }
                SortSource::Joined(order) => {
                    let joined =
                        search.joins.iter().filter(|join| join.link.collection == order.link.collection);
                    let mut condition = Condition::and(joined.map(|join| join.condition.clone()));
                    self.resolve_joins(&mut condition).await?;
                    let (own, descending) = (JoinedOrder::clone(order), key.descending);
                    let read = move |matches: &Selection| places(&own, descending, matches);
                    order.places =
                        Arc::new(self.read_matches(&*self.linked(&order.link)?, condition, read).await?);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Resolves, once for all of a page's hits, the joins within the joins that `selected` shows.
    pub async fn prepare_related(&self, selected: &mut Selected) -> Result<(), RouterError> {
        for related in &mut selected.related {
            self.resolve_joins(&mut related.join.condition).await?;
            Box::pin(self.prepare_related(&mut related.selected)).await?;
        }
        Ok(())
    }

    /// What `selected` shows of each of `hits`, related documents included.
    pub async fn with_related(
        &self,
        hits: &[FoundDocument<'_>],
        selected: &Selected,
    ) -> Result<Vec<Box<RawValue>>, RouterError> {
        let (mut shown, mut bytes) = (Vec::with_capacity(hits.len()), 0);
        for hits in hits.chunks(RELATED_AT_ONCE) {
            let documents =
                try_join_all(hits.iter().map(|&hit| self.one_with_related(hit, selected))).await?;
            bytes += documents.iter().map(|document| document.get().len()).sum::<usize>();
            if bytes > MAX_RELATED_BYTES {
                return Err(QueryError::TooMany {
                    what: "The number of bytes in a page's joined documents",
                    limit: MAX_RELATED_BYTES,
                }
                .into());
            }
            shown.extend(documents);
        }
        Ok(shown)
    }

    async fn one_with_related(
        &self,
        hit: FoundDocument<'_>,
        selected: &Selected,
    ) -> Result<Box<RawValue>, RouterError> {
        let mut own = Vec::new();
        selected.projection.append(hit.json(), &mut own);
        let mut members: Members = serde_json::from_slice(&own).or(Err(RouterError::NoAnswer))?;
        for related in &selected.related {
            let link = &related.join.link;
            let within =
                Condition::and([link.other.one_of(hit.keys(&link.own)), related.join.condition.clone()]);
            let sort_by = if related.sort_by.is_empty() { "_seq_id:asc" } else { &related.sort_by };
            let limit = related.limit.unwrap_or(MAX_RELATED).min(MAX_RELATED);
            let request = SearchRequest { within, sort_by, limit, ..SearchRequest::default() };
            let results =
                Box::pin(self.search(&*self.linked(link)?, &request, &SnippetOptions::default())).await?;
            if results.found.min(related.limit.map_or(u64::MAX, |limit| limit as u64)) > MAX_RELATED as u64 {
                let what =
                    "The number of documents joined to one hit (give the join a `limit` in `include_fields`)";
                return Err(QueryError::TooMany { what, limit: MAX_RELATED }.into());
            }
            let documents =
                Box::pin(self.with_related(&results.hits().collect::<Vec<_>>(), &related.selected)).await?;
            add_related(&mut members, related, documents, results.found).or(Err(RouterError::NoAnswer))?;
        }
        to_raw_value(&members).or(Err(RouterError::NoAnswer))
    }
}

fn add_related(
    members: &mut Members,
    related: &Related,
    documents: Vec<Box<RawValue>>,
    found: u64,
) -> serde_json::Result<()> {
    if let Some(key) = &related.count_as {
        members.insert(key.clone(), to_raw_value(&found)?);
    }
    let is_list =
        documents.len() > 1 || matches!(&related.join.link.own, Key::Field(field) if field.kind.array);
    let mut add = |key: String, mut values: Vec<Box<RawValue>>| {
        let value = if is_list || related.nesting == Nesting::NestArray {
            Some(to_raw_value(&values)?)
        } else {
            values.pop()
        };
        members.extend(value.map(|value| (key, value)));
        Ok(())
    };
    if related.nesting != Nesting::Merge {
        return add(related.alias.clone().unwrap_or_else(|| related.join.link.collection.clone()), documents);
    }
    let mut columns: IndexMap<String, Vec<_>> = IndexMap::new();
    for document in documents {
        for (key, value) in serde_json::from_str::<Members>(document.get())? {
            columns.entry(key).or_default().push(value);
        }
    }
    match &related.alias {
        Some(alias) => {
            columns.into_iter().try_for_each(|(key, values)| add(format!("{alias}.{key}"), values))
        }
        // The hit keeps its own id.
        None => {
            columns.into_iter().filter(|(key, _)| key != "id").try_for_each(|(key, values)| add(key, values))
        }
    }
}

/// For each key among `matches`, the place of its first value in the order.
fn places(
    order: &JoinedOrder,
    descending: bool,
    matches: &Selection,
) -> Result<HashMap<Box<str>, u64>, QueryError> {
    let mut best: HashMap<Box<str>, &[u8]> = HashMap::default();
    for document in matches.documents() {
        let Some(value) = document.encoded(order.field.id).next() else { continue };
        let value = if order.field.kind.scalar == Scalar::String { string_key(value) } else { value };
        document.for_each_key(&order.link.other, |key| match best.get_mut(key) {
            Some(known) => *known = if descending { value.max(known) } else { value.min(known) },
            None => _ = best.insert(key.into(), value),
        });
        check_keys(best.len())?;
    }
    let mut values: Vec<_> = best.values().copied().collect();
    values.sort_unstable();
    Ok(best
        .into_iter()
        .map(|(key, value)| (key, 1 + values.partition_point(|other| *other < value) as u64))
        .collect())
}

//! Puts related documents into those that a reply shows, by one small search for each.

use std::sync::Arc;

use futures_util::future::try_join_all;
use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};

use super::SHOWING_TIME;
use super::results::SearchResults;
use crate::query::{
    Condition, Join, Key, Names, Nesting, QueryError, Related, Scope, SearchRequest, Selected,
};
use crate::router::catalog::Collection;
use crate::router::error::RouterError;
use crate::router::{DocumentWalk, Router};
use crate::runtime::Deadline;
use crate::schema::Stamp;
use crate::search::{Located, SnippetOptions};

/// The most related documents that come back with one hit, and the most bytes.
const MAX_RELATED: usize = 10_000;
const MAX_RELATED_BYTES: usize = 16 << 20;
const RELATED_AT_ONCE: usize = 16;

type Members = IndexMap<String, Box<RawValue>>;

/// A document before others are joined to it.
struct Unjoined {
    stamp: Stamp,
    /// What is shown of its own fields.
    own: Vec<u8>,
    /// For each join, the test that a document is related to this one.
    links: Vec<Condition>,
}

impl Unjoined {
    fn new(document: Located<'_>, selected: &Selected) -> Self {
        let (stamp, mut own) = (document.stamp(), Vec::new());
        selected.projection.append(&document.json(), &mut own);
        let link = |related: &Related| {
            let mut keys = Vec::new();
            document.for_each_key(&related.join.link.own, |key| keys.push(key.into()));
            related.join.link.other.one_of(keys)
        };
        Self { stamp, own, links: selected.related.iter().map(link).collect() }
    }
}

impl Router {
    /// Reads `include_fields` and `exclude_fields`, given the joins of the filter.
    pub async fn selected(
        &self,
        collection: &Collection,
        [include, exclude]: [&str; 2],
        joins: &[Join],
        scope: &Scope,
        deadline: &Deadline,
    ) -> Result<Selected, RouterError> {
        let mut selected =
            Selected::parse(include, exclude, joins, Names::new(&collection.schema, self, scope))?;
        if !selected.related.is_empty() {
            Box::pin(self.prepare_related(&mut selected, &deadline.leaving(SHOWING_TIME))).await?;
        }
        Ok(selected)
    }

    /// Resolves, once for all documents, the joins within the joins that `selected` shows.
    async fn prepare_related(&self, selected: &mut Selected, deadline: &Deadline) -> Result<(), RouterError> {
        for related in &mut selected.related {
            related.join.condition =
                self.resolved(&related.join.link, related.join.condition.clone(), deadline).await?;
            Box::pin(self.prepare_related(&mut related.selected, deadline)).await?;
        }
        Ok(())
    }

    /// What `selected` shows of each hit, related documents included.
    pub async fn with_related(
        &self,
        results: &SearchResults,
        selected: &Selected,
        deadline: &Deadline,
    ) -> Result<Vec<Box<RawValue>>, RouterError> {
        let hits: Vec<_> = results.hits().collect();
        let (mut shown, mut bytes) = (Vec::with_capacity(hits.len()), 0);
        for hits in hits.chunks(RELATED_AT_ONCE) {
            let documents = try_join_all(hits.iter().map(|hit| {
                self.one_with_related(Unjoined::new(hit.located(), selected), selected, deadline)
            }))
            .await?;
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

    /// The same for a few of a walk's next documents, at least one and at `most` so many, with their stamps.
    pub async fn next_with_related(
        &self,
        walk: &mut DocumentWalk,
        selected: &Arc<Selected>,
        most: u64,
        deadline: &Deadline,
    ) -> Result<Vec<(Stamp, Box<RawValue>)>, RouterError> {
        let (shared, most) = (selected.clone(), most.min(RELATED_AT_ONCE as u64) as usize);
        let take = move |taken: &mut Vec<Unjoined>, document: Located<'_>| {
            taken.push(Unjoined::new(document, &shared));
            taken.len() < most
        };
        let join = async |document: Unjoined| {
            Ok((document.stamp, self.one_with_related(document, selected, deadline).await?))
        };
        try_join_all(walk.read_located(Vec::new(), take).await.into_iter().map(join)).await
    }

    /// The same for the document with this id.
    pub async fn get_with_related(
        &self,
        collection: &Collection,
        id: &str,
        selected: Selected,
        deadline: &Deadline,
    ) -> Result<Option<Box<RawValue>>, RouterError> {
        let documents = self.select_where(collection, Condition::Ids(vec![id.into()]), deadline).await?;
        let mut found = self
            .next_with_related(&mut documents.walk(Stamp::default()), &selected.into(), 1, deadline)
            .await?;
        Ok(found.pop().map(|(_, json)| json))
    }

    async fn one_with_related(
        &self,
        Unjoined { own, links, .. }: Unjoined,
        selected: &Selected,
        deadline: &Deadline,
    ) -> Result<Box<RawValue>, RouterError> {
        let mut members: Members = serde_json::from_slice(&own).or(Err(RouterError::NoAnswer))?;
        for (related, is_related) in selected.related.iter().zip(links) {
            let link = &related.join.link;
            let within = Condition::and([is_related, related.join.condition.clone()]);
            let sort_by = if related.sort_by.is_empty() { "_seq_id:asc" } else { &related.sort_by };
            let limit = related.limit.unwrap_or(MAX_RELATED).min(MAX_RELATED);
            let request = SearchRequest { within, sort_by, limit, ..SearchRequest::default() };
            let (other, marks) = (self.linked(link)?, SnippetOptions::default());
            let results = Box::pin(self.search(&other, &request, &marks, deadline)).await?;
            // This also covers a search that was cut off.
            RouterError::unless_late(deadline)?;
            if results.found.min(related.limit.map_or(u64::MAX, |limit| limit as u64)) > MAX_RELATED as u64 {
                let what =
                    "The number of documents joined to one hit (give the join a `limit` in `include_fields`)";
                return Err(QueryError::TooMany { what, limit: MAX_RELATED }.into());
            }
            let documents = Box::pin(self.with_related(&results, &related.selected, deadline)).await?;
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

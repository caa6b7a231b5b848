//! Joins. Each is an earlier round that gathers the other collection's keys, which then stand in the
//! plan as a plain test. With only some of its keys that test would be wrong, so a late join fails.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::query::{Condition, Join, JoinedRanks, Key, Link, QueryError, Search, SortKey, SortSource};
use crate::router::Router;
use crate::router::catalog::{Collection, CollectionRef};
use crate::router::error::RouterError;
use crate::runtime::Deadline;
use crate::schema::Field;
use crate::search::Selection;
use crate::shard::ShardError;
use crate::simd::SimdLevel;

/// The most keys that one join gathers.
const MAX_KEYS: usize = 2_000_000;
/// The keys of more documents than this are read on a side thread.
const MAX_INLINE_DOCUMENTS: u64 = 4096;
/// The clock is read once for so many documents.
const DOCUMENTS_PER_LOOK: usize = 1024;

/// What bounds the gathering of one join's keys.
struct Bounds {
    deadline: Deadline,
    documents: usize,
}

impl Bounds {
    /// Call it after each document, with the number of keys so far.
    fn check(&mut self, keys: usize) -> Result<(), RouterError> {
        if keys > MAX_KEYS {
            let what = "The number of keys that a join matches";
            return Err(QueryError::TooMany { what, limit: MAX_KEYS }.into());
        }
        self.documents += 1;
        if self.documents.is_multiple_of(DOCUMENTS_PER_LOOK) {
            RouterError::unless_late(&self.deadline)?;
        }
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
        deadline: &Deadline,
        read: impl FnOnce(&Selection, Bounds) -> Result<T, RouterError> + Send + 'static,
    ) -> Result<T, RouterError> {
        RouterError::unless_late(deadline)?;
        let documents = self.select_where(collection, condition, deadline).await?;
        let is_heavy = documents.is_cold || documents.count() > MAX_INLINE_DOCUMENTS;
        let bounds = Bounds { deadline: deadline.clone(), documents: 0 };
        self.compute(is_heavy, move |_| read(&documents.selection, bounds)).await
    }

    /// The documents whose `wanted` key is a `given` key of some match of `condition` in `collection`.
    pub(super) async fn related_to(
        &self,
        collection: &Collection,
        condition: Condition,
        given: &Key,
        wanted: &Key,
        deadline: &Deadline,
    ) -> Result<Condition, RouterError> {
        let (given, wanted) = (given.clone(), wanted.clone());
        let gather = move |matches: &Selection, mut bounds: Bounds| {
            let mut keys: HashSet<Box<str>> = HashSet::default();
            for document in matches.documents() {
                document.for_each_key(&given, |key| keys.extend((!keys.contains(key)).then(|| key.into())));
                bounds.check(keys.len())?;
            }
            Ok(wanted.one_of(keys))
        };
        self.read_matches(collection, condition, deadline, gather).await
    }

    /// Replaces each join in `condition` with a test of keys.
    pub(in crate::router) async fn resolve_joins(
        &self,
        condition: &mut Condition,
        deadline: &Deadline,
    ) -> Result<(), RouterError> {
        let mut joins = Vec::new();
        condition.find_joins(&mut joins);
        for place in joins {
            let Condition::Join(join) = std::mem::replace(place, Condition::NONE) else { continue };
            let Join { link, condition } = *join;
            let condition = Box::pin(self.resolved(&link, condition, deadline)).await?;
            *place =
                self.related_to(&*self.linked(&link)?, condition, &link.other, &link.own, deadline).await?;
        }
        Ok(())
    }

    /// `condition` for the other side of a link, bound by the caller's key and with its joins resolved.
    pub(super) async fn resolved(
        &self,
        link: &Link,
        condition: Condition,
        deadline: &Deadline,
    ) -> Result<Condition, RouterError> {
        let mut condition = link.among_visible(condition);
        self.resolve_joins(&mut condition, deadline).await?;
        Ok(condition)
    }

    pub(super) async fn resolve_joins_of(
        &self,
        search: &mut Search,
        deadline: &Deadline,
    ) -> Result<(), RouterError> {
        let plan = Arc::make_mut(&mut search.plan);
        self.resolve_joins(&mut plan.filter, deadline).await?;
        for key in &mut plan.sort {
            self.resolve_joins_of_key(key, &search.joins, deadline).await?;
        }
        Ok(())
    }

    /// Only the related documents that pass the filter's `joins` count towards a key.
    async fn resolve_joins_of_key(
        &self,
        key: &mut SortKey,
        joins: &[Join],
        deadline: &Deadline,
    ) -> Result<(), RouterError> {
        match &mut key.source {
            SortSource::Rules(rules) => {
                for (condition, _) in rules {
                    self.resolve_joins(condition, deadline).await?;
                }
            }
            SortSource::Joined(order) => {
                let joined = joins.iter().filter(|join| join.link.collection == order.link.collection);
                let condition = Condition::and(joined.map(|join| join.condition.clone()));
                Box::pin(self.resolve_joins_of_key(&mut order.key, &Join::all_in(&condition), deadline))
                    .await?;
                let condition = self.resolved(&order.link, condition, deadline).await?;
                let (by, key, level) = (order.key.clone(), order.link.other.clone(), self.simd());
                let read = move |matches: &Selection, bounds| ranks(matches, &by, &key, level, bounds);
                order.ranks = Arc::new(
                    self.read_matches(&*self.linked(&order.link)?, condition, deadline, read).await?,
                );
            }
            _ => {}
        }
        Ok(())
    }
}

/// Ranks each `key` among `matches` by the best value that it leads to.
fn ranks(
    matches: &Selection,
    by: &SortKey,
    key: &Key,
    level: SimdLevel,
    mut bounds: Bounds,
) -> Result<JoinedRanks, RouterError> {
    let mut best: HashMap<Box<str>, SmallVec<_>> = HashMap::default();
    matches.try_for_each_value(by, level, |document, value| {
        document.for_each_key(key, |key| match best.get_mut(key) {
            Some(known) if **known <= *value => {}
            Some(known) => *known = SmallVec::from_slice(value),
            None => _ = best.insert(key.into(), SmallVec::from_slice(value)),
        });
        bounds.check(best.len())
    })?;
    let mut worst_first: Vec<_> = best.into_iter().collect();
    worst_first.sort_unstable_by(|(_, a), (_, b)| b.cmp(a));
    let mut ranks = JoinedRanks::default();
    ranks.by_key.reserve(worst_first.len());
    for (key, value) in worst_first {
        if ranks.values.last() != Some(&value) {
            ranks.values.push(value);
        }
        ranks.by_key.insert(key, ranks.values.len() as u64);
    }
    Ok(ranks)
}

//! Tells whether anything that a search could read has changed.

use smallvec::SmallVec;

use super::Router;
use super::catalog::CollectionRef;
use super::error::RouterError;
use super::messages::{Reply, Request, ShardRequest, expect_reply};

/// Equal for two moments only if a search gives the same reply at both.
#[derive(Debug, PartialEq, Eq)]
pub struct Freshness {
    catalog: u64,
    shards: SmallVec<[u64; 4]>,
}

impl Router {
    /// How the catalog, a collection and all that a join could reach from it stand now. A shard's
    /// version changes before any write to it is acknowledged.
    pub async fn freshness(&self, collection: &CollectionRef) -> Result<Freshness, RouterError> {
        let mut freshness = Freshness { catalog: self.catalog.borrow().generation, shards: SmallVec::new() };
        for each in self.reachable_from(collection) {
            for reply in self.fan_out(&each, |_| ShardRequest::Version).await? {
                freshness.shards.push(expect_reply!(reply, Reply::Count(version) => version));
            }
        }
        Ok(freshness)
    }

    /// Makes every [`Freshness`] so far differ from all later ones, on every core.
    pub async fn expire_caches(&self) -> Result<(), RouterError> {
        self.broadcast(|| Request::ExpireCaches).await.map(drop)
    }

    fn reachable_from(&self, collection: &CollectionRef) -> SmallVec<[CollectionRef; 1]> {
        let mut reached = SmallVec::from_buf([collection.clone()]);
        let mut others = if self.catalog.borrow().has_references() { self.collections() } else { Vec::new() };
        others.retain(|other| other.id != collection.id);
        let refers = |from: &CollectionRef, to: &CollectionRef| {
            let mut references = from.schema.fields().iter().filter_map(|field| field.reference.as_ref());
            references.any(|reference| self.is_name_of(&reference.collection, to))
        };
        let mut done = 0;
        while let Some(next) = reached.get(done).cloned() {
            reached.extend(others.extract_if(.., |other| refers(&next, other) || refers(other, &next)));
            done += 1;
        }
        reached
    }
}

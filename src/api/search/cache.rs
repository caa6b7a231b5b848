//! `use_cache`: one core's recent replies. One is served only while nothing that it could have read has changed.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::Answer;
use crate::access::Grant;
use crate::api::KEY_NAME;
use crate::api::error::ApiError;
use crate::api::params::Params;
use crate::memory::scaled;
use crate::meters::{Cache, note_lookup};
use crate::recent::Recent;
use crate::router::{CollectionRef, Freshness, Router, unix_seconds};

const MAX_BYTES: usize = 32 << 20;
const ENTRY_BYTES: usize = 200;
const DEFAULT_TTL: Duration = Duration::from_secs(60);

struct Entry {
    answer: Answer,
    freshness: Freshness,
    made: Instant,
    /// The Unix second at which a curation rule next begins or ends.
    rules_change_at: Option<u64>,
}

pub(in crate::api) struct ReplyCache(RefCell<Recent<Vec<u8>, Entry>>);

impl Default for ReplyCache {
    fn default() -> Self {
        Self(RefCell::new(Recent::new(scaled(MAX_BYTES))))
    }
}

/// All that tells one search from another, the caller's key included.
fn name_of(grant: &Grant, collection: &CollectionRef, params: &Params<'_>) -> Vec<u8> {
    let is_personal = |name: &str| name == KEY_NAME || name.eq_ignore_ascii_case("x-typesense-user-id");
    let pairs: Vec<_> = params.iter().filter(|(name, _)| !is_personal(name)).collect();
    postcard::to_stdvec(&(grant.identity, collection.schema.name(), pairs))
        .expect("plain data serialises into a vector")
}

impl ReplyCache {
    /// The reply that was kept, or else the one that `search` gives.
    pub(super) async fn serve(
        &self,
        router: &Router,
        (grant, collection, params): (&Grant, &CollectionRef, &Params<'_>),
        search: impl Future<Output = Result<Answer, ApiError>>,
    ) -> Result<Answer, ApiError> {
        // Read before the search, so that a write during it makes the entry stale rather than wrong.
        let (name, freshness) = (name_of(grant, collection, params), router.freshness(collection).await?);
        let (ttl, now) = (grant.cache_ttl.unwrap_or(DEFAULT_TTL), unix_seconds());
        let is_fresh = |entry: &&mut Entry| {
            entry.freshness == freshness
                && entry.made.elapsed() < ttl
                && entry.rules_change_at.is_none_or(|second| now < second)
        };
        if let Some(entry) = note_lookup(Cache::Reply, self.0.borrow_mut().get(&name).filter(is_fresh)) {
            return Ok(entry.answer.clone());
        }
        let answer = search.await?;
        if !answer.is_cut_off {
            // A copy, since the body's buffer has room to spare.
            let kept = Answer { body: Bytes::copy_from_slice(&answer.body), ..answer };
            let weight = ENTRY_BYTES + name.len() + kept.body.len();
            let rules_change_at = collection.next_rule_change(now);
            let entry = Entry { answer: kept, freshness, made: Instant::now(), rules_change_at };
            self.0.borrow_mut().insert(name, entry, weight);
        }
        Ok(answer)
    }
}

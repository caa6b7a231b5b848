//! Recognises the keys that come to one core.

use std::rc::Rc;
use std::sync::Arc;

use super::grant::{Denied, Grant};
use super::key::{Digest, Keys, digest_of, shelf_name};
use super::scoped;
use super::startup::ApiKey;
use crate::memory::scaled;
use crate::recent::Recent;

/// About 20,000 scoped keys of a usual size.
const MAX_REMEMBERED_BYTES: usize = 16 << 20;
const GRANT_BYTES: usize = 512;

/// It remembers recent keys, so that a scoped one is not verified and parsed for each request.
pub struct Gate {
    startup: (ApiKey, Rc<Grant>),
    /// The keys that `recent` was made from. Any change to them replaces this, and so revokes at once.
    keys: Arc<Keys>,
    recent: Recent<Digest, Rc<Grant>>,
}

impl Gate {
    /// A gate that lets `startup` do anything.
    pub fn new(startup: ApiKey) -> Self {
        Self {
            startup: (startup, Rc::default()),
            keys: Arc::default(),
            recent: Recent::new(scaled(MAX_REMEMBERED_BYTES)),
        }
    }

    /// Whether this is the start-up key.
    pub fn is_startup_key(&self, offered: &[u8]) -> bool {
        self.startup.0.accepts(offered)
    }

    /// What `offered` allows, given the current `keys`. `now` gives Unix seconds.
    pub fn admit(&mut self, offered: &[u8], keys: &Arc<Keys>, now: fn() -> u64) -> Result<Rc<Grant>, Denied> {
        if self.is_startup_key(offered) {
            return Ok(self.startup.1.clone());
        }
        if !Arc::ptr_eq(&self.keys, keys) {
            self.keys = keys.clone();
            self.recent.clear();
        }
        let identity = digest_of(offered);
        let grant = match self.recent.get(&identity) {
            Some(grant) => grant.clone(),
            None => {
                let stored = keys.get(shelf_name(offered).as_str());
                let (key, signed) =
                    stored.map_or_else(|| scoped::verify(offered, keys), |key| Ok((key, Vec::new())))?;
                let grant = Rc::new(Grant::new(key, identity, signed)?);
                let weight = GRANT_BYTES * key.definition.collections.len() + offered.len();
                self.recent.insert(identity, grant.clone(), weight);
                grant
            }
        };
        if grant.expires_at.is_some_and(|end| now() > end) { Err(Denied::Expired) } else { Ok(grant) }
    }
}

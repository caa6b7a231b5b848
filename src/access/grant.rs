//! What the holder of one key may do. Every route asks here, and nowhere else.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::action::covers;
use super::key::{Digest, Key};
use super::rate::Bucket;
use crate::query::{NamePatterns, QueryError, Scope};

/// The most parameters in a URL or a scoped key. Each search of a `multi_search` gets a copy of both.
pub const MAX_PARAMETERS: usize = 256;

/// Why a request may not go on. No message repeats a key.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum Denied {
    #[error("An API key is needed. Send it in the `X-TYPESENSE-API-KEY` header.")]
    Missing,
    #[error("The API key is not valid.")]
    Unknown,
    #[error(
        "The API key is not valid. A scoped key must be signed by a key that exists, and whose only action is \
         `documents:search`."
    )]
    NoParent,
    #[error("The scoped API key's {0} is malformed.")]
    Malformed(String),
    #[error("The scoped API key is too large. {0}")]
    TooLarge(Box<QueryError>),
    #[error("The API key has expired.")]
    Expired,
    #[error("The API key lacks the action `{0}`.")]
    Action(&'static str),
    #[error("The API key does not cover the collection `{0}`.")]
    Collection(String),
}

/// A key that has been recognised.
#[derive(Default)]
pub struct Grant {
    /// None for the start-up key.
    key: Option<Arc<Key>>,
    /// Stands for the key's whole text, so no two scoped keys share one.
    pub identity: Digest,
    /// Its bounds on every plan.
    pub scope: Scope,
    /// A scoped key's parameters, which win over the request's.
    pub parameters: Vec<(String, String)>,
    /// How long a scoped key lets replies be cached.
    pub cache_ttl: Option<Duration>,
    pub(super) expires_at: Option<u64>,
    /// A scoped key's own limit, besides its parent's.
    max_requests_per_minute: Option<NonZeroU32>,
}

fn take(pairs: &mut Vec<(String, String)>, name: &str) -> Option<String> {
    pairs.extract_if(.., |(own, _)| own == name).last().map(|(_, value)| value)
}

fn take_number<T: FromStr>(pairs: &mut Vec<(String, String)>, name: &str) -> Result<Option<T>, Denied> {
    take(pairs, name).map(|text| text.parse().or(Err(Denied::Malformed(format!("`{name}`"))))).transpose()
}

impl Grant {
    /// `signed` is a scoped key's parameters, and `key` then its parent.
    pub(super) fn new(
        key: &Arc<Key>,
        identity: Digest,
        mut signed: Vec<(String, String)>,
    ) -> Result<Self, Denied> {
        let too_large = |error| Denied::TooLarge(Box::new(error));
        if signed.len() > MAX_PARAMETERS {
            return Err(too_large(QueryError::TooMany {
                what: "The number of parameters",
                limit: MAX_PARAMETERS,
            }));
        }
        // A fraction is what `Date.now() / 1000` gives.
        let own_expiry =
            take_number::<f64>(&mut signed, "expires_at")?.map_or(u64::MAX, |seconds| seconds as u64);
        let [filter_by, include_fields, exclude_fields] = ["filter_by", "include_fields", "exclude_fields"]
            .map(|name| take(&mut signed, name).unwrap_or_default());
        let collections = NamePatterns::new(&key.definition.collections).or(Err(Denied::Unknown))?;
        let fixed = signed.iter().map(|(name, _)| name.clone()).collect();
        let collection = signed.iter().find(|(name, _)| name == "collection").map(|(_, only)| only.clone());
        let scope = Scope { collections, collection, filter_by, include_fields, exclude_fields, fixed };
        scope.check_lists().map_err(too_large)?;
        Ok(Self {
            key: Some(key.clone()),
            identity,
            scope,
            cache_ttl: take_number(&mut signed, "cache_ttl")?.map(Duration::from_secs),
            expires_at: Some(own_expiry.min(key.definition.expires_at)),
            max_requests_per_minute: take_number(&mut signed, "max_requests_per_minute")?,
            parameters: signed,
        })
    }

    /// The permission check: whether it may do `action`, to the collection or alias asked for by this name.
    pub fn permit(&self, action: &'static str, collection: Option<&str>) -> Result<(), Denied> {
        let Some(key) = &self.key else { return Ok(()) };
        if !key.definition.actions.iter().any(|granted| covers(granted, action)) {
            return Err(Denied::Action(action));
        }
        match collection.filter(|name| !self.scope.covers(name)) {
            Some(name) => Err(Denied::Collection(name.to_owned())),
            None => Ok(()),
        }
    }

    /// The allowances that a request from `address` draws on, narrowest first, so that one caller
    /// who is being refused uses up nothing of the others'.
    pub fn buckets(&self, address: IpAddr) -> impl Iterator<Item = Bucket> {
        self.key.iter().flat_map(move |key| {
            let (definition, id) = (&key.definition, key.id.to_le_bytes());
            // One IPv6 subscriber has a whole /64.
            let network = match address {
                IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
                IpAddr::V6(address) => address.to_bits() >> 64 << 64,
            };
            [
                definition
                    .max_requests_per_minute_per_address
                    .map(|limit| Bucket::new(&[&id, &network.to_le_bytes()], limit, "from one address")),
                self.max_requests_per_minute
                    .map(|limit| Bucket::new(&[&self.identity], limit, "with this scoped key")),
                definition.max_requests_per_minute.map(|limit| Bucket::new(&[&id], limit, "with this key")),
            ]
            .into_iter()
            .flatten()
        })
    }
}

//! One request whose key has been recognised.

use std::borrow::Cow;
use std::net::IpAddr;
use std::rc::Rc;

use super::Api;
use super::error::ApiError;
use super::params::Params;
use super::routes::Arguments;
use crate::access::Grant;
use crate::http::StatusCode;
use crate::http::header::{HeaderMap, HeaderName};
use crate::query::Scope;
use crate::router::{CollectionRef, Router, Shelved};
use crate::runtime::Deadline;

const USER_ID: &str = "x-typesense-user-id";

pub(super) struct Call<'a> {
    pub api: &'a Api,
    pub router: &'a Rc<Router>,
    /// The route's place in the table.
    pub route: usize,
    pub grant: Rc<Grant>,
    /// What the route asks of a key.
    pub action: &'static str,
    /// The names in the path.
    pub arguments: Arguments<'a>,
    pub params: Params<'a>,
    pub headers: &'a HeaderMap,
    pub address: IpAddr,
    /// For a read, the client's leaving. A search adds its time limit.
    pub deadline: Deadline,
}

impl Call<'_> {
    pub fn scope(&self) -> &Scope {
        &self.grant.scope
    }

    /// The collection in the path.
    pub fn collection(&self) -> Result<CollectionRef, ApiError> {
        Ok(self.router.collection(self.arguments[0])?)
    }

    /// Requires the key to cover a collection or an alias that the path does not name as one.
    pub fn permit(&self, collection: &str) -> Result<(), ApiError> {
        Ok(self.grant.permit(self.action, Some(collection))?)
    }

    /// Requires it to cover the collection whose own set this is, if it is one's.
    pub fn permit_set<T: Shelved>(&self, set: &str) -> Result<(), ApiError> {
        T::owner_of(set).map_or(Ok(()), |collection| self.permit(collection))
    }

    /// Counts `requests` against each of a key's rate limits.
    pub async fn throttle(&self, grant: &Grant, requests: u32) -> Result<(), ApiError> {
        for bucket in grant.buckets(self.address) {
            if let Some(wait) = Box::pin(self.router.spend(bucket, requests)).await? {
                let message =
                    format!("Over the limit of {} requests a minute {}.", bucket.per_minute, bucket.holder);
                return Err(ApiError {
                    retry_after: Some(wait),
                    ..ApiError::new(StatusCode::TOO_MANY_REQUESTS, message)
                });
            }
        }
        Ok(())
    }

    /// Who analytics take the caller for.
    pub fn user<'p>(&'p self, params: &'p Params<'_>) -> Cow<'p, str> {
        let in_header = || self.headers.get(HeaderName::from_static(USER_ID))?.to_str().ok();
        let named = params.get(USER_ID).or_else(|| params.get("X-TYPESENSE-USER-ID")).or_else(in_header);
        named.map_or_else(|| self.address.to_string().into(), Cow::from)
    }
}

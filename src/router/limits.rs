//! Rate limits. Each bucket lives on one core, so a limit is exact whichever cores the requests reach.

use std::time::Duration;

use super::Router;
use super::error::RouterError;
use super::messages::{Reply, Request, expect_reply};
use crate::access::Bucket;
use crate::runtime::CoreId;

impl Router {
    /// Takes `requests` from a bucket, or takes none and gives how long to wait for them.
    pub async fn spend(&self, bucket: Bucket, requests: u32) -> Result<Option<Duration>, RouterError> {
        let keeper = CoreId((bucket.id % self.mesh.core_count() as u128) as usize);
        let reply = self.ask(keeper, Request::Spend(Box::new(bucket), requests)).await?;
        Ok(expect_reply!(reply, Reply::Wait(wait) => wait))
    }
}

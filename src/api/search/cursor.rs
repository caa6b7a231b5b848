//! A search's `next_cursor`: the place of a page's last hit, and what later pages need to agree with it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::api::error::ApiError;
use crate::query::{SearchRequest, Served};

#[derive(Serialize, Deserialize)]
pub(super) struct Cursor {
    /// The [`signature`] of the search that gave it.
    pub signature: u32,
    /// That of the last hit that was ranked, if any has been.
    pub order: Option<Box<[u8]>>,
    pub served: Served,
    /// BM25's statistics on the first page. Any write changes them, and with them every score.
    pub statistics: Box<[u64]>,
}

/// Stands for the parameters that give a place its meaning.
pub(super) fn signature(request: &SearchRequest<'_>) -> u32 {
    let parts = [request.q, request.sort_by, request.group_by];
    parts.iter().fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed)) as u32
}

impl Cursor {
    pub fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(postcard::to_stdvec(self).expect("plain data serialises into a vector"))
    }

    /// Has `request` go on from the cursor `text`.
    pub fn resume(text: &str, request: &mut SearchRequest<'_>) -> Result<(), ApiError> {
        let decoded = BASE64_URL_SAFE_NO_PAD
            .decode(text)
            .ok()
            .and_then(|bytes| postcard::from_bytes::<Self>(&bytes).ok());
        let cursor = decoded
            .filter(|cursor| cursor.order.as_ref().is_none_or(|order| order.len() >= size_of::<u64>()) && cursor.signature == signature(request))
            .ok_or_else(|| {
                ApiError::bad_request(
                    "Parameter `cursor` must be the `next_cursor` of a search with the same `q`, `sort_by` and `group_by`.",
                )
            })?;
        (request.after, request.statistics, request.served) =
            (cursor.order, cursor.statistics, cursor.served);
        Ok(())
    }
}

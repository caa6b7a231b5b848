//! Export and listing: documents in the order that they were first written, sent as they are read.

use bytes::Bytes;
use futures_util::stream::{Stream, StreamExt, iter, unfold};

use super::error::ApiError;
use super::params::Params;
use super::reply::{self, JsonText};
use crate::http::{Response, ResponseBody, StatusCode};
use crate::router::{Collection, DocumentWalk, Documents, Router};
use crate::schema::{Projection, Stamp};

const CHUNK_BYTES: usize = 64 << 10;
const DEFAULT_LIST_LIMIT: u64 = 10;

/// What is written for each document.
pub(super) enum Shown {
    Id,
    Document(Projection),
}

/// Writes a list of documents, a chunk at a time.
struct ListWriter {
    shown: Shown,
    separator: u8,
    remaining: u64,
    last: Option<Stamp>,
    chunk: Vec<u8>,
}

impl ListWriter {
    fn new(shown: Shown, separator: u8, limit: u64) -> Self {
        Self { shown, separator, remaining: limit, last: None, chunk: Vec::new() }
    }

    /// Returns whether there is room for another.
    fn write(&mut self, stamp: Stamp, id: &[u8], json: &[u8]) -> bool {
        self.chunk.extend(self.last.replace(stamp).map(|_| self.separator));
        match &self.shown {
            Shown::Id => _ = self.chunk.push_json(&String::from_utf8_lossy(id)),
            Shown::Document(projection) => projection.append(json, &mut self.chunk),
        }
        self.remaining -= 1;
        self.remaining > 0 && self.chunk.len() < CHUNK_BYTES
    }

    /// The chunks of the list, then what `ending` makes of the last stamp if more documents follow it.
    fn into_stream(
        self,
        walk: DocumentWalk,
        ending: fn(Option<Stamp>) -> String,
    ) -> impl Stream<Item = Bytes> {
        unfold(Some((self, walk)), move |state| async move {
            let (writer, mut walk) = state?;
            if writer.remaining == 0 || walk.is_finished() {
                return Some((ending(writer.last.filter(|_| !walk.is_finished())).into(), None));
            }
            let mut writer = walk.read(writer, Self::write).await;
            Some((std::mem::take(&mut writer.chunk).into(), Some((writer, walk))))
        })
    }
}

/// All of `documents`, with `separator` between them.
pub(super) fn joined(documents: Documents, shown: Shown, separator: u8) -> impl Stream<Item = Bytes> {
    ListWriter::new(shown, separator, u64::MAX)
        .into_stream(documents.walk(Stamp::default()), |_| String::new())
}

pub(super) async fn export(
    router: &Router,
    collection: &Collection,
    params: &Params<'_>,
) -> Result<Response, ApiError> {
    let documents = router.select(collection, &params.filters()).await?;
    Ok(reply::lines(ResponseBody::streamed(joined(documents, Shown::Document(params.projection()?), b'\n'))))
}

/// A cursor is a stamp, so it keeps its place through any writes.
pub(super) async fn list(
    router: &Router,
    collection: &Collection,
    params: &Params<'_>,
) -> Result<Response, ApiError> {
    let bad_cursor =
        |_| ApiError::bad_request("Parameter `cursor` must be the `next_cursor` of an earlier reply.");
    let after = params
        .get("cursor")
        .filter(|cursor| !cursor.is_empty())
        .map_or(Ok(0), str::parse)
        .map_err(bad_cursor)?;
    let (offset, limit) =
        (params.number("offset")?.unwrap_or(0), params.number("limit")?.unwrap_or(DEFAULT_LIST_LIMIT));
    let documents = router.select(collection, &params.filters()).await?;
    let opening = format!("{{\"found\":{},\"documents\":[", documents.count());
    let mut walk = documents.walk(Stamp(after));
    if offset > 0 {
        let skip = |left: &mut u64, _, _: &[u8], _: &[u8]| std::mem::replace(left, *left - 1) > 1;
        walk.read(offset, skip).await;
    }
    let ending = |last: Option<Stamp>| {
        format!("],\"next_cursor\":{}}}", serde_json::json!(last.map(|stamp| stamp.0.to_string())))
    };
    let listed =
        ListWriter::new(Shown::Document(params.projection()?), b',', limit).into_stream(walk, ending);
    Ok(reply::raw_json(StatusCode::OK, ResponseBody::streamed(iter([opening.into()]).chain(listed))))
}

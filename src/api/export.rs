//! Export and listing: documents in the order that they were first written, sent as they are read.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{Stream, StreamExt, TryStreamExt, iter, try_unfold, unfold};

use super::call::Call;
use super::error::ApiError;
use super::reply::{self, JsonText};
use crate::http::{Response, ResponseBody, StatusCode};
use crate::query::Selected;
use crate::router::{DocumentWalk, Documents, Router, RouterError};
use crate::runtime::Deadline;
use crate::schema::{Projection, Stamp};

const CHUNK_BYTES: usize = 64 << 10;
const DEFAULT_LIST_LIMIT: u64 = 10;

/// What closes a list, given the last stamp if more documents follow it.
type Ending = fn(Option<Stamp>) -> String;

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

    /// What follows the last chunk, if that has been written.
    fn close(&self, walk: &DocumentWalk, ending: Ending) -> Option<Bytes> {
        (self.remaining == 0 || walk.is_finished())
            .then(|| ending(self.last.filter(|_| !walk.is_finished())).into())
    }

    fn into_stream(self, walk: DocumentWalk, ending: Ending) -> impl Stream<Item = Bytes> {
        unfold(Some((self, walk)), move |state| async move {
            let (writer, mut walk) = state?;
            if let Some(end) = writer.close(&walk, ending) {
                return Some((end, None));
            }
            let mut writer = walk.read(writer, Self::write).await;
            Some((std::mem::take(&mut writer.chunk).into(), Some((writer, walk))))
        })
    }

    /// The same, with the related documents of `selected`, which are read as they stand when their turn comes.
    fn into_joined_stream(
        self,
        walk: DocumentWalk,
        ending: Ending,
        router: Rc<Router>,
        selected: Arc<Selected>,
        deadline: Deadline,
    ) -> impl Stream<Item = Result<Bytes, RouterError>> {
        try_unfold(Some((self, walk)), move |state| {
            let (router, selected, deadline) = (router.clone(), selected.clone(), deadline.clone());
            async move {
                let Some((mut writer, mut walk)) = state else { return Ok(None) };
                if let Some(end) = writer.close(&walk, ending) {
                    return Ok(Some((end, None)));
                }
                let next =
                    router.next_with_related(&mut walk, &selected, writer.remaining, &deadline).await?;
                for (stamp, json) in next {
                    writer.write(stamp, b"", json.get().as_bytes());
                }
                Ok(Some((std::mem::take(&mut writer.chunk).into(), Some((writer, walk)))))
            }
        })
    }
}

/// All of `documents`, with `separator` between them.
pub(super) fn separated(documents: Documents, shown: Shown, separator: u8) -> impl Stream<Item = Bytes> {
    ListWriter::new(shown, separator, u64::MAX)
        .into_stream(documents.walk(Stamp::default()), |_| String::new())
}

/// How a list of documents looks, and how many it has at most.
struct Layout {
    opening: String,
    separator: u8,
    limit: u64,
    ending: Ending,
}

impl Layout {
    async fn into_body(
        self,
        call: &Call<'_>,
        walk: DocumentWalk,
        selected: Selected,
    ) -> Result<ResponseBody, ApiError> {
        let (opening, writer) = (Bytes::from(self.opening), |shown| {
            ListWriter::new(Shown::Document(shown), self.separator, self.limit)
        });
        if selected.related.is_empty() {
            let chunks = writer(selected.projection).into_stream(walk, self.ending);
            return Ok(ResponseBody::streamed(iter([opening]).chain(chunks)));
        }
        let mut chunks = writer(Projection::default())
            .into_joined_stream(
                walk,
                self.ending,
                call.router.clone(),
                selected.into(),
                call.deadline.clone(),
            )
            .boxed_local();
        // A join that cannot work fails on the first documents, while the reply can still say why.
        let first = chunks.try_next().await?.unwrap_or_default();
        Ok(ResponseBody::fallible(
            iter([Ok(opening), Ok(first)]).chain(chunks.map_err(std::io::Error::other)),
        ))
    }
}

/// The documents that the request asks for, and what is shown of each.
async fn select(call: &Call<'_>) -> Result<(Documents, Selected), ApiError> {
    let (router, collection, params) = (call.router, &call.collection()?, &call.params);
    let (documents, joins) =
        router.select(collection, &params.filters(), call.scope(), &call.deadline).await?;
    Ok((
        documents,
        router.selected(collection, params.field_lists(), &joins, call.scope(), &call.deadline).await?,
    ))
}

pub(super) async fn export(call: &Call<'_>) -> Result<Response, ApiError> {
    let (documents, selected) = select(call).await?;
    let layout =
        Layout { opening: String::new(), separator: b'\n', limit: u64::MAX, ending: |_| String::new() };
    Ok(reply::lines(layout.into_body(call, documents.walk(Stamp::default()), selected).await?))
}

/// A cursor is a stamp, so it keeps its place through any writes.
pub(super) async fn list(call: &Call<'_>) -> Result<Response, ApiError> {
    let params = &call.params;
    let bad_cursor =
        |_| ApiError::bad_request("Parameter `cursor` must be the `next_cursor` of an earlier reply.");
    let after = params
        .get("cursor")
        .filter(|cursor| !cursor.is_empty())
        .map_or(Ok(0), str::parse)
        .map_err(bad_cursor)?;
    let (offset, limit) =
        (params.number("offset")?.unwrap_or(0), params.number("limit")?.unwrap_or(DEFAULT_LIST_LIMIT));
    let (documents, selected) = select(call).await?;
    let opening = format!("{{\"found\":{},\"documents\":[", documents.count());
    let mut walk = documents.walk(Stamp(after));
    if offset > 0 {
        let skip = |left: &mut u64, _, _: &[u8], _: &[u8]| std::mem::replace(left, *left - 1) > 1;
        walk.read(offset, skip).await;
    }
    let ending = |last: Option<Stamp>| {
        format!("],\"next_cursor\":{}}}", serde_json::json!(last.map(|stamp| stamp.0.to_string())))
    };
    let layout = Layout { opening, separator: b',', limit, ending };
    Ok(reply::raw_json(StatusCode::OK, layout.into_body(call, walk, selected).await?))
}

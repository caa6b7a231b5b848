//! Building replies. Stored documents are spliced in as they are, so hot replies are written by hand.

use bytes::Bytes;
use serde::Serialize;
use serde_json::Value;

use crate::http::header::{CONTENT_TYPE, HeaderValue};
use crate::http::{Response, ResponseBody, StatusCode};
use crate::router::Router;

pub(super) fn with_type(status: StatusCode, content_type: &'static str, body: ResponseBody) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// A body that is already JSON.
pub(super) fn raw_json(status: StatusCode, body: ResponseBody) -> Response {
    with_type(status, "application/json; charset=utf-8", body)
}

pub(super) fn json(status: StatusCode, value: &impl Serialize) -> Response {
    let mut body = Vec::new();
    body.push_json(value);
    raw_json(status, ResponseBody::whole(body))
}

pub(super) fn ok(value: &impl Serialize) -> Response {
    json(StatusCode::OK, value)
}

pub(super) fn ok_raw(json: impl Into<Bytes>) -> Response {
    raw_json(StatusCode::OK, ResponseBody::whole(json))
}

/// A value that may be too long to make on a core.
pub(super) async fn long_json(router: &Router, make: impl FnOnce() -> Value + Send + 'static) -> Response {
    ok_raw(router.compute(true, move |_| make().to_string()).await)
}

/// The same for JSON that is written piece by piece, as it would be too large as one value.
pub(super) async fn long_text(
    router: &Router,
    write: impl FnOnce(&mut Vec<u8>) + Send + 'static,
) -> Response {
    let written = move |_: &mut _| {
        let mut body = Vec::new();
        write(&mut body);
        body
    };
    ok_raw(router.compute(true, written).await)
}

/// JSON Lines. Clients would parse `application/json` as one value.
pub(super) fn lines(body: ResponseBody) -> Response {
    with_type(StatusCode::OK, "text/plain; charset=utf-8", body)
}

/// Appending to JSON text.
pub(super) trait JsonText {
    /// Appends text that is already JSON.
    fn push_raw(&mut self, text: &str) -> &mut Self;
    /// Appends a value, escaped as need be.
    fn push_json(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self;
    /// Appends an array, with `write` appending each element.
    fn push_list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl FnMut(&mut Self, T),
    ) -> &mut Self;
    /// Appends the next key of an open object, with its colon.
    fn push_key(&mut self, key: &str) -> &mut Self;
}

impl JsonText for Vec<u8> {
    #[inline]
    fn push_list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        self.push(b'[');
        for (at, item) in items.into_iter().enumerate() {
            write(self.push_raw(if at == 0 { "" } else { "," }), item);
        }
        self.push_raw("]")
    }

    #[inline]
    fn push_key(&mut self, key: &str) -> &mut Self {
        self.push_raw(if self.last() == Some(&b'{') { "" } else { "," }).push_json(key).push_raw(":")
    }

    #[inline]
    fn push_raw(&mut self, text: &str) -> &mut Self {
        self.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    fn push_json(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut *self, value)
            .expect("replies have only string keys, and a vector takes any write");
        self
    }
}

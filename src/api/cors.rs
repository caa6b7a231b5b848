//! Lets pages of any origin call the API. A key is never sent by the browser of its own accord, as
//! a cookie is, so a page can do only what its own key allows.

use crate::http::header::{self, HeaderMap, HeaderValue};
use crate::http::{Response, ResponseBody};

/// The answer to `OPTIONS`, which needs no key.
pub(super) fn preflight(request: &HeaderMap) -> Response {
    let mut response = Response::new(ResponseBody::whole(""));
    let headers = response.headers_mut();
    let methods = HeaderValue::from_static("POST, GET, DELETE, PUT, PATCH, OPTIONS");
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, methods);
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("3600"));
    if let Some(asked) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone());
    }
    response
}

pub(super) fn allow_any_origin(mut response: Response) -> Response {
    response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    response
}

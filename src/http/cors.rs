//! Which web pages may read replies. Any may by default: a key is never sent by the browser of its
//! own accord, as a cookie is, so a page can do only what its own key allows.

use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Uri};

use super::{Request, Response, ResponseBody};

/// An entry that no browser would send as its origin.
#[derive(Debug, thiserror::Error)]
#[error("--cors-domains takes origins, such as https://shop.example.com; `{0}` is not one")]
pub struct BadOrigin(String);

/// The origins whose pages may call the server.
#[derive(Clone, Debug)]
pub enum Cors {
    /// None: no reply has a CORS header.
    Off,
    /// All.
    Any,
    /// Only these.
    Listed(Vec<String>),
}

impl Cors {
    /// Allows these origins, or any if there are none or one is `*`.
    pub fn allowing<'a>(entries: impl IntoIterator<Item = &'a str>) -> Result<Self, BadOrigin> {
        let parse = |entry: &str| match entry {
            "*" => Ok(entry.to_owned()),
            _ => as_browsers_send(entry).ok_or_else(|| BadOrigin(entry.to_owned())),
        };
        let origins = entries.into_iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let is_any = origins.is_empty() || origins.iter().any(|origin| origin == "*");
        Ok(if is_any { Self::Any } else { Self::Listed(origins) })
    }

    pub(super) fn depends_on_origin(&self) -> bool {
        matches!(self, Self::Listed(_))
    }

    /// A request's origin, if its reply will depend on it.
    pub(super) fn origin(&self, request: &HeaderMap) -> Option<HeaderValue> {
        self.depends_on_origin().then(|| request.get(header::ORIGIN).cloned())?
    }

    /// The answer to `OPTIONS`, which needs no key.
    pub(super) fn preflight(&self, request: &Request) -> Option<Response> {
        if request.method() != Method::OPTIONS || matches!(self, Self::Off) {
            return None;
        }
        let mut response = Response::new(ResponseBody::whole(""));
        let headers = response.headers_mut();
        let methods = HeaderValue::from_static("POST, GET, DELETE, PUT, PATCH, OPTIONS");
        headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, methods);
        headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("3600"));
        if let Some(asked) = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
            headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone());
        }
        Some(response)
    }

    /// Lets the page at `origin` read `response`, if it may.
    pub(super) fn allow<B>(&self, origin: Option<HeaderValue>, response: &mut hyper::Response<B>) {
        let allowed = match self {
            Self::Off => None,
            Self::Any => Some(const { HeaderValue::from_static("*") }),
            Self::Listed(origins) => {
                response.headers_mut().append(header::VARY, HeaderValue::from_static("Origin"));
                origin.filter(|origin| origins.iter().any(|listed| origin == listed))
            }
        };
        let Some(allowed) = allowed else { return };
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, allowed);
        // Only a refusal says when to try again, so a search's reply is spared these bytes.
        if !response.status().is_success() {
            let exposed = HeaderValue::from_static("Retry-After");
            response.headers_mut().insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
        }
    }
}

/// In lower case, with no closing slash and no default port.
fn as_browsers_send(origin: &str) -> Option<String> {
    let uri: Uri = origin.to_ascii_lowercase().parse().ok()?;
    let (scheme, authority) = (uri.scheme_str()?, uri.authority()?.as_str());
    let authority = match (scheme, uri.port_u16()) {
        ("http", Some(80)) | ("https", Some(443)) => uri.host()?,
        _ => authority,
    };
    let is_origin = uri.path() == "/" && uri.query().is_none() && !authority.contains(['*', '@']);
    is_origin.then(|| format!("{scheme}://{authority}"))
}

//! One request and its reply, whatever the version of HTTP.

use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;

use futures_util::FutureExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::{ACCEPT_ENCODING, HeaderValue};

use super::activity::{Activity, InRequest};
use super::compression::{Coding, Decoder, UnknownCoding};
use super::{Request, RequestBody, Response, Server};

/// What the client of a request that panicked is told.
pub const PANICKED: &str = "Internal error. The server's log has the cause.";

/// What answers requests.
pub trait Handler: 'static {
    /// The reply to one request. It is run to its end, even if the client leaves; one that may
    /// end early asks for [`RequestBody::departure`].
    fn handle(self: Rc<Self>, request: Request) -> impl Future<Output = Response>;

    /// The reply for a failure of HTTP itself.
    fn error(&self, status: StatusCode, message: String) -> Response;
}

/// Why a request must not reach the handler.
pub(super) type Refusal = (StatusCode, &'static str);

impl<H: Handler> Server<H> {
    /// `activity` is the connection's in HTTP/1.1, and the stream's in HTTP/2.
    pub(super) async fn respond(
        &self,
        request: hyper::Request<Incoming>,
        refusal: Option<Refusal>,
        peer: IpAddr,
        activity: &Rc<Activity>,
    ) -> Response {
        let in_request = InRequest::new(activity.clone());
        let (cors, headers) = (&self.options.cors, request.headers());
        let client = self.options.trusted_proxies.client(peer, headers);
        let origin = cors.origin(headers);
        let accepted = self.options.compression.applies_to(client).then(|| Coding::accepted(headers));
        let coding = if request.body().is_end_stream() { Ok(None) } else { Coding::of_body(headers) };
        let decoder = coding.as_ref().ok().and_then(|coding| coding.map(Decoder::new));
        let request = request.map(|incoming| RequestBody::new(incoming, decoder, activity.clone(), client));

        let mut response = if let Some((status, message)) = refusal {
            self.handler.error(status, message.to_owned())
        } else if let Err(unknown) = coding {
            self.refuse_coding(&unknown)
        } else if let Some(preflight) = cors.preflight(&request) {
            preflight
        } else {
            AssertUnwindSafe(self.handler.clone().handle(request)).catch_unwind().await.unwrap_or_else(|_| {
                self.handler.error(StatusCode::INTERNAL_SERVER_ERROR, PANICKED.to_owned())
            })
        };
        activity.is_watched.set(false);
        cors.allow(origin, &mut response);
        if let Some(accepted) = accepted {
            self.compressor.compress(accepted, &mut response).await;
        }
        response.body_mut().in_request = Some(in_request);
        response
    }

    fn refuse_coding(&self, unknown: &UnknownCoding) -> Response {
        let mut response = self.handler.error(StatusCode::UNSUPPORTED_MEDIA_TYPE, unknown.to_string());
        response.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip, zstd"));
        response
    }
}

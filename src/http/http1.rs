//! An HTTP/1.1 connection, and the last words for one that went wrong.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::rc::Rc;

use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, TRANSFER_ENCODING};
use hyper::server::conn::http1;
use hyper::service::service_fn;

use super::activity::Activity;
use super::exchange::Refusal;
use super::transport::{Mending, Transport, origin_in};
use super::wire::Wire;
use super::{Handler, MAX_HEAD_BYTES, REFUSAL_LINGER, Response, Server};

const TWO_LENGTHS: Refusal =
    (StatusCode::BAD_REQUEST, "A request may have `Content-Length` or `Transfer-Encoding`, but not both.");

impl<H: Handler> Server<H> {
    pub(super) async fn serve_http1(&self, mut wire: Wire, peer: IpAddr, activity: &Rc<Activity>) {
        activity.protocol.set(Some("HTTP/1.1"));
        let mut mending = Mending::new(self.options.cors.depends_on_origin());
        let outcome = {
            let transport = Transport::new(&mut wire, activity, Some(&mut mending));
            let service = service_fn(|request| self.respond_http1(request, peer, activity));
            let connection = pin!(
                http1::Builder::new()
                    .half_close(true)
                    .max_header_size(MAX_HEAD_BYTES)
                    .serve_connection(transport, service)
            );
            self.drive(activity, connection, |connection| connection.graceful_shutdown()).await
        };
        match (outcome, mending.refusal) {
            (Some(Err(error)), Some(status)) => {
                let message = format!("Malformed HTTP request: {error}. {}", cure(status, &wire));
                self.refuse(wire, status, &message, mending.origin).await;
            }
            (Some(Ok(())), _) if !activity.is_body_read.get() => {
                wire.say_last_and_drain(b"", REFUSAL_LINGER).await
            }
            (Some(Ok(())), _) => wire.close().await,
            _ => {}
        }
    }

    async fn respond_http1(
        &self,
        request: hyper::Request<Incoming>,
        peer: IpAddr,
        activity: &Rc<Activity>,
    ) -> Result<Response, Infallible> {
        let has_two_lengths =
            activity.has_content_length.take() && request.headers().contains_key(TRANSFER_ENCODING);
        let mut response =
            self.respond(request, has_two_lengths.then_some(TWO_LENGTHS), peer, activity).await;
        // The connection will end, and a client that is not told would lose its next request on it.
        if !activity.is_body_read.get() && response.body().size_hint().exact().is_some() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }

    /// Answers, in plain HTTP, a client that did not begin with a TLS handshake.
    pub(super) async fn refuse_plain(&self, wire: Wire) {
        let origin = origin_in(wire.read_ahead());
        let message = "This port speaks TLS, and the request was plain HTTP. Use https:// in the URL.";
        self.refuse(wire, StatusCode::BAD_REQUEST, message, origin).await;
    }

    /// Sends an error without hyper, which has no request to tie it to, and ends the connection.
    async fn refuse(&self, wire: Wire, status: StatusCode, message: &str, origin: Option<HeaderValue>) {
        let body = serde_json::json!({ "message": message }).to_string();
        let mut head = hyper::Response::new(());
        *head.status_mut() = status;
        head.headers_mut().extend([
            (CONTENT_TYPE, HeaderValue::from_static("application/json; charset=utf-8")),
            (CONTENT_LENGTH, body.len().into()),
            (CONNECTION, HeaderValue::from_static("close")),
        ]);
        self.options.cors.allow(origin, &mut head);
        let mut reply = format!("HTTP/1.1 {status}\r\n").into_bytes();
        for (name, value) in head.headers() {
            reply.extend([name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\r\n"].concat());
        }
        reply.extend(format!("\r\n{body}").bytes());
        wire.say_last_and_drain(&reply, REFUSAL_LINGER).await;
    }
}

fn cure(status: StatusCode, wire: &Wire) -> &'static str {
    match status {
        StatusCode::URI_TOO_LONG => "A URL may have 65,534 bytes; send a longer search by POST.",
        StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE => {
            "A request may have 100 headers and 128 KiB before its body."
        }
        _ if wire.is_tls() => "Spaces in a URL must be written as %20.",
        _ => "This port speaks plain HTTP/1.1 and HTTP/2, and spaces in a URL must be written as %20.",
    }
}

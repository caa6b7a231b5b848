//! An HTTP/2 connection. Each stream is a task on the connection's core, with timeouts of its own.
//!
//! hyper drops the future of a stream that the client resets. A handler must not stop halfway
//! through a change, so it is kept outside that future, and finished by the stream's task.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::future::poll_fn;
use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Method, StatusCode};

use super::activity::{Activity, InRequest};
use super::exchange::Refusal;
use super::transport::Transport;
use super::wire::Wire;
use super::{Handler, MAX_HEAD_BYTES, REFUSAL_LINGER, Response, ResponseBody, Server};
use crate::runtime::{Notify, Priority, pace, spawn, timeout};

/// The streams that a client may have open on one connection.
const MAX_STREAMS: u32 = 128;
/// Those, and the reset ones whose handlers are still running. Past this a request gets a 429, so
/// that resetting streams buys a client no more work.
const MAX_REQUESTS: u32 = 2 * MAX_STREAMS;
/// A connection is closed when this many streams have been reset before the server saw them. A
/// browser may cancel all that it has open.
const MAX_UNSEEN_RESETS: usize = MAX_STREAMS as usize;
/// A connection is closed when the server has had to reset this many malformed streams.
const MAX_MALFORMED_STREAMS: usize = 256;
/// How much of one body may have been sent and not read.
const STREAM_WINDOW_BYTES: u32 = 1 << 20;
/// The same for a connection. It is larger, so that an import that must wait holds up no search.
const CONNECTION_WINDOW_BYTES: u32 = 4 << 20;
/// How much of one reply may be made and not yet sent.
const MAX_UNSENT_BYTES: usize = 256 << 10;
/// Clients send window updates to the very end, and those must not reset the connection.
const LINGER: Duration = Duration::from_secs(1);
const TOO_MANY_REQUESTS: Refusal = (
    StatusCode::TOO_MANY_REQUESTS,
    "Too many cancelled requests are still running on this connection. Try again shortly.",
);

struct Connection<H> {
    server: Rc<Server<H>>,
    peer: IpAddr,
    activity: Rc<Activity>,
    /// hyper calls the service and then at once the executor. The stream passes between them here.
    newest: Cell<Option<Rc<Stream>>>,
    stream_ended: Notify,
}

struct Stream {
    activity: Rc<Activity>,
    /// Until it has given its reply.
    handler: RefCell<Option<LocalBoxFuture<'static, Response>>>,
}

impl Stream {
    fn poll_reply(&self, context: &mut Context<'_>) -> Poll<Result<Response, Infallible>> {
        let handler = &mut *self.handler.borrow_mut();
        let response = ready!(handler.as_mut().map_or(Poll::Pending, |handler| handler.poll_unpin(context)));
        *handler = None;
        Poll::Ready(Ok(response))
    }
}

impl<H: Handler> Connection<H> {
    fn open_stream(&self, request: hyper::Request<Incoming>) -> Rc<Stream> {
        let (server, peer, activity) = (self.server.clone(), self.peer, self.activity.for_stream());
        let refusal = (self.activity.requests() >= MAX_REQUESTS).then_some(TOO_MANY_REQUESTS);
        let stream = Rc::new(Stream {
            activity: activity.clone(),
            handler: RefCell::new(Some(Box::pin(async move {
                let wants_no_body = request.method() == Method::HEAD;
                let response = server.respond(request, refusal, peer, &activity).await;
                // hyper leaves it out only in HTTP/1.1.
                if wants_no_body { response.map(|_| ResponseBody::whole("")) } else { response }
            }))),
        });
        self.newest.set(Some(stream.clone()));
        stream
    }

    /// `exchange` is hyper's future, which waits for the reply and sends it.
    async fn run_stream(&self, stream: &Stream, exchange: impl Future<Output = ()>) {
        let key = self.server.streams.borrow_mut().insert(stream.activity.clone());
        // A stall, or a panic in a streamed reply, resets this stream and no other.
        let outcome = AssertUnwindSafe(stream.activity.unless_expired(exchange)).catch_unwind().await;
        self.server.streams.borrow_mut().remove(key);
        stream.activity.abandon();
        if let (Some(body), Ok(Some(()))) = (stream.activity.unread_body.take(), outcome) {
            timeout(REFUSAL_LINGER, drain(body)).await;
        }
        if let Some(handler) = stream.handler.take() {
            AssertUnwindSafe(handler).catch_unwind().await.ok();
        }
    }
}

/// Dropping a body that is still coming resets its stream, and curl then discards the reply.
async fn drain(mut body: Incoming) {
    while let Some(Ok(_)) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
        pace().await;
    }
}

struct Executor<H>(Rc<Connection<H>>);

impl<H> Clone for Executor<H> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<H: Handler, F: Future<Output = ()> + 'static> hyper::rt::Executor<F> for Executor<H> {
    fn execute(&self, exchange: F) {
        // hyper's only other use of an executor is for a tunnel, which is never granted.
        let Some(stream) = self.0.newest.take() else { return };
        let (connection, in_request) = (self.0.clone(), InRequest::new(self.0.activity.clone()));
        spawn(Priority::Serve, async move {
            connection.run_stream(&stream, exchange).await;
            drop(in_request);
            connection.stream_ended.notify();
        });
    }
}

impl<H: Handler> Server<H> {
    pub(super) async fn serve_http2(self: &Rc<Self>, mut wire: Wire, peer: IpAddr, activity: &Rc<Activity>) {
        activity.protocol.set(Some("HTTP/2"));
        let connection = Rc::new(Connection {
            server: self.clone(),
            peer,
            activity: activity.clone(),
            newest: Cell::new(None),
            stream_ended: Notify::default(),
        });
        let outcome = {
            let service = service_fn(|request| {
                let stream = connection.open_stream(request);
                poll_fn(move |context| stream.poll_reply(context))
            });
            let served = pin!(
                http2::Builder::new(Executor(connection.clone()))
                    .max_concurrent_streams(MAX_STREAMS)
                    .max_header_list_size(MAX_HEAD_BYTES as u32)
                    .max_pending_accept_reset_streams(MAX_UNSEEN_RESETS)
                    .max_local_error_reset_streams(MAX_MALFORMED_STREAMS)
                    .initial_stream_window_size(STREAM_WINDOW_BYTES)
                    .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
                    .max_send_buf_size(MAX_UNSENT_BYTES)
                    .serve_connection(Transport::new(&mut wire, activity, None), service)
            );
            self.drive(activity, served, |served| {
                served.graceful_shutdown();
                // hyper now waits for the answer to a ping, which a pooled connection may never give.
                activity.expire_once_idle();
            })
            .await
        };
        match outcome {
            Some(_) => wire.say_last_and_drain(b"", LINGER).await,
            None => drop(wire),
        }
        // Until its handlers end, the connection counts against the limit and delays a stop.
        connection.stream_ended.until(|| activity.requests() == 0).await;
    }
}

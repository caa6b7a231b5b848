//! Accepts connections on one core, serves them, and winds them down.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::select;
use futures_util::{AsyncReadExt, AsyncWriteExt, FutureExt};
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, HeaderValue, TRANSFER_ENCODING};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use slab::Slab;

use super::activity::{Activity, InRequest};
use super::body::RequestBody;
use super::proxies::TrustedProxies;
use super::transport::Transport;
use super::{Request, Response};
use crate::runtime::{Listener, Notify, Priority, Socket, pace, sleep, spawn, timeout};

/// The most bytes in a request's line and headers.
const MAX_HEAD_BYTES: usize = 128 << 10;
/// Closing a socket with unread bytes resets it, and the client may never see its error. So the
/// rest of a refused body is read and dropped, for at most this long.
const LINGER: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// What answers requests.
pub trait Handler: 'static {
    /// The reply to one request.
    fn handle(self: Rc<Self>, request: Request) -> impl Future<Output = Response>;

    /// The reply for a failure of HTTP itself.
    fn error(&self, status: StatusCode, message: String) -> Response;

    /// Hears how many connections are open, whenever that changes.
    fn note_connections(&self, count: usize);
}

/// How requests are served. Each core has its own copy.
#[derive(Clone, Debug)]
pub struct ServerOptions {
    /// Whose word is taken for a client's address.
    pub trusted_proxies: TrustedProxies,
}

/// One core's HTTP server.
pub struct Server<H> {
    handler: Rc<H>,
    options: ServerOptions,
    max_connections: usize,
    connections: RefCell<Slab<Rc<Activity>>>,
    seconds: Rc<Cell<u64>>,
    is_stopping: Cell<bool>,
    /// Notified when a connection ends, and at the stop.
    changed: Notify,
}

impl<H: Handler> Server<H> {
    /// Starts serving. Past `max_connections`, new clients wait in the kernel's backlog.
    pub fn start(listener: Listener, handler: H, options: ServerOptions, max_connections: usize) -> Rc<Self> {
        let server = Rc::new(Self {
            handler: Rc::new(handler),
            options,
            max_connections,
            connections: RefCell::default(),
            seconds: Rc::default(),
            is_stopping: Cell::new(false),
            changed: Notify::default(),
        });
        let running = server.clone();
        spawn(Priority::Serve, async move {
            let stopped = running.changed.until(|| running.is_stopping.get());
            select(pin!(stopped), pin!(running.accept(&listener))).await;
        });
        spawn(Priority::Serve, server.clone().sweep());
        server
    }

    /// Takes no more connections, and gives the requests under way `grace` to finish.
    pub async fn stop(&self, grace: Duration) {
        self.is_stopping.set(true);
        self.changed.notify();
        self.connections.borrow().iter().for_each(|(_, activity)| activity.wake());
        if timeout(grace, self.changed.until(|| self.connections.borrow().is_empty())).await.is_none() {
            tracing::warn!(
                connections = self.connections.borrow().len(),
                "stopping with requests unfinished"
            );
        }
    }

    async fn accept(self: &Rc<Self>, listener: &Listener) {
        loop {
            self.changed.until(|| self.connections.borrow().len() < self.max_connections).await;
            match listener.accept().await {
                Ok((socket, peer)) => self.add_connection(socket, peer),
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_RETRY).await;
                }
            }
            pace().await;
        }
    }

    fn add_connection(self: &Rc<Self>, socket: Socket, peer: IpAddr) {
        let (server, activity) = (self.clone(), Activity::new(self.seconds.clone()));
        let key = self.connections.borrow_mut().insert(activity.clone());
        self.handler.note_connections(self.connections.borrow().len());
        spawn(Priority::Serve, async move {
            // A panic in a streamed reply costs its connection, and nothing more.
            AssertUnwindSafe(server.serve(socket, peer, activity)).catch_unwind().await.ok();
            server.connections.borrow_mut().remove(key);
            server.handler.note_connections(server.connections.borrow().len());
            server.changed.notify();
        });
    }

    async fn sweep(self: Rc<Self>) {
        loop {
            sleep(Duration::from_secs(1)).await;
            self.seconds.set(self.seconds.get() + 1);
            self.connections
                .borrow()
                .iter()
                .filter(|(_, activity)| activity.has_expired())
                .for_each(|(_, activity)| activity.wake());
        }
    }

    async fn respond(
        &self,
        request: hyper::Request<Incoming>,
        peer: IpAddr,
        activity: &Rc<Activity>,
    ) -> Result<Response, Infallible> {
        let in_request = InRequest::new(activity.clone());
        let client = self.options.trusted_proxies.client(peer, request.headers());
        let request = request.map(|incoming| RequestBody::new(incoming, activity.clone(), client));
        if activity.has_content_length.take() && request.headers().contains_key(TRANSFER_ENCODING) {
            let message = "A request may have `Content-Length` or `Transfer-Encoding`, but not both.";
            return Ok(self.handler.error(StatusCode::BAD_REQUEST, message.to_owned()));
        }
        let mut response = AssertUnwindSafe(self.handler.clone().handle(request))
            .catch_unwind()
            .await
            .unwrap_or_else(|_| {
                self.handler.error(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    "Internal error. The server's log has the cause.".to_owned(),
                )
            });
        // The connection will end, and a client that is not told would lose its next request on it.
        if !activity.is_body_read.get() && response.body().size_hint().exact().is_some() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response.body_mut().in_request = Some(in_request);
        Ok(response)
    }

    async fn serve(&self, mut socket: Socket, peer: IpAddr, activity: Rc<Activity>) {
        let mut refusal = None;
        let outcome = {
            let transport = Transport::new(&mut socket, &activity, &mut refusal);
            let service = service_fn(|request| self.respond(request, peer, &activity));
            let mut connection = pin!(
                http1::Builder::new()
                    .half_close(true)
                    .max_header_size(MAX_HEAD_BYTES)
                    .serve_connection(transport, service)
            );
            let mut is_winding_down = false;
            let served = std::future::poll_fn(|context| {
                if activity.has_expired() {
                    return Poll::Ready(None);
                }
                activity.waker.borrow_mut().get_or_insert_with(|| context.waker().clone());
                if self.is_stopping.get() && !std::mem::replace(&mut is_winding_down, true) {
                    connection.as_mut().graceful_shutdown();
                }
                connection.as_mut().poll(context).map(Some)
            });
            served.await
        };
        let farewell = match (outcome, refusal) {
            (Some(Err(error)), Some(status)) => malformed_reply(status, &error),
            (Some(Ok(())), _) if !activity.is_body_read.get() => String::new(),
            _ => return,
        };
        timeout(LINGER, say_last_and_drain(socket, farewell.as_bytes())).await;
    }
}

fn malformed_reply(status: StatusCode, error: &hyper::Error) -> String {
    let cure = match status {
        StatusCode::URI_TOO_LONG => "A URL may have 65,534 bytes; send a longer search by POST.",
        StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE => {
            "A request may have 100 headers and 128 KiB before its body."
        }
        _ => "This port speaks plain HTTP/1.1, and spaces in a URL must be written as %20.",
    };
    let body =
        serde_json::json!({ "message": format!("Malformed HTTP request: {error}. {cure}") }).to_string();
    let headers = format!(
        "content-type: application/json; charset=utf-8\r\naccess-control-allow-origin: *\r\nconnection: close\r\ncontent-length: {}",
        body.len()
    );
    format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}")
}

async fn say_last_and_drain(mut socket: Socket, last: &[u8]) -> std::io::Result<()> {
    socket.write_all(last).await?;
    socket.close().await?;
    let mut discarded = vec![0; 64 << 10];
    while socket.read(&mut discarded).await? > 0 {
        pace().await;
    }
    Ok(())
}

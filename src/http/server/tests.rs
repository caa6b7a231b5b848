//! Connections against a handler that can panic, wait, and move the server's clock.

use std::cell::OnceCell;
use std::io::{Read, Write};
use std::rc::Weak;

use bytes::Bytes;
use futures_util::stream;
use h2::client::{ResponseFuture, SendRequest};
use h2::{Reason, SendStream};
use hyper::StatusCode;

use super::*;
use crate::http::{Request, Response, ResponseBody};
use crate::runtime::{CoreId, CoreOptions, Cores, SidePool, bind_listeners, oneshot};

#[derive(Default)]
struct Puppet {
    server: OnceCell<Weak<Server<Self>>>,
    is_released: Cell<bool>,
    released: Notify,
    finished: Cell<usize>,
}

/// Counts as finished when it is dropped, as an export lets go of its view.
struct Finishing(Rc<Puppet>);

impl Finishing {
    fn chunk(&self) -> Bytes {
        vec![0; 64 << 10].into()
    }
}

impl Drop for Finishing {
    fn drop(&mut self) {
        self.0.finished.update(|count| count + 1);
    }
}

impl Handler for Puppet {
    async fn handle(self: Rc<Self>, request: Request) -> Response {
        let (head, body) = request.into_parts();
        match head.uri.path() {
            "/panic" => panic!("in a handler"),
            "/panic-aside" => {
                SidePool::new("test", Priority::Serve, 1).unwrap().run(|| panic!("on a side thread")).await
            }
            "/held" => {
                let held = Finishing(self.clone());
                let chunks = stream::repeat_with(move || held.chunk());
                return Response::new(ResponseBody::streamed(chunks));
            }
            "/panic-later" => {
                return Response::new(ResponseBody::streamed(stream::once(async { panic!("in a body") })));
            }
            "/endless" => {
                return Response::new(ResponseBody::streamed(stream::repeat(Bytes::from_static(&[0; 999]))));
            }
            "/read" => {
                body.collect(usize::MAX).await.unwrap_err();
                self.finished.update(|count| count + 1);
            }
            "/wait" => {
                self.released.until(|| self.is_released.get()).await;
                self.finished.update(|count| count + 1);
            }
            "/release" => {
                self.is_released.set(true);
                self.released.notify();
            }
            "/skip" => {
                let server = self.server.get().and_then(Weak::upgrade).unwrap();
                server.seconds.update(|now| now + head.uri.query().unwrap().parse::<u64>().unwrap());
            }
            _ => {}
        }
        Response::new(ResponseBody::whole(self.finished.get().to_string()))
    }

    fn error(&self, status: StatusCode, message: String) -> Response {
        hyper::Response::builder().status(status).body(ResponseBody::whole(message)).unwrap()
    }
}

struct Client(SendRequest<Bytes>);

impl Client {
    async fn connect(address: std::net::SocketAddr) -> Self {
        let socket = tokio::net::TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        // The connection's window is large, so that one unread reply holds up no other.
        let mut builder = h2::client::Builder::new();
        let (requests, connection) =
            builder.initial_connection_window_size(1 << 24).handshake(socket).await.unwrap();
        tokio::spawn(connection);
        Self(requests)
    }

    async fn send(&self, target: &str, is_whole: bool) -> (ResponseFuture, SendStream<Bytes>) {
        let request = hyper::Request::post(format!("http://test{target}")).body(()).unwrap();
        self.0.clone().ready().await.unwrap().send_request(request, is_whole).unwrap()
    }

    /// Leaves the request's body open.
    async fn open(&self, target: &str) -> (ResponseFuture, SendStream<Bytes>) {
        self.send(target, false).await
    }

    async fn call(&self, target: &str) -> Result<(StatusCode, Bytes), h2::Error> {
        let (response, _) = self.send(target, true).await;
        let (head, mut body) = response.await?.into_parts();
        Ok((head.status, body.data().await.unwrap()?))
    }

    async fn wait_for_finished(&self, count: usize) {
        while self.call("/").await.unwrap().1 != count.to_string() {}
    }
}

fn against_a_server(test: impl AsyncFnOnce(std::net::SocketAddr)) {
    let (address, mut listeners) = bind_listeners(([127, 0, 0, 1], 0).into(), 1).unwrap();
    let (mut cores, (stop, stopped)) = (Cores::new().unwrap(), oneshot::shared::<()>());
    let serve = move |_| async move {
        let (trusted_proxies, compression) = Default::default();
        let options = ServerOptions { trusted_proxies, cors: Cors::Any, compression };
        let server = Server::start(Listener::new(listeners.remove(0)), Puppet::default(), options, None, 8);
        server.handler.server.set(Rc::downgrade(&server)).unwrap();
        stopped.await.ok();
        server.stop(Duration::from_secs(10)).await;
        assert!(server.connections.borrow().is_empty() && server.streams.borrow().is_empty());
    };
    cores.spawn(CoreOptions { id: CoreId(0), cpu: None, spin: Duration::ZERO }, serve).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(30), test(address)).await.unwrap() });
    drop((runtime, stop));
    cores.join();
}

#[test]
fn a_panic_costs_only_its_stream() {
    against_a_server(async |address| {
        let client = Client::connect(address).await;
        assert_eq!(client.call("/panic").await.unwrap().0, StatusCode::INTERNAL_SERVER_ERROR);
        assert_eq!(client.call("/panic-aside").await.unwrap().0, StatusCode::INTERNAL_SERVER_ERROR);
        assert!(client.call("/panic-later").await.unwrap_err().is_reset());
        assert_eq!(client.call("/").await.unwrap().0, StatusCode::OK);
    });
}

/// An HTTP/1.1 connection on which `text` has been sent.
fn sent(address: std::net::SocketAddr, text: &str) -> std::net::TcpStream {
    let mut socket = std::net::TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    socket.write_all(text.as_bytes()).unwrap();
    socket
}

/// All that comes until the server closes the connection.
fn rest_of(mut socket: std::net::TcpStream) -> String {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_panic_in_http1_is_a_500_and_the_connection_goes_on() {
    against_a_server(async |address| {
        let requests = ["/panic", "/panic-aside", "/"].map(|path| format!("GET {path} HTTP/1.1\r\n\r\n"));
        let socket = sent(address, &requests.concat());
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        let replies = rest_of(socket);
        let statuses = Vec::from_iter(replies.split("HTTP/1.1 ").skip(1).map(|reply| &reply[..3]));
        assert_eq!(statuses, ["500", "500", "200"]);
    });
}

#[test]
fn http1_clients_that_stall_are_closed_and_their_replies_dropped() {
    against_a_server(async |address| {
        let silent = ["", "GET / HT", "POST /read HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf"];
        let (silent, _unread) =
            (silent.map(|text| sent(address, text)), sent(address, "GET /held HTTP/1.1\r\n\r\n"));
        tokio::time::sleep(Duration::from_millis(300)).await;
        // The reply may not have filled the socket yet, and its wait begins only then.
        let skip = || rest_of(sent(address, "GET /skip?121 HTTP/1.1\r\nConnection: close\r\n\r\n"));
        while !skip().ends_with("\n1") {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(silent.map(rest_of), ["", "", ""]);
    });
}

#[test]
fn a_stalled_stream_is_reset_while_its_connection_is_busy() {
    against_a_server(async |address| {
        let client = Client::connect(address).await;
        let ((unsent, _upload), (unread, mut download)) =
            (client.open("/read").await, client.open("/endless").await);
        let ((working, _open), _unread) = (client.open("/wait").await, unread.await.unwrap());
        tokio::time::sleep(Duration::from_millis(300)).await;
        client.call("/skip?61").await.unwrap();
        assert!(unsent.await.unwrap_err().is_reset());
        poll_fn(|context| download.poll_reset(context)).await.unwrap();
        client.wait_for_finished(1).await;
        client.call("/release").await.unwrap();
        assert_eq!(working.await.unwrap().status(), StatusCode::OK, "the server's own work never expires");
    });
}

#[test]
fn an_idle_connection_is_closed() {
    against_a_server(async |address| {
        let (idle, busy) = (Client::connect(address).await, Client::connect(address).await);
        idle.call("/").await.unwrap();
        busy.call("/skip?121").await.unwrap();
        while idle.0.clone().ready().await.is_ok() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        assert_eq!(busy.call("/").await.unwrap().0, StatusCode::OK);
    });
}

#[test]
fn handlers_of_reset_streams_finish_and_are_limited() {
    against_a_server(async |address| {
        let (client, other) = (Client::connect(address).await, Client::connect(address).await);
        let mut cancelled = 0;
        let refusal = loop {
            let (_response, mut upload) = client.open("/wait").await;
            let (status, _) = client.call("/").await.unwrap();
            upload.send_reset(Reason::CANCEL);
            cancelled += 1;
            if status != StatusCode::OK {
                break status;
            }
        };
        assert_eq!((refusal, cancelled), (StatusCode::TOO_MANY_REQUESTS, 256));
        other.call("/release").await.unwrap();
        client.wait_for_finished(256).await;
    });
}

//! An HTTP/2 client that gives a test control of each stream.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{KEY, Reply};

/// Runs a test's asynchronous part, for at most a minute.
pub fn block_on<T>(test: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(60), test).await.unwrap() })
}

pub struct Http2(pub SendRequest<Bytes>);

impl Http2 {
    /// By prior knowledge.
    pub async fn connect(address: SocketAddr) -> Self {
        let socket = tokio::net::TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self::over(socket).await
    }

    pub async fn over(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        let (requests, connection) = h2::client::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        Self(requests)
    }

    /// Sends a request's head, with the key. A GET or HEAD has no body.
    pub async fn open(&self, line: &str, headers: &[(&str, &str)]) -> (ResponseFuture, SendStream<Bytes>) {
        let (method, target) = line.split_once(' ').unwrap();
        let mut request = hyper::Request::builder().method(method).uri(format!("http://test{target}"));
        for (name, value) in [("x-typesense-api-key", KEY)].iter().chain(headers) {
            request = request.header(*name, *value);
        }
        let mut requests = self.0.clone().ready().await.unwrap();
        requests.send_request(request.body(()).unwrap(), matches!(method, "GET" | "HEAD")).unwrap()
    }

    pub async fn get(&self, target: &str) -> Reply {
        Self::reply(self.open(&format!("GET {target}"), &[]).await.0).await
    }

    pub async fn post(&self, target: &str, body: impl Into<Bytes>) -> Reply {
        let (response, mut upload) = self.open(&format!("POST {target}"), &[]).await;
        upload.send_data(body.into(), true).unwrap();
        Self::reply(response).await
    }

    pub async fn reply(response: ResponseFuture) -> Reply {
        let ((head, mut stream), mut body) = (response.await.unwrap().into_parts(), Vec::new());
        while let Some(piece) = stream.data().await.transpose().unwrap() {
            stream.flow_control().release_capacity(piece.len()).unwrap();
            body.extend(piece);
        }
        let headers =
            head.headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
        Reply {
            status: head.status.as_u16(),
            headers: headers.collect(),
            body: String::from_utf8(body).unwrap(),
        }
    }
}

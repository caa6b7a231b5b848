//! HTTP/1.1 and HTTP/2 on one core: hyper over the reactor's sockets, with TLS, compression, CORS,
//! and our own limits and timeouts.
//!
//! `server` accepts a connection, `wire` opens it, `http1` or `http2` drives it, and each of its
//! requests passes through `exchange` on its way to the [`Handler`] and back.

mod activity;
mod body;
mod compression;
mod cors;
mod exchange;
mod http1;
mod http2;
mod proxies;
mod server;
mod tls;
mod transport;
mod wire;

pub use body::{BodyError, RequestBody, ResponseBody};
pub use compression::Compression;
pub use cors::{BadOrigin, Cors};
pub use exchange::{Handler, PANICKED};
pub use hyper::{Method, StatusCode, header};
pub use proxies::{BadProxy, TrustedProxies};
pub use server::{Server, ServerOptions};
pub use tls::{IdentityError, Tls, crypto_provider};

/// The most bytes in a request's line and headers.
const MAX_HEAD_BYTES: usize = 128 << 10;
/// How long the rest of a refused request is read and dropped, so that the client sees its error.
const REFUSAL_LINGER: std::time::Duration = std::time::Duration::from_secs(10);

/// A request whose body has not been read yet.
pub type Request = hyper::Request<RequestBody>;
/// A reply, whole or streamed.
pub type Response = hyper::Response<ResponseBody>;

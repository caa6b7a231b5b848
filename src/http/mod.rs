//! HTTP/1.1 on one core: hyper over the reactor's sockets, with our own limits and timeouts.

mod activity;
mod body;
mod proxies;
mod server;
mod transport;

pub use body::{BodyError, RequestBody, ResponseBody};
pub use hyper::{Method, StatusCode, header};
pub use proxies::{BadProxy, TrustedProxies};
pub use server::{Handler, Server, ServerOptions};

/// A request whose body has not been read yet.
pub type Request = hyper::Request<RequestBody>;
/// A reply, whole or streamed.
pub type Response = hyper::Response<ResponseBody>;

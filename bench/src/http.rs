//! Requests, and a blocking client for the calls that are not timed one by one.

use std::fmt::{Display, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustls::ClientConfig;
use serde_json::Value;
use ureq::tls::TlsConfig;

/// Long enough for a forced merge of a large index.
const CALL_TIMEOUT: Duration = Duration::from_secs(3_600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a server listens, and the headers that every request to it carries.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// `host:port`.
    pub authority: String,
    /// For an `https` URL.
    pub tls: Option<Arc<ClientConfig>>,
    pub headers: Vec<(String, String)>,
}

impl Endpoint {
    /// Plain HTTP, with no headers.
    pub fn plain(authority: String) -> Self {
        Self { authority, tls: None, headers: Vec::new() }
    }

    /// The bytes on the wire of each request.
    pub fn serialize(&self, requests: &[Request]) -> Vec<Vec<u8>> {
        requests.iter().map(|request| request.serialize(self)).collect()
    }

    /// Resolves the host, preferring IPv4: `localhost` also names `::1`, where few servers listen.
    pub fn address(&self) -> Result<SocketAddr> {
        let addresses = self.authority.to_socket_addrs().ok();
        let address = addresses.and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
        address.with_context(|| format!("cannot resolve {}", self.authority))
    }
}

/// An HTTP request, apart from the server that it goes to.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: &'static str,
    /// The path and the query string.
    pub target: String,
    /// The media type and the content.
    pub body: Option<(&'static str, String)>,
}

impl Request {
    /// A request without a body.
    pub fn new(method: &'static str, target: impl Into<String>) -> Self {
        Self { method, target: target.into(), body: None }
    }

    /// A request with a JSON body.
    pub fn json(method: &'static str, target: impl Into<String>, body: &impl Display) -> Self {
        Self { method, target: target.into(), body: Some(("application/json", body.to_string())) }
    }

    /// A POST with a JSON Lines body.
    pub fn lines(target: impl Into<String>, body: String) -> Self {
        Self { method: "POST", target: target.into(), body: Some(("application/x-ndjson", body)) }
    }

    /// The bytes on the wire.
    fn serialize(&self, endpoint: &Endpoint) -> Vec<u8> {
        let mut wire =
            format!("{} {} HTTP/1.1\r\nHost: {}\r\n", self.method, self.target, endpoint.authority);
        for (name, value) in &endpoint.headers {
            let _ = write!(wire, "{name}: {value}\r\n");
        }
        let _ = match &self.body {
            Some((kind, body)) => {
                write!(wire, "Content-Type: {kind}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            }
            None => write!(wire, "\r\n"),
        };
        wire.into_bytes()
    }
}

/// A blocking client for one server.
pub struct Client {
    agent: ureq::Agent,
    pub endpoint: Endpoint,
}

impl Client {
    /// Ignores any proxy in the environment, as the load generator does.
    pub fn new(endpoint: Endpoint) -> Self {
        let mut tls = TlsConfig::builder().disable_verification(true);
        if let Some(config) = &endpoint.tls {
            tls = tls.unversioned_rustls_crypto_provider(config.crypto_provider().clone());
        }
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(CALL_TIMEOUT));
        Self { agent: config.build().into(), endpoint }
    }

    /// Sends `request` and returns the reply's body. Any status but 2xx is an error.
    pub fn text(&self, request: &Request) -> Result<String> {
        let scheme = if self.endpoint.tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}{}", self.endpoint.authority, request.target);
        let call = || {
            let mut builder = ureq::http::Request::builder().method(request.method).uri(&url);
            for (name, value) in &self.endpoint.headers {
                builder = builder.header(name, value);
            }
            let mut reply = match &request.body {
                Some((kind, body)) => {
                    self.agent.run(builder.header("Content-Type", *kind).body(body.as_str())?)
                }
                None if request.method == "GET" => self.agent.run(builder.body(())?),
                None => self.agent.run(builder.body("")?),
            }?;
            let body = reply.body_mut().with_config().limit(u64::MAX).read_to_string()?;
            ensure!(reply.status().is_success(), "{}: {}", reply.status(), excerpt(&body));
            Ok(body)
        };
        call().with_context(|| format!("{} {url}", request.method))
    }

    /// Like [`Self::text`], for a reply in JSON.
    pub fn json(&self, request: &Request) -> Result<Value> {
        let body = self.text(request)?;
        serde_json::from_str(&body)
            .with_context(|| format!("the reply to {} is not JSON: {}", request.target, excerpt(&body)))
    }

    /// GETs `target` and returns the part of the reply that the JSON pointer names.
    pub fn get<T: serde::de::DeserializeOwned>(&self, target: &str, pointer: &str) -> Result<T> {
        part(&self.json(&Request::new("GET", target))?, pointer).with_context(|| format!("GET {target}"))
    }
}

/// The part of `reply` that the JSON pointer names.
pub fn part<T: serde::de::DeserializeOwned>(reply: &Value, pointer: &str) -> Result<T> {
    let value = reply.pointer(pointer).and_then(|value| T::deserialize(value).ok());
    value.with_context(|| format!("no usable {pointer} in the reply {}", excerpt(&reply.to_string())))
}

/// As much of a reply as belongs in an error message.
pub fn excerpt(text: &str) -> &str {
    text[..text.floor_char_boundary(400)].trim()
}

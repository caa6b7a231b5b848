//! A small blocking client for the HTTP API, with two ways to write.
//!
//! A [`Producer`] returns once each document is searchable. A [`BufferedProducer`] gathers documents
//! and sends them from a thread of its own. Both retry, and neither stores a document twice.
//!
//! ```no_run
//! use serde_json::json;
//! use shrike::client::{BufferLimits, BufferedProducer, Client, Producer, WriteOptions};
//!
//! let client = Client::new("http://127.0.0.1:8108", "key")?;
//! let producer = Producer::new(client.clone(), "books", WriteOptions::default());
//! let id = producer.send(&json!({"title": "Kidnapped"}))?;
//!
//! let mut buffered = BufferedProducer::new(producer, BufferLimits::default(), |delivery| {
//!     for refused in delivery.refused {
//!         eprintln!("volume {}: {}", refused.tag, refused.refusal);
//!     }
//! });
//! for volume in 1..=1000 {
//!     buffered.send(&json!({"title": "Annals", "volume": volume}), volume)?;
//! }
//! buffered.finish()?;
//!
//! let found = client.search("books", &[("q", "kidnaped")])?;
//! assert_eq!(found["hits"][0]["document"]["id"], id);
//! # Ok::<(), shrike::client::ClientError>(())
//! ```

mod buffered;
mod error;
mod ids;
mod producer;

use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::{HeaderValue, Request, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::{Agent, Body};

pub use self::buffered::{BufferLimits, BufferedProducer, Delivery, Refused};
pub use self::error::{ClientError, Refusal};
pub use self::producer::{Action, Producer, WriteOptions};
use crate::http::crypto_provider;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A compaction, or a change to a large collection, replies only when it is done.
const REPLY_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_JSON_REPLY_BYTES: u64 = 1 << 30;
const MAX_ERROR_REPLY_BYTES: u64 = 64 << 10;
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

/// Where a server is.
#[derive(Clone, Debug)]
pub struct Address(Uri);

impl std::str::FromStr for Address {
    type Err = ClientError;

    /// A URL, or `host:port` for plain HTTP.
    fn from_str(url: &str) -> Result<Self, ClientError> {
        let whole = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let is_usable = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host().is_some_and(|host| !host.is_empty())
                && uri.query().is_none()
        };
        whole.parse().ok().filter(is_usable).map(Self).ok_or_else(|| ClientError::Url(url.to_owned()))
    }
}

impl Address {
    /// Where a call to it may arrive, if it is on this machine. Otherwise there are none.
    pub fn local_sockets(&self) -> Vec<SocketAddr> {
        let host = self.0.host().unwrap_or_default().trim_matches(['[', ']']);
        let ips = match host.parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() => vec![ip],
            ip if host == "localhost" || ip.as_ref().is_ok_and(IpAddr::is_unspecified) => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            _ => Vec::new(),
        };
        let usual = if self.0.scheme_str() == Some("https") { 443 } else { 80 };
        ips.into_iter().map(|ip| SocketAddr::new(ip, self.0.port_u16().unwrap_or(usual))).collect()
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.0.to_string().trim_end_matches('/'))
    }
}

/// A server and a key. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    url: Arc<str>,
    key: HeaderValue,
}

impl Client {
    /// Over HTTPS it trusts the public certificate authorities.
    pub fn new(url: &str, key: &str) -> Result<Self, ClientError> {
        Self::trusting(&url.parse()?, key, None)
    }

    /// With `authorities`, in PEM, it trusts only those.
    pub fn trusting(address: &Address, key: &str, authorities: Option<&[u8]>) -> Result<Self, ClientError> {
        let mut key = HeaderValue::from_str(key).or(Err(ClientError::Key))?;
        key.set_sensitive(true);
        let roots = authorities.map_or(Ok(RootCerts::WebPki), read_authorities)?;
        let tls =
            TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(crypto_provider());
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            // A redirect would carry the key elsewhere.
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_recv_response(Some(REPLY_TIMEOUT))
            .tls_config(tls.build());
        if !address.local_sockets().is_empty() {
            config = config.proxy(None);
        }
        Ok(Self { agent: config.build().into(), url: address.to_string().into(), key })
    }

    /// Calls any route that replies in JSON. Each segment of `path` is escaped.
    pub fn call(
        &self,
        method: &str,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Value, ClientError> {
        let body = body.map(Value::to_string).unwrap_or_default();
        let reply = self.read(self.send(method, path, query, body.as_bytes())?)?;
        serde_json::from_slice(&reply).map_err(|error| self.unexpected(format!("it is not JSON: {error}")))
    }

    /// A GET with no parameters.
    pub fn get(&self, path: &[&str]) -> Result<Value, ClientError> {
        self.call("GET", path, &[], None)
    }

    /// One search.
    pub fn search(&self, collection: &str, parameters: &[(&str, &str)]) -> Result<Value, ClientError> {
        self.call("GET", &["collections", collection, "documents", "search"], parameters, None)
    }

    /// The documents as JSON Lines, streamed. A stream that breaks off ends in an error.
    pub fn export(
        &self,
        collection: &str,
        parameters: &[(&str, &str)],
    ) -> Result<impl Read + Send + use<>, ClientError> {
        Ok(self
            .send("GET", &["collections", collection, "documents", "export"], parameters, &[])?
            .into_reader())
    }

    /// Posts JSON Lines, once, and returns the reply's lines.
    pub fn post_lines(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        lines: &[u8],
    ) -> Result<Vec<u8>, ClientError> {
        self.read(self.send("POST", path, query, lines)?)
    }

    fn send(
        &self,
        method: &str,
        path: &[&str],
        query: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Body, ClientError> {
        let mut url = self.url.to_string();
        for segment in path {
            // The server skips an empty segment, and would take the request for another route.
            if segment.is_empty() {
                return Err(ClientError::EmptyName);
            }
            url.push('/');
            url.extend(utf8_percent_encode(segment, ESCAPED_IN_PATHS));
        }
        if !query.is_empty() {
            url = format!(
                "{url}?{}",
                form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish()
            );
        }
        let request = Request::builder().method(method).uri(url).header("X-TYPESENSE-API-KEY", &self.key);
        let reply = match method {
            "GET" | "DELETE" => self.agent.run(request.body(())?),
            _ => self.agent.run(request.body(body)?),
        };
        let (head, body) = reply.map_err(|error| self.failed(error))?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let text = body.into_with_config().limit(MAX_ERROR_REPLY_BYTES).read_to_vec().unwrap_or_default();
        let reply: Value = serde_json::from_slice(&text).unwrap_or_default();
        let message = reply["message"].as_str().or(head.status.canonical_reason()).unwrap_or_default();
        Err(Refusal { status: head.status.as_u16(), message: message.to_owned() }.into())
    }

    fn read(&self, body: Body) -> Result<Vec<u8>, ClientError> {
        body.into_with_config().limit(MAX_JSON_REPLY_BYTES).read_to_vec().map_err(|error| self.failed(error))
    }

    fn failed(&self, error: ureq::Error) -> ClientError {
        let was_sent = match &error {
            ureq::Error::Io(error) => error.kind() != std::io::ErrorKind::ConnectionRefused,
            ureq::Error::HostNotFound | ureq::Error::Timeout(ureq::Timeout::Connect) => false,
            _ => true,
        };
        let cause = match error {
            ureq::Error::Io(error) => error.to_string(),
            other => other.to_string(),
        };
        ClientError::Connection { url: self.url.to_string(), cause, was_sent }
    }

    fn unexpected(&self, problem: String) -> ClientError {
        ClientError::Reply { url: self.url.to_string(), problem }
    }
}

fn read_authorities(pem: &[u8]) -> Result<RootCerts, ClientError> {
    let certificates = Vec::from_iter(ureq::tls::parse_pem(pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    }));
    if certificates.is_empty() { Err(ClientError::Authorities) } else { Ok(certificates.into()) }
}

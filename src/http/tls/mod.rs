//! TLS 1.2 and 1.3, by rustls.
//!
//! Each core has its own configuration and keeps no sessions. The certificate and the keys of
//! resumption tickets are immutable values that are swapped whole, so a handshake takes no lock, and
//! a ticket from one core is good on any other.

mod tickets;

use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, NoServerSessionStorage, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use self::tickets::Tickets;

pub(super) const ALPN_HTTP2: &[u8] = b"h2";

/// Why a certificate and key cannot be used. None quotes the files, as one holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    /// The chain is missing, cut short or damaged.
    #[error("the certificate file {0}")]
    Certificate(&'static str),
    /// The key is missing, cut short, damaged or of an unknown kind.
    #[error("the key file {0}")]
    Key(&'static str),
    /// They are not a pair.
    #[error("the key does not belong to the first certificate")]
    Mismatch,
}

#[derive(Debug)]
struct Identity(ArcSwap<CertifiedKey>);

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load_full())
    }
}

/// The server's certificate and ticket keys. A change through one clone reaches all.
#[derive(Clone, Debug)]
pub struct Tls {
    identity: Arc<Identity>,
    tickets: Arc<Tickets>,
}

impl Tls {
    /// From a chain of certificates, the server's own first, and its private key, both in PEM.
    pub fn new(chain: &[u8], key: &[u8]) -> Result<Self, IdentityError> {
        let identity = Identity(ArcSwap::from_pointee(certified_key(chain, key)?));
        Ok(Self { identity: Arc::new(identity), tickets: Arc::new(Tickets::new()) })
    }

    /// Uses this pair for handshakes from now on. After an error the old pair stays.
    pub fn replace(&self, chain: &[u8], key: &[u8]) -> Result<(), IdentityError> {
        self.identity.0.store(Arc::new(certified_key(chain, key)?));
        Ok(())
    }

    /// Replaces the key of resumption tickets if it is old. Call it now and then, from one thread.
    pub fn renew_ticket_key(&self) {
        self.tickets.renew_if_due();
    }

    pub(super) fn config_for_core(&self) -> Arc<ServerConfig> {
        let mut config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .expect("ring has cipher suites for the default versions")
            .with_no_client_auth()
            .with_cert_resolver(self.identity.clone());
        config.alpn_protocols = [ALPN_HTTP2, b"http/1.1", b"http/1.0"].map(Vec::from).into();
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.ticketer = self.tickets.clone();
        Arc::new(config)
    }
}

/// The cryptography, which is ring's.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but needs no cmake and compiles quickly"
)]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certified_key(chain: &[u8], key: &[u8]) -> Result<CertifiedKey, IdentityError> {
    const DAMAGED: &str = "is cut short or damaged";
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>();
    let chain = chain.or(Err(IdentityError::Certificate(DAMAGED)))?;
    let own = chain.first().ok_or(IdentityError::Certificate("holds no certificate in PEM form"))?;
    ParsedCertificate::try_from(own)
        .or(Err(IdentityError::Certificate("does not begin with an X.509 version 3 certificate")))?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|error| match error {
        pem::Error::NoItemsFound => IdentityError::Key("holds no unencrypted private key in PEM form"),
        _ => IdentityError::Key(DAMAGED),
    })?;
    CertifiedKey::from_der(chain, key, &crypto_provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => IdentityError::Mismatch,
        _ => IdentityError::Key("holds no RSA (2,048 to 4,096 bits), P-256, P-384 or Ed25519 key"),
    })
}

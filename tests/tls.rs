//! TLS: handshakes, resumption, reloading, and what is refused.

use std::fs;
use std::io::Write;
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rcgen::{CertifiedKey, KeyPair};
use rustix::process::Signal;
use rustls::version::{TLS12, TLS13};
use rustls::{
    ClientConfig, ClientConnection, HandshakeKind, RootCertStore, StreamOwned, SupportedProtocolVersion,
};
use serde_json::json;
use shrike::http::crypto_provider;
use tempfile::TempDir;

use crate::support::{Http2, Raw, Server, assert_fails, block_on, command, socket, wait_until};

type Secure = Raw<StreamOwned<ClientConnection, TcpStream>>;

const SCHEMA: &str = r#"{"name": "c", "fields": [{"name": "n", "type": "int32"}]}"#;

/// A self-signed certificate for `localhost`, and its key.
struct Pair(CertifiedKey<KeyPair>);

impl Pair {
    fn new() -> Self {
        Self(rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap())
    }

    fn chain(&self) -> String {
        self.0.cert.pem()
    }

    fn key(&self) -> String {
        self.0.signing_key.serialize_pem()
    }

    /// A client that trusts this certificate alone.
    fn client(&self, version: &'static SupportedProtocolVersion, protocols: &[&str]) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.cert.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(crypto_provider())
            .with_protocol_versions(&[version])
            .unwrap();
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
        Arc::new(config)
    }

    fn connect(&self, server: &Server) -> Secure {
        handshake(server, &self.client(&TLS13, &[])).unwrap()
    }

    fn is_served_by(&self, server: &Server) -> bool {
        handshake(server, &self.client(&TLS13, &[])).is_ok()
    }
}

fn handshake(server: &Server, client: &Arc<ClientConfig>) -> std::io::Result<Secure> {
    let mut session = ClientConnection::new(client.clone(), "localhost".try_into().unwrap()).unwrap();
    let mut socket = socket(server.address);
    session.complete_io(&mut socket)?;
    Ok(Raw::over(StreamOwned::new(session, socket)))
}

struct Files {
    folder: Arc<TempDir>,
    chain: PathBuf,
    key: PathBuf,
}

impl Files {
    fn of(pair: &Pair) -> Self {
        let folder = Arc::new(TempDir::new().unwrap());
        let files =
            Self { chain: folder.path().join("chain.pem"), key: folder.path().join("key.pem"), folder };
        files.write(&pair.chain(), &pair.key());
        files
    }

    fn write(&self, chain: &str, key: &str) {
        fs::write(&self.chain, chain).and_then(|()| fs::write(&self.key, key)).unwrap();
    }

    fn flags(&self) -> [&str; 4] {
        ["--tls-cert", self.chain.to_str().unwrap(), "--tls-key", self.key.to_str().unwrap()]
    }
}

fn serving() -> (Server, Pair, Files) {
    let pair = Pair::new();
    let files = Files::of(&pair);
    (Server::start_with(&[&["--cores", "2"], &files.flags()[..]].concat()), pair, files)
}

#[test]
fn both_versions_serve_and_resume_on_any_core() {
    let (server, pair, _files) = serving();
    assert!(server.log().contains("listening on https://"));
    for version in [&TLS12, &TLS13] {
        let client = pair.client(version, &["http/1.1"]);
        for attempt in 0..20 {
            let mut connection = handshake(&server, &client).unwrap();
            assert_eq!(connection.head("GET /health", &[]).reply().json(200), json!({"ok": true}));
            let expected = if attempt == 0 { HandshakeKind::Full } else { HandshakeKind::Resumed };
            assert_eq!(connection.stream().conn.handshake_kind(), Some(expected), "{version:?}");
            connection.head("GET /health", &["Connection: close"]).reply().json(200);
            assert!(connection.is_closed());
        }
    }
}

#[test]
fn large_bodies_cross_in_both_directions() {
    let (server, pair, _files) = serving();
    let mut connection = pair.connect(&server);
    connection.send("POST /collections", &[], SCHEMA).reply().json(201);
    let lines: String =
        (0..40_000).map(|n| format!("{}\n", json!({"n": n, "pad": "x".repeat(300)}))).collect();
    assert_eq!(
        connection.send("POST /collections/c/documents/import", &[], lines).reply().lines().len(),
        40_000
    );
    connection.head("GET /collections/c/documents/export", &[]);
    // The socket fills meanwhile, and the server has to wait with records in hand.
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(connection.reply().lines().len(), 40_000);
    let search = connection.head("GET /collections/c/documents/search?q=*&filter_by=n:<5", &[]).reply();
    assert_eq!(search.json(200)["found"], 5);
}

#[test]
fn a_half_closed_client_gets_its_reply_and_a_cut_body_is_refused() {
    let (server, pair, _files) = serving();
    pair.connect(&server).send("POST /collections", &[], SCHEMA).reply().json(201);
    for (length, status) in [("Content-Length: 7", 200), ("Content-Length: 8", 400)] {
        let mut connection = pair.connect(&server);
        connection.head("POST /collections/c/documents/import", &[length]).write(r#"{"n":1}"#);
        connection.stream().sock.shutdown(Shutdown::Write).unwrap();
        assert_eq!(connection.reply().status, status);
    }
    assert_eq!(pair.connect(&server).head("GET /collections/c", &[]).reply().json(200)["num_documents"], 1);
}

#[test]
fn http2_is_chosen_by_alpn() {
    let (server, pair, _files) = serving();
    block_on(async {
        let connector = tokio_rustls::TlsConnector::from(pair.client(&TLS13, &["http/1.1", "h2"]));
        let socket = tokio::net::TcpStream::connect(server.address).await.unwrap();
        let stream = connector.connect("localhost".try_into().unwrap(), socket).await.unwrap();
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
        let client = Http2::over(stream).await;
        client.post("/collections", SCHEMA).await.json(201);
        let lines = "{\"n\":1}\n".repeat(50_000);
        assert_eq!(client.post("/collections/c/documents/import", lines).await.lines().len(), 50_000);
        assert_eq!(client.get("/collections/c/documents/export").await.lines().len(), 50_000);
    });
}

#[test]
fn what_is_not_tls_or_not_http_is_told_so() {
    let (server, pair, _files) = serving();
    let reply = Raw::connect(server.address).send("POST /collections", &[], vec![b' '; 1 << 20]).reply();
    assert_eq!(reply.headers["access-control-allow-origin"], "*");
    reply.refused(400, "https://");
    pair.connect(&server).head("GET /two words", &[]).reply().refused(400, "%20");

    let mut damaged = pair.connect(&server);
    damaged.stream().sock.write_all(&[[23, 3, 3, 0, 32].as_slice(), &[0; 32]].concat()).unwrap();
    assert!(damaged.try_reply().is_none());
    assert!(Raw::connect(server.address).write([22; 200]).stop_writing().try_reply().is_none());
    pair.connect(&server).head("GET /health", &[]).reply().json(200);
}

#[test]
fn an_unfinished_handshake_times_out_and_delays_no_stop() {
    let (mut server, pair, _files) = serving();
    let (started, mut established) = (Instant::now(), pair.connect(&server));
    let (mut silent, mut begun) = (Raw::connect(server.address), Raw::connect(server.address));
    assert!(begun.write([22, 3, 1]).is_closed() && silent.is_closed());
    assert!((9..30).contains(&started.elapsed().as_secs()));
    let mut begun = Raw::connect(server.address);
    begun.write([22, 3, 1]);
    established.head("GET /health", &[]).reply().json(200);
    let stopping = Instant::now();
    server.stop();
    assert!(stopping.elapsed() < Duration::from_secs(8) && established.is_closed());
}

#[test]
fn changed_files_are_loaded_and_no_connection_is_dropped() {
    let (server, old, files) = serving();
    let (mut connection, new) = (old.connect(&server), Pair::new());
    files.write(&new.chain(), &new.key());
    wait_until("the new certificate", || new.is_served_by(&server));
    assert!((0..20).all(|_| new.is_served_by(&server)), "on every core");
    connection.head("GET /health", &[]).reply().json(200);
}

#[test]
fn a_bad_pair_keeps_the_old_one_and_a_hangup_reloads() {
    let (server, old, files) = serving();
    let new = Pair::new();
    files.write(&new.chain(), &old.key());
    wait_until("the cause", || server.log().contains("does not belong"));
    files.write(&new.chain()[..200], &new.key());
    server.signal(Signal::HUP);
    wait_until("the cause", || server.log().contains("cut short"));
    fs::remove_file(&files.key).unwrap();
    wait_until("the cause", || server.log().contains("cannot read --tls-key"));
    assert!(old.is_served_by(&server) && !server.log().contains("loaded the certificate"));

    files.write(&new.chain(), &new.key());
    let loads = || server.log().matches("loaded the certificate").count();
    wait_until("the new certificate", || loads() == 1);
    server.signal(Signal::HUP);
    wait_until("a load of unchanged files", || loads() == 2);
    assert!(new.is_served_by(&server));
}

#[test]
fn a_bad_pair_at_the_start_is_named() {
    let (pair, other) = (Pair::new(), Pair::new());
    let files = Files::of(&pair);
    let fails = |phrases: &[&str]| {
        let mut command = command();
        command.args(["--listen", "127.0.0.1:0", "--data-dir"]).arg(files.folder.path().join("data"));
        assert_fails(command.args(files.flags()), phrases);
    };
    let (chain, key) = (pair.chain(), pair.key());
    for (chain, key, cause) in [
        (&chain[..], &other.key()[..], "does not belong"),
        (&key, &chain, "holds no certificate"),
        (&chain, "", "no unencrypted private key"),
        (&chain, &key[..100], "key file is cut short"),
        (&format!("{chain}{}", &chain[..100]), &key, "certificate file is cut short"),
        (&key.replace("PRIVATE KEY", "CERTIFICATE"), &key, "X.509"),
        (&chain, &chain.replace("CERTIFICATE", "PRIVATE KEY"), "P-256"),
    ] {
        files.write(chain, key);
        fails(&["chain.pem", "key.pem", cause]);
    }
    fs::remove_file(&files.chain).unwrap();
    fails(&["cannot read --tls-cert", "chain.pem"]);
}

#[test]
fn the_files_may_be_named_as_typesense_does_or_in_the_environment_or_a_file() {
    let pair = Pair::new();
    let files = Files::of(&pair);
    let [_, chain, _, key] = files.flags();
    assert!(pair.is_served_by(&Server::start_with(&[
        "--ssl-certificate",
        chain,
        "--ssl-certificate-key",
        key
    ])));

    let settings = files.folder.path().join("shrike.toml");
    let lists = "cors_domains = ['https://shop.example']\ntrusted_proxies = ['::1']";
    fs::write(&settings, format!("tls_cert = {chain:?}\ncompression = 'off'\nenable_cors = true\n{lists}"))
        .unwrap();
    let mut command = command();
    command.env("SHRIKE_TLS_KEY", key).env("SHRIKE_CONFIG", settings);
    command.args(["--listen", "127.0.0.1:0", "--data-dir"]).arg(files.folder.path().join("data"));
    let server = Server::launch(command, files.folder.clone());
    assert_eq!(pair.connect(&server).head("GET /health", &[]).reply().headers["vary"], "Origin");
}

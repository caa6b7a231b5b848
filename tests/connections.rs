//! Clients that idle, stall or vanish, and a server that is short of connections or descriptors.

use std::os::unix::process::CommandExt;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, prlimit, setrlimit};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{KEY, Raw, Server, command, wait_until};

const EXPORT: &str = "GET /collections/c/documents/export";

fn descriptors(server: &Server) -> usize {
    std::fs::read_dir(server.proc().join("fd")).unwrap().count()
}

fn open_connections(server: &Server) -> Value {
    server.get("/connections").json(200)["open"].clone()
}

/// Far more than a socket holds.
fn add_large_documents(server: &Server) {
    let document = |n| json!({"to": "a", "n": n, "pad": format!("{n:07} ").repeat(2500)});
    server.import("c", "create", &Vec::from_iter((0..1500).map(document)));
    server.settle();
}

#[test]
fn idle_connections_give_way_at_the_limit_and_busy_ones_stay() {
    let (folder, mut command) = (Arc::new(TempDir::new().unwrap()), command());
    command
        .args(["--api-key", KEY, "--listen", "127.0.0.1:0", "--cores", "1", "--data-dir"])
        .arg(folder.path());
    let limit = Rlimit { current: Some(256), maximum: Some(256) };
    // SAFETY: the hook only makes a system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    let server = Server::launch(command, folder);
    let limit = server.get("/connections").json(200)["limit"].as_u64().unwrap();
    let mut busy = Raw::connect(server.address);
    let mut idle = Vec::from_iter((0..limit + 20).map(|_| Raw::connect(server.address)));
    idle.iter_mut().step_by(2).for_each(|each| _ = each.write("GET /hea"));
    std::thread::scope(|scope| {
        let newcomer = scope.spawn(|| server.reconnected().get("/health").json(200));
        while !newcomer.is_finished() {
            busy.head("GET /health", &[]).reply().json(200);
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    });
    assert!(busy.head("GET /connections", &[]).reply().json(200)["open"].as_u64() <= Some(limit));
}

#[test]
fn without_descriptors_accepting_pauses_and_reads_go_on() {
    let server = Server::with_texts(json!({}), &["fox"]);
    server.settle();
    let (usual, mut reader) = (getrlimit(Resource::Nofile).maximum, Raw::connect(server.address));
    let limit_to =
        |current| prlimit(Some(server.pid()), Resource::Nofile, Rlimit { current, maximum: usual }).unwrap();
    let mut read =
        || reader.head("GET /collections/c/documents/search?q=fox", &[]).reply().json(200)["found"] == 1;
    assert!(read());
    limit_to(Some(3));
    let mut waiting = Vec::from_iter((0..20).map(|_| Raw::connect(server.address)));
    wait_until("accepting to fail", || read() && server.log().contains("cannot accept"));
    let before = server.cpu_time();
    for _ in 0..10 {
        assert!(read());
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    assert!((server.cpu_time() - before).as_millis() < 300, "it spins");
    assert!(server.log().matches("cannot accept").count() <= 4, "it floods the log");
    limit_to(usual);
    // A few may have been accepted, and closed to free their descriptors.
    waiting.drain(5..).for_each(|mut each| _ = each.head("GET /health", &[]).reply().json(200));
    server.reconnected().post("/collections/c/documents", json!({"t": "hen"})).json(201);
}

#[test]
fn vanished_clients_leave_no_descriptor_and_pin_no_segment() {
    let server = Server::holding(json!([{"name": "n", "type": "int32"}]), &[]);
    add_large_documents(&server);
    let (before, mut random) = (descriptors(&server), fastrand::Rng::with_seed(7));
    let beginnings = [
        String::new(),
        "GET /hea".into(),
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(),
        format!("POST /multi_search HTTP/1.1\r\nX-API-Key: {KEY}\r\nContent-Length: 9\r\n\r\n{{"),
        format!(
            "POST /collections/c/documents/import HTTP/1.1\r\nX-API-Key: {KEY}\r\nContent-Length: 9\r\n\r\n{{"
        ),
    ];
    let mut clients = Vec::from_iter((0..110).map(|_| Raw::connect(server.address)));
    for (at, client) in clients.iter_mut().enumerate() {
        match at {
            0..10 => assert_eq!(client.head(EXPORT, &[]).reply_head().unwrap().status, 200),
            _ => _ = client.write(random.choice(&beginnings).unwrap()),
        }
    }
    server.delete("/collections/c").json(200);
    let is_pinned = || std::fs::read_to_string(server.proc().join("maps")).unwrap().contains(".segment");
    assert!(is_pinned());
    clients.into_iter().for_each(|client| {
        if random.bool() {
            client.reset()
        }
    });
    wait_until("all to be let go", || open_connections(&server) == 1 && !is_pinned());
    // RocksDB may have opened a file or two meanwhile.
    assert!(descriptors(&server) < before + 10);
}

#[test]
fn an_export_that_fails_halfway_has_no_last_chunk() {
    let server = Server::start();
    server.create(json!({"name": "other", "fields": [{"name": "t", "type": "string"}]}));
    server.import("other", "create", &[json!({"id": "a", "t": "x"})]);
    server
        .create(json!({"name": "c", "fields": [{"name": "to", "type": "string", "reference": "other.id"}]}));
    add_large_documents(&server);
    let mut connection = Raw::connect(server.address);
    let head = connection.head(&format!("{EXPORT}?include_fields=$other(t)"), &[]).reply_head().unwrap();
    assert_eq!(head.status, 200);
    server.delete("/collections/other").json(200);
    assert!(std::iter::from_fn(|| connection.reply_chunk()).all(|chunk| !chunk.is_empty()));
}

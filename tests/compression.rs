//! Compressed requests and replies.

use std::io::{Read, Write};

use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::{Http2, Raw, Reply, Server, block_on};

const CODINGS: [&str; 2] = ["gzip", "zstd"];
const CREATE: &str = "POST /collections/c/documents";
const IMPORT: &str = "POST /collections/c/documents/import";
const SEARCH: &str = "GET /collections/c/documents/search?q=*&per_page=250";

fn server(flags: &[&str], documents: usize) -> Server {
    let server = Server::start_with(&[&["--cores", "2"], flags].concat());
    server.create(json!({"name": "c", "fields": [{"name": "n", "type": "int32"}]}));
    assert_eq!(
        Raw::connect(server.address).send(IMPORT, &[], lines(documents)).reply().lines().len(),
        documents
    );
    server
}

fn lines(count: usize) -> String {
    (0..count).map(|n| format!("{}\n", json!({"n": n, "text": "the same words, ".repeat(n % 20)}))).collect()
}

fn compress(coding: &str, plain: impl AsRef<[u8]>) -> Vec<u8> {
    if coding == "zstd" {
        return zstd::encode_all(plain.as_ref(), 3).unwrap();
    }
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(plain.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// As much text as `packed` holds, and whether it has its end.
fn inflate(coding: &str, packed: &[u8]) -> (String, bool) {
    let mut plain = Vec::new();
    let outcome = match coding {
        "zstd" => zstd::Decoder::new(packed).unwrap().read_to_end(&mut plain),
        _ => MultiGzDecoder::new(packed).read_to_end(&mut plain),
    };
    (String::from_utf8(plain).unwrap(), outcome.is_ok())
}

fn send(server: &Server, line: &str, coding: &str, body: &[u8]) -> Raw {
    let mut connection = Raw::connect(server.address);
    connection.send(line, &[&format!("Content-Encoding: {coding}")], body);
    connection
}

/// The reply as a client's caller sees it, and its body's size on the wire.
fn fetch(connection: &mut Raw, line: &str, headers: &[&str]) -> (Reply, usize) {
    let mut body = Vec::new();
    let mut reply = connection.head(line, headers).read_reply(&mut body).unwrap();
    let size = body.len();
    let (text, has_end) = match reply.headers.get("content-encoding") {
        Some(coding) => inflate(coding, &body),
        None => (String::from_utf8(body).unwrap(), true),
    };
    assert!(has_end);
    reply.body = text;
    (reply, size)
}

fn coding_of(server: &Server, headers: &[&str]) -> Option<String> {
    fetch(&mut Raw::connect(server.address), SEARCH, headers).0.headers.remove("content-encoding")
}

#[test]
fn a_body_may_be_compressed_in_any_number_of_parts() {
    let server = server(&[], 0);
    let text = lines(20_000);
    for coding in CODINGS {
        let created = send(&server, CREATE, coding, &compress(coding, r#"{"n":7}"#)).reply();
        assert_eq!(created.json(201)["n"], 7);
        let parts = text.as_bytes().chunks(1_000_003).chain([&b""[..]]);
        let body: Vec<_> = parts.flat_map(|part| compress(coding, part)).collect();
        assert_eq!(
            send(&server, IMPORT, coding, &body).reply().lines(),
            vec![json!({"success": true}); 20_000]
        );

        let mut connection = Raw::connect(server.address);
        connection.head(IMPORT, &["Transfer-Encoding: chunked", &format!("Content-Encoding: {coding}")]);
        compress(coding, lines(9)).chunks(1).for_each(|byte| _ = connection.chunk(byte));
        assert_eq!(connection.chunk(b"").reply().lines().len(), 9);
        connection.head("GET /health", &[]).reply().json(200);
    }
    send(&server, CREATE, "Identity", br#"{"n":7}"#).reply().json(201);
    assert_eq!(server.found(&[]), 2 * 20_010 + 1);
}

#[test]
fn a_body_that_inflates_hugely_meets_the_limit_in_bounded_memory() {
    let server = server(&[], 0);
    let before = server.peak_memory();
    for coding in CODINGS {
        let half_a_gibibyte = compress(coding, vec![b'x'; 8 << 20]).repeat(64);
        send(&server, "POST /collections", coding, &half_a_gibibyte).reply().refused(413, "limit");
        let body = [half_a_gibibyte, compress(coding, "\n{\"n\":1}")].concat();
        let results = send(&server, IMPORT, coding, &body).reply().lines();
        assert_eq!((&results[0]["code"], &results[1]), (&json!(413), &json!({"success": true})));
    }
    assert!(server.peak_memory() - before < 200 << 20);
}

#[test]
fn a_damaged_or_unknown_coding_is_refused() {
    let server = server(&[], 0);
    for line in [CREATE, IMPORT] {
        for coding in CODINGS {
            let (whole, cause) = (compress(coding, r#"{"n":1}"#), format!("not valid {coding}"));
            for length in 1..whole.len() {
                send(&server, line, coding, &whole[..length]).reply().refused(400, "cut short");
            }
            send(&server, line, coding, br#"{"n":1}"#).reply().refused(400, &cause);
            send(&server, line, coding, &[&whole, &b"and more"[..]].concat()).reply().refused(400, &cause);
        }
        let mut wrong_sum = compress("gzip", r#"{"n":1}"#);
        *wrong_sum.iter_mut().nth_back(5).unwrap() ^= 1;
        send(&server, line, "gzip", &wrong_sum).reply().refused(400, "not valid gzip");
        let mut greedy = zstd::Encoder::new(Vec::new(), 1).unwrap();
        greedy.window_log(27).and_then(|()| greedy.write_all(br#"{"n":1}"#)).unwrap();
        send(&server, line, "zstd", &greedy.finish().unwrap()).reply().refused(400, "too much memory");
        for coding in ["br", "gzip, gzip"] {
            let reply = send(&server, line, coding, b"x").reply();
            assert_eq!(reply.headers["accept-encoding"], "gzip, zstd");
            reply.refused(415, coding);
        }
    }
    assert_eq!(server.found(&[]), 0);
}

#[test]
fn results_come_as_they_are_ready_and_a_cut_import_loses_its_unfinished_line() {
    for coding in CODINGS {
        let server = server(&["--compression", "always"], 0);
        let mut connection = Raw::connect(server.address);
        let headers = ["Content", "Accept"].map(|kind| format!("{kind}-Encoding: {coding}"));
        connection.head(IMPORT, &["Transfer-Encoding: chunked", &headers[0], &headers[1]]);
        let head = connection.chunk(&compress(coding, "{\"n\":1}\n")).reply_head().unwrap();
        assert_eq!(head.headers["content-encoding"], coding);
        let mut results = connection.reply_chunk().unwrap();
        assert_eq!(inflate(coding, &results), (r#"{"success":true}"#.to_owned(), false));
        results.extend(connection.chunk(&compress(coding, "{\"n\":2}\n{\"n\":3}")).reply_chunk().unwrap());
        assert_eq!(inflate(coding, &results).0.lines().count(), 2);

        connection.chunk(&compress(coding, "\n")[..5]).chunk(b"");
        assert_eq!(connection.reply_chunk(), None, "the reply must not look whole");
        assert_eq!(server.found(&[]), 2);
    }
}

#[test]
fn replies_are_compressed_whole_and_streamed() {
    let server = server(&["--compression", "always", "--cors-domains", "https://shop.example"], 10_000);
    let mut connection = Raw::connect(server.address);
    let hits = |reply: Reply| -> Value { reply.json(200)["hits"].take() };
    let (expected_hits, export) = (hits(connection.head(SEARCH, &[]).reply()), server.export("c"));
    for coding in CODINGS.repeat(2) {
        let accept = format!("Accept-Encoding: {coding}");
        let [search, exported] = [SEARCH, "GET /collections/c/documents/export"].map(|line| {
            let (reply, size) = fetch(&mut connection, line, &[&accept]);
            assert_eq!(
                [&reply.headers["content-encoding"], &reply.headers["vary"]],
                [coding, "Origin, Accept-Encoding"]
            );
            assert!(size < reply.body.len() / 5);
            reply
        });
        assert!(hits(search) == expected_hits && exported.lines() == export);
        assert!(
            !fetch(&mut connection, "GET /health", &[&accept]).0.headers.contains_key("content-encoding")
        );
    }
    assert_eq!(coding_of(&server, &["Accept-Encoding: gzip, br, zstd;q=0.9"]).unwrap(), "gzip");
    let (refused, _) = fetch(&mut connection, SEARCH, &["Accept-Encoding: gzip;q=0, br"]);
    assert!(
        refused.headers["vary"].contains("Accept-Encoding")
            && !refused.headers.contains_key("content-encoding")
    );
}

#[test]
fn http2_carries_compressed_bodies_both_ways() {
    let server = server(&["--compression", "always"], 0);
    block_on(async {
        let client = Http2::connect(server.address).await;
        let headers = [("content-encoding", "gzip"), ("accept-encoding", "zstd")];
        let (response, mut upload) = client.open(IMPORT, &headers).await;
        upload.send_data(compress("gzip", lines(5_000)).into(), true).unwrap();
        let (mut body, mut results) = (response.await.unwrap().into_body(), Vec::new());
        while let Some(piece) = body.data().await {
            results.extend(piece.unwrap());
        }
        assert_eq!(inflate("zstd", &results), ([r#"{"success":true}"#; 5_000].join("\n"), true));
    });
}

#[test]
fn by_default_only_clients_at_public_addresses_get_compressed_replies() {
    let is_compressed_for = |server: &Server, hops: &str| {
        coding_of(server, &["Accept-Encoding: gzip", &format!("X-Forwarded-For: {hops}")]).is_some()
    };
    let proxied = server(&["--trusted-proxies", "127.0.0.0/8, 10.0.0.1"], 50);
    assert!(is_compressed_for(&proxied, "192.0.2.1") && is_compressed_for(&proxied, "192.0.2.1, 10.0.0.1"));
    assert!(!is_compressed_for(&proxied, "") && !is_compressed_for(&proxied, "192.0.2.1, 10.0.0.2"));
    assert!(!is_compressed_for(&server(&[], 50), "192.0.2.1"), "no proxy is trusted");
    assert!(!is_compressed_for(
        &server(&["--trusted-proxies", "127.0.0.1", "--compression", "off"], 50),
        "192.0.2.1"
    ));
}

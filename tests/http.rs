//! HTTP itself: keys, framing, and requests that are malformed.

use serde_json::json;

use crate::support::{KEY, Raw, Reply, Server};

fn server() -> Server {
    Server::holding(
        json!([{"name": "n", "type": "int32"}]),
        &[json!({"id": "a", "n": 1}), json!({"id": "b", "n": 9})],
    )
}

#[test]
fn health_is_open_and_data_needs_a_key() {
    let server = server();
    let get = |target: &str, header: &str| {
        Raw::connect(server.address)
            .write(format!("GET {target} HTTP/1.1\r\nHost: test\r\n{header}\r\n\r\n"))
            .reply()
    };
    for path in ["/health", "/ready"] {
        assert_eq!(get(path, "A: b").json(200), json!({"ok": true}));
    }
    for path in ["/stats", "/collections", "/collections/nope", "/collections/c/documents/search?q=*"] {
        get(path, "A: b").refused(401, "key is needed");
        get(path, "X-TYPESENSE-API-KEY: test-ke").refused(401, "not valid");
    }
    get("/nope", "A: b").refused(404, "GET /nope");
    for header in ["x-typesense-api-key: ", "X-API-Key: ", "Authorization: bearer "] {
        get("/collections", &format!("{header}{KEY}")).json(200);
    }
    get(&format!("/collections?x-typesense-api-key={KEY}"), "A: b").json(200);
}

#[test]
fn a_browser_may_call_from_any_origin() {
    let server = server();
    let asked = "Access-Control-Request-Headers: x-typesense-api-key,content-type";
    let preflight = Raw::connect(server.address)
        .write(format!("OPTIONS /collections HTTP/1.1\r\n{asked}\r\n\r\n"))
        .reply();
    assert_eq!((preflight.status, preflight.body.as_str()), (200, ""));
    assert_eq!(preflight.headers["access-control-allow-headers"], "x-typesense-api-key,content-type");
    let others = [preflight, server.search(&[]), server.get("/collections/c/documents/export")];
    for reply in replies_to(&server, "https://shop.example").into_iter().chain(others) {
        assert_eq!(reply.headers["access-control-allow-origin"], "*");
    }
}

/// The answers to a preflight, a success, a refusal and two malformed requests, all from `origin`.
fn replies_to(server: &Server, origin: &str) -> [Reply; 5] {
    let too_long = format!("GET /{}", "a".repeat(70_000));
    ["OPTIONS /collections", "GET /health", "GET /nope", "GET /two words", &too_long]
        .map(|line| Raw::connect(server.address).head(line, &[&format!("Origin: {origin}")]).reply())
}

#[test]
fn only_listed_origins_may_read_replies() {
    let server = Server::start_with(&["--cors-domains", "https://Shop.example:443/, http://localhost:3000"]);
    for origin in ["https://shop.example", "http://localhost:3000"] {
        for (reply, status) in replies_to(&server, origin).into_iter().zip([200, 200, 404, 400, 414]) {
            assert_eq!((reply.status, reply.headers["vary"].as_str()), (status, "Origin"));
            assert_eq!(reply.headers["access-control-allow-origin"], origin);
            assert!(status == 200 || reply.headers["access-control-expose-headers"] == "Retry-After");
        }
    }
    for origin in ["http://shop.example", "https://shop.example.test", "null"] {
        for reply in replies_to(&server, origin) {
            assert_eq!(reply.headers["vary"], "Origin");
            assert!(!reply.headers.contains_key("access-control-allow-origin"), "{origin}");
        }
    }
}

#[test]
fn cors_can_be_turned_off() {
    let server = Server::start_with(&["--enable-cors", "false"]);
    let replies = replies_to(&server, "https://shop.example");
    assert_eq!(replies.each_ref().map(|reply| reply.status), [404, 200, 404, 400, 414]);
    assert!(
        replies.iter().flat_map(|reply| reply.headers.keys()).all(|name| !name.starts_with("access-control"))
    );
}

#[test]
fn a_request_that_begins_like_http2_is_still_served() {
    let server = server();
    let mut connection = Raw::connect(server.address);
    connection.write("P");
    std::thread::sleep(std::time::Duration::from_millis(50));
    connection.send("OST /collections/c/documents", &[], r#"{"n":1}"#).reply().json(201);
}

#[test]
fn a_malformed_request_gets_a_message() {
    let server = server();
    let send = |request: &str| Raw::connect(server.address).write(request).reply();
    send("hello\r\n\r\n").refused(400, "Malformed HTTP");
    send("\x16\x03\x01\x02\x00\x01\x00").refused(400, "plain HTTP/1.1");
    send("GET /collections/c/documents/search?q=two words HTTP/1.1\r\n\r\n").refused(400, "%20");
    send("POST /collections HTTP/1.1\r\nContent-Length: x\r\n\r\n").refused(400, "content-length");
    send("POST /collections HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab")
        .refused(400, "content-length");
    send(&format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(70_000))).refused(414, "by POST");
    send(&format!("GET / HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(600_000))).refused(431, "128 KiB");
    server.get("/collections/%ff").refused(400, "UTF-8");
    server.get("/collections/c/documents/search?q=caf%e9").refused(400, "UTF-8");
    let mut connection = Raw::connect(server.address);
    connection
        .head("POST /collections", &["Transfer-Encoding: chunked"])
        .write("zz\r\n")
        .reply()
        .refused(400, "chunk");
}

#[test]
fn two_lengths_are_refused_and_end_the_connection() {
    let server = server();
    for headers in [
        ["Content-Length: 4", "Transfer-Encoding: chunked"],
        ["Transfer-Encoding: chunked", "Content-Length: 4"],
    ] {
        let mut connection = Raw::connect(server.address);
        connection.head("POST /collections/c/documents", &headers).write("7\r\n{\"n\":1}\r\n0\r\n\r\n");
        connection.reply().refused(400, "Transfer-Encoding");
        assert!(connection.is_closed());
    }
    assert_eq!(server.found(&[]), 2);
}

#[test]
fn a_filter_may_be_typed_into_curl_as_it_is() {
    let server = server();
    let mut connection = Raw::connect(server.address);
    for _ in 0..2 {
        let reply = connection.head("GET /collections/c/documents/search?q=*&filter_by=n:>5", &[]).reply();
        assert_eq!(reply.json(200)["found"], 1);
    }
    let body = r#"{"n":1,"note":"GET /<b>"}"#;
    connection.head("POST /collections/c/documents", &[&format!("Content-Length: {}", body.len())]);
    assert_eq!(connection.write(body).reply().json(201)["note"], "GET /<b>");
}

#[test]
fn expect_gets_a_go_ahead_or_the_final_error() {
    let server = server();
    let headers = ["Expect: 100-continue", "Content-Length: 7"];
    for (path, status) in [("documents", 201), ("documents/import", 200)] {
        let mut connection = Raw::connect(server.address);
        assert_eq!(connection.head(&format!("POST /collections/c/{path}"), &headers).reply().status, 100);
        assert_eq!(connection.write("{\"n\":1}").reply().status, status);
    }
    let mut connection = Raw::connect(server.address);
    connection.head("POST /collections/nope/documents/import", &headers).reply().refused(404, "`nope`");
    assert!(connection.is_closed());
}

#[test]
fn a_half_closed_client_gets_its_whole_reply() {
    let server = server();
    let mut connection = Raw::connect(server.address);
    connection
        .head("POST /collections/c/documents/import", &["Content-Length: 7"])
        .write("{\"n\":1}")
        .stop_writing();
    assert_eq!(connection.reply().lines(), [json!({"success": true})]);
}

#[test]
fn an_unread_body_is_never_taken_for_a_request() {
    let server = server();
    let inner = format!("DELETE /collections/c HTTP/1.1\r\nX-TYPESENSE-API-KEY: {KEY}\r\n\r\n");
    let mut connection = Raw::connect(server.address);
    connection.write(format!("POST /collections HTTP/1.1\r\nContent-Length: {}\r\n\r\n", inner.len()));
    let reply = connection.reply();
    assert_eq!(reply.headers["connection"], "close");
    reply.refused(401, "key");
    assert!(connection.write(inner).stop_writing().is_closed());
    assert_eq!(server.found(&[]), 2);
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let server = server();
    let request = |id| format!("GET /collections/c/documents/{id} HTTP/1.1\r\nX-API-Key: {KEY}\r\n\r\n");
    let mut connection = Raw::connect(server.address);
    connection.write(["a", "b"].map(request).concat().repeat(50));
    for id in ["a", "b"].repeat(50) {
        assert_eq!(connection.reply().json(200)["id"], id);
    }
}

#[test]
fn stats_count_and_time_requests() {
    let server = server();
    (0..5).for_each(|_| assert_eq!(server.reconnected().found(&[]), 2));
    server.get("/collections/nope").json(404);
    let stats = server.get("/stats").json(200);
    let searches = &stats["requests"]["search"];
    assert_eq!(
        (&searches["count"], &stats["client_errors"], &stats["server_errors"]),
        (&json!(5), &json!(1), &json!(0))
    );
    assert!(searches["latency_us"]["max"].as_u64() >= searches["latency_us"]["p50"].as_u64().max(Some(1)));
    assert_eq!(stats["collections"]["c"]["documents"], 2);
}

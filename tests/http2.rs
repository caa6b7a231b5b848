//! HTTP/2 on a plain port. Timeouts, panics and cancelled handlers are tested in `src/http/server`.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Http2, Raw, Server, block_on};

const IMPORT: &str = "/collections/c/documents/import";

fn server() -> Server {
    Server::holding(json!([{"name": "n", "type": "int32"}]), &[])
}

fn lines(count: usize) -> String {
    (0..count)
        .map(|n| format!("{}\n", json!({"id": n.to_string(), "n": n, "pad": "x".repeat(300)})))
        .collect()
}

#[test]
fn many_requests_share_a_connection() {
    let server = server();
    block_on(async {
        let client = Http2::connect(server.address).await;
        assert_eq!(client.post(IMPORT, lines(500)).await.lines(), vec![json!({"success": true}); 500]);
        let targets: Vec<_> = (0..500).map(|n| format!("/collections/c/documents/{n}")).collect();
        for (n, reply) in
            join_all(targets.iter().map(|target| client.get(target))).await.into_iter().enumerate()
        {
            assert_eq!(reply.headers["access-control-allow-origin"], "*");
            assert_eq!(reply.json(200)["n"], n);
        }
        assert_eq!(client.0.current_max_send_streams(), 128);
    });
}

#[test]
fn bodies_larger_than_the_windows_stream_both_ways() {
    let server = server();
    block_on(async {
        let client = Http2::connect(server.address).await;
        assert_eq!(client.post(IMPORT, lines(30_000)).await.lines().len(), 30_000);
        assert_eq!(client.get("/collections/c/documents/export").await.lines().len(), 30_000);
        let large = json!({"id": "large", "n": 1, "pad": "y".repeat(1 << 20)});
        assert_eq!(client.post("/collections/c/documents", large.to_string()).await.json(201), large);
    });
}

#[test]
fn a_reset_import_keeps_its_whole_lines_and_not_the_last() {
    let server = server();
    block_on(async {
        let client = Http2::connect(server.address).await;
        for (reason, found) in [(h2::Reason::CANCEL, 1), (h2::Reason::NO_ERROR, 2)] {
            let (response, mut upload) = client.open(&format!("POST {IMPORT}"), &[]).await;
            upload.send_data("{\"n\":1}\n{\"n\":2}".into(), false).unwrap();
            let mut results = response.await.unwrap().into_body();
            assert_eq!(results.data().await.unwrap().unwrap(), r#"{"success":true}"#);
            upload.send_reset(reason);
            while client.get("/stats").await.json(200)["requests"]["import"]["count"] != found + 1 {}
            assert_eq!(server.found(&[]), found);
        }
    });
}

#[test]
fn a_refused_request_leaves_the_connection_usable() {
    let server = server();
    block_on(async {
        let client = Http2::connect(server.address).await;
        let (response, mut upload) = client.open("POST /collections/nope/documents/import", &[]).await;
        upload.send_data(lines(20_000).into(), false).unwrap();
        Http2::reply(response).await.refused(404, "`nope`");
        let reset = std::future::poll_fn(|context| upload.poll_reset(context));
        let reset = tokio::time::timeout(Duration::from_millis(500), reset).await;
        assert!(reset.is_err(), "curl would discard the reply");
        assert_eq!(Http2::reply(client.open("HEAD /nope", &[]).await.0).await.text(404), "");
        client.post("/collections", vec![b' '; 3 << 20]).await.refused(413, "limit");
        let (response, _) = client.open("GET /health", &[("a", &"a".repeat(130 << 10))]).await;
        assert_eq!(Http2::reply(response).await.status, 431);
        client.get("/health").await.json(200);
    });
}

#[test]
fn nonsense_after_the_preface_ends_only_that_connection() {
    let server = server();
    let mut connection = Raw::connect(server.address);
    connection.write("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").write([0xff; 100]);
    let mut answer = Vec::new();
    std::io::Read::read_to_end(connection.stream(), &mut answer).unwrap();
    const EMPTY_GOAWAY_HEAD: [u8; 9] = [0, 0, 8, 7, 0, 0, 0, 0, 0];
    assert!(answer.windows(9).any(|head| head == EMPTY_GOAWAY_HEAD), "{answer:?}");
    server.get("/health").json(200);
}

#[test]
fn a_stop_finishes_open_streams_and_does_not_wait_for_silent_clients() {
    let mut server = server();
    let mut silent = Raw::connect(server.address);
    silent.write("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").write([0, 0, 0, 4, 0, 0, 0, 0, 0]);
    let started = Instant::now();
    block_on(async {
        let client = Http2::connect(server.address).await;
        let (response, mut upload) = client.open(&format!("POST {IMPORT}"), &[]).await;
        client.get("/health").await.json(200);
        server.signal(Signal::TERM);
        tokio::time::sleep(Duration::from_secs(3)).await;
        assert!(client.0.clone().ready().await.is_err(), "new streams are refused");
        upload.send_data(lines(2).into(), true).unwrap();
        assert_eq!(Http2::reply(response).await.lines().len(), 2);
    });
    server.expect_clean_exit();
    assert!(started.elapsed() < Duration::from_secs(9) && !server.log().contains("unfinished"));
}

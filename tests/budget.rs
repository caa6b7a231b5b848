//! `--memory` holds for imports, bodies, searches and replies, and its guard lets go.

use serde_json::json;

use crate::shortages::{create, documents, persist};
use crate::support::{Raw, Server, ask, wait_until};

#[test]
fn the_memory_guard_lets_go_once_documents_are_deleted() {
    let flags = ["--cores", "2", "--memory", "64MiB"];
    let mut server = Server::start_with(&flags);
    // Small collections live on the heap.
    let sent = documents(0..1200);
    let is_stored = |number: &usize| {
        create(&server, &format!("c{number}"));
        let results = server.import_results(&format!("c{number}"), "create", &sent);
        let refusal = results.iter().find(|result| result["success"] == false);
        refusal.inspect(|refusal| assert!(refusal["error"].as_str().unwrap().contains("--memory"))).is_none()
    };
    let full = (0..64).take_while(is_stored).count();
    assert!((10..40).contains(&full), "{full} collections");
    assert!(server.export("c0") == sent);

    // A start is never refused memory, or it could never be given the deletes.
    server.kill();
    server.resume(&flags);
    for number in 0..full {
        server.delete(&format!("/collections/c{number}/documents?filter_by=n:%3E%3D600")).json(200);
    }
    persist(&server, "POST", "/collections/c0/documents", json!({"n": 1}));
    server.import(&format!("c{full}"), "upsert", &sent);
}

#[test]
fn an_import_far_larger_than_the_budget_stays_within_it() {
    const BUDGET: u64 = 128 << 20;
    let server = Server::start_with(&["--cores", "2", "--memory", "128MiB"]);
    create(&server, "c");
    let noise = documents(0..1).remove(0)["noise"].to_string();
    let mut peak = 0;
    for start in (0..300_000).step_by(20_000) {
        let lines =
            Vec::from_iter((start..start + 20_000).map(|n| format!(r#"{{"n":{n},"noise":{noise}}}"#)));
        let results = server.send("POST", "/collections/c/documents/import", lines.join("\n")).text(200);
        assert_eq!(results.matches("true").count(), lines.len());
        peak = peak.max(server.get("/status").json(200)["process"]["heap_bytes"].as_u64().unwrap());
    }
    assert!(peak < BUDGET, "{peak}");
    assert_eq!(server.found(&[]), 300_000);
}

#[test]
fn a_page_that_does_not_fit_the_budget_is_refused() {
    let server = Server::start_with(&["--cores", "1", "--memory", "64MiB"]);
    create(&server, "c");
    (0..60).for_each(|n| server.import("c", "create", &[json!({"n": n, "rest": "x".repeat(1 << 20)})]));
    server.search(&[("per_page", "60")]).refused(503, "--memory");
    assert_eq!(server.search(&[("per_page", "2")]).json(200)["found"], 60);
}

#[test]
fn searches_that_outgrow_the_budget_are_refused_and_small_ones_are_not() {
    let server = Server::start_with(&["--cores", "1", "--memory", "64MiB"]);
    create(&server, "c");
    let lines = Vec::from_iter((0..400_000).map(|n| format!(r#"{{"n":{n}}}"#)));
    server.send("POST", "/collections/c/documents/import", lines.join("\n")).text(200);
    assert_eq!(server.found(&[]), 400_000, "short lines must not crowd their own import out");
    server.settle();
    // Each keeps every document on its way to the last page.
    let deep = ask("sort_by=n:desc; per_page=1; page=400000");
    let (client, clients) = (server.reconnected(), Vec::from_iter((0..16).map(|_| server.reconnected())));
    let replies = std::thread::scope(|scope| {
        let asking = Vec::from_iter(clients.iter().map(|client| scope.spawn(|| client.search(&deep))));
        assert_eq!(client.filtered("n:<1").split(' ').count(), 1);
        Vec::from_iter(asking.into_iter().map(|asking| asking.join().unwrap()))
    });
    let (answered, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    assert!(!refused.is_empty());
    refused.into_iter().for_each(|reply| reply.refused(503, "--memory"));
    for reply in answered.into_iter().chain([server.search(&deep)]) {
        let reply = reply.json(200);
        assert_eq!(reply["hits"][0]["document"]["n"], 0, "{reply}");
    }
}

#[test]
fn bodies_that_outgrow_the_budget_are_refused_until_their_clients_leave() {
    let server = Server::start_with(&["--cores", "1", "--memory", "64MiB"]);
    create(&server, "c");
    let (live, piece) =
        (|| server.get("/status").json(200)["memory"]["live_bytes"].as_u64().unwrap(), vec![b' '; 3 << 20]);
    let begin = |_| {
        let mut connection = Raw::connect(server.address);
        connection.head("POST /collections/c/documents", &["Content-Length: 16000000"]);
        // A refusal closes the connection.
        std::io::Write::write_all(connection.stream(), &piece).ok();
        connection
    };
    let unfinished = Vec::from_iter((0..60).map(begin));
    assert!((32 << 20..56 << 20).contains(&live()), "{}", live());
    wait_until("/ready to fail", || server.get("/ready").status == 503);
    assert_eq!(server.found(&[]), 0);
    drop(unfinished);
    wait_until("the bodies to be freed", || live() < 16 << 20);
    server.post("/collections/c/documents", json!({"n": 1, "rest": "x".repeat(3 << 20)})).json(201);
}

#[test]
fn a_request_that_would_multiply_in_memory_is_refused_first() {
    let server = Server::start_with(&["--cores", "2", "--memory", "256MiB"]);
    create(&server, "c");
    let tiny_values = format!(r#"{{"n":1,"rest":[{}1]}}"#, "1,".repeat(8_000_000));
    server.send("POST", "/collections/c/documents", tiny_values).refused(503, "--memory");
    server.put("/presets/p", json!({"value": {"q": "*", "rest": "x".repeat(2_000_000)}})).json(200);
    let searches = json!({"searches": vec![json!({"collection": "c", "preset": "p"}); 1000]});
    server.post("/multi_search?limit_multi_searches=1000", searches).refused(422, "presets");
    assert!(server.peak_memory() < 256 << 20, "{}", server.peak_memory());
}

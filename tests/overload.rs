//! More requests than the server can answer, and loads that only look like that.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Raw, Reply, Server, costly_filter, costly_server, wait_until};

const CHEAP: &str = "GET /collections/c/documents/search?q=*&filter_by=n:7&include_fields=n";

fn connections(server: &Server, count: usize) -> Vec<Raw> {
    (0..count).map(|_| Raw::connect(server.address)).collect()
}

/// Sends a request on each connection, and then reads each reply.
fn volley(connections: &mut [Raw], send: impl Fn(&mut Raw) -> &mut Raw) -> Vec<Reply> {
    connections.iter_mut().for_each(|connection| _ = send(connection));
    connections.iter_mut().map(Raw::reply).collect()
}

fn shed(server: &Server) -> u64 {
    server.get("/stats").json(200)["shed"].as_u64().unwrap()
}

#[test]
fn overload_is_shed_and_counted_while_health_and_writes_go_on() {
    let server = costly_server("1");
    let search = json!({"q": "*", "filter_by": costly_filter(10), "include_fields": "n"}).to_string();
    let (mut crowd, is_over) = (connections(&server, 400), AtomicBool::new(false));
    let replies = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                server.get("/health").json(200);
                server.post("/collections/refs/documents", json!({"to": "1"})).json(201);
            }
        });
        let replies =
            volley(&mut crowd, |each| each.send("POST /collections/c/documents/search", &[], &search));
        is_over.store(true, Ordering::Relaxed);
        replies
    });
    let (answered, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    assert!(answered.len() >= 32 && refused.len() >= 100, "{} were answered", answered.len());
    answered.into_iter().for_each(|reply| assert_eq!(reply.json(200)["found"], 10));
    let count = refused.len() as u64;
    for reply in refused {
        assert_eq!(reply.headers["retry-after"], "1");
        reply.refused(503, "Overloaded: searches");
    }
    assert_eq!(shed(&server), count);
    let series = format!("shrike_core_shed_requests_total{{core=\"0\"}} {count}\n");
    assert!(server.get("/metrics").text(200).contains(&series));
    wait_until("the rate", || server.get("/stats.json").json(200)["overloaded_requests_per_second"] != 0.0);
    wait_until("the same connections to be served", || {
        std::thread::sleep(Duration::from_millis(700));
        volley(&mut crowd, |each| each.head(CHEAP, &[])).iter().all(|reply| reply.status == 200)
    });
}

#[test]
fn a_refusal_comes_before_parsing_and_keeps_the_connection() {
    let server = costly_server("1");
    let search = json!({"q": "*", "filter_by": costly_filter(150), "search_cutoff_ms": 5000}).to_string();
    let mut crowd = connections(&server, 40);
    crowd.iter_mut().for_each(|each| _ = each.send("POST /collections/c/documents/search", &[], &search));
    // One that waits keeps the short queue full.
    let (mut waiting, mut late) = (connections(&server, 4), Raw::connect(server.address));
    wait_until("a refusal of nonsense", || {
        waiting.iter_mut().for_each(|each| _ = each.head(CHEAP, &[]));
        let reply = late.send("POST /multi_search?q=%ff", &[], "not JSON").reply();
        if reply.status != 503 {
            late = Raw::connect(server.address);
        }
        waiting.iter_mut().for_each(|each| _ = each.reply());
        reply.status == 503
    });
    late.head("GET /health", &[]).reply().json(200);
}

#[test]
fn a_full_closed_loop_and_a_pause_of_the_process_shed_nothing() {
    let server = costly_server("2");
    let (mut crowd, is_over) = (connections(&server, 500), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..3 {
                std::thread::sleep(Duration::from_millis(300));
                server.signal(Signal::STOP);
                std::thread::sleep(Duration::from_millis(700));
                server.signal(Signal::CONT);
            }
            is_over.store(true, Ordering::Relaxed);
        });
        crowd.iter_mut().for_each(|each| _ = each.head(CHEAP, &[]));
        while !is_over.load(Ordering::Relaxed) {
            for each in &mut crowd {
                assert_eq!(each.reply().json(200)["found"], 1);
                each.head(CHEAP, &[]);
            }
        }
    });
    assert_eq!(shed(&server), 0);
}

#[test]
fn a_few_slow_searches_and_many_slow_senders_shed_nothing() {
    let server = costly_server("1");
    let mut senders = connections(&server, 100);
    senders
        .iter_mut()
        .for_each(|each| _ = each.head("POST /multi_search", &["Content-Length: 15"]).write("{"));
    let search = json!({"q": "*", "filter_by": costly_filter(150), "search_cutoff_ms": 1500}).to_string();
    let slow = volley(&mut connections(&server, 16), |each| {
        each.send("POST /collections/c/documents/search", &[], &search)
    });
    let sent = volley(&mut senders, |each| each.write(r#""searches":[]}"#));
    assert!(slow.iter().chain(&sent).all(|reply| reply.status == 200));
}

#[test]
fn writes_that_stand_are_refused_unapplied_and_no_read_is() {
    let server = costly_server("1");
    let filter = crate::support::encode(&[("filter_by", &costly_filter(200))]);
    // Each takes its turn in the collection's queue, and the writes wait behind them.
    let mut blockers = connections(&server, 3);
    blockers
        .iter_mut()
        .for_each(|each| _ = each.send(&format!("PATCH /collections/c/documents?{filter}"), &[], "{}"));
    let mut writers = connections(&server, 600);
    let document = r#"{"s":"","t":"new","n":-1}"#;
    writers.iter_mut().for_each(|each| _ = each.send("POST /collections/c/documents", &[], document));
    wait_until("a refusal", || server.get(&CHEAP[4..]).json(200)["found"] == 1 && shed(&server) > 0);
    let (stored, refused): (Vec<_>, Vec<_>) =
        writers.iter_mut().map(Raw::reply).partition(|reply| reply.status == 201);
    refused.into_iter().for_each(|reply| reply.refused(503, "not applied"));
    assert_eq!(server.found(&[("filter_by", "n:-1")]), stored.len() as u64);
}

#[test]
fn imports_and_a_schema_change_starve_no_reader() {
    let server = &costly_server("1");
    let lines: String =
        (0..60_000).map(|n| format!("{{\"s\":\"\",\"t\":\"w{n} v{n}\",\"n\":-1,\"m\":{n}}}\n")).collect();
    std::thread::scope(|scope| {
        let import =
            || server.reconnected().send("POST", "/collections/c/documents/import", &lines).text(200);
        let writers = [
            scope.spawn(import),
            scope.spawn(move || {
                import();
                let change = json!({"fields": [{"name": "m", "type": "int32", "optional": true}]});
                server.reconnected().patch("/collections/c", change).text(200)
            }),
        ];
        let (mut slowest, mut rounds) = (Duration::ZERO, 0);
        while writers.iter().any(|writer| !writer.is_finished()) {
            let began = std::time::Instant::now();
            server.get("/health").json(200);
            assert_eq!(server.get(&CHEAP[4..]).json(200)["found"], 1);
            (slowest, rounds) = (slowest.max(began.elapsed()), rounds + 1);
        }
        assert!(rounds >= 50 && slowest < Duration::from_secs(2), "{rounds} rounds, the slowest {slowest:?}");
    });
    assert_eq!(server.found(&[("filter_by", "m:>=0")]), 120_000);
}

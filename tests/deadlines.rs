//! Costly reads: they stop at their deadline or when their client leaves, and hold up no others.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Http2, Raw, Server, block_on, costly_filter, costly_server, encode, wait_until};

const SEARCH: &str = "POST /collections/c/documents/search";
/// Uninterrupted, a filter of so many clauses takes many seconds.
const ENDLESS: usize = 3000;

/// Sixteen searches at once, which together would run to their deadline of ten minutes or near it.
fn endless_searches() -> (&'static str, String) {
    let search = json!({"collection": "c", "q": "*", "filter_by": costly_filter(ENDLESS / 10), "search_cutoff_ms": 600_000});
    ("POST /multi_search", json!({"searches": vec![search; 16]}).to_string())
}

fn endless_search() -> String {
    let filter = costly_filter(ENDLESS);
    json!({"q": "*", "filter_by": filter, "sort_by": format!("_eval({filter}):desc"), "search_cutoff_ms": 600_000}).to_string()
}

/// Whether the server is using a tenth of a CPU.
fn is_working(server: &Server) -> bool {
    let before = server.cpu_time();
    sleep(Duration::from_millis(300));
    server.cpu_time() - before > Duration::from_millis(30)
}

/// Runs `act`, and requires that the server then comes to rest having used little CPU time.
#[track_caller]
fn assert_soon_rests(server: &Server, act: impl FnOnce()) {
    let before = server.cpu_time();
    act();
    wait_until("the work to stop", || !is_working(server));
    assert!(server.cpu_time() - before < Duration::from_secs(5), "{:?}", server.cpu_time() - before);
}

#[test]
fn a_costly_filter_or_sort_stops_within_its_span_and_says_so() {
    let (server, filter) = (costly_server("2"), costly_filter(ENDLESS));
    let sort = format!("_eval({}):desc", costly_filter(ENDLESS / 10));
    for costly in [("filter_by", &filter), ("filter_by", &format!("!({filter})")), ("sort_by", &sort)] {
        assert_soon_rests(&server, || {
            let parameters = [(costly.0, &**costly.1), ("facet_by", "n"), ("search_cutoff_ms", "50")];
            let reply = server.search(&parameters).json(200);
            assert_eq!(reply["search_cutoff"], true);
            // No document of the piece that was given up is taken for a match.
            assert!(costly.0 == "sort_by" || reply["found"] == 0, "{reply}");
        });
    }
    assert_eq!(server.found(&[("filter_by", &costly_filter(3))]), 3);
}

#[test]
fn what_would_be_wrong_in_part_fails_or_has_no_deadline() {
    let (server, filter) = (costly_server("2"), costly_filter(ENDLESS));
    let late = |more: Value| {
        let mut search = json!({"q": "*", "search_cutoff_ms": 50});
        search.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        server.post("/collections/refs/documents/search", search).refused(408, "`search_cutoff_ms`");
    };
    assert_soon_rests(&server, || late(json!({"filter_by": format!("!$c({filter})")})));
    late(json!({"sort_by": "$c(n:asc)", "search_cutoff_ms": 0}));
    for route in ["autocomplete", "spellcheck"] {
        let query = encode(&[("q", "a b"), ("filter_by", &costly_filter(200)), ("search_cutoff_ms", "20")]);
        server.get(&format!("/collections/c/{route}?{query}")).refused(408, "suggestion");
    }
    let query = encode(&[("filter_by", &format!("$c({})", costly_filter(5))), ("search_cutoff_ms", "0")]);
    assert_eq!(server.delete(&format!("/collections/refs/documents?{query}")).json(200)["num_deleted"], 1);
}

#[test]
fn later_rounds_that_are_cut_short_say_so() {
    let server = costly_server("2");
    let facet = json!({"q": "*", "facet_by": "$c(n)", "search_cutoff_ms": 0});
    assert_eq!(server.post("/collections/refs/documents/search", facet).json(200)["search_cutoff"], true);

    // Counts that were cut short must not be remembered for later scores.
    let words = Vec::from_iter((0..500).map(|n| format!("w{n} ")).chain(["a".into()])).concat();
    let search = |limit| {
        let parameters = [("q", &*words), ("query_by", "s,t"), ("ranking", "bm25"), ("match", "any")];
        server.search(&[&parameters[..], &[("search_cutoff_ms", limit)]].concat()).json(200)
    };
    (0..3).for_each(|_| assert_eq!(search("0")["search_cutoff"], true));
    let whole = search("60000");
    assert!(whole["search_cutoff"] == false && whole["hits"][0]["score"].as_f64() > Some(0.0), "{whole}");
}

#[test]
fn highlights_stop_at_the_deadline() {
    let text = "fox hen ".repeat(30_000);
    let server = Server::with_texts(json!({}), &[]);
    server.import("c", "create", &vec![json!({"t": text}); 150]);
    server.settle();
    let search = |limit| {
        let parameters =
            [("q", "fox"), ("per_page", "150"), ("include_fields", "id"), ("highlight_fields", "t")];
        let reply = server.search(&[&parameters[..], &[("search_cutoff_ms", limit)]].concat()).json(200);
        let marked = reply["hits"].as_array().unwrap().iter().filter(|hit| hit["highlight"] != json!({}));
        (marked.count(), reply["search_cutoff"] == true)
    };
    let (marked, is_cut_off) = search("20");
    assert!(marked < 150 && is_cut_off, "{marked} hits are marked");
    assert_eq!(search("60000"), (150, false));
}

#[test]
fn a_costly_search_holds_up_no_other_and_stops_when_its_client_leaves() {
    let (server, search) = (costly_server("1"), endless_search());
    let leavings: [fn(Raw); 2] = [Raw::reset, drop];
    for leave in leavings {
        let mut connection = Raw::connect(server.address);
        connection.send(SEARCH, &[], &search);
        wait_until("the work to begin", || is_working(&server));
        let began = Instant::now();
        (0..50).for_each(|_| assert_eq!(server.found(&[("filter_by", "n:<7")]), 7));
        assert!(began.elapsed() < Duration::from_secs(5) && is_working(&server));
        assert_soon_rests(&server, || leave(connection));
    }
}

#[test]
fn a_cancelled_stream_stops_its_searches() {
    let (server, (line, body)) = (costly_server("2"), endless_searches());
    block_on(async {
        let client = Http2::connect(server.address).await;
        let (_response, mut upload) = client.open(line, &[]).await;
        upload.send_data(body.into(), true).unwrap();
        while !is_working(&server) {
            client.get("/health").await.json(200);
        }
        upload.send_reset(h2::Reason::CANCEL);
        client.get("/health").await.json(200);
        assert_soon_rests(&server, || ());
        assert_eq!(client.get("/collections/c/documents/search?q=*").await.json(200)["found"], 5000);
    });
}

#[test]
fn a_half_closed_client_gets_the_whole_reply_to_a_slow_search() {
    let server = costly_server("1");
    let search = json!({"q": "*", "filter_by": costly_filter(ENDLESS), "search_cutoff_ms": 2200});
    let mut connection = Raw::connect(server.address);
    connection.send(SEARCH, &[], search.to_string()).head("GET /health", &[]).stop_writing();
    let mut text = String::new();
    std::io::Read::read_to_string(connection.stream(), &mut text).unwrap();
    let replies = Vec::from_iter(text.split("HTTP/1.1 200 OK\r\n"));
    assert!(matches!(replies[..], ["", _, _]), "{text}");
    let reply: Value = serde_json::from_str(replies[1].split_once("\r\n\r\n").unwrap().1).unwrap();
    assert!(reply["search_time_ms"].as_u64() >= Some(2200), "{reply}");
}

#[test]
fn a_write_finishes_though_its_client_leaves() {
    let server = costly_server("2");
    let mut connection = Raw::connect(server.address);
    let query = encode(&[("filter_by", &costly_filter(200))]);
    let before = server.cpu_time();
    connection.head(&format!("DELETE /collections/c/documents?{query}"), &[]);
    wait_until("the work to begin", || server.cpu_time() - before > Duration::from_millis(50));
    connection.reset();
    wait_until("the delete and its cascade", || server.export("refs").is_empty());
    assert_eq!(server.found(&[]), 4800);
}

//! No body, nesting or number of the caller's takes memory or stack without bound.

use serde_json::{Value, json};

use crate::support::{Raw, Server, ask};

/// Resident memory that no file backs.
fn heap(server: &Server) -> u64 {
    let metrics = server.get("/metrics.json").json(200);
    metrics["typesense_memory_active_bytes"].as_str().unwrap().parse().unwrap()
}

fn server() -> Server {
    let fields = json!([
        {"name": "t", "type": "string", "facet": true},
        {"name": "n", "type": "int32", "facet": true},
    ]);
    Server::holding(fields, &Vec::from_iter((0..20).map(|n| json!({"t": format!("fox w{n}"), "n": n}))))
}

#[test]
fn an_import_is_not_held_in_memory() {
    const MEBIBYTES: u64 = 600;
    let server = server();
    let line =
        |id| format!("{}\n", json!({"id": format!("k{id}"), "t": "x", "n": 1, "pad": "y".repeat(64 << 10)}));
    let (before, mebibyte) = (server.peak_memory(), String::from_iter((0..16).map(line)));
    let mut connection = Raw::connect(server.address);
    connection.head("POST /collections/c/documents/import?action=upsert", &["Transfer-Encoding: chunked"]);
    (0..MEBIBYTES).for_each(|_| _ = connection.chunk(mebibyte.as_bytes()));
    assert_eq!(
        connection.chunk(b"").reply().lines(),
        vec![json!({"success": true}); 16 * MEBIBYTES as usize]
    );
    let growth = (server.peak_memory() - before) >> 20;
    assert!(growth < MEBIBYTES / 2, "it grew by {growth} MiB");
}

#[test]
fn unread_exports_are_not_held_in_memory() {
    let server = server();
    server.import("c", "create", &vec![json!({"t": "x", "n": 1, "pad": "y".repeat(20_000)}); 1500]);
    server.settle();
    let before = heap(&server);
    let mut stalled = Vec::from_iter((0..20).map(|_| Raw::connect(server.address)));
    stalled.iter_mut().for_each(|each| _ = each.head("GET /collections/c/documents/export", &[]));
    // By the end of the last, the others would have been made too.
    assert_eq!(stalled.pop().unwrap().reply().lines().len(), 1520);
    let growth = heap(&server).saturating_sub(before) >> 20;
    assert!(growth < 60, "20 exports of 30 MB took {growth} MiB");
    assert_eq!(stalled[0].reply().lines().len(), 1520);
}

#[test]
fn deep_nesting_is_refused_and_long_chains_work() {
    let server = server();
    let nested = |open: &str, inner: &str, close: &str, depth| {
        [&open.repeat(depth), inner, &close.repeat(depth)].concat()
    };
    for depth in [5000, 100_000] {
        let parameters = [
            ("filter_by", nested("(", "n:1", ")", depth)),
            ("filter_by", nested("!(", "n:1", ")", depth)),
            ("filter_by", nested("$c(", "n:1", ")", depth)),
            ("filter_by", nested("t.{", "n:1", "}", depth)),
            ("sort_by", format!("_eval({}):desc", nested("(", "n:1", ")", depth))),
            ("sort_by", format!("{}:desc", nested("(", "n", ")", depth))),
            ("sort_by", format!("{}:desc", nested("log(", "n", ")", depth))),
            ("sort_by", format!("({}):desc", nested("-", "n", "", depth))),
            ("sort_by", format!("({}):desc", nested("n+", "n", "", depth))),
            ("sort_by", nested("$c(", "n:desc", ")", depth)),
            ("facet_by", nested("$c(", "n", ")", depth)),
            ("include_fields", nested("$c(", "n", ")", depth)),
            ("aggregations", nested("[", "", "]", depth)),
        ];
        for (name, value) in &parameters {
            let reply = server.search(&[(name, value)]);
            assert!((400..500).contains(&reply.status), "{name}={}: {}", &value[..20], reply.status);
        }
        for json in [nested("[", "", "]", depth), nested("{\"a\":", "1", "}", depth)] {
            for route in
                ["/multi_search", "/collections/c/documents", "/collections/c/documents/search", "/keys"]
            {
                let reply = server.send("POST", route, format!(r#"{{"searches":[{{"a":{json}}}]}}"#));
                assert_eq!(reply.status, 400, "{route}: {}", reply.body);
            }
        }
    }
    // As deep as is allowed, and heavy enough for a side thread, whose stack is the smaller.
    let chain = Vec::from_iter((0..5000).map(|n| format!("n:{}", n + 15))).join(" || ");
    assert_eq!(server.found(&[("filter_by", &nested("n:>0 && !(n:0 || ", &chain, ")", 30))]), 5);
}

#[test]
fn a_huge_number_allocates_nothing() {
    let (server, mut answered) = (server(), 0);
    let before = server.peak_memory();
    let searches = [
        "page=#",
        "per_page=#",
        "offset=#",
        "limit=#",
        "page=#; per_page=250",
        "offset=#; limit=1",
        "limit_hits=#",
        "facet_by=t; max_facet_values=#",
        "group_by=n; group_limit=#",
        "max_candidates=#",
        "num_typos=#",
        "snippet_threshold=#",
        "highlight_affix_num_tokens=#",
        "drop_tokens_threshold=#",
        "typo_tokens_threshold=#",
        "min_len_1typo=#",
        "max_extra_prefix=#",
        "search_cutoff_ms=#",
        "query_by_weights=#",
        "pinned_hits=a:#",
        "sort_by=_text_match(buckets: #):desc",
        "sort_by=_text_match(bucket_size: #):desc",
        "facet_by=n(a:[0, #])",
        "facet_by=t; facet_query=t:fo; facet_query_num_typos=#",
        "vector_query=v:([1], k:#)",
    ];
    let targets = [
        "/collections?limit=#&offset=#",
        "/collections/c/documents?limit=#",
        "/collections/c/documents?offset=#",
        "/collections/c/autocomplete?q=f&limit=#",
        "/collections/c/spellcheck?q=fix&limit=#",
        "/connections?limit=#",
        "/stats?window=#",
        "/analytics/report?limit=#",
        "/collections/c/synonyms?limit=#&offset=#",
    ];
    for number in ["2000000000", "9223372036854775807", "18446744073709551615"] {
        let search = |each: &str| server.search(&ask(&format!("q=fox; {}", each.replace('#', number))));
        let get = |each: &str| server.get(&each.replace('#', number));
        let replies = searches
            .map(|each| (each, search(each)))
            .into_iter()
            .chain(targets.map(|each| (each, get(each))));
        for (asked, reply) in replies {
            assert!(reply.status < 500, "{asked} with {number}: {}", reply.body);
            answered += usize::from(reply.status == 200);
        }
        let field = json!({"name": "v", "type": "float[]", "num_dim": number.parse::<Value>().unwrap()});
        assert_eq!(server.post("/collections", json!({"name": "v", "fields": [field]})).status, 400);
        let mut connection = Raw::connect(server.address);
        let status =
            connection.head("POST /multi_search", &[&format!("Content-Length: {number}")]).reply().status;
        assert!((400..500).contains(&status));
    }
    assert!(answered > 30 && server.peak_memory() - before < 64 << 20, "{answered} were answered");
}

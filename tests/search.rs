//! The search route: its reply, text in many scripts, and its refusals.

use serde_json::{Value, json};

use crate::support::Server;

fn texts(texts: &[&str]) -> Server {
    Server::with_texts(json!({}), texts)
}

#[test]
fn scores_are_bm25() {
    let server = texts(&["fox fox hen", "fox owl owl owl owl", "hen", "owl owl owl"]);
    let reply = server.search(&[("q", "fox hen"), ("ranking", "bm25"), ("match", "any")]).json(200);
    // Both words are in two of four documents, which average three words.
    let term = |tf: f64, length: f64| 2f64.ln() * tf * 2.2 / (tf + 1.2 * (0.25 + 0.75 * length / 3.0));
    let expected = [("a", term(2.0, 3.0) + term(1.0, 3.0)), ("c", term(1.0, 1.0)), ("b", term(1.0, 5.0))];
    assert_eq!(reply["hits"].as_array().unwrap().len(), expected.len());
    for (at, (id, score)) in expected.into_iter().enumerate() {
        let hit = &reply["hits"][at];
        assert!(
            hit["document"]["id"] == id && (hit["score"].as_f64().unwrap() - score).abs() < 1e-4,
            "{hit}: {score}"
        );
    }
}

#[test]
fn a_cursor_keeps_its_place_though_writes_change_every_score() {
    let stored =
        Vec::from_iter((0..20).map(|n| format!("{}{}hen", "fox ".repeat(n % 4 + 1), "x ".repeat(n))));
    let server = texts(&Vec::from_iter(stored.iter().map(String::as_str)));
    for q in ["fox", "fox hen"] {
        let search = [("q", q), ("ranking", "bm25")];
        let expected = server.ranked(&[&search[..], &[("per_page", "20")]].concat());
        let (mut ids, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor.filter(|_| ids.len() < 40) {
            let reply =
                server.search(&[&search[..], &[("per_page", "3"), ("cursor", &after)]].concat()).json(200);
            ids.extend(
                reply["hits"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|hit| hit["document"]["id"].as_str().unwrap().to_owned()),
            );
            cursor = reply["next_cursor"].as_str().map(str::to_owned);
            server.import("c", "create", &[json!({"t": "owl ".repeat(ids.len() * 20)})]);
        }
        assert_eq!(ids.join(" "), expected);
    }
    let cursor = server.answer("per_page=1")["next_cursor"].take();
    server
        .search(&[("sort_by", "_seq_id:asc"), ("cursor", cursor.as_str().unwrap())])
        .refused(400, "same `q`");
}

#[test]
fn the_reply_has_typesenses_shape() {
    let server = texts(&["fox", "hen"]);
    let mut reply =
        server.get("/collections/c/documents/search?q=*&per_page=1&page=2&include_fields=t").json(200);
    assert!(reply["search_time_ms"].take().is_u64());
    let expected = json!({
        "found": 2, "out_of": 2, "page": 2, "search_cutoff": false, "search_time_ms": null, "facet_counts": [],
        "next_cursor": null, "hits": [{"document": {"t": "fox"}, "highlight": {}, "highlights": []}],
        "request_params": {"collection_name": "c", "per_page": 1, "q": "*", "first_q": "*"},
    });
    assert_eq!(reply, expected);
    let by_offset =
        server.post("/collections/c/documents/search", json!({"q": "", "offset": 1, "limit": "5"})).json(200);
    assert_eq!((&by_offset["offset"], by_offset.get("page")), (&json!(1), None));
}

#[test]
fn words_meet_across_spellings_and_scripts() {
    let server = texts(&[
        "cafe\u{301} au lait",
        "Große İzmir Straße",
        "Привет, мир",
        "京都の古い寺",
        "北京天气预报",
        "red\u{a0}kite\tover\nwater",
        "XR-200/B for kim+news@mail.example",
    ]);
    let cases = [
        ("café", "a"),
        ("CAFE", "a"),
        ("strasse izmir", "b"),
        ("привет", "c"),
        ("寺", "d"),
        ("天气", "e"),
        ("京", "d e"),
        ("kite water", "f"),
        ("XR-200/B", "g"),
        ("kim+news@mail.example", "g"),
        ("京 -寺", "e"),
        ("\"kite red\"", ""),
    ];
    for (q, expected) in cases {
        assert_eq!(server.matching(&[("q", q)]), expected, "{q}");
    }
    for q in ["!!!", "-", "\"", "\"\"", "-\"\"", " "] {
        assert_eq!(server.found(&[("q", q)]), 7, "{q}");
    }
}

#[test]
fn a_phrase_stays_within_one_element() {
    let fields = json!([{"name": "t", "type": "string[]"}]);
    let server = Server::holding(fields, &[json!({"id": "a", "t": ["dark red", "wine glass"]})]);
    assert_eq!((server.found(&[("q", "\"red wine\"")]), server.found(&[("q", "red wine")])), (0, 1));
}

#[test]
fn a_field_can_keep_symbols() {
    let fields = json!([{"name": "t", "type": "string", "symbols_to_index": ["+", "#"]}]);
    let server = Server::holding(fields, &[json!({"id": "a", "t": "C++"}), json!({"id": "b", "t": "C#"})]);
    assert_eq!(server.matching(&[("q", "c++")]), "a");
}

#[test]
fn the_default_sorting_field_breaks_ties() {
    let server = Server::start();
    let fields = json!([{"name": "t", "type": "string"}, {"name": "n", "type": "int32"}]);
    server.create(json!({"name": "c", "fields": fields, "default_sorting_field": "n"}));
    let documents =
        [("a", 5), ("b", 9), ("c", 1), ("d", 5)].map(|(id, n)| json!({"id": id, "t": "x", "n": n}));
    server.import("c", "create", &documents);
    assert_eq!((server.ranked(&[]), server.ranked(&[("q", "x")])), ("b d a c".into(), "b d a c".into()));
}

#[test]
fn facets_count_whole_values_once_and_agree_with_the_click() {
    let fields = json!([{"name": "l", "type": "string[]", "facet": true}]);
    let lists = [vec!["C", "C"], vec!["C++", "c"], vec!["C#", "C++"], vec!["C", "c++"]];
    let server = Server::holding(fields, &lists.map(|list| json!({"l": list})));
    let facet = server.search(&[("facet_by", "l")]).json(200)["facet_counts"][0].clone();
    let counts = [("C", 3), ("C++", 3), ("C#", 1)];
    let listed: Value = counts
        .iter()
        .map(|(value, count)| json!({"value": value, "highlighted": value, "count": count}))
        .collect();
    assert_eq!(
        facet,
        json!({"field_name": "l", "sampled": false, "counts": listed, "stats": {"total_values": 3}})
    );
    for (value, count) in counts {
        assert_eq!(server.found(&[("filter_by", &format!("l:={value}"))]), count);
    }
}

#[test]
fn a_search_that_runs_out_of_time_says_so() {
    let server = texts(&[]);
    server.import("c", "create", &vec![json!({"t": "a b a b a b"}); 200_000]);
    server.settle();
    let reply = server.search(&[("q", "\"a b a\""), ("search_cutoff_ms", "0")]).json(200);
    assert!(reply["search_cutoff"] == true && reply["found"].as_u64() < Some(200_000), "{reply}");
    assert_eq!(server.found(&[("q", "\"a b a\"")]), 200_000);
}

#[test]
fn a_bad_search_is_refused_with_its_cause() {
    let server =
        Server::holding(json!([{"name": "t", "type": "string"}, {"name": "n", "type": "int32"}]), &[]);
    let many_words: String = (0..600).map(|word| format!("w{word} ")).collect();
    let cases = [
        (("query_by", "nope"), 404, "`nope`"),
        (("query_by", "n"), 400, "`n`"),
        (("query_by_weights", "1,2"), 400, "`query_by_weights`"),
        (("sort_by", "t:asc"), 404, "`sort: true`"),
        (("sort_by", "n"), 400, "`field:asc`"),
        (("sort_by", "n:asc,n:asc,n:asc,n:asc"), 400, "limit of 3"),
        (("facet_by", "t"), 404, "`facet: true`"),
        (("per_page", "251"), 422, "250"),
        (("per_page", "-1"), 400, "`per_page`"),
        (("page", "2000000000"), 422, "first 1000000 hits"),
        (("match", "most"), 400, "`match`"),
        (("q", &many_words), 400, "limit of 512"),
        (("vector_query", "v:([1])"), 400, "not supported"),
    ];
    for (parameter, status, cause) in cases {
        server.search(&[("q", "x"), parameter]).refused(status, cause);
    }
    server.get("/collections/c/documents/search").refused(400, "`q` is required");
    server.post("/collections/c/documents/search", json!({"q": ["x"]})).refused(400, "`q` must be");
}

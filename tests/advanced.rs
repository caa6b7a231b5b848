//! `syntax=advanced` and `explain`.

use serde_json::json;

use crate::support::{Server, ask};

fn shop() -> Server {
    let fields = json!([{"name": "title", "type": "string"}, {"name": "about", "type": "string"}, {"name": "price", "type": "int32"}]);
    let rows = [
        ("a", "gaming laptop", "fast and loud", 500),
        ("b", "laptop for gaming", "quiet", 100),
        ("c", "desktop", "beats a laptop", 300),
        ("d", "mouse", "for gaming", 20),
    ];
    Server::holding(
        fields,
        &rows.map(
            |(id, title, about, price)| json!({"id": id, "title": title, "about": about, "price": price}),
        ),
    )
}

#[test]
fn each_operator_selects_its_documents() {
    let server = shop();
    let cases = [
        ("laptop", "a b c"),
        ("title:laptop", "a b"),
        ("title:\"gaming laptop\"", "a"),
        ("\"laptop gaming\"~1", "b"),
        ("title:(mouse OR desktop)", "c d"),
        ("price:[100 TO 500]", "a b c"),
        ("price:{100 TO 500}", "c"),
        ("price:[* TO 100}", "d"),
        ("price:20", "d"),
        ("labtop", ""),
        ("labtop~1", "a b c"),
        ("title:lap*", "a b"),
        ("title:*top", "a b c"),
        ("m?use", "d"),
        ("gaming laptop", "a b"),
        ("gaming -laptop", "d"),
        ("gaming AND !quiet", "a d"),
        ("NOT gaming", "c"),
        ("mouse OR laptop AND quiet", "b d"),
        ("(mouse OR laptop) AND quiet", "b"),
    ];
    for (q, expected) in cases {
        for ranking in ["bm25", "tiered"] {
            assert_eq!(
                server.matching(&[("q", q), ("syntax", "advanced"), ("ranking", ranking)]),
                expected,
                "{q}, {ranking}"
            );
        }
    }
    server.expect_ranked(&[
        ("q=mouse^5 OR desktop; syntax=advanced", "d c"),
        ("q=mouse OR desktop^5; syntax=advanced", "c d"),
        ("q=+title:laptop loud; syntax=advanced; match=any", "a b"),
    ]);
}

#[test]
fn a_wildcard_never_misses_in_silence() {
    let server = Server::with_texts(json!({}), &["XR-200/B", "wi-fi", "北京天气预报"]);
    server.expect_ranked(&[
        ("syntax=advanced; q=XR-2*", "a"),
        ("syntax=advanced; q=t:wi-f*", "b"),
        ("syntax=advanced; q=北京*", "c"),
    ]);
    for (q, cause) in [("北?天气", "final `*`"), ("w?-fi", "final `*`"), ("t:-wi", "before the field")] {
        server.search(&[("q", q), ("syntax", "advanced")]).refused(400, cause);
    }
    server.search(&ask("q=x; syntax=advanced; drop_tokens_threshold=5")).refused(400, "takes no");
}

#[test]
fn an_error_gives_the_column() {
    let server = shop();
    let deep = format!("{}x{}", "(".repeat(5000), ")".repeat(5000));
    for (q, cause) in [
        ("laptop AND", "character 11"),
        ("a (b", "at character"),
        ("price:[1 TO", "at character"),
        (&deep, "32"),
    ] {
        server.search(&[("q", q), ("syntax", "advanced")]).refused(400, cause);
    }
}

#[test]
fn explain_accounts_for_the_score_and_the_shards() {
    let server = shop();
    let reply = server.answer("q=gaming laptop; ranking=bm25; explain=true; filter_by=price:>100");
    let hit = &reply["hits"][0];
    let parts = hit["explain"]["parts"].as_array().unwrap();
    let sum: f64 = parts.iter().map(|part| part["score"].as_f64().unwrap()).sum();
    assert!(parts.len() == 2 && (sum - hit["score"].as_f64().unwrap()).abs() < 1e-4, "{hit}");
    assert_eq!(reply["explain"]["plan"]["filter"]["price"], json!(["{100 TO *}"]));
    let stages = reply["explain"]["stages"].as_array().unwrap();
    assert!(stages.iter().any(|stage| stage["shards"].as_array().unwrap().len() == 2), "{stages:?}");
    let best_field = server.answer("q=gaming lap; explain=true")["hits"][0]["explain"]["best_field"].take();
    assert_eq!(
        best_field,
        json!({"words_in_window": 2, "words": 2, "cost": 1, "distance": 1, "is_exact": true})
    );
}

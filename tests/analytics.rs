//! Analytics: queries that are counted, events, and the report.

use serde_json::{Value, json};

use crate::support::{Server, ask, wait_until};

fn shop() -> Server {
    let fields =
        json!([{"name": "t", "type": "string"}, {"name": "clicks", "type": "int32", "optional": true}]);
    let server =
        Server::holding(fields, &[json!({"id": "a", "t": "Red Shoes"}), json!({"id": "b", "t": "boots"})]);
    for name in ["popular", "missed"] {
        server.create(json!({"name": name, "fields": [{"name": "q", "type": "string"}, {"name": "count", "type": "int32"}]}));
    }
    server
}

fn add_rule(server: &Server, name: &str, kind: &str, event_type: &str, params: Value) {
    server.post("/analytics/rules", json!({"name": name, "type": kind, "collection": "c", "event_type": event_type, "params": params})).json(200);
}

/// Each search comes by a new connection, and so to any core.
fn type_in(server: &Server, user: &str, queries: &[&str]) {
    for q in queries {
        server.reconnected().search(&[("q", q), ("x-typesense-user-id", user)]).json(200);
    }
}

fn counted(server: &Server, collection: &str) -> String {
    let rows = server
        .export(collection)
        .into_iter()
        .map(|row| format!("{}={}", row["q"].as_str().unwrap(), row["count"]));
    let mut rows: Vec<_> = rows.collect();
    rows.sort();
    rows.join(", ")
}

fn flush(server: &Server) {
    assert_eq!(server.send("POST", "/analytics/flush", "").json(200), json!({"ok": true}));
}

#[test]
fn keystrokes_count_as_the_query_that_they_end_in() {
    let mut server = shop();
    add_rule(&server, "popular", "popular_queries", "search", json!({"destination_collection": "popular"}));
    add_rule(&server, "missed", "nohits_queries", "search", json!({"destination_collection": "missed"}));
    type_in(
        &server,
        "ann",
        &["r", "re", "red", "red s", "red shop", "red sho", "Red  Shoes", "red shoes", "zebra"],
    );
    type_in(&server, "bo", &["red shoes", "red", "r", "*", "b", "boots"]);
    type_in(&server, "cy", &["boots"]);
    ["enable_analytics=false", "page=2", "per_page=0"]
        .iter()
        .for_each(|other| _ = server.answer(&format!("q=boots; {other}")));
    let status = server.get("/analytics/status").json(200);
    assert_eq!((&status["popular_prefix_queries"], &status["nohits_prefix_queries"]), (&json!(2), &json!(1)));
    flush(&server);
    assert_eq!(
        (counted(&server, "popular"), counted(&server, "missed")),
        ("boots=2, red shoes=1".into(), "zebra=1".into())
    );

    type_in(&server, "ann", &["boots"]);
    wait_until("a pause to end a query, and a flush to come", || {
        counted(&server, "popular") == "boots=3, red shoes=1"
    });
    type_in(&server, "ann", &["boots"]);
    server.stop();
    server.resume(&["--cores", "2"]);
    assert_eq!(counted(&server, "popular"), "boots=4, red shoes=1", "a stop flushes");
}

#[test]
fn a_destination_keeps_the_commonest_and_a_newcomer_can_rise() {
    let server = shop();
    server.import("missed", "create", &[json!({"id": "own", "q": "kept", "count": 0})]);
    add_rule(
        &server,
        "missed",
        "nohits_queries",
        "search",
        json!({"destination_collection": "missed", "limit": 1}),
    );
    add_rule(
        &server,
        "popular",
        "popular_queries",
        "search",
        json!({"destination_collection": "popular", "expand_query": true, "meta_fields": ["analytics_tag"]}),
    );
    ["1", "2", "3"].iter().for_each(|user| type_in(&server, user, &["old"]));
    for expected in ["kept=0, old=3", "kept=0, old=3", "kept=0, new=3", "kept=0, new=4"] {
        type_in(&server, "4", &["new"]);
        flush(&server);
        assert_eq!(counted(&server, "missed"), expected);
    }
    server.answer("q=red sh; analytics_tag=app");
    flush(&server);
    assert_eq!(
        (counted(&server, "popular").as_str(), &server.export("popular")[0]["analytics_tag"]),
        ("red shoes=1", &json!("app"))
    );
}

#[test]
fn events_feed_counters_that_rank_and_logs_that_last() {
    let mut server = shop();
    add_rule(&server, "clicked", "counter", "click", json!({"counter_field": "clicks"}));
    add_rule(&server, "bought", "counter", "conversion", json!({"counter_field": "clicks", "weight": 5}));
    add_rule(&server, "seen", "log", "click", json!({"limit": 3}));
    let event = |name: &str, data: Value| {
        server.reconnected().post("/analytics/events", json!({"name": name, "data": data}))
    };
    event("bought", json!({"doc_ids": ["a", "gone"]})).json(200);
    event("clicked", json!({"doc_id": "a"})).json(200);
    for query in ["1", "2", "3", "4"] {
        server
            .reconnected()
            .post(
                "/analytics/click",
                json!({"collection": "c", "doc_id": "b", "query": query, "user_id": "ann"}),
            )
            .json(200);
    }
    event("none", json!({"doc_id": "a"})).refused(404, "rule `none`");
    event("clicked", json!({})).refused(400, "`doc_id`");
    server
        .post("/analytics/events", json!({"name": "clicked", "event_type": "visit", "data": {"doc_id": "a"}}))
        .refused(400, "click");
    flush(&server);
    server.in_every_state(|server| {
        assert_eq!(
            server.export("c").iter().map(|each| each["clicks"].clone()).collect::<Value>(),
            json!([6, 4])
        );
        assert_eq!(server.ranked(&ask("sort_by=clicks:desc")), "a b");
        let events = server.get("/analytics/events?user_id=ann&name=seen&n=10").json(200)["events"].clone();
        assert_eq!(
            events.as_array().unwrap().iter().map(|event| event["query"].clone()).collect::<Value>(),
            json!(["4", "3", "2"])
        );
        assert_eq!((&events[0]["doc_id"], &events[0]["event_type"]), (&json!("b"), &json!("click")));
    });
    server.delete("/analytics/rules/seen").json(200);
    add_rule(&server, "seen", "log", "click", json!({}));
    assert_eq!(server.get("/analytics/events?user_id=ann&name=seen&n=10").json(200), json!({"events": []}));
}

#[test]
fn the_report_gives_click_through_rate_and_mean_rank() {
    let mut server = shop();
    let click = |user: &str, rank: u32| {
        server
            .reconnected()
            .post(
                "/analytics/click",
                json!({"collection": "c", "doc_id": "b", "rank": rank, "user_id": user}),
            )
            .json(200);
    };
    click("first", 1);
    server.delete("/analytics/report?collection=c").json(200);
    ["1", "2", "3", "4"].iter().for_each(|user| type_in(&server, user, &["bo", "boots"]));
    type_in(&server, "5", &["zebra"]);
    [("1", 1), ("1", 2), ("2", 6)].into_iter().for_each(|(user, rank)| click(user, rank));
    flush(&server);
    server
        .post("/analytics/click", json!({"collection": "c", "doc_id": "b", "rank": 0}))
        .refused(400, "nonzero");
    server.post("/analytics/click", json!({"collection": "none", "doc_id": "b"})).refused(404, "`none`");
    server.in_every_state(|server| {
        let report = server.get("/analytics/report?collection=c").json(200);
        assert_eq!(["searches", "clicks", "click_through_rate", "mean_click_rank"].map(|key| report[key].as_f64().unwrap()), [5.0, 3.0, 0.4, 3.0]);
        assert_eq!((&report["queries"][0]["q"], &report["queries"][0]["click_through_rate"]), (&json!("boots"), &json!(0.5)));
        let missed = server.get("/analytics/report?collection=c&sort_by=searches_without_hits").json(200);
        assert_eq!(missed["queries"], json!([{"q": "zebra", "searches": 1, "searches_without_hits": 1, "clicks": 0, "click_through_rate": 0.0, "mean_click_rank": null}]));
    });
}

#[test]
fn rules_are_checked_changed_and_may_watch_an_alias() {
    let server = shop();
    server.put("/aliases/live", json!({"collection_name": "c"})).json(200);
    let rule = json!({"name": "r", "type": "popular_queries", "collection": "live", "event_type": "search", "params": {"destination_collection": "popular"}});
    let outcomes = server.post("/analytics/rules", json!([rule, rule])).json(200);
    assert!(outcomes[0]["name"] == "r" && outcomes[1]["error"].as_str().unwrap().contains("already exists"));
    let changed =
        server.put("/analytics/rules/r", json!({"rule_tag": "x", "params": {"limit": 5}})).json(200);
    assert_eq!(changed["params"], json!({"destination_collection": "popular", "limit": 5}));
    assert_eq!(
        (
            server.get("/analytics/rules?rule_tag=x").json(200),
            server.get("/analytics/rules?rule_tag=y").json(200)
        ),
        (json!([changed]), json!([]))
    );
    for (change, cause) in [
        (json!({"params": {"destination_collection": "c"}}), "`count`"),
        (json!({"collection": "none"}), "`none`"),
        (json!({"type": "counter", "event_type": "click"}), "counter_field"),
        (json!({"params": {"source": {"collections": ["c"]}}}), "before v30"),
        (json!({"type": "other"}), "popular_queries"),
    ] {
        server.put("/analytics/rules/r", change).refused(400, cause);
    }
    type_in(&server, "ann", &["boots"]);
    flush(&server);
    assert_eq!(counted(&server, "popular"), "boots=1");
}

#[test]
fn a_count_that_cannot_be_written_is_counted_as_dropped() {
    let server = shop();
    server.patch("/collections/c/documents/a", json!({"clicks": i32::MAX})).json(200);
    add_rule(&server, "clicked", "counter", "click", json!({"counter_field": "clicks"}));
    for _ in 0..2 {
        let event = json!({"name": "clicked", "data": {"doc_ids": ["a", "b", "gone"]}});
        server.post("/analytics/events", event).json(200);
    }
    flush(&server);
    assert_eq!(server.get("/collections/c/documents/b").json(200)["clicks"], 2);
    assert_eq!(server.get("/analytics/status").json(200)["dropped_events"], 2);
}

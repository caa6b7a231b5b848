//! Pinned and hidden hits, and the rules that curate a search.

use serde_json::{Value, json};

use crate::support::{Server, ask};

fn phones() -> Server {
    let fields = json!([{"name": "t", "type": "string"}, {"name": "brand", "type": "string", "facet": true}, {"name": "price", "type": "int32"}]);
    let rows = [
        ("phone", "Acme"),
        ("phone", "Acme"),
        ("phone", "Big Bolt"),
        ("phone", "H&M"),
        ("phone case", "Big Bolt"),
        ("charger", "Acme"),
        ("phono", "Zed"),
    ];
    let documents: Vec<_> = ('a'..)
        .zip(rows)
        .zip(1..)
        .map(|((id, (t, brand)), price)| json!({"id": id, "t": t, "brand": brand, "price": price}))
        .collect();
    Server::holding(fields, &documents)
}

fn curate(server: &Server, id: &str, item: Value) {
    server.put(&format!("/collections/c/overrides/{id}"), item).json(200);
}

#[test]
fn pins_take_their_positions_across_pages() {
    let server = phones();
    server.expect_ranked(&[
        ("q=phone", "d c b a e"),
        ("q=phone; pinned_hits=f:2,a:1", "a f d c b e"),
        ("q=phone; pinned_hits=f:2,a:2,none:1,f:5", "d f a c b e"),
        ("q=phone; pinned_hits=f:50,d:40", "c b a e d f"),
        ("q=phone; pinned_hits=f:1,a:2; hidden_hits=f,d", "c a b e"),
        ("q=phone; pinned_hits=f:1,g:2; filter_by=brand:=Acme", "f g b a"),
        ("q=phone; pinned_hits=f:1,g:2; filter_by=brand:=Acme; filter_curated_hits=true", "f b a"),
        ("q=phono; pinned_hits=g:1", "g"),
        ("q=nothing; pinned_hits=g:3", "g"),
    ]);
    server.search(&ask("pinned_hits=a")).refused(400, "id:position");
    server.search(&ask("pinned_hits=a:0")).refused(400, "from 1");

    for ranking in ["tiered", "bm25"] {
        let pinned = format!("q=phone; ranking={ranking}; pinned_hits=f:1,a:2,g:4,c:90; facet_by=brand");
        let whole = server.answer(&pinned);
        assert_eq!(
            (&whole["found"], &whole["facet_counts"][0]["counts"][0]["count"]),
            (&json!(7), &json!(3))
        );
        assert_eq!((&whole["hits"][0]["curated"], whole["hits"][2].get("curated")), (&json!(true), None));
        for per_page in 1..4 {
            let (mut by_page, mut by_cursor, mut cursor) = (Vec::new(), Vec::new(), json!(""));
            for page in 1..=7usize.div_ceil(per_page) {
                let reply = server.answer(&format!("{pinned}; per_page={per_page}; page={page}"));
                assert_eq!(reply["found"], 7);
                by_page.extend(reply["hits"].as_array().unwrap().clone());
                let reply = server
                    .answer(&format!("{pinned}; per_page={per_page}; cursor={}", cursor.as_str().unwrap()));
                by_cursor.extend(reply["hits"].as_array().unwrap().clone());
                cursor = reply["next_cursor"].clone();
            }
            assert_eq!((json!(by_page), json!(by_cursor)), (whole["hits"].clone(), whole["hits"].clone()));
        }
    }
}

#[test]
fn a_pin_brings_its_group_and_keeps_its_place_in_a_union() {
    let server = phones();
    let reply = server.answer("q=phone; group_by=brand; group_limit=2; pinned_hits=f:1,g:3");
    let ids = |hits: &Value| {
        hits.as_array().unwrap().iter().map(|hit| hit["document"]["id"].as_str().unwrap()).collect::<String>()
    };
    let groups: Vec<_> = reply["grouped_hits"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| format!("{}{}", ids(&group["hits"]), group["found"]))
        .collect();
    assert_eq!(
        (groups.join(" "), &reply["found"], &reply["found_docs"]),
        ("fb3 d1 g1 ce2".to_owned(), &json!(4), &json!(7))
    );

    let searches = json!([{"q": "phone"}, {"q": "charger", "pinned_hits": "a:2,g:3"}]);
    let united =
        server.post("/multi_search?collection=c", json!({"union": true, "searches": searches})).json(200);
    assert_eq!((ids(&united["hits"]).as_str(), &united["found"]), ("dagcbfe", &json!(7)));
}

#[test]
fn rules_fire_by_words_filters_tags_and_time() {
    let mut server = phones();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let pin = |rule: Value, id: &str| json!({"rule": rule, "includes": [{"id": id, "position": 1}]});
    let contains = |query: &str| json!({"query": query, "match": "contains"});
    curate(
        &server,
        "1",
        json!({"rule": {"query": "Phone", "match": "exact"}, "includes": [{"id": "f", "position": 1}], "excludes": [{"id": "d"}], "metadata": {"banner": "sale"}}),
    );
    curate(&server, "2", pin(contains("phone case"), "g"));
    curate(&server, "3", pin(json!({"filter_by": "price:<3"}), "e"));
    curate(&server, "4", pin(json!({"tags": ["summer", "sale"]}), "b"));
    curate(
        &server,
        "5",
        json!({"rule": contains("charger"), "includes": [{"id": "a", "position": 1}], "effective_to_ts": now - 10}),
    );
    curate(
        &server,
        "6",
        json!({"rule": contains("charger"), "includes": [{"id": "b", "position": 1}], "effective_from_ts": now - 10, "stop_processing": false}),
    );
    curate(&server, "7", pin(contains("charger"), "c"));
    curate(&server, "8", pin(contains("charger"), "d"));
    curate(&server, "9", pin(json!({"query": "*", "match": "exact", "tags": ["*"]}), "a"));
    server.in_every_state(|server| {
        server.expect_ranked(&[
            ("q=PHONE!", "f c b a e"),
            ("q=phone; enable_overrides=false", "d c b a e"),
            ("q=phone; pinned_hits=a:1,d:2", "a f c b e"),
            ("q=big phone case", "g e"),
            ("q=case phone", "e"),
            ("q=big phone -case; query_by=t", "d c b a"),
            ("q=phono; filter_by=price:<3; num_typos=0", "e"),
            ("q=phono; curation_tags=winter,sale", "b g"),
            ("q=charger", "b c f"),
            ("per_page=2", "a g"),
        ]);
        assert_eq!(server.answer("q=phone")["metadata"], json!({"banner": "sale"}));
        assert_eq!(server.get("/overrides").json(200)["overrides"][8]["collection"], "c");
    });
}

#[test]
fn rules_rewrite_a_search() {
    let server = phones();
    let items = json!([
        {"id": "a", "rule": {"query": "cheap", "match": "contains"}, "sort_by": "price:asc", "remove_matched_tokens": true},
        {"id": "b", "rule": {"query": "plug", "match": "exact"}, "replace_query": "charger"},
        {"id": "c", "rule": {"query": "premium", "match": "contains"}, "filter_by": "price:>3"},
        {"id": "d", "rule": {"query": "{brand} phone", "match": "exact"}, "filter_by": "brand:={brand}", "remove_matched_tokens": false, "replace_query": "phone"},
        {"id": "e", "rule": {"query": "{brand}", "match": "contains"}, "filter_by": "brand:={brand}"},
    ]);
    let stored = server.put("/curation_sets/shop", json!({"items": items, "description": "d"})).json(200);
    assert_eq!(
        (&stored["items"][2]["remove_matched_tokens"], &stored["items"][2]["stop_processing"]),
        (&json!(true), &json!(true))
    );
    server.expect_ranked(&[("q=plug", "")]);
    server.patch("/collections/c", json!({"curation_sets": ["shop"]})).json(200);
    server.expect_ranked(&[
        ("q=cheap phone", "a b c d e"),
        ("q=plug", "f"),
        ("q=premium phone", "d e"),
        ("q=premium", "g f e d"),
        ("q=big bolt phone", "c e"),
        ("q=h&m phone", "d"),
        ("q=charger acme", "f"),
        ("q=case by big bolt; query_by=t", "e"),
        ("q=x`||price:>0||brand:`y phone; drop_tokens_threshold=0", ""),
    ]);
    let tenant = server.scoped(json!({"filter_by": "brand:=Acme"}));
    assert_eq!(tenant.ranked(&ask("q=phone zed; query_by=t")), "b a", "another tenant's value binds nothing");

    let rule = json!({"query": "a", "match": "exact"});
    for (item, cause) in [
        (json!({"rule": rule}), "needs `includes`"),
        (json!({"rule": {}, "sort_by": "a:asc"}), "A rule needs"),
        (json!({"rule": {"query": "a"}, "sort_by": "a:asc"}), "go together"),
        (json!({"rule": {"query": "a", "match": "like"}, "sort_by": "a:asc"}), "exact"),
        (json!({"rule": rule, "replace_query": "b", "remove_matched_tokens": true}), "only one"),
        (json!({"rule": rule, "includes": [{"id": "a", "position": 0}]}), "from 1"),
        (json!({"rule": rule, "filter_by": "(price:>3"}), "filter_by"),
        (json!({"rule": rule, "sort_by": "((("}), "sort_by"),
        (json!({"rule": rule, "sort_by": "price"}), "field:asc"),
        (json!({"rule": rule, "sort_by": "abs(price:asc"}), "brackets"),
        (json!({"rule": rule, "sort_by": "_eval(price):asc"}), "field:value"),
        (json!({"rule": rule, "sort_by": "a:asc,b:asc,$d(c:asc,d:asc)"}), "limit of 3"),
    ] {
        server.put("/curation_sets/shop/items/z", item).refused(400, cause);
    }
}

#[test]
fn a_rule_meets_only_the_words_that_a_query_asks_for() {
    let server = phones();
    let contains = |query: &str| json!({"query": query, "match": "contains"});
    curate(&server, "1", json!({"rule": contains("cheap"), "filter_by": "price:<3"}));
    curate(&server, "2", json!({"rule": contains("top pick"), "filter_by": "price:>3"}));
    curate(&server, "3", json!({"rule": contains("and"), "filter_by": "price:7"}));
    curate(&server, "4", json!({"rule": {"query": "*", "match": "exact"}, "filter_by": "price:6"}));
    for (syntax, q, ids) in [
        ("plain", "phone -\"very cheap\"", "a b c d e"),
        ("plain", "\"cheap phone\"", "a b"),
        ("plain", "top -case pick phone", "d"),
        ("advanced", "cheap", "a b"),
        ("advanced", "cheap AND phone", "a b"),
        ("advanced", "phone OR cheap^2", "a b"),
        ("advanced", "+(cheap) phone", "a b"),
        ("advanced", "\"cheap\" AND phone", "a b"),
        ("advanced", "top AND pick AND phone", "d e"),
        ("advanced", "phone NOT cheap", "a b c d e"),
        ("advanced", "phone -(very cheap)", "a b c d e"),
        ("advanced", "phone AND case", "e"),
        ("advanced", "t:case", "e"),
        ("advanced", "*", "f"),
    ] {
        for ranking in ["tiered", "bm25"].into_iter().filter(|&ranking| ranking == "bm25" || !q.contains('^'))
        {
            assert_eq!(server.matching(&[("q", q), ("syntax", syntax), ("ranking", ranking)]), ids, "{q}");
        }
    }
}

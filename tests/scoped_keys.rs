//! A scoped key's filter binds every way to a document, and its hidden fields every way to a value.

use serde_json::{Value, json};

use crate::support::{Client, Server, ask, scoped_key};

/// All that belongs to another tenant says `foreign`, and every cost has `77` in it.
fn tenants() -> Server {
    let server = Server::start();
    server.create(json!({"name": "makers", "fields": [{"name": "label", "type": "string", "facet": true}]}));
    server.import("makers", "create", &[json!({"id": "m", "label": "shared", "cost": 77})]);
    server.create(json!({"name": "c", "enable_nested_fields": true, "fields": [
        {"name": "org", "type": "string", "facet": true}, {"name": "t", "type": "string", "facet": true},
        {"name": "cost", "type": "int32", "facet": true}, {"name": "note", "type": "string"},
        {"name": "spec", "type": "object", "facet": true}, {"name": "maker", "type": "string", "reference": "makers.id"},
    ]}));
    let document = |id: &str, org: &str, t: &str, cost: u32| json!({"id": id, "org": org, "t": t, "cost": cost, "note": "lamp at 77", "spec": {"kind": "lamp", "margin": "77%"}, "maker": "m"});
    let documents = [
        document("a", "aB3", "red lamp", 1771),
        document("b", "aB3", "blue lamp", 2772),
        document("foreign1", "Ab3", "foreign lamp", 3773),
        document("foreign2", "aB3 foreign", "foreign lantern", 4774),
    ];
    server.import("c", "create", &documents);
    for (name, target) in [("orders", "makers.id"), ("reviews", "c.id"), ("letters", "makers.id")] {
        let mut fields = vec![
            json!({"name": "to", "type": "string", "reference": target}),
            json!({"name": "text", "type": "string", "facet": true, "sort": true}),
        ];
        fields.extend((name == "orders").then(|| json!({"name": "org", "type": "string"})));
        server.create(json!({"name": name, "fields": fields}));
    }
    server.import(
        "orders",
        "create",
        &[json!({"to": "m", "org": "aB3", "text": "own"}), json!({"to": "m", "org": "x", "text": "foreign"})],
    );
    server.import(
        "reviews",
        "create",
        &[json!({"to": "a", "text": "fine"}), json!({"to": "foreign1", "text": "foreign"})],
    );
    server.import("letters", "create", &[json!({"to": "m", "text": "foreign"})]);
    server
}

/// A reply without its echo of the request, or its time.
fn shown(client: &Client, parameters: &str) -> String {
    let mut reply = client.answer(parameters);
    ["request_params", "search_time_ms"].iter().for_each(|key| reply[key] = Value::Null);
    reply.to_string()
}

#[test]
fn the_published_example_is_what_a_key_is() {
    let (parent, signed) = (
        "shrikeExampleParentKey0123456789",
        "cGdtcHYrK0Nwd1pjczQwaWwwdjIxU0IxV2F5M1ZJUnFyMVljTGNVVW45WT1zaHJpeyJmaWx0ZXJfYnkiOiAib3JnOj03In0=",
    );
    assert_eq!(scoped_key(parent, r#"{"filter_by": "org:=7"}"#), signed);
    let server = Server::holding(
        json!([{"name": "org", "type": "int32"}]),
        &[json!({"id": "a", "org": 7}), json!({"id": "b", "org": 8})],
    );
    for (value, actions) in
        [("shri-1", "documents:search"), (parent, "documents:search"), ("shri-2", "documents:*")]
    {
        server
            .post(
                "/keys",
                json!({"description": "", "actions": [actions], "collections": ["c"], "value": value}),
            )
            .json(201);
    }
    assert_eq!(server.using(signed).ranked(&[]), "a");
    server.using(signed).get("/collections/c/documents/b").refused(401, "documents:get");
    server.using(&scoped_key("shri-2", "{}")).search(&[]).refused(401, "only action");
    server.using(&signed.replace("Oj03In0=", "Oj04In0=")).search(&[]).refused(401, "not valid");
    for json in [r#"{"filter_by": null}"#, r#"{"filter_by": ["org:=7"]}"#, "[]", r#"{"q": {}}"#] {
        server.using(&scoped_key(parent, json)).search(&[]).refused(401, "malformed");
    }
    server
        .using(&scoped_key(parent, r#"{"filter_by": "team:=7"}"#))
        .search(&[("validate_field_names", "false")])
        .refused(400, "key's own filter");
}

#[test]
fn a_keys_filter_is_exact_and_errs_towards_hiding() {
    let server = tenants();
    for (filter, ids) in [
        ("org:=aB3", "a b"),
        ("org:aB3", "a b"),
        ("org:=[Ab3, none]", "foreign1"),
        ("org:=aB*", "a b foreign2"),
        ("org:!=AB3", "foreign2"),
        ("org:!foreign", "a b foreign1"),
        ("!(org:!=aB3)", "a b"),
    ] {
        assert_eq!(server.scoped(json!({"filter_by": filter})).matching(&[]), ids, "{filter}");
    }
    let long = |end: &str| format!("{}{end}", "x".repeat(500));
    let server = Server::with_texts(json!({}), &[&long("a"), &long("A")]);
    assert_eq!(server.scoped(json!({"filter_by": format!("t:={}", long("A"))})).matching(&[]), "b");
}

#[test]
fn nothing_of_another_tenant_comes_by_any_door() {
    let server = tenants();
    let rule = json!({"rule": {"query": "promo", "match": "exact"}, "includes": [{"id": "foreign1", "position": 1}]});
    server.put("/collections/c/overrides/promo", rule).json(200);
    let tenant = server.scoped(json!({"filter_by": "org:=aB3"}));
    tenant.search(&[("filter_by", "cost:=1) || (cost:>1")]).refused(400, "closes nothing");
    for parameters in [
        "filter_by=cost:=1 || cost:>1",
        "pinned_hits=foreign1:1,foreign2:2; facet_by=t",
        "pinned_hits=foreign1:1; group_by=t",
        "q=promo",
        "q=lantorn",
        "facet_by=t,org; facet_query=t:fore",
        "facet_by=t(top_k:true); facet_return_parent=t",
        "group_by=org",
        "include_fields=$makers($c(*))",
        "include_fields=$makers($orders(*))",
        "include_fields=$reviews(*); facet_by=$reviews(text)",
        "filter_by=$makers($orders(org:=x || org:=aB3))",
        "filter_by=$reviews(id:*); explain=true",
        "sort_by=_eval($reviews(id:*)):desc; explain=true",
        "use_cache=true",
    ] {
        assert!(shown(&server, parameters).contains("foreign"), "{parameters} could show it");
        assert!(
            !shown(&tenant, parameters).contains("foreign"),
            "{parameters}: {}",
            shown(&tenant, parameters)
        );
        assert_eq!(tenant.answer(parameters)["out_of"], 2);
    }
    assert_eq!(tenant.found(&ask("filter_by=$makers($orders(text:foreign))")), 0);
    assert_eq!(tenant.answer("aggregations=max(cost)")["aggregations"]["max(cost)"], 2772);
    assert_eq!(tenant.get("/collections/c/facet_counts?facet_by=org").json(200)["found"], 2);
    let related = &tenant
        .answer("filter_by=id:a; include_fields=$reviews(text),$makers(label,$orders(text))")["hits"][0]["document"];
    assert_eq!(
        (&related["reviews"], &related["makers"]),
        (&json!({"text": "fine"}), &json!({"label": "shared", "orders": {"text": "own"}}))
    );
    tenant.search(&ask("include_fields=$makers($letters(*))")).refused(400, "cannot tell");
    let union = json!({"union": true, "searches": [{"collection": "c", "q": "red"}, {"collection": "c", "q": "lamp", "pinned_hits": "foreign1:1"}]});
    let united = tenant.post("/multi_search", union).json(200);
    assert_eq!((&united["found"], &united["out_of"]), (&json!(2), &json!(2)));

    server.delete("/collections/c/documents/b").json(200);
    assert_eq!(tenant.answer("q=*")["out_of"], 1, "the size follows writes");
}

#[test]
fn a_filter_may_join_and_then_binds_the_joined_collection_too() {
    let server = tenants();
    let holder = server.using(&scoped_key(
        &server.make_key(&["documents:search"], &["makers", "orders"]),
        r#"{"filter_by": "$orders(org:=aB3)"}"#,
    ));
    let search = |client: &Client, query: &str| {
        client.get(&format!("/collections/makers/documents/search?q=*&{query}")).json(200)
    };
    assert_eq!(
        search(&holder, "include_fields=$orders(text)")["hits"][0]["document"]["orders"],
        json!({"text": "own"})
    );
    assert_eq!(search(&holder, "filter_by=$orders(org:=x)")["found"], 0);
    let forged = server.using(&scoped_key(
        &server.make_key(&["documents:search"], &["makers"]),
        r#"{"filter_by": "$orders(text:fore*)"}"#,
    ));
    forged.get("/collections/makers/documents/search?q=*").refused(401, "`orders`");
    let narrow = server.scoped(json!({"filter_by": "$orders(org:=aB3)", "collection": "makers"}));
    assert_eq!(search(&narrow, "")["hits"][0]["document"], json!({"id": "m", "label": "shared", "cost": 77}));
    server.delete("/collections/orders/documents?filter_by=text:own").json(200);
    assert_eq!(search(&narrow, "")["out_of"], 0);
}

#[test]
fn a_hidden_field_is_never_returned() {
    let server = tenants();
    let excluding = server.scoped(json!({"exclude_fields": ["cost", "note", "spec.margin"]}));
    let including = server.scoped(json!({"include_fields": "id,t,spec.kind,$makers(label)"}));
    for parameters in [
        "include_fields=cost,note,spec",
        "exclude_fields=t",
        "q=lamp; query_by=t,note; highlight_fields=note; highlight_full_fields=note",
        "q=lamp; query_by=spec; highlight_fields=spec",
        "facet_by=*",
        "facet_by=spec.kind; facet_return_parent=spec.kind",
        "include_fields=id,$makers(*,$c(*))",
    ] {
        assert!(shown(&server, parameters).contains("77"), "{parameters} could show it");
        for holder in [&excluding, &including] {
            assert!(!shown(holder, parameters).contains("77"), "{parameters}: {}", shown(holder, parameters));
        }
    }
    for parameters in [
        "facet_by=cost",
        "facet_by=cost(low:[0,2000])",
        "group_by=cost",
        "aggregations=max(cost)",
        "facet_by=spec.margin",
    ] {
        [&excluding, &including]
            .iter()
            .for_each(|holder| holder.search(&ask(parameters)).refused(400, "key hides"));
    }
    for parameters in [
        "filter_by=cost:>2000",
        "sort_by=cost:asc",
        "sort_by=cost*2:asc",
        "sort_by=_eval(cost:>5):asc",
        "q=cost:[1 TO 2000]; syntax=advanced",
        "include_fields=$makers($c(id, sort_by:cost:asc))",
    ] {
        excluding.search(&ask(parameters)).refused(400, "key hides");
    }
    assert_eq!(
        including.answer("sort_by=cost:asc; per_page=1")["next_cursor"],
        Value::Null,
        "a cursor would hold the value"
    );
    assert_eq!(
        including.answer("filter_by=id:a")["hits"][0]["document"],
        json!({"id": "a", "t": "red lamp", "spec": {"kind": "lamp"}, "makers": {"label": "shared"}})
    );
    assert_eq!(
        including.answer("filter_by=id:a; include_fields=t,cost")["hits"][0]["document"],
        json!({"t": "red lamp"})
    );
    let ordered =
        server.scoped(json!({"exclude_fields": "cost", "sort_by": "cost:asc", "filter_by": "cost:<3000"}));
    assert_eq!(ordered.ranked(&ask("sort_by=cost:desc")), "a b", "the key itself may use it");
}

#[test]
fn only_an_excluded_field_cannot_be_guessed_by_filters() {
    let server = tenants();
    let guess = ask("filter_by=cost:<2000");
    assert_eq!(server.scoped(json!({"include_fields": "id,t"})).ranked(&guess), "a");
    let both = server.scoped(json!({"include_fields": "id,t", "exclude_fields": "cost"}));
    both.search(&guess).refused(400, "key hides");
    assert_eq!(both.answer("filter_by=id:a")["hits"][0]["document"], json!({"id": "a", "t": "red lamp"}));
}

#[test]
fn a_keys_parameters_win() {
    let server = tenants();
    let holder = server.scoped(json!({"limit": 1, "limit_hits": 2, "limit_multi_searches": 2, "hidden_hits": "foreign2", "collection": "c"}));
    assert_eq!(holder.ranked(&ask("per_page=50; hidden_hits=; pinned_hits=foreign2:1")), "foreign1");
    holder.search(&ask("page=3; limit_hits=100")).refused(422, "limit_hits");
    let cursor = server.answer("per_page=2")["next_cursor"].as_str().unwrap().to_owned();
    holder.search(&[("cursor", &cursor)]).refused(400, "limit_hits");
    holder.get("/collections/makers/documents/search?q=*").refused(401, "does not cover");
    let searches = |count| json!({"searches": vec![json!({"q": "*"}); count], "union": true});
    holder.post("/multi_search?limit_multi_searches=9", searches(3)).refused(400, "limit_multi_searches");
    assert_eq!(
        holder.post("/multi_search?per_page=9", searches(2)).json(200)["hits"].as_array().unwrap().len(),
        1
    );
    assert_eq!(holder.post("/multi_search?page=3", searches(2)).json(200)["code"], 422);
}

#[test]
fn a_part_of_a_keys_filter_does_not_make_a_shared_document_its_own() {
    let server = tenants();
    server
        .patch("/collections/c", json!({"fields": [{"name": "label", "type": "string", "optional": true}]}))
        .json(200);
    for filter in
        ["org:=aB3 && label:!=x", "org:=aB3 && id:!=x", "org:=aB3 || id:m", "!(org:!=aB3 || label:=x)"]
    {
        let tenant = server.scoped(json!({"filter_by": filter}));
        for parameters in [
            "include_fields=$makers($letters(*))",
            "filter_by=$makers($letters(text:foreign))",
            "sort_by=$makers($letters(text:asc))",
        ] {
            tenant.search(&ask(parameters)).refused(400, "cannot tell");
        }
        let reply = shown(&tenant, "include_fields=$makers(label,$c(t))");
        assert!(reply.contains("shared") && !reply.contains("foreign"), "{filter}: {reply}");
    }
}

#[test]
fn a_keys_only_collection_binds_its_joins() {
    let server = tenants();
    let holder = server.scoped(json!({"collection": "c"}));
    for parameters in [
        "include_fields=$reviews(*)",
        "filter_by=$reviews(id:*)",
        "sort_by=$reviews(text:asc)",
        "facet_by=$reviews(text)",
    ] {
        holder.search(&ask(parameters)).refused(401, "`reviews`");
    }
}

#[test]
fn a_keys_own_parameters_unlock_none_of_the_callers() {
    let server = tenants();
    let ordered = server.scoped(json!({"exclude_fields": "cost", "sort_by": "_eval(cost:<2000):desc"}));
    assert_eq!(ordered.ranked(&ask("per_page=1")), "a");
    for order in ["cost:asc", "abs(cost-1771):asc", "_eval(cost:>5):asc"] {
        let include = format!("$makers($c(id, sort_by:{order}))");
        ordered.search(&[("include_fields", &include)]).refused(400, "key hides");
    }
    let counting = |facet_by: &str| {
        shown(&server.scoped(json!({"exclude_fields": "cost", "facet_by": facet_by})), "per_page=0")
    };
    assert!(counting("cost").contains("1771") && !counting("*").contains("1771"));
    let titled = server.scoped(json!({"query_by": "t", "include_fields": "id,t"}));
    for q in ["note:7*", "red note:(77)", "-note:77"] {
        titled.search(&[("q", q), ("syntax", "advanced")]).refused(400, "key hides");
    }
    assert_eq!(titled.ranked(&ask("q=t:red; syntax=advanced")), "a");
    for lists in [json!({"exclude_fields": "spec.margin"}), json!({"include_fields": "spec.kind"})] {
        server
            .scoped(lists)
            .search(&ask("facet_by=spec.kind(sort_by:spec.margin:asc)"))
            .refused(400, "key hides");
    }
}

#[test]
fn a_keys_lists_of_fields_hold_through_joins() {
    let server = tenants();
    let document = |lists: Value, parameters: &str| {
        server.scoped(lists).answer(&format!("filter_by=id:a; {parameters}"))["hits"][0]["document"].clone()
    };
    for excluded in ["$makers(cost),$makers(label)", "$c($makers(cost)),$makers(label)"] {
        assert_eq!(
            document(json!({"exclude_fields": excluded}), "include_fields=id,$makers(*); exclude_fields=t"),
            json!({"id": "a", "makers": {"id": "m"}})
        );
    }
    let only_joined = json!({"include_fields": "$makers(label)"});
    assert_eq!(document(only_joined.clone(), "q=*"), json!({"makers": {"label": "shared"}}));
    assert_eq!(document(only_joined, "include_fields=t,$reviews(*)"), json!({"reviews": {}}));
    assert_eq!(
        document(json!({"include_fields": "id,$makers(strategy:nest)"}), "include_fields=id,$makers(*)"),
        json!({"id": "a", "makers": {}})
    );
    server.patch("/collections/c/documents/a", json!({"og:cost": 77})).json(200);
    assert_eq!(
        document(json!({"exclude_fields": "og:cost"}), "include_fields=id,og:cost; exclude_fields=t"),
        json!({"id": "a"})
    );

    let unlinked = server.scoped(json!({"exclude_fields": "maker,to"}));
    for parameters in [
        "include_fields=$makers(id)",
        "filter_by=$makers(id:m)",
        "facet_by=$makers(label)",
        "include_fields=$reviews(id)",
    ] {
        unlinked.search(&ask(parameters)).refused(400, "key hides");
    }
    let labelled = json!({"exclude_fields": "maker", "include_fields": "id,$makers(label)"});
    assert_eq!(
        document(labelled, "include_fields=id,$makers(*)"),
        json!({"id": "a", "makers": {"label": "shared"}})
    );
}

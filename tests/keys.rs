//! Keys: what each route asks of one, their collections, their end, and their rate limits.

use serde_json::{Value, json};
use shrike::api::{ROUTES, Route};

use crate::support::{KEY, Raw, Server, scoped_key, wait_until};

fn path_of(route: &Route) -> String {
    let filled = route.path.split('/').map(|part| if part.starts_with('{') { "c" } else { part });
    filled.collect::<Vec<_>>().join("/")
}

#[test]
fn every_route_refuses_no_key_a_wrong_key_and_a_key_without_its_action() {
    let server = Server::with_texts(json!({}), &["one"]);
    let actions: Vec<_> = ROUTES.iter().filter_map(|route| route.action).collect();
    let open: Vec<_> = ROUTES.iter().filter(|route| route.action.is_none()).map(|route| route.path).collect();
    assert_eq!(open, ["/health", "/health", "/ready", "/ready", "/console", "/console/{file}"]);
    let elsewhere = server.using(&server.make_key(&["*"], &["other"]));
    for (route, action) in ROUTES.iter().filter_map(|route| Some((route, route.action?))) {
        let path = path_of(route);
        let bare = format!("{} {path} HTTP/1.1\r\nContent-Length: 0\r\n\r\n", route.method);
        Raw::connect(server.address).write(bare).reply().refused(401, "key is needed");
        server.using("wrong").send(route.method, &path, "{}").refused(401, "not valid");

        // A resource stands for those under it, so its actions are not "other" ones.
        let (resource, verb) = action.split_once(':').unwrap();
        let is_other = |other: &&str| {
            other.strip_suffix(verb).is_none_or(|own| !resource.starts_with(own.trim_end_matches(':')))
        };
        let others: Vec<_> = actions.iter().copied().filter(is_other).collect();
        server.using(&server.make_key(&others, &["*"])).send(route.method, &path, "{}").refused(401, action);
        if route.path.contains("{collection}") {
            elsewhere.send(route.method, &path, "{}").refused(401, "does not cover");
        }
        let status = server.using(&server.make_key(&[action], &["*"])).send(route.method, &path, "{}").status;
        assert!(status != 401 && status < 500, "{} {path} gave {status}", route.method);
    }
}

#[test]
fn keys_are_made_listed_kept_and_deleted() {
    let mut server = Server::with_texts(json!({}), &["one"]);
    let asked = json!({"description": "d", "actions": ["documents:*"], "collections": ["c"], "value": "plain-secret-value"});
    let made = server.post("/keys", asked.clone()).json(201);
    let mut expected = json!({"description": "d", "actions": ["documents:*"], "collections": ["c"], "id": 0, "expires_at": 64723363199u64, "autodelete": false});
    expected["value"] = "plain-secret-value".into();
    assert_eq!(made, expected);
    server.post("/keys", asked.clone()).refused(409, "already exists");
    for (key, value, status, cause) in [
        ("value", json!(KEY), 409, "already exists"),
        ("value", json!("a\nb"), 400, "visible ASCII"),
        ("actions", json!([]), 400, "`actions`"),
        ("actions", json!(["search"]), 400, "not an action"),
        ("collections", json!(["*_shop"]), 400, "regular expressions"),
        ("collections", json!(["a)|(b"]), 400, "regular expressions"),
        ("expires_at", json!("soon"), 400, "Bad JSON"),
        ("max_requests_per_minute", json!(0), 400, "nonzero"),
    ] {
        let mut wrong = asked.clone();
        wrong[key] = value;
        server.post("/keys", wrong).refused(status, cause);
    }
    expected.as_object_mut().unwrap().remove("value");
    expected["value_prefix"] = "plai".into();
    server.in_every_state(|server| {
        assert_eq!(server.get("/keys").json(200), json!({"keys": [expected]}));
        assert_eq!(server.get("/keys/0").json(200), expected);
        assert_eq!(server.using("plain-secret-value").found(&[]), 1);
        assert!(!server.log().contains("secret-value"));
    });
    let stored = ["log", "sst"]
        .into_iter()
        .flat_map(|kind| server.files(kind))
        .flat_map(|file| std::fs::read(file).unwrap());
    assert!(
        !String::from_utf8_lossy(&stored.collect::<Vec<_>>()).contains("secret-value"),
        "only its digest is stored"
    );

    assert_eq!(server.delete("/keys/0").json(200), json!({"id": 0}));
    server.delete("/keys/0").refused(404, "key");
    server.kill();
    server.resume(&["--cores", "1"]);
    server.using("plain-secret-value").search(&[]).refused(401, "not valid");
    assert_eq!(server.post("/keys", asked).json(201)["id"], 1, "no id is used twice");
}

#[test]
fn a_misspelt_action_is_refused_and_all_of_typesenses_are_taken() {
    let server = Server::start();
    for action in
        ["document:search", "documents:serach", "Documents:get", "keys:search", "analytics/:*", "*:*", ":get"]
    {
        let key = json!({"description": "", "actions": ["documents:get", action], "collections": ["*"]});
        server.post("/keys", key).refused(400, &format!("`{action}` is not an action"));
    }
    assert_eq!(server.get("/keys").json(200), json!({"keys": []}));
    let known = "* documents:* analytics:* analytics:create operations:* aliases:create synonym_sets:create \
        operations/snapshot:create operations/schema_changes:get conversations/models:* nl_search_models:list \
        limits:get stemming/dictionaries/import:create";
    server.make_key(&Vec::from_iter(known.split(' ')), &["*"]);
}

#[test]
fn a_deleted_key_and_its_scoped_keys_are_dead_on_every_core_before_the_reply() {
    let server = Server::start_with(&["--cores", "4"]);
    server.create(json!({"name": "c", "fields": [{"name": "id", "type": "string"}]}));
    for id in 0..5 {
        let parent = server.make_key(&["documents:search"], &["c"]);
        let keys = [scoped_key(&parent, "{}"), parent];
        let holders: Vec<_> = keys.iter().cycle().take(24).map(|key| server.using(key)).collect();
        let status = |holder: &crate::support::Client| holder.search(&[("use_cache", "true")]).status;
        assert!(holders.iter().all(|holder| status(holder) == 200));
        server.delete(&format!("/keys/{id}")).json(200);
        assert!(holders.iter().all(|holder| status(holder) == 401));
    }
}

#[test]
fn keys_expire() {
    let server = Server::with_texts(json!({}), &["one"]);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let make = |value: &str, expires_at: u64, autodelete: bool| {
        let key = json!({"description": "", "actions": ["documents:search"], "collections": ["*"], "value": value, "expires_at": expires_at, "autodelete": autodelete});
        server.post("/keys", key).json(201);
    };
    make("brief", now + 2, true);
    make("past", now - 1, false);
    make("lasting", now + 1000, true);
    let brief = server.using("brief");
    brief.search(&[]).json(200);
    server.using("past").search(&[]).refused(401, "expired");
    server
        .using(&scoped_key("past", &json!({"expires_at": now + 1000}).to_string()))
        .search(&[])
        .refused(401, "expired");
    server
        .using(&scoped_key("lasting", &json!({"expires_at": now - 1}).to_string()))
        .search(&[])
        .refused(401, "expired");
    server
        .using(&scoped_key("lasting", r#"{"expires_at": "never"}"#))
        .search(&[])
        .refused(401, "`expires_at`");
    wait_until("a key in use to expire", || brief.search(&[]).status == 401);
    wait_until("it to be deleted", || server.get("/keys/0").status == 404);
    assert_eq!(server.get("/keys").json(200)["keys"].as_array().unwrap().len(), 2);
}

#[test]
fn a_key_reaches_no_collection_but_its_own() {
    let server = Server::start();
    let reference = json!([{"name": "shop", "type": "string", "reference": "shop.id"}]);
    let plain = json!([{"name": "id", "type": "string"}]);
    for (name, fields) in
        [("shop", &plain), ("shop_private", &reference), ("log_1", &plain), ("my_log_1", &plain)]
    {
        server.create(json!({"name": name, "fields": fields}));
    }
    server.put("/aliases/window", json!({"collection_name": "shop"})).json(200);
    server.put("/collections/shop_private/synonyms/s", json!({"synonyms": ["a", "b"]})).json(200);
    server.post("/collections/shop_private/stopwords", json!({"words": ["a"]})).json(200);
    let admin = server.make_key(&["*"], &["*"]);
    let limited = server.using(&server.make_key(&["*"], &["shop", "log_.*"]));
    for (name, status) in [
        ("shop", 200),
        ("log_1", 200),
        ("shop_private", 401),
        ("my_log_1", 401),
        ("window", 401),
        ("none", 401),
    ] {
        assert_eq!(
            limited.get(&format!("/collections/{name}/documents/search?q=*")).status,
            status,
            "{name}"
        );
    }
    for path in ["/collections", "/stats", "/aliases", "/synonyms", "/synonym_sets", "/stopwords"] {
        let (all, own) = (server.get(path).text(200), limited.get(path).text(200));
        assert!(["private", "window"].iter().any(|name| all.contains(name)), "{all}");
        assert!(["private", "window"].iter().all(|name| !own.contains(name)), "{own}");
    }
    assert!(!limited.get("/keys").text(200).contains(&admin[..4]));
    limited.delete("/keys/0").refused(404, "key");

    let to_private = json!([{"name": "r", "type": "string", "reference": "shop_private.id"}]);
    let key = |pattern: &str| json!({"description": "", "actions": ["*"], "collections": [pattern]});
    let rule = json!({"name": "r", "type": "log", "collection": "shop_private", "event_type": "click"});
    for (method, path, body) in [
        ("POST", "/collections", json!({"name": "new", "fields": [{"name": "id", "type": "string"}]})),
        ("POST", "/collections", json!({"name": "log_2", "fields": to_private})),
        ("PATCH", "/collections/log_1", json!({"fields": to_private})),
        ("POST", "/collections?src_name=shop_private", json!({"name": "log_2"})),
        ("PUT", "/aliases/log_all", json!({"collection_name": "shop_private"})),
        (
            "POST",
            "/multi_search",
            json!({"searches": [{"collection": "shop", "q": "*"}, {"collection": "shop_private", "q": "*"}]}),
        ),
        ("GET", "/collections/shop/documents/search?q=*&filter_by=$shop_private(id:*)", Value::Null),
        ("GET", "/collections/shop/documents/export?include_fields=$shop_private(*)", Value::Null),
        ("DELETE", "/collections/shop/documents?filter_by=$shop_private(id:*)", Value::Null),
        ("GET", "/synonym_sets/shop_private_synonyms_index", Value::Null),
        ("POST", "/keys", key("*")),
        ("POST", "/keys", key("log_.*|.*")),
        ("POST", "/analytics/rules", rule),
        ("POST", "/analytics/click", json!({"collection": "shop_private", "doc_id": "a"})),
        ("GET", "/analytics/report?collection=shop_private", Value::Null),
    ] {
        limited
            .send(method, path, if body.is_null() { String::new() } else { body.to_string() })
            .refused(401, "does not cover");
    }
    limited.post("/keys", key("log_7")).json(201);
    let own_key =
        json!({"searches": [{"collection": "shop_private", "q": "*", "x-typesense-api-key": admin}]});
    assert_eq!(limited.post("/multi_search", own_key).json(200)["results"][0]["found"], 0);
}

#[test]
fn rate_limits_are_exact_across_cores() {
    let server = Server::start_with(&["--cores", "3", "--trusted-proxies", "127.0.0.1"]);
    server.create(json!({"name": "c", "fields": [{"name": "id", "type": "string"}]}));
    let key = json!({"description": "", "actions": ["documents:search"], "collections": ["*"], "value": "limited",
        "max_requests_per_minute": 7, "max_requests_per_minute_per_address": 2});
    server.post("/keys", key).json(201);
    let from = |address: &str, key: &str| {
        let head = format!("X-TYPESENSE-API-KEY: {key}\r\nX-Forwarded-For: {address}");
        Raw::connect(server.address)
            .write(format!("GET /collections/c/documents/search?q=* HTTP/1.1\r\n{head}\r\n\r\n"))
            .reply()
    };
    let served = |address: &str, key: &str| (0..5).filter(|_| from(address, key).status == 200).count();
    assert_eq!(served("192.0.2.1", "limited"), 2);
    let refused = from("192.0.2.1", "limited");
    assert!((20..=30).contains(&refused.headers["retry-after"].parse::<u32>().unwrap()));
    refused.refused(429, "2 requests a minute from one address");
    assert_eq!(
        served("2001:db8::1", "limited") + served("2001:db8::2", "limited"),
        2,
        "a /64 is one address"
    );
    let tenant = scoped_key("limited", r#"{"max_requests_per_minute": 1}"#);
    assert_eq!(served("192.0.2.2", &tenant), 1);
    assert_eq!(served("192.0.2.3", &scoped_key("limited", "{}")), 2);
    from("192.0.2.4", "limited").refused(429, "7 requests a minute with this key");
    assert_eq!(served("192.0.2.1", KEY), 5);

    let key = json!({"description": "", "actions": ["*"], "collections": ["*"], "value": "four", "max_requests_per_minute": 4});
    server.post("/keys", key).json(201);
    let three = json!({"searches": vec![json!({"collection": "c", "q": "*"}); 3]});
    server.using("four").post("/multi_search", three.clone()).json(200);
    server.using("four").post("/multi_search", three).refused(429, "4 requests");
}

/// `c`, and `other`, which refers to it.
fn two_collections() -> Server {
    let server = Server::with_texts(json!({}), &["one", "two"]);
    server.create(json!({"name": "other", "fields": [
        {"name": "to", "type": "string", "reference": "c.id"}, {"name": "n", "type": "int32"},
    ]}));
    server.import("other", "create", &[json!({"to": "a", "n": 1})]);
    server
}

#[test]
fn a_rule_joins_only_what_its_writer_covers() {
    let server = two_collections();
    let limited = server.using(&server.make_key(&["*"], &["c"]));
    limited.put("/curation_sets/s", json!({"items": []})).json(200);
    for (action, text) in [
        ("filter_by", "$other(n:1)"),
        ("filter_by", "t:one || !$c($ other (n:1))"),
        ("sort_by", "$other(n:desc)"),
        ("sort_by", "_eval($other(n:1)):desc"),
        ("sort_by", "_seq_id:asc, $c(_eval([(t:one):2, ($other(n:1)):1]):desc)"),
    ] {
        let item = json!({"id": "r", "rule": {"query": "r", "match": "exact"}, action: text});
        limited.put("/collections/c/overrides/r", item.clone()).refused(401, "`other`");
        limited.put("/curation_sets/s/items/r", item.clone()).refused(401, "`other`");
        limited.put("/curation_sets/s", json!({"items": [item]})).refused(401, "`other`");
    }
    let joining = json!({"rule": {"query": "r", "match": "exact"}, "filter_by": "$other(n:1)"});
    server.put("/collections/c/overrides/r", joining).json(200);
    assert_eq!(limited.ranked(&[("q", "r")]), "a", "the owner's rule acts for any key");

    let smuggled = "x||$other(n:1)||t:=y";
    limited.post("/collections/c/documents", json!({"id": "z", "t": smuggled})).json(201);
    let open = json!({"rule": {"query": "{t}", "match": "exact"}, "filter_by": "t:=x{t}"});
    limited.put("/collections/c/overrides/s", open).json(200);
    assert_eq!(limited.ranked(&[("q", smuggled)]), "z", "a placeholder's text adds no join");
}

#[test]
fn a_collections_own_sets_are_lent_only_by_a_key_that_covers_it() {
    let server = two_collections();
    server.put("/collections/other/synonyms/s", json!({"synonyms": ["one", "secret"]})).json(200);
    server.put("/collections/other/overrides/r", json!({"rule": {"tags": ["*"]}, "metadata": {}})).json(200);
    let limited = server.using(&server.make_key(&["*"], &["c", "new"]));
    let borrowing = [("q", "secret"), ("synonym_sets", "other_synonyms_index")];
    limited.search(&borrowing).refused(401, "`other`");
    for (member, set) in
        [("synonym_sets", "other_synonyms_index"), ("curation_sets", "other_curations_index")]
    {
        limited
            .post(
                "/collections",
                json!({"name": "new", "fields": [{"name": "id", "type": "string"}], member: [set]}),
            )
            .refused(401, "`other`");
        limited.patch("/collections/c", json!({member: [set]})).refused(401, "`other`");
        server.patch("/collections/c", json!({member: [set]})).json(200);
        limited.patch("/collections/c", json!({member: [set]})).json(200);
    }
    assert_eq!(limited.ranked(&borrowing), "a");
}

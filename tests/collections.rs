//! Creating, describing and dropping collections.

use serde_json::{Value, json};

use crate::support::Server;

#[test]
fn a_collection_is_described_listed_and_dropped() {
    let mut server = Server::start();
    let created = server.create(json!({
        "name": "my shop/1",
        "fields": [{"name": "id", "type": "string"}, {"name": "price", "type": "float", "facet": true}],
        "default_sorting_field": "price",
        "metadata": {"owner": ["a"]},
    }));
    let price = json!({
        "name": "price", "type": "float", "facet": true, "optional": false, "index": true, "sort": true,
        "infix": false, "locale": "", "stem": false, "stem_dictionary": "", "store": true,
    });
    assert_eq!(created["fields"], json!([price]));
    assert_eq!((&created["num_documents"], &created["metadata"]), (&json!(0), &json!({"owner": ["a"]})));
    server
        .post("/collections", json!({"name": "my shop/1", "fields": [{"name": "id", "type": "string"}]}))
        .refused(409, "already exists");
    server.create(json!({"name": "second", "fields": [{"name": "id", "type": "string"}]}));

    server.kill();
    server.resume(&[]);
    assert_eq!(server.get("/collections/my%20shop%2F1").json(200), created);
    let names = |query: &str| -> Vec<Value> {
        server
            .get(&format!("/collections{query}"))
            .json(200)
            .as_array()
            .unwrap()
            .iter()
            .map(|c| c["name"].clone())
            .collect()
    };
    assert_eq!(names(""), ["second", "my shop/1"]);
    assert_eq!(names("?offset=1&limit=1"), ["my shop/1"]);
    assert!(server.get("/collections?exclude_fields=fields").json(200)[0].get("fields").is_none());

    server.post("/collections/second/documents", json!({})).json(201);
    assert_eq!(server.delete("/collections/second").json(200)["num_documents"], 1);
    server.get("/collections/second").refused(404, "`second`");
    server.delete("/collections/second").refused(404, "`second`");
}

#[test]
fn every_core_knows_a_collection_once_it_is_acknowledged() {
    let server = Server::start_with(&["--cores", "4"]);
    for round in 0..20 {
        server.reconnected().create(json!({"name": "c", "fields": [{"name": "id", "type": "string"}]}));
        server.reconnected().post("/collections/c/documents", json!({"round": round})).json(201);
        assert_eq!(server.reconnected().found(&[]), 1);
        server.reconnected().delete("/collections/c").json(200);
        server.reconnected().search(&[]).refused(404, "`c`");
    }
}

#[test]
fn of_many_who_create_one_name_one_succeeds() {
    let server = Server::start();
    let mut statuses: Vec<u16> = std::thread::scope(|scope| {
        let create = || {
            server
                .reconnected()
                .post("/collections", json!({"name": "c", "fields": [{"name": "id", "type": "string"}]}))
                .status
        };
        let racers: Vec<_> = (0..8).map(|_| scope.spawn(create)).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [201, 409, 409, 409, 409, 409, 409, 409]);
}

#[test]
fn a_bad_schema_is_refused_with_its_cause() {
    let server = Server::start();
    let with = |field: Value| json!({"name": "c", "fields": [field]});
    let text = json!({"name": "t", "type": "string"});
    let cases = [
        (json!({"fields": [text]}), "`name`"),
        (json!({"name": "c"}), "`fields`"),
        (json!({"name": "c", "fields": []}), "`fields` is empty"),
        (with(json!({"name": "t", "type": "auto", "sort": true})), "no fixed type"),
        (with(json!({"name": "t", "type": "string*", "sort": true})), "no fixed type"),
        (json!({"name": "", "fields": [text]}), "name must have"),
        (json!({"name": "c", "fields": [text, text]}), "`t` is declared twice"),
        (with(json!({"name": "t"})), "`type`"),
        (with(json!({"name": "t", "type": "text"})), "unknown type `text`"),
        (with(json!({"name": "t", "type": "string", "facet": true, "index": false})), "`index: false`"),
        (with(json!({"name": "t", "type": "int32[]", "sort": true})), "array"),
        (
            with(json!({"name": "t", "type": "float[]", "num_dim": 3})),
            "`num_dim` on field `t` is not supported",
        ),
        (json!({"name": "c", "fields": [text], "default_sorting_field": "t"}), "`sort: true`"),
        (json!({"name": "c", "fields": [text], "default_sorting_field": "n"}), "not among"),
        (json!({"name": "c", "fields": [text], "token_separators": [""]}), "single characters"),
    ];
    for (schema, cause) in cases {
        server.post("/collections", schema).refused(400, cause);
    }
    server.send("POST", "/collections", "{\"name\":").refused(400, "Bad JSON");
    server.send("POST", "/collections", "[".repeat(5000)).refused(400, "Bad JSON");
    assert_eq!(server.get("/collections").json(200), json!([]));
}

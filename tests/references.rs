//! References when documents are written and deleted.

use serde_json::{Value, json};

use crate::support::Server;

fn create(server: &Server, name: &str, field: Value, documents: &[Value]) {
    server.create(json!({"name": name, "fields": [field]}));
    server.import(name, "create", documents);
}

fn ids(server: &Server, collection: &str) -> String {
    Vec::from_iter(server.export(collection).iter().map(|document| document["id"].as_str().unwrap()))
        .join(" ")
}

fn successes(results: &[Value]) -> Vec<bool> {
    results.iter().map(|result| result["success"] == true).collect()
}

#[test]
fn a_target_must_exist_unless_the_reference_is_async() {
    let server = Server::start();
    let long = "k".repeat(100);
    create(
        &server,
        "late",
        json!({"name": "r", "type": "string", "reference": "t.id", "async_reference": true}),
        &[json!({"r": "x"})],
    );
    create(&server, "c", json!({"name": "r", "type": "string[]", "reference": "t.key"}), &[]);
    server.post("/collections/c/documents", json!({"r": ["a"]})).refused(400, "no such collection");
    create(
        &server,
        "t",
        json!({"name": "key", "type": "string"}),
        &[json!({"key": "a"}), json!({"key": long})],
    );
    let lines = [
        json!({"id": "1", "r": ["a", long]}),
        json!({"r": ["a", "A"]}),
        json!({"r": 1}),
        json!({"r": [format!("{long}k")]}),
        json!({"id": "2", "r": []}),
    ];
    let results = server.import_results("c", "create", &lines);
    assert_eq!(
        (successes(&results), ids(&server, "c")),
        (vec![true, false, false, false, true], "1 2".into())
    );
    assert!(results[1]["error"].as_str().unwrap().contains("`A`"));
    for patch in [json!({"r": ["b"]}), json!({"$operations": {"add": {"r": "b"}}})] {
        server.patch("/collections/c/documents/1", patch.clone()).refused(400, "`t.key`");
        server.patch("/collections/c/documents?filter_by=id:2", patch).refused(400, "`t.key`");
    }
    let strict = json!({"fields": [{"name": "r", "drop": true}, {"name": "r", "type": "string", "reference": "t.key"}]});
    server.patch("/collections/late", strict.clone()).refused(400, "`x`");
    server.post("/collections/t/documents", json!({"key": "x"})).json(201);
    server.patch("/collections/late", strict).json(200);
}

#[test]
fn a_line_may_refer_to_an_earlier_one_of_its_own_import() {
    let server = Server::start();
    let chain = Vec::from_iter((0..20_000).map(|n: u32| json!({"id": format!("{n}"), "boss": n / 2})));
    create(&server, "c", json!({"name": "boss", "type": "int64", "reference": "c.id"}), &chain);
    let lines =
        [json!({"id": "-1", "boss": -2}), json!({"id": "-2", "boss": -1}), json!({"id": "-3", "boss": 0})];
    assert_eq!(successes(&server.import_results("c", "create", &lines)), [false, false, true]);
    server.delete("/collections/c/documents/1").json(200);
    assert_eq!(ids(&server, "c"), "0 -3");
}

#[test]
fn a_delete_takes_the_documents_that_require_its_target() {
    let server = Server::start();
    let targets = [json!({"id": "a", "n": 1}), json!({"id": "b", "n": 2}), json!({"id": "twin", "n": 1})];
    create(&server, "t", json!({"name": "n", "type": "int32"}), &targets);
    let pair = [json!({"id": "1", "r": "a"}), json!({"id": "2", "r": "b"})];
    create(&server, "child", json!({"name": "r", "type": "string", "reference": "t.id"}), &pair);
    create(
        &server,
        "optional",
        json!({"name": "r", "type": "string", "reference": "t.id", "optional": true}),
        &pair,
    );
    create(
        &server,
        "kept",
        json!({"name": "r", "type": "string", "reference": "t.id", "cascade_delete": false}),
        &pair,
    );
    let numbered = [json!({"id": "1", "r": 1}), json!({"id": "2", "r": 2})];
    create(&server, "grandchild", json!({"name": "r", "type": "int32", "reference": "child.id"}), &numbered);
    create(&server, "by_value", json!({"name": "r", "type": "int32", "reference": "t.n"}), &numbered);
    let lists = [json!({"id": "1", "r": ["a"]}), json!({"id": "2", "r": ["a", "b"]})];
    create(&server, "list", json!({"name": "r", "type": "string[]", "reference": "t.id"}), &lists);
    let remaining =
        || ["child", "optional", "kept", "grandchild", "by_value", "list"].map(|name| ids(&server, name));

    server.delete("/collections/t/documents/a").json(200);
    assert_eq!(remaining(), ["2", "1 2", "1 2", "2", "1 2", "2"]);
    assert_eq!(server.delete("/collections/t/documents?filter_by=n:2").json(200)["num_deleted"], 1);
    assert_eq!(remaining(), ["", "1 2", "1 2", "", "1", ""]);
}

//! Aliases and presets: names that stand for a collection, and for parameters.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::{Server, ask};

#[test]
fn an_alias_works_wherever_a_name_does() {
    let mut server = Server::start();
    let alias = json!({"name": "c", "collection_name": "v1"});
    assert_eq!(server.put("/aliases/c", json!({"collection_name": "v1"})).json(200), alias);
    server.search(&[]).refused(404, "`c`");
    server.create(json!({"name": "v1", "fields": [{"name": "t", "type": "string"}]}));
    server.put("/aliases/v1", json!({"collection_name": "v2"})).refused(409, "never be used");
    server.import("c", "create", &[json!({"id": "a", "t": "one"}), json!({"id": "b", "t": "two"})]);
    server
        .create(json!({"name": "notes", "fields": [{"name": "on", "type": "string", "reference": "c.id"}]}));
    server.import("notes", "create", &[json!({"on": "a"}), json!({"on": "b"})]);
    server.delete("/collections/v1/documents/b").json(200);
    server.in_every_state(|server| {
        assert_eq!(server.answer("filter_by=$notes(id:*)")["request_params"]["collection_name"], "v1");
        assert_eq!(server.get("/collections/notes/documents/search?q=*&filter_by=$c(t:one)").json(200)["hits"][0]["document"]["c"]["t"], "one");
        assert_eq!(server.export("notes").len(), 1, "a delete cascades through it");
        assert_eq!(server.get("/aliases").json(200), json!({"aliases": [alias]}));
    });
    assert_eq!(server.delete("/aliases/c").json(200), alias);
    server.get("/aliases/c").refused(404, "alias `c`");
    server.search(&[]).refused(404, "`c`");
}

#[test]
fn a_swap_is_atomic_and_on_every_core_before_its_reply() {
    let server = Server::start_with(&["--cores", "3"]);
    for name in ["v0", "v1"] {
        server.create(json!({"name": name, "fields": [{"name": "id", "type": "string"}]}));
        server.import(name, "create", &[json!({"id": name})]);
    }
    server.put("/aliases/c", json!({"collection_name": "v0"})).json(200);
    let (is_done, readers) = (AtomicBool::new(false), Vec::from_iter((0..6).map(|_| server.reconnected())));
    std::thread::scope(|threads| {
        let steady = server.reconnected();
        let is_done = &is_done;
        threads.spawn(move || {
            while !is_done.load(Ordering::Relaxed) {
                assert_eq!(steady.found(&[]), 1);
            }
        });
        let seen = ["v1", "v0"].into_iter().cycle().take(30).flat_map(|name| {
            server.put("/aliases/c", json!({"collection_name": name}));
            readers.iter().map(move |reader| reader.ranked(&ask("use_cache=true")) == name)
        });
        let is_current = seen.collect::<Vec<_>>();
        is_done.store(true, Ordering::Relaxed);
        assert_eq!(is_current, [true; 180]);
    });
}

#[test]
fn a_preset_gives_defaults_or_a_whole_multi_search() {
    let mut server = Server::with_texts(json!({}), &["red", "red wine", "red rose", "blue"]);
    let value = json!({"q": "red", "query_by": ["t"], "per_page": 1, "filter_by": "id:!=a"});
    assert_eq!(
        server.put("/presets/reds", json!({"value": value})).json(200),
        json!({"name": "reds", "value": value})
    );
    let both = json!({"searches": [{"collection": "c", "preset": "reds"}, {"collection": "c", "q": "blue"}]});
    server.put("/presets/both", json!({"value": both})).json(200);
    server.put("/presets/bad", json!({"value": {"q": {"a": 1}}})).refused(400, "`q`");
    server.put("/presets/bad", json!({"value": {"searches": [1]}})).refused(400, "`searches`");
    server.in_every_state(|server| {
        assert_eq!(server.get("/collections/c/documents/search?preset=reds").json(200)["found"], 2);
        server.expect_ranked(&[
            ("q=red; preset=reds", "c"),
            ("q=red; preset=reds; limit=5; filter_by=id:!=c", "b"),
            ("q=blue; preset=unknown", "d"),
        ]);
        let results = server.send("POST", "/multi_search?preset=both", "").json(200);
        assert_eq!(
            (&results["results"][0]["found"], &results["results"][1]["found"]),
            (&json!(2), &json!(1))
        );
        assert_eq!(server.get("/presets").json(200)["presets"].as_array().unwrap().len(), 2);
    });
    server
        .using(&server.make_key(&["documents:search"], &["other"]))
        .send("POST", "/multi_search?preset=both", "")
        .refused(401, "`c`");
    assert_eq!(server.delete("/presets/reds").json(200)["value"], value);
    server.get("/presets/reds").refused(404, "preset");
}

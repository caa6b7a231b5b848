//! Changing and cloning a collection while it serves.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Client, Reply, Server, wait_until};

const DOCUMENTS: &str = "/collections/c/documents";

fn alter(client: &Client, fields: Value) -> Reply {
    client.patch("/collections/c", json!({"fields": fields}))
}

fn retyping(kind: &str) -> Value {
    json!([{"name": "code", "drop": true}, {"name": "code", "type": kind}])
}

fn coded(count: usize) -> Server {
    let document = |n| json!({"id": format!("{n}"), "code": format!("{}", n % 10), "text": format!("w{n} of many words")});
    let fields = json!([{"name": "code", "type": "string"}, {"name": "text", "type": "string"}]);
    Server::holding(fields, &Vec::from_iter((0..count).map(document)))
}

fn is_changing(client: &Client) -> bool {
    client.get("/operations/schema_changes").json(200) != json!([])
}

#[test]
fn fields_are_added_dropped_and_retyped() {
    let documents = [
        json!({"id": "1", "code": "07", "note": "plum", "n_a": 1}),
        json!({"id": "2", "code": "12", "note": "pear", "n_a": 1.5}),
    ];
    let mut server = Server::holding(json!([{"name": "code", "type": "string"}]), &documents);
    let change = json!({"fields": [{"name": "note", "type": "string"}, {"name": "n_.*", "type": "auto"}], "metadata": {"v": 2}});
    assert_eq!(server.patch("/collections/c", change.clone()).json(200), change);
    alter(&server, retyping("int32")).json(200);
    server.in_every_state(|server| {
        assert_eq!(server.field_types("c"), "note:string n_.*:auto n_a:float code:int32");
        assert_eq!(server.get("/collections/c").json(200)["metadata"], json!({"v": 2}));
        assert_eq!(
            [server.filtered("code:<10"), server.words("note", "pear"), server.filtered("n_a:>1")],
            ["1", "2", "2"]
        );
        assert_eq!(server.export("c"), documents);
    });

    alter(&server, json!([{"name": "n_.*", "drop": true}, {"name": "note", "drop": true}])).json(200);
    server.search(&[("filter_by", "note:plum")]).refused(400, "`note`");
    assert_eq!(server.patch(&format!("{DOCUMENTS}/1"), json!({"note": "fig"})).json(200)["code"], 7);
    server.in_every_state(|server| assert_eq!(server.field_types("c"), "code:int32"));
    alter(&server, json!([{"name": "note", "type": "string"}])).json(200);
    assert_eq!(["plum", "fig", "pear"].map(|word| server.words("note", word)), ["", "1", "2"]);
}

#[test]
fn a_refused_change_leaves_all_as_it_was() {
    let server = coded(100);
    server.post(DOCUMENTS, json!({"id": "odd", "code": "n/a", "text": "", "f": 1.5})).json(201);
    let before = server.get("/collections/c").json(200);
    let cases = [
        (retyping("int32"), "`odd`"),
        (json!([{"name": "f", "type": "int32", "optional": true}]), "`odd`"),
        (json!([{"name": "absent", "type": "bool"}]), "`absent`"),
        (json!([{"name": "code", "type": "string"}]), "already in the schema"),
        (json!([{"name": "other", "drop": true}]), "cannot be dropped"),
        (json!([{"name": "id", "drop": true}]), "`id`"),
        (json!([{"name": "x", "type": "bool"}, {"name": "x", "type": "bool"}]), "twice"),
        (json!([7]), "Bad field"),
        (json!([]), "`fields`"),
    ];
    for (fields, cause) in cases {
        alter(&server, fields).refused(400, cause);
    }
    server.patch("/collections/c", json!({})).refused(400, "`fields`");
    server.patch("/collections/c", json!({"name": "d"})).refused(400, "nothing else");
    server.patch("/collections/c", json!({"synonym_sets": ["s"]})).refused(400, "synonym set `s`");
    assert_eq!(server.get("/collections/c").json(200), before);
    assert_eq!(server.filtered("code:=n/a"), "odd");
    server.delete(&format!("{DOCUMENTS}/odd")).json(200);
    alter(&server, retyping("int32")).json(200);
}

#[test]
fn searches_and_writes_go_on_through_changes() {
    let (server, is_done) = (coded(20_000), AtomicBool::new(false));
    let written = std::thread::scope(|scope| {
        let write = scope.spawn(|| {
            let (client, mut written) = (server.reconnected(), 0);
            while !is_done.load(Ordering::Relaxed) {
                let added = json!({"id": format!("new{written}"), "code": "77", "text": "fresh"});
                client.post(&format!("{DOCUMENTS}?dirty_values=coerce_or_reject"), added).json(201);
                client
                    .delete(&format!("{DOCUMENTS}/{}", 10 * (written % 2000) + 1))
                    .json(if written < 2000 { 200 } else { 404 });
                written += 1;
                assert_eq!(client.found(&[("filter_by", "code:=77")]), written);
            }
            written
        });
        scope.spawn(|| {
            let client = server.reconnected();
            while !is_done.load(Ordering::Relaxed) {
                assert_eq!(client.found(&[("filter_by", "code:=3")]), 2000);
            }
        });
        scope.spawn(|| {
            let (client, path) = (server.reconnected(), format!("{DOCUMENTS}?filter_by=code:=5"));
            for round in (1..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let updated = client.patch(&path, json!({"$operations": {"increment": {"seen": 1}}}));
                assert_eq!(updated.json(200)["num_updated"], 2000);
                assert_eq!(client.get(&format!("{DOCUMENTS}/15")).json(200)["seen"], round);
            }
        });
        let queued = scope.spawn(|| {
            alter(&server.reconnected(), json!([{"name": "x", "type": "bool", "optional": true}])).status
        });
        let statuses = ["int32", "string", "int64"].map(|kind| alter(&server, retyping(kind)).status);
        let queued = queued.join();
        is_done.store(true, Ordering::Relaxed);
        assert_eq!((statuses, queued.unwrap()), ([200; 3], 200));
        write.join().unwrap()
    });
    assert!(written > 0 && server.field_types("c").contains("x:bool"));
    assert_eq!(server.found(&[("filter_by", "code:>10")]), written);
    assert_eq!(server.found(&[("filter_by", "code:1")]), 2000 - written.min(2000));
}

#[test]
fn a_misfit_written_meanwhile_fails_the_change_or_is_refused() {
    let server = coded(60_000);
    let (changed, written) = std::thread::scope(|scope| {
        let change = scope.spawn(|| alter(&server.reconnected(), retyping("int32")));
        wait_until("the change to begin", || is_changing(&server) || change.is_finished());
        let written = server.post(DOCUMENTS, json!({"id": "late", "code": "n/a", "text": ""}));
        (change.join().unwrap(), written)
    });
    if written.status == 201 {
        changed.refused(400, "`late`");
        assert_eq!(server.filtered("code:=n/a"), "late");
    } else {
        assert_eq!((changed.status, written.status), (200, 400));
    }
    assert!(!is_changing(&server));
}

#[test]
fn a_kill_leaves_a_change_or_a_clone_whole_or_undone() {
    let mut server = coded(30_000);
    for (round, millis) in [0, 10, 30, 60, 120, 250, 500, 5].into_iter().enumerate() {
        let was_text = server.field_types("c").contains("code:string");
        let client = server.reconnected();
        let change = json!({"fields": retyping(if was_text { "int32" } else { "string" })}).to_string();
        let clone = json!({"name": format!("copy{round}")}).to_string();
        let acknowledged = std::thread::scope(|scope| {
            let change = scope.spawn(|| {
                let changed = client.try_send("PATCH", "/collections/c", change).is_ok();
                [
                    changed,
                    client.try_send("POST", "/collections?src_name=c&copy_documents=true", clone).is_ok(),
                ]
            });
            std::thread::sleep(Duration::from_millis(millis));
            server.kill();
            change.join().unwrap()
        });
        server.resume(&["--cores", "2"]);
        let is_text = server.field_types("c").contains("code:string");
        assert!(is_text != was_text || !acknowledged[0], "round {round}");
        let test = if is_text { "code:=3" } else { "code:[3..3]" };
        assert_eq!(
            (server.found(&[]), server.found(&[("filter_by", test)])),
            (30_000, 3000),
            "round {round}"
        );
        let copy = server.get(&format!("/collections/copy{round}"));
        if acknowledged[1] || copy.status != 404 {
            assert_eq!(copy.json(200)["num_documents"], 30_000, "round {round}");
        }
    }
}

#[test]
fn a_collection_can_be_dropped_during_a_change() {
    let server = coded(60_000);
    std::thread::scope(|scope| {
        let change = scope.spawn(|| alter(&server.reconnected(), retyping("int32")).status);
        wait_until("the change to begin", || is_changing(&server) || change.is_finished());
        server.delete("/collections/c").json(200);
        assert!(matches!(change.join().unwrap(), 200 | 404));
    });
    assert_eq!((server.get("/collections").json(200), server.files("segment")), (json!([]), vec![]));
}

#[test]
fn a_clone_has_the_schema_and_if_asked_the_documents() {
    let mut server = Server::start();
    let fields = json!([{"name": ".*", "type": "auto"}, {"name": "pin", "type": "int32", "store": false}]);
    server.create(json!({"name": "source", "fields": fields, "token_separators": ["-"]}));
    server.import(
        "source",
        "create",
        &Vec::from_iter((0..50).map(|n| json!({"id": format!("{n}"), "n": n, "pin": -n}))),
    );
    let bare = server.post("/collections?src_name=source", json!({"name": "bare"})).json(201);
    assert_eq!((&bare["num_documents"], &bare["token_separators"]), (&json!(0), &json!(["-"])));
    let full = "/collections?src_name=source&copy_documents=true";
    assert_eq!(server.post(full, json!({"name": "c"})).json(201)["num_documents"], 50);
    server.post(full, json!({"name": "c"})).refused(409, "already exists");
    server.post("/collections?src_name=absent", json!({"name": "d"})).refused(404, "`absent`");
    let original = server.export("source");
    server.delete("/collections/source").json(200);
    server.in_every_state(|server| {
        assert_eq!(server.field_types("c"), server.field_types("bare"));
        assert_eq!((server.export("c"), server.filtered("pin:-7 && n:7")), (original.clone(), "7".into()));
    });
}

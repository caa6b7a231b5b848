//! Updating by filter, and atomic operations.

use serde_json::{Value, json};

use crate::support::{Client, Reply, Server, encode};

const DOCUMENTS: &str = "/collections/c/documents";

fn update_where(client: &Client, filter: &str, patch: Value) -> Reply {
    client.patch(&format!("{DOCUMENTS}?{}", encode(&[("filter_by", filter), ("action", "update")])), patch)
}

fn counters(count: i32) -> Server {
    let fields = json!([
        {"name": "n", "type": "int32"},
        {"name": "owner", "type": "int32", "optional": true},
        {"name": "tags", "type": "string[]", "optional": true},
    ]);
    Server::holding(
        fields,
        &Vec::from_iter((0..count).map(|n| json!({"id": format!("{n}"), "n": n, "owner": 0}))),
    )
}

#[test]
fn the_matches_of_a_filter_are_updated() {
    let mut server = counters(10);
    assert_eq!(
        update_where(&server, "n:>6", json!({"tags": ["big"], "owner": null})).json(200),
        json!({"num_updated": 3})
    );
    update_where(&server, "", json!({"n": 1})).refused(400, "`filter_by`");
    update_where(&server, "absent:1", json!({"n": 1})).refused(400, "`absent`");
    update_where(&server, "n:0", json!({"n": "x"})).refused(400, "`n`");
    update_where(&server, "n:0", json!({"id": "x"})).refused(400, "`id`");
    let near_the_limit = json!({"$operations": {"increment": {"n": i32::MAX - 1}}});
    update_where(&server, "n:<3", near_the_limit)
        .refused(400, "2 were updated and 1 were not, such as the one with id `2`");
    server.in_every_state(|server| {
        assert_eq!(
            ["tags:=big", "owner:!=0", "n:>100"].map(|test| server.filtered(test)),
            ["7 8 9", "7 8 9", "0 1"]
        );
    });
}

#[test]
fn of_many_who_claim_a_document_one_gets_it_and_no_increment_is_lost() {
    let server = counters(500);
    let claimed: u64 = std::thread::scope(|scope| {
        let claim = |owner: i32| {
            let client = server.reconnected();
            scope.spawn(move || {
                let increment = json!({"id": "0", "$operations": {"increment": {"n": 1}}});
                client.import("c", "update", &vec![increment.clone(); 20]);
                (0..5).for_each(|_| _ = client.patch(&format!("{DOCUMENTS}/0"), increment.clone()).json(200));
                update_where(&client, "owner:0", json!({"owner": owner})).json(200)["num_updated"]
                    .as_u64()
                    .unwrap()
            })
        };
        Vec::from_iter((1..=6).map(claim)).into_iter().map(|claimant| claimant.join().unwrap()).sum()
    });
    assert_eq!((claimed, &server.get(&format!("{DOCUMENTS}/0")).json(200)["n"]), (500, &json!(150)));
}

#[test]
fn operations_change_numbers_and_arrays() {
    let server = counters(0);
    let operate =
        |operations: Value| server.patch(&format!("{DOCUMENTS}/1"), json!({"$operations": operations}));
    let first =
        json!({"id": "1", "o": {"f": 0.5}, "$operations": {"increment": {"n": 2}, "add": {"tags": "oak"}}});
    server.import("c", "emplace", &[first]);
    let operations = json!({"increment": {"n": -5, "o.f": 1}, "add": {"tags": ["elm", "ash", "elm"]}, "remove": {"tags": ["oak"], "absent": 1}});
    let expected = json!({"id": "1", "o": {"f": 1.5}, "n": -3, "tags": ["elm", "ash"]});
    assert_eq!(operate(operations).json(200), expected);
    assert_eq!(["tags:=oak", "tags:=ash && n:-3"].map(|test| server.filtered(test)), ["", "1"]);
    let cases = [
        (json!({"increment": {"n": i32::MIN}}), "overflow"),
        (json!({"increment": {"n": 0.5}}), "is an integer"),
        (json!({"increment": {"n": 1, "tags": 1}}), "does not hold a number"),
        (json!({"increment": {"n": "1"}}), "`$operations`"),
        (json!({"increment": {"id": 1}}), "`id`"),
        (json!({"add": {"n": 1}}), "does not hold an array"),
        (json!({"add": {"tags": 1}}), "`tags`"),
        (json!({"multiply": {"n": 2}}), "`multiply`"),
        (json!([]), "an object"),
    ];
    for (operations, cause) in cases {
        operate(operations).refused(400, cause);
    }
    server.post(DOCUMENTS, json!({"n": 1, "$operations": {}})).refused(400, "only an update");
    assert_eq!(server.export("c"), [expected]);
}

#[test]
fn small_updates_of_a_large_document_hold_little_memory() {
    let fields = json!([{"name": "n", "type": "int32"}]);
    let server = Server::holding(fields, &[json!({"id": "big", "n": 0, "blob": "x".repeat(1 << 20)})]);
    server.import("c", "update", &Vec::from_iter((0..1500).map(|n| json!({"id": "big", "n": n}))));
    assert_eq!(server.filtered("n:1499"), "big");
    assert!(server.peak_memory() < 500 << 20, "{} bytes", server.peak_memory());
}

#[test]
fn updates_that_outgrow_one_commit_all_apply_in_order() {
    let large = |n| json!({"id": format!("{n}"), "n": 0, "blob": "x".repeat(1 << 20)});
    let server =
        Server::holding(json!([{"name": "n", "type": "int32"}]), &Vec::from_iter((0..20).map(large)));
    server.import(
        "c",
        "update",
        &Vec::from_iter((0..40).map(|n| json!({"id": format!("{}", n % 20), "n": n}))),
    );
    assert_eq!(server.found(&[("filter_by", "n:>=20")]), 20);
}

#[test]
fn an_integer_may_be_written_as_a_float() {
    let server = counters(0);
    assert_eq!(server.send("POST", DOCUMENTS, r#"{"id":"a","n":2008.0}"#).json(201)["n"], 2008);
    assert_eq!(server.filtered("n:2008"), "a");
    server.post(DOCUMENTS, json!({"n": 2008.5})).refused(400, "int32");
}

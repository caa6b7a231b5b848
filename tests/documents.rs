//! Single documents, listing and export.

use serde_json::{Value, json};

use crate::support::{Server, encode};

const DOCUMENTS: &str = "/collections/c/documents";

fn server() -> Server {
    let fields = json!([
        {"name": "name", "type": "string"},
        {"name": "tags", "type": "string[]", "facet": true, "optional": true},
        {"name": "count", "type": "int32", "optional": true},
        {"name": "big", "type": "int64", "optional": true},
    ]);
    Server::holding(fields, &[])
}

#[test]
fn each_action_does_what_its_name_says() {
    let server = server();
    let write = |action: &str, body: Value| server.post(&format!("{DOCUMENTS}/?action={action}"), body);
    let first = json!({"id": "a", "name": "oak", "count": 1, "extra": {"x": 1, "y": [2]}});
    assert_eq!(write("create", first.clone()).json(201), first);
    write("create", first).refused(409, "`a` already exists");
    assert_eq!(
        write("update", json!({"id": "a", "count": null, "extra": {"x": 5}})).json(201),
        json!({"id": "a", "name": "oak", "extra": {"x": 5, "y": [2]}})
    );
    write("update", json!({"id": "b", "count": 2})).refused(404, "`b`");
    write("update", json!({"count": 2})).refused(400, "`id`");
    write("emplace", json!({"id": "b", "count": 2})).refused(400, "`name`");
    write("emplace", json!({"id": "b", "name": "elm"})).json(201);
    assert_eq!(
        write("emplace", json!({"id": "b", "count": 2})).json(201),
        json!({"id": "b", "name": "elm", "count": 2})
    );
    assert_eq!(
        write("upsert", json!({"id": "a", "name": "ash"})).json(201),
        json!({"id": "a", "name": "ash"})
    );
    write("replace", json!({})).refused(400, "`replace`");

    let by_id = |method, body: Value| server.send(method, &format!("{DOCUMENTS}/b"), body.to_string());
    assert_eq!(by_id("PATCH", json!({"count": 3})).json(200), json!({"id": "b", "name": "elm", "count": 3}));
    by_id("PATCH", json!({"id": "z"})).refused(400, "`z`");
    assert_eq!(by_id("PUT", json!({"name": "yew"})).json(200), json!({"id": "b", "name": "yew"}));
    assert_eq!(server.ranked(&[]), "b a", "an update keeps a document's place");

    assert_eq!(server.delete(&format!("{DOCUMENTS}/b")).json(200)["name"], "yew");
    server.get(&format!("{DOCUMENTS}/b")).refused(404, "`b`");
    assert_eq!(server.delete(&format!("{DOCUMENTS}/b?ignore_not_found=true")).json(200), json!({"id": "b"}));
}

#[test]
fn a_taken_id_is_reported_before_a_bad_value() {
    let server = server();
    let (good, bad) = (json!({"id": "k", "name": "fir"}), json!({"id": "k", "name": 4}));
    let results = server.import_results("c", "create", &[bad.clone(), good.clone(), bad.clone()]);
    assert_eq!(Value::from_iter(results.iter().map(|line| line["code"].clone())), json!([400, null, 409]));
    server.post(DOCUMENTS, bad.clone()).refused(409, "`k` already exists");
    server.post(&format!("{DOCUMENTS}?action=upsert"), bad).refused(400, "`name`");
    assert_eq!(server.export("c"), [good]);
}

#[test]
fn old_values_leave_the_index_and_a_refused_update_changes_nothing() {
    let server = server();
    server.post(DOCUMENTS, json!({"id": "a", "name": "tree", "tags": ["oak", "elm"]})).json(201);
    let patch = |body: Value| server.send("PATCH", &format!("{DOCUMENTS}/a"), body.to_string());
    patch(json!({"tags": ["elm"]})).json(200);
    patch(json!({"tags": ["ash"], "count": "many"})).refused(400, "`count` must be of type int32");
    patch(json!({"name": null})).refused(400, "`name`");
    assert_eq!(server.found(&[("q", "oak")]) + server.found(&[("filter_by", "tags:=[oak,ash]")]), 0);
    let facets = server.search(&[("facet_by", "tags")]).json(200)["facet_counts"][0]["counts"].clone();
    assert_eq!(facets, json!([{"value": "elm", "highlighted": "elm", "count": 1}]));
}

#[test]
fn numbers_come_back_as_they_were_sent() {
    let server = server();
    let sent = r#"{"id":"a","name":"n","big":9007199254740993,"long":1234567890123456789012345,"f":1.10}"#;
    assert_eq!(server.send("POST", DOCUMENTS, sent).text(201), sent);
    let patched = server.send("PATCH", &format!("{DOCUMENTS}/a"), r#"{"count":1}"#).text(200);
    assert_eq!(patched, sent.replace('}', r#","count":1}"#));
    for (field, value) in
        [("big", "9223372036854775808"), ("count", "2147483648"), ("count", "1.5"), ("count", "\"7\"")]
    {
        let body = format!(r#"{{"name":"n","{field}":{value}}}"#);
        server.send("POST", DOCUMENTS, body).refused(400, &format!("`{field}` must be of type"));
    }
}

#[test]
fn a_repeated_key_means_the_same_to_filters_and_readers() {
    let server = server();
    let stored =
        server.send("POST", DOCUMENTS, r#"{"id":"a","name":"n","count":1,"count":2,"id":"b"}"#).text(201);
    assert_eq!(stored, r#"{"id":"b","name":"n","count":2}"#);
    assert_eq!(
        (server.matching(&[("filter_by", "count:2")]), server.found(&[("filter_by", "count:1")])),
        ("b".into(), 0)
    );
}

#[test]
fn any_id_can_be_addressed() {
    let server = server();
    for id in ["lot#7", "a/b c", "50%25", "é?&=", "+"] {
        server.post(DOCUMENTS, json!({"id": id, "name": "n"})).json(201);
        let path = format!(
            "{DOCUMENTS}/{}",
            percent_encoding::utf8_percent_encode(id, percent_encoding::NON_ALPHANUMERIC)
        );
        assert_eq!(server.get(&path).json(200)["id"], id);
        assert_eq!(server.send("PATCH", &path, r#"{"count":1}"#).json(200)["id"], id);
        assert_eq!(server.delete(&path).json(200)["count"], 1);
    }
    for id in [json!(7), json!(""), json!(null), json!("x".repeat(1025))] {
        server.post(DOCUMENTS, json!({"id": id, "name": "n"})).refused(400, "`id` must be a string");
    }
}

#[test]
fn generated_ids_are_unique_and_increase() {
    let server = server();
    server.post(DOCUMENTS, json!({"id": "1", "name": "n"})).json(201);
    let add = |_| {
        server.reconnected().post(DOCUMENTS, json!({"name": "n"})).json(201)["id"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    let ids: Vec<u64> = (0..20).map(add).collect();
    assert!(ids.is_sorted_by(|a, b| a < b), "{ids:?}");
    assert_eq!(server.found(&[]), 21);
}

#[test]
fn a_pretty_document_is_exported_on_one_line() {
    let server = server();
    server
        .send("POST", DOCUMENTS, "\u{feff}{\r\n  \"id\": \"a\",\r\n  \"name\": \"x\\ny\"\r\n}\r\n")
        .json(201);
    assert_eq!(server.export("c"), [json!({"id": "a", "name": "x\ny"})]);
    server.send("POST", DOCUMENTS, "{\"name\": \"raw\nbreak\"}").refused(400, "Bad JSON");
}

#[test]
fn a_bad_document_is_refused_with_its_cause() {
    let server = server();
    let deep = format!(r#"{{"name":"n","x":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
    for (body, cause) in [
        ("", "Bad JSON"),
        ("[]", "JSON object"),
        ("{}", "`name`"),
        ("{\"name\":1}", "holds 1"),
        (&deep, "64 levels"),
    ] {
        server.send("POST", DOCUMENTS, body).refused(400, cause);
    }
    server.post(DOCUMENTS, json!({"name": "n", "tags": ["a", 1]})).refused(400, "an array with 1");
    server.post(DOCUMENTS, json!({"name": "n".repeat(17 << 20)})).refused(413, "limit");
    assert_eq!(server.found(&[]), 0);
}

#[test]
fn a_large_document_is_searchable_to_its_end() {
    let server = server();
    let text: String = (0..400_000).map(|word| format!("w{word} ")).collect();
    server.post(DOCUMENTS, json!({"id": "a", "name": text})).json(201);
    assert_eq!(server.ranked(&[("q", "\"w399998 w399999\"")]), "a");
}

fn numbered(count: u32) -> Server {
    let server = server();
    let documents: Vec<_> =
        (0..count).map(|n| json!({"id": format!("d{n}"), "name": "n", "count": n})).collect();
    server.import("c", "create", &documents);
    server
}

#[test]
fn a_cursor_keeps_its_place_through_writes() {
    let server = numbered(25);
    let list = |query: &str| server.get(&format!("{DOCUMENTS}?include_fields=count&{query}")).json(200);
    assert_eq!(list("offset=23")["documents"], json!([{"count": 23}, {"count": 24}]));
    let first = list("limit=2&filter_by=count:%3E19");
    assert_eq!((&first["found"], &first["documents"]), (&json!(5), &json!([{"count": 20}, {"count": 21}])));
    server.delete(&format!("{DOCUMENTS}/d21")).json(200);
    server.delete(&format!("{DOCUMENTS}/d22")).json(200);
    let rest = list(&format!("cursor={}", first["next_cursor"].as_str().unwrap()));
    assert_eq!(
        (&rest["documents"], &rest["next_cursor"]),
        (&json!([{"count": 23}, {"count": 24}]), &Value::Null)
    );
    server.get(&format!("{DOCUMENTS}?cursor=x")).refused(400, "`cursor`");
}

#[test]
fn export_filters_and_projects() {
    let server = numbered(5000);
    let exported =
        server.get(&format!("{DOCUMENTS}/export?filter_by=count:[10..4000]&exclude_fields=id,name")).lines();
    assert_eq!(exported, (10..=4000).map(|count| json!({"count": count})).collect::<Vec<_>>());
    server.get(&format!("{DOCUMENTS}/export?filter_by=nope:1")).refused(400, "`nope`");
}

#[test]
fn a_bad_filter_deletes_nothing() {
    let server = numbered(10);
    let delete = |parameters: &[(&str, &str)]| server.delete(&format!("{DOCUMENTS}?{}", encode(parameters)));
    delete(&[]).refused(400, "`filter_by`");
    for (filter, cause) in
        [("", "empty"), (" ", "empty"), ("(count:>1", "`)`"), ("nope:1", "`nope`"), ("name:!!!", "no word")]
    {
        delete(&[("filter_by", filter)]).refused(400, cause);
    }
    delete(&[("filter_by", "count:1"), ("truncate", "true")]).refused(400, "either");
    assert_eq!(server.found(&[]), 10);
    assert_eq!(
        delete(&[("filter_by", "count:<2"), ("return_id", "true")]).json(200),
        json!({"num_deleted": 2, "ids": ["d0", "d1"]})
    );
    assert_eq!(delete(&[("truncate", "true")]).json(200), json!({"num_deleted": 8}));
    assert_eq!(server.found(&[]), 0);
}

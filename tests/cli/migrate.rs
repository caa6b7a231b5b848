//! `shrike migrate`, from a second server.

use serde_json::{Value, json};

use super::Shell;
use crate::support::{KEY, Server, ask};

fn source() -> Server {
    let source = Server::start();
    source
        .send("POST", "/stemming/dictionaries/import?id=odd", r#"{"word":"mice","root":"mouse"}"#)
        .text(200);
    source.put("/synonym_sets/pets", json!({"items": [{"id": "s", "synonyms": ["cat", "kitty"]}]})).json(200);
    let rule = json!({"id": "r", "rule": {"query": "sale", "match": "exact"}, "includes": [{"id": "b", "position": 1}]});
    source.put("/curation_sets/promo", json!({"items": [rule]})).json(200);
    source.put("/stopwords/common", json!({"stopwords": ["the"]})).json(200);
    source.put("/presets/short", json!({"value": {"per_page": 1}})).json(200);

    source.create(
        json!({"name": "owners", "fields": [{"name": ".*", "type": "auto"}], "enable_nested_fields": true}),
    );
    source.import("owners", "create", &[json!({"id": "kim", "home": {"city": "Oslo"}, "age": 40})]);
    let fields = json!([
        {"name": "t", "type": "string", "stem_dictionary": "odd"},
        {"name": "owner", "type": "string", "reference": "owners.id"},
        {"name": "secret", "type": "string", "store": false},
    ]);
    source
        .create(json!({"name": "c", "fields": fields, "synonym_sets": ["pets"], "curation_sets": ["promo"]}));
    let pet = |(id, text)| json!({"id": id, "t": text, "owner": "kim", "secret": "x"});
    source.import("c", "create", &[("a", "cat"), ("b", "mice"), ("c", "dog"), ("d", "dog")].map(pet));
    source.put("/collections/c/synonyms/own", json!({"synonyms": ["dog", "hound"]})).json(200);
    source.put("/aliases/pets", json!({"collection_name": "c"})).json(200);
    source
}

fn migrate(source: &Server, flags: &str) -> String {
    format!("migrate --from {} --from-key {KEY} {flags}", source.address)
}

#[test]
fn the_copy_answers_as_the_source_does() {
    let (source, shell) = (source(), Shell::new());
    shell.run(&migrate(&source, "")).ended(0, &["c.secret: an export lacks"]);
    for collection in ["owners", "pets"] {
        assert_eq!(shell.server.export(collection), source.export(collection));
    }
    assert_eq!(shell.server.field_types("owners"), source.field_types("owners"));
    let searches = [
        ("q=kitty", "a"),
        ("q=hound", "d c"),
        ("q=mouse; num_typos=0", "b"),
        ("q=sale", "b"),
        ("q=the dog; stopwords=common; preset=short; drop_tokens_threshold=0", "d"),
        ("filter_by=$owners(home.city:Oslo) && t:cat", "a"),
    ];
    for server in [&source, &shell.server] {
        server.expect_ranked(&searches);
    }
}

#[test]
fn what_exists_is_written_over_only_if_asked() {
    let (source, shell) = (source(), Shell::new());
    shell.run(&migrate(&source, "-c c -c owners")).text();
    source.import("c", "update", &[json!({"id": "a", "t": "lynx"})]);
    shell.run(&migrate(&source, "")).ended(3, &["collection c: it exists already; pass --overwrite"]);
    assert_eq!(shell.server.found(&ask("q=lynx")), 0);
    let report = shell.run(&migrate(&source, "--overwrite --json")).json();
    let copied = json!({"kind": "collection", "name": "c", "documents": 4, "error": Value::Null});
    assert!(report["items"].as_array().unwrap().contains(&copied), "{report}");
    assert_eq!(shell.server.found(&ask("q=lynx")), 1);
}

#[test]
fn a_fault_of_the_source_is_named_as_such() {
    let (source, shell) = (source(), Shell::new());
    shell.run(&migrate(&source, "").replace(KEY, "wrong")).ended(5, &["the source says"]);
    shell.run(&migrate(&source, "-c absent")).ended(6, &["the source says", "absent"]);
    shell.run(&migrate(&shell.server, "")).ended(2, &["are both"]);
    shell.run(&migrate(&source, "-c owners")).text();
    assert_eq!(shell.server.get("/aliases").json(200), json!({"aliases": []}));
    shell.server.get("/collections/c").refused(404, "c");
}

#[test]
fn a_failure_is_the_exit_code_though_no_one_reads_the_report() {
    let (source, shell) = (source(), Shell::new());
    shell.server.create(json!({"name": "c", "fields": [{"name": "t", "type": "string"}]}));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut migrate = shell.command(&format!("migrate --from {} --from-key {KEY}", source.address));
    assert_eq!(migrate.stdout(writer).output().unwrap().status.code(), Some(3));
}

//! A data directory of each format still opens whole.
//!
//! `tests/formats/N/` was written by the first release of format N, and is never changed. Its server was killed, so
//! some writes are only in its log. It has two shards, and one of each thing that is stored.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Server, copy_folder};

fn format_of(directory: &Path) -> u64 {
    let text = std::fs::read(directory.join("format.json")).unwrap();
    serde_json::from_slice::<Value>(&text).unwrap()["format"].as_u64().unwrap()
}

fn check(server: &Server) {
    let book =
        |n: u64| json!({"id": n.to_string(), "title": format!("Running volume {n}"), "year": 1900 + n});
    let mut books = Vec::from_iter((0..30).filter(|&n| n != 3).map(book));
    books[1]["year"] = 2000.into();
    assert_eq!(server.export("library"), books);
    assert_eq!(server.field_types("c"), "title:string shelf:string year:int32");
    // A synonym, a stemming dictionary and a value that is indexed and not shown.
    assert_eq!(server.found(&[("q", "tome"), ("query_by", "title")]), 29);
    assert_eq!(server.get("/stemming/dictionaries/roots").json(200)["words"][0]["root"], "run");
    assert_eq!(server.found(&[("filter_by", "shelf:=s1")]), 14);
    assert_eq!(server.using("stored-search-key").found(&[("preset", "recent")]), 1);
    assert_eq!(server.get("/stopwords/common").json(200)["stopwords"]["stopwords"], json!(["the"]));
    assert_eq!(server.get("/collections/c/overrides/first").json(200)["includes"][0]["id"], "7");
    assert_eq!(server.get("/collections").json(200).as_array().unwrap().len(), 1);
}

#[test]
fn a_directory_of_each_format_opens_whole() {
    for format in 1..=format_of(&Server::start().data_dir()) {
        let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/formats/{format}"));
        assert_eq!(format_of(&stored), format);
        let folder = Arc::new(TempDir::new().unwrap());
        copy_folder(&stored, &folder.path().join("data"));
        Server::start_in(folder, &["--cores", "3"]).in_every_state(check);
    }
}

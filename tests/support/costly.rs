//! A collection on which a filter can be made as costly as a test needs.

use serde_json::json;

use super::Server;

/// The collection `c`, of 5,000 documents whose `s` is too long for its column, and `refs`, of one
/// that refers to the first.
pub fn costly_server(cores: &str) -> Server {
    let server = Server::start_with(&["--cores", cores]);
    let fields = json!([{"name": "s", "type": "string"}, {"name": "t", "type": "string"}, {"name": "n", "type": "int32", "facet": true}]);
    server.create(json!({"name": "c", "fields": fields}));
    let document =
        |n| json!({"id": format!("{n}"), "s": long_value(n), "t": "a b a b", "n": n, "pad": vec![1; 100]});
    server.import("c", "create", &Vec::from_iter((0..5000).map(document)));
    server.create(json!({"name": "refs", "fields": [{"name": "to", "type": "string", "reference": "c.id"}]}));
    server.import("refs", "create", &[json!({"to": "0"})]);
    server.settle();
    server
}

/// They differ only in punctuation, so the index's words cannot tell them apart.
fn long_value(n: usize) -> String {
    format!("x {n:070b}").replace('0', ".").replace('1', "-")
}

/// It matches the first `count` documents. For each of them it parses every document, in some milliseconds.
pub fn costly_filter(count: usize) -> String {
    Vec::from_iter((0..count).map(|n| format!("s:=`{}`", long_value(n)))).join(" || ")
}

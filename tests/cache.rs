//! `use_cache`. An unseeded shuffle shows whether a reply was made afresh.

use serde_json::{Value, json};

use crate::support::{Client, Server, ask, wait_until};

const SHUFFLED: &str = "sort_by=_rand():asc; per_page=40; use_cache=true";

fn forty() -> Server {
    let documents: Vec<_> =
        (0..40).map(|id| json!({"id": id.to_string(), "t": "sofa", "org": id % 2})).collect();
    Server::holding(json!([{"name": "t", "type": "string"}, {"name": "org", "type": "int32"}]), &documents)
}

#[test]
fn a_reply_is_kept_until_anything_that_it_could_read_changes() {
    let server = forty();
    server
        .create(json!({"name": "notes", "fields": [{"name": "on", "type": "string", "reference": "c.id"}]}));
    server.create(json!({"name": "unrelated", "fields": [{"name": "id", "type": "string"}]}));
    let (reader, uncached) = (server.reconnected(), ask("sort_by=_rand():asc; per_page=40"));
    assert_ne!(reader.ranked(&uncached), reader.ranked(&uncached));
    let mut kept = reader.ranked(&ask(SHUFFLED));
    server.post("/collections/unrelated/documents", json!({})).json(201);
    for (method, path, body) in [
        ("PATCH", "/collections/c/documents/1", json!({"org": 1})),
        ("POST", "/collections/notes/documents", json!({"on": "1"})),
        ("PUT", "/collections/c/synonyms/s", json!({"synonyms": ["sofa", "couch"]})),
        ("POST", "/operations/cache/clear", Value::Null),
    ] {
        assert_eq!(reader.ranked(&ask(SHUFFLED)), kept);
        assert!(server.send(method, path, body.to_string()).status < 300);
        assert_ne!(std::mem::replace(&mut kept, reader.ranked(&ask(SHUFFLED))), kept, "{path}");
    }
}

#[test]
fn no_core_serves_a_reply_older_than_an_acknowledged_write() {
    let server = forty();
    let readers: Vec<_> = (0..6).map(|_| server.reconnected()).collect();
    for count in (0..40).rev() {
        server.delete(&format!("/collections/c/documents/{count}")).json(200);
        readers.iter().for_each(|reader| assert_eq!(reader.found(&ask("use_cache=true")), count));
    }
}

#[test]
fn keys_share_no_replies_and_only_a_key_sets_their_life() {
    let server = forty();
    let keys =
        [json!({"filter_by": "org:=0"}), json!({"filter_by": "org:=1", "cache_ttl": 1})].map(|signed| {
            crate::support::scoped_key(&server.make_key(&["documents:search"], &["*"]), &signed.to_string())
        });
    // Both go by one connection, and so to one core.
    let search = |client: &Client, key: &str| {
        let entry = json!({"collection": "c", "q": "*", "sort_by": "_rand():asc", "use_cache": true, "cache_ttl": 0, "x-typesense-api-key": key});
        client.post("/multi_search", json!({"searches": [entry]})).json(200)["results"][0]["hits"].clone()
    };
    let kept = [0, 1].map(|org| search(&server, &keys[org]));
    for (org, hits) in kept.iter().enumerate() {
        assert!(hits.as_array().unwrap().iter().all(|hit| hit["document"]["org"] == org));
    }
    wait_until("a reply to expire", || search(&server, &keys[1]) != kept[1]);
    assert_eq!(search(&server, &keys[0]), kept[0]);
}

#[test]
fn a_reply_is_not_kept_past_the_start_or_the_end_of_a_rule() {
    let server = forty();
    let start = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 2;
    let rule = json!({
        "rule": {"query": "sofa", "match": "exact"}, "includes": [{"id": "7", "position": 1}],
        "effective_from_ts": start, "effective_to_ts": start + 1,
    });
    server.put("/collections/c/overrides/sale", rule).json(200);
    let first = || server.ranked(&ask("q=sofa; per_page=1; use_cache=true"));
    wait_until("the rule to begin", || first() == "7");
    wait_until("the rule to end", || first() != "7");
}

//! Searches that reach across references.

use serde_json::{Value, json};

use crate::support::{Server, ask};

/// Books in `c`, each by one of `authors`, with `reviews` that refer to them.
fn library() -> Server {
    let server = Server::start();
    let authors =
        json!([{"name": "land", "type": "string", "facet": true}, {"name": "born", "type": "int32"}]);
    server.create(json!({"name": "authors", "fields": authors}));
    server.import(
        "authors",
        "create",
        &[json!({"id": "x", "land": "UK", "born": 1775}), json!({"id": "y", "land": "US", "born": 1819})],
    );
    server.create(json!({"name": "c", "fields": [{"name": "by", "type": "string", "reference": "authors.id", "optional": true}]}));
    let books = [
        json!({"id": "a", "by": "x"}),
        json!({"id": "b", "by": "y"}),
        json!({"id": "c", "by": "x"}),
        json!({"id": "d"}),
    ];
    server.import("c", "create", &books);
    let reviews =
        json!([{"name": "book", "type": "string", "reference": "c.id"}, {"name": "stars", "type": "int32"}]);
    server.create(json!({"name": "reviews", "fields": reviews}));
    let review = |(id, book, stars)| json!({"id": id, "book": book, "stars": stars});
    server.import("reviews", "create", &[("1", "a", 5), ("2", "a", 2), ("3", "b", 4)].map(review));
    server
}

#[test]
fn a_join_filters_in_either_direction() {
    let server = library();
    server.expect_filtered(&[
        ("$authors(land:=UK)", "a c"),
        ("!$authors(land:=UK)", "b d"),
        ("$reviews(stars:>3)", "a b"),
        ("!$reviews(id:*)", "c d"),
        ("$reviews(stars:>3) && $authors(born:<1800)", "a"),
        ("$reviews(stars:4) || id:d", "b d"),
        ("$authors($c($reviews(stars:5)))", "a c"),
    ]);
    server.search(&ask("filter_by=$nope(a:1)")).refused(400, "nope");
    server.delete("/collections/reviews/documents?filter_by=$c(by:=y)").json(200);
    server.expect_filtered(&[("$reviews(id:*)", "a")]);
}

#[test]
fn joined_documents_are_shown_as_asked() {
    let server = library();
    let shown = |parameters: &str| server.answer(parameters)["hits"][0]["document"].take();
    let cases = [
        (
            "filter_by=id:a && $reviews(stars:5)",
            json!({"id": "a", "by": "x", "reviews": {"id": "1", "book": "a", "stars": 5}}),
        ),
        (
            "filter_by=id:a; include_fields=id,$authors(land) as who",
            json!({"id": "a", "who": {"land": "UK"}}),
        ),
        (
            "filter_by=id:a; include_fields=id,$authors(land, strategy: merge)",
            json!({"id": "a", "land": "UK"}),
        ),
        (
            "filter_by=id:b; include_fields=id,$reviews(stars, strategy: nest_array)",
            json!({"id": "b", "reviews": [{"stars": 4}]}),
        ),
        (
            "filter_by=id:a; include_fields=id,$reviews(stars, strategy: nest_array, sort_by: stars:asc, limit: 1, related_docs_count: n)",
            json!({"id": "a", "reviews": [{"stars": 2}], "n": 2}),
        ),
    ];
    for (parameters, expected) in cases {
        assert_eq!(shown(parameters), expected, "{parameters}");
    }
    server.get("/collections/c/documents/a?include_fields=$authors(land)").refused(400, "Outside a search");
}

#[test]
fn a_join_sorts_and_counts() {
    let server = library();
    server.expect_ranked(&[
        ("sort_by=$authors(born:desc)", "b c a d"),
        ("sort_by=$authors(born:asc)", "c a b d"),
    ]);
    let facet = server.answer("filter_by=$authors(id:*); facet_by=$authors(land)")["facet_counts"][0].take();
    let counts: Value = facet["counts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|value| json!([value["value"], value["count"]]))
        .collect();
    assert_eq!(counts, json!([["UK", 1], ["US", 1]]), "it counts authors, not books");
}

#[test]
fn joins_go_on_while_the_joined_collection_changes() {
    let server = library();
    let client = server.reconnected();
    let changes = std::thread::spawn(move || {
        for _ in 0..10 {
            for field in [
                json!({"name": "note", "type": "string", "optional": true}),
                json!({"name": "note", "drop": true}),
            ] {
                client.patch("/collections/authors", json!({"fields": [field]})).json(200);
            }
        }
    });
    while !changes.is_finished() {
        assert_eq!(server.answer("filter_by=$authors(land:=UK); facet_by=$authors(land)")["found"], 2);
    }
    changes.join().unwrap();
}

//! Searches that reach across references.

use serde_json::{Value, json};

use crate::support::{Server, ask, encode};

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
}

#[test]
fn every_read_shows_joined_documents() {
    let server = library();
    let read = |route: &str, parameters: &str| {
        server.get(&format!("/collections/c/documents{route}?{}", encode(&ask(parameters))))
    };
    let with_land = "include_fields=id,$authors(land, strategy: merge)";
    assert_eq!(read("/b", with_land).json(200), json!({"id": "b", "land": "US"}));
    read("/z", with_land).refused(404, "z");
    assert_eq!(
        read("/export", "filter_by=$reviews(stars:2); exclude_fields=by,$reviews(id, book)").lines(),
        [json!({"id": "a", "reviews": {"stars": 2}})]
    );
    for route in ["", "/export", "/a"] {
        read(route, "include_fields=$nope(a)").refused(400, "nope");
        read(route, "include_fields=$reviews(*, sort_by: stars:up)").refused(400, "stars:up");
    }

    let more: Vec<_> = (0..50).map(|at| json!({"id": format!("m{at}"), "by": "y"})).collect();
    server.import("c", "create", &more);
    let all = read("/export", with_land).lines();
    assert_eq!(all[2..4], [json!({"id": "c", "land": "UK"}), json!({"id": "d"})]);
    assert_eq!(all[4..], (0..50).map(|at| json!({"id": format!("m{at}"), "land": "US"})).collect::<Vec<_>>());
    let first = read("", &format!("{with_land}; offset=1; limit=20")).json(200);
    assert_eq!(first["documents"], json!(all[1..21]));
    let cursor = first["next_cursor"].as_str().unwrap();
    let rest = read("", &format!("{with_land}; cursor={cursor}; limit=40")).json(200);
    assert_eq!(rest, json!({"found": 54, "documents": all[21..], "next_cursor": null}));
}

#[test]
fn of_two_references_to_one_collection_a_join_follows_the_first() {
    let server = library();
    let person = |name| json!({"name": name, "type": "string", "reference": "authors.id"});
    server.create(json!({"name": "letters", "fields": [person("to"), person("from")]}));
    server.import("letters", "create", &[json!({"id": "1", "from": "x", "to": "y"})]);
    let letter = server.get("/collections/letters/documents/1?include_fields=$authors(id)").json(200);
    assert_eq!(letter["authors"], json!({"id": "y"}));
}

#[test]
fn a_join_sorts_by_any_key_of_the_related_documents() {
    let server = library();
    let added = json!([
        {"name": "home", "type": "geopoint", "optional": true},
        {"name": "pen", "type": "string", "sort": true, "optional": true},
    ]);
    server.patch("/collections/authors", json!({"fields": added})).json(200);
    let authors = [
        json!({"id": "x", "home": [51.1, -1.0], "pen": "A Lady"}),
        json!({"id": "y", "home": [40.7, -74.0]}),
    ];
    server.import("authors", "update", &authors);
    server.expect_ranked(&[
        ("sort_by=$reviews(stars:asc)", "a b d c"),
        ("sort_by=$reviews(stars(missing_values: first):desc)", "d c a b"),
        ("sort_by=$reviews(stars:asc); filter_by=$reviews(stars:>2)", "b a"),
        ("sort_by=$reviews(_eval(stars:4):desc)", "b a d c"),
        ("sort_by=$reviews(abs(stars - 4):asc)", "b a d c"),
        ("sort_by=$authors(home(42.0, -71.0):asc)", "b c a d"),
        ("sort_by=$authors(pen(missing_values: first):asc, born:asc)", "b d c a"),
        ("sort_by=$authors($c($reviews(stars:asc)))", "c a b d"),
        ("sort_by=$authors($c($reviews(stars:asc))); filter_by=$authors($c($reviews(stars:>2)))", "b c a"),
    ]);
    let page = server.answer("sort_by=$authors(pen:desc); per_page=1");
    let cursor = page["next_cursor"].as_str().unwrap();
    assert_eq!(server.ranked(&[("sort_by", "$authors(pen:desc)"), ("cursor", cursor)]), "a d b");
    for (sort_by, cause) in [
        ("$authors(_text_match:desc)", "have no `_text_match`"),
        ("$authors()", "inside its brackets"),
        ("$authors(born:asc):asc", "inside its brackets"),
        ("$authors(home(1):asc)", "sorts by distance"),
        ("$authors($c($authors($c($authors(born:asc)))))", "nesting"),
    ] {
        server.search(&[("sort_by", sort_by)]).refused(400, cause);
    }
}

#[test]
fn a_union_compares_joined_values() {
    let server = library();
    let searches = json!([
        {"collection": "c", "filter_by": "$authors(land:=US)", "sort_by": "$authors(born:asc)"},
        {"collection": "reviews", "filter_by": "id:1", "sort_by": "$c($authors(born:asc))"},
        {"collection": "authors", "sort_by": "born:asc"},
    ]);
    let reply = server.post("/multi_search?q=*", json!({"union": true, "searches": searches})).json(200);
    let ids: Value =
        reply["hits"].as_array().unwrap().iter().map(|hit| hit["document"]["id"].clone()).collect();
    assert_eq!(ids, json!(["1", "x", "b", "y"]));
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

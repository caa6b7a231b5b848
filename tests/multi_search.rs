//! Several searches in one request, side by side or as one union.

use serde_json::{Value, json};

use crate::support::Server;

fn two_collections() -> Server {
    let server = Server::start();
    for (name, prices) in [("old", [1, 4]), ("new", [2, 3])] {
        server.create(json!({"name": name, "fields": [{"name": "t", "type": "string"}, {"name": "price", "type": "int32"}]}));
        server.import(
            name,
            "create",
            &prices.map(|price| json!({"id": format!("{price}"), "t": "lamp", "price": price})),
        );
    }
    server
}

#[test]
fn each_search_has_its_slot_and_the_query_string_wins() {
    let server = two_collections();
    let searches = json!([{"collection": "old", "per_page": 2, "filter_by": "price:>0"}, {"collection": "gone"}, {"collection": "new", "filter_by": "price:3"}]);
    let reply = server
        .post("/multi_search?q=lamp&per_page=1&filter_by=price:%3C4", json!({"searches": searches}))
        .json(200);
    let results = &reply["results"];
    assert_eq!((&results[0]["found"], &results[0]["request_params"]["per_page"]), (&json!(1), &json!(1)));
    assert_eq!(results[1]["code"], 404);
    assert_eq!(results[2]["hits"][0]["document"]["id"], "3");
    server.post("/multi_search", json!({"searches": [{"q": ["x"]}]})).refused(400, "`q`");
    server.post("/multi_search", json!({"searches": vec![json!({}); 51]})).refused(400, "50");
    assert_eq!(server.post("/multi_search", json!({"searches": [{}]})).json(200)["results"][0]["code"], 404);
    server.post("/multi_search", json!({})).refused(400, "searches");
}

#[test]
fn a_union_merges_by_the_sort_keys() {
    let server = two_collections();
    let union =
        |query: &str, body: Value| server.post(&format!("/multi_search?q=lamp&{query}"), body).json(200);
    let origins = |reply: &Value| -> Value {
        let hits = reply["hits"].as_array().unwrap().iter();
        hits.map(|hit| json!([hit["document"]["price"], hit["collection"], hit["search_index"]])).collect()
    };
    let searches =
        json!([{"collection": "old"}, {"collection": "new"}, {"collection": "old", "filter_by": "price:4"}]);
    let reply = union("sort_by=price:asc&per_page=2&page=2", json!({"union": true, "searches": searches}));
    assert_eq!((origins(&reply), &reply["found"]), (json!([[3, "new", 1], [4, "old", 0]]), &json!(4)));
    let reply = union(
        "sort_by=price:desc&per_page=2",
        json!({"union": true, "remove_duplicates": false, "searches": searches}),
    );
    assert_eq!((origins(&reply), &reply["found"]), (json!([[4, "old", 0], [4, "old", 2]]), &json!(5)));
    let unlike = json!([{"collection": "old", "sort_by": "price:asc"}, {"collection": "new", "sort_by": "price:desc"}]);
    assert_eq!(union("", json!({"union": true, "searches": unlike}))["code"], 400);
}

#[test]
fn a_union_shows_each_group_once() {
    let facet = |name| json!({"name": name, "type": "string", "facet": true});
    let wares = [("Oak", "ash"), ("oak", "ash"), ("elm", "oak"), ("ash", "oak")];
    let wares: Vec<_> =
        wares.iter().zip(1..).map(|((top, legs), n)| json!({"top": top, "legs": legs, "n": n})).collect();
    let server =
        Server::holding(json!([facet("top"), facet("legs"), {"name": "n", "type": "int32"}]), &wares);
    let groups = |removes: bool, second: &str| {
        let searches = json!([{"filter_by": "n:[1, 3]", "group_by": "top"}, {"filter_by": "n:[2, 4]", "group_by": second}]);
        let body = json!({"union": true, "remove_duplicates": removes, "searches": searches});
        let reply = server.post("/multi_search?collection=c&q=*&sort_by=n:asc", body).json(200);
        let keys =
            reply["grouped_hits"].as_array().unwrap().iter().map(|group| group["group_key"][0].clone());
        json!([reply["found"], keys.collect::<Value>()])
    };
    assert_eq!(groups(true, "top"), json!([3, ["Oak", "elm", "ash"]]));
    assert_eq!(groups(false, "top"), json!([4, ["Oak", "oak", "elm", "ash"]]));
    assert_eq!(groups(true, "legs"), json!([4, ["Oak", "ash", "elm", "oak"]]));
}

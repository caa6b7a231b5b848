//! Every form of `sort_by`, and places on the globe.

use serde_json::{Value, json};

use crate::support::{Server, ask};

fn shop() -> Server {
    let fields = json!([
        {"name": "t", "type": "string", "sort": true},
        {"name": "price", "type": "float"},
        {"name": "rank", "type": "int32", "optional": true},
        {"name": "kind", "type": "string", "facet": true},
    ]);
    let documents = [
        json!({"id": "a", "t": "lamp", "price": 30, "rank": -3, "kind": "x"}),
        json!({"id": "b", "t": "Desk lamp", "price": 10, "rank": 0, "kind": "y"}),
        json!({"id": "c", "t": "lamps", "price": 20, "kind": "y"}),
        json!({"id": "d", "t": "chair", "price": 45, "rank": 8, "kind": "z"}),
    ];
    Server::holding(fields, &documents)
}

#[test]
fn each_form_gives_its_order() {
    shop().expect_ranked(&[
        ("sort_by=t:ASC", "d b a c"),
        ("sort_by=rank:asc", "a b d c"),
        ("sort_by=rank:desc", "d b a c"),
        ("sort_by=rank(missing_values: first):desc", "c d b a"),
        ("sort_by=_seq_id:asc", "a b c d"),
        ("sort_by=_eval(kind:=y):desc,price:asc", "b c a d"),
        ("sort_by=_eval([(price:>40):1, (kind:=x):5, (price:>15):3]):desc", "a c d b"),
        ("sort_by=price(origin: 22, func: gauss, scale: 10):desc", "c a b d"),
        ("sort_by=price(origin: 22, func: linear, scale: 100, offset: 15):desc", "c b a d"),
        ("sort_by=price(origin: 22, func: diff):desc", "c a b d"),
        ("q=lamp", "a b c"),
        ("q=lamp; sort_by=_text_match(buckets: 1):desc,price:asc", "b c a"),
        ("q=lamp; sort_by=_text_match(bucket_size: 2):desc,price:asc", "b a c"),
        ("sort_by=price - 4 * rank:desc", "a d b c"),
        ("sort_by=price*1e-3-1:asc", "b c a d"),
        ("sort_by=max(coalesce(rank, 9), price / 10):desc", "c d a b"),
        ("q=lamp; ranking=bm25; sort_by=_text_match * 100 / price:desc", "b a"),
    ]);
}

#[test]
fn accented_letters_sort_with_their_plain_ones() {
    let server =
        Server::with_texts(json!({"sort": true}), &["Zebra", "Émile", "Ærø", "café", "cafe", "Ezra"]);
    server.expect_ranked(&[("sort_by=t:asc", "c e d b f a")]);
    server.expect_filtered(&[("t:=CAFÉ", "d"), ("t:=[cafe,]", "e"), ("t:=É*", "b f")]);
}

#[test]
fn a_seed_fixes_a_shuffle() {
    let documents = Vec::from_iter((0..40).map(|n| json!({"id": format!("{n}")})));
    let server = Server::holding(json!([{"name": "t", "type": "string", "optional": true}]), &documents);
    let order = |sort_by| server.ranked(&[("sort_by", sort_by), ("per_page", "40")]);
    assert_eq!(order("_rand(42):asc"), order("_rand(42):asc"));
    assert_ne!(order("_rand(42):asc"), order("_rand(43):asc"));
    assert_ne!(order("_rand():asc"), order("_rand():asc"));
}

#[test]
fn groups_can_be_ordered_by_size() {
    let reply = shop().answer("group_by=kind; group_limit=1; sort_by=_group_found:desc,price:asc");
    let summary =
        |group: &Value| json!([group["group_key"], group["found"], group["hits"][0]["document"]["id"]]);
    let groups: Value = reply["grouped_hits"].as_array().unwrap().iter().map(summary).collect();
    assert_eq!(groups, json!([[["y"], 2, "b"], [["x"], 1, "a"], [["z"], 1, "d"]]));
    assert_eq!((&reply["found"], &reply["found_docs"]), (&json!(3), &json!(4)));
}

#[test]
fn arrays_share_a_group_only_with_the_same_elements_in_the_same_order() {
    let routes = [&["Oslo", "Bern"][..], &["Bern", "Oslo"], &["oslo", "BERN"], &["Bern", "Bern"], &["Bern"]];
    let documents = routes.map(|stops| json!({"stops": stops}));
    let mut server =
        Server::holding(json!([{"name": "stops", "type": "string[]", "facet": true}]), &documents);
    server.in_every_state(|server| {
        let reply = server.answer("group_by=stops; sort_by=_seq_id:asc");
        let summary = |group: &Value| json!([group["group_key"][0], group["found"]]);
        let groups: Value = reply["grouped_hits"].as_array().unwrap().iter().map(summary).collect();
        assert_eq!(groups, json!([[routes[0], 2], [routes[1], 1], [routes[3], 1], [routes[4], 1]]));
    });
}

#[test]
fn a_bad_sort_names_its_fault() {
    let server = shop();
    for (sort_by, cause) in [
        ("price +:asc", "character 8"),
        ("price(origin: 1, func: cubic, scale: 1):asc", "func"),
        ("_group_found:desc", "group_by"),
        ("price:asc,", "comma"),
    ] {
        server.search(&[("sort_by", sort_by)]).refused(400, cause);
    }
}

fn places() -> Server {
    let fields = json!([
        {"name": "at", "type": "geopoint", "optional": true},
        {"name": "zone", "type": "geopolygon", "optional": true},
        {"name": "n", "type": "int32"},
    ]);
    let documents = [
        json!({"id": "louvre", "at": [48.8606, 2.3376], "n": 1, "zone": [48, 2, 48, 3, 49, 3, 49, 2]}),
        json!({"id": "tower", "at": [48.8584, 2.2945], "n": 2}),
        json!({"id": "london", "at": [51.5074, -0.1278], "n": 3}),
        json!({"id": "taveuni", "at": [-16.8, -179.99], "n": 4, "zone": [-16, 179, -16, -179, -17, -179, -17, 179]}),
        json!({"id": "nowhere", "n": 5}),
    ];
    Server::holding(fields, &documents)
}

#[test]
fn places_are_filtered_by_circle_and_polygon() {
    places().expect_filtered(&[
        ("at:(48.8606, 2.3376, 3 km)", "louvre"),
        ("at:(48.8606, 2.3376, 2 mi)", "louvre tower"),
        ("at:([48.8606, 2.3376], radius: 400km, exact_filter_radius: 5km)", "london louvre tower"),
        ("at:(48, 2.3, 49, 2.3, 49, 3, 48, 3)", "louvre"),
        ("at:([48, 3, 49, 3, 49, 2.3, 48, 2.3])", "louvre"),
        ("at:[(51.5, -0.12, 5 km), (48.8584, 2.2945, 1 km)]", "london tower"),
        ("at:(-16.8, 179.99, 5 km)", "taveuni"),
        ("at:(-16, 179, -16, -179, -17, -179, -17, 179)", "taveuni"),
        ("!(at:(48.86, 2.33, 1000 km))", "nowhere taveuni"),
        ("at:(-90, -180, 90, -180, 90, 180, -90, 180)", "london louvre taveuni tower"),
        ("at:(0, -100, 50, -100, 50, 0, 50, 100, 0, 100, 0, 0)", "louvre tower"),
        // The edge along 48° bows north of Paris. Those of a zoomed-out map do not.
        ("at:(48, -20, 60, -20, 60, 25, 48, 25)", "london"),
        ("at:(40, -20, 48, -20, 48, 25, 40, 25)", "louvre tower"),
        ("at:(50, 85, 50, -85, 30, -85, 30, 85)", "louvre tower"),
        ("zone:(48.5, 2.5)", "louvre"),
        ("zone:(49.001, 2.5)", "louvre"),
        ("zone:(-16.5, 179.5)", "taveuni"),
        ("zone:(-16.5, 0)", ""),
    ]);
}

#[test]
fn places_are_sorted_by_distance() {
    let server = places();
    server.expect_ranked(&[
        ("sort_by=at(48.86, 2.34):asc", "louvre tower london taveuni nowhere"),
        ("sort_by=at:asc", "tower louvre london taveuni nowhere"),
        ("sort_by=at(48.86, 2.34):desc", "taveuni london tower louvre nowhere"),
        ("sort_by=at(48.86, 2.34, exclude_radius: 10km):asc,n:desc", "tower louvre london taveuni nowhere"),
        ("sort_by=at(48.86, 2.34, precision: 500km):asc,n:desc", "london tower louvre taveuni nowhere"),
    ]);
    let meters =
        server.answer("sort_by=at(48.8606, 2.3376):asc")["hits"][1]["geo_distance_meters"]["at"].as_u64();
    assert!(matches!(meters, Some(3160..=3165)), "{meters:?}");
    let shown =
        |key: &str| server.answer(&format!("sort_by={key}:asc"))["hits"][1]["geo_distance_meters"].take();
    assert_eq!(
        [shown("at(48.86, 2.34, exclude_radius: 10km)"), shown("at")],
        [json!({"at": 0}), json!(null)]
    );
    let far = server.answer("sort_by=at(-41.1394, 2.3376):asc; filter_by=at:(48.8606, 2.3376, 0.01 km)");
    assert_eq!(far["hits"][0]["geo_distance_meters"]["at"], 10_005_389, "a quarter of the way round");
    server.search(&ask("filter_by=at:(91, 0, 1 km)")).refused(400, "at");
}

#[test]
fn backticks_let_a_formula_name_any_field() {
    let fields = json!([{"name": "list-price", "type": "int32"}, {"name": "tax:eu", "type": "int32"}]);
    let ware = |(id, price, tax)| json!({"id": id, "list-price": price, "tax:eu": tax});
    let server = Server::holding(fields, &[("a", 10, 9), ("b", 12, 1), ("c", 11, 4)].map(ware));
    server.expect_ranked(&[
        ("sort_by=`list-price`:asc", "a c b"),
        ("sort_by=`list-price` + abs(`tax:eu`):asc", "b c a"),
    ]);
    server.search(&[("sort_by", "2 * `list-price:asc")]).refused(400, "never closed");
}

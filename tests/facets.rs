//! The forms of `facet_by`, facet queries and aggregations.

use serde_json::{Value, json};

use crate::support::{Server, ask};

fn shop() -> Server {
    let server = Server::start();
    let fields = json!([
        {"name": "brand", "type": "string", "facet": true},
        {"name": "price", "type": "float", "facet": true},
        {"name": "maker", "type": "object", "facet": true},
    ]);
    server.create(json!({"name": "c", "fields": fields, "enable_nested_fields": true}));
    let rows = [
        ("Acme", -5.0, 2),
        ("Acme", 50.0, 2),
        ("Acme", 60.0, 2),
        ("Bolt Acorn", 99.5, 3),
        ("Bolt Acorn", 50.0, 3),
        ("한국 상사", 10.0, 9),
    ];
    let document = |(brand, price, rank)| json!({"brand": brand, "price": price, "maker": {"name": brand, "rank": rank}});
    server.import("c", "create", &rows.map(document));
    server
}

/// The first facet, as `highlighted:count, …`.
fn counts(server: &Server, parameters: &str) -> String {
    let facet = server.answer(parameters)["facet_counts"][0].take();
    let listed = |value: &Value| format!("{}:{}", value["highlighted"].as_str().unwrap(), value["count"]);
    Vec::from_iter(facet["counts"].as_array().unwrap().iter().map(listed)).join(", ")
}

#[test]
fn each_form_gives_its_counts() {
    let server = shop();
    let cases = [
        ("facet_by=brand", "Acme:3, Bolt Acorn:2, 한국 상사:1"),
        ("facet_by=brand(sort_by:_alpha:desc); max_facet_values=2", "한국 상사:1, Bolt Acorn:2"),
        ("facet_by=maker.name(sort_by:maker.rank:desc)", "한국 상사:1, Bolt Acorn:2, Acme:3"),
        ("facet_by=price; max_facet_values=1", "50:2"),
        ("facet_by=price(low:[, 50], high:[50, ])", "high:4, low:2"),
        ("facet_by=br*; filter_by=price:>50", "Acme:1, Bolt Acorn:1"),
        ("facet_by=brand; filter_by=price:>500", ""),
        ("facet_by=brand; facet_query=brand:ac", "<mark>Ac</mark>me:3, Bolt <mark>Ac</mark>orn:2"),
        ("facet_by=brand; facet_query=brand:acron", "Bolt <mark>Acorn</mark>:2"),
        ("facet_by=brand; facet_query=brand:acron; facet_query_num_typos=0", ""),
        ("facet_by=brand; facet_query=brand:bot", "<mark>Bol</mark>t Acorn:2"),
        ("facet_by=brand; facet_query=brand:accme", "<mark>Acme</mark>:3"),
        ("facet_by=brand; facet_query=brand:bx", ""),
        ("facet_by=brand; facet_query=brand:상", "한국 <mark>상</mark>사:1"),
    ];
    for (parameters, expected) in cases {
        assert_eq!(counts(&server, parameters), expected, "{parameters}");
    }
    assert_eq!(
        server.answer("facet_by=price; max_facet_values=1")["facet_counts"][0]["stats"],
        json!({"total_values": 5, "min": -5.0, "max": 99.5, "sum": 264.5, "avg": 264.5 / 6.0})
    );
    let with_parent = server.answer("facet_by=maker.name; facet_return_parent=maker.name");
    assert_eq!(with_parent["facet_counts"][0]["counts"][0]["parent"], json!({"name": "Acme", "rank": 2}));
    server.search(&ask("facet_by=price; facet_query=brand:a")).refused(400, "facet_by");
}

#[test]
fn a_value_that_leads_on_no_core_can_lead_overall() {
    let server = Server::start_with(&["--cores", "2"]);
    server.create(json!({"name": "c", "fields": [{"name": "v", "type": "string[]", "facet": true}, {"name": "n", "type": "int32"}]}));
    // Many rivals have all three of their documents on one core, and `spread` about two on each.
    let values = |n: u32| {
        [format!("rival{}", n / 3), if n.is_multiple_of(100) { "spread".into() } else { format!("own{n}") }]
    };
    server.import("c", "create", &Vec::from_iter((0..400).map(|n| json!({"v": values(n), "n": n}))));
    assert_eq!(counts(&server, "facet_by=v; max_facet_values=1"), "spread:4");
    assert!(
        counts(&server, "facet_by=v(top_k:true); sort_by=n:desc; max_facet_values=1000").contains("spread:2")
    );
}

#[test]
fn aggregations_cover_all_matches_and_each_group() {
    let server = shop();
    let all = "count(),distinct(brand),sum(price),min(price),max(maker.rank),percentiles(price,50,100),histogram(price,50)";
    let expected = json!({
        "count()": 6, "distinct(brand)": 3, "sum(price)": 264.5, "min(price)": -5.0, "max(maker.rank)": 9,
        "percentiles(price,50,100)": {"50": 50.0, "100": 99.5},
        "histogram(price,50)": [
            {"from": -50.0, "to": 0.0, "count": 1},
            {"from": 0.0, "to": 50.0, "count": 1},
            {"from": 50.0, "to": 100.0, "count": 4},
        ],
    });
    assert_eq!(server.answer(&format!("per_page=0; aggregations={all}"))["aggregations"], expected);
    let grouped = server.answer("group_by=brand; group_limit=1; sort_by=price:asc; aggregations=avg(price)");
    assert_eq!(grouped["grouped_hits"][0]["aggregations"], json!({"avg(price)": 35.0}));
    server.search(&ask("aggregations=sum(brand)")).refused(400, "not an indexed number");
}

#[test]
fn a_histogram_of_decimals_has_decimal_edges() {
    let server =
        Server::holding(json!([{"name": "p", "type": "float"}]), &[0.3, 0.39, 0.7].map(|p| json!({"p": p})));
    assert_eq!(
        server.answer("aggregations=histogram(p,0.1)")["aggregations"]["histogram(p,0.1)"],
        json!([{"from": 0.3, "to": 0.4, "count": 2}, {"from": 0.7, "to": 0.8, "count": 1}])
    );
}

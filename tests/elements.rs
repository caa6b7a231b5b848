//! Filters on arrays of objects, and on what is missing or empty.

use serde_json::{Value, json};

use crate::support::Server;

#[test]
fn one_element_can_be_made_to_meet_every_condition() {
    let server = Server::start();
    let fields = json!([{"name": "parts", "type": "object[]", "optional": true}, {"name": "note", "type": "string", "optional": true}]);
    server.create(json!({"name": "c", "fields": fields, "enable_nested_fields": true}));
    let documents = [
        json!({"id": "a", "parts": [{"color": "dark red", "qty": 9}, {"color": "blue", "qty": 1}], "note": "Red Shoe"}),
        json!({"id": "b", "parts": [{"qty": 7}, {"color": "red", "qty": 1}, {"color": "blue", "qty": 9}], "note": ""}),
        json!({"id": "c", "parts": [], "note": null}),
        json!({"id": "d", "note": "shoe, red"}),
    ];
    server.import("c", "create", &documents);
    server.expect_filtered(&[
        ("parts.color:red && parts.qty:>5", "a b"),
        ("parts.{color:red && qty:>5}", "a"),
        ("parts.{color:=red && qty:>5}", ""),
        ("parts.{color:!=blue && qty:7}", "b"),
        ("parts.{(color:blue || color:=red) && qty:<2}", "a b"),
        ("!(parts.{color:blue && qty:9})", "a c d"),
        ("_exists(note)", "a b d"),
        ("!_exists(parts)", "d"),
        ("_empty(parts)", "c"),
        ("_empty(note)", "b"),
        ("note:sho*", "a d"),
        ("note:=Red Sh*", "a"),
        ("note:\"red shoe\"", "a"),
    ]);
}

#[test]
fn filters_on_long_arrays_agree_with_a_plain_scan() {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut parts = |_| {
        let count = if rng.u8(..10) == 0 { rng.usize(..90) } else { rng.usize(..6) };
        Vec::from_iter((0..count).map(|_| (rng.u32(..12), rng.u32(..400))))
    };
    let all = Vec::from_iter((0..3000).map(&mut parts));
    let objects =
        |parts: &[(u32, u32)]| parts.iter().map(|(a, b)| json!({"a": a, "b": b})).collect::<Value>();
    for level in shrike::simd::SimdLevel::supported() {
        let server = Server::start_with(&["--cores", "1", "--simd", level.name()]);
        let fields = json!([{"name": "p", "type": "object[]"}]);
        server.create(json!({"name": "c", "fields": fields, "enable_nested_fields": true}));
        server.import("c", "create", &Vec::from_iter(all.iter().map(|parts| json!({"p": objects(parts)}))));
        let check = |filter: String, test: &dyn Fn(&(u32, u32)) -> bool| {
            let count = all.iter().filter(|parts| parts.iter().any(test)).count() as u64;
            let found = [format!("!({filter})"), filter.clone()]
                .map(|filter| server.found(&[("filter_by", &filter)]));
            assert_eq!(found, [3000 - count, count], "{filter} at {level}");
        };
        for (a, b) in [(0, 5), (3, 200), (11, 390)] {
            check(format!("p.b:>={b}"), &|part| part.1 >= b);
            check(format!("p.b:[{b},77,301]"), &|part| [b, 77, 301].contains(&part.1));
            check(format!("p.{{a:{a} && b:>={b}}}"), &|part| part.0 == a && part.1 >= b);
            check(format!("p.{{a:[{a},7] && b:<{b}}}"), &|part| [a, 7].contains(&part.0) && part.1 < b);
        }
    }
}

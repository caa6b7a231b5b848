//! The edges of `filter_by`. Its ordinary meaning is held to the model.

use serde_json::json;

use crate::support::Server;

fn server() -> Server {
    let field = |name, kind| json!({"name": name, "type": kind, "optional": true});
    let fields = [
        ("s", "string"),
        ("tints", "string[]"),
        ("p", "float"),
        ("n", "int64"),
        ("i", "int32"),
        ("ok", "bool"),
    ];
    let long = "a long title that goes on and on, far past what a plain text field keeps in its column";
    Server::holding(
        fields.map(|(name, kind)| field(name, kind)).into_iter().collect(),
        &[
            json!({"id": "a", "s": "Hill && Dale (UK), Ltd", "tints": ["red"], "p": 19.99, "n": 9007199254740993i64}),
            json!({"id": "b", "s": "7.5", "tints": ["blue"], "p": -0.0, "n": 9007199254740992i64, "ok": true}),
            json!({"id": "c", "s": "75", "n": i64::MIN, "ok": false}),
            json!({"id": "d", "s": "C++", "tints": ["red", "blue"], "p": 20}),
            json!({"id": "e", "s": "c#", "tints": []}),
            json!({"id": "f", "s": long}),
            json!({"id": "g", "s": format!("{long}!")}),
        ],
    )
}

#[test]
fn each_filter_keeps_what_it_says() {
    let server = server();
    let cases = [
        ("s:=`Hill && Dale (UK), Ltd`", "a"),
        ("s:=[`hill && dale (uk), ltd`, 75]", "a c"),
        ("s:dale hill", "a"),
        ("s:\"dale hill\"", ""),
        ("s:\"hill dale\"", "a"),
        ("s:=75", "c"),
        ("s:=c++", "d"),
        ("s:c", "d e"),
        ("s:=`A long title that goes on and on, far past what a plain text field keeps in its column`", "f"),
        ("tints:!=red", "b c e f g"),
        ("tints:![red, blue]", "c e f g"),
        ("tints:=red && tints:=blue", "d"),
        ("p:=19.99", "a"),
        ("p:<=19.99", "a b"),
        ("p:>19.99", "d"),
        ("p:=0", "b"),
        ("p:[<0.5, 19.995..20]", "b d"),
        ("n:>9007199254740992", "a"),
        ("n:<-9223372036854775808", ""),
        ("n:[9..3]", ""),
        ("ok:!=true && n:<0", "c"),
        ("id:!=[a,b,nope] && p:>0", "d"),
        ("id:a || id:b && p:<1", "b"),
        ("id:a || (id:b && p:<1)", "a b"),
        ("!(p:>0 || s:c) && id:*", "b c f g"),
        ("p:[] || tints:=[ ] || id:>[]", ""),
        ("tints:!=[] && p:[, 20,, 0]", "b d"),
        ("s:?!", ""),
        ("s:[++, dale]", "a"),
        ("  ", "a b c d e f g"),
    ];
    for (filter, expected) in cases {
        assert_eq!(server.matching(&[("filter_by", filter)]), expected, "{filter}");
    }
}

#[test]
fn long_filters_are_complete() {
    let server = server();
    let numbers: Vec<_> = (21..10_000).chain([20]).map(|number| number.to_string()).collect();
    assert_eq!(server.matching(&[("filter_by", &format!("p:[{}]", numbers.join(",")))]), "d");
    let chain: Vec<_> = (0..2500).rev().map(|number| format!("p:{number} || s:w{number}")).collect();
    assert_eq!(server.matching(&[("filter_by", &chain.join(" || "))]), "b d");
}

#[test]
fn a_bad_filter_is_refused_with_its_cause() {
    let server = server();
    let deep = format!("{}p:1{}", "(".repeat(5000), ")".repeat(5000));
    let cases = [
        ("nope:1", "`nope`"),
        ("p", "`field:value`"),
        ("p:", "expected a value"),
        ("p:1 &&", "`field:value`"),
        ("p:cheap", "`cheap` is not a number"),
        ("p:NaN", "not a number"),
        ("n:1.5", "whole number"),
        ("n:9223372036854775808", "64 bits"),
        ("i:<2147483648", "32 bits"),
        ("ok:yes", "neither true nor false"),
        ("s:>a", "only numbers"),
        ("s:[a,b", "`]`"),
        ("s:[a,", "expected a value"),
        ("s:``", "no word"),
        ("!(s:++)", "no word"),
        ("s:`open", "never closed"),
        ("p:1) || (p:2", "closes nothing"),
        (&deep, "limit of 100"),
        (&"p:1 && p:2 || ".repeat(3000), "limit of 100"),
    ];
    for (filter, cause) in cases {
        server.search(&[("filter_by", filter)]).refused(400, cause);
    }
}

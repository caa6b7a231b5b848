//! Nested, detected and hidden fields, `dirty_values` and stemming dictionaries.

use serde_json::{Value, json};

use crate::support::Server;

const DOCUMENTS: &str = "/collections/c/documents";

fn nested(fields: Value, documents: &[Value]) -> Server {
    let server = Server::start();
    server.create(json!({"name": "c", "enable_nested_fields": true, "fields": fields}));
    server.import("c", "create", documents);
    server
}

#[test]
fn every_leaf_of_an_object_is_indexed_and_the_shape_is_kept() {
    let documents = [
        json!({"id": "1", "boat": {"name": "Tern", "hull": {"feet": 31}}, "crew": [{"role": "cook"}, {"role": null}]}),
        json!({"id": "2", "boat": {"name": "Skua", "hull": null}, "crew": [{"role": "mate", "ages": [30, 31]}]}),
        json!({"id": "3", "boat": {}, "boat.flag": "red", "crew": []}),
    ];
    let fields =
        json!([{"name": "boat", "type": "object", "facet": true}, {"name": "crew", "type": "object[]"}]);
    let mut server = nested(fields, &documents);
    server.in_every_state(|server| {
        assert_eq!(
            server.field_types("c"),
            "boat:object crew:object[] boat.name:string boat.hull.feet:int64 crew.role:string[] \
             crew.ages:int64[] boat.flag:string"
        );
        assert_eq!(server.export("c"), documents);
        assert_eq!(server.filtered("boat.hull.feet:>30"), "1");
        assert_eq!(server.filtered("crew.role:=mate && crew.ages:31"), "2");
        assert_eq!(server.filtered("boat.flag:=red"), "3");
        assert_eq!(server.words("boat.name", "skua"), "2");
        let facet = &server.search(&[("facet_by", "boat.name")]).json(200)["facet_counts"][0];
        assert_eq!(facet["counts"].as_array().unwrap().len(), 2);
    });

    let updated = server.patch(&format!("{DOCUMENTS}/1"), json!({"boat": {"hull": {"feet": 12}}})).json(200);
    assert_eq!(updated["boat"], json!({"name": "Tern", "hull": {"feet": 12}}));
    assert_eq!(
        (server.filtered("boat.hull.feet:>30"), server.filtered("boat.hull.feet:12")),
        ("".into(), "1".into())
    );
    let shown = server.get(&format!("{DOCUMENTS}/2?include_fields=crew.role")).json(200);
    assert_eq!(shown, json!({"crew": [{"role": "mate"}]}));
    server.post(DOCUMENTS, json!({"boat": [], "crew": []})).refused(400, "must be of type object");
    server.post(DOCUMENTS, json!({"boat": {"name": 5}, "crew": []})).refused(400, "`boat.name`");
    server.post(DOCUMENTS, json!({"boat": {"name": "a"}, "boat.name": "b", "crew": []})).refused(400, "both");
}

#[test]
fn a_leaf_may_be_declared_alone() {
    let fields =
        json!([{"name": "a.b", "type": "int32"}, {"name": "l.t", "type": "string[]", "optional": true}]);
    let long = "a very long value ".repeat(8);
    let server = nested(
        fields,
        &[
            json!({"id": "1", "a": {"b": 1, "c": 2}, "l": [{"t": "x"}, {"t": [long]}]}),
            json!({"id": "2", "a.b": 2}),
        ],
    );
    assert_eq!(server.field_types("c"), "a.b:int32 l.t:string[]");
    assert_eq!((server.filtered("a.b:1"), server.filtered("a.b:2")), ("1".into(), "2".into()));
    assert_eq!(server.filtered(&format!("l.t:=`{long}`")), "1");
    server.post(DOCUMENTS, json!({"a": {"b": null}})).refused(400, "`a.b` is declared");
    server.post(DOCUMENTS, json!({"a": {}})).refused(400, "`a.b` is declared");
    server.post(DOCUMENTS, json!({"a": [{"b": 1}]})).refused(400, "must be an array");
    let repeated = server.send("POST", DOCUMENTS, r#"{"id":"3","a":{"b":"x","n":1.50,"b":7}}"#);
    assert_eq!(repeated.text(201), r#"{"id":"3","a":{"n":1.50,"b":7}}"#);
}

#[test]
fn without_nesting_a_dotted_name_is_only_a_key() {
    let documents = [json!({"id": "1", "a.b": "x"}), json!({"id": "2", "a": {"b": "x"}})];
    let server = Server::holding(json!([{"name": "a.b", "type": "string", "optional": true}]), &documents);
    assert_eq!(server.filtered("a.b:=x"), "1");
}

#[test]
fn rules_detect_fields_in_line_order() {
    let fields = json!([
        {"name": ".*", "type": "auto"},
        {"name": ".*_facet", "type": "string*", "facet": true},
        {"name": "n_.*", "type": "int32"},
        {"name": "raw_.*", "type": "auto", "index": false},
        {"name": "any", "type": "auto"},
    ]);
    let documents = [
        json!({"id": "1", "tags": [], "code": "7", "tint_facet": "red", "raw_x": 1, "blob": {"k": 1}, "an_x": true}),
        json!({"id": "2", "tags": [1, 2.5], "code": 8, "sizes_facet": ["s"], "n_x": "5", "any": false}),
        json!({"id": "3", "blob": "text"}),
    ];
    let mut server = Server::holding(fields, &documents);
    server.in_every_state(|server| {
        assert_eq!(
            server.field_types("c"),
            ".*:auto .*_facet:string* n_.*:int32 raw_.*:auto tags:float[] code:string tint_facet:string \
             blob:string an_x:bool sizes_facet:string[] n_x:int32 any:bool"
        );
        assert_eq!(server.found(&[]), 3);
        assert_eq!(server.filtered("code:=8 && n_x:5 && tags:2.5 && any:false"), "2");
        assert_eq!(server.filtered("blob:=text"), "3");
        server.search(&[("facet_by", "tint_facet,sizes_facet")]).json(200);
    });
    server.patch(&format!("{DOCUMENTS}/3"), json!({"later": 4})).json(200);
    assert_eq!(server.filtered("later:4"), "3");
    server.post(DOCUMENTS, json!({"fresh": 1, "n_x": "many"})).refused(400, "`n_x`");
    assert!(!server.field_types("c").contains("fresh"));
    let too_many: Value = (0..5000).map(|key| (format!("k{key}"), 1)).collect();
    server.post(DOCUMENTS, too_many).refused(400, "at most 4096 fields");
}

#[test]
fn an_empty_array_leaves_the_type_to_a_later_write() {
    let empty = Vec::from_iter((0..8).map(|n| json!({"id": format!("e{n}"), "tags": [], "n": []})));
    let mut server = Server::holding(json!([{"name": ".*", "type": "auto", "facet": true}]), &empty);
    assert_eq!(server.field_types("c"), ".*:auto");
    server.post(DOCUMENTS, json!({"id": "1", "tags": ["Oak"], "n": 3})).json(201);
    server.settle();
    server.in_every_state(|server| {
        assert_eq!(server.field_types("c"), ".*:auto tags:string[] n:int64");
        assert_eq!((server.found(&[]), server.filtered("tags:=oak && n:3")), (9, "1".into()));
        server.patch(&format!("{DOCUMENTS}/e0"), json!({"tags": []})).json(200);
    });
}

#[test]
fn a_detected_integer_is_widened_and_never_truncated() {
    let documents = [
        json!({"id": "1", "n": 4, "o": {"m": [1]}}),
        json!({"id": "2", "n": 4.5}),
        json!({"id": "3", "n": 5, "o": {"m": [2, 2.25]}}),
    ];
    let mut server = nested(json!([{"name": ".*", "type": "auto"}]), &documents);
    server.in_every_state(|server| {
        assert_eq!(server.field_types("c"), ".*:auto o:object n:float o.m:float[]");
        assert_eq!(
            ["n:4", "n:4.5", "n:>4", "o.m:>2", "o.m:1"].map(|test| server.filtered(test)),
            ["1", "2", "2 3", "3", "1"]
        );
        assert_eq!(server.export("c"), documents);
    });
}

#[test]
fn writers_on_every_core_detect_fields_at_once() {
    let server = Server::start_with(&["--cores", "4"]);
    server.create(json!({"name": "c", "fields": [{"name": ".*", "type": "auto"}]}));
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let client = server.reconnected();
            let document = move |n: u32| {
                let widening = if n > 20 { json!(0.5) } else { json!(1) };
                json!({format!("own{writer}_{}", n % 8): n, format!("shared{}", n % 5): 1, "w": widening})
            };
            scope.spawn(move || client.import("c", "create", &Vec::from_iter((0..40).map(document))));
        }
    });
    assert_eq!(server.field_types("c").split(' ').count(), 1 + 32 + 5 + 1);
    assert_eq!(
        ["shared3:1", "own2_7:>0", "w:0.5"].map(|test| server.found(&[("filter_by", test)])),
        [32, 5, 76]
    );
}

#[test]
fn dirty_values_are_converted_dropped_or_refused() {
    let optional = |name: &str, kind: &str| json!({"name": name, "type": kind, "optional": true});
    let fields = json!([
        optional("s", "string"), optional("i", "int32"), optional("f", "float"), optional("b", "bool"),
        optional("l", "int64[]"), optional("o.n", "int32"), optional("p", "geopoint"),
        {"name": "r", "type": "int32"},
    ]);
    let server = nested(fields, &[]);
    let write = |mode: &str, members: &str| {
        let body = format!(r#"{{"id":"1","r":1,{members},"big":1234567890123456789012345}}"#);
        let reply = server.send("POST", &format!("{DOCUMENTS}?action=upsert&dirty_values={mode}"), body);
        (reply.status == 201).then(|| {
            let rest = reply.body.strip_suffix(r#","big":1234567890123456789012345}"#).unwrap();
            rest.strip_prefix(r#"{"id":"1","r":1"#).unwrap().trim_start_matches(',').to_owned()
        })
    };
    let convertible = [
        (r#""s":1.50"#, r#""s":"1.50""#),
        (r#""s":true"#, r#""s":"true""#),
        (r#""i":"-7""#, r#""i":-7"#),
        (r#""i":7.9"#, r#""i":7"#),
        (r#""i":true"#, r#""i":1"#),
        (r#""f":"2.5""#, r#""f":2.5"#),
        (r#""b":"false""#, r#""b":false"#),
        (r#""b":1"#, r#""b":true"#),
        (r#""p":["1.5",2]"#, r#""p":[1.5,2]"#),
    ];
    for (given, converted) in convertible {
        for (mode, expected) in [
            ("", None),
            ("reject", None),
            ("drop", Some("")),
            ("coerce_or_reject", Some(converted)),
            ("coerce_or_drop", Some(converted)),
        ] {
            assert_eq!(write(mode, given).as_deref(), expected, "{given} under {mode}");
        }
    }
    for given in [
        r#""i":"x""#,
        r#""i":3000000000"#,
        r#""f":"NaN""#,
        r#""b":2"#,
        r#""s":{}"#,
        r#""l":1"#,
        r#""p":[91,0]"#,
    ] {
        assert_eq!(
            (write("coerce_or_reject", given), write("coerce_or_drop", given)),
            (None, Some(String::new())),
            "{given}"
        );
    }
    assert_eq!(
        write("coerce_or_drop", r#""l":["x","2",3],"o":{"n":"4"}"#).unwrap(),
        r#""l":[2,3],"o":{"n":4}"#
    );
    assert_eq!(server.filtered("l:2 && o.n:4"), "1");
    let kept = server.patch(&format!("{DOCUMENTS}/1?dirty_values=drop"), json!({"o": {"n": "x"}})).status;
    assert_eq!((kept, server.filtered("o.n:4")), (200, "1".into()));
    server.post(&format!("{DOCUMENTS}?dirty_values=drop"), json!({"r": "x"})).refused(400, "`r`");
    server.post(&format!("{DOCUMENTS}?dirty_values=clean"), json!({"r": 1})).refused(400, "`dirty_values`");
}

#[test]
fn a_hidden_value_is_indexed_kept_and_never_shown() {
    let fields = json!([
        {"name": "secret", "type": "string", "store": false},
        {"name": "o.pin", "type": "int32", "store": false, "optional": true},
        {"name": "h_.*", "type": "auto", "store": false},
        {"name": "n", "type": "int32"},
    ]);
    let mut server = nested(fields, &[json!({"id": "2", "secret": "other", "n": 0})]);
    let written = json!({"id": "1", "secret": "heron", "o": {"pin": 42, "x": 1}, "h_a": "egret", "n": 1});
    assert_eq!(server.post(DOCUMENTS, written).json(201), json!({"id": "1", "o": {"x": 1}, "n": 1}));
    let shown = json!({"id": "1", "o": {"x": 1}, "n": 2});
    server.in_every_state(|server| {
        assert_eq!(server.patch(&format!("{DOCUMENTS}/1"), json!({"n": 2})).json(200), shown);
        assert_eq!(server.filtered("secret:=heron && o.pin:42 && h_a:egret"), "1");
        assert_eq!(server.get(&format!("{DOCUMENTS}/1")).json(200), shown);
        assert_eq!(server.export("c")[1], shown);
        assert!(!server.search(&[("filter_by", "n:2")]).text(200).contains("heron"));
    });
    assert_eq!(server.delete(&format!("{DOCUMENTS}/2")).json(200), json!({"id": "2", "n": 0}));
    assert_eq!(server.words("secret", "other"), "");

    server.patch("/collections/c", json!({"fields": [{"name": "secret", "drop": true}]})).json(200);
    server.in_every_state(|server| assert_eq!(server.export("c"), std::slice::from_ref(&shown)));
    assert_eq!(server.patch(&format!("{DOCUMENTS}/1"), json!({})).json(200), shown);
    assert_eq!(server.filtered("o.pin:42"), "1");
}

#[test]
fn a_dictionary_is_durable_and_fixed_while_a_field_uses_it() {
    let mut server = Server::start();
    let import =
        |server: &Server, lines: &str| server.send("POST", "/stemming/dictionaries/import?id=odd", lines);
    let (mice, geese) = (json!({"word": "mice", "root": "mouse"}), json!({"word": "geese", "root": "goose"}));
    let schema = json!({"name": "c", "fields": [{"name": "t", "type": "string", "stem_dictionary": "odd"}]});
    server.post("/collections", schema.clone()).refused(404, "`odd`");
    import(&server, &format!("{mice}\n{{\"word\":1}}")).refused(400, "Line 2");
    assert_eq!(import(&server, &format!("{mice}\r\n\n")).lines(), std::slice::from_ref(&mice));
    import(&server, &geese.to_string()).lines();
    assert_eq!(server.create(schema)["fields"][0]["stem"], true);
    server.import(
        "c",
        "create",
        &[json!({"id": "1", "t": "three mice"}), json!({"id": "2", "t": "goose running"})],
    );

    server.in_every_state(|server| {
        assert_eq!(["mouse", "geese", "runs"].map(|word| server.words("t", word)), ["1", "2", "2"]);
        assert_eq!(
            server.get("/stemming/dictionaries/odd").json(200),
            json!({"id": "odd", "words": [mice, geese]})
        );
        import(server, &mice.to_string()).refused(409, "`c` uses it");
        server.delete("/stemming/dictionaries/odd").refused(409, "`c` uses it");
    });
    assert_eq!(server.get("/stemming/dictionaries").json(200), json!({"dictionaries": ["odd"]}));
    server.delete("/collections/c").json(200);
    server.delete("/stemming/dictionaries/odd").json(200);
    server.in_every_state(|server| server.get("/stemming/dictionaries/odd").refused(404, "`odd`"));
}

#[test]
fn unusable_options_are_refused_with_their_cause() {
    let server = Server::start();
    let cases = [
        (json!({"name": "o", "type": "object"}), "`enable_nested_fields: true`"),
        (json!({"name": ".*_x", "type": "string", "optional": false}), "must be optional"),
        (json!({"name": "a)(.*", "type": "auto"}), "regular expression"),
        (json!({"name": "p", "type": "geopolygon[]"}), "unknown type"),
        (json!({"name": "i", "type": "image"}), "not supported"),
        (json!({"name": "n", "type": "int32", "stem": true}), "cannot be stemmed"),
        (json!({"name": "t", "type": "string", "locale": "?"}), "not a locale"),
        (json!({"name": "r", "type": "string", "reference": "other"}), "`collection.field`"),
        (json!({"name": "r", "type": "float", "reference": "other.id"}), "string or integer"),
        (json!({"name": "r", "type": "string", "async_reference": true}), "no `reference`"),
    ];
    for (field, cause) in cases {
        server.post("/collections", json!({"name": "c", "fields": [field]})).refused(400, cause);
    }
}

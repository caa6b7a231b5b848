//! Synonyms and stopwords.

use serde_json::{Value, json};

use crate::support::{Client, Server, ask};

fn add(server: &Client, id: &str, synonym: Value) {
    server.put(&format!("/collections/c/synonyms/{id}"), synonym).json(200);
}

/// Requires each query to find these ids, by both rankings, with no other loosening.
#[track_caller]
fn expect_found(server: &Client, cases: &[(&str, &str)]) {
    for (query, ids) in cases {
        for strict in
            ["prefix=false; num_typos=0; drop_tokens_threshold=0; split_join_tokens=off", "ranking=bm25"]
        {
            assert_eq!(server.matching(&ask(&format!("{strict}; q={query}"))), *ids, "{query}, {strict}");
        }
    }
}

#[test]
fn synonyms_go_one_way_or_many_and_may_be_several_words() {
    let texts = [
        "red sofa",
        "red couch",
        "new york flat",
        "nyc flat",
        "apple phone",
        "pixel",
        "smart phone",
        "T-Shirt",
        "tee",
        "北京大学",
        "pku",
    ];
    let server = Server::with_texts(json!({}), &texts);
    add(&server, "1", json!({"synonyms": ["Sofa", "couch"]}));
    add(&server, "2", json!({"synonyms": ["new york", "NYC"]}));
    add(&server, "3", json!({"root": "smart phone", "synonyms": ["apple phone", "pixel"]}));
    add(&server, "4", json!({"synonyms": ["t-shirt", "tee"]}));
    add(&server, "5", json!({"synonyms": ["北京大学", "PKU"]}));
    expect_found(
        &server,
        &[
            ("couch red", "a b"),
            ("flat nyc", "c d"),
            ("new york flat", "c d"),
            ("york", "c"),
            ("smart phone", "e f g"),
            ("pixel", "f"),
            ("tshirt", "h i"),
            ("t shirt", "h i"),
            ("tee", "h i"),
            ("北京大学", "j k"),
            ("pku", "j k"),
            ("\"red sofa\"", "a"),
            ("red -sofa", "b"),
            ("sofa; enable_synonyms=false", "a"),
        ],
    );
    assert_eq!(server.filtered("t:sofa"), "a");
    assert_eq!(server.matching(&ask("q=t:sofa AND red; syntax=advanced")), "a b");
    assert_eq!(
        server.answer("q=sofa; filter_by=id:b")["hits"][0]["highlight"]["t"]["snippet"],
        "red <mark>couch</mark>"
    );
    assert_eq!(
        server.answer("q=nyc; filter_by=id:c")["hits"][0]["highlight"]["t"]["snippet"],
        "<mark>new</mark> <mark>york</mark> flat"
    );
    assert_eq!(server.matching(&ask("q=nyc flet")), "c d", "the other words may still have typos");
    for (parameters, ids) in [
        ("q=cou", "b"),
        ("q=cou; synonym_prefix=true", "a b"),
        ("q=coich", "b"),
        ("q=coich; synonym_num_typos=1; typo_tokens_threshold=9", "a b"),
    ] {
        assert_eq!(server.matching(&ask(parameters)), ids, "{parameters}");
    }
}

#[test]
fn a_synonym_scores_as_what_it_stands_for() {
    let server =
        Server::with_texts(json!({}), &["tv stand", "telly stand", "television set stand", "tv on a stand"]);
    add(&server, "1", json!({"synonyms": ["tv", "telly", "television set"]}));
    for q in ["tv stand", "television set stand"] {
        let reply = server.answer(&format!("q={q}"));
        let scores: Vec<_> =
            reply["hits"].as_array().unwrap().iter().map(|hit| hit["text_match"].as_u64().unwrap()).collect();
        assert!(scores[0] == scores[2] && scores[2] > scores[3], "{reply}");
    }
    server.expect_ranked(&[("q=tv stand", "c b a d"), ("q=tv stand; demote_synonym_match=true", "a c b d")]);
}

#[test]
fn synonyms_pass_through_each_fields_rules() {
    let fields = json!([
        {"name": "t", "type": "string", "stem": true, "optional": true},
        {"name": "code", "type": "string", "symbols_to_index": ["+"], "optional": true},
        {"name": "de", "type": "string", "locale": "de", "optional": true},
    ]);
    let documents = [
        json!({"id": "a", "t": "television set stand"}),
        json!({"id": "b", "t": "tv stands"}),
        json!({"id": "c", "code": "cpp", "t": "cpp"}),
        json!({"id": "d", "de": "Toxin", "t": "toxin"}),
    ];
    let server = Server::holding(fields, &documents);
    add(&server, "1", json!({"synonyms": ["TV", "Television Sets"]}));
    add(&server, "2", json!({"synonyms": ["C++", "cpp"], "symbols_to_index": ["+"]}));
    add(&server, "3", json!({"synonyms": ["Gift", "Toxin"], "locale": "de"}));
    expect_found(
        &server,
        &[
            ("tv stand", "a b"),
            ("stand televisions set", "a b"),
            ("c++; query_by=code", "c"),
            ("c; query_by=code,t", ""),
            ("gift; query_by=de", "d"),
            ("gift; query_by=t", ""),
        ],
    );
}

#[test]
fn synonyms_are_not_chained_and_do_not_linger() {
    let mut server = Server::with_texts(json!({}), &["cab", "taxi", "hack"]);
    add(&server, "1", json!({"root": "cab", "synonyms": ["taxi"]}));
    add(&server, "2", json!({"root": "taxi", "synonyms": ["cab", "hack"]}));
    server.in_every_state(|server| {
        (0..6).for_each(|_| expect_found(&server.reconnected(), &[("cab", "a b"), ("taxi", "a b c")]))
    });
    let readers: Vec<_> = (0..8).map(|_| server.reconnected()).collect();
    readers.iter().for_each(|reader| expect_found(reader, &[("cab", "a b")]));
    ["1", "2"].iter().for_each(|id| _ = server.delete(&format!("/collections/c/synonyms/{id}")).json(200));
    readers.iter().for_each(|reader| expect_found(reader, &[("cab", "a")]));
    server.in_every_state(|server| expect_found(server, &[("cab", "a"), ("taxi", "b")]));
}

#[test]
fn expansion_is_bounded_and_says_so() {
    let server = Server::with_texts(json!({}), &["w x0 y w w w w w w w w w w"]);
    add(
        &server,
        "1",
        json!({"root": "w", "synonyms": (0..30).map(|n| format!("x{n} y")).collect::<Vec<_>>()}),
    );
    assert_eq!(server.answer("q=w").get("synonyms_cutoff"), None);
    let reply = server.answer(&format!("q={}", "w ".repeat(60)));
    assert_eq!((&reply["found"], &reply["synonyms_cutoff"]), (&json!(1), &json!(true)));
}

#[test]
fn pruning_with_synonyms_ranks_as_scoring_every_match_does() {
    let mut random = fastrand::Rng::with_seed(11);
    let mut words = |most| {
        (0..random.usize(1..=most))
            .map(|_| ["ab", "abs", "cd", "ef", "gh", "ij", "kl", "mn"][random.usize(..8)])
            .collect::<Vec<_>>()
            .join(" ")
    };
    let documents: Vec<_> =
        (0..1500).map(|id| json!({"id": id.to_string(), "own": id, "t": words(7), "u": words(3)})).collect();
    let fields = json!([{"name": "t", "type": "string", "stem": true}, {"name": "u", "type": "string"}, {"name": "own", "type": "int32", "facet": true}]);
    let server = Server::holding(fields, &documents);
    (0..6).for_each(|id| add(&server, &id.to_string(), json!({"synonyms": [words(3), words(1), words(2)]})));
    for round in 0..60 {
        let parameters = format!("q={}; demote_synonym_match={}", words(3), round % 2 == 0);
        let every = server.answer(&format!("{parameters}; group_by=own"));
        let best = every["grouped_hits"]
            .as_array()
            .unwrap()
            .iter()
            .map(|group| group["hits"][0]["document"]["id"].as_str().unwrap());
        assert_eq!(server.ranked(&ask(&parameters)), best.collect::<Vec<_>>().join(" "), "{parameters}");
    }
}

#[test]
fn sets_act_where_they_are_named() {
    let mut server = Server::with_texts(json!({}), &["sofa", "couch", "settee"]);
    let items = json!([{"id": "1", "synonyms": ["sofa", "couch"]}]);
    assert_eq!(
        server.put("/synonym_sets/home", json!({"items": items})).json(200),
        json!({"name": "home", "items": items})
    );
    expect_found(&server, &[("sofa", "a"), ("sofa; synonym_sets=home", "a b")]);
    server.search(&ask("synonym_sets=none")).refused(404, "synonym set `none`");
    server
        .post(
            "/collections",
            json!({"name": "d", "fields": [{"name": "id", "type": "string"}], "synonym_sets": ["none"]}),
        )
        .refused(404, "`none`");
    server.patch("/collections/c", json!({"synonym_sets": ["home"]})).json(200);
    server.put("/synonym_sets/home/items/2", json!({"root": "sofa", "synonyms": ["settee"]})).json(200);
    add(&server, "own", json!({"synonyms": ["x", "y"]}));
    server.in_every_state(|server| {
        expect_found(server, &[("sofa", "a b c")]);
        assert_eq!(
            server.get("/collections/c").json(200)["synonym_sets"],
            json!(["home", "c_synonyms_index"])
        );
        assert_eq!(server.get("/synonym_sets/home/items?offset=1&limit=5").json(200)[0]["id"], "2");
        assert_eq!(
            server.get("/collections/c/synonyms").json(200),
            json!({"synonyms": [{"id": "own", "root": "", "synonyms": ["x", "y"]}]})
        );
        assert_eq!(server.get("/synonyms").json(200)["synonyms"].as_array().unwrap().len(), 3);
    });
    for (body, cause) in [
        (json!({"items": [{"id": "1", "synonyms": []}]}), "1 to 1000"),
        (json!({"items": [{"id": "1", "synonyms": [" "]}]}), "blank"),
        (json!({"items": [{"synonyms": ["a"]}]}), "`id`"),
        (json!({"items": [items[0], items[0]]}), "Two items"),
    ] {
        server.put("/synonym_sets/home", body).refused(400, cause);
    }
    server.put("/synonym_sets/none/items/1", items[0].clone()).refused(404, "`none`");
    server.put("/synonym_sets/home", json!({"items": items})).json(200);
    server.in_every_state(|server| expect_found(server, &[("sofa", "a b")]));

    server.post("/collections?src_name=c", json!({"name": "copy"})).json(201);
    server.delete("/collections/c").json(200);
    server.create(json!({"name": "c", "fields": [{"name": "id", "type": "string"}]}));
    assert_eq!(
        server.get("/collections/c/synonyms").json(200),
        json!({"synonyms": []}),
        "its own went with it"
    );
    assert_eq!(server.get("/collections/copy/synonyms/own").json(200)["synonyms"], json!(["x", "y"]));
    assert_eq!(server.delete("/synonym_sets/home").json(200), json!({"name": "home"}));
}

#[test]
fn stopwords_are_taken_out_of_the_query() {
    let mut server =
        Server::with_texts(json!({}), &["lord of the rings", "rings", "the who", "modern", "ringside"]);
    let set = json!({"stopwords": ["The", "of", "don't"], "locale": "en"});
    assert_eq!(server.put("/stopwords/common", set).json(200)["id"], "common");
    add(&server, "1", json!({"synonyms": ["state of the art", "modern"]}));
    expect_found(
        &server,
        &[
            ("the rings", "a"),
            ("THE rings dont; stopwords=common", "a b"),
            ("of the; stopwords=common", ""),
            ("\"the rings\"; stopwords=common", "a"),
            ("state of the art; stopwords=common", "d"),
        ],
    );
    assert_eq!(server.matching(&ask("q=the rings; stopwords=common; syntax=advanced")), "a b");
    assert_eq!(server.matching(&ask("q=rings the; stopwords=common")), "a b", "the word before is no prefix");
    server.search(&ask("q=a; stopwords=none")).refused(404, "stopword set `none`");

    server.post("/collections/c/stopwords", json!({"words": ["lord", "The"]})).json(200);
    assert_eq!(
        server.post("/collections/c/stopwords", json!({"words": ["the", "a"]})).json(200),
        json!({"words": ["lord", "The", "a"]})
    );
    server.delete("/collections/c/stopwords/LORD").json(200);
    server.delete("/collections/c/stopwords/lord").refused(404, "stopword");
    server.in_every_state(|server| {
        expect_found(server, &[("the rings", "a b"), ("lord rings", "a")]);
        let all = server.get("/stopwords").json(200);
        assert_eq!(
            (&all["stopwords"][0]["id"], &all["collections"]),
            (&json!("common"), &json!([{"collection": "c", "words": ["The", "a"]}]))
        );
    });
}

#[test]
fn a_loose_match_finds_the_entry_that_was_meant() {
    let server = Server::with_texts(json!({}), &["sofa", "couch", "day bed", "phone", "pixel"]);
    add(&server, "1", json!({"synonyms": ["sofa", "couch", "day bed"]}));
    add(&server, "2", json!({"root": "phone", "synonyms": ["pixel"]}));
    expect_found(
        &server,
        &[
            ("cuoch; synonym_num_typos=1", "a b c"),
            ("couch; synonym_num_typos=1", "a b c"),
            ("cou; synonym_prefix=true", "a b c"),
            ("phome; synonym_num_typos=1", "d e"),
        ],
    );
    assert_eq!(server.matching(&ask("q=cuoch; synonym_num_typos=1")), "a b c");
}

#[test]
fn an_exclusion_has_no_synonyms_in_either_syntax() {
    let server = Server::with_texts(json!({}), &["nyc pizza", "gotham pizza"]);
    add(&server, "1", json!({"synonyms": ["nyc", "gotham"]}));
    assert_eq!(server.matching(&ask("q=pizza -nyc")), "b");
    for q in ["pizza -nyc", "pizza NOT nyc", "pizza -(nyc OR rome)", "pizza -t:nyc"] {
        assert_eq!(server.matching(&[("q", q), ("syntax", "advanced")]), "b", "{q}");
    }
}

#[test]
fn an_entry_is_looked_for_only_in_the_fields_that_it_applies_to() {
    let fields = json!([
        {"name": "t", "type": "string", "optional": true},
        {"name": "code", "type": "string", "symbols_to_index": ["+"], "optional": true},
        {"name": "de", "type": "string", "locale": "de", "optional": true},
    ]);
    let documents = [
        json!({"id": "a", "t": "c book toxin"}),
        json!({"id": "b", "t": "cpp book"}),
        json!({"id": "c", "code": "c++", "de": "Toxin"}),
    ];
    let server = Server::holding(fields, &documents);
    add(&server, "1", json!({"synonyms": ["C++", "cpp"], "symbols_to_index": ["+"]}));
    add(&server, "2", json!({"synonyms": ["Gift", "Toxin"], "locale": "de"}));
    let cases = [("cpp; query_by=t", "b"), ("cpp; query_by=t,code", "b c"), ("gift; query_by=t,de", "c")];
    expect_found(&server, &cases);
    for (query, ids) in cases {
        assert_eq!(server.matching(&ask(&format!("syntax=advanced; q={query}"))), ids, "{query}");
    }
}

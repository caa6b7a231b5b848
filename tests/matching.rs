//! Search as you type: prefixes, typos, infixes, joined and split words, and the words of many scripts.

use serde_json::json;

use crate::support::{Server, ask};

fn texts(texts: &[&str]) -> Server {
    Server::with_texts(json!({}), texts)
}

#[test]
fn every_completion_counts_unless_candidates_are_capped() {
    let mut documents = Vec::from_iter((0..500).map(|n| json!({"t": format!("har{n} shed")})));
    documents.push(json!({"id": "wanted", "t": "rusty harpoon"}));
    let server = Server::holding(json!([{"name": "t", "type": "string"}]), &documents);
    for (parameters, found) in
        [("q=h", 501), ("q=har", 501), ("q=har; max_candidates=7", 7), ("q=har; prefix=false", 0)]
    {
        assert_eq!(server.found(&ask(parameters)), found, "{parameters}");
    }
    server.expect_ranked(&[("q=rusty har", "wanted"), ("q=rusty har; max_candidates=1", "wanted")]);
    assert_eq!(server.found(&ask("filter_by=t:har*; max_filter_by_candidates=2")), 501);
}

#[test]
fn typos_are_tried_only_while_there_are_too_few_hits() {
    let server = texts(&["keyboard", "keyboart", "молоко", "cat", "model 4500"]);
    server.expect_ranked(&[
        ("q=keyboard", "a"),
        ("q=keyboard; typo_tokens_threshold=2", "a b"),
        ("q=keyboard; exhaustive_search=true", "a b"),
        ("q=ekyboard", "a"),
        ("q=kyebo", "b a"),
        ("q=kyebo; num_typos=0", ""),
        ("q=малоко; num_typos=1; prefix=false", "c"),
        ("q=cut", ""),
        ("q=cut; min_len_1typo=3", "d"),
        ("q=4501", "e"),
        ("q=4501; enable_typos_for_numerical_tokens=false", ""),
    ]);
    let relaxed = &server.answer("q=ekyboard")["relaxed"];
    assert_eq!((&relaxed["typos"], &relaxed["corrected"]), (&json!(1), &json!({"ekyboard": ["keyboard"]})));
    assert_eq!(server.answer("q=keyboard").get("relaxed"), None);
}

#[test]
fn words_are_joined_split_and_dropped() {
    let server = texts(&["basketball hoop", "note book", "green tea", "black coffee"]);
    server.expect_ranked(&[
        ("q=basket ball; num_typos=0", "a"),
        ("q=notebook; num_typos=0", "b"),
        ("q=notebook; num_typos=0; split_join_tokens=off", ""),
        ("q=green coffee", "c"),
        ("q=green coffee; drop_tokens_mode=left_to_right", "d"),
        ("q=green coffee; drop_tokens_mode=both_sides:2", "d c"),
        ("q=green coffee; drop_tokens_threshold=0", ""),
        ("q=green coffee; match=any", "d c"),
    ]);
    assert_eq!(server.answer("q=green coffee")["relaxed"]["dropped"], json!(["coffee"]));
    assert_eq!(server.answer("q=notebook")["relaxed"]["split_or_joined"], true);
}

#[test]
fn the_halves_of_a_split_word_may_be_apart_if_somewhere_they_are_not() {
    let server = texts(&["rain coat", "coat for light rain", "rain boots", "天下和气"]);
    server.expect_ranked(&[("q=raincoat; num_typos=0", "a b"), ("q=天气; drop_tokens_threshold=0", "")]);
    for mode in ["fallback", "always"] {
        let ask = |q| format!("q={q}; num_typos=0; split_join_tokens={mode}");
        server.expect_ranked(&[(&ask("coatlight"), ""), (&ask("lightrain"), "b")]);
    }
}

#[test]
fn an_infix_needs_its_field_option() {
    let server = Server::with_texts(json!({"infix": true}), &["gh100037", "100 days", "x100"]);
    server.expect_ranked(&[
        ("q=100", "b"),
        ("q=100; infix=fallback", "b"),
        ("q=0003; infix=fallback; num_typos=0", "a"),
        ("q=100; infix=always", "b c a"),
        ("q=100; infix=always; max_extra_prefix=1", "b c"),
        ("q=100; infix=always; max_extra_suffix=2", "b c"),
    ]);
    texts(&[]).search(&ask("q=x; infix=always")).refused(400, "infix");
}

#[test]
fn punctuated_words_are_found_whole_and_in_parts() {
    let server = texts(&["T-Shirt", "XR-200/B", "XR 200 B mount", "kim+news@mail.example"]);
    for q in ["tshirt", "t-shirt", "t shirt", "shirt"] {
        assert_eq!(server.ranked(&[("q", q), ("num_typos", "0"), ("split_join_tokens", "off")]), "a", "{q}");
    }
    server.expect_ranked(&[
        ("q=XR-200/B", "b c"),
        ("q=xr200b", "b"),
        ("q=kim+news@mail.example", "d"),
        ("q=news", "d"),
    ]);
}

#[test]
fn the_exact_spelling_ranks_first() {
    texts(&["schön", "schon"]).expect_ranked(&[("q=schön", "a b"), ("q=schon", "b a")]);
    let turkish = Server::with_texts(json!({"locale": "tr"}), &["ILIK SU", "İzmir"]);
    turkish.expect_ranked(&[("q=ılık; num_typos=0", "a"), ("q=izmir; num_typos=0", "b")]);
}

#[test]
fn stems_meet_and_an_unfinished_word_still_completes() {
    let server = Server::with_texts(json!({"stem": true}), &["running dogs", "a dog runs", "runway"]);
    server.expect_ranked(&[
        ("q=runs dog; num_typos=0", "b a"),
        ("q=running; num_typos=0; prefix=false", "a b"),
        ("q=runni; num_typos=0", "a"),
    ]);
    let german = Server::with_texts(json!({"stem": true, "locale": "de"}), &["Die Häuser"]);
    german.expect_ranked(&[("q=haus; num_typos=0; prefix=false", "a")]);
}

#[test]
fn text_without_spaces_is_parted_into_words() {
    let server = texts(&["京都の古い寺", "北京天气预报", "ฉันชอบกินข้าวผัด", "𠮷野家"]);
    server.expect_ranked(&[("q=京都の寺", "a"), ("q=天气北京", "b"), ("q=ข้าวผัด", "c"), ("q=𠮷", "d")]);
}

#[test]
fn a_locale_adds_its_second_spelling() {
    let chinese = Server::with_texts(json!({"locale": "zh"}), &["愛國主義", "爱国"]);
    assert_eq!([chinese.matching(&ask("q=爱国")), chinese.matching(&ask("q=愛國"))], ["a b", "a b"]);
    let russian =
        Server::with_texts(json!({"locale": "ru", "stem": true}), &["Привет, школы", "privet", "ь"]);
    russian.expect_ranked(&[
        ("q=привет", "a b"),
        ("q=shkoly", "a"),
        ("q=школа; num_typos=0", "a"),
        ("q=ь", "c"),
    ]);
    assert_eq!(russian.matching(&ask("q=privet")), "a b");
    for q in ["q=шк", "q=shk"] {
        assert_eq!(russian.answer(q)["hits"][0]["highlight"]["t"]["snippet"], "Привет, <mark>шк</mark>олы");
    }
    Server::with_texts(json!({"locale": "el"}), &["Καλημέρα"])
        .expect_ranked(&[("q=kalimera; num_typos=0", "a")]);
}

#[test]
fn words_ten_apart_are_near_and_eleven_apart_are_not() {
    let apart = |gap: usize| format!("fox {}hen", "x ".repeat(gap - 1));
    texts(&[&apart(10), &apart(11), &apart(30)]).expect_ranked(&[("q=fox hen", "a c b")]);
}

fn two_fields(rows: &[(&str, &str)]) -> Server {
    let fields = json!([{"name": "t", "type": "string"}, {"name": "u", "type": "string"}]);
    let document = |((t, u), id): (&(&str, &str), char)| json!({"id": id, "t": t, "u": u});
    Server::holding(fields, &Vec::from_iter(rows.iter().zip('a'..).map(document)))
}

#[test]
fn a_typo_or_completion_costs_in_fields_that_lack_its_word() {
    two_fields(&[("tall ladder", "grey"), ("tall and grey", "ladder")]).expect_ranked(&[
        ("q=tall grey ladd; query_by=t,u", "a b"),
        ("q=tall grey laddre; query_by=t,u; prefix=false", "a b"),
    ]);
}

#[test]
fn a_mistyped_word_is_completed_only_past_what_its_typos_explain() {
    texts(&["secret", "secrets", "secretary"]).expect_ranked(&[("q=sercet", "b a c"), ("q=secre", "c b a")]);
}

#[test]
fn a_field_of_just_two_of_the_words_is_exact_and_of_one_is_not() {
    two_fields(&[("oak desk", "small"), ("old oak desk", "small")])
        .expect_ranked(&[("q=small oak desk; query_by=t,u", "a b")]);
    two_fields(&[("desk", "too small"), ("old desk", "too small")])
        .expect_ranked(&[("q=small desk; query_by=t,u", "b a")]);
}

#[test]
fn a_dropped_word_counts_where_a_hit_has_it_as_typed() {
    let server = texts(&["a lamp, green", "green lamps", "green sofa"]);
    server.expect_ranked(&[("q=green velvet lamp", "a c b")]);
    let matched = &server.answer("q=green velvet lamp")["hits"][0]["text_match_info"];
    assert_eq!((&matched["tokens_matched"], &matched["num_tokens_dropped"]), (&json!(2), &json!(1)));
}

#[test]
fn max_weight_scores_the_first_of_equally_heavy_fields() {
    two_fields(&[("plum and jam", "toast"), ("plum", "plum jam")]).expect_ranked(&[
        ("q=plum jam; query_by=t,u; query_by_weights=2,2; text_match_type=max_weight", "a b"),
        ("q=plum jam; query_by=u,t; query_by_weights=2,2; text_match_type=max_weight", "b a"),
    ]);
}

#[test]
fn a_match_is_as_early_as_a_lone_words_last_place_or_the_last_of_several_words() {
    texts(&["the owl", "owl meets owl"]).expect_ranked(&[("q=owl; prioritize_token_position=true", "a b")]);
    let apart = |before: usize, gap: usize| format!("{}fox {}hen", "x ".repeat(before), "x ".repeat(gap));
    texts(&[&apart(3, 12), &apart(0, 20)])
        .expect_ranked(&[("q=fox hen; prioritize_token_position=true", "a b")]);
}

#[test]
fn a_word_typed_twice_does_not_hide_a_gap() {
    texts(&["an old mill", "old stone mill"]).expect_ranked(&[("q=old mill mill", "a b")]);
    let apart = |gap: usize| format!("old {}mill", "x ".repeat(gap - 1));
    texts(&[&apart(9), &apart(10)]).expect_ranked(&[("q=old mill mill", "a b")]);
}

#[test]
fn an_unknown_ranking_option_is_taken_for_its_default() {
    texts(&["sun flower"]).expect_ranked(&[
        ("q=sun; text_match_type=best", "a"),
        ("q=sun; query_by_weights=heavy", "a"),
        ("q=sunflower; num_typos=0; split_join_tokens=maybe", "a"),
    ]);
}

#[test]
fn an_exploding_query_ends_at_its_deadline() {
    let word =
        |n: u32| String::from_iter((0..5).map(|place| char::from(b'a' + (n / 7u32.pow(place) % 7) as u8)));
    let text = |n: u32| Vec::from_iter((0..40).map(|at| word(n * 31 + at * 977))).join(" ");
    let documents = Vec::from_iter((0..20_000).map(|n| json!({"t": text(n)})));
    let server = Server::holding(json!([{"name": "t", "type": "string"}]), &documents);
    let parameters = format!(
        "q={}; exhaustive_search=true; split_join_tokens=always; min_len_2typo=3; search_cutoff_ms=0",
        text(1)
    );
    assert_eq!(server.answer(&parameters)["search_cutoff"], true);
}

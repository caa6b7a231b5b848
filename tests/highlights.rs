//! Marks and snippets, in both shapes.

use serde_json::{Value, json};

use crate::support::Server;

const TAGS: &str = "highlight_start_tag=[; highlight_end_tag=]";

fn first_hit(server: &Server, parameters: &str) -> Value {
    server.answer(&format!("{TAGS}; {parameters}"))["hits"][0].take()
}

#[test]
fn marks_land_on_the_stored_text() {
    let cases = [
        ("q=café", "[cafe\u{301}] au lait"),
        ("q=strasse izmir", "Große [İzmir] [Straße]"),
        ("q=寺", "京都の古い[寺]"),
        ("q=天气", "北京[天气]预报"),
        ("q=runn", "[Runn]ing late"),
        ("q=gross", "[Groß]e İzmir Straße"),
        ("q=keybaord", "A [keyboard]!"),
        ("q=lantr", "[lantern] lit"),
        ("q=harbr", "[harbo]ur, calm"),
        ("q=seaside; num_typos=0", "[side] of the seas, by the [sea] [side]"),
        ("q=tshirt", "Blue [T-Shirt]"),
        ("q=shirt", "Blue T-[Shirt]"),
        ("q=hearts", "[Heart-S]haped"),
        ("q=\"red wine\"", "red cup, [red] [wine]"),
        ("q=picnic", "👩‍👩‍👧 [picnic]"),
        ("q=the scarlet zzqqzz letter; num_typos=0", "[The] [Scarlet] [Letter]"),
        ("q=bdb; infix=always", "[bdb]0yyay"),
        ("q=0yy; infix=always", "[bdb0yyay]"),
    ];
    let mut texts = Vec::from_iter(cases.iter().map(|(_, marked)| marked.replace(['[', ']'], "")));
    texts.sort();
    texts.dedup();
    let server =
        Server::with_texts(json!({"infix": true}), &Vec::from_iter(texts.iter().map(String::as_str)));
    for (parameters, marked) in cases {
        assert_eq!(first_hit(&server, parameters)["highlight"]["t"]["snippet"], marked, "{parameters}");
    }
}

#[test]
fn a_long_text_is_cut_around_its_best_window() {
    let filler = "word ".repeat(40);
    let text = format!("fox {filler}👩‍👩‍👧 b c d fox <i> hen e f g 한국 {filler}");
    let server = Server::with_texts(json!({}), &[&text]);
    let snippet = |extra: &str| first_hit(&server, &format!("q=fox hen; {extra}"))["highlight"]["t"].take();
    assert_eq!(
        snippet("highlight_affix_num_tokens=1"),
        json!({"snippet": "d [fox] <i> [hen] e", "matched_tokens": ["fox", "hen"]})
    );
    assert_eq!(
        snippet("highlight_affix_num_tokens=0; highlight_escape=html")["snippet"],
        "[fox] &lt;i&gt; [hen]"
    );
    assert!(snippet("page=1")["snippet"].as_str().unwrap().starts_with("👩‍👩‍👧 b"));
    for whole in [
        snippet("highlight_full_fields=t")["value"].take(),
        snippet("snippet_threshold=500")["snippet"].take(),
    ] {
        assert_eq!(whole.as_str().unwrap().replace(['[', ']'], ""), text);
    }
}

#[test]
fn both_shapes_follow_the_document() {
    let server = Server::start();
    let fields = json!([
        {"name": "about", "type": "string"},
        {"name": "name", "type": "string"},
        {"name": "tags", "type": "string[]"},
        {"name": "spec", "type": "object"},
    ]);
    server.create(json!({"name": "c", "fields": fields, "enable_nested_fields": true}));
    let document =
        json!({"about": "an oak desk", "name": "Oak", "tags": ["elm", "old oak"], "spec": {"wood": "oak"}});
    server.import("c", "create", &[document]);
    let hit = |extra: &str| first_hit(&server, &format!("q=oak; query_by=about,name,tags,spec; {extra}"));
    let leaf = |snippet: &str, tokens: &[&str]| json!({"snippet": snippet, "matched_tokens": tokens});
    assert_eq!(
        hit("page=1")["highlight"],
        json!({
            "about": leaf("an [oak] desk", &["oak"]),
            "name": leaf("[Oak]", &["Oak"]),
            "tags": [leaf("elm", &[]), leaf("old [oak]", &["oak"])],
            "spec": {"wood": leaf("[oak]", &["oak"])},
        })
    );
    assert_eq!(
        hit("page=1")["highlights"],
        json!([
            {"field": "name", "snippet": "[Oak]", "matched_tokens": ["Oak"]},
            {"field": "about", "snippet": "an [oak] desk", "matched_tokens": ["oak"]},
            {"field": "tags", "indices": [1], "snippets": ["old [oak]"], "matched_tokens": [["oak"]]},
        ])
    );
    let keys =
        |extra: &str| Vec::from_iter(hit(extra)["highlight"].as_object().unwrap().keys().cloned()).join(" ");
    assert_eq!(keys("highlight_fields=name; highlight_full_fields=name,about"), "name");
    assert_eq!(keys("highlight_fields=none; highlight_full_fields=name"), "");
    assert_eq!(keys("include_fields=about"), "about");
    assert_eq!(keys("include_fields=about; highlight_fields=name"), "name");
    assert_eq!(hit("enable_highlight_v1=false").get("highlights"), None);
}

#[test]
fn a_long_text_has_marks_only_on_its_best_windows_words() {
    let filler = "uneventful ".repeat(20);
    let server = Server::with_texts(json!({}), &[&format!("owl bat {filler}elk bat")]);
    let marked =
        |extra: &str| first_hit(&server, &format!("q=owl bat elk; {extra}"))["highlight"]["t"].take();
    assert_eq!(marked("page=1")["matched_tokens"], json!(["owl", "bat", "bat"]));
    for extra in ["highlight_full_fields=t", "snippet_threshold=50"] {
        assert_eq!(marked(extra)["matched_tokens"], json!(["owl", "bat", "elk", "bat"]), "{extra}");
    }
}

#[test]
fn the_list_puts_fields_with_more_of_the_words_first() {
    let fields = ["title", "body", "tag"].map(|name| json!({"name": name, "type": "string"}));
    let document =
        json!({"title": "Moss walls", "body": format!("moss {}fern", "and ".repeat(15)), "tag": "ferns"});
    let server = Server::holding(json!(fields), &[document]);
    let hit = first_hit(&server, "q=moss fern; query_by=title,tag,body");
    let order = Vec::from_iter(hit["highlights"].as_array().unwrap().iter().map(|entry| &entry["field"]));
    assert_eq!(order, ["body", "tag", "title"]);
}

#[test]
fn of_fields_that_match_alike_the_list_puts_the_earlier_match_first() {
    let fields = ["body", "title"].map(|name| json!({"name": name, "type": "string"}));
    let server =
        Server::holding(json!(fields), &[json!({"body": "all the moss fern", "title": "moss fern wall"})]);
    let first =
        |q: &str| first_hit(&server, &format!("q={q}; query_by=body,title"))["highlights"][0]["field"].take();
    assert_eq!([first("moss fern"), first("moss")], ["title", "body"]);
}

#[test]
fn a_word_typed_twice_does_not_draw_the_snippet_to_itself() {
    let server = Server::with_texts(json!({}), &[&format!("owl {}bat", "word ".repeat(40))]);
    assert_eq!(first_hit(&server, "q=owl bat bat")["highlight"]["t"]["matched_tokens"], json!(["owl"]));
}

#[test]
fn a_named_object_with_a_match_shows_every_leaf() {
    let server = Server::start();
    let fields = json!([{"name": "seat", "type": "object"}, {"name": "back", "type": "object"}]);
    server.create(json!({"name": "c", "fields": fields, "enable_nested_fields": true}));
    let document =
        json!({"seat": {"wood": "yew", "finish": "wax", "size": {"cm": [40]}}, "back": {"wood": "elm"}});
    server.import("c", "create", &[document]);
    let shown =
        |query_by: &str| first_hit(&server, &format!("q=yew; query_by={query_by}"))["highlight"].take();
    let plain = |text: &str| json!({"snippet": text, "matched_tokens": []});
    let wood = json!({"snippet": "[yew]", "matched_tokens": ["yew"]});
    assert_eq!(
        shown("seat,back"),
        json!({"seat": {"wood": wood, "finish": plain("wax"), "size": {"cm": [plain("40")]}}})
    );
    assert_eq!(shown("seat.wood,seat.finish"), json!({"seat": {"wood": wood}}));
}

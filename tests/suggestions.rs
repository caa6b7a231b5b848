//! Autocomplete and spellcheck.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use ring::hmac;
use serde_json::{Value, json};

use crate::support::{Client, Server, ask, encode};

fn suggest(client: &Client, route: &str, parameters: &[(&str, &str)]) -> Vec<(String, u64)> {
    let reply = client.get(&format!("/collections/c/{route}?{}", encode(parameters))).json(200);
    let pair = |each: &Value| (each["text"].as_str().unwrap().to_owned(), each["count"].as_u64().unwrap());
    reply["suggestions"].as_array().unwrap().iter().map(pair).collect()
}

/// Requires each request to give these suggestions, written as `text:count, text:count`.
#[track_caller]
fn expect(client: &Client, route: &str, cases: &[(&str, &str)]) {
    let written = |parameters| {
        let suggestions = suggest(client, route, &ask(parameters)).into_iter();
        suggestions.map(|(text, count)| format!("{text}:{count}")).collect::<Vec<_>>().join(", ")
    };
    let wrong = cases.iter().map(|&(parameters, expected)| (parameters, expected, written(parameters)));
    let wrong: Vec<_> = wrong.filter(|(_, expected, found)| expected != found).collect();
    assert!(wrong.is_empty(), "(request, expected, found): {wrong:?}");
}

#[test]
fn completions_have_hits_with_the_earlier_words() {
    let mut documents: Vec<_> = (0..1000).map(|at| json!({"t": format!("har{} shiny", at % 500)})).collect();
    documents.extend(["rusty harpoon", "rusty nail", "trusty harbour"].map(|text| json!({"t": text})));
    let server = Server::holding(json!([{"name": "t", "type": "string"}]), &documents);
    let cases = [
        ("q=rusty har", "rusty harpoon:1"),
        ("q=Rusty  HAR", "rusty harpoon:1"),
        ("q=rutsy har", "rusty harpoon:1"),
        ("q=rusty hrapo", "rusty harpoon:1"),
        ("q=rutsy hrapo", "rusty harpoon:1"),
        ("q=rusty harb", "rusty harpoon:1, trusty harbour:1"),
        ("q=har; limit=3", "har0:2, har1:2, har10:2"),
        ("q=rust", "rusty:2, trusty:1"),
        ("q=nail har", ""),
    ];
    expect(&server, "autocomplete", &cases);
}

#[test]
fn corrections_weigh_errors_frequency_and_neighbours() {
    let texts = ["a letter", "later on", "later still", "sea shore", "horse shoe", "note book", "sunflower"];
    let server = Server::with_texts(json!({}), &texts);
    let cases = [
        ("q=letter", ""),
        ("q=sea shore", ""),
        ("q=leter", "letter:1, later:2"),
        ("q=leter on", "later on:1"),
        ("q=horse shore", "horse shoe:1"),
        ("q=hosre sheo", "horse shoe:1, shore sea:1"),
        ("q=notebook", "note book:1"),
        ("q=sun flower", "sunflower:1"),
        ("q=hosre sunflower", "horse sunflower:0"),
        ("q=horse sunflower", ""),
        ("q=qqqqqq", ""),
    ];
    expect(&server, "spellcheck", &cases);
}

#[test]
fn words_are_offered_as_they_were_written() {
    let mut server =
        Server::with_texts(json!({"stem": true}), &["ponies running", "pony runs", "Café crème", "T-Shirt"]);
    server.in_every_state(|server| {
        let cases = [
            ("q=pon", "ponies:2, pony:2"),
            ("q=ponies run", "ponies running:2, ponies runs:2"),
            ("q=caf", "café:1"),
            ("q=cafe cre", "café crème:1"),
            ("q=t", "t:1"),
            ("q=t-sh", "t-shirt:1"),
        ];
        expect(server, "autocomplete", &cases);
        expect(server, "spellcheck", &[("q=ponnies", "ponies:2"), ("q=cremme", "crème:1"), ("q=tshirt", "")]);
    });
}

#[test]
fn every_script_is_completed() {
    let server =
        Server::with_texts(json!({}), &["北京天气预报", "北京大学", "京都の古い寺", "Красная площадь"]);
    let cases = [
        ("q=北", "北京:2"),
        ("q=北京天", "北京天气:1"),
        ("q=красная пл", "красная площадь:1"),
        ("q=плошад", "площадь:1"),
        ("q=海", ""),
    ];
    expect(&server, "autocomplete", &cases);
    expect(&server, "spellcheck", &[("q=北京", ""), ("q=海", ""), ("q=плошадь", "площадь:1")]);
}

#[test]
fn a_deleted_document_counts_for_nothing() {
    let server = Server::with_texts(json!({}), &["harpoon cafe", "harbour café", "harbour"]);
    expect(&server, "autocomplete", &[("q=har", "harbour:2, harpoon:1"), ("q=caf", "cafe:2, café:2")]);
    server.delete("/collections/c/documents/a").json(200);
    server.delete("/collections/c/documents/c").json(200);
    expect(&server, "autocomplete", &[("q=har", "harbour:1"), ("q=caf", "café:1")]);
    expect(&server, "spellcheck", &[("q=harpon", ""), ("q=harbor", "harbour:1")]);
}

#[test]
fn a_key_bounds_the_words_and_the_counts() {
    let server = Server::holding(
        json!([{"name": "t", "type": "string"}, {"name": "note", "type": "string"}, {"name": "org", "type": "int32"}]),
        &[
            json!({"t": "harbour", "note": "hardship harbour", "org": 1}),
            json!({"t": "harp", "note": "harbour", "org": 1}),
            json!({"t": "harbour harpoon 北京", "note": "", "org": 2}),
        ],
    );
    let parent = json!({"description": "d", "actions": ["documents:search"], "collections": ["c"]});
    let parent = server.post("/keys", parent).json(201)["value"].as_str().unwrap().to_owned();
    let bounds = json!({"filter_by": "org:=1", "exclude_fields": "note"}).to_string();
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, parent.as_bytes()), bounds.as_bytes());
    let key = BASE64_STANDARD.encode([&BASE64_STANDARD.encode(signature), &parent[..4], &bounds].concat());
    let tenant = Client::new(server.address, &key);

    expect(&server, "autocomplete", &[("q=har", "harbour:3, hardship:1, harp:1, harpoon:1")]);
    let cases = [
        ("q=har", "harbour:1, harp:1"),
        ("q=har; query_by=note", ""),
        ("q=har; filter_by=org:=2", ""),
        ("q=hardship har", ""),
        ("q=北", ""),
    ];
    expect(&tenant, "autocomplete", &cases);
    expect(&tenant, "spellcheck", &[("q=harpooon", ""), ("q=hardshp", ""), ("q=harbor", "harbour:1")]);
    tenant.get("/collections/c/autocomplete?q=h&filter_by=note:hardship").refused(400, "hides");
}

#[test]
fn odd_input_is_answered_or_refused_by_name() {
    let server = Server::with_texts(json!({}), &["harbour"]);
    server.send("PUT", "/presets/none", json!({"value": {"limit": 0}}).to_string()).json(200);
    for route in ["autocomplete", "spellcheck"] {
        let longest = format!("q={}", "é".repeat(256));
        let odd = ["q=", "q= ", "q=*", "q=?!-\"", "q=\u{301}", "q=👩‍👩‍👧🙂", "q=harbor; preset=none", &longest];
        expect(&server, route, &odd.map(|parameters| (parameters, "")));
        let get = |query: &str| server.get(&format!("/collections/c/{route}?{query}"));
        get("").refused(400, "`q` is required");
        get(&format!("q={}", "a".repeat(513))).refused(400, "limit of 512");
        get(&format!("q={}", "a+".repeat(17))).refused(400, "limit of 16");
        get("q=a&limit=101").refused(400, "limit of 100");
        get("q=a&query_by=absent").refused(404, "absent");
    }
}

/// Words of few letters, so that they share beginnings, lie near each other, and tie.
fn word(rng: &mut Rng) -> String {
    (0..rng.usize(2..=6)).map(|_| *rng.choice(&['a', 'a', 'a', 'b', 'b', 'c', 'd']).unwrap()).collect()
}

/// The fewest edits that turn `typed` into some beginning of `word`.
fn typos_to_begin(typed: &str, word: &str) -> usize {
    let (a, b) = (typed.as_bytes(), word.as_bytes());
    let mut rows = vec![Vec::from_iter(0..=b.len())];
    for i in 1..=a.len() {
        let mut row = vec![i];
        for j in 1..=b.len() {
            let kept = rows[i - 1][j - 1] + usize::from(a[i - 1] != b[j - 1]);
            let is_swap = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
            let swapped = if is_swap { rows[i - 2][j - 2] + 1 } else { kept };
            row.push(kept.min(swapped).min(rows[i - 1][j] + 1).min(row[j - 1] + 1));
        }
        rows.push(row);
    }
    rows[a.len()].iter().copied().min().unwrap()
}

/// Every completion within a typo, best first, from reading each document's words.
fn completions(
    documents: &[BTreeSet<&str>],
    earlier: &str,
    last: &str,
) -> Vec<(usize, Reverse<u64>, String)> {
    let mut counts = BTreeMap::<&str, u64>::new();
    for words in documents.iter().filter(|words| earlier.is_empty() || words.contains(earlier)) {
        words.iter().for_each(|word| *counts.entry(word).or_default() += 1);
    }
    let ranked = |(word, count)| {
        (typos_to_begin(last, word), Reverse(count), format!("{earlier} {word}").trim().into())
    };
    let mut all: Vec<_> = counts.into_iter().map(ranked).collect();
    all.retain(|&(typos, ..)| typos <= usize::from(last.len() >= 4));
    all.sort();
    all
}

#[test]
fn completions_match_reading_every_document_on_any_number_of_shards() {
    let mut rng = Rng::with_seed(7);
    let mut text = |most| (0..rng.usize(..=most)).map(|_| word(&mut rng)).collect::<Vec<_>>().join(" ");
    let document =
        |id: u32| json!({"id": id.to_string(), "a": text(3), "b": text(12), "c": text(2), "n": id % 50});
    let mut documents: Vec<_> = (0..3000).map(document).collect();
    let servers = ["1", "3"].map(|cores| {
        let server = Server::start_with(&["--cores", cores]);
        let mut fields = Vec::from(["a", "b", "c"].map(|name| json!({"name": name, "type": "string"})));
        fields.push(json!({"name": "n", "type": "int32"}));
        server.create(json!({"name": "c", "fields": fields}));
        documents.chunks(700).for_each(|batch| server.import("c", "create", batch));
        server
    });
    let mut compared = 0;
    for (names, least) in [("a,b,c", 0), ("a,b", 0), ("b", 0), ("a,b,c", 48), ("", 0), ("a,c", 20)] {
        if names.is_empty() {
            documents.retain(|document| document["n"].as_u64().unwrap() >= 5);
            servers.iter().for_each(|server| {
                drop(server.delete("/collections/c/documents?filter_by=n:%3C5").json(200))
            });
        }
        let searched = || if names.is_empty() { "a,b,c" } else { names }.split(',');
        let visible = documents.iter().filter(|document| document["n"].as_u64().unwrap() >= least);
        let visible: Vec<BTreeSet<_>> = visible
            .map(|document| {
                searched().flat_map(|name| document[name].as_str().unwrap().split_whitespace()).collect()
            })
            .collect();
        let filter = if least > 0 { format!("n:>={least}") } else { String::new() };
        for _ in 0..50 {
            let (earlier, mut last) =
                (if rng.bool() { word(&mut rng) } else { String::new() }, word(&mut rng));
            last.truncate(rng.usize(1..=6));
            let (q, limit) = (format!("{earlier} {last}"), *rng.choice(&[1, 3, 10, 40]).unwrap());
            let limit_text = limit.to_string();
            let asked = [("q", &*q), ("query_by", names), ("filter_by", &filter), ("limit", &limit_text)];
            let [completed, _] = ["autocomplete", "spellcheck"].map(|route| {
                let [one, three] = servers.each_ref().map(|server| suggest(server, route, &asked));
                assert_eq!(one, three, "{route} {asked:?}");
                if let Some((text, count)) = one.first() {
                    let exactly =
                        ask("prefix=false; num_typos=0; drop_tokens_threshold=0; split_join_tokens=off");
                    let search = [&asked[1..], &exactly, &[("q", text)]].concat();
                    assert_eq!(servers[1].found(&search), *count, "{route} {asked:?}: {text}");
                }
                one
            });
            // With no completion as typed, the earlier word is corrected too, which this model leaves out.
            let expected = completions(&visible, &earlier, &last);
            if earlier.is_empty() || expected.first().is_some_and(|&(typos, ..)| typos == 0) {
                let expected =
                    expected.into_iter().take(limit).map(|(_, Reverse(count), text)| (text, count));
                assert_eq!(completed, Vec::from_iter(expected), "{asked:?}");
                compared += 1;
            }
        }
    }
    assert!(compared > 200, "{compared}");
}

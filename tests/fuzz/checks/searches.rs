//! The grammars of a search's parameters. What parses is also run.

use std::cell::RefCell;

use serde_json::Value;
use shrike::query::{
    Input, MatchMode, Names, Pins, Plan, Ranking, Scope, Search, SearchRequest, Selected, SuggestRequest,
    TextOptions, parse_filters,
};
use shrike::search::{Highlighter, Partial, SnippetOptions, aggregate};
use shrike::text::Tokenizer;

use super::text;
use super::world::{DOCUMENTS, WORLD};

thread_local! {
    static TOKENIZER: RefCell<Tokenizer> = RefCell::default();
}

fn names() -> Names<'static> {
    Names::new(&WORLD.schema, &*WORLD, Scope::ALL)
}

/// Plans a search, and runs it through every step of widening. None if it is refused, or needs the router.
fn search(request: &SearchRequest<'_>) -> Option<(Search, [Partial; 2])> {
    TOKENIZER.with_borrow_mut(|tokenizer| {
        let mut search = Search::new(request, &WORLD.schema, &*WORLD, tokenizer).ok()?;
        while !search.has_joins() {
            let results = WORLD.run(&search.plan);
            if !search.widen(results[0].found, request, &WORLD.schema, tokenizer).ok()? {
                return Some((search, results));
            }
        }
        None
    })
}

/// A filter and its negation part the documents, and a key's filter lets through none that a request's would not.
pub fn filter(input: &[u8]) -> bool {
    let (Some(text), mut tokenizer) = (text(input), Tokenizer::default()) else { return false };
    let lenient = parse_filters(&[text], Names { is_strict: false, ..names() }, &mut tokenizer);
    let Ok(Some(condition)) = parse_filters(&[text], names(), &mut tokenizer) else { return false };
    let passed = WORLD.matching(condition.clone());
    assert_eq!(WORLD.matching(lenient.unwrap().unwrap()), passed);

    let mut all = [passed.clone(), WORLD.matching(condition.negated())].concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..DOCUMENTS));

    let scope = &Scope { filter_by: text.to_owned(), ..Scope::default() };
    if let Ok(bound) = (Names { scope, ..names() }).bound(&mut tokenizer) {
        let visible = WORLD.matching(bound.condition);
        // A key takes `f:v` as the whole value, which an empty one is without having a word.
        assert!(visible.iter().all(|number| passed.contains(number)) || text.contains('*'), "{visible:?}");
    }
    true
}

/// An order loses no match, and a cursor goes on from where it was made.
pub fn sort(input: &[u8]) -> bool {
    let Some(sort_by) = text(input) else { return false };
    let check = |(q, ranking)| {
        let text = TextOptions { query_by: "t,s", ranking, ..TextOptions::default() };
        let request = SearchRequest { q, text, sort_by, limit: DOCUMENTS, ..SearchRequest::default() };
        let Some((search, [all, _])) = search(&request) else {
            return Search::new(&request, &WORLD.schema, &*WORLD, &mut Tokenizer::default()).is_ok();
        };
        assert_eq!(all.hits.len() as u64, all.found);
        let after = Some(all.hits[1].order().into());
        let [next, _] = WORLD.run(&Plan { after, limit: 2, ..Plan::clone(&search.plan) });
        assert_eq!(WORLD.fresh.ranking(&next.hits), WORLD.fresh.ranking(&all.hits[2..4]));
        true
    };
    [("*", None), ("red", None), ("red", Some(Ranking::Bm25))].into_iter().all(check)
}

/// In each syntax and ranking, the hits are what the plan matches, and marks change no text.
pub fn query(input: &[u8]) -> bool {
    let Some(q) = text(input) else { return false };
    let suggestion = SuggestRequest { q, query_by: "t,en", filter_by: &[], limit: 5, scope: Scope::ALL };
    if let Ok(input) = Input::read(&suggestion, names(), &mut Tokenizer::default()) {
        assert!(input.words.iter().all(|word| !word.text.is_empty()));
    }
    let check = |(is_advanced, ranking, match_mode)| {
        let (query_by, ranking) = ("t,en,tags,ru,zh", Some(ranking));
        let text = TextOptions { query_by, is_advanced, ranking, match_mode, ..TextOptions::default() };
        let request = SearchRequest { q, text, limit: DOCUMENTS, ..SearchRequest::default() };
        let Some((search, [result, _])) = search(&request) else { return false };
        let mut ranked =
            Vec::from_iter(WORLD.fresh.ranking(&result.hits).into_iter().map(|(number, _)| number));
        ranked.sort_unstable_by(|a, b| b.cmp(a));
        assert_eq!(ranked, WORLD.matching(search.matching()));
        result.hits.iter().take(2).for_each(|hit| check_marks(&search, &WORLD.fresh.json(hit)));
        true
    };
    let modes = [
        (false, Ranking::Tiered, MatchMode::All),
        (false, Ranking::Bm25, MatchMode::Any),
        (true, Ranking::Bm25, MatchMode::All),
        (true, Ranking::Tiered, MatchMode::Any),
    ];
    modes.map(check).contains(&true)
}

fn check_marks(search: &Search, json: &[u8]) {
    let (Some(query), mut tokenizer) = (&search.text, Tokenizer::default()) else { return };
    let document: Value = serde_json::from_slice(json).unwrap();
    let mut highlighter = Highlighter::new(query, search.allowed_typos(), &mut tokenizer);
    let untagged = SnippetOptions { start_tag: "".into(), end_tag: "".into(), ..SnippetOptions::default() };
    highlighter.begin_document();
    for field in query.fields.iter().map(|&(id, _)| WORLD.schema.field(id)) {
        let Some(text) = document[&field.name].as_str() else { continue };
        let mut marked = highlighter.scan(Some(field.id), &field.word_rules, text);
        highlighter.settle(&mut marked);
        assert_eq!(marked.whole(text, &untagged).text, text);
        assert!(text.contains(&marked.snippet(text, &untagged, false).text));
    }
}

/// The input is `name=value; name=value`. Both indexes give the same facets, aggregations and groups, and
/// what the field lists show is JSON that they would show whole.
pub fn parameters(input: &[u8]) -> bool {
    let Some(text) = text(input) else { return false };
    let get =
        |name| text.split("; ").find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).unwrap_or("");
    let Ok(pins) = Pins::parse(get("pinned_hits"), get("hidden_hits"), false) else { return false };
    let request = SearchRequest {
        q: get("q"),
        text: TextOptions {
            query_by: get("query_by"),
            query_by_weights: get("query_by_weights"),
            ranking: (get("ranking") == "bm25").then_some(Ranking::Bm25),
            prefix: get("prefix"),
            num_typos: get("num_typos"),
            infix: get("infix"),
            drop_tokens_mode: get("drop_tokens_mode"),
            split_join_tokens: get("split_join_tokens"),
            ..TextOptions::default()
        },
        sort_by: get("sort_by"),
        facet_by: get("facet_by"),
        facet_query: get("facet_query"),
        facet_return_parent: get("facet_return_parent"),
        aggregations: get("aggregations"),
        group_by: get("group_by"),
        // A cursor is not signed, so a caller can put anything in these two.
        after: Some(get("after").as_bytes()).filter(|order| order.len() >= size_of::<u64>()).map(Box::from),
        statistics: get("statistics").split(',').filter_map(|count| count.parse().ok()).collect(),
        pins,
        ..SearchRequest::default()
    };
    let Some((search, results)) = search(&request) else { return false };
    let [fresh, merged] = results.each_ref().map(|result| summary(&search, result));
    assert_eq!(fresh, merged);

    let lists = Selected::parse(get("include_fields"), get("exclude_fields"), &[], names());
    let Ok(Selected { projection, .. }) = lists else { return false };
    for hit in results[0].hits.iter().take(2) {
        let (mut shown, mut again) = (Vec::new(), Vec::new());
        projection.append(&WORLD.fresh.json(hit), &mut shown);
        projection.append(&shown, &mut again);
        assert!(serde_json::from_slice::<Value>(&shown).unwrap().is_object() && shown == again);
    }
    true
}

/// All that a result says besides its hits, as text.
fn summary(search: &Search, result: &Partial) -> String {
    let counts_of = |field: Option<_>| {
        let (field, _) = field?;
        result.tallies.get(search.plan.tallies.iter().position(|own| *own == field)?)
    };
    let (mut summary, marks) = (String::new(), SnippetOptions::default());
    for request in &search.facets {
        let (Some(counts), Some((field, _))) = (counts_of(request.field), request.field) else { continue };
        let tools = (&WORLD.schema.field(field).word_rules, &marks, &mut Tokenizer::default());
        summary += &format!("{:?}", counts.summarize(request, None, 10, tools));
    }
    for aggregation in &search.aggregations {
        let figure = counts_of(aggregation.field).map(|counts| aggregate(aggregation, result.found, counts));
        summary += &format!("{figure:?}");
    }
    let mut groups = Vec::from_iter(result.groups().map(|group| (group.found, group.hits[0].order())));
    groups.sort_unstable();
    format!("{summary}{groups:?}")
}

//! Each refusal in `docs/limits.md` is tried at its limit and one past it, under caps on memory and time.
//!
//! The limits and statuses are read from that page, so it cannot drift from the server.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{KEY, Raw, Reply, Server};

const PAGE: &str = include_str!("../docs/limits.md");
const MIB: usize = 1 << 20;

/// A row's first cell, and a request with so much of that.
type Case = (&'static str, fn(&Server, usize) -> Reply);

/// The name, limit as written and status of each row that ends in a bare status.
fn rows() -> impl Iterator<Item = (&'static str, &'static str, u16)> {
    PAGE.lines().filter_map(|line| match Vec::from_iter(line.split('|').map(str::trim))[..] {
        ["", what, limit, status, ""] => Some((what, limit, status.parse().ok()?)),
        _ => None,
    })
}

fn number(written: &str) -> usize {
    let (digits, unit) = written.split_once(' ').unwrap_or((written, ""));
    let units = [("", 1), ("KiB", 1 << 10), ("MiB", MIB)];
    digits.replace(',', "").parse::<usize>().unwrap() * units.iter().find(|(own, _)| *own == unit).unwrap().1
}

/// A server that must stay within its `--memory`, and spend only so long on each request.
struct Capped {
    server: Server,
    bytes: usize,
    time: Duration,
    faults: Vec<String>,
}

impl Capped {
    fn start(mebibytes: usize, seconds: u64) -> Self {
        let server = Server::start_with(&["--cores", "2", "--memory", &format!("{mebibytes}MiB")]);
        let fields = json!([
            {"name": "t", "type": "string", "facet": true, "optional": true},
            {"name": "n", "type": "int32", "facet": true, "optional": true},
            {"name": "at", "type": "geopoint", "optional": true},
            {"name": "o", "type": "object", "facet": true, "optional": true},
            {"name": "up", "type": "string[]", "reference": "c.id", "async_reference": true, "optional": true},
        ]);
        server.create(json!({"name": "c", "fields": fields, "enable_nested_fields": true}));
        server.import("c", "create", &[json!({"id": "a", "t": "fox", "n": -1, "at": [0, 0], "up": ["a"]})]);
        Self { server, bytes: mebibytes * MIB, time: Duration::from_secs(seconds), faults: Vec::new() }
    }

    /// With a collection of the most fields, and one of 10,001 documents that refer to `c`.
    fn with_large_collections(self) -> Self {
        let field = |at| json!({"name": format!("f{at}"), "type": "string", "facet": true, "optional": true});
        self.server.create(json!({"name": "wide", "fields": list(4096, field)}));
        self.server.import("wide", "create", &[json!({"f0": "fox"})]);
        let fields = json!([
            {"name": "n", "type": "int32", "facet": true},
            {"name": "c", "type": "string", "reference": "c.id"},
        ]);
        self.server.create(json!({"name": "many", "fields": fields}));
        self.server.import("many", "create", &list(10_001, |n| json!({"n": n, "c": "a"})));
        self
    }

    /// CPU time is capped, as it does not depend on what else the machine is doing.
    fn ask(&mut self, what: &str, request: impl FnOnce(&Server) -> Reply, is_right: impl Fn(&Reply) -> bool) {
        let (time_before, peak_before) = (self.server.cpu_time(), self.server.peak_memory());
        let reply = request(&self.server);
        let (time, peak) = (self.server.cpu_time() - time_before, self.server.peak_memory());
        let outcome = format!("{what}: {} in {time:?}, with a peak of {} MiB", reply.status, peak >> 20);
        println!("{outcome}");
        if !is_right(&reply) || time > self.time || peak > peak_before.max(self.bytes as u64) {
            self.faults.push(format!("{outcome}: {:.200}", reply.body));
        }
    }

    fn try_limits(mut self, cases: &[Case]) {
        for (what, request) in cases {
            let (_, written, status) = rows().find(|(own, ..)| own == what).expect(what);
            let limit = number(written);
            let names_limit = |reply: &Reply| {
                let digits = reply.body.replace(',', "");
                digits.split(|c: char| !c.is_ascii_digit()).any(|run| run == limit.to_string())
                    || reply.body.contains(&format!(" {written} "))
            };
            let is_served =
                |reply: &Reply| reply.status < 300 && !reply.body.contains(r#""search_cutoff":true"#);
            self.ask(what, |server| request(server, limit), is_served);
            self.ask(
                what,
                |server| request(server, limit + 1),
                |reply| reply.status == status && names_limit(reply),
            );
        }
        self.finish();
    }

    fn finish(self) {
        assert!(self.faults.is_empty(), "{:#?}", self.faults);
    }
}

fn list<T>(count: usize, item: impl FnMut(usize) -> T) -> Vec<T> {
    (0..count).map(item).collect()
}

/// So many of `item`, each with its number in place of `#`.
fn joined(count: usize, item: &str, separator: &str) -> String {
    list(count, |at| item.replace('#', &at.to_string())).join(separator)
}

fn nested(depth: usize, open: &str, inner: &str, close: &str) -> String {
    [&open.repeat(depth), inner, &close.repeat(depth)].concat()
}

/// `text` at this length, with `filler` in place of its `#`.
fn padded(bytes: usize, text: &str, filler: &str) -> String {
    text.replace('#', &filler.repeat(bytes + 1 - text.len()))
}

fn search(server: &Server, collection: &str, mut parameters: Value) -> Reply {
    parameters.as_object_mut().unwrap().entry("q").or_insert("*".into());
    server.post(&format!("/collections/{collection}/documents/search"), parameters)
}

fn with(server: &Server, parameter: &str, value: impl ToString) -> Reply {
    server.search(&[(parameter, &value.to_string())])
}

fn advanced(server: &Server, q: String) -> Reply {
    server.search(&[("q", &q), ("syntax", "advanced")])
}

fn write(server: &Server, document: String) -> Reply {
    server.send("POST", "/collections/c/documents?action=emplace", document)
}

fn create(server: &Server, name: String, fields: usize, field: &str) -> Reply {
    let fields = list(fields, |at| json!({"name": field.replace('#', &at.to_string()), "type": "string"}));
    server.post("/collections", json!({"name": name, "fields": fields}))
}

fn rule(server: &Server, query: String, includes: usize) -> Reply {
    let includes = list(includes, |at| json!({"id": at.to_string(), "position": at + 1}));
    let rule = json!({"rule": {"query": query, "match": "exact"}, "includes": includes});
    server.put("/collections/c/overrides/r", rule)
}

fn synonym_set(server: &Server, items: usize) -> Reply {
    let items = joined(items, r##"{"id":"#","synonyms":["a#","b#"]}"##, ",");
    server.send("PUT", "/synonym_sets/s", format!(r#"{{"items":[{items}]}}"#))
}

fn key(server: &Server, description: String, collections: usize) -> Reply {
    let collections = list(collections, |at| format!("c{at}.*"));
    server.post("/keys", json!({"description": description, "actions": ["*"], "collections": collections}))
}

fn head(server: &Server, target: String, headers: String) -> Reply {
    Raw::connect(server.address).write(format!("GET {target} HTTP/1.1\r\n{headers}\r\n\r\n")).reply()
}

const REQUESTS: &[Case] = &[
    ("A URL's bytes", |s, n| head(s, padded(n, "/health?#", "a"), "Host: a".into())),
    ("Parameters in a URL", |s, n| s.get(&format!("/collections?{}", joined(n, "p#=1", "&")))),
    ("A request's line and headers", |s, n| {
        Raw::connect(s.address).write(padded(n, "GET /health HTTP/1.1\r\nA: #\r\n\r\n", "a")).reply()
    }),
    ("Headers", |s, n| {
        head(s, "/collections".into(), format!("X-API-Key: {KEY}{}", joined(n - 1, "\r\nH#: a", "")))
    }),
    ("A body with no other limit here", |s, n| {
        s.send("POST", "/multi_search", padded(n, r#"{"searches":[]#}"#, " "))
    }),
    ("`limit` of `/connections`", |s, n| s.get(&format!("/connections?limit={n}"))),
    ("Levels in a document", |s, n| write(s, nested(n, r#"{"a":"#, "1", "}"))),
    ("An id's bytes", |s, n| write(s, json!({"id": "i".repeat(n)}).to_string())),
    ("Operations in an update", |s, n| {
        write(s, format!(r#"{{"id":"b","$operations":{{"increment":{{{}}}}}}}"#, joined(n, r#""k#":1"#, ",")))
    }),
    ("Fields in a collection, detected ones included", |s, n| create(s, format!("fields{n}"), n, "f#")),
    ("Name patterns in a collection", |s, n| create(s, format!("patterns{n}"), n, "f#_.*")),
    ("A name's bytes", |s, n| create(s, "c".repeat(n), 1, "f")),
    ("Entries in a synonym", |s, n| {
        s.put("/collections/c/synonyms/s", json!({"synonyms": list(n, |at| format!("w{at}"))}))
    }),
    ("Bytes in a synonym, a stopword or a rule's `query`", |s, n| {
        let statuses = [
            s.put("/collections/c/synonyms/s", json!({"synonyms": ["a", "b".repeat(n)]})).status,
            s.put("/stopwords/s", json!({"stopwords": ["b".repeat(n)]})).status,
        ];
        let reply = rule(s, "b".repeat(n), 1);
        assert_eq!(statuses, [reply.status; 2]);
        reply
    }),
    ("Stopwords in a set", |s, n| {
        s.put("/stopwords/s", json!({"stopwords": list(n, |at| format!("w{at}"))}))
    }),
    ("A rule's `includes`", |s, n| rule(s, "a".into(), n)),
    ("A rule's placeholders", |s, n| rule(s, joined(n, "{f#}", " "), 1)),
    ("A key's `actions`, or `collections`", |s, n| key(s, String::new(), n)),
    ("Bytes in each of a key's texts", |s, n| key(s, "d".repeat(n), 1)),
    ("Parameters in a scoped key", |s, n| {
        s.scoped(Value::from_iter(list(n, |at| (format!("p{at}"), 1)))).search(&[])
    }),
    ("A scoped key's `include_fields`, or `exclude_fields`", |s, n| {
        s.scoped(json!({"exclude_fields": "f".repeat(n)})).search(&[])
    }),
    ("Joins in either of those", |s, n| {
        s.scoped(json!({"exclude_fields": nested(n, "$c(", "n", ")")})).search(&[])
    }),
    ("An analytics rule's `limit`", |s, n| {
        let rule = json!({"name": format!("r{n}"), "type": "log", "collection": "c", "event_type": "click", "params": {"limit": n}});
        s.post("/analytics/rules", rule)
    }),
    ("Documents in an analytics event", |s, n| {
        s.post(
            "/analytics/click",
            json!({"collection": "c", "user_id": "u", "doc_ids": list(n, |at| at.to_string())}),
        )
    }),
    ("`limit` of the analytics report, or `n` of events", |s, n| {
        s.get(&format!("/analytics/report?collection=c&limit={n}"))
    }),
];

const SEARCHES: &[Case] = &[
    ("`q`", |s, n| with(s, "q", "a".repeat(n))),
    ("`facet_query`", |s, n| {
        s.search(&[("facet_by", "t"), ("facet_query", &format!("t:{}", "a".repeat(n)))])
    }),
    ("Words in `q`", |s, n| with(s, "q", joined(n, "word#", " "))),
    ("Words in `q`, with `ranking=bm25`", |s, n| {
        s.search(&[("q", &joined(n, "word#", " ")), ("ranking", "bm25")])
    }),
    ("Words in `q`, times the fields searched", |s, n| {
        search(s, "wide", json!({"q": joined(n.div_ceil(4096), "fox", " ")}))
    }),
    ("Bytes in `q`, times the fields searched", |s, n| {
        search(s, "wide", json!({"q": padded(n.div_ceil(4096), "fox#", "!")}))
    }),
    ("Clauses in the advanced syntax", |s, n| advanced(s, joined(n, "w#~2", " OR "))),
    ("Levels in the advanced syntax", |s, n| advanced(s, nested(n, "(", "fox", ")"))),
    ("A phrase's `~`", |s, n| advanced(s, format!("\"a b\"~{n}"))),
    ("A boost", |s, n| advanced(s, format!("fox^{n}"))),
    ("Characters in a word with inner wildcards", |s, n| advanced(s, padded(n, "f?#", "x"))),
    ("A highlight tag's bytes", |s, n| with(s, "highlight_start_tag", "a".repeat(n))),
    ("Bytes in a suggestion's `q`", |s, n| s.get(&format!("/collections/c/spellcheck?q={}", "a".repeat(n)))),
    ("Words in a suggestion's `q`", |s, n| {
        s.get(&format!("/collections/c/autocomplete?q={}", joined(n, "fix", "+")))
    }),
    ("`limit` of suggestions", |s, n| s.get(&format!("/collections/c/autocomplete?q=f&limit={n}"))),
    ("`filter_by`", |s, n| with(s, "filter_by", padded(n, "t:=#", "a"))),
    ("Values in a filter", |s, n| {
        search(s, "many", json!({"filter_by": format!("n:[{}]", joined(n, "#", ","))}))
    }),
    ("Words in a filter", |s, n| with(s, "filter_by", joined(n, "t:w#*", " || "))),
    ("Levels in a filter", |s, n| with(s, "filter_by", nested(n, "!(", "n:1", ")"))),
    ("Corners of a filter's polygon", |s, n| {
        with(s, "filter_by", format!("at:({})", joined(n, "0.#,1.#", ",")))
    }),
    ("Keys in `sort_by`", |s, n| with(s, "sort_by", joined(n, "n:asc", ","))),
    ("Filters in `_eval`", |s, n| with(s, "sort_by", format!("_eval([{}]):desc", joined(n, "(n:#):#", ",")))),
    ("Parts of a formula", |s, n| with(s, "sort_by", format!("{}:desc", joined(n, "n", "+")))),
    ("Hits on a page", |s, n| search(s, "many", json!({"per_page": n}))),
    ("The deepest hit without a `cursor`", |s, n| search(s, "many", json!({"offset": n - 1, "limit": 1}))),
    ("`limit_multi_searches`", |s, n| {
        let searches = vec![json!({"collection": "many", "q": "*"}); n];
        s.post(&format!("/multi_search?limit_multi_searches={n}"), json!({"searches": searches}))
    }),
    ("A list of fields", |s, n| with(s, "include_fields", "f".repeat(n))),
    ("Fields in a list, repeats included", |s, n| {
        search(s, "wide", json!({"q": "fox", "query_by": format!("*{}", ",f0".repeat(n - 4096))}))
    }),
    ("Facets", |s, n| search(s, "wide", json!({"facet_by": format!("*{}", ",f0".repeat(n - 4096))}))),
    ("Ranges in a facet", |s, n| {
        search(s, "many", json!({"facet_by": format!("n({})", joined(n, "r#:[#,]", ","))}))
    }),
    ("The options of all facets", |s, n| {
        search(
            s,
            "wide",
            json!({"facet_by": format!("*({})", padded(n.div_ceil(4096), "top_k:#false", " "))}),
        )
    }),
    ("Values of a facet with parents, or sorted by a sibling", |s, n| {
        search(s, "many", json!({"facet_by": "n", "facet_return_parent": "n", "max_facet_values": n}))
    }),
    ("Aggregations", |s, n| search(s, "many", json!({"aggregations": joined(n, "percentiles(n,#)", ",")}))),
    ("Percentages in `percentiles`", |s, n| {
        with(s, "aggregations", format!("percentiles(n,{})", joined(n, "0.#", ",")))
    }),
    ("Buckets in a histogram", |s, n| {
        search(s, "many", json!({"aggregations": "histogram(n,1)", "filter_by": format!("n:<{n}")}))
    }),
    ("Fields in `group_by`", |s, n| search(s, "wide", json!({"group_by": joined(n, "f#", ",")}))),
    ("`group_limit`", |s, n| search(s, "many", json!({"group_by": "n", "group_limit": n}))),
    ("Joins in `filter_by`", |s, n| with(s, "filter_by", joined(n, "$many(n:#)", " || "))),
    ("Joins in `facet_by`", |s, n| with(s, "facet_by", joined(n, "$many(n)", ","))),
    ("Joins in `include_fields`", |s, n| {
        with(s, "include_fields", format!("$c({})", joined(n - 1, "$c(t) as k#", ",")))
    }),
    ("Levels of joins", |s, n| with(s, "filter_by", nested(n, "$c(", "t:fox", ")"))),
    ("Documents joined to a hit", |s, n| with(s, "filter_by", format!("$many(n:<{n})"))),
    ("Pinned hits", |s, n| with(s, "pinned_hits", joined(n, "k#:1#", ","))),
];

/// Each has a server to itself, since it leaves much behind.
const LARGE: &[Case] = &[
    ("A document", |s, n| write(s, padded(n, r##"{"id":"b","pad":"#"}"##, "a"))),
    ("A stemming dictionary", |s, n| {
        let lines = joined(n / 64, r##"{"word":"word#","root":"root"}"##, "\n") + "#";
        s.send("POST", "/stemming/dictionaries/import?id=d", padded(n, &lines, " "))
    }),
    ("A page's documents", |s, n| {
        search(s, "large", json!({"per_page": large_documents(s, n), "include_fields": "id"}))
    }),
    ("The results of a `multi_search`", |s, n| {
        let search = json!({"collection": "large", "q": "*", "per_page": 1});
        s.post("/multi_search", json!({"searches": vec![search; large_documents(s, n)]}))
    }),
    ("A page with joined documents", |s, n| {
        write(s, padded(n - 1000, r##"{"id":"b","pad":"#"}"##, "a")).text(201);
        write(s, json!({"id": "a", "up": ["b"], "pad": "a".repeat(excess(n) * 1000)}).to_string()).text(201);
        s.search(&[("filter_by", "id:a"), ("include_fields", "$c(*)")])
    }),
    ("Keys that a join matches", |s, n| {
        if excess(n) == 0 {
            let fields =
                json!([{"name": "c", "type": "string[]", "reference": "c.id", "async_reference": true}]);
            s.create(json!({"name": "links", "fields": fields}));
            let keys = |part| json!({"c": list(1000, |at| format!("{part}k{at}"))});
            s.import("links", "create", &list(n / 1000, keys));
        } else {
            s.import("links", "create", &[json!({"c": ["a"]})]);
        }
        with(s, "filter_by", "$links(id:*)")
    }),
    ("A set of synonyms or rules", |s, n| {
        s.send("PUT", "/synonym_sets/s", padded(n, r#"{"items":[]#}"#, " "))
    }),
    ("Items in a set", synonym_set),
];

/// 0 at a large limit, which is a round number, and 1 past it.
fn excess(amount: usize) -> usize {
    amount % 2
}

/// Fills the collection `large`, and gives how many of its documents are just under a limit, or over it.
fn large_documents(server: &Server, bytes: usize) -> usize {
    let (each, count) = ((bytes - MIB) / 32, 32 + excess(bytes));
    if server.get("/collections/large").status == 404 {
        server.create(json!({"name": "large", "fields": [{"name": "n", "type": "int32"}]}));
        let document = padded(each, r##"{"n":1,"pad":"#"}"##, "a");
        (0..=count)
            .for_each(|_| _ = server.send("POST", "/collections/large/documents", &document).text(201));
        server.settle();
    }
    count
}

#[test]
fn every_refusal_on_the_page_is_tried() {
    let mut tried = Vec::from_iter([REQUESTS, SEARCHES, LARGE].concat().into_iter().map(|(what, _)| what));
    let mut listed = Vec::from_iter(rows().map(|(what, ..)| what));
    tried.sort_unstable();
    listed.sort_unstable();
    assert_eq!(tried, listed);
}

#[test]
fn limits_on_requests_schemas_rules_and_keys() {
    Capped::start(256, 5).try_limits(REQUESTS);
}

#[test]
fn limits_on_searches() {
    Capped::start(256, 5).with_large_collections().try_limits(SEARCHES);
}

#[test]
fn limits_on_large_bodies_and_replies() {
    LARGE.iter().for_each(|case| Capped::start(1536, 30).try_limits(&[*case]));
}

/// Each is small, or within its own limit, and would cost its size times that of the schema or of itself.
#[test]
fn no_request_multiplies_its_own_cost() {
    type Costly = (&'static str, u16, fn(&Server) -> Reply);
    let cases: &[Costly] = &[
        ("tests with no colon", 200, |s| with(s, "filter_by", joined(80_000, "_exists(n)", "||"))),
        ("a long dotted name", 400, |s| with(s, "filter_by", format!("{}:1", "a.".repeat(400_000)))),
        ("a long dotted key", 201, |s| write(s, json!({"a.".repeat(2_000_000): 1}).to_string())),
        ("many tests under a long path", 400, |s| {
            let filter_by = format!("{}.{{{}}}", "a".repeat(500_000), joined(90_000, "a:1", "||"));
            search(s, "c", json!({"filter_by": filter_by, "validate_field_names": false}))
        }),
        ("many tests with a key that hides many fields", 200, |s| {
            let scoped = s.scoped(json!({"exclude_fields": joined(1000, "f#", ",")}));
            scoped.search(&[("filter_by", &joined(90_000, "n:#", "||"))])
        }),
        ("many patterns with such a key", 200, |s| {
            let scoped = s.scoped(json!({"exclude_fields": joined(1000, "g#", ",")}));
            scoped.get("/collections/wide/documents/search?q=*&facet_by=*")
        }),
        ("nested joins in a key", 401, |s| {
            s.scoped(json!({"exclude_fields": nested(20_000, "$c(", "n", ")")})).search(&[])
        }),
        ("joins that branch", 400, |s| {
            with(
                s,
                "include_fields",
                (0..4).fold("t".to_owned(), |inner, _| joined(8, &format!("$c({inner})"), ",")),
            )
        }),
        ("wildcards in every field", 400, |s| {
            search(s, "wide", json!({"q": joined(50, "f?x", " "), "syntax": "advanced"}))
        }),
        ("no words in every field", 400, |s| search(s, "wide", json!({"q": "! ".repeat(8000)}))),
        ("long options for every facet", 400, |s| {
            search(s, "wide", json!({"facet_by": format!("*({})", "top_k:false,".repeat(5000))}))
        }),
        ("a set that would outgrow the budget once parsed", 503, |s| synonym_set(s, 500_000)),
        ("parameters for every search", 400, |s| {
            let searches = vec![json!({"collection": "c", "q": "*"}); 1000];
            s.post(
                &format!("/multi_search?limit_multi_searches=1000{}", "&a".repeat(30_000)),
                json!({"searches": searches}),
            )
        }),
    ];
    let mut capped = Capped::start(256, 5).with_large_collections();
    for (what, status, request) in cases {
        capped.ask(what, request, |reply| reply.status == *status);
    }
    let lists = "query_by facet_by facet_return_parent include_fields exclude_fields highlight_fields highlight_full_fields";
    for name in lists.split(' ') {
        let request =
            |server: &Server| search(server, "wide", json!({"q": "fox", name: "*,".repeat(30_000)}));
        capped.ask(name, request, |reply| reply.status == 400 && reply.body.contains(name));
    }
    capped.finish();
}

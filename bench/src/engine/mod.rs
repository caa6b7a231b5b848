//! The search servers, behind one trait.
//!
//! Each is set up as its makers advise for this work. Where a choice would favour one side, the
//! peer gets the benefit.

mod import;
mod meilisearch;
mod opensearch;
mod shrike;
mod typesense;

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::Value;

use crate::corpus::{Corpus, Document};
use crate::host::Scratch;
use crate::http::{Client, Request};
use crate::query::{GROUP_HITS, Query};

pub use import::{Import, ensure_holds, fill, import, replace};
pub use shrike::{separators as shrike_separators, suggestions};

/// The longest wait for a server to index or merge.
const BACKGROUND_WORK_TIMEOUT: Duration = Duration::from_secs(3_600);

/// Which server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
pub enum Kind {
    Shrike,
    OpenSearch,
    Meilisearch,
    Typesense,
}

impl Kind {
    /// The engine, aimed at `collection`.
    pub fn engine(self, collection: &str) -> Box<dyn Engine> {
        let collection = collection.to_owned();
        match self {
            Self::Shrike => Box::new(shrike::Shrike(typesense::Typesense { collection })),
            Self::OpenSearch => Box::new(opensearch::OpenSearch { index: collection }),
            Self::Meilisearch => Box::new(meilisearch::Meilisearch { index: collection }),
            Self::Typesense => Box::new(typesense::Typesense { collection }),
        }
    }

    /// The name in flags and file names.
    pub fn slug(self) -> String {
        self.to_string().to_lowercase()
    }

    /// What has happened to a document by the time that its write is acknowledged.
    pub fn acknowledgement(self) -> &'static str {
        match self {
            Self::Shrike => "synced to its log, and searchable",
            Self::OpenSearch => "synced to its translog, but not searchable until the one refresh at the end",
            Self::Meilisearch => {
                "queued as a task, and not searchable until that finishes, which no client waits for"
            }
            Self::Typesense => "synced to its Raft log, and searchable",
        }
    }

    /// Whether it cuts and matches words as Shrike does, so that their counts must agree.
    pub fn counts_exactly(self) -> bool {
        matches!(self, Self::Shrike | Self::OpenSearch)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// How to start a server.
pub struct Launch<'a> {
    /// Absolute, with links resolved.
    pub program: &'a Path,
    pub scratch: &'a Scratch,
    /// The server's own folder, for configuration and logs.
    pub home: &'a Path,
    /// The folder under `home` whose size is reported.
    pub data: &'a Path,
    pub port: u16,
    /// For a server that insists on a cluster port.
    pub cluster_port: u16,
    pub api_key: &'a str,
    /// The memory that it may use, page cache included, if that is limited.
    pub memory_bytes: Option<u64>,
}

/// The size of a search reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    /// Matching documents.
    pub found: u64,
    /// Hits, or groups of them.
    pub hits: usize,
    /// The hits within groups.
    pub grouped_hits: usize,
    /// The hits that have a snippet.
    pub snippets: usize,
    /// How many fields were counted by.
    pub facets: usize,
}

impl Answer {
    /// Whether it holds all that `query` asks for.
    pub fn is_whole(&self, query: &Query) -> bool {
        let page = (self.found as usize).saturating_sub(query.page.offset()).min(query.page.size);
        let has_hits = match query.group_by {
            // The count does not say how many groups there are, but each has a hit.
            Some(_) => {
                (page.min(1)..=page).contains(&self.hits)
                    && (self.hits..=self.hits * GROUP_HITS).contains(&self.grouped_hits)
                    && self.grouped_hits >= page.min(GROUP_HITS)
            }
            None => self.hits == page,
        };
        has_hits
            && (query.snippet_of.is_none() || self.snippets == page)
            && (self.found == 0 || self.facets == query.facets.len())
    }
}

/// What the bench needs to know about a server.
pub trait Engine: Sync {
    /// Writes any configuration, and returns a command that serves on 127.0.0.1 until SIGTERM.
    fn command(&self, launch: &Launch) -> Result<Command>;

    /// The header that carries `api_key`, if the server takes one.
    fn authorization(&self, api_key: &str) -> Option<(String, String)>;

    /// Succeeds once the server takes requests.
    fn health(&self, client: &Client) -> Result<()> {
        client.text(&Request::new("GET", "/health")).map(drop)
    }

    /// The release that is running.
    fn version(&self, client: &Client) -> Result<String>;

    /// Unmeasured load per class, for a freshly started server to reach its top speed.
    fn warm_up(&self) -> Duration {
        Duration::from_secs(1)
    }

    /// Like [`Self::warm_up`], for a server that has been under load for that long already.
    fn further_warm_up(&self) -> Duration {
        self.warm_up()
    }

    /// Creates the empty collection, and loads the shops that its documents will name.
    fn create(&self, client: &Client, corpus: &Corpus) -> Result<()>;

    /// The request that imports `documents`, which start at position `first` in the corpus.
    fn batch(&self, first: usize, documents: &[Document]) -> Request;

    /// The request that adds one document, at `position`. A refusal is not 2xx, or fails
    /// [`Self::finish_import`].
    fn write(&self, position: usize, document: &Document) -> Request;

    /// Fails if the reply to a batch reports a refused document.
    fn check_batch(&self, reply: &str) -> Result<()>;

    /// Returns once every imported document is durable and searchable. The import's clock runs.
    fn finish_import(&self, _client: &Client) -> Result<()> {
        Ok(())
    }

    /// Brings the index to the state that it is best searched and restarted in. `home` is the
    /// server's folder, if the bench started it.
    fn settle(&self, client: &Client, home: Option<&Path>) -> Result<()>;

    /// The number of documents in the collection.
    fn document_count(&self, client: &Client) -> Result<u64>;

    /// The request for `query`, or `None` if the server cannot express it.
    fn search(&self, query: &Query) -> Option<Request>;

    /// Reads the reply to a search.
    fn answer(&self, reply: &Value) -> Result<Answer>;
}

/// Polls until `done`, for work that a server does in the background.
pub fn wait_until(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !done()? {
        ensure!(start.elapsed() < BACKGROUND_WORK_TIMEOUT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

/// The length of the array or object at the JSON pointer; 0 if there is none.
fn length(reply: &Value, pointer: &str) -> usize {
    match reply.pointer(pointer) {
        Some(Value::Array(items)) => items.len(),
        Some(Value::Object(members)) => members.len(),
        _ => 0,
    }
}

/// The sum of [`length`] at `inner` over the elements of the array at `outer`.
fn lengths(reply: &Value, outer: &str, inner: &str) -> usize {
    reply.pointer(outer).and_then(Value::as_array).into_iter().flatten().map(|item| length(item, inner)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::{Filter, Matching, Page, Text};

    fn text(matching: Matching) -> Query {
        let words = vec!["of".into(), "été".into()];
        Query { text: Some(Text { words, matching, fields: vec!["body".into()] }), ..Query::default() }
    }

    fn request(kind: Kind, query: &Query) -> Option<Request> {
        kind.engine("c").search(query)
    }

    fn filter_by(query: &Query) -> String {
        let target = request(Kind::Shrike, query).unwrap().target;
        form_urlencoded::parse(target.as_bytes()).find(|(name, _)| name == "filter_by").unwrap().1.into()
    }

    #[test]
    fn shrike_is_asked_for_bm25_without_typos_prefixes_or_highlights() {
        assert_eq!(
            request(Kind::Shrike, &text(Matching::Phrase)).unwrap().target,
            "/collections/c/documents/search?q=%22of+%C3%A9t%C3%A9%22&query_by=body\
             &num_typos=0&prefix=false&highlight_fields=none&ranking=bm25&match=all"
        );
        assert!(request(Kind::Shrike, &text(Matching::Any)).unwrap().target.ends_with("&match=any"));
    }

    #[test]
    fn instant_is_the_same_request_for_shrike_and_typesense() {
        let target = |kind| request(kind, &text(Matching::Instant)).unwrap().target;
        assert_eq!(target(Kind::Shrike), target(Kind::Typesense));
    }

    #[test]
    fn an_engine_without_or_is_not_given_another_query_instead() {
        assert!(request(Kind::Typesense, &text(Matching::Any)).is_none());
        assert!(request(Kind::Meilisearch, &text(Matching::Any)).is_none());
    }

    #[test]
    fn only_shrike_and_opensearch_are_asked_for_joins_and_same_element_conditions() {
        let inner = vec![
            Filter::Equals { field: "color".into(), value: "red".into() },
            Filter::AtLeast { field: "qty".into(), bound: 5.0 },
        ];
        for (filter, expected) in [
            (Filter::OnePart(inner.clone()), "parts.{color:=`red` && qty:>=5}"),
            (Filter::Shop(inner), "$c_shops(color:=`red` && qty:>=5)"),
        ] {
            let query = Query { filters: vec![filter], ..Query::default() };
            assert_eq!(filter_by(&query), expected);
            assert!(request(Kind::OpenSearch, &query).is_some());
            assert!(
                request(Kind::Typesense, &query).is_none() && request(Kind::Meilisearch, &query).is_none()
            );
        }
    }

    #[test]
    fn an_answer_without_its_snippets_or_grouped_hits_is_not_whole() {
        let plain = Answer { found: 50, hits: 10, grouped_hits: 0, snippets: 0, facets: 0 };
        let snippets = Query { snippet_of: Some("body".into()), ..Query::default() };
        let groups = Query { group_by: Some("section".into()), ..Query::default() };
        assert!(plain.is_whole(&Query::default()) && !plain.is_whole(&snippets) && !plain.is_whole(&groups));
        assert!(Answer { snippets: 10, ..plain }.is_whole(&snippets));
        assert!(Answer { hits: 2, grouped_hits: 4, ..plain }.is_whole(&groups));
    }

    #[test]
    fn a_page_is_asked_for_unless_it_is_past_the_engines_limit() {
        let page = |number| Query { page: Page { size: 100, number }, ..Query::default() };
        let body = |kind, number| request(kind, &page(number)).map(|request| request.body.unwrap().1);
        assert!(request(Kind::Shrike, &page(3)).unwrap().target.ends_with("per_page=100&page=3"));
        assert!(body(Kind::OpenSearch, 100).unwrap().contains(r#""from":9900"#));
        assert!(body(Kind::Meilisearch, 10).unwrap().contains(r#""offset":900"#));
        assert_eq!((body(Kind::OpenSearch, 101), body(Kind::Meilisearch, 11)), (None, None));
        let last = Answer { found: 250, hits: 50, grouped_hits: 0, snippets: 0, facets: 0 };
        assert!(last.is_whole(&page(3)) && !last.is_whole(&page(2)));
    }

    #[test]
    fn filter_values_are_quoted() {
        let filters = vec![
            Filter::Equals { field: "brand".into(), value: r#"A && "B""#.into() },
            Filter::AtMost { field: "price".into(), bound: 20.0 },
        ];
        let query = Query { filters, ..Query::default() };
        assert_eq!(filter_by(&query), r#"brand:=`A && "B"` && price:<=20"#);
        let (_, body) = request(Kind::Meilisearch, &query).unwrap().body.unwrap();
        let body: Value = serde_json::from_str(&body).unwrap();
        assert_eq!(body["filter"], serde_json::json!([r#""brand" = "A && \"B\"""#, r#""price" <= 20"#]));
    }

    #[test]
    fn a_single_write_takes_each_engines_own_route() {
        let document = Document { id: "a".into(), json: r#"{"id":"a"}"#.into(), ..Document::default() };
        for (kind, target, body) in [
            (Kind::Shrike, "/collections/c/documents", r#"{"id":"a"}"#),
            (Kind::OpenSearch, "/c/_doc/a?filter_path=result", r#"{"id":"a"}"#),
            (Kind::Meilisearch, "/indexes/c/documents", r#"{"_n":7,"id":"a"}"#),
        ] {
            let request = kind.engine("c").write(7, &document);
            assert_eq!((&*request.target, request.body.unwrap().1.trim()), (target, body));
        }
    }

    #[test]
    fn a_refused_document_fails_the_batch() {
        let check =
            |kind: Kind, reply| kind.engine("c").check_batch(reply).map_err(|error| error.to_string());
        assert_eq!(check(Kind::Shrike, "{\"success\":true}\n{\"success\": true}"), Ok(()));
        let reply = "{\"success\":true}\n{\"success\":false,\"error\":\"why\"}";
        assert!(check(Kind::Shrike, reply).unwrap_err().contains("why"));
        assert_eq!(check(Kind::OpenSearch, r#"{"errors":false}"#), Ok(()));
        let reply = r#"{"errors":true,"items":[{"index":{"error":"why"}}]}"#;
        assert!(check(Kind::OpenSearch, reply).unwrap_err().contains("why"));
    }
}

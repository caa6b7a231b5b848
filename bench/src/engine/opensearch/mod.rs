//! OpenSearch: one shard, no replica, merged to one segment.

mod launch;
mod mapping;

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Answer, Engine, Launch, length, lengths};
use crate::corpus::derived::{Extra, field};
use crate::corpus::{Corpus, Document};
use crate::http::{Client, Request, excerpt, part};
use crate::query::{FACET_VALUES, Filter, GROUP_HITS, Matching, Query, Text};

/// About the length of Typesense's snippets, which have four words on each side of the match.
const SNIPPET_CHARACTERS: usize = 60;
/// Its default `max_result_window`.
const HITS_MAX: usize = 10_000;

/// Cuts words as Shrike does, so that their counts can be compared.
pub struct OpenSearch {
    pub index: String,
}

impl OpenSearch {
    fn bulk(&self, body: String) -> Request {
        Request::lines(format!("/{}/_bulk?filter_path=errors,items.*.error", self.index), body)
    }

    fn post(&self, client: &Client, action: &str) -> Result<()> {
        let reply = client.json(&Request::new("POST", format!("/{}/{action}", self.index)))?;
        ensure!(reply["_shards"]["failed"] == 0, "{action} failed: {}", excerpt(&reply.to_string()));
        Ok(())
    }
}

fn text_clause(text: &Text) -> Value {
    let (words, field) = (text.words.join(" "), &text.fields[0]);
    match text.matching {
        Matching::All => json!({"match": {field: {"query": words, "operator": "and"}}}),
        Matching::Any | Matching::Infix => json!({"match": {field: words}}),
        Matching::Phrase => json!({"match_phrase": {field: words}}),
        // `AUTO:4,7` allows typos at the word lengths where Typesense does.
        Matching::Instant => json!({"multi_match": {
            "query": words, "fields": text.fields, "type": "bool_prefix", "operator": "and", "fuzziness": "AUTO:4,7",
        }}),
    }
}

/// `path` goes before the name of each field.
fn filter_clauses(filters: &[Filter], path: &str) -> Value {
    let all_of = |filters: &[Filter], path: &str| json!({"bool": {"filter": filter_clauses(filters, path)}});
    let clause = |filter: &Filter| match filter {
        &Filter::Within { centre, kilometres } => json!({"geo_distance": {
            "distance": format!("{kilometres}km"), field::LOCATION: mapping::geo_point(centre),
        }}),
        Filter::Equals { field, value } => json!({"term": {format!("{path}{field}"): value}}),
        Filter::AtLeast { field, bound } => json!({"range": {format!("{path}{field}"): {"gte": bound}}}),
        Filter::AtMost { field, bound } => json!({"range": {format!("{path}{field}"): {"lte": bound}}}),
        Filter::OnePart(filters) => json!({"nested": {
            "path": field::PARTS, "score_mode": "none", "query": all_of(filters, &format!("{}.", field::PARTS)),
        }}),
        Filter::Shop(filters) => {
            json!({"has_parent": {"parent_type": field::SHOP, "query": all_of(filters, "")}})
        }
    };
    filters.iter().map(clause).collect()
}

impl Engine for OpenSearch {
    fn command(&self, launch: &Launch) -> Result<Command> {
        launch::command(launch)
    }

    fn authorization(&self, _api_key: &str) -> Option<(String, String)> {
        None
    }

    fn health(&self, client: &Client) -> Result<()> {
        client.text(&Request::new("GET", "/_cluster/health?wait_for_status=yellow")).map(drop)
    }

    fn version(&self, client: &Client) -> Result<String> {
        client.get("/", "/version/number")
    }

    /// The JIT compiler needs this long when it shares few cores with the load.
    fn warm_up(&self) -> Duration {
        Duration::from_secs(24)
    }

    /// Only the code that is particular to the class is still to be compiled.
    fn further_warm_up(&self) -> Duration {
        Duration::from_secs(10)
    }

    fn create(&self, client: &Client, corpus: &Corpus) -> Result<()> {
        client.text(&Request::json(
            "PUT",
            format!("/{}", self.index),
            &mapping::definition(&corpus.schema),
        ))?;
        let Some(shops) = corpus.schema.shops() else { return Ok(()) };
        let mut body = String::new();
        for shop in &shops.documents {
            let _ = writeln!(body, "{}", json!({"index": {"_id": mapping::shop_id(&shop.id)}}));
            shop.write_line([mapping::shop_member()], &mut body);
        }
        self.check_batch(&client.text(&self.bulk(body))?)?;
        self.finish_import(client)
    }

    fn batch(&self, _first: usize, documents: &[Document]) -> Request {
        let mut body = String::new();
        for document in documents {
            let mut action = json!({"index": {"_id": document.id}});
            if let Some(Extra::Shop(shop)) = document.extra {
                action["index"]["routing"] = mapping::shop_id(shop).into();
            }
            let _ = writeln!(body, "{action}");
            document.write_line(document.extra.as_ref().map(mapping::member), &mut body);
        }
        self.bulk(body)
    }

    fn write(&self, _position: usize, document: &Document) -> Request {
        Request::json(
            "PUT",
            format!("/{}/_doc/{}?filter_path=result", self.index, document.id),
            &document.json,
        )
    }

    fn check_batch(&self, reply: &str) -> Result<()> {
        let accepted = serde_json::from_str::<Value>(reply).is_ok_and(|reply| reply["errors"] == false);
        ensure!(accepted, "a document was refused: {}", excerpt(reply));
        Ok(())
    }

    fn finish_import(&self, client: &Client) -> Result<()> {
        self.post(client, "_refresh")
    }

    /// The refresh and flush release the old segments and the log, which would count as disk.
    fn settle(&self, client: &Client, _home: Option<&Path>) -> Result<()> {
        ["_forcemerge?max_num_segments=1", "_refresh", "_flush"]
            .iter()
            .try_for_each(|step| self.post(client, step))
    }

    fn document_count(&self, client: &Client) -> Result<u64> {
        client.get(&format!("/{}/_count", self.index), "/count")
    }

    fn search(&self, query: &Query) -> Option<Request> {
        if query.completes || query.page.end() > HITS_MAX {
            return None;
        }
        let clause = match (&query.text, query.filters.as_slice()) {
            (Some(text), []) => text_clause(text),
            (text, filters) => json!({"bool": {
                "must": text.iter().map(text_clause).collect::<Value>(),
                "filter": filter_clauses(filters, ""),
            }}),
        };
        let mut body = json!({"size": query.page.size, "track_total_hits": true, "query": clause});
        if query.page.offset() > 0 {
            body["from"] = query.page.offset().into();
        }
        if let Some(field) = &query.sort_descending {
            body["sort"] = json!([{field: "desc"}]);
        }
        if let Some(point) = query.nearest_to {
            body["sort"] =
                json!([{"_geo_distance": {field::LOCATION: mapping::geo_point(point), "order": "asc"}}]);
        }
        if let Some(field) = &query.group_by {
            // Each group's best document is among its inner hits, so it need not be sent twice.
            body["_source"] = false.into();
            body["collapse"] =
                json!({"field": field, "inner_hits": {"name": "group", "size": GROUP_HITS, "_source": true}});
        }
        if let Some(field) = &query.snippet_of {
            body["_source"] = false.into();
            body["highlight"]["fields"][field] =
                json!({"number_of_fragments": 1, "fragment_size": SNIPPET_CHARACTERS});
        }
        for field in &query.facets {
            body["aggs"][field] = json!({"terms": {"field": field, "size": FACET_VALUES}});
        }
        for field in
            query.text.iter().filter(|text| text.matching == Matching::Instant).flat_map(|text| &text.fields)
        {
            body["highlight"]["fields"][field] = json!({});
        }
        Some(Request::json("POST", format!("/{}/_search", self.index), &body))
    }

    fn answer(&self, reply: &Value) -> Result<Answer> {
        Ok(Answer {
            found: part(reply, "/hits/total/value")?,
            hits: length(reply, "/hits/hits"),
            grouped_hits: lengths(reply, "/hits/hits", "/inner_hits/group/hits/hits"),
            snippets: lengths(reply, "/hits/hits", "/highlight"),
            facets: length(reply, "/aggregations"),
        })
    }
}

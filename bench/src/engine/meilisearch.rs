//! Meilisearch. It has no `or`, groups, joins, same-element conditions or infix search, does not
//! rank by BM25, and counts no further than 1,000.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::{Answer, Engine, Launch, length, lengths, wait_until};
use crate::corpus::derived::{Extra, Feature, Point};
use crate::corpus::{Corpus, Document, Field};
use crate::host::Scratch;
use crate::http::{Client, Request, part};
use crate::query::{FACET_VALUES, Filter, Matching, Query};

/// Meilisearch allows few characters in a key, so documents get their position as one.
const PRIMARY_KEY: &str = "_n";
/// The only field that may hold a place.
const GEO: &str = "_geo";
/// Its default `maxTotalHits`. A page past it comes back empty, which must not count as work.
const HITS_MAX: usize = 1_000;

/// Keeps its default ranking rules and its cap on counting.
pub struct Meilisearch {
    pub index: String,
}

/// Writes are queued as tasks. Waits for all of the index's, and fails if one did.
fn finish_tasks(client: &Client, index: &str) -> Result<()> {
    let tasks = |statuses| {
        client.get::<Vec<Value>>(&format!("/tasks?indexUids={index}&statuses={statuses}&limit=1"), "/results")
    };
    wait_until("the task queue to empty", || Ok(tasks("enqueued,processing")?.is_empty()))?;
    match tasks("failed")?.first() {
        Some(task) => bail!("a task failed: {}", task["error"]["message"]),
        None => Ok(()),
    }
}

fn filter(filter: &Filter) -> Option<String> {
    let quote = |text: &str| format!("\"{}\"", text.replace('"', "\\\""));
    Some(match filter {
        Filter::Equals { field, value } => format!("{} = {}", quote(field), quote(value)),
        Filter::AtLeast { field, bound } => format!("{} >= {bound}", quote(field)),
        Filter::AtMost { field, bound } => format!("{} <= {bound}", quote(field)),
        Filter::Within { centre: Point { lat, lng }, kilometres } => {
            format!("_geoRadius({lat}, {lng}, {})", kilometres * 1_000)
        }
        Filter::OnePart(_) | Filter::Shop(_) => return None,
    })
}

fn names<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Vec<&'a str> {
    fields.into_iter().map(|field| field.name.as_str()).collect()
}

impl Engine for Meilisearch {
    fn command(&self, launch: &Launch) -> Result<Command> {
        let mut command = Command::new(launch.scratch.within_reach(launch.program, "meilisearch")?);
        command.arg("--db-path").arg(launch.data);
        command.args(["--http-addr", &format!("127.0.0.1:{}", launch.port)]);
        // The default level logs every request.
        command.args(["--no-analytics", "--log-level", "WARN", "--http-payload-size-limit", "4GB"]);
        // By default it indexes on half of the cores, to keep the rest for searches.
        command.args(["--max-indexing-threads", &crate::host::cores().to_string()]);
        Scratch::run_as_peer(&mut command, launch.home)?;
        Ok(command)
    }

    fn authorization(&self, api_key: &str) -> Option<(String, String)> {
        Some(("Authorization".into(), format!("Bearer {api_key}")))
    }

    fn version(&self, client: &Client) -> Result<String> {
        client.get("/version", "/pkgVersion")
    }

    /// Settings go first: changing them later would index everything again.
    fn create(&self, client: &Client, corpus: &Corpus) -> Result<()> {
        let schema = &corpus.schema;
        client.text(&Request::json(
            "POST",
            "/indexes",
            &json!({"uid": self.index, "primaryKey": PRIMARY_KEY}),
        ))?;
        // An index that exists already must keep its settings.
        finish_tasks(client, &self.index)?;
        let geo = matches!(schema.feature, Some(Feature::Location)).then_some(GEO);
        let or_geo = |names: Vec<_>| geo.map_or(names, |geo| vec![geo]);
        let settings = json!({
            // An empty list would mean every field.
            "searchableAttributes": or_geo(names(schema.searchable())),
            "filterableAttributes": or_geo(names(schema.facets.iter().chain(&schema.number))),
            "sortableAttributes": or_geo(names(&schema.number)),
            "faceting": {"maxValuesPerFacet": FACET_VALUES},
        });
        client.text(&Request::json("PATCH", format!("/indexes/{}/settings", self.index), &settings))?;
        finish_tasks(client, &self.index)
    }

    fn batch(&self, first: usize, documents: &[Document]) -> Request {
        let mut body = String::new();
        for (document, position) in documents.iter().zip(first..) {
            let place = match &document.extra {
                Some(Extra::Location(point)) => Some((GEO, json!(point))),
                _ => None,
            };
            document.write_line([(PRIMARY_KEY, position.into())].into_iter().chain(place), &mut body);
        }
        Request::lines(format!("/indexes/{}/documents", self.index), body)
    }

    fn write(&self, position: usize, document: &Document) -> Request {
        self.batch(position, std::slice::from_ref(document))
    }

    /// The reply only names a task, whose failure `finish_import` reports.
    fn check_batch(&self, _reply: &str) -> Result<()> {
        Ok(())
    }

    /// Every batch was queued without waiting, which lets Meilisearch index many at once.
    fn finish_import(&self, client: &Client) -> Result<()> {
        finish_tasks(client, &self.index)
    }

    fn settle(&self, _client: &Client, _home: Option<&Path>) -> Result<()> {
        Ok(())
    }

    fn document_count(&self, client: &Client) -> Result<u64> {
        client.get(&format!("/indexes/{}/stats", self.index), "/numberOfDocuments")
    }

    fn search(&self, query: &Query) -> Option<Request> {
        if query.group_by.is_some() || query.completes || query.page.end() > HITS_MAX {
            return None;
        }
        let mut body = json!({"limit": query.page.size});
        if query.page.offset() > 0 {
            body["offset"] = query.page.offset().into();
        }
        if let Some(text) = &query.text {
            body["q"] = match text.matching {
                Matching::Any | Matching::Infix => return None,
                // Quotes are the only way to turn typos and prefixes off for one query.
                Matching::All => format!("\"{}\"", text.words.join("\" \"")),
                Matching::Phrase => format!("\"{}\"", text.words.join(" ")),
                Matching::Instant => text.words.join(" "),
            }
            .into();
            if text.matching == Matching::Instant {
                body["attributesToHighlight"] = json!(text.fields);
            } else {
                body["attributesToSearchOn"] = json!(text.fields);
                body["matchingStrategy"] = "all".into();
            }
        }
        if !query.filters.is_empty() {
            body["filter"] = query.filters.iter().map(filter).collect::<Option<_>>()?;
        }
        if let Some(field) = &query.sort_descending {
            body["sort"] = json!([format!("{field}:desc")]);
        }
        if let Some(Point { lat, lng }) = query.nearest_to {
            body["sort"] = json!([format!("_geoPoint({lat}, {lng}):asc")]);
        }
        if let Some(field) = &query.snippet_of {
            body["attributesToRetrieve"] = json!(["id"]);
            body["attributesToCrop"] = json!([field]);
            body["attributesToHighlight"] = json!([field]);
        }
        if !query.facets.is_empty() {
            body["facets"] = json!(query.facets);
        }
        Some(Request::json("POST", format!("/indexes/{}/search", self.index), &body))
    }

    fn answer(&self, reply: &Value) -> Result<Answer> {
        Ok(Answer {
            found: part(reply, "/estimatedTotalHits")?,
            hits: length(reply, "/hits"),
            grouped_hits: 0,
            snippets: lengths(reply, "/hits", "/_formatted").min(length(reply, "/hits")),
            facets: length(reply, "/facetDistribution"),
        })
    }
}

//! Typesense, and the part of its API that Shrike shares.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Answer, Engine, Launch, length};
use crate::corpus::{Corpus, Document, Field, ValueType};
use crate::host::Scratch;
use crate::http::{Client, Request, excerpt, part};
use crate::query::{Filter, Matching, Query};

/// Runs with its default tokeniser, which deletes punctuation where Shrike splits at it.
pub struct Typesense {
    pub collection: String,
}

impl Typesense {
    /// The search for `query`. `exact` adds parameters to a text query that is not instant.
    pub fn search_with(&self, query: &Query, exact: &[(&str, &str)]) -> Request {
        let mut parameters = form_urlencoded::Serializer::new(String::new());
        if let Some(text) = &query.text {
            let quote = if text.matching == Matching::Phrase { "\"" } else { "" };
            parameters.append_pair("q", &format!("{quote}{}{quote}", text.words.join(" ")));
            parameters.append_pair("query_by", &text.fields.join(","));
            if text.matching != Matching::Instant {
                parameters.extend_pairs([
                    ("num_typos", "0"),
                    ("prefix", "false"),
                    ("highlight_fields", "none"),
                ]);
                parameters.extend_pairs(exact);
            }
        } else {
            parameters.append_pair("q", "*");
        }
        if !query.filters.is_empty() {
            let filters: Vec<_> = query.filters.iter().map(filter).collect();
            parameters.append_pair("filter_by", &filters.join(" && "));
        }
        if let Some(field) = &query.sort_descending {
            parameters.append_pair("sort_by", &format!("{field}:desc"));
        }
        if !query.facets.is_empty() {
            parameters.append_pair("facet_by", &query.facets.join(","));
        }
        // The default numbers of hits and of facet values are the ones that the bench wants.
        Request::new(
            "GET",
            format!("/collections/{}/documents/search?{}", self.collection, parameters.finish()),
        )
    }
}

fn filter(filter: &Filter) -> String {
    match filter {
        Filter::Equals { field, value } => format!("{field}:=`{value}`"),
        Filter::AtLeast { field, bound } => format!("{field}:>={bound}"),
        Filter::AtMost { field, bound } => format!("{field}:<={bound}"),
    }
}

fn declare(field: &Field, facet: bool) -> Value {
    let value_type = match field.value_type {
        ValueType::String => "string",
        ValueType::StringArray => "string[]",
        ValueType::Int32 => "int32",
        ValueType::Int64 => "int64",
        ValueType::Float => "float",
    };
    json!({"name": field.name, "type": value_type, "facet": facet, "optional": field.optional})
}

impl Engine for Typesense {
    fn command(&self, launch: &Launch) -> Result<Command> {
        let mut command = Command::new(launch.scratch.within_reach(launch.program, "typesense")?);
        command.arg(format!("--data-dir={}", launch.data.display()));
        command.arg(format!("--api-key={}", launch.api_key));
        command.args(["--api-address=127.0.0.1", "--peering-address=127.0.0.1"]);
        command
            .args([format!("--api-port={}", launch.port), format!("--peering-port={}", launch.cluster_port)]);
        Scratch::run_as_peer(&mut command, launch.home)?;
        Ok(command)
    }

    fn authorization(&self, api_key: &str) -> Option<(String, String)> {
        Some(("X-TYPESENSE-API-KEY".into(), api_key.into()))
    }

    fn version(&self, client: &Client) -> Result<String> {
        client.get("/debug", "/version")
    }

    fn create(&self, client: &Client, corpus: &Corpus) -> Result<()> {
        let schema = &corpus.schema;
        let plain = schema.searchable().chain(&schema.number).map(|field| declare(field, false));
        let fields: Vec<_> = plain.chain(schema.facets.iter().map(|field| declare(field, true))).collect();
        let body = json!({"name": self.collection, "fields": fields});
        client.text(&Request::json("POST", "/collections", &body)).map(drop)
    }

    fn batch(&self, _first: usize, documents: &[Document]) -> Request {
        let lines: Vec<_> = documents.iter().map(|document| document.json.as_str()).collect();
        Request::lines(
            format!("/collections/{}/documents/import?action=create", self.collection),
            lines.join("\n"),
        )
    }

    fn check_batch(&self, reply: &str) -> Result<()> {
        for line in reply.lines() {
            let accepted = serde_json::from_str::<Value>(line).is_ok_and(|result| result["success"] == true);
            ensure!(accepted, "a document was refused: {}", excerpt(line));
        }
        Ok(())
    }

    /// Takes the snapshot that Typesense would take within the hour. Without one, a restart
    /// replays the whole import.
    fn settle(&self, client: &Client, home: Option<&Path>) -> Result<()> {
        let Some(home) = home else { return Ok(()) };
        let path: String =
            form_urlencoded::byte_serialize(home.join("snapshot").as_os_str().as_encoded_bytes()).collect();
        client.text(&Request::new("POST", format!("/operations/snapshot?snapshot_path={path}"))).map(drop)
    }

    fn document_count(&self, client: &Client) -> Result<u64> {
        client.get(&format!("/collections/{}", self.collection), "/num_documents")
    }

    fn search(&self, query: &Query) -> Option<Request> {
        if query.text.as_ref().is_some_and(|text| text.matching == Matching::Any) {
            return None;
        }
        // Spares it the further searches that it makes when a query finds little.
        Some(self.search_with(query, &[("drop_tokens_threshold", "0"), ("split_join_tokens", "off")]))
    }

    fn answer(&self, reply: &Value) -> Result<Answer> {
        Ok(Answer {
            found: part(reply, "/found")?,
            hits: length(reply, "/hits"),
            facets: length(reply, "/facet_counts"),
        })
    }
}

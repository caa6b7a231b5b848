//! Typesense, and the part of its API that Shrike shares.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Answer, Engine, Launch, length, lengths};
use crate::corpus::derived::{Extra, Feature, Point, field};
use crate::corpus::{Corpus, Document, Field, ValueType};
use crate::host::Scratch;
use crate::http::{Client, Request, excerpt, part};
use crate::query::{Filter, GROUP_HITS, Matching, Page, Query};

/// Spares the further searches that are made when a query finds little.
pub const NO_WIDENING: [(&str, &str); 2] = [("drop_tokens_threshold", "0"), ("split_join_tokens", "off")];

/// All ASCII punctuation, which Typesense would otherwise delete without ending the word.
pub fn separators() -> impl Iterator<Item = char> {
    ('!'..='~').filter(char::is_ascii_punctuation)
}

/// Is asked only what release 0.24 can do, which rules out joins and same-element conditions.
pub struct Typesense {
    pub collection: String,
}

impl Typesense {
    fn shops(&self) -> Self {
        Self { collection: format!("{}_shops", self.collection) }
    }

    /// Creates the collection, with `separators` between its words.
    pub fn create_with(&self, client: &Client, corpus: &Corpus, separators: &[char]) -> Result<()> {
        let schema = &corpus.schema;
        let plain = schema.searchable().chain(&schema.number).map(|field| declare(field, false));
        let mut fields: Vec<_> =
            plain.chain(schema.facets.iter().map(|field| declare(field, true))).collect();
        let mut body = json!({"name": self.collection, "token_separators": separators});
        match &schema.feature {
            Some(Feature::Location) => fields.push(json!({"name": field::LOCATION, "type": "geopoint"})),
            Some(Feature::Parts) => {
                body["enable_nested_fields"] = true.into();
                fields.push(json!({"name": field::PARTS, "type": "object[]"}));
                let member = |name| format!("{}.{name}", field::PARTS);
                fields.push(json!({"name": member(field::COLOR), "type": "string[]", "facet": true}));
                fields.push(json!({"name": member(field::QUANTITY), "type": "int32[]"}));
            }
            Some(Feature::Shops(shops)) => {
                let related = self.shops();
                related.create_with(client, shops, separators)?;
                related.check_batch(&client.text(&related.batch(0, &shops.documents))?)?;
                let reference = format!("{}.id", related.collection);
                fields.push(json!({"name": field::SHOP, "type": "string", "reference": reference}));
            }
            Some(Feature::Infix) => fields.iter_mut().for_each(|field| field["infix"] = true.into()),
            Some(Feature::Snippets) | None => {}
        }
        body["fields"] = fields.into();
        client.text(&Request::json("POST", "/collections", &body)).map(drop)
    }

    /// The request that imports `documents` with this `action`.
    pub fn import_with(&self, action: &str, documents: &[Document]) -> Request {
        let mut body = String::new();
        for document in documents {
            document.write_line(document.extra.as_ref().map(member), &mut body);
        }
        body.pop();
        Request::lines(format!("/collections/{}/documents/import?action={action}", self.collection), body)
    }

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
                    ("highlight_fields", query.snippet_of.as_deref().unwrap_or("none")),
                ]);
                parameters.extend_pairs(exact);
            }
            if text.matching == Matching::Infix {
                parameters.append_pair("infix", "always");
            }
        } else {
            parameters.append_pair("q", "*");
        }
        if !query.filters.is_empty() {
            parameters.append_pair("filter_by", &self.all_of(&query.filters));
        }
        if let Some(field) = &query.sort_descending {
            parameters.append_pair("sort_by", &format!("{field}:desc"));
        }
        if let Some(Point { lat, lng }) = query.nearest_to {
            parameters.append_pair("sort_by", &format!("{}({lat}, {lng}):asc", field::LOCATION));
        }
        if let Some(field) = &query.group_by {
            parameters.append_pair("group_by", field).append_pair("group_limit", &GROUP_HITS.to_string());
        }
        if query.snippet_of.is_some() {
            parameters.append_pair("include_fields", "id");
        }
        if !query.facets.is_empty() {
            parameters.append_pair("facet_by", &query.facets.join(","));
        }
        if query.page != Page::default() {
            parameters.append_pair("per_page", &query.page.size.to_string());
            parameters.append_pair("page", &query.page.number.to_string());
        }
        // The default numbers of hits and of facet values are the ones that the bench wants.
        Request::new(
            "GET",
            format!("/collections/{}/documents/search?{}", self.collection, parameters.finish()),
        )
    }

    fn all_of(&self, filters: &[Filter]) -> String {
        let spell = |filter: &Filter| match filter {
            Filter::Equals { field, value } => format!("{field}:=`{value}`"),
            Filter::AtLeast { field, bound } => format!("{field}:>={bound}"),
            Filter::AtMost { field, bound } => format!("{field}:<={bound}"),
            Filter::Within { centre: Point { lat, lng }, kilometres } => {
                format!("{}:({lat}, {lng}, {kilometres} km)", field::LOCATION)
            }
            Filter::OnePart(filters) => format!("{}.{{{}}}", field::PARTS, self.all_of(filters)),
            Filter::Shop(filters) => format!("${}({})", self.shops().collection, self.all_of(filters)),
        };
        filters.iter().map(spell).collect::<Vec<_>>().join(" && ")
    }
}

fn member(extra: &Extra) -> (&'static str, Value) {
    match extra {
        Extra::Location(Point { lat, lng }) => (field::LOCATION, json!([lat, lng])),
        Extra::Parts(parts) => (field::PARTS, json!(parts)),
        Extra::Shop(shop) => (field::SHOP, shop.to_string().into()),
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
        self.create_with(client, corpus, &separators().collect::<Vec<_>>())
    }

    fn batch(&self, _first: usize, documents: &[Document]) -> Request {
        self.import_with("create", documents)
    }

    fn write(&self, _position: usize, document: &Document) -> Request {
        Request::json("POST", format!("/collections/{}/documents", self.collection), &document.json)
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
        let is_beyond_it = query.completes
            || query.text.as_ref().is_some_and(|text| text.matching == Matching::Any)
            || query.filters.iter().any(|filter| matches!(filter, Filter::OnePart(_) | Filter::Shop(_)));
        (!is_beyond_it).then(|| self.search_with(query, &NO_WIDENING))
    }

    fn answer(&self, reply: &Value) -> Result<Answer> {
        Ok(Answer {
            // With groups, `found` counts those. Old releases report nothing else.
            found: part(reply, if reply.get("found_docs").is_some() { "/found_docs" } else { "/found" })?,
            hits: length(reply, "/hits") + length(reply, "/grouped_hits"),
            grouped_hits: lengths(reply, "/grouped_hits", "/hits"),
            snippets: lengths(reply, "/hits", "/highlights"),
            facets: length(reply, "/facet_counts"),
        })
    }
}

//! `shrike migrate`: copies what a running Typesense, or another Shrike, holds. It only reads the source.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::connection::{Connection, client};
use super::export::for_each_document;
use super::failure::{Failure, if_present};
use super::load::{Load, Origin, Rejects, progress_bar};
use super::output::{Table, counted, items, note, plain};
use crate::client::{Action, Address, Client, ClientError, Producer, WriteOptions};

#[derive(clap::Args)]
pub(super) struct Migrate {
    /// The server to copy from
    #[arg(long, value_name = "URL")]
    from: Address,
    /// Its admin key
    #[arg(long, env = "TYPESENSE_API_KEY", value_name = "KEY", hide_env_values = true)]
    from_key: String,
    /// Trust only these certificate authorities for it, in PEM
    #[arg(long, value_name = "FILE")]
    from_ca_cert: Option<PathBuf>,
    /// Copy only this collection, and the aliases to it. May be repeated
    #[arg(long, short, value_name = "NAME")]
    collection: Vec<String>,
    /// Write over what exists here already, as after an interrupted run. Nothing is deleted
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    connection: Connection,
}

/// A kind of thing that is listed by one route, and put back one at a time under it.
struct Kind {
    route: &'static str,
    noun: &'static str,
    /// The member that names each.
    name: &'static str,
}

const SETS: [Kind; 2] = [
    Kind { route: "synonym_sets", noun: "synonym set", name: "name" },
    Kind { route: "curation_sets", noun: "curation set", name: "name" },
];
/// A collection's own, before Typesense had sets.
const OWN_ITEMS: [Kind; 2] = [
    Kind { route: "synonyms", noun: "synonym", name: "id" },
    Kind { route: "overrides", noun: "curation", name: "id" },
];
const STOPWORDS: Kind = Kind { route: "stopwords", noun: "stopword set", name: "id" };
const PRESETS: Kind = Kind { route: "presets", noun: "preset", name: "name" };
const ALIASES: Kind = Kind { route: "aliases", noun: "alias", name: "name" };

struct Migration<'a> {
    options: &'a Migrate,
    source: Client,
    target: Client,
    /// Each thing that was tried, as a row of the report.
    report: Vec<Value>,
}

impl Migrate {
    pub fn run(self) -> Result<(), Failure> {
        if self.from.to_string() == self.connection.url.to_string() {
            return Err(Failure::Usage(format!("--from and --url are both {}", self.from)));
        }
        let source = client(&self.from, &self.from_key, self.from_ca_cert.as_deref())?;
        let mut migration =
            Migration { options: &self, source, target: self.connection.client()?, report: Vec::new() };
        let outcome = migration.copy_all();
        let failed = migration.report.iter().filter(|row| !row["error"].is_null()).count();
        // A reader that has left must not hide a failure.
        let mut printed = Ok(());
        if outcome.is_ok() || !migration.report.is_empty() {
            let report = json!({"items": migration.report, "failed": failed, "complete": outcome.is_ok()});
            let members = ["kind", "name", "documents", "error"];
            printed =
                self.connection.output.print(&report, |report| Table::of_members(&report["items"], &members));
        }
        outcome?;
        note("Keys and analytics rules are not copied.");
        match failed {
            0 => Ok(printed?),
            _ => Err(Failure::Partial(format!(
                "{} could not be copied in full",
                counted(failed as u64, "item")
            ))),
        }
    }
}

/// Says which of the two servers refused.
fn at_source(error: ClientError) -> ClientError {
    match error {
        ClientError::Refused(mut refusal) => {
            refusal.message.insert_str(0, "the source says: ");
            refusal.into()
        }
        other => other,
    }
}

impl Migration<'_> {
    fn copy_all(&mut self) -> Result<(), Failure> {
        let collections = match self.options.collection.as_slice() {
            [] => self.source.get(&["collections"]).map(|listed| items(&listed).to_vec()),
            names => names.iter().map(|name| self.source.get(&["collections", name])).collect(),
        };
        let collections = referred_first(collections.map_err(at_source)?);
        self.copy_dictionaries()?;
        let mut has_sets = false;
        for kind in &SETS {
            has_sets |= self.copy_listed(&[], kind, |_| true)?;
        }
        for collection in &collections {
            if self.copy_collection(collection)? && !has_sets {
                for kind in &OWN_ITEMS {
                    self.copy_listed(&["collections", &plain(&collection["name"])], kind, |_| true)?;
                }
            }
        }
        self.copy_listed(&[], &STOPWORDS, |_| true)?;
        self.copy_listed(&[], &PRESETS, |_| true)?;
        let is_all = self.options.collection.is_empty();
        let is_copied = |name: &Value| collections.iter().any(|collection| collection["name"] == *name);
        self.copy_listed(&[], &ALIASES, |alias| is_all || is_copied(&alias["collection_name"])).map(drop)
    }

    /// None if the source is too old to have the route.
    fn read(&self, path: &[&str]) -> Result<Option<Value>, ClientError> {
        if_present(self.source.get(path)).map_err(at_source)
    }

    /// Notes how one thing went. Only a fault that would stop all the others too is passed on.
    fn record(
        &mut self,
        noun: &str,
        name: &str,
        outcome: Result<Option<u64>, Failure>,
    ) -> Result<bool, Failure> {
        let (documents, error) = match outcome {
            Ok(documents) => (documents, None),
            Err(failure) if failure.stops_everything() => return Err(failure),
            Err(failure) => (None, Some(failure.to_string())),
        };
        error.iter().for_each(|error| note(format_args!("{noun} {name}: {error}")));
        self.report.push(json!({"kind": noun, "name": name, "documents": documents, "error": error}));
        Ok(error.is_none())
    }

    /// Whether the target has something at `path`, which takes `--overwrite`.
    fn exists(&self, path: &[&str]) -> Result<bool, Failure> {
        match if_present(self.target.get(path))? {
            Some(_) if !self.options.overwrite => {
                Err(Failure::Partial("it exists already; pass --overwrite to write over it".to_owned()))
            }
            found => Ok(found.is_some()),
        }
    }

    /// Returns whether the source has this kind of thing.
    fn copy_listed(
        &mut self,
        under: &[&str],
        kind: &Kind,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<bool, Failure> {
        let route = [under, &[kind.route]].concat();
        let Some(listed) = self.read(&route)? else { return Ok(false) };
        for item in items(listed.get(kind.route).unwrap_or(&listed)).iter().filter(|item| is_wanted(item)) {
            let name = plain(&item[kind.name]);
            let path = [&route[..], &[&name]].concat();
            let put = self.exists(&path).and_then(|_| Ok(self.target.call("PUT", &path, &[], Some(item))?));
            let name = under.last().map_or(name.to_string(), |collection| format!("{collection}/{name}"));
            self.record(kind.noun, &name, put.map(|_| None))?;
        }
        Ok(true)
    }

    fn copy_dictionaries(&mut self) -> Result<(), Failure> {
        let listed = self.read(&["stemming", "dictionaries"])?.unwrap_or_default();
        for id in items(&listed["dictionaries"]).iter().map(plain) {
            let path = ["stemming", "dictionaries", &id];
            let words = self.read(&path)?.unwrap_or_default();
            let copy = || {
                // One that a field uses cannot be changed, and on a second run need not be.
                if !self.exists(&path)? || self.target.get(&path)? != words {
                    let lines =
                        Vec::from_iter(items(&words["words"]).iter().map(Value::to_string)).join("\n");
                    self.target.post_lines(
                        &["stemming", "dictionaries", "import"],
                        &[("id", &id)],
                        lines.as_bytes(),
                    )?;
                }
                Ok(None)
            };
            let outcome = copy();
            self.record("stemming dictionary", &id, outcome)?;
        }
        Ok(())
    }

    /// Returns whether the collection is there to be written to.
    fn copy_collection(&mut self, description: &Value) -> Result<bool, Failure> {
        let name = plain(&description["name"]);
        let create = || {
            if !self.exists(&["collections", &name])? {
                self.target.call("POST", &["collections"], &[], Some(&schema_of(description)))?;
            }
            Ok(())
        };
        let created: Result<(), Failure> = create();
        let is_there = created.is_ok();
        let copied = created.and_then(|()| self.copy_documents(&name, description["num_documents"].as_u64()));
        self.record("collection", &name, copied.map(Some))?;
        Ok(is_there)
    }

    fn copy_documents(&self, collection: &str, expected: Option<u64>) -> Result<u64, Failure> {
        let export = self.source.export(collection, &[]).map_err(at_source)?;
        let options = WriteOptions { action: Action::Upsert, ..WriteOptions::default() };
        let rejects =
            Rejects { path: None, collection: collection.to_owned(), extension: "jsonl", header: Vec::new() };
        let progress = progress_bar(expected, "{human_pos} read");
        let mut load =
            Load::start(Producer::new(self.target.clone(), collection, options), rejects, progress.clone());
        let (file, mut line) = (Arc::<str>::from(format!("the export of {collection}")), 0);
        let read = for_each_document(export, &self.options.from, |document| {
            line += 1;
            progress.set_position(line);
            load.send(document, Origin { file: file.clone(), line, row: None })
        });
        let loaded = load.finish(read.map(drop));
        if let Some(failure) =
            loaded.refusals().map(Failure::Partial).into_iter().chain(loaded.failure).last()
        {
            return Err(failure);
        }
        match expected.filter(|&expected| expected != loaded.written) {
            None => Ok(loaded.written),
            Some(expected) => Err(Failure::Partial(format!(
                "it had {}, and {} came; pause its writes, and run again with --overwrite",
                counted(expected, "document"),
                loaded.written
            ))),
        }
    }
}

/// Oldest first, but each after those that it refers to.
fn referred_first(mut waiting: Vec<Value>) -> Vec<Value> {
    waiting.sort_by_key(|collection| collection["created_at"].as_u64());
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |collection: &Value| {
            let references =
                items(&collection["fields"]).iter().filter_map(|field| field["reference"].as_str());
            let mut referred = references.filter_map(|reference| Some(reference.split_once('.')?.0));
            referred
                .all(|name| collection["name"] == name || waiting.iter().all(|other| other["name"] != name))
        };
        let next = waiting.iter().position(is_ready).unwrap_or(0);
        ordered.push(waiting.remove(next));
    }
    ordered
}

/// What makes a collection like the one described, and can take its export.
fn schema_of(description: &Value) -> Value {
    let (mut names, mut fields) = (HashSet::new(), Vec::new());
    // Typesense lists an `auto` field again with the type that it found.
    for field in items(&description["fields"]).iter().filter(|field| names.insert(plain(&field["name"]))) {
        let (mut field, place) =
            (field.clone(), format!("{}.{}", plain(&description["name"]), plain(&field["name"])));
        if field["num_dim"].as_u64() > Some(0) || field["embed"].is_object() || field["type"] == "image" {
            note(format_args!("{place}: vectors and images are not searched yet, so it is only stored"));
            field = json!({"name": field["name"], "type": "auto", "optional": true, "index": false});
        } else if field["store"] == false {
            note(format_args!(
                "{place}: an export lacks what has `store: false`; load it from your own source"
            ));
            field["optional"] = true.into();
        }
        fields.push(field);
    }
    let mut schema = description.as_object().cloned().unwrap_or_default();
    schema.retain(|key, _| !["num_documents", "created_at"].contains(&key.as_str()));
    schema.insert("fields".to_owned(), fields.into());
    schema.into()
}

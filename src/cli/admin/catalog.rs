//! Collections, aliases and keys.

use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use chrono::DateTime;
use encoding_rs_io::DecodeReaderBytes;
use serde_json::{Map, Value, json};

use crate::cli::failure::{Failure, if_present};
use crate::cli::output::{Cell, Output, Table, counted, items, note, plain, printable};
use crate::client::Client;

#[derive(clap::Subcommand)]
pub(super) enum Collections {
    /// List them (the default).
    List,
    /// Show one's fields.
    Show { name: String },
    /// Create one from a schema in JSON.
    Create {
        file: PathBuf,
        /// [default: the schema's]
        #[arg(long)]
        name: Option<String>,
    },
    /// Delete one and all its documents.
    #[command(visible_alias = "delete")]
    Drop {
        name: String,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Subcommand)]
pub(super) enum Aliases {
    /// List them (the default).
    List,
    /// Point an alias at a collection, in one step.
    Set { alias: String, collection: String },
    /// Delete an alias, and not its collection.
    Delete { alias: String },
}

#[derive(clap::Subcommand)]
pub(super) enum Keys {
    /// List them (the default).
    List,
    /// Create one, and print its value. That cannot be read again.
    Create {
        /// What it is for
        description: String,
        /// As in documents:search, documents:* or *
        #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "documents:search")]
        actions: Vec<String>,
        /// Names, regular expressions, or *
        #[arg(long, value_name = "LIST", value_delimiter = ',', required = true)]
        collections: Vec<String>,
        /// When it ends, as in 2030-01-31T12:00:00Z or in Unix seconds [default: never]
        #[arg(long, value_name = "TIME", value_parser = unix_time)]
        expires_at: Option<i64>,
    },
    /// Delete one, and so the scoped keys that it signed.
    Delete { id: u64 },
}

fn unix_time(text: &str) -> Result<i64, &'static str> {
    let written = DateTime::parse_from_rfc3339(text).map(|time| time.timestamp());
    written.or(text.parse()).or(Err("write it as 2030-01-31T12:00:00Z, or in Unix seconds"))
}

/// Unix seconds in UTC. The API writes "never" as a time past the year 4000.
fn time(seconds: &Value) -> Cell {
    let time = seconds
        .as_i64()
        .filter(|&seconds| seconds < 64_000_000_000)
        .and_then(|at| DateTime::from_timestamp(at, 0));
    time.map_or("never".to_owned(), |time| time.to_string()).as_str().into()
}

pub(in crate::cli) fn read_schema(path: &Path) -> Result<Value, Failure> {
    let mut text = String::new();
    let read =
        std::fs::File::open(path).and_then(|file| DecodeReaderBytes::new(file).read_to_string(&mut text));
    read.map_err(|error| Failure::path(path, error))?;
    let schema: Result<Map<_, _>, _> = serde_json::from_str(&text);
    schema.map(Value::Object).map_err(|error| Failure::path(path, format!("it is no schema: {error}")))
}

fn done(verb: &str, name: &Value) -> String {
    printable(&format!("{verb} {}.", plain(name)))
}

fn documents(collection: &Value) -> String {
    counted(collection["num_documents"].as_u64().unwrap_or(0), "document")
}

impl Collections {
    pub fn run(self, client: &Client, output: Output) -> Result<(), Failure> {
        let printed = match self {
            Self::List => output.print(&client.get(&["collections"])?, |listed| {
                let row = |collection: &Value| {
                    let (fields, documents) =
                        (items(&collection["fields"]).len(), &collection["num_documents"]);
                    [
                        (&collection["name"]).into(),
                        documents.into(),
                        Cell::figure(fields),
                        time(&collection["created_at"]),
                    ]
                };
                Table::new(["name", "documents", "fields", "created"], items(listed).iter().map(row))
            }),
            Self::Show { name } => output.print(&client.get(&["collections", &name])?, describe),
            Self::Create { file, name } => {
                let mut schema = read_schema(&file)?;
                name.into_iter().for_each(|name| schema["name"] = name.into());
                let created = client.call("POST", &["collections"], &[], Some(&schema))?;
                output.print(&created, |created| done("Created", &created["name"]))
            }
            Self::Drop { name, yes } => {
                let collection = client.get(&["collections", &name])?;
                let real = plain(&collection["name"]);
                if real != name {
                    return Err(Failure::Usage(format!(
                        "{name} is an alias; name the collection {real} to drop that"
                    )));
                }
                if !yes {
                    confirm(&format!("Drop {name} and its {}?", documents(&collection)))?;
                }
                let dropped = client.call("DELETE", &["collections", &name], &[], None)?;
                output.print(&dropped, |dropped| done("Dropped", &dropped["name"]))
            }
        };
        Ok(printed?)
    }
}

fn describe(collection: &Value) -> String {
    let row = |field: &Value| {
        let is_unusual = |(option, value): &(&String, &Value)| match option.as_str() {
            "name" | "type" => false,
            "index" | "store" | "cascade_delete" => **value == false,
            _ => **value != false && !plain(value).is_empty(),
        };
        let spell = |(option, value): (&String, &Value)| {
            if *value == true { option.clone() } else { format!("{option}={}", plain(value)) }
        };
        let options = Vec::from_iter(field.as_object().into_iter().flatten().filter(is_unusual).map(spell));
        [(&field["name"]).into(), (&field["type"]).into(), options.join(", ").as_str().into()]
    };
    let fields = Table::new(["field", "type", "options"], items(&collection["fields"]).iter().map(row));
    format!("{} has {}.\n\n{fields}", printable(&plain(&collection["name"])), documents(collection))
}

fn confirm(question: &str) -> Result<(), Failure> {
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        write!(io::stderr(), "{} [y/N] ", printable(question))?;
        io::stdin().read_line(&mut answer)?;
    }
    let is_yes = ["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes));
    is_yes
        .then_some(())
        .ok_or_else(|| Failure::Usage("nothing was dropped; answer yes, or pass --yes".to_owned()))
}

impl Aliases {
    pub fn run(self, client: &Client, output: Output) -> Result<(), Failure> {
        let printed = match self {
            Self::List => output.print(&client.get(&["aliases"])?, |listed| {
                Table::of_members(&listed["aliases"], &["name", "collection_name"])
            }),
            Self::Set { alias, collection } => {
                let set = client.call(
                    "PUT",
                    &["aliases", &alias],
                    &[],
                    Some(&json!({"collection_name": collection})),
                )?;
                if matches!(if_present(client.get(&["collections", &collection])), Ok(None)) {
                    note(format_args!(
                        "There is no collection {collection} yet, so searches of {alias} will fail."
                    ));
                }
                output.print(&set, |_| printable(&format!("{alias} now stands for {collection}.")))
            }
            Self::Delete { alias } => {
                let deleted = client.call("DELETE", &["aliases", &alias], &[], None)?;
                output.print(&deleted, |deleted| done("Deleted the alias", &deleted["name"]))
            }
        };
        Ok(printed?)
    }
}

impl Keys {
    pub fn run(self, client: &Client, output: Output) -> Result<(), Failure> {
        let printed = match self {
            Self::List => output.print(&client.get(&["keys"])?, |listed| {
                let row = |key: &Value| {
                    let members = ["id", "value_prefix", "description", "actions", "collections"];
                    members
                        .map(|member| Cell::from(&key[member]))
                        .into_iter()
                        .chain([time(&key["expires_at"])])
                };
                let headings = ["id", "begins", "description", "actions", "collections", "expires"];
                Table::new(headings, items(&listed["keys"]).iter().map(row))
            }),
            Self::Create { description, actions, collections, expires_at } => {
                let mut key =
                    json!({"description": description, "actions": actions, "collections": collections});
                expires_at.into_iter().for_each(|time| key["expires_at"] = time.into());
                output.print(&client.call("POST", &["keys"], &[], Some(&key))?, |key| {
                    note(format_args!(
                        "Created the key {}. Keep its value now, as it cannot be read again.",
                        key["id"]
                    ));
                    printable(&plain(&key["value"]))
                })
            }
            Self::Delete { id } => {
                let deleted = client.call("DELETE", &["keys", &id.to_string()], &[], None)?;
                output.print(&deleted, |deleted| done("Deleted the key", &deleted["id"]))
            }
        };
        Ok(printed?)
    }
}

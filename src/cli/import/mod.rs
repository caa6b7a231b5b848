//! `shrike import`: finds the input's format, makes the collection if it is new, and sends the documents.

mod guess;
mod json;
mod scanner;
mod source;
mod table;

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use encoding_rs::Encoding;
use serde_json::Value;

use self::guess::{Guess, find_name};
use self::json::{Framing, JsonReader};
use self::source::Source;
use self::table::{TableOptions, TableReader};
use super::connection::Connection;
use super::failure::{Failure, if_present};
use super::format::Format;
use super::load::{Load, Rejects, progress_bar};
use super::output::{note, printable};
use crate::client::{Action, Client, Producer, WriteOptions};

const FORMAT_HEAD_BYTES: usize = 64 << 10;
/// The field that keeps a document's own `id`, when `--id` names another.
const DISPLACED_ID: &str = "original_id";

#[derive(clap::Args)]
pub(super) struct Import {
    /// JSON Lines, a JSON array, CSV or TSV, gzipped or not; a folder of such files; or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The collection or alias. A new collection is made, with a schema that fits the input
    #[arg(long, short, value_name = "NAME")]
    collection: String,
    /// What to do with a document whose id exists, and with one whose id does not
    #[arg(long, default_value = "create")]
    action: Action,
    /// The field or column that is the id [default: `id`, or else one is made up]
    #[arg(long, value_name = "NAME")]
    id: Option<String>,
    /// [default: found from the content]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// As in windows-1252 [default: what a byte order mark says, or else UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// What the server does with a value of the wrong type
    #[arg(long, value_name = "HOW", default_value = "reject")]
    #[arg(value_parser = ["reject", "coerce_or_reject", "coerce_or_drop", "drop"])]
    dirty_values: String,
    /// Where bad rows are saved [default: NAME.rejected.jsonl or .csv, here]
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// For how long to try again if the server stops answering
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    retry_for: u64,
    #[command(flatten)]
    new: NewCollection,
    #[command(flatten)]
    table: TableOptions,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A new collection")]
struct NewCollection {
    /// Give a field this type, as in zip:string or tags:string[]. May be repeated
    #[arg(long, value_name = "NAME:TYPE", value_parser = typed_field)]
    field: Vec<(String, String)>,
    /// Make these fields facets too
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    facet: Vec<String>,
    /// Use the schema in this JSON file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["field", "facet"])]
    schema: Option<PathBuf>,
    /// Only print the schema, as JSON to edit for --schema. Needs no server
    #[arg(long)]
    dry_run: bool,
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("try utf-8, utf-16le, windows-1252 or shift_jis")
}

fn typed_field(text: &str) -> Result<(String, String), &'static str> {
    text.rsplit_once(':').map(|(name, kind)| (name.to_owned(), kind.to_owned())).ok_or("write NAME:TYPE")
}

enum Reader {
    Json(JsonReader),
    Table(TableReader),
}

/// What the first lines of a source look like. None if it is blank.
fn find_format(source: &mut Source) -> Result<Option<Format>, Failure> {
    fn lines(head: &[u8]) -> impl Iterator<Item = &[u8]> {
        head.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii_end)
    }
    let is_document = |line: &[u8]| line.starts_with(b"{") && line.ends_with(b"}");
    let is_enough = |head: &[u8]| {
        let whole_lines = &head[..memchr::memrchr(b'\n', head).unwrap_or(0)];
        whole_lines.len() >= FORMAT_HEAD_BYTES || lines(whole_lines).any(is_document)
    };
    let (head, _) = source.head(is_enough)?;
    let (head, named) = (head.trim_ascii_start(), Format::of_name(&source.path));
    if head.iter().take(2).any(|&byte| byte == 0) {
        return Err(source
            .failure("it is not text, or is UTF-16 with no byte order mark; then pass --encoding utf-16le"));
    }
    let is_array =
        head.strip_prefix(b"[").is_some_and(|rest| matches!(rest.trim_ascii_start(), [] | [b'{' | b']', ..]));
    let first_line = lines(head).next().unwrap_or_default();
    let is_by_lines = first_line != b"{" && memchr::memmem::find(first_line, b"}{").is_none();
    Ok(Some(match (head.first(), named) {
        (None, _) => return Ok(None),
        _ if is_array => Format::Json,
        (Some(b'{'), _) if is_by_lines && lines(head).any(is_document) => Format::Jsonl,
        (Some(b'{'), _) => Format::Json,
        (_, Some(named)) => named,
        (Some(b'<'), _) => return Err(source.failure("it is XML or HTML; write it as JSON or CSV")),
        _ if lines(head).take(10).any(is_document) => Format::Jsonl,
        _ => Format::Csv,
    }))
}

impl Import {
    pub fn run(self) -> Result<(), Failure> {
        let mut sources = source::list(&self.files, self.encoding)?;
        self.check_rejects(&sources)?;
        let mut reader = self.reader(&mut sources)?;
        if self.new.dry_run {
            let (schema, _) = self.schema(&mut reader, &mut sources)?;
            if let Reader::Table(table) = &mut reader {
                table.fit(&schema);
            }
            return Ok(writeln!(io::stdout(), "{schema:#}")?);
        }
        let client = self.connection.client()?;
        let (collection, is_new) = self.find_or_create(&client, &mut reader, &mut sources)?;
        let (extension, header) = match &mut reader {
            Reader::Json(json) => {
                json.fit(&collection, &mut sources);
                ("jsonl", Vec::new())
            }
            Reader::Table(table) => {
                table.fit(&collection);
                table.heading()
            }
        };

        let (dirty_values, patience) = (Some(self.dirty_values.clone()), Duration::from_secs(self.retry_for));
        let producer = Producer::new(
            client,
            &self.collection,
            WriteOptions { action: self.action, dirty_values, patience },
        );
        let rejects =
            Rejects { path: self.rejects.clone(), collection: self.collection.clone(), extension, header };
        let progress = progress_bar(sources.iter().map(|source| source.bytes).sum(), "{bytes} read");
        let mut load = Load::start(producer, rejects, progress.clone());
        let read = sources.iter_mut().enumerate().try_for_each(|(at, source)| match &reader {
            Reader::Json(json) => json.send(source, &progress, &mut load),
            Reader::Table(table) => table.send(at, source, &progress, &mut load),
        });
        let loaded = load.finish(read);

        let mut report = loaded.to_json();
        report["created"] = if is_new { collection } else { Value::Null };
        // A reader that has left must not hide a failure.
        let printed = self.connection.output.print(&report, |_| loaded.summary());
        if loaded.has_conflicts {
            note("Some ids exist already. --action upsert replaces such documents.");
        }
        match (loaded.refusals(), loaded.failure) {
            (refusals, Some(failure)) => {
                refusals.iter().for_each(note);
                Err(failure)
            }
            (Some(refusals), None) => Err(Failure::Partial(refusals)),
            (None, None) if loaded.written == 0 => Err(self.nothing()),
            (None, None) => Ok(printed?),
        }
    }

    fn nothing(&self) -> Failure {
        let names = Vec::from_iter(self.files.iter().map(|path| path.to_string_lossy())).join(", ");
        let problem = "it holds no documents: no JSON object, and no row below a header";
        Failure::file(if names == "-" { "standard input" } else { &names }, problem)
    }

    fn check_rejects(&self, sources: &[Source]) -> Result<(), Failure> {
        let identity = |path: &std::path::Path| path.metadata().ok().map(|about| (about.dev(), about.ino()));
        let Some(rejects) = self.rejects.as_deref().and_then(identity) else { return Ok(()) };
        let inputs = sources
            .iter()
            .map(|source| if source.path == *"-" { "/dev/stdin".as_ref() } else { &*source.path });
        match inputs.filter(|path| path.is_file()).any(|path| identity(path) == Some(rejects)) {
            true => Err(Failure::Usage("--rejects names a file that is being imported".to_owned())),
            false => Ok(()),
        }
    }

    fn reader(&self, sources: &mut [Source]) -> Result<Reader, Failure> {
        let mut found = self.format.map(|format| (format, "--format".into()));
        for source in sources.iter_mut().filter(|_| self.format.is_none()) {
            let Some(own) = find_format(source)? else { continue };
            let (format, first) = found.get_or_insert((own, source.name.clone()));
            match (*format, own) {
                (Format::Csv | Format::Tsv, Format::Csv | Format::Tsv)
                | (Format::Jsonl | Format::Json, Format::Jsonl) => {}
                // Reading by values takes lines too.
                (Format::Jsonl | Format::Json, Format::Json) => *format = Format::Json,
                _ => {
                    return Err(source.failure(format!("its format is not that of {first}; import it alone")));
                }
            }
        }
        let table = |sources, separator| {
            let table = TableReader::survey(sources, &self.table, separator, self.id.as_deref())?;
            table.map(Reader::Table).ok_or_else(|| self.nothing())
        };
        match found.ok_or_else(|| self.nothing())?.0 {
            Format::Jsonl => Ok(Reader::Json(JsonReader::new(Framing::Lines, self.id.clone()))),
            Format::Json => Ok(Reader::Json(JsonReader::new(Framing::Values, self.id.clone()))),
            Format::Csv => table(sources, b','),
            Format::Tsv => table(sources, b'\t'),
        }
    }

    /// The collection's description, and whether it is new.
    fn find_or_create(
        &self,
        client: &Client,
        reader: &mut Reader,
        sources: &mut [Source],
    ) -> Result<(Value, bool), Failure> {
        match if_present(client.get(&["collections", &self.collection])) {
            Ok(None) => {}
            Ok(Some(collection)) => {
                if self.new.schema.is_some() || !self.new.field.is_empty() || !self.new.facet.is_empty() {
                    note(format_args!("{} exists, and keeps its schema.", self.collection));
                }
                return Ok((collection, false));
            }
            // A key may be allowed to import and nothing else.
            Err(error) if error.status() == Some(401) => {
                client.post_lines(&["collections", &self.collection, "documents", "import"], &[], &[])?;
                return Ok((Value::Null, false));
            }
            Err(error) => return Err(error.into()),
        }
        let (schema, guesses) = self.schema(reader, sources)?;
        let collection = client.call("POST", &["collections"], &[], Some(&schema))?;
        if !self.connection.output.json {
            let fields =
                if guesses.is_empty() { String::new() } else { format!("\n{}", guess::table(&guesses)) };
            writeln!(io::stdout(), "Created the collection {}.\n{fields}", printable(&self.collection)).ok();
        }
        Ok((collection, true))
    }

    fn schema(&self, reader: &mut Reader, sources: &mut [Source]) -> Result<(Value, Vec<Guess>), Failure> {
        let (mut schema, guesses) = match (&self.new.schema, reader) {
            (Some(path), _) => (super::admin::read_schema(path)?, Vec::new()),
            (None, Reader::Json(json)) => {
                self.new.adjust(json.guess(sources)?.ok_or_else(|| self.nothing())?)?
            }
            (None, Reader::Table(table)) => self.new.adjust(table.take_guesses())?,
        };
        schema["name"] = self.collection.as_str().into();
        Ok((schema, guesses))
    }
}

impl NewCollection {
    fn adjust(&self, mut guesses: Vec<Guess>) -> Result<(Value, Vec<Guess>), Failure> {
        let place = |guesses: &[Guess], name: &str, flag: &str| {
            let names = guesses.iter().map(|guess| guess.name.as_str());
            let all = Vec::from_iter(names.clone()).join(", ");
            find_name(names, name)
                .ok_or_else(|| Failure::Usage(format!("{flag} names `{name}`, but the fields are {all}")))
        };
        for (name, kind) in &self.field {
            let at = place(&guesses, name, "--field")?;
            guesses[at].set_kind(kind);
        }
        for name in &self.facet {
            let at = place(&guesses, name, "--facet")?;
            guesses[at].set_facet();
        }
        Ok((guess::schema(&guesses), guesses))
    }
}

//! `shrike export`.

use std::borrow::Cow;
use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use indexmap::{IndexMap, IndexSet};
use serde_json::json;
use serde_json::value::RawValue;
use tempfile::{NamedTempFile, TempPath};

use super::connection::Connection;
use super::failure::Failure;
use super::format::Format;
use super::output::{counted, printable};
use crate::client::{Address, ClientError};

const BUFFER_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
pub(super) struct Export {
    /// The collection or alias
    #[arg(long, short, value_name = "NAME")]
    collection: String,
    /// The file to write, compressed if it ends in .gz [default: standard output]
    #[arg(long = "output", short = 'o', value_name = "FILE")]
    file: Option<PathBuf>,
    /// [default: by the file's name, or else jsonl]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Only the documents that pass, as in 'year:>1950'
    #[arg(long, visible_alias = "filter-by", value_name = "FILTER")]
    filter: Option<String>,
    /// Only these fields
    #[arg(long, value_name = "FIELDS")]
    fields: Option<String>,
    /// In CSV and TSV, put no apostrophe before text that a spreadsheet would run as a formula
    #[arg(long)]
    keep_formulas: bool,
    #[command(flatten)]
    connection: Connection,
}

/// Calls `visit` with each line of an export from `url`, and returns their number.
pub(super) fn for_each_document(
    export: impl io::Read,
    url: &Address,
    mut visit: impl FnMut(&[u8]) -> Result<(), Failure>,
) -> Result<u64, Failure> {
    let (mut export, mut line, mut count) = (BufReader::with_capacity(BUFFER_BYTES, export), Vec::new(), 0);
    let broken = |error: io::Error| {
        let cause = format!("the export broke off, and is incomplete: {error}");
        ClientError::Connection { url: url.to_string(), cause, was_sent: true }
    };
    while export.read_until(b'\n', &mut line).map_err(broken)? > 0 {
        if !line.trim_ascii().is_empty() {
            visit(line.trim_ascii())?;
            count += 1;
        }
        line.clear();
    }
    Ok(count)
}

/// A draft beside `path`, to be renamed once it is whole, so that a broken export neither replaces a good
/// one nor passes for one. A link, a pipe or a device is written in place, as is a file in a read-only folder.
fn open(path: &Path) -> io::Result<(File, Option<TempPath>)> {
    let old = path.symlink_metadata().ok();
    let in_place = || Ok((File::create(path)?, None));
    if old.as_ref().is_some_and(|old| !old.is_file() || old.permissions().readonly()) {
        return in_place();
    }
    // As for any new file, the umask narrows it.
    let permissions = old.map_or(Permissions::from_mode(0o666), |old| old.permissions());
    let draft = tempfile::Builder::new()
        .prefix("unfinished-export-")
        .permissions(permissions)
        .tempfile_in(path.parent().unwrap_or(path));
    let Ok((file, draft)) = draft.map(NamedTempFile::into_parts) else { return in_place() };
    Ok((file, Some(draft)))
}

impl Export {
    pub fn run(self) -> Result<(), Failure> {
        let named = [("filter_by", &self.filter), ("include_fields", &self.fields)];
        let parameters =
            Vec::from_iter(named.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))));
        let export = self.connection.client()?.export(&self.collection, &parameters)?;
        let Some(path) = &self.file else { return self.write(export, io::stdout().lock()).map(drop) };

        let failed = |error: io::Error| Failure::path(path, error);
        let (file, draft) = open(path).map_err(failed)?;
        let count = if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            let mut encoder = GzEncoder::new(&file, flate2::Compression::default());
            let count = self.write(export, &mut encoder)?;
            encoder.finish()?;
            count
        } else {
            self.write(export, &file)?
        };
        if let Some(draft) = draft {
            file.sync_all().and_then(|()| Ok(draft.persist(path)?)).map_err(failed)?;
        }
        let name = path.display().to_string();
        let done = format!("Exported {} to {}.", counted(count, "document"), printable(&name));
        Ok(self.connection.output.print(&json!({"exported": count, "file": name}), |_| done)?)
    }

    fn write(&self, export: impl io::Read, out: impl Write) -> Result<u64, Failure> {
        let (mut out, url) = (BufWriter::with_capacity(BUFFER_BYTES, out), &self.connection.url);
        let count = match self.format.or_else(|| Format::of_name(self.file.as_deref()?)) {
            None | Some(Format::Jsonl) => for_each_document(export, url, |line| {
                Ok(out.write_all(line).and_then(|()| out.write_all(b"\n"))?)
            })?,
            Some(Format::Json) => {
                let mut before = "\n";
                out.write_all(b"[")?;
                let count = for_each_document(export, url, |line| {
                    out.write_all(std::mem::replace(&mut before, ",\n").as_bytes())?;
                    Ok(out.write_all(line)?)
                })?;
                out.write_all(b"\n]\n")?;
                count
            }
            Some(Format::Csv) => self.write_table(export, b',', &mut out)?,
            Some(Format::Tsv) => self.write_table(export, b'\t', &mut out)?,
        };
        out.flush()?;
        Ok(count)
    }

    /// The last document may bring a new column, so all wait on disk until the header is known.
    fn write_table(&self, export: impl io::Read, separator: u8, out: impl Write) -> Result<u64, Failure> {
        let (mut spool, url) = (BufWriter::new(tempfile::tempfile()?), &self.connection.url);
        let mut columns = IndexSet::<String>::new();
        let count = for_each_document(export, url, |line| {
            columns.extend(members(line, url)?.into_keys());
            Ok(spool.write_all(line).and_then(|()| spool.write_all(b"\n"))?)
        })?;
        if count == 0 {
            return Ok(0);
        }
        let asked = Vec::from_iter(self.fields.as_deref().unwrap_or("id").split(',').map(str::trim));
        columns
            .sort_by_cached_key(|column| asked.iter().position(|name| name == column).unwrap_or(usize::MAX));
        let mut spool = spool.into_inner().map_err(io::IntoInnerError::into_error)?;
        spool.rewind()?;

        let mut table = csv::WriterBuilder::new().delimiter(separator).from_writer(out);
        let mut write_row = |cells: Vec<String>| {
            table.write_record(cells).map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => Failure::Output(error),
                other => Failure::Output(io::Error::other(format!("{other:?}"))),
            })
        };
        write_row(columns.iter().map(|column| self.defused(column).into_owned()).collect())?;
        for_each_document(spool, url, |line| {
            let members = members(line, url)?;
            write_row(columns.iter().map(|column| self.cell(members.get(column).copied())).collect())
        })?;
        table.flush()?;
        Ok(count)
    }

    /// A number keeps its digits, and an array or object its JSON.
    fn cell(&self, value: Option<&RawValue>) -> String {
        let json = value.map(RawValue::get).filter(|json| *json != "null").unwrap_or_default();
        serde_json::from_str(json)
            .map_or_else(|_| json.to_owned(), |text: String| self.defused(&text).into_owned())
    }

    fn defused<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let is_formula =
            text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
        if is_formula && !self.keep_formulas { format!("'{text}").into() } else { text.into() }
    }
}

fn members<'l>(line: &'l [u8], url: &Address) -> Result<IndexMap<String, &'l RawValue>, ClientError> {
    let unexpected =
        |error| ClientError::Reply { url: url.to_string(), problem: format!("a bad document: {error}") };
    serde_json::from_slice(line).map_err(unexpected)
}

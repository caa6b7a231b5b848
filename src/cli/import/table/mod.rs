//! CSV and TSV. A file is read twice: once to learn what its columns hold, and once to send it.

mod cells;
mod column;
mod layout;
mod rows;
mod survey;

use indicatif::ProgressBar;
use serde_json::{Map, Value};

use self::cells::Decimal;
use self::column::Column;
use self::layout::Layout;
use self::rows::{Quotes, Row, Rows};
use self::survey::{ColumnSurvey, Reading};
use super::DISPLACED_ID;
use super::guess::{Guess, find_name};
use super::scanner::{NOT_UTF8, Scanner};
use super::source::Source;
use crate::cli::failure::Failure;
use crate::cli::load::{Load, Origin};
use crate::cli::output::{counted, items, note, plain};

const TOTALS: [&str; 4] = ["total", "totals", "sum", "grand total"];

#[derive(clap::Args)]
#[command(next_help_heading = "CSV and TSV")]
pub(super) struct TableOptions {
    /// The character between cells, or `tab` [default: found]
    #[arg(long, visible_alias = "delimiter", value_name = "CHARACTER", value_parser = separator)]
    separator: Option<u8>,
    /// How a quote is written within quotes [default: doubled, or in a folder found]
    #[arg(long, value_name = "HOW")]
    quotes: Option<Quotes>,
    /// The line of the header [default: the first that is no title]
    #[arg(long, value_name = "N")]
    header_line: Option<u64>,
    /// The names of the columns, for a file with no header
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// Import a last row such as `Total,12` too
    #[arg(long)]
    keep_totals: bool,
    /// The mark before a fraction [default: found]
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// How dates are written, as in %d/%m/%Y [default: found]
    #[arg(long, value_name = "FORMAT", value_parser = date_format)]
    date_format: Option<String>,
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("give one ASCII character that is no quote, or `tab`"),
    }
}

fn date_format(text: &str) -> Result<String, &'static str> {
    let has_all = ["Yy", "mbB", "de"]
        .iter()
        .all(|letters| letters.chars().any(|letter| text.contains(&format!("%{letter}"))));
    has_all.then(|| text.to_owned()).ok_or("it needs a year, a month and a day, as %d/%m/%Y has")
}

/// The rows of one source below its header, each with a cell for every column.
struct Body<'a> {
    rows: Rows,
    layout: &'a Layout,
    partitions: &'a [(String, String)],
    ahead: Option<Row>,
    /// The line of a last row that only adds up the others.
    total_line: Option<u64>,
}

impl<'a> Body<'a> {
    fn new(scanner: Scanner, layout: &'a Layout, source: &'a Source) -> Self {
        let partitions = source.partitions.as_deref().unwrap_or_default();
        Self { rows: Rows::new(scanner, layout.dialect), layout, partitions, ahead: None, total_line: None }
    }

    /// The next row, and what is wrong with it.
    fn next(&mut self) -> Result<Option<(Row, Option<String>)>, Failure> {
        let Layout { names, header_line, dialect, .. } = self.layout;
        let mut row = loop {
            let Some(row) = self.ahead.take().map_or_else(|| self.rows.next(), |row| Ok(Some(row)))? else {
                return Ok(None);
            };
            // Files that were joined end to end each bring their header.
            if row.line > *header_line && (row.cells != *names || names.len() == 1) {
                break row;
            }
        };
        if !self.layout.keeps_totals && is_total(&row) {
            self.ahead = self.rows.next()?;
            if self.ahead.is_none() {
                self.total_line = Some(row.line);
                return Ok(None);
            }
        }
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let is_misshapen =
            row.cells.len() < named || row.cells.iter().skip(names.len()).any(|cell| !cell.is_empty());
        let misshapen = || {
            format!("the row has {}, and the header {}", counted(row.cells.len() as u64, "cell"), names.len())
        };
        let fault = row.fault.map(str::to_owned).or_else(|| is_misshapen.then(misshapen));
        row.cells.resize(names.len(), String::new());
        for (_, value) in self.partitions {
            row.cells.push(value.clone());
            row.written.push(dialect.separator);
            row.written.extend(written_row(&[value], dialect.separator).trim_ascii_end());
        }
        Ok(Some((row, fault)))
    }
}

fn is_total(row: &Row) -> bool {
    let mut cells = row.filled();
    cells.next().is_some_and(|first| {
        TOTALS.iter().any(|total| first.trim_end_matches(':').eq_ignore_ascii_case(total))
    }) && row.filled().count() > 1
        && cells.all(cells::has_unit)
}

fn written_row(cells: &[impl AsRef<[u8]>], separator: u8) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
    writer.write_record(cells).ok();
    writer.into_inner().unwrap_or_default()
}

/// A name for each column that is one line, and no other's. It has no comma, which parts names in a search.
fn distinct_names<'n>(written: impl Iterator<Item = &'n String>) -> Vec<String> {
    let mut names = indexmap::IndexSet::<String>::new();
    for (written, place) in written.zip(1..) {
        let words =
            written.split(|between: char| between.is_whitespace() || between.is_control() || between == ',');
        let mut name = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
        if name.is_empty() {
            name = format!("column_{place}");
        }
        while names.contains(&name) {
            name = format!("{name}_{place}");
            note(format_args!("Column {place} has another's name, so it is called `{name}`."));
        }
        names.insert(name);
    }
    names.into_iter().collect()
}

/// Tables with the same columns, once they have been surveyed.
pub(super) struct TableReader {
    /// For each source. None if it is blank.
    layouts: Vec<Option<Layout>>,
    separator: u8,
    names: Vec<String>,
    /// The place of the column that is the id.
    id: Option<usize>,
    readings: Vec<Reading>,
    guesses: Vec<Guess>,
    columns: Vec<Column>,
}

impl TableReader {
    /// None if no source has a row. `expected` is the separator that the first one's name suggests.
    pub fn survey(
        sources: &mut [Source],
        options: &TableOptions,
        expected: u8,
        id: Option<&str>,
    ) -> Result<Option<Self>, Failure> {
        let (mut layouts, mut surveys, mut rows, mut is_all) = (Vec::new(), Vec::new(), 0, true);
        let mut first: Option<(Vec<String>, u8)> = None;
        for source in sources {
            let layout =
                Layout::find(source, options, first.as_ref().map_or(expected, |(_, separator)| *separator))?;
            let Some(layout) = layouts.push_mut(layout) else { continue };
            let partitions = source.partitions.iter().flatten().map(|(name, _)| name);
            let own = Vec::from_iter(layout.names.iter().chain(partitions).cloned());
            let (names, _) = first.get_or_insert_with(|| (own.clone(), layout.dialect.separator));
            if *names != own {
                let fix = "import it alone or, if the files have no header, name the columns with --columns";
                return Err(source.failure(format!("its columns are not those of the first file; {fix}")));
            }
            layout.remark.iter().for_each(note);
            surveys.resize_with(own.len(), || ColumnSurvey::new(options));
            let (scanner, is_whole) = source.preview()?;
            let mut body = Body::new(scanner, layout, source);
            is_all &= is_whole;
            while let Some((row, fault)) = body.next()? {
                rows += 1;
                if row.fault == Some(NOT_UTF8) {
                    return Err(body.rows.scanner.failure(row.line, NOT_UTF8));
                }
                let cells = surveys
                    .iter_mut()
                    .zip(&row.cells)
                    .filter(|(_, cell)| fault.is_none() && !cell.is_empty());
                cells.for_each(|(survey, cell)| survey.add(cell, row.line));
            }
        }
        let Some((written, separator)) = first.filter(|_| rows > 0) else { return Ok(None) };
        let mut names = distinct_names(written.iter());
        let id = match id {
            None => names
                .iter()
                .position(|name| name == "id")
                .or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case("id"))),
            Some(id) => Some(find_name(names.iter().map(String::as_str), id).ok_or_else(|| {
                Failure::Usage(format!("--id names `{id}`, but the columns are {}", names.join(", ")))
            })?),
        };
        if let Some(at) = names.iter().position(|name| name == "id").filter(|&at| Some(at) != id) {
            note(format_args!("Another column is the id, so `id` is called `{DISPLACED_ID}`."));
            names[at] = DISPLACED_ID.to_owned();
            names = distinct_names(names.iter());
        }

        let marks = Vec::from_iter(surveys.iter().filter_map(|survey| survey.own_decimal(separator)));
        let usual = marks.first().copied().filter(|first| marks.iter().all(|mark| mark == first));
        let mut reader = Self {
            layouts,
            separator,
            names,
            id,
            readings: Vec::new(),
            guesses: Vec::new(),
            columns: Vec::new(),
        };
        for ((name, survey), written) in reader.names.iter().zip(&surveys).zip(&written) {
            let reading = survey.reading(name, options, separator, usual);
            if !name.eq_ignore_ascii_case("id") && (!written.is_empty() || survey.spread.count > 0) {
                reader.guesses.push(survey.spread.guess(name, reading.kind, is_all));
            }
            reader.readings.push(reading);
        }
        Ok(Some(reader))
    }

    pub fn take_guesses(&mut self) -> Vec<Guess> {
        std::mem::take(&mut self.guesses)
    }

    /// The extension and the first line of a file for its bad rows.
    pub fn heading(&self) -> (&'static str, Vec<u8>) {
        (if self.separator == b'\t' { "tsv" } else { "csv" }, written_row(&self.names, self.separator))
    }

    /// Gives each column to the collection's field of much the same name, and says what is odd about any.
    pub fn fit(&mut self, collection: &Value) {
        let fields = items(&collection["fields"]);
        let field_names = fields.iter().map(|field| field["name"].as_str().unwrap_or_default());
        for (name, reading) in self.names.iter().zip(std::mem::take(&mut self.readings)) {
            let is_free = |field: &&Value| {
                field["name"] == **name || self.names.iter().all(|other| field["name"] != **other)
            };
            let field = find_name(field_names.clone(), name).map(|at| &fields[at]).filter(is_free);
            let declared =
                field.map(|field| plain(&field["type"])).filter(|kind| kind != "auto" && kind != "string*");
            let kind = match declared.as_deref() {
                _ if name.eq_ignore_ascii_case("id") => "string",
                Some(kind) => kind,
                // A stream may bring a fraction yet.
                None if reading.kind == "int64" => "float",
                None => reading.kind,
            };
            let is_as_read = kind == reading.kind || (kind, reading.kind) == ("float", "int64");
            if let Some(remark) = reading.remark.filter(|_| is_as_read && !name.eq_ignore_ascii_case("id")) {
                note(format_args!("The column `{name}` {remark}."));
            }
            let field = field.map_or(name.clone(), |field| plain(&field["name"]).into_owned());
            let Reading { decimal, date_format, .. } = reading;
            self.columns.push(Column { field, kind: kind.to_owned(), decimal, date_format });
        }
    }

    /// Sends the source that was at this place in the survey.
    pub fn send(
        &self,
        at: usize,
        source: &mut Source,
        progress: &ProgressBar,
        load: &mut Load,
    ) -> Result<(), Failure> {
        let Some(layout) = &self.layouts[at] else { return Ok(()) };
        let mut body = Body::new(source.read(progress)?, layout, source);
        while let Some((row, fault)) = body.next()? {
            let document = fault.map_or_else(|| self.document(&row.cells), Err);
            let origin = Origin { row: Some(row.written.into()), ..body.rows.scanner.origin(row.line) };
            match document {
                Ok(document) => load.send(document.to_string().as_bytes(), origin)?,
                Err(cause) => load.refuse(&origin, &[], cause),
            }
        }
        if let Some(line) = body.total_line {
            let remark = format!("skipped the row of totals on line {line}; --keep-totals imports it");
            progress.suspend(|| note(format_args!("{}: {remark}", source.name)));
        }
        Ok(())
    }

    fn document(&self, cells: &[String]) -> Result<Value, String> {
        let mut document = Map::with_capacity(cells.len() + 1);
        if let Some(at) = self.id {
            if cells[at].is_empty() {
                return Err(format!("`{}` is empty, and is to be the id", self.names[at]));
            }
            document.insert("id".to_owned(), cells[at].as_str().into());
        }
        for (at, (column, cell)) in self.columns.iter().zip(cells).enumerate() {
            let is_id = Some(at) == self.id && column.field.eq_ignore_ascii_case("id");
            document
                .extend(column.value(cell)?.filter(|_| !is_id).map(|value| (column.field.clone(), value)));
        }
        Ok(document.into())
    }
}

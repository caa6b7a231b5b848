//! Cuts a table into rows and cells, and keeps each row's line and its text as written.

use csv_core::ReadFieldResult;

use crate::cli::failure::Failure;
use crate::cli::import::scanner::{MAX_RECORD_BYTES, NOT_UTF8, Scanner};

const UNCLOSED: &str =
    "a quote here is never closed; if quotes are plain text in this file, pass --quotes none";

/// How a quote is written within a quoted cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Quotes {
    /// As ""
    Doubled,
    /// As \", which Spark writes
    Backslash,
    /// No cell is quoted
    None,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub separator: u8,
    pub quotes: Quotes,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Row {
    pub line: u64,
    /// Without the space around them.
    pub cells: Vec<String>,
    pub written: Vec<u8>,
    /// Why its cells cannot be trusted.
    pub fault: Option<&'static str>,
}

impl Row {
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }
}

pub(super) struct Rows {
    pub scanner: Scanner,
    dialect: Dialect,
    parser: csv_core::Reader,
    cell: Vec<u8>,
}

impl Rows {
    pub fn new(scanner: Scanner, dialect: Dialect) -> Self {
        let parser = csv_core::ReaderBuilder::new()
            .delimiter(dialect.separator)
            .quoting(dialect.quotes != Quotes::None)
            .escape((dialect.quotes == Quotes::Backslash).then_some(b'\\'))
            .build();
        Self { scanner, dialect, parser, cell: vec![0; 4096] }
    }

    /// The next row that has something in it.
    pub fn next(&mut self) -> Result<Option<Row>, Failure> {
        let separator = self.dialect.separator;
        while self
            .scanner
            .skip_while(|byte| byte != separator && matches!(byte, b'\n' | b'\r' | b' '))?
            .is_some()
        {
            let mut row = Row { line: self.scanner.line(), ..Row::default() };
            while !self.read_cell(&mut row)? {
                // Or a quote after `, ` would not count as one.
                self.scanner.skip_while(|byte| byte != separator && byte == b' ')?;
            }
            if row.filled().next().is_some() {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// Returns whether the cell was the row's last.
    fn read_cell(&mut self, row: &mut Row) -> Result<bool, Failure> {
        let (start, mut length) = (row.written.len(), 0);
        let (is_last, ending) = loop {
            let (result, read, wrote) =
                self.parser.read_field(self.scanner.buffer()?, &mut self.cell[length..]);
            self.scanner.take(read, &mut row.written);
            length += wrote;
            match result {
                _ if row.written.len() > MAX_RECORD_BYTES => {
                    return Err(self
                        .scanner
                        .failure(row.line, format!("the row is over 16 MiB, or {UNCLOSED}")));
                }
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull => self.cell.resize(2 * self.cell.len(), 0),
                ReadFieldResult::Field { record_end } => break (record_end, read.min(1)),
                ReadFieldResult::End => break (true, 0),
            }
        };
        let end = row.written.len() - ending;
        let written = row.written[start..end].trim_ascii_end();
        let is_unclosed = self.dialect.quotes != Quotes::None
            && written.strip_prefix(b"\"").is_some_and(|rest| !rest.ends_with(b"\""));
        let has_more_rows = || row.written[start..end].iter().any(|byte| matches!(byte, b'\n' | b'\r'));
        if is_unclosed && (has_more_rows() || !written[1..].contains(&b'"')) {
            row.fault = Some(UNCLOSED);
        }
        // In `"Weird Al" Yankovic` the quotes are text.
        let text = String::from_utf8_lossy(if is_unclosed { written } else { &self.cell[..length] });
        if matches!(text, std::borrow::Cow::Owned(_)) {
            row.fault = Some(NOT_UTF8);
        }
        row.cells.push(text.trim_matches(|edge: char| edge.is_whitespace() || edge == '\u{feff}').to_owned());
        row.written.truncate(if is_last { end } else { usize::MAX });
        Ok(is_last)
    }
}

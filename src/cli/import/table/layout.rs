//! Finds a table's separator and header, from its first rows.

use std::collections::HashMap;
use std::io::Cursor;

use super::TableOptions;
use super::cells::{Decimal, Number, number};
use super::rows::{Dialect, Quotes, Row, Rows};
use crate::cli::failure::Failure;
use crate::cli::import::scanner::Scanner;
use crate::cli::import::source::Source;
use crate::cli::output::counted;

const SEPARATORS: [u8; 4] = [b',', b'\t', b';', b'|'];
const HEAD_BYTES: usize = 256 << 10;
const HEAD_ROWS: usize = 100;
/// At most this many rows above the header are taken for titles.
const MAX_TITLE_ROWS: usize = 12;

pub(super) struct Layout {
    pub dialect: Dialect,
    /// The data is below this line. 0 if there is no header.
    pub header_line: u64,
    /// As written, and so perhaps empty or repeated.
    pub names: Vec<String>,
    /// Whether a last row that looks like totals is data.
    pub keeps_totals: bool,
    pub remark: Option<String>,
}

fn first_rows(head: &[u8], dialect: Dialect) -> Vec<Row> {
    let mut rows = Rows::new(Scanner::new("".into(), Cursor::new(head.to_vec())), dialect);
    std::iter::from_fn(|| rows.next().ok().flatten()).take(HEAD_ROWS).collect()
}

/// The commonest of `counts` that is above 1, after how often it comes.
fn usual(counts: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut often = HashMap::new();
    counts.filter(|&count| count > 1).for_each(|count| *often.entry(count).or_insert(0) += 1);
    often.into_iter().map(|(count, often)| (often, count)).max()
}

/// The one that cuts the most rows alike. With none that cuts most of them, a row is one cell.
fn find_separator(head: &[u8], quotes: Quotes, expected: u8) -> u8 {
    if let [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] = head {
        return *separator;
    }
    let fit = |separator: u8| {
        let rows = first_rows(head, Dialect { separator, quotes });
        let (often, width) = usual(rows.iter().map(|row| row.cells.len()))?;
        // Prices such as `12,5` cut every row alike too, but not the header.
        let header = rows.iter().find(|row| row.cells.len() == width)?;
        let has_names = header.filled().all(|cell| !cell.starts_with(|first: char| first.is_ascii_digit()));
        let is_cut = 3 * often >= rows.len() && (has_names || header.line == rows[0].line);
        is_cut.then_some((often, width, separator == expected))
    };
    SEPARATORS
        .into_iter()
        .filter_map(|separator| Some((fit(separator)?, separator)))
        .max()
        .map_or(expected, |(_, best)| best)
}

/// The place of the first row that is no title, and no note on the export.
fn find_header(rows: &[Row]) -> usize {
    let Some((_, width)) = usual(rows.iter().map(|row| row.cells.len())) else { return 0 };
    let mut counts = Vec::from_iter(rows.iter().map(|row| row.filled().count()));
    counts.sort_unstable();
    let typical = counts[counts.len() * 3 / 4];
    let is_title = |(at, row): &(usize, &Row)| {
        let filled = row.filled().count();
        // A data frame's header leaves out only the name of its first column.
        let is_full = row.cells.len() == width && filled + usize::from(row.cells[0].is_empty()) >= width;
        let sparse = rows[*at..].windows(2).take_while(|pair| pair[0].filled().count() < typical);
        let is_set_apart = sparse.into_iter().any(|pair| pair[1].line > pair[0].line + 1);
        !is_full && (2 * filled <= typical || (filled <= 2 && (row.cells.len() < width || is_set_apart)))
    };
    let titles = rows.iter().enumerate().take_while(is_title).count();
    if titles <= MAX_TITLE_ROWS && titles < rows.len() { titles } else { 0 }
}

/// Whether a quote within a cell follows a backslash.
fn has_escaped_quote(head: &[u8]) -> bool {
    memchr::memmem::find_iter(head, b"\\\"").any(|at| head.get(at + 2).is_some_and(u8::is_ascii_alphanumeric))
}

impl Layout {
    /// None if the source is blank. `expected` is the separator that its name suggests.
    pub fn find(source: &mut Source, options: &TableOptions, expected: u8) -> Result<Option<Self>, Failure> {
        let (head, _) = source.head(|head| head.len() >= HEAD_BYTES)?;
        let is_from_spark = source.partitions.is_some() && has_escaped_quote(&head);
        let quotes =
            options.quotes.unwrap_or(if is_from_spark { Quotes::Backslash } else { Quotes::Doubled });
        let separator = options.separator.unwrap_or_else(|| find_separator(&head, quotes, expected));
        let (dialect, keeps_totals) = (Dialect { separator, quotes }, options.keep_totals);
        let rows = first_rows(&head, dialect);
        if rows.is_empty() {
            return Ok(None);
        }
        if !options.columns.is_empty() {
            let names = options.columns.iter().map(|name| name.trim().to_owned()).collect();
            return Ok(Some(Self {
                dialect,
                header_line: options.header_line.unwrap_or(0),
                names,
                keeps_totals,
                remark: None,
            }));
        }
        let at = match options.header_line {
            None => find_header(&rows),
            Some(line) => (rows.iter().position(|row| row.line == line)).ok_or_else(|| {
                source.failure(format!("none of its first {HEAD_ROWS} rows begins on line {line}"))
            })?,
        };
        let Row { line, cells, fault, .. } = &rows[at];
        let fail = |problem: String| Failure::file(format_args!("{}, line {line}", source.name), problem);
        if let Some(fault) = fault {
            return Err(fail((*fault).to_owned()));
        }
        // A year may well name a column.
        let is_data = |cell: &&String| {
            !matches!(number(cell, Some(Decimal::Point)), None | Some(Number::Whole(1800..2200)))
        };
        if let Some(cell) = cells.iter().find(is_data).filter(|_| options.header_line.is_none()) {
            return Err(fail(format!(
                "`{cell}` looks like data, not a column's name; name the columns with --columns, or pass --header-line"
            )));
        }
        let remark = (at > 0 && options.header_line.is_none()).then(|| {
            let skipped = counted(at as u64, "row");
            format!(
                "{}: skipped {skipped} above the header on line {line}; --header-line names another",
                source.name
            )
        });
        Ok(Some(Self { dialect, header_line: *line, names: cells.clone(), keeps_totals, remark }))
    }
}

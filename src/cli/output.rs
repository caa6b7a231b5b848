//! Tables for people and JSON for scripts. No text from a file or a server can steer the terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use console::{Alignment, Term, measure_text_width, pad_str, style};
use serde_json::Value;

const GAP: &str = "  ";
/// To fit a terminal, columns narrow down to this, and then the last ones are left out.
const MIN_COLUMN_WIDTH: usize = 32;

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Output {
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
}

impl Output {
    /// Prints `value`, or what `for_people` makes of it.
    pub fn print<D: Display>(self, value: &Value, for_people: impl FnOnce(&Value) -> D) -> io::Result<()> {
        let text = if self.json { value.to_string() } else { for_people(value).to_string() };
        writeln!(io::stdout(), "{}", text.trim_end())
    }
}

/// Writes a line for people to standard error.
pub(super) fn note(message: impl Display) {
    writeln!(io::stderr(), "{}", printable(&message.to_string())).ok();
}

/// One line, with control characters and changes of writing direction spelled out.
pub(super) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => shown.push(' '),
            '\0'..='\u{1f}' | '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                shown.extend(character.escape_unicode())
            }
            _ => shown.push(character),
        }
    }
    shown
}

/// A string as it is, a list with commas, and anything else as JSON.
pub(super) fn plain(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(plain)).join(", ").into(),
        other => other.to_string().into(),
    }
}

/// The elements of an array. Anything else has none.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// As in `1 document` and `1,200 documents`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

/// Text that is safe to show.
pub(super) struct Cell {
    text: String,
    is_number: bool,
}

impl Cell {
    /// A figure with its unit, which lines up on the right.
    pub fn figure(figure: impl Display) -> Self {
        Self { text: printable(&figure.to_string()), is_number: true }
    }

    /// Shows in bold what stands between each pair of `mark`.
    pub fn marked(text: &str, mark: char) -> Self {
        let piece = |(at, piece): (usize, &str)| match at % 2 {
            0 => printable(piece),
            _ => style(printable(piece)).bold().yellow().to_string(),
        };
        Self { text: text.split(mark).enumerate().map(piece).collect(), is_number: false }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self { text: printable(text), is_number: false }
    }
}

impl From<&Value> for Cell {
    fn from(value: &Value) -> Self {
        Self { text: printable(&plain(value)), is_number: value.is_number() }
    }
}

/// Columns that line up. On a terminal they are cut to its width.
pub(super) struct Table {
    /// The first holds the headings.
    rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn new<'h, R: IntoIterator<Item = Cell>>(
        headings: impl IntoIterator<Item = &'h str>,
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        let heading = |text| Cell { text: style(printable(text)).bold().to_string(), is_number: false };
        let headings = headings.into_iter().map(heading).collect();
        Self { rows: [headings].into_iter().chain(rows.into_iter().map(Vec::from_iter)).collect() }
    }

    /// A row for each element of an array, and a column for each of these members.
    pub fn of_members(objects: &Value, members: &[&str]) -> Self {
        let row = |object: &Value| Vec::from_iter(members.iter().map(|&member| Cell::from(&object[member])));
        Self::new(members.iter().copied(), items(objects).iter().map(row))
    }

    fn column(&self, at: usize) -> impl Iterator<Item = &Cell> {
        self.rows.iter().filter_map(move |row| row.get(at))
    }

    fn widths(&self, room: usize) -> Vec<usize> {
        let widest = |at| self.column(at).map(|cell| measure_text_width(&cell.text)).max().unwrap_or(0);
        let mut widths = Vec::from_iter((0..self.rows[0].len()).map(|at| widest(at).min(room)));
        let total = |widths: &[usize], most: usize| {
            widths.iter().map(|width| most.min(*width) + GAP.len()).sum::<usize>().saturating_sub(GAP.len())
        };
        while widths.len() > 1 && total(&widths, MIN_COLUMN_WIDTH) > room {
            widths.pop();
        }
        let mut most = widths.iter().copied().max().unwrap_or(0);
        while total(&widths, most) > room {
            most -= 1;
        }
        widths.into_iter().map(|width| width.min(most)).collect()
    }
}

impl Display for Table {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let widths = self.widths(Term::stdout().size_checked().map_or(usize::MAX, |(_, width)| width.into()));
        let sides = Vec::from_iter((0..widths.len()).map(|at| {
            if self.column(at).any(|cell| cell.is_number) { Alignment::Right } else { Alignment::Left }
        }));
        for row in &self.rows {
            let cells = row.iter().zip(widths.iter().zip(&sides)).map(|(cell, (&width, &side))| {
                pad_str(&cell.text, width, side, (measure_text_width(&cell.text) > width).then_some("…"))
            });
            writeln!(formatter, "{}", Vec::from_iter(cells).join(GAP).trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_widest_columns_narrow_before_any_is_left_out() {
        let (long, longer) = ("x".repeat(20), "語".repeat(30));
        let table = Table::new(["id", "a", "b"], [["1", &*long, &*longer].map(Cell::from)]);
        assert_eq!(table.widths(usize::MAX), [2, 20, 60]);
        assert_eq!(table.widths(60), [2, 20, 34]);
        assert_eq!(table.widths(57), [2, 20]);
        assert_eq!(table.widths(1), [1]);
    }
}

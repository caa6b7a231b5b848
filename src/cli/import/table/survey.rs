//! What each column holds. A column has a type only if every value fits it, so no value is lost to a guess.

use super::TableOptions;
use super::cells::{self, DATE_FORMATS, Decimal, Number};
use crate::cli::import::guess::Spread;

/// The ways to read a number. The last takes only what the others agree on.
const MARKS: [Option<Decimal>; 3] = [Some(Decimal::Point), Some(Decimal::Comma), None];
/// What a spreadsheet saves for a date of 2009 to 2036, if the cell has lost its format.
const DAY_NUMBERS: std::ops::Range<i64> = 40_000..50_000;
const MAX_QUOTED_CHARS: usize = 40;

/// How a column's values fare as numbers, with one decimal mark.
#[derive(Default)]
struct Numbers {
    count: usize,
    has_fraction: bool,
    /// The first that is none, as in "`n/a` on line 7".
    misfit: Option<String>,
}

pub(super) struct ColumnSurvey {
    pub spread: Spread,
    /// The first of the words for "no value", and their number.
    missing: Option<(String, usize)>,
    numbers: [Numbers; 3],
    with_units: usize,
    padded: usize,
    day_numbers: usize,
    truths: usize,
    lists: usize,
    has_comma: bool,
    /// Those that every value fits.
    date_formats: Vec<String>,
    first: Option<String>,
}

/// How a column is read.
pub(super) struct Reading {
    pub kind: &'static str,
    pub decimal: Option<Decimal>,
    pub date_format: Option<String>,
    /// What the user should know, if the column is to have this `kind`.
    pub remark: Option<String>,
}

pub(super) fn quoted(text: &str) -> String {
    let end = text.char_indices().nth(MAX_QUOTED_CHARS).map_or(text.len(), |(end, _)| end);
    format!("`{}{}`", &text[..end], if end < text.len() { "…" } else { "" })
}

impl ColumnSurvey {
    pub fn new(options: &TableOptions) -> Self {
        let date_formats = match &options.date_format {
            Some(given) => vec![given.clone(), DATE_FORMATS[0].to_owned()],
            None => DATE_FORMATS.map(str::to_owned).into(),
        };
        let (spread, missing, numbers, first) = Default::default();
        Self {
            spread,
            missing,
            numbers,
            with_units: 0,
            padded: 0,
            day_numbers: 0,
            truths: 0,
            lists: 0,
            has_comma: false,
            date_formats,
            first,
        }
    }

    pub fn add(&mut self, text: &str, line: u64) {
        let place = || format!("{} on line {line}", quoted(text));
        if cells::is_missing(text) {
            return self.missing.get_or_insert_with(|| (place(), 0)).1 += 1;
        }
        self.spread.add(text);
        self.first.get_or_insert_with(place);
        for (numbers, mark) in self.numbers.iter_mut().zip(MARKS) {
            match cells::number(text, mark) {
                None => _ = numbers.misfit.get_or_insert_with(place),
                Some(number) => {
                    numbers.count += 1;
                    numbers.has_fraction |= matches!(number, Number::Real(_));
                }
            }
        }
        self.with_units += usize::from(cells::has_unit(text));
        self.padded += usize::from(cells::is_padded(text));
        self.day_numbers += usize::from(text.parse().is_ok_and(|number| DAY_NUMBERS.contains(&number)));
        self.truths += usize::from(cells::truth(text).is_some());
        self.lists += usize::from(text.starts_with('[') && serde_json::from_str::<Vec<String>>(text).is_ok());
        self.has_comma |= text.contains(',');
        self.date_formats.retain(|format| cells::date(text, format).is_some());
    }

    /// The decimal mark that most of its values need. Between commas, `"1,2"` is as likely a list.
    pub fn own_decimal(&self, separator: u8) -> Option<Decimal> {
        let [point, comma, _] = self.numbers.each_ref().map(|numbers| numbers.count);
        match point.cmp(&comma) {
            _ if 2 * point.max(comma) < self.spread.count => None,
            std::cmp::Ordering::Greater => Some(Decimal::Point),
            std::cmp::Ordering::Less if separator != b',' => Some(Decimal::Comma),
            _ => None,
        }
    }

    /// `usual` is the mark of the other columns, if they agree.
    pub fn reading(
        &self,
        name: &str,
        options: &TableOptions,
        separator: u8,
        usual: Option<Decimal>,
    ) -> Reading {
        let is_english = separator == b',' || (separator != b';' && !self.has_comma);
        let decimal = options
            .decimal
            .or(self.own_decimal(separator))
            .or(usual)
            .or(is_english.then_some(Decimal::Point));
        let numbers = &self.numbers[MARKS.iter().position(|mark| *mark == decimal).unwrap_or(0)];
        let (count, first) = (self.spread.count, self.first.as_deref().unwrap_or_default());
        let misfit = numbers.misfit.as_deref().unwrap_or_default();
        let missing = self
            .missing
            .as_ref()
            .map(|(first, count)| format!("has no value in {count} of its cells, as with {first}"));
        let (kind, remark) = match self.date_formats.as_slice() {
            _ if count == 0 => ("string", None),
            _ if self.day_numbers == count => {
                let fix = "if they are dates, format them so and save the file again";
                (
                    "int64",
                    Some(format!("has only numbers such as {first}, as a spreadsheet counts days; {fix}")),
                )
            }
            _ if numbers.count == count => (if numbers.has_fraction { "float" } else { "int64" }, missing),
            _ if self.truths == count => ("bool", missing),
            _ if self.lists == count => ("string[]", missing),
            [format] if format == DATE_FORMATS[0] => ("string", None),
            [_] => ("string", Some(format!("has dates such as {first}, which become year-month-day"))),
            [one, other, ..]
                if one.starts_with("%d") != other.starts_with("%d") && options.date_format.is_none() =>
            {
                let fix = format!("pass --date-format '{one}' or '{other}'");
                ("string", Some(format!("stays as written, since {first} can be read as two dates; {fix}")))
            }
            _ if self.padded > 0 => ("string", None),
            _ if self.numbers.iter().any(|numbers| numbers.count == count) => {
                let fix = "pass --decimal point or --decimal comma";
                ("string", Some(format!("stays text, since the decimal mark of {misfit} is in doubt; {fix}")))
            }
            _ if 2 * self.with_units >= count => {
                let fix = format!("--field '{name}:float' would refuse such rows instead");
                ("string", Some(format!("stays text, since {misfit} is no number; {fix}")))
            }
            _ => ("string", None),
        };
        let is_known = self.date_formats.len() == 1 || options.date_format.is_some();
        let date_format = self.date_formats.first().filter(|_| is_known && count > 0).cloned();
        Reading { kind, decimal, date_format, remark }
    }
}

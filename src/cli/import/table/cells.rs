//! What a cell's text means, as people and spreadsheets spell it.

use chrono::{Datelike, NaiveDate, NaiveTime};

/// What stands for "no value" among numbers, bools and dates. Among words it is a word.
const MISSING: [&str; 9] = ["n/a", "na", "nan", "null", "none", "nil", "#n/a", "\\n", "-"];
/// Marks between thousands, beside the point or comma. A plain space is not one: it parts a phone number.
const GROUP_MARKS: [char; 4] = ['\u{a0}', '\u{202f}', '\'', '’'];
/// Every whole number below this is a float too.
const EXACT_FLOATS: f64 = (1u64 << 53) as f64;

/// ISO 8601 comes first.
pub(super) const DATE_FORMATS: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%B %d %Y",
];

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Whole(i64),
    Real(f64),
}

pub(super) fn is_missing(text: &str) -> bool {
    MISSING.iter().any(|missing| text.eq_ignore_ascii_case(missing))
}

pub(super) fn truth(text: &str) -> Option<bool> {
    [false, true]
        .into_iter()
        .zip(["false", "true"])
        .find(|(_, word)| text.eq_ignore_ascii_case(word))
        .map(|(truth, _)| truth)
}

fn are_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether it is digits that a number would not keep, as `007` is.
pub(super) fn is_padded(text: &str) -> bool {
    text.len() > 1 && text.starts_with('0') && are_digits(text)
}

/// None for a code that only looks like a number: `007`, `+4930123`, `12E3`, or too many digits. With no
/// `decimal`, also for a number that the two marks would read differently.
pub(super) fn number(text: &str, decimal: Option<Decimal>) -> Option<Number> {
    let (mark, group_mark) = match decimal {
        Some(Decimal::Point) => ('.', ','),
        Some(Decimal::Comma) => (',', '.'),
        None => {
            return number(text, Some(Decimal::Point))
                .filter(|&read| Some(read) == number(text, Some(Decimal::Comma)));
        }
    };
    let (sign, unsigned) = text.strip_prefix(['-', '−']).map_or(("", text), |rest| ("-", rest));
    if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == mark) {
        return None;
    }
    let cut = |text, marks: &[char]| {
        str::split_once(text, marks).map_or((text, None), |(head, tail)| (head, Some(tail)))
    };
    let (mantissa, exponent) = cut(unsigned, &['e', 'E']);
    let (whole, fraction) = cut(mantissa, &[mark]);
    let groups = whole.split(|between| between == group_mark || GROUP_MARKS.contains(&between));
    let (first, mut others) = (groups.clone().next()?, groups.clone().skip(1));
    let may_have_groups = (1..=3).contains(&first.len()) && first != "0";
    let is_well_formed = (are_digits(first) || (whole.is_empty() && fraction.is_some()))
        && !is_padded(first)
        && others.all(|group| may_have_groups && group.len() == 3 && are_digits(group))
        && fraction.is_none_or(are_digits)
        && exponent.is_none_or(|exponent| fraction.is_some() || exponent.starts_with(['+', '-']));
    if !is_well_formed {
        return None;
    }
    let mut digits = String::from_iter([sign].into_iter().chain(groups));
    if fraction.is_none() && exponent.is_none() {
        return digits.parse().ok().map(Number::Whole);
    }
    digits.extend([".", fraction.unwrap_or("0"), "e", exponent.unwrap_or("0")]);
    let value = digits.parse().ok().filter(|value: &f64| value.is_finite())?;
    // A data frame writes 2008 as `2008.0`. A price of `250.00` is meant to have a fraction.
    let may_be_whole = fraction == Some("0") || exponent.is_some();
    Some(whole_value(value).filter(|_| may_be_whole).map_or(Number::Real(value), Number::Whole))
}

pub(super) fn whole_value(value: f64) -> Option<i64> {
    (value.fract() == 0.0 && value.abs() < EXACT_FLOATS).then_some(value as i64)
}

/// Whether it is a number that something stands beside, as in `$5` and `12 kg`.
pub(super) fn has_unit(text: &str) -> bool {
    let bare = text.trim_matches(|edge: char| "$€£¥₹%".contains(edge) || edge.is_whitespace());
    let is_number = |text: &str| {
        [Decimal::Point, Decimal::Comma].into_iter().any(|mark| number(text, Some(mark)).is_some())
    };
    let is_unit =
        |word: &str| word.chars().count() <= 4 && !word.contains(|letter: char| letter.is_numeric());
    is_number(bare)
        || bare.split_once([' ', '\u{a0}']).is_some_and(|(amount, unit)| is_number(amount) && is_unit(unit))
}

/// A date, and the time after it as it was written.
pub(super) fn date<'t>(text: &'t str, format: &str) -> Option<(NaiveDate, &'t str)> {
    let (date, time) = NaiveDate::parse_and_remainder(text, format).ok()?;
    let is_time = time
        .strip_prefix([' ', 'T'])
        .is_some_and(|time| time.starts_with(|first: char| first.is_ascii_digit()) && time.contains(':'));
    ((1000..=9999).contains(&date.year()) && (time.is_empty() || is_time)).then_some((date, time))
}

/// Seconds since 1970. A time with no zone is taken for UTC.
pub(super) fn timestamp(text: &str, format: &str) -> Option<i64> {
    let (date, time) = date(text, format)?;
    let time = time.get(1..).unwrap_or("00:00");
    if let Ok(zoned) = chrono::DateTime::parse_from_rfc3339(&format!("{date}T{time}")) {
        return Some(zoned.timestamp());
    }
    let time = ["%H:%M:%S%.f", "%H:%M", "%I:%M %p", "%I:%M:%S %p"]
        .iter()
        .find_map(|format| NaiveTime::parse_from_str(time, format).ok())?;
    Some(date.and_time(time).and_utc().timestamp())
}

#[cfg(test)]
mod tests {
    use super::Number::{Real, Whole};
    use super::*;

    #[test]
    fn a_number_is_read_by_its_decimal_mark() {
        let cases = [
            ("-12", [Some(Whole(-12)); 3]),
            ("1\u{a0}200", [Some(Whole(1200)); 3]),
            ("1,234", [Some(Whole(1234)), Some(Real(1.234)), None]),
            ("1.234,5", [None, Some(Real(1234.5)), None]),
            ("0.125", [Some(Real(0.125)), None, None]),
            (".5", [Some(Real(0.5)), None, None]),
            ("2008.0", [Some(Whole(2008)), None, None]),
            ("250.00", [Some(Real(250.0)), None, None]),
            ("1.2e+03", [Some(Whole(1200)), None, None]),
        ];
        for (text, expected) in cases {
            assert_eq!(
                [Some(Decimal::Point), Some(Decimal::Comma), None].map(|mark| number(text, mark)),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn a_code_is_no_number() {
        for text in [
            "007",
            "+4930123",
            "12E3",
            "555 123 456",
            "9223372036854775808",
            "1.2.3",
            "1.",
            ".",
            "-",
            "1.0e999",
            "1,23",
        ] {
            assert_eq!(number(text, Some(Decimal::Point)), None, "{text}");
        }
    }
}

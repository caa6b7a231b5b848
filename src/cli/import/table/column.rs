//! Makes a cell into the value that its field takes.

use serde_json::Value;

use super::cells::{self, Decimal, Number};
use super::survey::quoted;

pub(super) struct Column {
    /// The field's name, and its type as the API spells it.
    pub field: String,
    pub kind: String,
    pub decimal: Option<Decimal>,
    pub date_format: Option<String>,
}

impl Column {
    /// None if the cell has no value.
    pub fn value(&self, text: &str) -> Result<Option<Value>, String> {
        if text.is_empty() || (self.kind != "string" && cells::is_missing(text)) {
            return Ok(None);
        }
        let value = match self.kind.strip_suffix("[]") {
            Some(kind) if !text.starts_with('[') || serde_json::from_str::<Value>(text).is_err() => {
                let mark = ['|', ';'].into_iter().find(|mark| text.contains(*mark)).unwrap_or(',');
                let elements = text.split(mark).map(str::trim).filter(|element| !element.is_empty());
                elements.map(|element| self.single(kind, element)).collect()
            }
            _ => self.single(&self.kind, text),
        };
        value.map(Some).map_err(|problem| format!("`{}` has {}, {problem}", self.field, quoted(text)))
    }

    fn single(&self, kind: &str, text: &str) -> Result<Value, &'static str> {
        let date_format = self.date_format.as_deref();
        match kind {
            "string" => Ok(match date_format.and_then(|format| cells::date(text, format)) {
                Some((date, time)) => format!("{date}{time}").into(),
                None => text.into(),
            }),
            "int32" | "int64" => match date_format.and_then(|format| cells::timestamp(text, format)) {
                Some(seconds) => Ok(seconds.into()),
                None => match self.number(text)? {
                    Number::Whole(whole) => Ok(whole.into()),
                    Number::Real(real) => {
                        cells::whole_value(real).map(Value::from).ok_or("which is not a whole number")
                    }
                },
            },
            "float" => Ok(match self.number(text)? {
                Number::Whole(whole) => whole.into(),
                Number::Real(real) => real.into(),
            }),
            "bool" => match text.to_ascii_lowercase().as_str() {
                "true" | "t" | "yes" | "y" | "1" => Ok(true.into()),
                "false" | "f" | "no" | "n" | "0" => Ok(false.into()),
                _ => Err("which is neither true nor false"),
            },
            "geopoint" if !text.starts_with('[') => {
                serde_json::from_str(&format!("[{text}]")).or(Err("which is not `latitude, longitude`"))
            }
            _ => serde_json::from_str(text).or(Err("which is not JSON")),
        }
    }

    fn number(&self, text: &str) -> Result<Number, &'static str> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let fits = |mark| cells::number(text, Some(mark)).is_some();
        cells::number(text, self.decimal).ok_or_else(|| match () {
            () if cells::is_padded(text) => "whose zeros a number would lose; make the field a string",
            () if fits(Decimal::Point) || fits(Decimal::Comma) => {
                "whose decimal mark is in doubt; pass --decimal"
            }
            () if cells::DATE_FORMATS.iter().any(|format| cells::date(text, format).is_some()) => {
                "a date that cannot be read for certain; pass --date-format"
            }
            () => "which is not a number",
        })
    }
}

//! Reads a JSON Lines file and infers the schema of its named fields.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::{Corpus, Document, Field, FieldNames, Schema, ValueType};

type Object = Map<String, Value>;

impl Corpus {
    /// Reads the first `limit` documents of the JSON Lines file at `path`.
    pub fn read(path: &Path, names: &FieldNames, limit: usize) -> Result<Self> {
        let read = || Self::parse(BufReader::new(File::open(path)?), names, limit);
        read().with_context(|| format!("cannot read the corpus {}", path.display()))
    }

    pub(super) fn parse(input: impl BufRead, names: &FieldNames, limit: usize) -> Result<Self> {
        let mut survey = Survey::new(names);
        let mut documents = Vec::new();
        let mut line_of_id = HashMap::new();
        for (line, number) in input.lines().zip(1usize..) {
            let place = || format!("line {number}");
            let line = line.with_context(place)?;
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.is_empty() {
                continue;
            }
            let document = survey.document(line, number).with_context(place)?;
            if let Some(earlier) = line_of_id.insert(document.id.clone(), number) {
                bail!("lines {earlier} and {number} share the id {:?}", document.id);
            }
            documents.push(document);
            if documents.len() == limit {
                break;
            }
        }
        ensure!(!documents.is_empty(), "it holds no documents");
        Ok(Self { schema: survey.schema(documents.len()), documents })
    }
}

/// What has been seen so far of the named fields.
struct Survey<'a> {
    text: Column<'a>,
    title: Column<'a>,
    facets: Vec<Column<'a>>,
    number: Column<'a>,
}

impl<'a> Survey<'a> {
    fn new(names: &'a FieldNames) -> Self {
        Self {
            text: Column::new(&names.text_field, Role::Text),
            title: Column::new(&names.title_field, Role::Text),
            facets: names.facet_fields.iter().map(|name| Column::new(name, Role::Facet)).collect(),
            number: Column::new(&names.number_field, Role::Number),
        }
    }

    fn document(&mut self, line: &str, line_number: usize) -> Result<Document> {
        let mut object: Object = serde_json::from_str(line).context("not a JSON object")?;
        let text = self.text.observe(&object)?.and_then(Value::as_str).unwrap_or_default().to_owned();
        self.title.observe(&object)?;
        let number = self.number.observe(&object)?.and_then(Value::as_f64);
        let mut category = None;
        for (position, facet) in self.facets.iter_mut().enumerate() {
            if let (Some(value), 0) = (facet.observe(&object)?, position) {
                category = value.get(0).unwrap_or(value).as_str().map(str::to_owned);
            }
        }

        let id = match object.get("id") {
            Some(Value::String(id)) if !id.is_empty() => {
                return Ok(Document {
                    id: id.clone(),
                    json: line.to_owned(),
                    text,
                    category,
                    number,
                    extra: None,
                });
            }
            Some(Value::Number(id)) => id.to_string(),
            None | Some(Value::Null | Value::String(_)) => format!("line-{line_number}"),
            Some(other) => bail!("`id` must be a string or a number, not {other}"),
        };
        object.insert("id".into(), id.clone().into());
        Ok(Document { id, json: Value::Object(object).to_string(), text, category, number, extra: None })
    }

    fn schema(&self, documents: usize) -> Schema {
        Schema {
            text: self.text.field(documents),
            // `--text-field title` must not declare the field twice.
            title: self.title.field(documents).filter(|title| title.name != self.text.name),
            facets: self.facets.iter().filter_map(|facet| facet.field(documents)).collect(),
            number: self.number.field(documents),
            feature: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Text,
    Facet,
    Number,
}

struct Column<'a> {
    name: &'a str,
    role: Role,
    value_type: Option<ValueType>,
    values: usize,
}

impl<'a> Column<'a> {
    fn new(name: &'a str, role: Role) -> Self {
        Self { name, role, value_type: None, values: 0 }
    }

    /// Checks the object's value for this column, and returns it if there is one.
    fn observe<'v>(&mut self, object: &'v Object) -> Result<Option<&'v Value>> {
        let name = self.name;
        let Some(value) = object.get(name).filter(|value| !value.is_null()) else { return Ok(None) };
        let found = match (self.role, value) {
            (Role::Text | Role::Facet, Value::String(_)) => ValueType::String,
            (Role::Facet, Value::Array(items)) if items.iter().all(Value::is_string) => {
                ValueType::StringArray
            }
            (Role::Number, Value::Number(number)) => match number.as_i64().map(i32::try_from) {
                Some(Ok(_)) => ValueType::Int32,
                Some(Err(_)) => ValueType::Int64,
                None => ValueType::Float,
            },
            (Role::Text, _) => bail!("the text field `{name}` must be a string, not {value}"),
            (Role::Facet, _) => bail!("the facet field `{name}` must be a string or strings, not {value}"),
            (Role::Number, _) => bail!("the number field `{name}` must be a number, not {value}"),
        };
        ensure!(
            self.role == Role::Number || self.value_type.is_none_or(|earlier| earlier == found),
            "the facet field `{name}` is a string in some documents and an array in others"
        );
        self.value_type = self.value_type.max(Some(found));
        self.values += 1;
        Ok(Some(value))
    }

    fn field(&self, documents: usize) -> Option<Field> {
        let value_type = self.value_type?;
        Some(Field { name: self.name.to_owned(), value_type, optional: self.values < documents })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tolerates_bom_crlf_and_blank_lines_and_gives_every_document_a_string_id() {
        let corpus = Corpus::of("\u{feff}{\"id\":\"a\"}\r\n\r\n{\"body\":\"x\"}\r\n{\"id\":7}").unwrap();
        let lines: Vec<_> = corpus.documents.iter().map(|document| document.json.as_str()).collect();
        assert_eq!(lines, [r#"{"id":"a"}"#, r#"{"body":"x","id":"line-3"}"#, r#"{"id":"7"}"#]);
    }

    #[test]
    fn the_schema_follows_the_values() {
        let lines = r#"{"body":"a","words":2.5,"source":["x","y"]}
                       {"body":"b","words":1,"source":null}"#;
        let Corpus { schema, documents } = Corpus::of(lines).unwrap();
        let field = |name: &str, value_type, optional| Field { name: name.into(), value_type, optional };
        assert_eq!(schema.title, None);
        assert_eq!(schema.number, Some(field("words", ValueType::Float, false)));
        assert_eq!(schema.facets, [field("source", ValueType::StringArray, true)]);
        assert_eq!(documents[0].category.as_deref(), Some("x"));
    }

    #[test]
    fn errors_name_the_line_and_the_cause() {
        for (lines, expected) in [
            ("{}\n[1]", "line 2: not a JSON object"),
            (r#"{"words":"7"}"#, "line 1: the number field `words` must be a number"),
            ("{\"id\":1}\n\n{\"id\":\"1\"}", "lines 1 and 3 share the id"),
            ("\n", "it holds no documents"),
        ] {
            let error = format!("{:#}", Corpus::of(lines).unwrap_err());
            assert!(error.starts_with(expected), "{error}");
        }
    }
}

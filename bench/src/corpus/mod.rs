//! The documents that every engine is given.
//!
//! [`debian`] builds the standard corpus as a JSON Lines file. [`Corpus::read`] reads that file
//! or any other, and works out from the values what schema the engines need. [`derived`] makes
//! further collections from it.

pub mod debian;
pub mod derived;
mod passages;
mod read;
mod reshaped;

use std::ops::Range;

use anyhow::{Context, Result};
use serde_json::Value;

use derived::{Extra, Feature};

/// The names of the fields that queries use.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Fields of the corpus")]
pub struct FieldNames {
    /// The string field that every text query searches
    #[arg(long, value_name = "NAME", default_value = "body")]
    pub text_field: String,
    /// A second string field, indexed too and searched by the instant and infix classes
    #[arg(long, value_name = "NAME", default_value = "title")]
    pub title_field: String,
    /// String fields to count by; browse filters on the first and counts by the last, which group groups by
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "source,section")]
    pub facet_fields: Vec<String>,
    /// The numeric field that the facet and browse classes filter and sort on
    #[arg(long, value_name = "NAME", default_value = "words")]
    pub number_field: String,
}

/// The type of an indexed field's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ValueType {
    String,
    StringArray,
    // Each number type holds the values of those before it.
    Int32,
    Int64,
    Float,
}

/// A field that the engines index.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub value_type: ValueType,
    /// Whether some documents lack it.
    pub optional: bool,
}

/// Those of the named fields that the corpus has.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub text: Option<Field>,
    pub title: Option<Field>,
    pub facets: Vec<Field>,
    pub number: Option<Field>,
    /// Only in a derived collection.
    pub feature: Option<Feature>,
}

impl Schema {
    /// The full-text fields, most important first.
    pub fn searchable(&self) -> impl Iterator<Item = &Field> {
        self.title.iter().chain(&self.text)
    }

    /// The field that text queries search.
    pub fn text_field(&self) -> Result<&Field> {
        self.text.as_ref().context("the corpus has no text field; name one with --text-field")
    }

    /// The related collection, if there is one.
    pub fn shops(&self) -> Option<&Corpus> {
        match &self.feature {
            Some(Feature::Shops(shops)) => Some(shops),
            _ => None,
        }
    }
}

/// One document, with the values that queries are drawn from.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub id: String,
    /// The whole document on one line, `id` included.
    pub json: String,
    /// Empty if the document lacks the text field.
    pub text: String,
    /// A value of the schema's first facet field.
    pub category: Option<String>,
    pub number: Option<f64>,
    pub extra: Option<Extra>,
}

impl Document {
    /// Appends the document to `body` as a line, with `members` put first.
    pub fn write_line<'a>(&self, members: impl IntoIterator<Item = (&'a str, Value)>, body: &mut String) {
        body.push('{');
        body.extend(members.into_iter().map(|(name, value)| format!("\"{name}\":{value},")));
        body.extend([&self.json[1..], "\n"]);
    }
}

/// Documents held in memory, so that no measurement waits for the file.
#[derive(Clone, Debug)]
pub struct Corpus {
    pub schema: Schema,
    pub documents: Vec<Document>,
}

impl Corpus {
    /// The size as JSON Lines.
    pub fn bytes(&self) -> u64 {
        self.documents.iter().map(|document| document.json.len() as u64 + 1).sum()
    }

    /// Copies of the documents, round and round, under ids made from `numbers`.
    pub fn copies(&self, numbers: Range<usize>) -> Result<Vec<Document>> {
        let copy = |number: usize| {
            let mut object: Value =
                serde_json::from_str(&self.documents[number % self.documents.len()].json)?;
            let id = format!("copy-{number}");
            object["id"] = id.as_str().into();
            Ok(Document { id, json: object.to_string(), ..Document::default() })
        };
        numbers.map(copy).collect()
    }

    /// Parses `lines` with the standard field names.
    pub fn of(lines: &str) -> Result<Self> {
        let names = FieldNames {
            text_field: "body".into(),
            title_field: "title".into(),
            facet_fields: vec!["source".into(), "section".into()],
            number_field: "words".into(),
        };
        Self::parse(lines.as_bytes(), &names, usize::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_go_round_the_corpus_under_new_ids() {
        let corpus = Corpus::of("{\"id\":\"a\",\"body\":\"x\"}\n{\"body\":\"y\"}").unwrap();
        let lines: Vec<_> = corpus.copies(1..3).unwrap().into_iter().map(|copy| copy.json).collect();
        assert_eq!(lines, [r#"{"body":"y","id":"copy-1"}"#, r#"{"id":"copy-2","body":"x"}"#]);
    }
}

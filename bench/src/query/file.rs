//! Queries read from a file, in place of drawn ones.
//!
//! A line's form decides its class, so that an engine without `or` is still measured on the rest.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{Class, Matching, Query, Text, Workload};
use crate::corpus::Corpus;
use crate::words;

/// The lines of a JSON Lines file whose `query` is in Lucene's syntax.
pub struct QueryFile {
    lines: Vec<(Class, Vec<String>)>,
    /// Lines that no class can express, such as those that exclude a word.
    pub skipped: usize,
}

#[derive(Deserialize)]
struct Line {
    query: String,
}

impl QueryFile {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&fs::read_to_string(path)?);
        read().with_context(|| format!("cannot read the queries in {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let mut file = Self { lines: Vec::new(), skipped: 0 };
        for (line, number) in text.lines().zip(1_usize..).filter(|(line, _)| !line.trim().is_empty()) {
            let Line { query } = serde_json::from_str(line).with_context(|| format!("line {number}"))?;
            match classify(query.trim()) {
                Some(line) => file.lines.push(line),
                None => file.skipped += 1,
            }
        }
        Ok(file)
    }

    /// The lines of `class`, in order. `None` if it is not a class that a file supplies.
    pub fn workload(&self, corpus: &Corpus, class: Class) -> Option<Result<Workload>> {
        let matching = match class {
            Class::Term | Class::And => Matching::All,
            Class::Or => Matching::Any,
            Class::Phrase => Matching::Phrase,
            _ => return None,
        };
        Some(corpus.schema.text_field().and_then(|field| {
            let query = |(_, words): &(Class, Vec<String>)| {
                let text = Text { words: words.clone(), matching, fields: vec![field.name.clone()] };
                Query { text: Some(text), ..Query::default() }
            };
            let queries: Vec<_> = self.lines.iter().filter(|line| line.0 == class).map(query).collect();
            ensure!(!queries.is_empty(), "the query file has no line of that form");
            Ok(Workload { class, queries, derived: None })
        }))
    }
}

fn classify(query: &str) -> Option<(Class, Vec<String>)> {
    let quoted = query.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let marked = |mark: char| query.split_whitespace().filter(|part| part.starts_with(mark)).count();
    let words = words::folded(query);
    let class = match words.len() {
        _ if quoted.unwrap_or(query).contains('"') || (quoted.is_none() && marked('-') > 0) => return None,
        0 => return None,
        1 => Class::Term,
        _ if quoted.is_some() => Class::Phrase,
        _ if marked('+') == 0 => Class::Or,
        _ if marked('+') == query.split_whitespace().count() => Class::And,
        _ => return None,
    };
    Some((class, words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lines_form_decides_its_class() {
        let class = |query| classify(query).map(|(class, _)| class);
        assert_eq!(
            ["Thorn", "+red +thorn", "red thorn", r#""red thorn""#].map(class),
            [Class::Term, Class::And, Class::Or, Class::Phrase].map(Some)
        );
        assert_eq!(["", "-red", "+red thorn", "+red -thorn", r#""a b" "c d""#].map(class), [None; 5]);
    }

    #[test]
    fn a_bad_line_is_named() {
        let error = QueryFile::parse("{\"query\":\"a\"}\n\n{}").err().unwrap();
        assert!(format!("{error:#}").starts_with("line 3: missing field `query`"));
    }
}

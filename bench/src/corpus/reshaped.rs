//! Corpora of other shapes and sizes, so that a lead is not one corpus's.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Corpus, Document};
use crate::words;

const LONG_TEXT_WORDS: usize = 3_000;
const CATALOGUE_PRODUCTS: usize = 10_000;
/// Any number that seldom divides a corpus's size.
const PARTNER_STRIDE: usize = 7_919;

impl Corpus {
    /// Runs of documents, each with their texts joined into one of some thousands of words.
    pub(super) fn joined_texts(&self) -> impl Iterator<Item = (&Document, String)> {
        let mut documents = self.documents.iter();
        std::iter::from_fn(move || {
            let (first, mut texts, mut length) = (documents.as_slice().first()?, Vec::new(), 0);
            while length < LONG_TEXT_WORDS {
                let text = texts.push_mut(documents.next()?.text.as_str());
                length += words::split(text).count();
            }
            Some((first, texts.join(" ")))
        })
    }

    /// All the text, in long documents. Each has the other fields of its first part.
    pub fn long_documents(&self) -> Result<Self> {
        let rewrite = |(first, text): (&Document, _)| self.rewritten(first, first.id.clone(), text);
        let documents: Vec<_> = self.joined_texts().map(rewrite).collect::<Result<_>>()?;
        ensure!(!documents.is_empty(), "the corpus has fewer than {LONG_TEXT_WORDS} words");
        Ok(Self { schema: self.schema.clone(), documents })
    }

    /// As many new documents again: each has the first half of one text and the second half of another,
    /// which `round` picks. So they differ from all others, but bring no new words.
    pub fn spliced(&self, round: usize) -> Result<Vec<Document>> {
        let splice = |(at, document): (usize, &Document)| {
            let partner = &self.documents[(at + round * PARTNER_STRIDE) % self.documents.len()];
            let text = [halves(&document.text).0, halves(&partner.text).1].concat();
            self.rewritten(document, format!("{round}-{}", document.id), text)
        };
        self.documents.iter().enumerate().map(splice).collect()
    }

    fn rewritten(&self, document: &Document, id: String, text: String) -> Result<Document> {
        let mut object: Value = serde_json::from_str(&document.json)?;
        object["id"] = id.as_str().into();
        object[&self.schema.text_field()?.name] = text.as_str().into();
        let Document { category, number, .. } = document;
        Ok(Document {
            id,
            json: object.to_string(),
            text,
            category: category.clone(),
            number: *number,
            extra: None,
        })
    }

    /// Packages from apt's index, evenly spread, as products: a name, a line of description, a section,
    /// a priority and a size.
    pub fn catalogue() -> Result<Self> {
        let listing = Command::new("apt-cache").arg("dumpavail").output().context("cannot run apt-cache")?;
        let listing = String::from_utf8_lossy(&listing.stdout);
        let products: Vec<_> = listing.split("\n\n").filter_map(product).collect();
        let chosen = products.iter().step_by((products.len() / CATALOGUE_PRODUCTS).max(1));
        let lines: Vec<_> = chosen.take(CATALOGUE_PRODUCTS).map(Value::to_string).collect();
        Self::of(&lines.join("\n")).context("apt knows no packages; run `apt-get update`")
    }
}

/// Cut at the first space from the middle on.
fn halves(text: &str) -> (&str, &str) {
    let spaces = text.match_indices(' ').map(|(at, _)| at);
    text.split_at(spaces.into_iter().find(|&at| at >= text.len() / 2).unwrap_or(text.len()))
}

/// A paragraph of apt's index, under the standard field names.
fn product(paragraph: &str) -> Option<Value> {
    let value = |name| paragraph.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let size: u32 = value("Installed-Size")?.parse().ok()?;
    Some(json!({
        "title": value("Package")?, "body": value("Description")?, "source": value("Section")?,
        "section": value("Priority")?, "words": size,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spliced_document_has_a_new_id_and_half_of_another_text() {
        let corpus =
            Corpus::of("{\"id\":\"a\",\"body\":\"1 2 3 4\"}\n{\"id\":\"b\",\"body\":\"5 6 7 8\"}").unwrap();
        let spliced: Vec<_> = corpus.spliced(1).unwrap().into_iter().map(|document| document.json).collect();
        assert_eq!(spliced, [r#"{"id":"1-a","body":"1 2 7 8"}"#, r#"{"id":"1-b","body":"5 6 3 4"}"#]);
    }

    #[test]
    fn a_package_without_a_size_is_no_product() {
        let package =
            "Package: ed\nDescription-md5: 0\nDescription: editor\nSection: editors\nPriority: optional";
        assert_eq!(product(package), None);
        assert_eq!(product(&format!("{package}\nInstalled-Size: 108")).unwrap()["body"], "editor");
    }
}

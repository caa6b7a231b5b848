//! A document against a schema, as a whole and as a patch, and its text through the tokeniser.

use bytes::Bytes;
use serde_json::Value;
use shrike::index::DocOrdinal;
use shrike::schema::{DirtyValues, Document, DocumentReader, FieldValue, Schema, Stamp};
use shrike::simd::SimdLevel;
use shrike::text::{MAX_WORD_BYTES, Tokenizer, WordRules};

use super::world::{WORLD, build, detecting};

/// What is accepted is stored as one line of JSON, gives the same values after a restart, and is found by its words.
pub fn document(input: &[u8]) -> bool {
    let (json, mut reader) = (Bytes::copy_from_slice(input), DocumentReader::default());
    let check = |(dirty, is_patch): (DirtyValues, bool)| {
        let mut schema = WORLD.schema.clone();
        let read = |schema: &Schema| {
            if !is_patch {
                return reader.document_with(schema, json.clone(), Some(dirty), || "new".to_owned());
            }
            let stored = WORLD.fresh.slice.segments()[0].segment.stored().json(DocOrdinal(0));
            let mut patch = reader.patch(json.clone(), Some(dirty), || Ok("new".to_owned()))?;
            reader.preview(schema, &mut patch)?;
            reader.patched(schema, Some(&stored), &patch)
        };
        detecting(&mut schema, read).map(|document| check_accepted(&schema, document)).is_some()
    };
    [(DirtyValues::Reject, false), (DirtyValues::CoerceOrDrop, false), (DirtyValues::CoerceOrReject, true)]
        .map(check)
        .contains(&true)
}

fn check_accepted(schema: &Schema, document: Document) {
    let mut source = document.source.clone();
    let parsed: Value = serde_json::from_slice(&source.json).unwrap();
    assert!(parsed["id"] == *source.id && parsed.get("hid").is_none() && !source.json.contains(&b'\n'));

    source.json = document.whole().clone();
    let stored = DocumentReader::default().stored(schema, source, false).unwrap();
    let values = |document: &Document| format!("{:?}", Vec::from_iter(document.values()));
    assert_eq!(values(&stored), values(&document));

    let segment = build(schema, 1, &[(Stamp(1), stored)]).segment;
    assert_eq!(segment.stored().json(DocOrdinal(0)), &document.source.json[..]);
    for (field, value) in document.values() {
        let FieldValue::Text(text) = value else { continue };
        let rules = &schema.field(field).word_rules;
        let found = words("scalar".parse().unwrap(), rules, text);
        assert_eq!(found, words(SimdLevel::best(), rules, text));
        for (word, _) in found {
            assert!(segment.text(field).unwrap().postings(word.as_bytes()).is_some(), "{word}");
        }
    }
}

/// Each word, and the text that it was made from.
fn words<'t>(level: SimdLevel, rules: &WordRules, text: &'t str) -> Vec<(String, &'t str)> {
    let mut words = Vec::new();
    Tokenizer::new(level).tokenize(rules, text, |token| {
        assert!((1..=MAX_WORD_BYTES).contains(&token.word.len()));
        words.push((token.word.to_owned(), &text[token.source]));
    });
    words
}

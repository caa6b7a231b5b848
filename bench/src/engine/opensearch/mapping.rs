//! An OpenSearch index's settings and mappings, and documents in the form that they call for.

use serde_json::{Map, Value, json};

use crate::corpus::derived::{Extra, Feature, INFIX_LETTERS, Point, field};
use crate::corpus::{Schema, ValueType};

/// What ends a word. Java counts neither no-break nor zero-width spaces as white space.
const SEPARATORS: [&str; 8] =
    ["whitespace", "punctuation", "symbol", "\\u00A0", "\\u00AD", "\\u200B", "\\u202F", "\\uFEFF"];

/// The field of a parent-join, and what its children are called. The parents are [`field::SHOP`].
const RELATION: &str = "relation";
const CHILD: &str = "item";

/// The body of the request that creates an index.
pub fn definition(schema: &Schema) -> Value {
    let mut properties = Map::new();
    for field in schema.searchable() {
        let mapping = match schema.feature {
            // With every fragment indexed, an infix search is one term's look-up.
            Some(Feature::Infix) => {
                json!({"type": "text", "analyzer": "fragments", "search_analyzer": "words", "index_options": "freqs"})
            }
            // The highlighter then neither analyses the text again nor parses the source.
            Some(Feature::Snippets) => {
                json!({"type": "text", "analyzer": "words", "index_options": "offsets", "store": true})
            }
            _ => json!({"type": "text", "analyzer": "words"}),
        };
        properties.insert(field.name.clone(), mapping);
    }
    let values = schema.shops().map_or(schema, |shops| &shops.schema);
    for field in values.facets.iter().chain(&values.number) {
        let mapping = match field.value_type {
            ValueType::String | ValueType::StringArray => {
                json!({"type": "keyword", "eager_global_ordinals": true})
            }
            ValueType::Int32 => json!({"type": "integer"}),
            ValueType::Int64 => json!({"type": "long"}),
            ValueType::Float => json!({"type": "float"}),
        };
        properties.insert(field.name.clone(), mapping);
    }
    let extra = match schema.feature {
        Some(Feature::Location) => Some((field::LOCATION, json!({"type": "geo_point"}))),
        Some(Feature::Parts) => {
            let members = json!({field::COLOR: {"type": "keyword"}, field::QUANTITY: {"type": "integer"}});
            Some((field::PARTS, json!({"type": "nested", "properties": members})))
        }
        Some(Feature::Shops(_)) => {
            Some((RELATION, json!({"type": "join", "relations": {field::SHOP: CHILD}})))
        }
        _ => None,
    };
    properties.extend(extra.map(|(name, mapping)| (name.to_owned(), mapping)));
    let (shortest, longest) = INFIX_LETTERS.into_inner();
    json!({
        "settings": {
            "number_of_shards": 1,
            "number_of_replicas": 0,
            "requests.cache.enable": false,
            // The makers' advice for bulk loads. Each batch is still synced before its reply.
            "refresh_interval": -1,
            "translog.flush_threshold_size": "1gb",
            "max_ngram_diff": longest - shortest,
            "analysis": {
                // `char_group` is much faster than a pattern that would do the same.
                "tokenizer": {"words": {"type": "char_group", "tokenize_on_chars": SEPARATORS}},
                "filter": {"fragments": {"type": "ngram", "min_gram": shortest, "max_gram": longest}},
                "analyzer": {
                    "words": {"tokenizer": "words", "filter": ["lowercase", "asciifolding"]},
                    "fragments": {"tokenizer": "words", "filter": ["lowercase", "asciifolding", "fragments"]},
                },
            },
        },
        "mappings": {"dynamic": false, "properties": properties},
    })
}

/// A shop's id, kept apart from those of the documents that share its index.
pub fn shop_id(shop: impl std::fmt::Display) -> String {
    format!("shop-{shop}")
}

/// The member that marks a document as a shop.
pub fn shop_member() -> (&'static str, Value) {
    (RELATION, field::SHOP.into())
}

/// The member that holds a document's extra value.
pub fn member(extra: &Extra) -> (&'static str, Value) {
    match extra {
        Extra::Location(point) => (field::LOCATION, geo_point(*point)),
        Extra::Parts(parts) => (field::PARTS, json!(parts)),
        Extra::Shop(shop) => (RELATION, json!({"name": CHILD, "parent": shop_id(shop)})),
    }
}

/// A place, longitude first.
pub fn geo_point(Point { lat, lng }: Point) -> Value {
    json!([lng, lat])
}

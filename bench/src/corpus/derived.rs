//! Collections for the classes that need what passages lack: places, parts, shops and long texts.
//!
//! Each class has its own, so that one feature's index never weighs on another's searches. They
//! depend on the corpus alone, not on the run's seed.

use std::f64::consts::TAU;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Corpus, Document, Field, Schema, ValueType};

/// The names of the derived fields.
pub mod field {
    pub const LOCATION: &str = "location";
    pub const PARTS: &str = "parts";
    pub const COLOR: &str = "color";
    pub const QUANTITY: &str = "qty";
    pub const SHOP: &str = "shop";
    pub const COUNTRY: &str = "country";
    pub const RATING: &str = "rating";
}

/// The lengths of the fragments that are looked for inside words.
pub const INFIX_LETTERS: RangeInclusive<usize> = 3..=6;

const SEED: u64 = 1;
const DOCUMENTS_MAX: usize = 200_000;
const TOWNS: usize = 200;
/// The standard deviation of a town's points, in each direction: about 10 km.
const TOWN_DEGREES: f64 = 0.09;
const COLORS: [&str; 12] =
    ["red", "green", "blue", "black", "white", "grey", "brown", "pink", "orange", "yellow", "purple", "teal"];
const DOCUMENTS_PER_SHOP: usize = 20;
const COUNTRIES: usize = 50;
const LONG_TEXTS_MAX: usize = 2_000;

/// What a derived collection indexes besides its schema's fields, or how it indexes them.
#[derive(Clone, Debug)]
pub enum Feature {
    /// Each document has an [`Extra::Location`].
    Location,
    /// Each document has [`Extra::Parts`].
    Parts,
    /// Each document's [`Extra::Shop`] is one of these.
    Shops(Box<Corpus>),
    /// The text field is searched inside its words.
    Infix,
    /// The text field is long, and snippets are cut from it.
    Snippets,
}

/// A value that is not in a document's JSON, because engines spell it differently.
#[derive(Clone, Debug)]
pub enum Extra {
    Location(Point),
    Parts(Vec<Part>),
    /// A position among the shops, which is also that shop's id.
    Shop(usize),
}

/// A place, in degrees.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    pub lat: f64,
    pub lng: f64,
}

/// One element of an array of objects.
#[derive(Clone, Debug, Serialize)]
pub struct Part {
    pub color: &'static str,
    #[serde(rename = "qty")]
    pub quantity: u32,
}

impl Corpus {
    /// The first documents, each near one of some towns of very different sizes.
    pub fn with_locations(&self) -> Self {
        let mut rng = Rng::with_seed(SEED);
        let mut town = || Point { lat: rng.f64() * 110.0 - 50.0, lng: rng.f64() * 340.0 - 170.0 };
        let towns: Vec<_> = (0..TOWNS).map(|_| town()).collect();
        self.with_extra(Feature::Location, || {
            let town = towns[skewed(TOWNS, &mut rng)];
            // Box and Muller's way to draw two normal deviates.
            let distance = TOWN_DEGREES * (-2.0 * (1.0 - rng.f64()).ln()).sqrt();
            let (north, east) = (TAU * rng.f64()).sin_cos();
            let to_a_metre = |degrees: f64| (degrees * 1e5).round() / 1e5;
            Extra::Location(Point {
                lat: to_a_metre(town.lat + distance * north),
                lng: to_a_metre(town.lng + distance * east / town.lat.to_radians().cos()),
            })
        })
    }

    /// The first documents, each with one to five parts.
    pub fn with_parts(&self) -> Self {
        let mut rng = Rng::with_seed(SEED);
        self.with_extra(Feature::Parts, || {
            let count = rng.usize(1..=5);
            let part = |_| Part { color: COLORS[skewed(COLORS.len(), &mut rng)], quantity: rng.u32(1..=100) };
            Extra::Parts((0..count).map(part).collect())
        })
    }

    /// The first documents, each naming a shop that has a country and a rating.
    pub fn with_shops(&self) -> Self {
        let mut rng = Rng::with_seed(SEED);
        let count = self.documents.len().min(DOCUMENTS_MAX).div_ceil(DOCUMENTS_PER_SHOP);
        let shop = |position: usize| {
            let (country, rating) = (format!("c{:02}", skewed(COUNTRIES, &mut rng)), rng.u32(1..=100));
            let fields = json!({field::COUNTRY: country, field::RATING: rating});
            Document { category: Some(country), number: Some(rating.into()), ..made(position, fields) }
        };
        let schema = Schema {
            facets: vec![required(field::COUNTRY, ValueType::String)],
            number: Some(required(field::RATING, ValueType::Int32)),
            ..Schema::default()
        };
        let shops = Self { schema, documents: (0..count).map(shop).collect() };
        self.with_extra(Feature::Shops(Box::new(shops)), || Extra::Shop(rng.usize(..count)))
    }

    /// The first documents, with their titles as the text field: infix search is meant for short ones.
    pub fn with_infix_titles(&self) -> Result<Self> {
        let title = self
            .schema
            .title
            .clone()
            .context("the corpus has no title field; name one with --title-field")?;
        let retitled = |document: &Document| {
            let object: Value = serde_json::from_str(&document.json)?;
            let text = object[&title.name].as_str().unwrap_or_default().to_owned();
            Ok(Document { text, ..document.clone() })
        };
        let documents = self.documents.iter().take(DOCUMENTS_MAX).map(retitled).collect::<Result<_>>()?;
        let schema = Schema { text: Some(title), feature: Some(Feature::Infix), ..Schema::default() };
        Ok(Self { schema, documents })
    }

    /// Texts of some thousands of words, each a run of the corpus's texts joined.
    pub fn long_texts(&self) -> Result<Self> {
        let name = &self.schema.text_field()?.name;
        let document = |(position, (_, text))| Document {
            text: String::clone(&text),
            ..made(position, json!({name: text}))
        };
        let documents: Vec<_> = self.joined_texts().take(LONG_TEXTS_MAX).enumerate().map(document).collect();
        ensure!(!documents.is_empty(), "the corpus has too few words for one long text");
        let text = Some(required(name, ValueType::String));
        Ok(Self { schema: Schema { text, feature: Some(Feature::Snippets), ..Schema::default() }, documents })
    }

    /// Keeps only each document's text, under a name that no derived field has, and indexes only `feature`.
    fn with_extra(&self, feature: Feature, mut extra: impl FnMut() -> Extra) -> Self {
        let documents = self.documents.iter().take(DOCUMENTS_MAX).enumerate().map(|(position, document)| {
            Document { extra: Some(extra()), ..made(position, json!({"body": document.text})) }
        });
        Self {
            documents: documents.collect(),
            schema: Schema { feature: Some(feature), ..Schema::default() },
        }
    }
}

/// A document of the object `fields`, whose id is its position.
fn made(position: usize, mut fields: Value) -> Document {
    let id = position.to_string();
    fields["id"] = id.as_str().into();
    Document { id, json: fields.to_string(), ..Document::default() }
}

fn required(name: &str, value_type: ValueType) -> Field {
    Field { name: name.to_owned(), value_type, optional: false }
}

/// A number below `count`, the low ones more often, as with the sizes of towns.
fn skewed(count: usize, rng: &mut Rng) -> usize {
    (rng.f64().powi(2) * count as f64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    fn corpus() -> Corpus {
        Corpus::of(&vec![json!({"body": "thorn ".repeat(70).trim()}).to_string(); 100].join("\n")).unwrap()
    }

    #[test]
    fn the_same_corpus_gives_the_same_collections() {
        for derive in [Corpus::with_locations, Corpus::with_parts, Corpus::with_shops] {
            assert_eq!(format!("{:?}", derive(&corpus())), format!("{:?}", derive(&corpus())));
        }
    }

    #[test]
    fn every_document_names_a_shop_that_exists() {
        let derived = corpus().with_shops();
        let shops = &derived.schema.shops().unwrap().documents;
        assert_eq!(shops.len(), 5);
        for document in &derived.documents {
            let Some(Extra::Shop(shop)) = document.extra else { panic!("{document:?}") };
            assert_eq!(shops[shop].id, shop.to_string());
        }
    }

    #[test]
    fn long_texts_keep_words_apart_and_drop_the_short_remainder() {
        let texts = corpus().long_texts().unwrap().documents;
        let lengths: Vec<_> =
            texts.iter().map(|document| crate::words::split(&document.text).count()).collect();
        assert_eq!(lengths, [3_010, 3_010]);
    }
}

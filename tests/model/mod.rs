//! A search engine too simple to be wrong: it reads every document for every query.
//!
//! It shares no code with the product. Its texts are lower-case words between single spaces.

mod generate;
mod query;
mod scoring;
mod tiered;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value, json};

pub use generate::Generator;
pub use query::{Filter, Query};
use query::{Item, Sort};

const FIELDS: [&str; 9] = ["title", "body", "notes", "brand", "tags", "price", "stock", "sizes", "sale"];

pub fn schema() -> Value {
    json!({"name": "c", "fields": [
        {"name": "title", "type": "string", "optional": true},
        {"name": "body", "type": "string"},
        {"name": "notes", "type": "string[]", "optional": true},
        {"name": "brand", "type": "string", "facet": true, "sort": true, "optional": true},
        {"name": "tags", "type": "string[]", "facet": true, "optional": true},
        {"name": "price", "type": "float", "facet": true, "optional": true},
        {"name": "stock", "type": "int32", "facet": true},
        {"name": "sizes", "type": "int64[]", "facet": true, "optional": true},
        {"name": "sale", "type": "bool", "facet": true, "optional": true},
    ]})
}

/// A value as filters, sorts and facets see it.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
enum Scalar {
    Text(String),
    Number(f64),
    Bool(bool),
}

impl Scalar {
    fn of(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text.to_lowercase()),
            Value::Bool(truth) => Self::Bool(*truth),
            number => Self::Number(number.as_f64().unwrap()),
        }
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap()
    }

    fn show(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) => number.to_string(),
            Self::Bool(truth) => truth.to_string(),
        }
    }
}

#[derive(Default)]
struct Field {
    values: Vec<Scalar>,
    /// The words of each value.
    words: Vec<Vec<String>>,
}

struct Document {
    id: String,
    json: Value,
    fields: [Field; FIELDS.len()],
}

impl Document {
    fn new(json: Value) -> Self {
        let field = |name: &str| {
            let values = match &json[name] {
                Value::Null => &[],
                Value::Array(values) => values.as_slice(),
                value => std::slice::from_ref(value),
            };
            let words = |text: &str| text.split_whitespace().map(str::to_lowercase).collect();
            Field {
                values: values.iter().map(Scalar::of).collect(),
                words: values.iter().filter_map(Value::as_str).map(words).collect(),
            }
        };
        Self { id: json["id"].as_str().unwrap().to_owned(), fields: FIELDS.map(field), json }
    }

    fn field(&self, name: &str) -> &Field {
        &self.fields[FIELDS.iter().position(|&own| own == name).unwrap()]
    }

    fn frequency(&self, field: &str, phrase: &[String]) -> usize {
        let runs = self.field(field).words.iter().flat_map(|words| words.windows(phrase.len()));
        runs.filter(|run| *run == phrase).count()
    }

    fn passes(&self, filter: &Filter) -> bool {
        match filter {
            Filter::And(parts) => parts.iter().all(|part| self.passes(part)),
            Filter::Or(parts) => parts.iter().any(|part| self.passes(part)),
            Filter::Not(part) => !self.passes(part),
            Filter::Ids(ids) => ids.contains(&self.id),
            Filter::Holds(field, words) => words.chunks(1).all(|word| self.frequency(field, word) > 0),
            Filter::OneOf { field, values, is_negated } => {
                let own = &self.field(field).values;
                values.iter().any(|value| own.contains(&Scalar::of(value))) != *is_negated
            }
            Filter::Compare(field, operator, bound) => {
                self.field(field).values.iter().any(|value| match value.compare(&Scalar::of(bound)) {
                    Ordering::Less => operator.contains('<'),
                    Ordering::Equal => operator.contains('='),
                    Ordering::Greater => operator.contains('>'),
                })
            }
            Filter::Between(field, low, high) => {
                let range = Scalar::of(low)..=Scalar::of(high);
                self.field(field).values.iter().any(|value| range.contains(value))
            }
        }
    }

    fn matches(&self, query: &Query, tiered: Option<&tiered::Ranking<'_>>) -> bool {
        let holds =
            |item: &Item| query.fields.iter().any(|(field, _)| self.frequency(field, &item.words) > 0);
        let mut wanted = query.items.iter().filter(|item| !item.is_excluded).peekable();
        query.filter.as_ref().is_none_or(|filter| self.passes(filter))
            && !query.items.iter().filter(|item| item.is_excluded).any(holds)
            && match tiered {
                Some(tiered) => tiered.matches(self),
                None => {
                    wanted.peek().is_none() || if query.any { wanted.any(holds) } else { wanted.all(holds) }
                }
            }
    }

    /// The values that name its group.
    fn group(&self, field: &str) -> Vec<String> {
        self.field(field).values.iter().map(Scalar::show).collect()
    }
}

/// What a search must answer.
#[derive(Debug, PartialEq)]
pub struct Answer {
    pub found: u64,
    /// Each hit's document and integer score. A group's hits follow each other.
    pub hits: Vec<(Value, u64)>,
    /// The number of matches in each group of the page.
    pub group_sizes: Vec<u64>,
    pub facets: Vec<FacetAnswer>,
}

#[derive(Debug, PartialEq)]
pub struct FacetAnswer {
    /// In lower case.
    pub counts: Vec<(String, u64)>,
    pub total_values: u64,
    /// The least, the greatest and the sum.
    pub stats: Option<[f64; 3]>,
}

#[derive(Default)]
pub struct Model {
    /// By the order in which they were first written.
    documents: BTreeMap<u64, Document>,
    places: HashMap<String, u64>,
    writes: u64,
}

impl Model {
    /// Applies one line of an import, and returns whether it succeeds.
    pub fn write(&mut self, action: &str, document: &Value) -> bool {
        let id = document["id"].as_str().unwrap();
        let mut document = document.clone();
        match (action, self.places.get(id)) {
            ("create", Some(_)) | ("update", None) => return false,
            ("update" | "emplace", Some(place)) => {
                let mut merged = self.documents[place].json.as_object().unwrap().clone();
                for (key, value) in document.as_object().unwrap() {
                    match value {
                        Value::Null => merged.shift_remove(key),
                        _ => merged.insert(key.clone(), value.clone()),
                    };
                }
                document = merged.into();
            }
            _ => {}
        }
        if document["body"].is_null() || document["stock"].is_null() {
            return false;
        }
        self.writes += 1;
        let place = *self.places.entry(id.to_owned()).or_insert(self.writes);
        self.documents.insert(place, Document::new(document));
        true
    }

    /// When the document with this id was first written.
    pub fn place(&self, id: &str) -> u64 {
        self.places[id]
    }

    pub fn delete(&mut self, id: &str) -> Option<Value> {
        self.documents.remove(&self.places.remove(id)?).map(|document| document.json)
    }

    pub fn delete_matching(&mut self, filter: &Filter) -> usize {
        let doomed: Vec<_> = self.documents.extract_if(.., |_, document| document.passes(filter)).collect();
        self.places.retain(|_, place| self.documents.contains_key(place));
        doomed.len()
    }

    pub fn export(&self) -> Vec<Value> {
        self.documents.values().map(|document| document.json.clone()).collect()
    }

    pub fn search(&self, query: &Query) -> Answer {
        let matching = |tiered: Option<&tiered::Ranking<'_>>| -> Vec<&Document> {
            self.documents.values().rev().filter(|document| document.matches(query, tiered)).collect()
        };
        let count = |tiered: &tiered::Ranking<'_>| match query.group {
            Some((field, _)) => matching(Some(tiered))
                .iter()
                .map(|document| document.group(field))
                .collect::<BTreeSet<_>>()
                .len(),
            None => matching(Some(tiered)).len(),
        };
        let has_words = query.items.iter().any(|item| !item.is_excluded);
        let tiered =
            query.tiers.as_ref().filter(|_| has_words).map(|tiers| tiered::Ranking::new(query, tiers, count));
        let clauses = if tiered.is_some() { Vec::new() } else { scoring::clauses(self, query) };
        let score = |document| {
            tiered
                .as_ref()
                .map_or_else(|| scoring::score(&clauses, document), |tiered| tiered.score(document))
        };
        let mut matches: Vec<_> =
            matching(tiered.as_ref()).into_iter().map(|document| (document, score(document))).collect();

        let mut keys = query.sort.clone();
        if keys.len() < 3 && keys.iter().all(|key| key.field != "_text_match") {
            keys.push(Sort { field: "_text_match", descending: true, missing_first: false });
        }
        matches.sort_by(|a, b| {
            keys.iter().fold(Ordering::Equal, |order, key| order.then_with(|| self.order(key, a, b)))
        });

        // Without `group_by`, each match is a group of its own.
        let (mut groups, mut places) = (Vec::<Vec<(&Document, u64)>>::new(), HashMap::new());
        for found in matches {
            let place = query.group.map_or(groups.len(), |(field, _)| {
                *places.entry(found.0.group(field)).or_insert(groups.len())
            });
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(found);
        }
        let page = groups.iter().skip(query.offset).take(query.limit);
        let hits =
            page.clone().flat_map(|group| group.iter().take(query.group.map_or(1, |(_, limit)| limit)));
        Answer {
            found: groups.len() as u64,
            hits: hits.map(|(document, score)| (document.json.clone(), *score)).collect(),
            group_sizes: page.filter(|_| query.group.is_some()).map(|group| group.len() as u64).collect(),
            facets: query.facets.iter().map(|field| facet(&groups, field, query.max_facet_values)).collect(),
        }
    }

    fn order(&self, key: &Sort, a: &(&Document, u64), b: &(&Document, u64)) -> Ordering {
        let rising = match key.field {
            "_text_match" => a.1.cmp(&b.1),
            "_seq_id" => self.place(&a.0.id).cmp(&self.place(&b.0.id)),
            field => match [a, b].map(|(document, _)| document.field(field).values.first()) {
                [Some(a), Some(b)] => a.compare(b),
                [a, b] if key.missing_first => return a.is_some().cmp(&b.is_some()),
                [a, b] => return a.is_none().cmp(&b.is_none()),
            },
        };
        if key.descending { rising.reverse() } else { rising }
    }
}

/// The values of a field among some documents, each once, in order.
fn distinct<'a>(documents: &[(&'a Document, u64)], field: &str) -> Vec<&'a Scalar> {
    let mut values: Vec<_> =
        documents.iter().flat_map(|(document, _)| &document.field(field).values).collect();
    values.sort_by(|a, b| a.compare(b));
    values.dedup();
    values
}

fn facet(groups: &[Vec<(&Document, u64)>], field: &str, listed: usize) -> FacetAnswer {
    let mut values: Vec<_> = groups.iter().flat_map(|group| distinct(group, field)).collect();
    values.sort_by(|a, b| a.compare(b));
    let mut counts: Vec<_> =
        values.chunk_by(|a, b| a == b).map(|run| (run[0].show(), run.len() as u64)).collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let number = |value: &Scalar| if let Scalar::Number(number) = value { Some(*number) } else { None };
    let each_document = groups.iter().flat_map(|group| group.chunks(1));
    let mut numbers: Vec<f64> =
        each_document.flat_map(|one| distinct(one, field)).filter_map(number).collect();
    numbers.sort_by(f64::total_cmp);
    FacetAnswer {
        total_values: counts.len() as u64,
        counts: counts.into_iter().take(listed).collect(),
        stats: numbers.first().zip(numbers.last()).map(|(&min, &max)| [min, max, numbers.iter().sum()]),
    }
}

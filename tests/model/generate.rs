//! Seeded documents and queries. A few words are in most documents, which forces ties and dense
//! blocks, and most words are in few.

use fastrand::Rng;
use serde_json::{Value, json};

use super::query::{Filter, Item, Query, Sort, Tiers};

const BRANDS: [&str; 8] = ["Acme", "ACME", "acme", "Bolt, Inc.", "C++", "C#", "Zed", "zed co"];

pub struct Generator {
    pub rng: Rng,
    /// Ids are drawn from below this.
    ids: usize,
}

impl Generator {
    pub fn new(seed: u64, ids: usize) -> Self {
        Self { rng: Rng::with_seed(seed), ids }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.rng.usize(..count) == 0
    }

    fn several<T>(&mut self, count: std::ops::Range<usize>, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.usize(count)).map(|_| make(self)).collect()
    }

    fn some_of<T: Copy>(&mut self, choices: &[T], count: std::ops::Range<usize>) -> Vec<T> {
        let mut shuffled = choices.to_vec();
        self.rng.shuffle(&mut shuffled);
        shuffled[..self.rng.usize(count)].to_vec()
    }

    pub fn id(&mut self) -> String {
        format!("d{}", self.rng.usize(..self.ids))
    }

    fn word(&mut self) -> String {
        format!("w{}", 3000f64.powf(self.rng.f64().powi(2)) as u32)
    }

    fn text(&mut self, most_words: usize) -> String {
        self.several(0..most_words + 1, Self::word).join(" ")
    }

    fn value(&mut self, field: &str) -> Value {
        match field {
            "title" => self.text(3).into(),
            "body" => {
                let most_words = if self.one_in(40) { 300 } else { 14 };
                self.text(most_words).into()
            }
            "notes" => self.text(4).into(),
            "brand" => self.pick(&BRANDS).into(),
            "tags" => format!("{}{}", self.pick(&["t", "T"]), self.rng.u32(..12)).into(),
            // Quarters, so that sums are exact in any order.
            "price" => (f64::from(self.rng.i32(-40..2000)) / 4.0).into(),
            "stock" => self.rng.i32(-3..12).into(),
            "sizes" => (self.rng.i64(-50_000..50_000) << 16).into(),
            _ => self.rng.bool().into(),
        }
    }

    /// A document with every required field.
    pub fn document(&mut self, id: String) -> Value {
        let mut document = json!({"id": id});
        for field in super::FIELDS {
            if matches!(field, "body" | "stock") || !self.one_in(4) {
                document[field] = match field {
                    "notes" | "tags" | "sizes" => self.several(0..4, |own| own.value(field)).into(),
                    _ => self.value(field),
                };
            }
        }
        document
    }

    /// Some fields of a document, a few of them null.
    pub fn patch(&mut self, id: String) -> Value {
        let mut patch = self.document(id);
        patch.as_object_mut().unwrap().retain(|key, value| {
            if key != "id" && self.one_in(12) {
                *value = Value::Null;
            }
            key == "id" || !self.one_in(3)
        });
        patch
    }

    pub fn filter(&mut self, depth: usize) -> Filter {
        let number = self.pick(&["price", "stock", "sizes"]);
        match self.rng.usize(if depth == 0 { 0..6 } else { 0..11 }) {
            0 => Filter::Ids(self.several(1..30, Self::id)),
            1 => Filter::Holds(self.pick(&["title", "body", "notes"]), self.several(1..3, Self::word)),
            2 | 3 => {
                let field = self.pick(&["brand", "tags", "stock", "price", "sale", "title"]);
                let values = self.several(1..4, |own| own.value(field));
                Filter::OneOf { field, values, is_negated: self.one_in(3) }
            }
            4 => Filter::Compare(number, self.pick(&["<", "<=", ">", ">="]), self.value(number)),
            5 => Filter::Between(number, self.value(number), self.value(number)),
            6 | 7 => Filter::And(self.several(2..4, |own| own.filter(depth - 1))),
            8 | 9 => Filter::Or(self.several(2..4, |own| own.filter(depth - 1))),
            _ => Filter::Not(Box::new(self.filter(depth - 1))),
        }
    }

    fn tiers(&mut self) -> Tiers {
        Tiers {
            prefix: !self.one_in(4),
            typos: self.pick(&[0, 1, 2, 2]),
            min_len_2typo: self.pick(&[5, 7]),
            typo_threshold: self.pick(&[0, 1, 1, 30]),
            drop_threshold: self.pick(&[0, 1, 1, 8]),
            text_match_type: self.pick(&["max_score", "max_score", "max_weight", "sum_score"]),
            exact_first: !self.one_in(5),
            early_first: self.one_in(5),
        }
    }

    pub fn query(&mut self) -> Query {
        let item = |own: &mut Self| {
            let length = if own.one_in(5) { 2..4 } else { 1..2 };
            Item { words: own.several(length, Self::word), is_excluded: own.one_in(10) }
        };
        let searched =
            if self.rng.bool() { vec!["body"] } else { self.some_of(&["title", "body", "notes"], 1..4) };
        let key_count = if self.one_in(3) { 1..4 } else { 0..1 };
        let keys = self.some_of(&["price", "stock", "brand", "sale", "_text_match", "_seq_id"], key_count);
        let facet_count = if self.one_in(3) { 1..3 } else { 0..1 };
        Query {
            tiers: self.rng.bool().then(|| self.tiers()),
            group: self
                .one_in(8)
                .then(|| (self.pick(&["brand", "stock", "tags", "price"]), self.pick(&[1, 3]))),
            items: self.several(0..5, item),
            fields: searched.into_iter().map(|field| (field, self.pick(&[1, 1, 1, 2, 7, 0]))).collect(),
            any: self.rng.bool(),
            filter: self.one_in(3).then(|| self.filter(2)),
            sort: keys
                .into_iter()
                .map(|field| Sort {
                    field,
                    descending: self.rng.bool(),
                    missing_first: !field.starts_with('_') && self.one_in(3),
                })
                .collect(),
            facets: self.some_of(&["brand", "tags", "price", "stock", "sizes", "sale"], facet_count),
            max_facet_values: self.pick(&[1, 3, 10, 1000]),
            offset: self.pick(&[0, 0, 0, 0, 7, 300]),
            limit: self.pick(&[0, 1, 3, 10, 10, 10, 100]),
        }
    }
}

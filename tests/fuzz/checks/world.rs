//! A collection with every type of field, indexed in two ways that must give the same answers.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use shrike::budget::{Budget, Resumable};
use shrike::index::{
    IndexOptions, LiveSegment, Packer, Segment, SegmentBuilder, SegmentId, SegmentMerger, Slice, concatenate,
};
use shrike::query::{Catalog, Condition, Plan};
use shrike::schema::{Document, DocumentError, DocumentReader, Schema, Stamp};
use shrike::search::{Hit, Partial, Scoring, SliceSearch, Statistics, StatisticsGatherer};
use shrike::simd::SimdLevel;

pub const DOCUMENTS: usize = 12;

pub static WORLD: LazyLock<World> = LazyLock::new(World::new);

pub struct World {
    pub schema: Arc<Schema>,
    /// Two fresh segments, searched by the widest kernels.
    pub fresh: Index,
    /// One with FSTs, pairs and packed documents, searched by scalar kernels that pause at every chance.
    pub merged: Index,
}

pub struct Index {
    pub slice: Slice,
    level: SimdLevel,
    step_nanos: usize,
}

fn definition() -> Value {
    let mut fields = json!([
        {"name": "t", "type": "string", "infix": true},
        {"name": "s", "type": "string", "facet": true, "sort": true},
        {"name": "en", "type": "string", "stem": true, "symbols_to_index": ["+"], "token_separators": ["/"]},
        {"name": "ru", "type": "string", "locale": "ru"},
        {"name": "zh", "type": "string", "locale": "zh"},
        {"name": "tags", "type": "string[]", "facet": true},
        {"name": "n", "type": "int32", "facet": true},
        {"name": "ns", "type": "int32[]", "facet": true},
        {"name": "l", "type": "int64"},
        {"name": "ls", "type": "int64[]"},
        {"name": "f", "type": "float", "facet": true},
        {"name": "fs", "type": "float[]"},
        {"name": "b", "type": "bool", "facet": true},
        {"name": "bs", "type": "bool[]"},
        {"name": "at", "type": "geopoint"},
        {"name": "ats", "type": "geopoint[]"},
        {"name": "zone", "type": "geopolygon"},
        {"name": "o", "type": "object", "facet": true},
        {"name": "os", "type": "object[]"},
        {"name": "up", "type": "string", "reference": "c.id", "async_reference": true},
        {"name": "hid", "type": "int32", "store": false},
        {"name": "raw", "type": "string", "index": false},
        {"name": "any", "type": "auto"},
        {"name": "str", "type": "string*"},
        {"name": "x_.*", "type": "auto"},
    ]);
    fields.as_array_mut().unwrap().iter_mut().for_each(|field| field["optional"] = true.into());
    json!({"name": "c", "enable_nested_fields": true, "fields": fields})
}

/// Each field takes its values in turn. Lists of unlike lengths give unlike documents.
fn document(number: usize) -> Value {
    let values = json!({
        "t": ["the quick red fox", "T-Shirt XR-200/B", "Große café", "京都の古い寺", "", "red fox ".repeat(20), null],
        "s": ["red", "Red", "C++", "é", ""],
        "en": ["running foxes", "c++ and/or red", null],
        "ru": ["Привет мир", null],
        "zh": ["北京天氣預報", null, null],
        "tags": [["red", "dark red"], [], ["fox", "fox"], null],
        "n": [0, 1, -1, 5, i32::MAX, i32::MIN, null],
        "ns": [[1, 2, 3], [], [5], null, [3, 1]],
        "l": [i64::MAX, i64::MIN, 0, null, 1],
        "ls": [[1, i64::MAX], null],
        "f": [0.0, -0.0, 19.99, 1e308, -1e308, 5e-324, null],
        "fs": [[0.5, 1.5], [], null],
        "b": [true, false, null],
        "bs": [[true, false], [false], null, []],
        "at": [[48.85, 2.35], [90, 0], [0, 180], [0, -180], null],
        "ats": [[[0, 0], [1, 1]], [], null],
        "zone": [[0, 0, 0, 10, 10, 10, 10, 0], [-5, 170, 5, 170, 0, -170], null],
        "o": [{"s": "red", "n": 1}, {"s": "fox", "n": 2}, {}, null],
        "os": [[{"s": "red", "n": 1}, {"s": "dark fox", "n": 5}], [{"s": "fox", "n": 1}], [], null, [{}]],
        "up": ["0", "1", null],
    });
    let pick = |(name, values): (&String, &Value)| {
        (name.clone(), values[number % values.as_array().unwrap().len()].clone())
    };
    let mut document = Value::from_iter(values.as_object().unwrap().iter().map(pick));
    document["id"] = number.to_string().into();
    document
}

/// Reads as the router does: again after each round of new fields, which are added to `schema`.
pub fn detecting<T>(
    schema: &mut Arc<Schema>,
    mut read: impl FnMut(&Schema) -> Result<T, DocumentError>,
) -> Option<T> {
    // More rounds than a document has levels.
    for _ in 0..80 {
        match read(schema) {
            Err(DocumentError::NewFields(found)) => *schema = schema.with_detected(&found).ok()?.into(),
            outcome => return outcome.ok(),
        }
    }
    panic!("new fields are found without end")
}

pub fn build(schema: &Schema, id: u64, documents: &[(Stamp, Document)]) -> LiveSegment {
    let mut builder = SegmentBuilder::new(schema, documents, IndexOptions::new(SimdLevel::best()));
    builder.run(Budget::STEP_NANOS);
    LiveSegment::new(SegmentId(id), Segment::open(concatenate(&builder.finish())).unwrap())
}

impl World {
    fn new() -> Self {
        let mut schema = Arc::new(Schema::new(serde_json::from_value(definition()).unwrap()).unwrap());
        let mut reader = DocumentReader::default();
        let read = |number| {
            let read =
                |schema: &Schema| reader.document(schema, document(number).to_string().into(), String::new);
            (Stamp(number as u64 + 1), detecting(&mut schema, read).unwrap())
        };
        let documents = Vec::from_iter((0..DOCUMENTS).map(read));
        let sources = [build(&schema, 1, &documents[..5]), build(&schema, 2, &documents[5..])];

        let scalar = "scalar".parse().unwrap();
        let options = IndexOptions { simd: scalar, min_fst_terms: 1, min_paired_words: 1 };
        let mut merger = SegmentMerger::new(&schema, &sources, options, Some(Packer::learn(&sources)));
        merger.run(Budget::STEP_NANOS);
        let whole = LiveSegment::new(SegmentId(3), Segment::open(concatenate(&merger.finish().0)).unwrap());

        let mut fresh =
            Index { slice: Slice::default(), level: SimdLevel::best(), step_nanos: Budget::STEP_NANOS };
        let mut merged = Index { slice: Slice::default(), level: scalar, step_nanos: 1 };
        sources.into_iter().for_each(|source| fresh.slice.insert(source));
        merged.slice.insert(whole);
        Self { schema, fresh, merged }
    }

    /// The results of the fresh index and the merged one, which must have the same hits in the same order.
    pub fn run(&self, plan: &Plan) -> [Partial; 2] {
        let [fresh, merged] = [&self.fresh, &self.merged].map(|index| index.run(plan));
        assert_eq!(fresh.found, merged.found);
        assert_eq!(self.fresh.ranking(&fresh.hits), self.merged.ranking(&merged.hits));
        [fresh, merged]
    }

    /// The documents that meet a condition. A join, which only the router can resolve, holds for all.
    pub fn matching(&self, mut condition: Condition) -> Vec<usize> {
        let mut joins = Vec::new();
        condition.find_joins(&mut joins);
        joins.into_iter().for_each(|join| *join = Condition::ALL);
        let [result, _] = self.run(&Plan { limit: DOCUMENTS, ..Plan::counting(condition) });
        assert_eq!(result.found, result.hits.len() as u64);
        self.fresh.ranking(&result.hits).into_iter().map(|(number, _)| number).collect()
    }
}

/// The collection refers to itself.
impl Catalog for World {
    fn schema(&self, name: &str) -> Option<Arc<Schema>> {
        (name == "c").then(|| self.schema.clone())
    }
}

impl Index {
    fn run(&self, plan: &Plan) -> Partial {
        let mut gatherer = StatisticsGatherer::new(&self.slice, plan);
        gatherer.run(self.step_nanos);
        let scoring = Scoring::new(plan, &Statistics::pinned_by(plan).unwrap_or_else(|| gatherer.finish()));
        let mut search = SliceSearch::new(&self.slice, plan, &scoring, self.level);
        search.run(self.step_nanos);
        search.finish()
    }

    /// Each hit's number and score.
    pub fn ranking(&self, hits: &[Hit]) -> Vec<(usize, u64)> {
        let stamp = |hit: &Hit| self.slice.segments()[hit.segment as usize].segment.stored().stamp(hit.doc);
        hits.iter().map(|hit| (stamp(hit).0 as usize - 1, hit.score)).collect()
    }

    pub fn json(&self, hit: &Hit) -> Vec<u8> {
        self.slice.segments()[hit.segment as usize].segment.stored().json(hit.doc).into_owned()
    }
}

//! `explain=true`: the plan, each stage's time, and why each hit scored as it did.

use std::ops::Bound;

use serde_json::{Value, json};

use crate::query::{Condition, SortKey, SortSource, Tiered, ValueRange, Words};
use crate::router::{FoundDocument, SearchResults, TierInfo};
use crate::schema::value::Value as FieldValue;
use crate::schema::{FieldId, Scalar, Schema};
use crate::simd::SimdLevel;
use crate::text::Pattern;

/// Longer lists of values are cut, and their lengths given.
const MAX_LISTED: usize = 20;

pub(super) fn search(results: &SearchResults) -> Value {
    let (plan, schema) = (&results.search.plan, Describer(&results.schema));
    // A join stands in the plan as the keys that it found, some of which may be others' documents'.
    let filter = if results.search.is_bound {
        "(not shown: the API key has a filter)".into()
    } else {
        schema.condition(&plan.filter)
    };
    let mut began = std::time::Duration::ZERO;
    let stages = results.stages.iter().map(|stage| {
        let shards = stage.shards.iter().map(|shard| json!({"found": shard.found, "segments": shard.segments, "micros": shard.elapsed.as_micros()}));
        let micros = (stage.ended - std::mem::replace(&mut began, stage.ended)).as_micros();
        json!({"stage": stage.name, "micros": micros, "shards": shards.collect::<Value>()})
    });
    json!({
        "plan": {
            "ranking": if plan.tiered.is_some() { "tiered" } else if plan.is_scored() { "bm25" } else { "none" },
            "text": plan.tiered.as_ref().filter(|tiered| tiered.selects).map_or_else(|| schema.condition(&plan.text), |tiered| schema.tiered(tiered)),
            "filter": filter,
            "sort": plan.sort.iter().filter(|key| !results.search.is_bound || !matches!(key.final_source(), SortSource::Rules(_))).map(|key| schema.sort_key(key)).collect::<Value>(),
            "counted_fields": plan.tallies.iter().map(|&field| schema.name(field)).collect::<Value>(),
        },
        "stages": stages.collect::<Value>(),
    })
}

pub(super) fn hit(results: &SearchResults, hit: FoundDocument<'_>, level: SimdLevel) -> Value {
    let (plan, schema) = (&results.search.plan, Describer(&results.schema));
    if let Some((tiered, score)) = plan.tiered.as_ref().zip(hit.text_match()) {
        let info = TierInfo::new(score, &tiered.options);
        return json!({
            "words_matched": info.tokens_matched,
            "best_field": info.best_field(),
            "best_field_weight": info.best_field_weight,
            "fields_matched": info.fields_matched,
        });
    }
    let clauses = plan.clauses.iter().map(|clause| (schema.words(&clause.words), clause.boost));
    let constants = plan.constants.iter().map(|(condition, boost)| (schema.condition(condition), *boost));
    let parts = clauses.chain(constants).zip(hit.clause_scores(level)).filter(|(_, score)| *score > 0.0);
    json!({"parts": parts.map(|((what, boost), score)| json!({"match": what, "boost": boost, "score": score as f32})).collect::<Value>()})
}

struct Describer<'a>(&'a Schema);

impl Describer<'_> {
    fn name(&self, field: FieldId) -> &str {
        &self.0.field(field).name
    }

    fn words(&self, Words { field, words, slop }: &Words) -> Value {
        let slop = if *slop > 0 { format!("~{slop}") } else { String::new() };
        json!({self.name(*field): format!("\"{}\"{slop}", words.join(" "))})
    }

    fn tiered(&self, tiered: &Tiered) -> Value {
        let word = |&word: &usize| {
            let fields = tiered.query.fields.iter().enumerate();
            Value::Object(
                fields
                    .map(|(at, (field, _))| {
                        (self.name(*field).to_owned(), patterns(tiered.query.words[word].patterns(at)))
                    })
                    .collect(),
            )
        };
        let readings = tiered.readings.iter().map(|reading| {
            json!({if reading.needs_all { "all" } else { "any" }: reading.words.iter().map(word).collect::<Value>(), "typos": reading.typos})
        });
        json!({"readings": readings.collect::<Value>()})
    }

    fn range(&self, field: FieldId, (low, high): &ValueRange) -> String {
        let scalar = self.0.field(field).kind.scalar;
        let show = |bound: &Bound<Box<[u8]>>| match bound {
            Bound::Included(value) | Bound::Excluded(value)
                if scalar == Scalar::String && !value.contains(&0) =>
            {
                format!("{}…", FieldValue::decode(scalar, &value[..value.len().saturating_sub(1)]))
            }
            Bound::Included(value) | Bound::Excluded(value) => FieldValue::decode(scalar, value).to_string(),
            Bound::Unbounded => "*".to_owned(),
        };
        let [opener, closer] = [(low, ["{", "["]), (high, ["}", "]"])]
            .map(|(bound, brackets)| brackets[usize::from(matches!(bound, Bound::Included(_)))]);
        format!("{opener}{} TO {}{closer}", show(low), show(high))
    }

    fn condition(&self, condition: &Condition) -> Value {
        let all = |parts: &[Condition]| parts.iter().map(|part| self.condition(part)).collect::<Value>();
        match condition {
            Condition::And(parts) => json!({"and": all(parts)}),
            Condition::Or(parts) => json!({"or": all(parts)}),
            Condition::Not(inner) => json!({"not": self.condition(inner)}),
            Condition::Words(words) => self.words(words),
            Condition::Terms(field, members) => json!({self.name(*field): patterns(members)}),
            Condition::Tiered(tiered) => self.tiered(tiered),
            Condition::Values(field, ranges) => {
                json!({self.name(*field): ranges.iter().take(MAX_LISTED).map(|range| self.range(*field, range)).collect::<Value>(), "count": ranges.len()})
            }
            Condition::LongString { field, text, is_prefix, .. } => {
                json!({&field.name: text, "read_from_document": true, "prefix": is_prefix})
            }
            Condition::Empty(field) => json!({"empty": self.name(*field)}),
            Condition::Within(field, area) => json!({self.name(*field): {"within": area}}),
            Condition::Covers(field, point) => json!({self.name(*field): {"covers": point}}),
            Condition::Ids(ids) => json!({"id": ids[..ids.len().min(MAX_LISTED)], "count": ids.len()}),
            Condition::SameElement(same) => json!({"same_element": self.condition(&same.condition)}),
            Condition::Join(join) => json!({"join": join.link.collection}),
        }
    }

    fn sort_key(&self, key: &SortKey) -> Value {
        let source = match &key.source {
            SortSource::Score => "_text_match".into(),
            SortSource::Field(field, _) => self.name(*field).into(),
            SortSource::Stamp => "_seq_id".into(),
            SortSource::Distance(distance) => {
                json!({self.name(distance.field): {"distance_from": distance.from}})
            }
            SortSource::Rules(rules) => rules
                .iter()
                .map(|(condition, score)| json!({"if": self.condition(condition), "score": score}))
                .collect(),
            SortSource::Formula(_) => "formula".into(),
            SortSource::Random(seed) => format!("_rand({seed})").into(),
            SortSource::GroupSize => "_group_found".into(),
            SortSource::Joined(joined) => {
                json!({"join": joined.link.collection, "key": Describer(&joined.link.schema).sort_key(&joined.key)})
            }
        };
        json!({"by": source, "order": if key.descending { "desc" } else { "asc" }})
    }
}

fn patterns(patterns: &[Pattern]) -> Value {
    patterns.iter().take(MAX_LISTED).map(Pattern::to_string).collect()
}

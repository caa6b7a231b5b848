//! Parses `sort_by` and adds the keys that it implies.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::condition::Condition;
use super::error::QueryError;
use super::filter::{geo, joined_by_filter, parse_filters};
use super::formula::{Formula, greater};
use super::join::{Link, MAX_JOIN_DEPTH};
use super::lists::{bracketed, call, directed, finite, list, option};
use super::names::Names;
use crate::schema::geo::Point;
use crate::schema::{Field, FieldId, Projection, Scalar, Schema};
use crate::text::Tokenizer;

const MAX_RULES: usize = 100;
const KEY_USAGE: &str = "write each key as `field:asc` or `field:desc`";
const JOIN_USAGE: &str = "write the keys of a join inside its brackets, as `$collection(field:asc)`";

/// How far a field's nearest point is from a place, in whole metres.
#[derive(Clone, Debug)]
pub struct Distance {
    /// A geopoint, or an array of them.
    pub field: FieldId,
    /// The place.
    pub from: Point,
    /// Distances under this tie.
    pub exclude_meters: u64,
    /// Distances are rounded up to a multiple of this, which is at least 1.
    pub precision_meters: u64,
    has_place: bool,
}

impl Distance {
    /// What a hit shows for its true distance. In Typesense that is 0 among the excluded, unless there are bands.
    pub fn shown(&self, meters: u64) -> Option<u64> {
        let is_zero = meters < self.exclude_meters && self.precision_meters == 1;
        self.has_place.then_some(if is_zero { 0 } else { meters })
    }
}

/// The best that any related document does on a sort key.
#[derive(Clone, Debug)]
pub struct JoinedOrder {
    /// Which are related.
    pub link: Link,
    /// What orders them. It has the direction of the key that holds this.
    pub key: SortKey,
    /// The router fills it in.
    pub ranks: Arc<JoinedRanks>,
}

/// How the keys of a join rank.
#[derive(Debug, Default)]
pub struct JoinedRanks {
    /// The rank of each key that leads to a value: from 1, and greater for a better one.
    pub by_key: HashMap<Box<str>, u64>,
    /// Each rank's value, as it stands in a hit's order. Unlike a rank, it means the same in any search.
    pub values: Vec<SmallVec<[u8; 16]>>,
}

/// What a sort key reads.
#[derive(Clone, Debug)]
pub enum SortSource {
    /// The text score.
    Score,
    /// A field with one value.
    Field(FieldId, Scalar),
    /// When the document was first written.
    Stamp,
    /// A distance.
    Distance(Box<Distance>),
    /// The number beside the first condition that the document meets, or 0.
    Rules(Vec<(Condition, i32)>),
    /// A number worked out from others.
    Formula(Box<Formula>),
    /// A shuffle, by this seed.
    Random(u64),
    /// The number of matches in the document's group.
    GroupSize,
    /// A value in another collection.
    Joined(Box<JoinedOrder>),
}

/// One key of the order.
#[derive(Clone, Debug)]
pub struct SortKey {
    /// What is compared.
    pub source: SortSource,
    /// Whether greater comes first.
    pub descending: bool,
    /// Whether documents without a value come first. Otherwise they are last, in both directions.
    pub missing_first: bool,
}

impl SortKey {
    /// The most keys in an order, the implied ones included.
    pub const MAX: usize = 3;

    fn descending(source: SortSource) -> Self {
        Self { source, descending: true, missing_first: false }
    }

    /// What it reads in the end, through any joins.
    pub fn final_source(&self) -> &SortSource {
        match &self.source {
            SortSource::Joined(joined) => joined.key.final_source(),
            source => source,
        }
    }

    pub(super) fn reads_hidden(&self, schema: &Schema, shown: &Projection) -> bool {
        let is_hidden = |field: FieldId| !shown.shows_all() && shown.hides(&schema.field(field).name);
        match &self.source {
            SortSource::Field(field, _) => is_hidden(*field),
            SortSource::Distance(distance) => is_hidden(distance.field),
            SortSource::Formula(formula) => formula.reads_field(&is_hidden),
            SortSource::Joined(joined) => joined.key.reads_hidden(&joined.link.schema, &joined.link.shown),
            _ => false,
        }
    }

    /// Whether it is the text score itself.
    pub fn is_score(&self) -> bool {
        matches!(self.source, SortSource::Score)
    }

    /// Whether it is a formula with the text score in it.
    pub fn computes_with_score(&self) -> bool {
        matches!(&self.source, SortSource::Formula(formula) if formula.reads_score())
    }
}

/// Cuts the best hits into blocks whose scores tie, so that the next key can reorder them.
#[derive(Clone, Copy, Debug)]
pub enum Buckets {
    /// This many blocks.
    Count(usize),
    /// Blocks of this many hits.
    Size(usize),
}

impl Buckets {
    /// The hits that are cut into blocks.
    pub const HITS: usize = 250;

    /// The size of a block, among so many hits.
    pub fn size(self, hits: usize) -> usize {
        match self {
            Self::Count(count) if count <= hits => hits.div_ceil(count),
            Self::Size(size) if size <= hits => size,
            _ => 1,
        }
    }
}

type Keys = SmallVec<[SortKey; SortKey::MAX]>;

/// The order of a search. Without text all scores are equal, so the score is no key.
pub(super) fn parse_sort(
    text: &str,
    names: Names<'_>,
    is_scored: bool,
    tokenizer: &mut Tokenizer,
) -> Result<(Keys, Option<Buckets>), QueryError> {
    let mut parser = SortParser { names, tokenizer, keys: Keys::new(), buckets: None, join_depth: 0 };
    parser.add_all(text)?;
    let SortParser { mut keys, buckets, .. } = parser;
    let is_default = keys.is_empty();
    if keys.len() < SortKey::MAX && !keys.iter().any(SortKey::is_score) {
        keys.push(SortKey::descending(SortSource::Score));
    }
    if let Some(field) = names.schema.default_sorting_field().filter(|_| is_default) {
        keys.push(SortKey::descending(SortSource::Field(field.id, field.kind.scalar)));
    }
    keys.retain(|key| is_scored || !key.is_score());
    Ok((keys, buckets.filter(|_| is_scored)))
}

/// Requires an order to be well formed, as far as that can be told without a schema. Returns the
/// collections that it joins.
pub(super) fn joined_by_sort(text: &str) -> Result<Vec<&str>, QueryError> {
    let (mut pending, mut joined, mut count) = (vec![(text, 0)], Vec::new(), 0);
    while let Some((keys, depth)) = pending.pop() {
        QueryError::check_limit(depth, MAX_JOIN_DEPTH, "The nesting of joins in `sort_by`")?;
        for key in keys_of(keys)? {
            let bad = |problem| QueryError::item("sort_by", key, problem);
            if let Some((collection, inner)) = key.strip_prefix('$').and_then(call) {
                list(inner).next().ok_or_else(|| bad(JOIN_USAGE))?;
                joined.push(collection);
                pending.push((inner, depth + 1));
                continue;
            }
            let (target, _) =
                directed(key).filter(|(target, _)| !target.is_empty()).ok_or_else(|| bad(KEY_USAGE))?;
            if let Some(("_eval", rules)) = call(target) {
                for (filter, _) in scored_filters(rules)? {
                    joined.extend(joined_by_filter(filter)?);
                }
            } else if !is_balanced(target) {
                return Err(bad("its brackets do not pair up"));
            }
            count += 1;
            QueryError::check_limit(count, SortKey::MAX, "The number of keys in `sort_by`")?;
        }
    }
    Ok(joined)
}

fn is_balanced(text: &str) -> bool {
    let mut unquoted = text.split('`').step_by(2).flat_map(str::chars);
    let open = unquoted.try_fold(0usize, |open, character| match character {
        '(' => Some(open + 1),
        ')' => open.checked_sub(1),
        _ => Some(open),
    });
    open == Some(0)
}

fn keys_of(text: &str) -> Result<impl Iterator<Item = &str>, QueryError> {
    if text.trim_end().ends_with(',') {
        return Err(QueryError::item("sort_by", text, "a key must follow each comma"));
    }
    Ok(list(text))
}

/// The arguments of `_eval`: `filter`, or `[(filter):score, …]`.
fn scored_filters(text: &str) -> Result<Vec<(&str, i32)>, QueryError> {
    let filters = match bracketed(text) {
        Some(rules) => {
            QueryError::check_limit(list(rules).count(), MAX_RULES, "The number of filters in `_eval`")?;
            let halves = list(rules).map(|item| item.rsplit_once(':').unwrap_or_default());
            halves.map(|(filter, score)| Some((filter, score.trim().parse().ok()?))).collect()
        }
        None => Some(vec![(text, 1)]),
    };
    filters.filter(|filters| filters.iter().all(|(filter, _)| !filter.trim().is_empty())).ok_or_else(|| {
        QueryError::item("sort_by", text, "write `_eval(filter)` or `_eval([(filter):3, (filter):1])`")
    })
}

struct SortParser<'a, 't> {
    names: Names<'a>,
    tokenizer: &'t mut Tokenizer,
    keys: Keys,
    buckets: Option<Buckets>,
    join_depth: usize,
}

fn sortable<'a>(names: Names<'a>, name: &str) -> Result<Option<&'a Field>, QueryError> {
    match names.field("sort_by", name)? {
        Some(field) if !field.sort => {
            Err(QueryError::field("sort_by", name, "is not sortable; declare it with `sort: true`"))
        }
        field => Ok(field),
    }
}

impl SortParser<'_, '_> {
    fn add_all(&mut self, keys: &str) -> Result<(), QueryError> {
        keys_of(keys)?.enumerate().try_for_each(|(before, key)| {
            self.add(key)?;
            // A key that is skipped as unknown counts too.
            QueryError::check_limit(
                self.keys.len().max(before + 1),
                SortKey::MAX,
                "The number of keys in `sort_by`",
            )
        })
    }

    fn add(&mut self, text: &str) -> Result<(), QueryError> {
        let bad = |problem| QueryError::item("sort_by", text, problem);
        if let Some((collection, keys)) = text.strip_prefix('$').and_then(call) {
            return self.add_joined(text, collection, keys);
        }
        let (target, descending) = directed(text).ok_or_else(|| bad(KEY_USAGE))?;
        let is_field = |name| self.names.schema.field_named(name).is_some();
        let (name, arguments) = call(target).filter(|_| !is_field(target)).unwrap_or((target, ""));
        let mut missing_first = false;
        let source = match name {
            "_text_match" if arguments.is_empty() || option(arguments).is_some() => {
                self.buckets = buckets(arguments).map_err(bad)?;
                SortSource::Score
            }
            "_seq_id" => SortSource::Stamp,
            "_group_found" => SortSource::GroupSize,
            "_rand" if arguments.is_empty() => SortSource::Random(std::hash::RandomState::new().hash_one(())),
            "_rand" => SortSource::Random(
                arguments.parse().map_err(|_| bad("the seed is a whole number, 0 or more"))?,
            ),
            "_eval" => SortSource::Rules(self.rules(arguments)?),
            "_vector_distance" | "_vector_query" => {
                return Err(QueryError::Unsupported(format!("`{name}` in `sort_by`")));
            }
            _ if name.starts_with('$') && name != target && !is_field(name) => return Err(bad(JOIN_USAGE)),
            _ if is_field(name)
                || (name == target && !name.contains(['+', '-', '*', '/', '(', '`']))
                || (option(arguments).is_some() && !target.contains(['`', '$'])) =>
            {
                let Some(field) = sortable(self.names, name)? else { return Ok(()) };
                let mut options: Vec<_> = list(arguments).collect();
                match options.extract_if(.., |item| item.starts_with("missing_values")).last().map(option) {
                    None => {}
                    Some(Some((_, place)))
                        if ["first", "last"].iter().any(|known| place.eq_ignore_ascii_case(known)) =>
                    {
                        missing_first = place.eq_ignore_ascii_case("first");
                    }
                    Some(_) => return Err(bad("`missing_values` is `first` or `last`")),
                }
                field_source(field, &options).map_err(bad)?
            }
            _ => SortSource::Formula(Formula::parse(target, self.names)?.into()),
        };
        self.keys.push(SortKey { source, descending, missing_first });
        Ok(())
    }

    /// `text` is all of `$collection(keys)`.
    fn add_joined(&mut self, text: &str, collection: &str, keys: &str) -> Result<(), QueryError> {
        let (bad, join_depth) = (|problem| QueryError::item("sort_by", text, problem), self.join_depth + 1);
        QueryError::check_limit(join_depth, MAX_JOIN_DEPTH, "The nesting of joins in `sort_by`")?;
        list(keys).next().ok_or_else(|| bad(JOIN_USAGE))?;
        let link = Link::to(collection, "sort_by", self.names)?;
        let (names, tokenizer) = (link.names(self.names), &mut *self.tokenizer);
        let mut inner = SortParser { names, tokenizer, keys: Keys::new(), buckets: None, join_depth };
        inner.add_all(keys)?;
        for key in inner.keys {
            if key.is_score() || key.computes_with_score() || matches!(key.source, SortSource::GroupSize) {
                return Err(bad("related documents have no `_text_match` or `_group_found`"));
            }
            let (descending, missing_first) = (key.descending, key.missing_first);
            let joined = JoinedOrder { link: link.clone(), key, ranks: Arc::default() };
            self.keys.push(SortKey { source: SortSource::Joined(joined.into()), descending, missing_first });
        }
        Ok(())
    }

    fn rules(&mut self, text: &str) -> Result<Vec<(Condition, i32)>, QueryError> {
        let rule = |(filter, score)| {
            Ok((parse_filters(&[filter], self.names, self.tokenizer)?.unwrap_or(Condition::ALL), score))
        };
        scored_filters(text)?.into_iter().map(rule).collect()
    }
}

fn buckets(arguments: &str) -> Result<Option<Buckets>, &'static str> {
    Ok(match option(arguments).map(|(name, value)| (name, value.parse())) {
        None | Some(("buckets" | "bucket_size", Ok(0))) => None,
        Some(("buckets", Ok(count))) => Some(Buckets::Count(count)),
        Some(("bucket_size", Ok(size))) => Some(Buckets::Size(size)),
        Some(_) => return Err("the option is `buckets` or `bucket_size`, with a whole number"),
    })
}

fn field_source(field: &Field, arguments: &[&str]) -> Result<SortSource, &'static str> {
    match (field.kind.scalar, arguments) {
        (Scalar::Geopoint, [latitude, longitude, options @ ..]) => {
            let mut distance = Distance {
                field: field.id,
                from: geo::point(latitude, longitude)?,
                exclude_meters: 0,
                precision_meters: 1,
                has_place: true,
            };
            for item in options {
                match option(item) {
                    Some(("exclude_radius", radius)) => distance.exclude_meters = geo::meters(radius)? as u64,
                    Some(("precision", width)) => {
                        distance.precision_meters = (geo::meters(width)? as u64).max(1)
                    }
                    _ => return Err("the options of a distance are `exclude_radius` and `precision`"),
                }
            }
            distance.exclude_meters = distance.exclude_meters.min(u32::MAX.into());
            distance.precision_meters = distance.precision_meters.min(u32::MAX.into());
            Ok(SortSource::Distance(distance.into()))
        }
        (Scalar::Geopoint, []) => {
            // As in Typesense.
            let from = Point { latitude: 0.0, longitude: 0.0 };
            let distance =
                Distance { field: field.id, from, exclude_meters: 0, precision_meters: 1, has_place: false };
            Ok(SortSource::Distance(distance.into()))
        }
        (Scalar::Geopoint, _) => Err("a geopoint sorts by distance, as `field(latitude, longitude):asc`"),
        (scalar, []) => Ok(SortSource::Field(field.id, scalar)),
        (scalar, options) if scalar.is_number() => decay(Formula::Field(field.id, scalar), options)
            .map(|formula| SortSource::Formula(formula.into())),
        _ => Err("the only option of this field is `missing_values`"),
    }
}

/// Closeness to an origin: 1 within `offset` of it, and `decay` at `scale` beyond that.
fn decay(value: Formula, options: &[&str]) -> Result<Formula, &'static str> {
    const USAGE: &str = "a decay needs `origin`, `func` (gauss, exp, linear or diff), and unless diff a `scale` above 0; `decay` is between 0 and 1";
    let (mut origin, mut function, mut scale, mut offset, mut decay) = (None, "", None, 0.0, 0.5);
    for item in options {
        match option(item).ok_or(USAGE)? {
            ("func", name) => function = name,
            ("origin", number) => origin = finite(number),
            ("scale", number) => scale = finite(number).filter(|&scale| scale > 0.0),
            ("offset", number) => offset = finite(number).ok_or(USAGE)?,
            ("decay", number) => {
                decay = finite(number).filter(|&decay| decay > 0.0 && decay < 1.0).ok_or(USAGE)?
            }
            _ => return Err(USAGE),
        }
    }
    let beyond = value
        .with(|value, origin| (value - origin).abs(), Formula::Number(origin.ok_or(USAGE)?))
        .with(|distance, offset| greater(distance - offset, 0.0), Formula::Number(offset));
    // Only the order counts. Both curves fall without end, and would underflow to ties if worked out.
    Ok(match (function, scale) {
        ("diff", _) | ("gauss" | "exp", Some(_)) => beyond.then(|distance| -distance),
        ("linear", Some(scale)) => beyond.with(
            |distance, reach| greater(1.0 - distance / reach, 0.0),
            Formula::Number(scale / (1.0 - decay)),
        ),
        _ => return Err(USAGE),
    })
}

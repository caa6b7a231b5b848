//! Joins: how two collections' documents name each other, and which come back with a hit.

use std::ops::Bound::Included;
use std::sync::Arc;

use super::condition::{Condition, ValueRange};
use super::error::QueryError;
use super::filter::{encode_number, long_string};
use super::lists::{call, list, option};
use super::names::{Names, Reach};
use super::sort::parse_sort;
use crate::schema::value::{self, LONG_STRING};
use crate::schema::{Field, Projection, Scalar, Schema};
use crate::text::Tokenizer;

/// How deep joins may nest.
pub(super) const MAX_JOIN_DEPTH: usize = 4;
/// The most joins in one parameter, at all depths together.
pub(super) const MAX_JOINS: usize = 32;

/// The values by which a document names others, or is named.
#[derive(Clone, Debug)]
pub enum Key {
    /// Its id.
    Id,
    /// A field's.
    Field(Box<Field>),
}

impl Key {
    fn named(schema: &Schema, name: &str) -> Option<Self> {
        match name {
            "id" => Some(Self::Id),
            _ => schema
                .field_named(name)
                .filter(|field| field.index)
                .map(|field| Self::Field(field.clone().into())),
        }
    }

    /// Where `field`'s column holds `key`, unless it is no value of that type. A column that keeps no
    /// long strings has one place for them all.
    pub fn range_in(field: &Field, key: &str) -> Option<ValueRange> {
        let encoded: Box<[u8]> = match field.kind.scalar {
            Scalar::String => {
                let mut encoded = Vec::new();
                value::append_string(key, field.keeps_long_values(), &mut encoded);
                encoded.into()
            }
            scalar => encode_number(scalar, key).ok()?,
        };
        Some((Included(encoded.clone()), Included(encoded)))
    }

    /// The documents that have one of `keys`, letter case included.
    pub fn one_of(&self, keys: impl IntoIterator<Item = Box<str>>) -> Condition {
        let Self::Field(field) = self else { return Condition::Ids(keys.into_iter().collect()) };
        let (mut ranges, mut long) = (Vec::new(), Vec::new());
        for key in keys {
            match Self::range_in(field, &key) {
                Some((Included(encoded), _)) if *encoded == *LONG_STRING => {
                    long.push(long_string(field, &key, false, true))
                }
                range => ranges.extend(range),
            }
        }
        Condition::or([Condition::Values(field.id, ranges)].into_iter().chain(long))
    }
}

/// A document is related to those of another collection with which it shares a key.
#[derive(Clone, Debug)]
pub struct Link {
    /// The other collection's name.
    pub collection: String,
    /// Its schema, by which `other` was found.
    pub schema: Arc<Schema>,
    /// The key on this side.
    pub own: Key,
    /// The key on that side.
    pub other: Key,
    /// What the caller's key asks of the documents on that side.
    pub visible: Condition,
    /// What it shows of them.
    pub shown: Projection,
    reach: Reach,
}

impl Link {
    /// By a reference in either direction. This side's is tried first, and of several the first declared.
    pub(super) fn to(
        collection: &str,
        parameter: &'static str,
        names: Names<'_>,
    ) -> Result<Self, QueryError> {
        let failed = |problem| QueryError::Join { collection: collection.to_owned(), problem };
        if !names.scope.covers(collection) {
            return Err(QueryError::Uncovered(collection.to_owned()));
        }
        let schema = names.catalog.schema(collection).ok_or_else(|| failed("there is no such collection"))?;
        let there = Names { schema: &schema, reach: Reach::Own, ..names };
        let keys = |from: Names<'_>, to: Names<'_>| {
            let (field, reference) = from.schema.fields().iter().find_map(|field| {
                Some((
                    field,
                    field.reference.as_ref().filter(|reference| to.is_called(&reference.collection))?,
                ))
            })?;
            let named = Key::named(to.schema, &reference.field)?;
            // The documents that a reference leads to give its value away.
            Some(if from.rules_out(&field.name) {
                Err(QueryError::Hidden { parameter, field: field.name.to_string() })
            } else {
                Ok((Key::Field(field.clone().into()), named))
            })
        };
        let forward = keys(names, there).transpose()?;
        let is_forward = forward.is_some();
        let (own, other) = match forward {
            Some(keys) => keys,
            None => keys(there, names).transpose()?.map(|(other, own)| (own, other)).ok_or_else(|| {
                failed("neither collection has a `reference` to an indexed field of the other")
            })?,
        };
        let (bound, shown) = (there.bound(&mut Tokenizer::default())?, there.shown());
        let reach = match (bound.is_whole, is_forward, names.reach) {
            (true, ..) | (_, false, Reach::Asked | Reach::Own) => Reach::Own,
            (_, true, _) => Reach::Shared,
            (_, false, Reach::Shared) => {
                return Err(failed("the API key's filter cannot tell its own documents there from others'"));
            }
        };
        Ok(Self {
            collection: collection.to_owned(),
            schema,
            own,
            other,
            visible: bound.condition,
            shown,
            reach,
        })
    }

    /// The documents on the other side that meet `condition`, and that the caller may see.
    pub fn among_visible(&self, condition: Condition) -> Condition {
        Condition::and([condition, self.visible.clone()])
    }

    /// The names on the other side.
    pub fn names<'a>(&'a self, own: Names<'a>) -> Names<'a> {
        Names { schema: &self.schema, reach: self.reach, ..own }
    }
}

/// Some related document meets a condition.
#[derive(Clone, Debug)]
pub struct Join {
    /// Which are related.
    pub link: Link,
    /// A test of the other collection's documents.
    pub condition: Condition,
}

impl Join {
    /// The joins by which a document may meet `condition`, as one for each collection.
    pub fn all_in(condition: &Condition) -> Vec<Self> {
        let mut joins = Vec::new();
        Self::gather(condition, &mut joins);
        joins
    }

    fn gather(condition: &Condition, joins: &mut Vec<Self>) {
        match condition {
            Condition::And(parts) | Condition::Or(parts) => {
                parts.iter().for_each(|part| Self::gather(part, joins))
            }
            Condition::Join(join) => {
                match joins.iter_mut().find(|known| known.link.collection == join.link.collection) {
                    Some(known) => {
                        known.condition = Condition::or([known.condition.clone(), join.condition.clone()])
                    }
                    None => joins.push((**join).clone()),
                }
            }
            _ => {}
        }
    }
}

/// How related documents are put into a hit's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    /// Under one key: an object if there is one, or else an array.
    Nest,
    /// Under one key, always as an array.
    NestArray,
    /// Their fields beside the hit's own.
    Merge,
}

/// Related documents that come back with each hit.
#[derive(Clone, Debug)]
pub struct Related {
    /// Which are related, and which of those are wanted.
    pub join: Join,
    /// What is shown of each.
    pub selected: Selected,
    /// The key that they go under, or with [`Nesting::Merge`] the start of each of their keys.
    pub alias: Option<String>,
    /// Where they go.
    pub nesting: Nesting,
    /// Their order.
    pub sort_by: String,
    /// The most that are shown.
    pub limit: Option<usize>,
    /// The key that their number goes under.
    pub count_as: Option<String>,
}

/// `include_fields` and `exclude_fields`, with their joins.
#[derive(Clone, Debug, Default)]
pub struct Selected {
    /// The document's own fields.
    pub projection: Projection,
    /// Those of other collections.
    pub related: Vec<Related>,
}

impl Selected {
    /// The documents of `joins` are shown whole unless either list names their collection.
    pub fn parse(include: &str, exclude: &str, joins: &[Join], names: Names<'_>) -> Result<Self, QueryError> {
        names.check_list("include_fields", include)?;
        names.check_list("exclude_fields", exclude)?;
        if joins.is_empty() && !include.contains('$') && !exclude.contains('$') {
            return Ok(Self {
                projection: Projection::new(include, exclude).within(names.shown()),
                related: Vec::new(),
            });
        }
        Self::parse_within(include, exclude, joins, names, 0, &mut 0)
    }

    fn parse_within(
        include: &str,
        exclude: &str,
        joins: &[Join],
        names: Names<'_>,
        depth: usize,
        joins_asked: &mut usize,
    ) -> Result<Self, QueryError> {
        QueryError::check_limit(depth, MAX_JOIN_DEPTH, "The nesting of joins in `include_fields`")?;
        let is_join = |item: &&str| item.starts_with('$') && item.contains('(');
        let own = |text| list(text).filter(|item| !is_join(item)).collect::<Vec<_>>().join(",");
        let excluded = |collection: &str| {
            let lists = list(exclude).filter(is_join).filter_map(call);
            lists.filter(|(name, _)| name[1..] == *collection).map(|(_, inner)| inner).collect::<Vec<_>>()
        };
        let mut asked: Vec<(&str, &str, Option<&str>)> = Vec::new();
        for item in list(include).filter(is_join) {
            let (head, alias) = item
                .rsplit_once(" as ")
                .filter(|_| !item.ends_with(')'))
                .map_or((item, None), |(head, alias)| (head, Some(alias.trim())));
            let (name, inner) = call(head).ok_or_else(|| {
                QueryError::item("include_fields", item, "write a join as `$collection(fields)`")
            })?;
            asked.push((&name[1..], inner, alias));
        }
        *joins_asked += asked.len();
        QueryError::check_limit(*joins_asked, MAX_JOINS, "The number of joins in `include_fields`")?;
        let implied = joins
            .iter()
            .map(|join| join.link.collection.as_str())
            .filter(|name| asked.iter().all(|(other, ..)| other != name));
        asked.extend(implied.map(|name| (name, "", None)).collect::<Vec<_>>());

        let mut related = Vec::new();
        for (collection, inner, alias) in
            asked.into_iter().filter(|(name, ..)| !excluded(name).contains(&"*"))
        {
            let join = match joins.iter().find(|join| join.link.collection == collection) {
                Some(join) => join.clone(),
                None => {
                    let is_signed = names.scope.includes_join(collection);
                    let link = Link::to(collection, "include_fields", Names { is_signed, ..names })?;
                    Join { link, condition: Condition::ALL }
                }
            };
            let (mut fields, inner_joins) = (Vec::new(), Join::all_in(&join.condition));
            let mut one = Related {
                join,
                selected: Self::default(),
                alias: alias.map(str::to_owned),
                nesting: Nesting::Nest,
                sort_by: String::new(),
                limit: None,
                count_as: None,
            };
            for item in list(inner) {
                let bad = |problem| QueryError::item("include_fields", item, problem);
                match option(item).filter(|_| !item.starts_with('$')) {
                    None => fields.push(item),
                    Some(("strategy", "nest")) => one.nesting = Nesting::Nest,
                    Some(("strategy", "nest_array")) => one.nesting = Nesting::NestArray,
                    Some(("strategy", "merge")) => one.nesting = Nesting::Merge,
                    Some(("strategy", _)) => return Err(bad("the strategy is nest, nest_array or merge")),
                    Some(("limit", limit)) => {
                        one.limit = Some(limit.parse().map_err(|_| bad("the limit is a whole number"))?)
                    }
                    Some(("related_docs_count", key)) => one.count_as = Some(key.to_owned()),
                    Some(("sort_by", key)) => one.sort_by = key.to_owned(),
                    Some(_) if !one.sort_by.is_empty() => one.sort_by += &format!(",{item}"),
                    Some(_) => {
                        return Err(bad("the options are strategy, sort_by, limit and related_docs_count"));
                    }
                }
            }
            if !names.scope.filter_by.is_empty() && one.sort_by.contains('$') {
                return Err(QueryError::item(
                    "include_fields",
                    &one.sort_by,
                    "with a scoped key, this order cannot join",
                ));
            }
            // The order is planned again for each hit, by then without the caller's scope.
            parse_sort(&one.sort_by, one.join.link.names(names), false, &mut Tokenizer::default())?;
            one.selected = Self::parse_within(
                &fields.join(","),
                &excluded(collection).join(","),
                &inner_joins,
                one.join.link.names(names),
                depth + 1,
                joins_asked,
            )?;
            related.push(one);
        }
        Ok(Self { projection: Projection::new(&own(include), &own(exclude)).within(names.shown()), related })
    }
}

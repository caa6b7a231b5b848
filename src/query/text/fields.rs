//! `query_by`, and the parameters that have a value for each of its fields.

use smallvec::SmallVec;

use crate::query::error::QueryError;
use crate::query::lists::list;
use crate::query::names::Names;
use crate::query::request::{Ranking, TextOptions};
use crate::schema::Field;
use crate::text::MAX_TYPOS;

/// The most that the tiered ranking has room for.
const MAX_TIER_WEIGHT: u32 = 15;

/// When a looser way to match is tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum When {
    Off,
    /// If nothing is found without it.
    Fallback,
    Always,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct SearchedField<'a> {
    pub field: &'a Field,
    pub weight: u32,
    pub is_prefix: bool,
    pub typos: u8,
    pub infix: When,
}

pub(super) type SearchedFields<'a> = SmallVec<[SearchedField<'a>; 2]>;
type Parsed<T> = Result<T, &'static str>;

pub(super) fn typos(text: &str) -> Parsed<u8> {
    text.parse::<u32>()
        .map(|typos| typos.min(MAX_TYPOS.into()) as u8)
        .or(Err("0, 1 or 2, or one of those for each field of `query_by`"))
}

pub(super) fn when(text: &str) -> Parsed<When> {
    match text {
        "off" | "false" => Ok(When::Off),
        "fallback" => Ok(When::Fallback),
        "always" | "true" => Ok(When::Always),
        _ => Err("`off`, `fallback` or `always`"),
    }
}

/// `count` values, from none, one for all, or one each.
pub(super) fn per_field<T: Copy>(
    text: &str,
    count: usize,
    default: T,
    parameter: &'static str,
    parse: fn(&str) -> Parsed<T>,
) -> Result<SmallVec<[T; 4]>, QueryError> {
    let values = list(text).map(parse).collect::<Parsed<SmallVec<[T; 4]>>>();
    let values = values.and_then(|values| match values.len() {
        0 | 1 => Ok(SmallVec::from_elem(values.first().copied().unwrap_or(default), count)),
        length if length == count => Ok(values),
        _ => Err("one value, or one for each field of `query_by`"),
    });
    values.map_err(|expected| QueryError::Parameter { parameter, expected })
}

fn weights(options: &TextOptions<'_>, count: usize) -> Result<SmallVec<[u32; 4]>, QueryError> {
    let given: SmallVec<[u32; 4]> =
        list(options.query_by_weights).filter_map(|text| text.parse().ok()).collect();
    let given = Some(given).filter(|given| given.is_empty() || given.len() == count).ok_or(
        QueryError::Parameter {
            parameter: "query_by_weights",
            expected: "a whole number, 0 or more, for each field of `query_by`",
        },
    )?;
    let by_rank = |heavier: usize| MAX_TIER_WEIGHT.saturating_sub(heavier as u32);
    Ok(match options.ranking() {
        Ranking::Bm25 if given.is_empty() => SmallVec::from_elem(1, count),
        Ranking::Tiered if given.is_empty() => (0..count).map(by_rank).collect(),
        Ranking::Tiered if given[0] > MAX_TIER_WEIGHT || !given.is_sorted_by(|a, b| a >= b) => {
            let mut distinct = given.clone();
            distinct.sort_unstable_by(|a, b| b.cmp(a));
            distinct.dedup();
            given.iter().map(|weight| by_rank(distinct.partition_point(|other| other > weight))).collect()
        }
        _ => given,
    })
}

pub(super) fn searched_fields<'a>(
    options: &TextOptions<'_>,
    names: Names<'a>,
) -> Result<SearchedFields<'a>, QueryError> {
    let query_by = if options.query_by.trim().is_empty() { "*" } else { options.query_by };
    names.check_list("query_by", query_by)?;
    let (count, forgives) =
        (list(query_by).count(), options.ranking() == Ranking::Tiered && !options.is_advanced);
    let weights = weights(options, count)?;
    let prefixes = per_field(options.prefix, count, forgives, "prefix", |text| Ok(text == "true"))?;
    let typos =
        per_field(options.num_typos, count, if forgives { MAX_TYPOS } else { 0 }, "num_typos", typos)?;
    let infixes = per_field(options.infix, count, When::Off, "infix", when)?;

    let mut searched = SearchedFields::new();
    for (at, name) in list(query_by).enumerate() {
        let not_text = || QueryError::item("query_by", name, "it is not an indexed string or string[] field");
        if name == "id" {
            return Err(not_text());
        }
        for field in names.fields("query_by", name, Field::is_text)? {
            if !field.is_text() {
                return Err(not_text());
            }
            if infixes[at] != When::Off && !field.infix {
                return Err(QueryError::item("infix", &field.name, "declare the field with `infix: true`"));
            }
            if searched.iter().all(|other| other.field.id != field.id) {
                searched.push(SearchedField {
                    field,
                    weight: weights[at],
                    is_prefix: prefixes[at],
                    typos: typos[at],
                    infix: infixes[at],
                });
            }
        }
    }
    Ok(searched)
}

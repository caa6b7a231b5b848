//! Parses `facet_by` and the parameters that go with it.

use std::sync::Arc;

use super::error::QueryError;
use super::join::{Link, MAX_JOINS};
use super::lists::{bracketed, call, directed, finite, list, option};
use super::names::Names;
use super::request::{SearchRequest, TextOptions};
use super::text::{TextQuery, read_for_field};
use crate::schema::{Field, FieldId, Scalar};
use crate::text::Tokenizer;

/// A `facet_query` forgives a typo in a shorter word than `q` does.
const MIN_CHARS_FOR_TYPO: usize = 3;
const MAX_FACETS: usize = 4096;
const MAX_RANGES: usize = 1000;
/// The options of all facets together. Those of a pattern count once for each of its fields.
const MAX_OPTION_BYTES: usize = 1 << 20;

/// Numbers from `low` up to but not including `high`.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the type's description names them")]
pub struct FacetRange {
    pub label: String,
    pub low: f64,
    pub high: f64,
}

/// The order of a facet's values.
#[derive(Clone, Debug)]
pub enum FacetOrder {
    /// Commonest first.
    Count,
    /// By value; descending if true.
    Value(bool),
    /// By the number under this key in the object that holds the value; descending if true.
    Sibling(String, bool),
}

/// One facet.
#[derive(Clone, Debug)]
pub struct FacetRequest {
    /// What the reply calls it.
    pub name: String,
    /// None for a field that no document has had yet.
    pub field: Option<(FieldId, Scalar)>,
    /// If the field is another collection's, which of its documents are counted.
    pub link: Option<Link>,
    /// If there are any, these are counted in place of values.
    pub ranges: Vec<FacetRange>,
    /// The order of the values.
    pub order: FacetOrder,
    /// Whether only the best hits are counted.
    pub is_top_k: bool,
    /// Whether each value comes with an object that holds it.
    pub returns_parent: bool,
    /// What a value must match to be listed.
    pub query: Option<Arc<TextQuery>>,
}

/// What `facet_by` has used of its limits.
#[derive(Default)]
struct Spent {
    joins: usize,
    /// Repeats included.
    facets: usize,
    option_bytes: usize,
}

pub(super) fn parse_facets(
    request: &SearchRequest<'_>,
    names: Names<'_>,
    tokenizer: &mut Tokenizer,
) -> Result<Vec<FacetRequest>, QueryError> {
    names.check_list("facet_by", request.facet_by)?;
    names.check_list("facet_return_parent", request.facet_return_parent)?;
    let (mut facets, mut spent) = (Vec::new(), Spent::default());
    for item in list(request.facet_by) {
        match item.strip_prefix('$').and_then(call) {
            Some((collection, items)) => {
                spent.joins += 1;
                QueryError::check_limit(spent.joins, MAX_JOINS, "The number of joins in `facet_by`")?;
                let link = Link::to(collection, "facet_by", names)?;
                let names = link.names(names);
                names.check_list("facet_by", items)?;
                list(items)
                    .try_for_each(|item| add_facets(item, names, Some(&link), &mut facets, &mut spent))?;
            }
            None => add_facets(item, names, None, &mut facets, &mut spent)?,
        }
    }
    let parents: Vec<_> = list(request.facet_return_parent).collect();
    for facet in &mut facets {
        let covers = |&pattern: &&str| {
            pattern.strip_suffix('*').map_or(pattern == facet.name, |start| facet.name.starts_with(start))
        };
        facet.returns_parent = facet.ranges.is_empty() && parents.iter().any(covers);
    }
    if !request.facet_query.trim().is_empty() {
        let bad = |problem| QueryError::item("facet_query", request.facet_query, problem);
        let (name, text) = option(request.facet_query).ok_or_else(|| bad("write it as `field:text`"))?;
        let facet = facets
            .iter_mut()
            .find(|facet| facet.name == name)
            .ok_or_else(|| bad("its field must be in `facet_by`"))?;
        let schema = facet.link.as_ref().map_or(names.schema, |link| &link.schema);
        if let Some((field, _)) = facet.field {
            let options = TextOptions {
                num_typos: request.facet_query_num_typos,
                min_len_1typo: MIN_CHARS_FOR_TYPO,
                ..TextOptions::default()
            };
            facet.query = read_for_field(text, schema.field(field), &options, tokenizer)?.map(Arc::new);
        }
    }
    Ok(facets)
}

fn add_facets(
    item: &str,
    names: Names<'_>,
    link: Option<&Link>,
    facets: &mut Vec<FacetRequest>,
    spent: &mut Spent,
) -> Result<(), QueryError> {
    let (name, options) =
        call(item).filter(|_| names.schema.field_named(item).is_none()).unwrap_or((item, ""));
    let is_countable = |field: &Field| {
        field.facet && !matches!(field.kind.scalar, Scalar::Object | Scalar::Geopoint | Scalar::Geopolygon)
    };
    let mut fields: Vec<_> = names.fields("facet_by", name, is_countable)?.map(Some).collect();
    if fields.is_empty() && !name.ends_with('*') && names.schema.could_have(name) {
        fields.push(None);
    }
    spent.facets += fields.len();
    spent.option_bytes += fields.len() * options.len();
    QueryError::check_limit(spent.facets, MAX_FACETS, "The number of facets")?;
    QueryError::check_limit(
        spent.option_bytes,
        MAX_OPTION_BYTES,
        "The number of bytes in all facets' options",
    )?;
    for field in fields {
        if field.is_some_and(|field| !is_countable(field)) {
            return Err(QueryError::field("facet_by", name, "is not a facet; declare it with `facet: true`"));
        }
        let own_name = field.map_or(name, |field| &field.name);
        let mut facet = FacetRequest {
            name: link
                .map_or_else(|| own_name.to_owned(), |link| format!("${}({own_name})", link.collection)),
            field: field.map(|field| (field.id, field.kind.scalar)),
            link: link.cloned(),
            ranges: Vec::new(),
            order: FacetOrder::Count,
            is_top_k: false,
            returns_parent: false,
            query: None,
        };
        for text in list(options) {
            add_option(&mut facet, field, text)
                .map_err(|problem| QueryError::item("facet_by", item, problem))?;
        }
        if let FacetOrder::Sibling(key, _) = &facet.order {
            let parent = field.and_then(|field| field.name.rsplit_once('.'));
            let sibling = parent.map_or_else(|| key.clone(), |(parent, _)| format!("{parent}.{key}"));
            // It is read from what is shown of the parent, so the key's own order cannot use a hidden one.
            Names { is_signed: false, ..names }.check_shown("facet_by", &sibling)?;
        }
        if !options.is_empty()
            || facets.iter().all(|known| known.name != facet.name || !known.ranges.is_empty())
        {
            facets.push(facet);
        }
    }
    Ok(())
}

fn add_option(facet: &mut FacetRequest, field: Option<&Field>, text: &str) -> Result<(), &'static str> {
    const USAGE: &str = "the options are `label:[low, high]`, `sort_by:_alpha:asc` and `top_k:true`";
    if let Some((label, bounds)) =
        text.rsplit_once(':').and_then(|(label, bounds)| Some((label, bracketed(bounds)?)))
    {
        if field.is_some_and(|field| !field.kind.scalar.is_number() || field.kind.array) {
            return Err("only a field with one number has ranges");
        }
        let bound = |text: &str, open: f64| if text.trim().is_empty() { Some(open) } else { finite(text) };
        let range = bounds
            .split_once(',')
            .and_then(|(low, high)| bound(low, f64::NEG_INFINITY).zip(bound(high, f64::INFINITY)));
        let (low, high) = range
            .filter(|(low, high)| low <= high)
            .ok_or("a range is `[low, high]`, and either end may be blank")?;
        facet.ranges.push(FacetRange { label: label.trim().to_owned(), low, high });
        return if facet.ranges.len() > MAX_RANGES { Err("it has over 1,000 ranges") } else { Ok(()) };
    }
    match option(text).ok_or(USAGE)? {
        ("top_k", flag) => facet.is_top_k = flag.parse().or(Err(USAGE))?,
        ("sort_by", key) => {
            facet.order = match directed(key).ok_or(USAGE)? {
                ("_alpha", descending) => FacetOrder::Value(descending),
                (sibling, descending) => {
                    let parent = field
                        .map_or("", |field| field.name.rsplit_once('.').map_or("", |(parent, _)| parent));
                    let key = if parent.is_empty() {
                        Some(sibling)
                    } else {
                        sibling.strip_prefix(parent).and_then(|rest| rest.strip_prefix('.'))
                    };
                    FacetOrder::Sibling(
                        key.ok_or("a facet can be sorted only by a field of the same object")?.to_owned(),
                        descending,
                    )
                }
            };
        }
        _ => return Err(USAGE),
    }
    Ok(())
}

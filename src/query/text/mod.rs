//! `q`: its words, the variants that each stands for, and how a search that finds too little widens.

mod advanced;
mod bm25;
mod fields;
mod plain;
mod spans;
mod synonyms;
mod tiered;
mod widening;

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use self::fields::{SearchedField, searched_fields};
use self::plain::Reader;
pub(super) use self::spans::{SpanKind, Syntax};
use self::synonyms::Replacement;
pub use self::tiered::{Reading, TierOptions, Tiered};
pub use self::widening::Relaxation;
pub(super) use self::widening::Widening;
use super::condition::{Condition, Words};
use super::error::QueryError;
use super::names::Names;
use super::plan::Plan;
use super::request::{Ranking, TextOptions};
use crate::schema::{Field, FieldId};
use crate::text::{Pattern, Tokenizer};

const MAX_QUERY_BYTES: usize = 16 << 10;
/// Each searched field cuts all of `q`, even the parts that hold no word.
const MAX_FIELD_BYTES: usize = 1 << 20;

/// How one field may hold one word of the query.
#[derive(Clone, Debug, Default)]
pub struct Variants {
    /// The word as the field indexes it. None if the word does not apply to the field.
    pub term: Option<Box<str>>,
    /// All that counts as the word.
    pub patterns: SmallVec<[Pattern; 1]>,
}

/// One word of the query.
#[derive(Clone, Debug)]
pub struct QueryWord {
    /// Folded, and not stemmed.
    pub text: Box<str>,
    /// For each of the query's fields, or only the first few.
    pub fields: SmallVec<[Variants; 2]>,
    /// The words, this among them, that must stand side by side.
    pub phrase: Option<Range<usize>>,
    /// The words, this among them, that one typed word was split into.
    pub split: Option<Range<usize>>,
    /// The item that it was typed in. None for a word that widening made up.
    pub item: Option<usize>,
}

impl QueryWord {
    /// What counts as the word in the query's field at `field`.
    pub fn patterns(&self, field: usize) -> &[Pattern] {
        self.fields.get(field).map_or(&[], |variants| &variants.patterns)
    }

    /// The most typos that any variant has.
    pub fn most_typos(&self) -> u8 {
        self.fields.iter().flat_map(|variants| &variants.patterns).map(Pattern::most_typos).max().unwrap_or(0)
    }
}

/// What stands between two spaces, or between two quotes.
#[derive(Clone, Debug)]
pub struct Item {
    /// As it was typed.
    pub text: Box<str>,
    /// The ways to cut it, each a range of words. It is found if all the words of one are.
    pub cuts: SmallVec<[Range<usize>; 2]>,
    is_quoted: bool,
}

/// The words of `q`, leaving out the excluded ones.
#[derive(Clone, Debug, Default)]
pub struct TextQuery {
    /// Where they are looked for, each field with its weight.
    pub fields: SmallVec<[(FieldId, u32); 2]>,
    /// Every word of every cut, then those that widening may need.
    pub words: Vec<QueryWord>,
    /// In the order typed.
    pub items: Vec<Item>,
    replacements: Vec<Replacement>,
    /// Whether more synonyms were found than it has room for.
    lacks_synonyms: bool,
    /// Whether a match by a synonym scores under a direct one.
    pub demotes_synonyms: bool,
}

impl TextQuery {
    /// The loose words and the phrases among `words`, each as a range.
    fn units(&self, words: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        words.filter_map(|at| match &self.words[at].phrase {
            Some(phrase) => (phrase.start == at).then(|| phrase.clone()),
            None => Some(at..at + 1),
        })
    }

    /// A word or phrase as each field that it applies to indexes it, with that field's weight.
    fn indexed(&self, unit: Range<usize>) -> impl Iterator<Item = (Words, u32)> {
        self.fields.iter().enumerate().filter_map(move |(at, &(field, weight))| {
            let words = self.words[unit.clone()]
                .iter()
                .map(|word| word.fields.get(at)?.term.clone())
                .collect::<Option<_>>()?;
            Some((Words { field, words, slop: 0 }, weight))
        })
    }

    /// Some field holds the word or phrase as it is.
    fn held(&self, unit: Range<usize>) -> Condition {
        Condition::or(self.indexed(unit).map(|(words, _)| Condition::Words(words)))
    }
}

/// Adds to `plan` what `q` asks for.
pub(super) fn plan_text(
    q: &str,
    options: &TextOptions<'_>,
    names: Names<'_>,
    tokenizer: &mut Tokenizer,
    plan: &mut Plan,
) -> Result<(Option<Arc<TextQuery>>, Option<Widening>), QueryError> {
    if matches!(q.trim(), "" | "*") {
        return Ok((None, None));
    }
    QueryError::check_limit(q.len(), MAX_QUERY_BYTES, "The number of bytes in `q`")?;
    let fields = searched_fields(options, names)?;
    let what = "The number of bytes in `q` times the number of fields in `query_by`";
    QueryError::check_limit(q.len() * fields.len(), MAX_FIELD_BYTES, what)?;
    let mut reader = Reader::new(fields, options, tokenizer);
    if options.is_advanced {
        return Ok((advanced::plan(q, reader, names, plan)?, None));
    }
    if reader.fields.is_empty() {
        if options.query_by.trim().is_empty() && !names.excuses("*") {
            return Err(QueryError::NoTextFields);
        }
        plan.text = Condition::NONE;
        return Ok((None, None));
    }
    let exclusions = reader.read(q)?;
    if !exclusions.is_all() {
        plan.filter = Condition::and([exclusions, std::mem::replace(&mut plan.filter, Condition::ALL)]);
    }
    if reader.query.items.is_empty() {
        plan.text = if reader.has_stopwords { Condition::NONE } else { Condition::ALL };
        return Ok((None, None));
    }
    let mut widening = Widening::new(&mut reader)?;
    let query = Arc::new(reader.query);
    if options.ranking() == Ranking::Tiered {
        plan.tiered = Some(Tiered::new(query.clone(), options)?);
    }
    widening.begin(&query, plan);
    Ok((Some(query), Some(widening)))
}

impl Widening {
    /// Loosens `plan` by one step, if there is one. `options` and `names` are those that made `query`.
    pub(super) fn step(
        &mut self,
        query: &mut Arc<TextQuery>,
        found: u64,
        (options, names, tokenizer): (&TextOptions<'_>, Names<'_>, &mut Tokenizer),
        plan: &mut Plan,
    ) -> Result<bool, QueryError> {
        let mut reader = Reader::new(searched_fields(options, names)?, options, tokenizer);
        reader.query = TextQuery::clone(query);
        let has_widened = self.widen(&mut reader, found, plan);
        *query = Arc::new(reader.query);
        plan.tiered.iter_mut().for_each(|tiered| tiered.query = query.clone());
        Ok(has_widened)
    }
}

/// The fields that `query_by` stands for.
pub(super) fn text_fields<'a>(query_by: &str, names: Names<'a>) -> Result<Vec<&'a Field>, QueryError> {
    let searched = searched_fields(&TextOptions { query_by, ..TextOptions::default() }, names)?;
    Ok(searched.iter().map(|searched| searched.field).collect())
}

/// The words of `text` for a search among one field's values, unless it has none.
pub(super) fn read_for_field(
    text: &str,
    field: &Field,
    options: &TextOptions<'_>,
    tokenizer: &mut Tokenizer,
) -> Result<Option<TextQuery>, QueryError> {
    QueryError::check_limit(text.len(), MAX_QUERY_BYTES, "The number of bytes in `facet_query`")?;
    let typos = fields::per_field(options.num_typos, 1, 2, "facet_query_num_typos", fields::typos)?[0];
    let searched = SearchedField { field, weight: 1, is_prefix: true, typos, infix: fields::When::Off };
    let mut reader = Reader::new([searched].into_iter().collect(), options, tokenizer);
    reader.read_loose(text)?;
    Ok((!reader.query.items.is_empty()).then_some(reader.query))
}

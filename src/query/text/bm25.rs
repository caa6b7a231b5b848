//! Turns a query's words into a condition and the clauses that score it by BM25.

use std::ops::Range;

use super::{Replacement, TextQuery};
use crate::query::condition::{Condition, Words};
use crate::query::plan::{Clause, Plan};
use crate::query::request::MatchMode;
use crate::text::Pattern;

/// What a completion or a near miss adds, for each unit of weight. It has no frequency of its own.
const VARIANT_BOOST: f64 = 0.5;
/// Neighbouring words of the query earn a second bonus when they are at most this far out of place.
const NEAR_SLOP: u32 = 7;

pub(super) fn combine(mode: MatchMode, parts: impl IntoIterator<Item = Condition>) -> Condition {
    if mode == MatchMode::All { Condition::and(parts) } else { Condition::or(parts) }
}

pub(super) fn add_clause(plan: &mut Plan, words: &Words, boost: f64) {
    match plan.clauses.iter_mut().find(|clause| clause.words == *words) {
        Some(repeated) => repeated.boost += boost,
        None => plan.clauses.push(Clause { words: words.clone(), boost }),
    }
}

/// The condition that some field holds a word or phrase, with at most `typos` typos. With a
/// `boost`, what meets it is scored.
pub(super) fn unit(
    query: &TextQuery,
    unit: Range<usize>,
    typos: u8,
    boost: Option<f64>,
    plan: &mut Plan,
) -> Condition {
    let exact = query.indexed(unit.clone()).map(|(words, weight)| {
        boost.inspect(|boost| add_clause(plan, &words, boost * f64::from(weight)));
        Condition::Words(words)
    });
    let exact = Condition::or(exact);
    let is_variant =
        |pattern: &&Pattern| !matches!(pattern, Pattern::Word(..)) && pattern.least_typos() <= typos;
    let word = &query.words[unit.start];
    if word.phrase.is_some()
        || !word.fields.iter().flat_map(|variants| &variants.patterns).any(|pattern| is_variant(&pattern))
    {
        return exact;
    }
    let variants = query.fields.iter().enumerate().map(|(at, &(field, weight))| {
        let patterns = word.patterns(at).iter().filter(is_variant).map(|pattern| pattern.within(typos));
        let condition = Condition::Terms(field, patterns.collect());
        plan.constants
            .extend(boost.map(|boost| (condition.clone(), boost * f64::from(weight) * VARIANT_BOOST)));
        condition
    });
    Condition::or([exact].into_iter().chain(variants))
}

/// Makes `plan` look for the query's items.
pub(super) fn lower(query: &TextQuery, mode: MatchMode, typos: u8, proximity_weight: f64, plan: &mut Plan) {
    let synonym_boost = if query.demotes_synonyms { VARIANT_BOOST } else { 1.0 };
    plan.clauses.clear();
    plan.constants.clear();
    let mut of_cut = |cut: &Range<usize>, mode, boost| {
        combine(mode, query.units(cut.clone()).map(|own| unit(query, own, typos, Some(boost), plan)))
    };
    let mut items: Vec<Vec<_>> =
        query.items.iter().map(|item| item.cuts.iter().map(|cut| of_cut(cut, mode, 1.0)).collect()).collect();
    for Replacement { items: replaced, words } in &query.replacements {
        // Its words together weigh as much as those that they stand for.
        let boost = synonym_boost * replaced.len() as f64 / words.len() as f64;
        let synonym = of_cut(words, MatchMode::All, boost);
        items[replaced.clone()].iter_mut().for_each(|ways| ways.push(synonym.clone()));
    }
    plan.text = combine(mode, items.into_iter().map(Condition::or));
    plan.clauses_cover_matches = plan.constants.is_empty();
    if proximity_weight > 0.0 {
        add_pairs(query, proximity_weight, plan);
    }
}

/// Scores each two neighbouring words as a phrase, and again as a loose one.
fn add_pairs(query: &TextQuery, share: f64, plan: &mut Plan) {
    let words: Vec<_> = query.items.iter().flat_map(|item| item.cuts[0].clone()).collect();
    for pair in words.windows(2) {
        for (first, weight) in query.indexed(pair[0]..pair[0] + 1) {
            let Some((second, _)) =
                query.indexed(pair[1]..pair[1] + 1).find(|(second, _)| second.field == first.field)
            else {
                continue;
            };
            for slop in [0, NEAR_SLOP] {
                let words = first.words.iter().chain(&second.words).cloned().collect();
                add_clause(plan, &Words { field: first.field, words, slop }, share / 2.0 * f64::from(weight));
            }
        }
    }
}

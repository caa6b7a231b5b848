//! BM25 in integers, as docs/search.md defines it.

use super::{Document, Model, Query};

pub struct Clause<'a> {
    field: &'static str,
    words: &'a [String],
    share: u64,
    average_length: f32,
}

fn length(document: &Document, field: &str) -> usize {
    document.field(field).words.iter().map(Vec::len).sum()
}

/// `number` with only its first `bits` binary digits, the rest dropped by `round`.
fn keep_bits(number: f32, bits: i32, round: fn(f32) -> f32) -> f32 {
    let unit = 2f32.powi(f64::from(number).log2().floor() as i32 + 1 - bits);
    round(number / unit) * unit
}

pub fn clauses<'a>(model: &Model, query: &'a Query) -> Vec<Clause<'a>> {
    let mut boosts: Vec<((&'static str, &'a [String]), u32)> = Vec::new();
    for item in query.items.iter().filter(|item| !item.is_excluded) {
        for &(field, weight) in &query.fields {
            match boosts.iter_mut().find(|(clause, _)| *clause == (field, &*item.words)) {
                Some((_, boost)) => *boost += weight,
                None => boosts.push(((field, &item.words), weight)),
            }
        }
    }
    let documents = || model.documents.values();
    let weigh = |&((field, words), boost): &((&str, &[String]), u32)| {
        let holders =
            |word| documents().filter(|document| document.frequency(field, word) > 0).count() as f64;
        let holders: Vec<f64> = words.chunks(1).map(holders).collect();
        let idf = |count: &f64| (1.0 + (documents().len() as f64 - count + 0.5) / (count + 0.5)).ln();
        if holders.contains(&0.0) { 0.0 } else { holders.iter().map(idf).sum::<f64>() * f64::from(boost) }
    };
    let weights: Vec<f64> = boosts.iter().map(weigh).collect();
    let total: f64 = weights.iter().sum();
    let clause = |(&((field, words), boost), weight): (&((&'static str, &'a [String]), u32), &f64)| {
        let lengths: Vec<_> =
            documents().map(|document| length(document, field)).filter(|&words| words > 0).collect();
        let average = lengths.iter().sum::<usize>().max(1) as f64 / lengths.len().max(1) as f64;
        let share = if boost == 0 { 0 } else { ((weight / total * 60_000.0).round() as u64).max(1) };
        Clause { field, words, share, average_length: keep_bits(average as f32, 7, f32::round) }
    };
    boosts.iter().zip(&weights).map(clause).collect()
}

pub fn score(clauses: &[Clause<'_>], document: &Document) -> u64 {
    let (k1, b) = (1.2f32, 0.75f32);
    let of_clause = |clause: &Clause<'_>| {
        let frequency = document.frequency(clause.field, clause.words) as f32;
        if frequency == 0.0 {
            return 0;
        }
        let length = keep_bits(length(document, clause.field) as f32, 5, f32::floor);
        let damping = length * (k1 * b / clause.average_length) + k1 * (1.0 - b);
        clause.share * ((frequency * 65_534.0 / (frequency + damping)) as u64 + 1)
    };
    clauses.iter().map(of_clause).sum()
}

//! The tiered ranking and its widening, as docs/search.md defines them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::query::{Item, Tiers};
use super::{Document, Query};

/// One word of the query.
#[derive(Clone)]
struct Word<'a> {
    text: &'a str,
    item: usize,
    is_prefix: bool,
    typos: u8,
}

/// Some of the query's items, and the typos that they may have.
#[derive(Clone)]
struct Reading {
    items: Vec<usize>,
    typos: u8,
}

pub struct Ranking<'a> {
    query: &'a Query,
    tiers: &'a Tiers,
    items: Vec<&'a Item>,
    words: Vec<Word<'a>>,
    readings: Vec<Reading>,
}

fn distance(a: &[u8], b: &[u8]) -> u8 {
    let mut table = [[0u8; 12]; 12];
    for (i, j) in (0..=a.len()).flat_map(|i| (0..=b.len()).map(move |j| (i, j))) {
        table[i][j] = match (i, j) {
            (0, n) | (n, 0) => n as u8,
            _ => (table[i - 1][j - 1] + u8::from(a[i - 1] != b[j - 1]))
                .min(table[i - 1][j] + 1)
                .min(table[i][j - 1] + 1),
        };
        if i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] {
            table[i][j] = table[i][j].min(table[i - 2][j - 2] + 1);
        }
    }
    table[a.len()][b.len()]
}

impl<'a> Ranking<'a> {
    /// Widens until `count` says that enough is found.
    pub fn new(query: &'a Query, tiers: &'a Tiers, count: impl Fn(&Self) -> usize) -> Self {
        let items: Vec<_> = query.items.iter().filter(|item| !item.is_excluded).collect();
        let mut words = Vec::new();
        for (item, Item { words: own, .. }) in items.iter().enumerate() {
            let (is_loose, is_last) = (own.len() == 1, item + 1 == items.len());
            let typos = |text: &str| {
                tiers.typos.min(u8::from(text.len() >= 4) + u8::from(text.len() >= tiers.min_len_2typo))
                    * u8::from(is_loose)
            };
            words.extend(own.iter().map(|text| Word {
                text,
                item,
                is_prefix: tiers.prefix && is_loose && is_last,
                typos: typos(text),
            }));
        }
        let all: Vec<usize> = (0..items.len()).collect();
        let loose: Vec<usize> = all.iter().copied().filter(|&item| items[item].words.len() == 1).collect();
        let most_dropped = if query.any { 0 } else { loose.len().min(items.len() - 1) };
        let from_right = (1..=most_dropped).map(|count| loose[loose.len() - count..].to_vec());
        let drops = [Vec::new()]
            .into_iter()
            .chain(from_right)
            .chain((1..=most_dropped).map(|count| loose[..count].to_vec()));

        let mut ranking = Self { query, tiers, items, words, readings: Vec::new() };
        for dropped in drops {
            let kept: Vec<_> = all.iter().copied().filter(|item| !dropped.contains(item)).collect();
            ranking.readings.push(Reading { items: kept, typos: 0 });
            for typos in [1, 2, u8::MAX] {
                if count(&ranking) < tiers.typo_threshold {
                    ranking.readings.last_mut().unwrap().typos = typos;
                }
            }
            if count(&ranking) >= tiers.drop_threshold {
                break;
            }
        }
        ranking
    }

    fn cost(&self, word: &Word<'_>, stored: &str) -> Option<u8> {
        if stored == word.text {
            return Some(0);
        }
        if (word.typos == 0 && !word.is_prefix)
            || self.words.iter().any(|other| other.item != word.item && other.text == stored)
        {
            return None;
        }
        if word.typos == 0 {
            return stored.starts_with(word.text).then_some(1);
        }
        let (typed, stored) = (word.text.as_bytes(), stored.as_bytes());
        let completed =
            (0..stored.len()).filter(|_| word.is_prefix).map(|end| distance(typed, &stored[..end]));
        let typos = completed.chain([distance(typed, stored)]).min().filter(|&typos| typos <= word.typos)?;
        Some(2 * typos + u8::from(stored.len() > typed.len() + usize::from(typos)))
    }

    fn least_typos(&self, word: &Word<'_>, document: &Document) -> Option<u8> {
        let stored =
            self.query.fields.iter().flat_map(|(field, _)| document.field(field).words.iter().flatten());
        stored.filter_map(|stored| self.cost(word, stored)).min().map(|cost| cost / 2)
    }

    fn meets(&self, reading: &Reading, document: &Document) -> bool {
        let typos_of = |&item: &usize| match self.items[item].words.as_slice() {
            [_] => self.least_typos(self.words.iter().find(|word| word.item == item).unwrap(), document),
            phrase => {
                self.query.fields.iter().any(|(field, _)| document.frequency(field, phrase) > 0).then_some(0)
            }
        };
        let mut each = reading.items.iter().map(typos_of);
        match self.query.any {
            true => each.any(|typos| typos.is_some_and(|typos| typos <= reading.typos)),
            false => each.sum::<Option<u8>>().is_some_and(|typos| typos <= reading.typos),
        }
    }

    pub fn matches(&self, document: &Document) -> bool {
        self.readings.iter().any(|reading| self.meets(reading, document))
    }

    pub fn score(&self, document: &Document) -> u64 {
        let met = self.readings.iter().filter(|reading| self.meets(reading, document));
        met.map(|reading| self.score_reading(reading, document)).max().unwrap()
    }

    fn score_reading(&self, reading: &Reading, document: &Document) -> u64 {
        let is_kept = |word: &Word<'_>| reading.items.contains(&word.item);
        let as_scored = |word: &Word<'a>| match is_kept(word) {
            true => word.clone(),
            false => Word { is_prefix: false, typos: 0, ..*word },
        };
        let words: Vec<_> = self.words.iter().map(as_scored).collect();
        let least: Vec<_> = words
            .iter()
            .map(|word| self.least_typos(word, document).filter(|&typos| typos <= reading.typos))
            .collect();
        let counted_cost = |word: usize, stored: &str| {
            self.cost(&words[word], stored).filter(|cost| Some(cost / 2) == least[word])
        };
        let everything =
            self.query.fields.iter().flat_map(|(field, _)| document.field(field).words.iter().flatten());
        let cheapest: Vec<_> = (0..words.len())
            .map(|word| everything.clone().filter_map(|stored| counted_cost(word, stored)).min())
            .collect();
        let score_value = |stored: &Vec<String>| {
            let cost_at = |word: usize, position: usize| counted_cost(word, &stored[position]);
            let own_cost = |word: usize| (0..stored.len()).filter_map(|at| cost_at(word, at)).min();
            let held: Vec<usize> = (0..words.len()).filter(|&word| own_cost(word).is_some()).collect();
            let firsts = |start: usize, end: usize| -> Vec<usize> {
                held.iter().filter_map(|&word| (start..end).find(|&at| cost_at(word, at).is_some())).collect()
            };
            let window = |start: usize| {
                let firsts = firsts(start, stored.len().min(start + 11));
                let end = *firsts.iter().max().filter(|_| firsts.contains(&start))?;
                let sharing = firsts.len() - firsts.iter().collect::<BTreeSet<_>>().len();
                Some((firsts.len(), Reverse(end - start + sharing), Reverse(start)))
            };
            let (in_window, Reverse(distance), Reverse(start)) =
                (0..stored.len()).filter_map(window).max()?;
            let (in_window, distance) = (in_window.min(10), distance.min(20));
            let end = match *held {
                [word] => {
                    let first = (0..stored.len()).find(|&at| cost_at(word, at) == own_cost(word))?;
                    stored.iter().rposition(|other| *other == stored[first])?
                }
                _ => firsts(start, stored.len()).into_iter().max()?,
            };
            let cost: usize =
                (0..words.len()).filter_map(|word| own_cost(word).or(cheapest[word])).map(usize::from).sum();
            let is_exact = self.tiers.exact_first
                && stored.len() == held.len()
                && (held.len() > 1 || (cost == 0 && words.iter().filter(|word| is_kept(word)).count() == 1));
            let earliness = if self.tiers.early_first { 255 - end.clamp(in_window - 1, 255) } else { 0 };
            Some(
                (in_window << 40
                    | held.len() << 32
                    | (255 - cost) << 24
                    | (100 - distance) << 16
                    | usize::from(is_exact) << 12
                    | earliness << 4
                    | 1) as u64,
            )
        };
        let weighted = |(&(field, _), weight): (&(&str, u32), u64)| {
            Some((document.field(field).words.iter().filter_map(score_value).max()?, weight))
        };
        let fields: Vec<(u64, u64)> =
            self.query.fields.iter().zip(self.weights()).filter_map(weighted).collect();
        let best = match self.tiers.text_match_type {
            "max_score" => fields.iter().map(|(score, weight)| score << 8 | weight).max().unwrap(),
            "max_weight" => {
                let (score, weight) = fields.iter().min_by_key(|(_, weight)| Reverse(weight)).unwrap();
                weight << 48 | score
            }
            _ => fields.iter().map(|(score, weight)| score * weight).sum(),
        };
        (least.iter().flatten().count() as u64) << 59 | best << 3 | fields.len() as u64
    }

    /// Falling weights stand as they are. Of others only the order counts.
    fn weights(&self) -> Vec<u64> {
        let given: Vec<u64> = self.query.fields.iter().map(|&(_, weight)| weight.into()).collect();
        let heavier = |weight: &u64| (weight + 1..=7).filter(|other| given.contains(other)).count() as u64;
        if given.is_sorted_by(|a, b| a >= b) {
            given.clone()
        } else {
            given.iter().map(|weight| 15 - heavier(weight)).collect()
        }
    }
}

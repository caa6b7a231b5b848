//! Finds the terms that belong to a pattern.

use std::ops::Range;

use smallvec::SmallVec;

use super::trie::{Branch, Trie};
use super::{Dictionary, Terms, WordTree};
use crate::index::table::Table;
use crate::ranges::coalesce;
use crate::text::{Automaton, COSTS, Pattern};

type Ranges = SmallVec<[Range<u32>; 1]>;

/// Terms of one field in one segment, as ranges of ordinals for each cost. A term that is listed
/// under several costs has the least.
#[derive(Clone, Debug, Default)]
pub struct TermSet {
    by_cost: [Ranges; COSTS],
}

impl TermSet {
    /// The ranges listed under one cost, in order.
    pub fn ranges(&self, cost: u8) -> &[Range<u32>] {
        &self.by_cost[usize::from(cost)]
    }

    /// The costs that have some term, least first.
    pub fn costs(&self) -> impl Iterator<Item = u8> {
        (0..COSTS as u8).filter(|&cost| !self.ranges(cost).is_empty())
    }

    /// What a term costs, if it is in the set.
    #[inline]
    pub fn cost_of(&self, ordinal: u32) -> Option<u8> {
        let holds = |ranges: &Ranges| {
            ranges
                .get(ranges.partition_point(|range| range.end <= ordinal))
                .is_some_and(|range| range.start <= ordinal)
        };
        self.by_cost.iter().position(holds).map(|cost| cost as u8)
    }

    /// Takes a term out of every cost but 0.
    pub fn remove_inexact(&mut self, ordinal: u32) {
        for ranges in &mut self.by_cost[1..] {
            let at = ranges.partition_point(|range| range.end <= ordinal);
            if let Some(range) = ranges.get(at).filter(|range| range.start <= ordinal).cloned() {
                ranges.remove(at);
                ranges.insert_many(
                    at,
                    [range.start..ordinal, ordinal + 1..range.end]
                        .into_iter()
                        .filter(|rest| !rest.is_empty()),
                );
            }
        }
    }

    fn push(&mut self, cost: u8, range: Range<u32>) {
        self.by_cost[usize::from(cost)].extend((!range.is_empty()).then_some(range));
    }
}

impl Dictionary {
    /// The members of any of `patterns` that have at most `typos` typos.
    pub fn expand(&self, patterns: &[Pattern], typos: u8) -> TermSet {
        gather(patterns, typos, |pattern, set| match (pattern, &self.terms) {
            (Pattern::Word(word, cost), _) => {
                self.ordinal(word.as_bytes())
                    .into_iter()
                    .for_each(|ordinal| set.push(*cost, ordinal..ordinal + 1));
            }
            (Pattern::Infix(inner, ..), Terms::Table(table)) => scan(table, inner, pattern, set),
            (_, Terms::Table(table)) => expand_in(table, self.root(), pattern, typos, set),
            (_, Terms::Fst(map)) => expand_in(map.as_fst(), self.root(), pattern, typos, set),
        })
    }
}

impl WordTree {
    /// As [`Dictionary::expand`], for any pattern but an infix.
    pub fn expand(&self, patterns: &[Pattern], typos: u8) -> TermSet {
        gather(patterns, typos, |pattern, set| expand_in(self, self.root(), pattern, typos, set))
    }
}

fn gather(patterns: &[Pattern], typos: u8, add: impl Fn(&Pattern, &mut TermSet)) -> TermSet {
    let mut set = TermSet::default();
    patterns
        .iter()
        .filter(|pattern| pattern.least_typos() <= typos)
        .for_each(|pattern| add(pattern, &mut set));
    for ranges in set.by_cost.iter_mut().filter(|ranges| ranges.len() > 1) {
        let kept = coalesce(ranges);
        ranges.truncate(kept);
    }
    set
}

fn expand_in(trie: &impl Trie, root: Branch, pattern: &Pattern, typos: u8, set: &mut TermSet) {
    match pattern {
        Pattern::Word(word, cost) => {
            let whole =
                trie.descend(root, word.as_bytes()).filter(|&branch| trie.ends_term(&trie.open(branch)));
            whole.into_iter().for_each(|branch| set.push(*cost, branch.start..branch.start + 1));
        }
        Pattern::Prefix(start) => {
            trie.descend(root, start.as_bytes())
                .into_iter()
                .for_each(|branch| set.push(1, branch.ordinals()));
        }
        Pattern::Near(near) => walk(trie, &**near, root, near.start(), typos, None, set),
        Pattern::Glob(glob) => walk(trie, &**glob, root, glob.start(), typos, None, set),
        Pattern::Infix(..) => unreachable!("a field that allows infixes has a table"),
    }
}

/// Adds the members under `branch`. All of them are in the set already at the cost `covered`.
fn walk<T: Trie, A: Automaton>(
    trie: &T,
    automaton: &A,
    branch: Branch,
    state: A::State,
    typos: u8,
    mut covered: Option<u8>,
    set: &mut TermSet,
) {
    let fork = trie.open(branch);
    let (whole, completed) = automaton.costs(state, typos);
    let improves = |cost: &u8| covered.is_none_or(|covered| *cost < covered);
    if let Some(cost) = whole.filter(improves).filter(|_| trie.ends_term(&fork)) {
        set.push(cost, branch.ordinals().start..branch.ordinals().start + 1);
    }
    if let Some(cost) = completed.filter(improves) {
        set.push(cost, branch.ordinals());
        covered = Some(cost);
    }
    // Further down, only a word with no more typos than the covered ones can cost less.
    let typos = covered.map_or(typos, |covered| covered / 2);
    if covered == Some(1) {
        return;
    }
    let mut follow = |character, child| {
        if let Some(next) = automaton.step(state, character, typos) {
            walk(trie, automaton, child, next, typos, covered, set);
        }
    };
    let Some(characters) = automaton.only_next(state, typos) else {
        return trie.for_each_character(&fork, follow);
    };
    for character in characters {
        let mut buffer = [0; 4];
        let bytes = character.encode_utf8(&mut buffer).as_bytes();
        if let Some(child) = trie.child(&fork, bytes[0]).and_then(|child| trie.descend(child, &bytes[1..])) {
            follow(character, child);
        }
    }
}

fn scan(table: &Table, inner: &str, pattern: &Pattern, set: &mut TermSet) {
    for index in table.indexes_near(inner.as_bytes()) {
        if let Some(cost) = str::from_utf8(table.get(index)).ok().and_then(|word| pattern.cost(word, 0)) {
            set.push(cost, index as u32..index as u32 + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::index::concatenate;
    use crate::index::dictionary::{DictionaryWriter, Marker};
    use crate::index::output::Output;
    use crate::text::{Glob, Near};

    fn patterns() -> impl Strategy<Value = Pattern> {
        prop_oneof![
            "[abcя京]{1,2}".prop_map(|start| Pattern::Prefix(start.into())),
            ("[abcя京]{1,5}", 1u8..=2, any::<bool>()).prop_map(|(word, typos, is_prefix)| Pattern::Near(
                Near::new(&word, typos, is_prefix).unwrap().into()
            )),
            ("[abcя京]{1,5}", 1u8..=2).prop_map(|(word, typos)| Pattern::Near(
                Near::new(&word, typos, true).unwrap().sparing_short_words().into()
            )),
            "[abя*?]{1,4}".prop_map(|text| Pattern::Glob(Glob::new(&text).unwrap().into())),
            ("[abя]{1,2}", 0usize..4, 0usize..4).prop_map(|(inner, before, after)| Pattern::Infix(
                inner.into(),
                before,
                after
            )),
        ]
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1500))]

        #[test]
        fn a_walk_finds_what_testing_every_word_finds(
            words in prop::collection::btree_set("[abcя京]{1,6}", 0..200),
            pattern in patterns(),
            as_fst: bool,
            typos in 1u8..=2,
        ) {
            let mut writer = DictionaryWriter::new(as_fst && !matches!(pattern, Pattern::Infix(..)));
            words.iter().map(String::as_bytes).chain([Marker::EMPTY.term()]).for_each(|term| _ = writer.push(term, 0));
            let mut output = Output::default();
            let sections = writer.finish(&mut output);
            output.seal();
            let dictionary = Dictionary::open(sections, &concatenate(&output.take_chunks())).unwrap();

            let set = dictionary.expand(std::slice::from_ref(&pattern), typos);
            for (ordinal, word) in (0..).zip(&words) {
                prop_assert_eq!(set.cost_of(ordinal), pattern.cost(word, typos), "{}", word);
                prop_assert_eq!(dictionary.term(ordinal), word.as_bytes());
            }
            prop_assert_eq!(set.cost_of(words.len() as u32), None);
        }
    }
}

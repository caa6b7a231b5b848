//! Sets of words: completions, near misses, wildcards and infixes.
//!
//! Each member has a *cost*: two for each typo, and one more if the word goes on past what was typed.
//! See [`Near::sparing_short_words`] for the one exception.

use std::fmt;

/// The most typos in one word.
pub const MAX_TYPOS: u8 = 2;
/// Costs are below this.
pub const COSTS: usize = 2 * MAX_TYPOS as usize + 2;
/// An automaton's states are bits of a word, and a swap looks two ahead.
const MAX_AUTOMATON_CHARS: usize = 61;

/// A set of folded words.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    /// This word, at this cost.
    Word(Box<str>, u8),
    /// The words that begin so.
    Prefix(Box<str>),
    /// The words within some typos of one.
    Near(Box<Near>),
    /// The words that fit wildcards.
    Glob(Box<Glob>),
    /// The words that hold a text, with at most so many characters before and after its first place.
    Infix(Box<str>, usize, usize),
}

impl Pattern {
    /// What an infix match costs: more than any other.
    pub const INFIX_COST: u8 = COSTS as u8 - 1;

    /// What `word` costs, if it is a member with at most `typos` typos.
    #[inline]
    pub fn cost(&self, word: &str, typos: u8) -> Option<u8> {
        match self {
            Self::Word(own, cost) => (**own == *word && cost / 2 <= typos).then_some(*cost),
            Self::Prefix(start) => word.starts_with(&**start).then_some(1),
            Self::Near(near) => (typos > 0).then(|| near.cost(word, typos)).flatten(),
            Self::Glob(glob) => glob.cost(word, typos),
            Self::Infix(inner, before, after) => {
                let (head, tail) = word.split_once(&**inner)?;
                (head.chars().count() <= *before && tail.chars().count() <= *after)
                    .then_some(Self::INFIX_COST)
            }
        }
    }

    /// Its members that have at most `typos` typos.
    pub fn within(&self, typos: u8) -> Self {
        match self {
            Self::Near(near) => Self::Near(Near { typos: near.typos.min(typos), ..Near::clone(near) }.into()),
            other => other.clone(),
        }
    }

    /// The fewest typos that a search must allow for it to add any member.
    pub fn least_typos(&self) -> u8 {
        match self {
            Self::Word(_, cost) => cost / 2,
            Self::Near(_) => 1,
            _ => 0,
        }
    }

    /// The most typos that a member has.
    pub fn most_typos(&self) -> u8 {
        match self {
            Self::Near(near) => near.typos,
            _ => self.least_typos(),
        }
    }

    /// Roughly how many passes over a span it takes to find the members' documents.
    pub fn weight(&self, typos: u8) -> usize {
        match self {
            Self::Word(..) => 1,
            Self::Prefix(_) => 2,
            Self::Near(near) => [0, 2, 12][usize::from(near.typos.min(typos))],
            Self::Infix(inner, ..) if inner.len() >= 3 => 16,
            Self::Glob(_) | Self::Infix(..) => 1000,
        }
    }
}

/// In the advanced syntax, with a word's cost after `+`.
impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word, 0) => out.write_str(word),
            Self::Word(word, cost) => write!(out, "{word}+{cost}"),
            Self::Prefix(start) => write!(out, "{start}*"),
            Self::Near(near) => write!(
                out,
                "{}~{}{}",
                String::from_iter(&near.places.0),
                near.typos,
                if near.is_prefix { "*" } else { "" }
            ),
            Self::Glob(glob) => {
                let star = |at: usize| if glob.stars >> at & 1 == 1 { "*" } else { "" };
                glob.places
                    .0
                    .iter()
                    .enumerate()
                    .try_for_each(|(at, character)| write!(out, "{}{character}", star(at)))?;
                out.write_str(star(glob.places.0.len()))
            }
            Self::Infix(inner, ..) => write!(out, "*{inner}*"),
        }
    }
}

/// Reads a word a character at a time, so that a dictionary can share the work of common beginnings.
pub trait Automaton {
    /// Where it stands.
    type State: Copy;

    /// Before any character.
    fn start(&self) -> Self::State;
    /// After one more, unless no member with at most `typos` typos begins so.
    fn step(&self, state: Self::State, character: char, typos: u8) -> Option<Self::State>;
    /// The cost of the word that ends here, and that of every word that goes on from here.
    fn costs(&self, state: Self::State, typos: u8) -> (Option<u8>, Option<u8>);
    /// The only characters that can come next, or none if any can.
    fn only_next(&self, state: Self::State, typos: u8) -> Option<impl Iterator<Item = char>>;

    /// What a whole word costs, if it is a member.
    fn cost(&self, word: &str, typos: u8) -> Option<u8> {
        let (mut state, mut best) = (self.start(), None);
        for character in word.chars() {
            best = best.into_iter().chain(self.costs(state, typos).1).min();
            let Some(next) = self.step(state, character, typos) else { return best };
            state = next;
        }
        best.into_iter().chain(self.costs(state, typos).0).min()
    }
}

/// For each character, a bit for each place that holds it, from bit 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Places(Box<[char]>);

impl Places {
    #[inline(always)]
    fn of(&self, character: char) -> u64 {
        self.0.iter().zip(1..).fold(0, |places, (&own, place)| places | u64::from(own == character) << place)
    }

    /// The characters that follow each number of matched ones in `matched`.
    fn after(&self, mut matched: u64) -> impl Iterator<Item = char> {
        matched &= self.end() - 1;
        std::iter::from_fn(move || {
            let character = *self.0.get(matched.trailing_zeros() as usize)?;
            matched &= !(self.of(character) >> 1);
            Some(character)
        })
    }

    #[inline(always)]
    fn end(&self) -> u64 {
        1 << self.0.len()
    }
}

/// The words within some typos of one. A typo adds, drops or changes a character, or swaps two.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Near {
    places: Places,
    typos: u8,
    is_prefix: bool,
    spares_short_words: bool,
}

/// For each number of typos, a bit for each number of the word's characters that can be matched.
#[derive(Clone, Copy, Debug)]
pub struct NearState {
    matched: [u64; 3],
    /// The same, should the next character complete a swap.
    swapping: [u64; 3],
    /// The characters read so far.
    length: usize,
}

impl Near {
    /// None if `typos` is 0, or the word is too long for its typos to matter.
    pub fn new(word: &str, typos: u8, is_prefix: bool) -> Option<Self> {
        (typos > 0 && word.chars().count() <= MAX_AUTOMATON_CHARS).then(|| Self {
            places: Places(word.chars().collect()),
            typos: typos.min(MAX_TYPOS),
            is_prefix,
            spares_short_words: false,
        })
    }

    /// Charges for a completion only if the word is longer than what was typed and its typos together,
    /// as Typesense ranks them. The members stay the same, and take longer to find.
    pub fn sparing_short_words(self) -> Self {
        Self { spares_short_words: self.is_prefix, ..self }
    }

    /// The bit of a full match with so many typos, if it may take any one more character for free.
    #[inline(always)]
    fn spared(&self, state: &NearState, typos: usize) -> u64 {
        let is_short = self.spares_short_words && state.length < self.typed_chars() + typos;
        if is_short { state.matched[typos] & self.places.end() } else { 0 }
    }

    /// Whether a member may go on past what was typed.
    pub fn is_prefix(&self) -> bool {
        self.is_prefix
    }

    /// The number of characters that were typed.
    pub fn typed_chars(&self) -> usize {
        self.places.0.len()
    }
}

impl Automaton for Near {
    type State = NearState;

    fn start(&self) -> NearState {
        NearState { matched: [0b1, 0b11, 0b111], swapping: [0; 3], length: 0 }
    }

    #[inline(always)]
    fn step(&self, state: NearState, character: char, typos: u8) -> Option<NearState> {
        let (places, all) = (self.places.of(character), self.places.end() * 2 - 1);
        let mut next = NearState {
            matched: [state.matched[0] << 1 & places; 3],
            swapping: [0; 3],
            length: state.length + 1,
        };
        for level in 1..3 {
            let fewer = state.matched[level - 1];
            let edited =
                fewer | fewer << 1 | next.matched[level - 1] << 1 | state.swapping[level] & places << 1;
            next.matched[level] =
                (state.matched[level] << 1 & places | edited) & all | self.spared(&state, level);
            next.swapping[level] = fewer << 2 & places;
        }
        (next.matched[usize::from(typos.min(self.typos))] != 0).then_some(next)
    }

    #[inline(always)]
    fn costs(&self, state: NearState, typos: u8) -> (Option<u8>, Option<u8>) {
        let least = (0..=typos.min(self.typos))
            .find(|&level| state.matched[usize::from(level)] & self.places.end() != 0);
        (least.map(|typos| 2 * typos), least.filter(|_| self.is_prefix).map(|typos| 2 * typos + 1))
    }

    #[inline(always)]
    fn only_next(&self, state: NearState, typos: u8) -> Option<impl Iterator<Item = char>> {
        let level = usize::from(typos.min(self.typos));
        (level == 0 || state.matched[level - 1] | self.spared(&state, level) == 0)
            .then(|| self.places.after(state.matched[level] | state.swapping[level] >> 2))
    }
}

/// The words that fit a text in which `?` is any character and `*` is any number of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Glob {
    places: Places,
    /// The places of `?`.
    any: u64,
    /// The numbers of matched characters after which a `*` stands.
    stars: u64,
}

impl Glob {
    /// None if it is too long.
    pub fn new(text: &str) -> Option<Self> {
        let (mut characters, mut stars) = (Vec::new(), 0);
        for character in text.chars() {
            match character {
                _ if characters.len() == MAX_AUTOMATON_CHARS => return None,
                '*' => stars |= 1 << characters.len(),
                _ => characters.push(character),
            }
        }
        let places = Places(characters.into());
        Some(Self { any: places.of('?'), places, stars })
    }
}

impl Automaton for Glob {
    type State = u64;

    fn start(&self) -> u64 {
        1
    }

    fn step(&self, matched: u64, character: char, _: u8) -> Option<u64> {
        Some(matched << 1 & (self.places.of(character) | self.any) | matched & self.stars)
            .filter(|&next| next != 0)
    }

    fn costs(&self, matched: u64, _: u8) -> (Option<u8>, Option<u8>) {
        let ended = matched & self.places.end();
        ((ended != 0).then_some(1), (ended & self.stars != 0).then_some(1))
    }

    fn only_next(&self, matched: u64, _: u8) -> Option<impl Iterator<Item = char>> {
        (matched & (self.stars | self.any >> 1) == 0).then(|| self.places.after(matched))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn distance(a: &[char], b: &[char]) -> u8 {
        match (a, b) {
            ([], rest) | (rest, []) => rest.len() as u8,
            ([x, after_x @ ..], [y, after_y @ ..]) => {
                let is_swap = after_x.first() == Some(y) && after_y.first() == Some(x);
                let swapped = if is_swap { distance(&after_x[1..], &after_y[1..]) } else { 99 };
                let edited = 1 + distance(after_x, b).min(distance(a, after_y)).min(swapped);
                edited.min(distance(after_x, after_y) + u8::from(x != y))
            }
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(3000))]

        #[test]
        fn costs_follow_the_edit_distance(typed in "[abя]{1,5}", word in "[abя]{1,6}", typos in 1u8..=2, is_prefix: bool) {
            let [a, b] = [&typed, &word].map(|text| text.chars().collect::<Vec<_>>());
            let completed = (0..b.len()).filter(|_| is_prefix).map(|end| 2 * distance(&a, &b[..end]) + 1);
            let expected = completed.chain([2 * distance(&a, &b)]).min().filter(|cost| cost / 2 <= typos);
            let near = Near::new(&typed, typos, is_prefix).unwrap();
            prop_assert_eq!(near.cost(&word, 2), expected);

            let spared = expected.map(|cost| cost & !u8::from(b.len() <= a.len() + usize::from(cost / 2)));
            prop_assert_eq!(near.sparing_short_words().cost(&word, 2), spared);
        }
    }

    #[test]
    fn wildcards_and_infixes_fit_what_they_say() {
        let fitting = |pattern: Pattern| {
            let words = ["lap", "laptop", "läptop", "top", "tops", "desktop"];
            words.into_iter().filter(|word| pattern.cost(word, 0).is_some()).collect::<Vec<_>>().join(" ")
        };
        let glob = |text| Pattern::Glob(Glob::new(text).unwrap().into());
        assert_eq!(fitting(glob("l?ptop")), "laptop läptop");
        assert_eq!(fitting(glob("*top")), "laptop läptop top desktop");
        assert_eq!(fitting(glob("*p*p*")), "laptop läptop");
        assert_eq!(fitting(Pattern::Infix("to".into(), 3, 1)), "laptop läptop top");
        assert_eq!(fitting(Pattern::Infix("p".into(), 9, 0)), "lap top desktop");
    }
}

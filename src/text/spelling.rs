//! How likely one word is to be typed for another.
//!
//! A cost is the negative natural logarithm of a chance, so costs add, and can be set against the
//! logarithm of a word's frequency. The values are round judgements of how people err: they leave
//! out more than they add, doubt doubled letters and unstressed vowels, and seldom miss a first letter.

/// A space was left out, or put inside a word.
pub const RESPACING_COST: f32 = 9.0;

const DOUBLE_TYPED_ONCE: f32 = 3.0;
const SINGLE_TYPED_TWICE: f32 = 4.0;
const MISSING_VOWEL: f32 = 5.0;
const MISSING_LETTER: f32 = 5.5;
const EXTRA_VOWEL: f32 = 6.0;
const EXTRA_LETTER: f32 = 7.5;
const SWAP: f32 = 5.0;
const WRONG_VOWEL: f32 = 5.5;
const SAME_SOUND: f32 = 6.0;
const NEIGHBOURING_KEY: f32 = 8.0;
const WRONG_LETTER: f32 = 9.5;
/// Added to an error in the first letter.
const AT_START: f32 = 3.0;
/// Added to an error in the last letter, where another letter mostly makes another form of the word.
const AT_END: f32 = 1.0;

const VOWELS: &str = "aeiouyаеиоуыэюяαεηιουω";
const SAME_SOUNDS: [&str; 10] = ["csz", "ckq", "cx", "fv", "mn", "dt", "bp", "gj", "uw", "tsc"];
/// Letters that are written for others of the same sound.
const SAME_SOUNDING_RUNS: [(&str, &str); 5] =
    [("ph", "f"), ("ck", "k"), ("ks", "x"), ("cs", "x"), ("ti", "sh")];
const KEY_ROWS: [&str; 3] = ["qwertyuiop", "asdfghjkl", "zxcvbnm"];

fn is_vowel(letter: char) -> bool {
    VOWELS.contains(letter)
}

fn are_neighbouring_keys(one: char, other: char) -> bool {
    // Each row stands half a key to the right of the one above.
    let place =
        |letter| (0usize..).zip(KEY_ROWS).find_map(|(row, keys)| Some((row, 2 * keys.find(letter)? + row)));
    place(one).zip(place(other)).is_some_and(|(a, b)| a.0.abs_diff(b.0) <= 1 && a.1.abs_diff(b.1) <= 2)
}

fn replacement(meant: char, typed: char) -> f32 {
    if is_vowel(meant) && is_vowel(typed) {
        WRONG_VOWEL
    } else if SAME_SOUNDS.iter().any(|letters| letters.contains(meant) && letters.contains(typed)) {
        SAME_SOUND
    } else if are_neighbouring_keys(meant, typed) {
        NEIGHBOURING_KEY
    } else {
        WRONG_LETTER
    }
}

fn at_edge(word: &[char], at: usize) -> f32 {
    match at {
        0 => AT_START,
        _ if at + 1 == word.len() => AT_END,
        _ => 0.0,
    }
}

/// What it costs for each letter of `word` to have no counterpart in the other word.
fn unmatched(word: &[char], [repeated, vowel, other]: [f32; 3]) -> Vec<f32> {
    let cost = |at: usize| match word[at] {
        letter if at > 0 && word[at - 1] == letter => repeated,
        letter if is_vowel(letter) => vowel + at_edge(word, at),
        _ => other + at_edge(word, at),
    };
    (0..word.len()).map(cost).collect()
}

fn ends_with(word: &[char], run: &str) -> bool {
    word.iter().rev().copied().take(run.len()).eq(run.chars().rev())
}

/// The cost of the likeliest errors that turn `meant` into `typed`. Both are folded.
pub fn misspelling_cost(meant: &str, typed: &str) -> f32 {
    let [meant, typed] = [meant, typed].map(|word| word.chars().collect::<Vec<_>>());
    let missing = unmatched(&meant, [DOUBLE_TYPED_ONCE, MISSING_VOWEL, MISSING_LETTER]);
    let extra = unmatched(&typed, [SINGLE_TYPED_TWICE, EXTRA_VOWEL, EXTRA_LETTER]);
    let width = typed.len() + 1;
    let mut costs = vec![0.0; (meant.len() + 1) * width];
    for cell in 1..costs.len() {
        let (m, t) = (cell / width, cell % width);
        let mut least = f32::INFINITY;
        let mut offer = |of_meant: usize, of_typed: usize, cost: f32| {
            least = least.min(costs[cell - of_meant * width - of_typed] + cost);
        };
        if m > 0 {
            offer(1, 0, missing[m - 1]);
        }
        if t > 0 {
            offer(0, 1, extra[t - 1]);
        }
        // No likely alignment strays far from the diagonal.
        if m > 0 && t > 0 && m.abs_diff(t) <= 3 {
            let (a, b) = (meant[m - 1], typed[t - 1]);
            offer(1, 1, if a == b { 0.0 } else { replacement(a, b) + at_edge(&meant, m - 1) });
            if m > 1 && t > 1 && a == typed[t - 2] && b == meant[m - 2] {
                offer(2, 2, SWAP + at_edge(&meant, m - 2) / 2.0);
            }
            for (one, other) in SAME_SOUNDING_RUNS.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]) {
                if ends_with(&meant[..m], one) && ends_with(&typed[..t], other) {
                    offer(one.len(), other.len(), SAME_SOUND);
                }
            }
        }
        costs[cell] = least;
    }
    costs[costs.len() - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_errors_cost_less_than_odd_ones() {
        let typed = ["parrot", "parot", "parort", "parret", "parrpt", "parrxt", "xarrot"];
        let costs = typed.map(|typed| misspelling_cost("parrot", typed));
        assert!(costs[0] == 0.0 && costs.is_sorted_by(|a, b| a < b), "{costs:?}");
        assert_eq!(misspelling_cost("phantom", "fantom"), SAME_SOUND);
        assert!(misspelling_cost("", "я") > 0.0);
    }
}

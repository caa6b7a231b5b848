//! Draws queries from random documents, so that common words are asked often and a query
//! matches at least the document that it came from.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::{Class, Filter, Matching, Query, Text, Workload, features};
use crate::corpus::{Corpus, Document, Schema, ValueType};
use crate::words;

const WORD_LETTERS_MIN: usize = 4;
/// Engines cut or drop very long words, each at its own length.
const WORD_BYTES_MAX: usize = 40;
/// Every engine forgives a typo in a word of this length.
const MISTYPED_LETTERS_MIN: usize = 6;
/// Unsuitable documents in a row after which the corpus is taken to have no suitable one.
const ATTEMPTS_MAX: usize = 10_000;

/// Draws `count` queries. They depend on the corpus, class and seed, not on what else is drawn.
///
/// Fails, saying why, if the corpus lacks what the class needs.
pub fn draw(corpus: &Corpus, class: Class, count: usize, seed: u64) -> Result<Workload> {
    let derived = match class {
        Class::Geo => Some(corpus.with_locations()),
        Class::Join => Some(corpus.with_shops()),
        Class::Nested => Some(corpus.with_parts()),
        Class::Infix => Some(corpus.with_infix_titles()?),
        Class::Highlight => Some(corpus.long_texts()?),
        _ => None,
    };
    if derived.is_none() {
        check_fields(&corpus.schema, class)?;
    }
    let corpus = derived.as_ref().unwrap_or(corpus);
    let inputs_of = if class == Class::Autocomplete { Class::Instant } else { class };
    let mut rng = Rng::with_seed(seed ^ ((inputs_of as u64) << 56)).fork();
    let mut next = || {
        (0..ATTEMPTS_MAX).find_map(|_| {
            let document = &corpus.documents[rng.usize(..corpus.documents.len())];
            from_document(class, &corpus.schema, document, &mut rng)
        })
    };
    let queries = (0..count).map(|_| next()).collect::<Option<_>>();
    Ok(Workload {
        class,
        queries: queries.context("too few documents have the words or values that it needs")?,
        derived,
    })
}

fn check_fields(schema: &Schema, class: Class) -> Result<()> {
    if class != Class::Browse {
        schema.text_field()?;
    }
    if matches!(class, Class::Facet | Class::Browse | Class::Group) {
        let last =
            schema.facets.last().context("the corpus has no facet field; name one with --facet-fields")?;
        let can_group = last.value_type == ValueType::String;
        ensure!(
            can_group || class != Class::Group,
            "`{}` is an array, which OpenSearch cannot group by",
            last.name
        );
    }
    if matches!(class, Class::Facet | Class::Browse) {
        ensure!(schema.number.is_some(), "the corpus has no number field; name one with --number-field");
    }
    Ok(())
}

fn from_document(class: Class, schema: &Schema, document: &Document, rng: &mut Rng) -> Option<Query> {
    let text_query = |words, matching| {
        let fields = match matching {
            Matching::Instant => schema.searchable().map(|field| field.name.clone()).collect(),
            _ => vec![schema.text.as_ref()?.name.clone()],
        };
        Some(Query { text: Some(Text { words, matching, fields }), ..Query::default() })
    };
    let text = &document.text;
    match class {
        Class::Term => text_query(distinct_words(text, 1, rng)?, Matching::All),
        Class::And => text_query(distinct_words(text, rng.usize(2..=3), rng)?, Matching::All),
        Class::Or => text_query(distinct_words(text, rng.usize(2..=4), rng)?, Matching::Any),
        Class::Phrase => text_query(adjacent_words(text, rng.usize(2..=3), rng)?, Matching::Phrase),
        Class::Instant => text_query(half_typed_words(text, rng)?, Matching::Instant),
        Class::Autocomplete => {
            Some(Query { completes: true, ..from_document(Class::Instant, schema, document, rng)? })
        }
        Class::Facet => Some(Query {
            filters: vec![Filter::AtLeast {
                field: schema.number.as_ref()?.name.clone(),
                bound: document.number?,
            }],
            facets: schema.facets.iter().map(|field| field.name.clone()).collect(),
            ..text_query(distinct_words(text, 1, rng)?, Matching::All)?
        }),
        Class::Browse => {
            let number = &schema.number.as_ref()?.name;
            // Typesense's filter syntax cannot spell a backtick or an empty value.
            let value =
                document.category.clone().filter(|value| !value.is_empty() && !value.contains('`'))?;
            Some(Query {
                text: None,
                filters: vec![
                    Filter::Equals { field: schema.facets.first()?.name.clone(), value },
                    Filter::AtMost { field: number.clone(), bound: document.number? },
                ],
                sort_descending: Some(number.clone()),
                facets: vec![schema.facets.last()?.name.clone()],
                ..Query::default()
            })
        }
        Class::Geo | Class::Join | Class::Nested => features::on_extra(schema, document, rng),
        Class::Group => Some(Query {
            group_by: Some(schema.facets.last()?.name.clone()),
            ..text_query(distinct_words(text, 1, rng)?, Matching::All)?
        }),
        Class::Infix => {
            let word = distinct_words(text, 1, rng)?.pop()?;
            text_query(vec![features::fragment(&word, rng)?], Matching::Infix)
        }
        Class::Highlight => {
            // The word after a random byte, since folding thousands of words for each query is slow.
            let start = text.floor_char_boundary(rng.usize(..text.len()));
            let word = words::split(&text[start..]).nth(1)?;
            Some(Query {
                snippet_of: Some(schema.text.as_ref()?.name.clone()),
                ..text_query(distinct_words(word, 1, rng)?, Matching::All)?
            })
        }
    }
}

fn distinct_words(text: &str, count: usize, rng: &mut Rng) -> Option<Vec<String>> {
    let mut candidates = words::folded(text);
    candidates.retain(|word| {
        word.len() <= WORD_BYTES_MAX
            && word.chars().count() >= WORD_LETTERS_MIN
            && word.chars().all(char::is_alphabetic)
    });
    let mut take = || {
        let word = rng.choice(&candidates)?.clone();
        candidates.retain(|other| *other != word);
        Some(word)
    };
    (0..count).map(|_| take()).collect()
}

fn adjacent_words(text: &str, count: usize, rng: &mut Rng) -> Option<Vec<String>> {
    let words = words::folded(text);
    let phrase = rng.choice(words.windows(count))?;
    phrase.iter().all(|word| word.len() <= WORD_BYTES_MAX).then(|| phrase.to_vec())
}

/// A word, with one letter wrong in half of the long ones, and the start of another.
fn half_typed_words(text: &str, rng: &mut Rng) -> Option<Vec<String>> {
    let words = distinct_words(text, 2, rng)?;
    let mut first: Vec<char> = words[0].chars().collect();
    if first.len() >= MISTYPED_LETTERS_MIN && rng.bool() {
        // Not the first letter, which Meilisearch counts as two typos.
        let place = rng.usize(1..first.len());
        first[place] = std::iter::repeat_with(|| rng.lowercase()).find(|&letter| letter != first[place])?;
    }
    let typed = rng.usize(2..words[1].chars().count());
    Some(vec![first.into_iter().collect(), words[1].chars().take(typed).collect()])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const BODIES: [&str; 2] =
        ["the shrike impales large insects on thorns", "a glacier carves deep valleys in 1900s rock rock"];

    fn queries(class: Class, seed: u64) -> Vec<Query> {
        let line = |index: usize| {
            let body = BODIES[index];
            format!(
                r#"{{"title":"Butcherbird","body":"{body}","source":"s{index}","section":"x","words":{index}}}"#
            )
        };
        let corpus = Corpus::of(&[line(0), line(1), r#"{"body":"no"}"#.into()].join("\n")).unwrap();
        draw(&corpus, class, 200, seed).unwrap().queries
    }

    fn word_lists(class: Class) -> Vec<Vec<String>> {
        queries(class, 1).into_iter().map(|query| query.text.unwrap().words).collect()
    }

    #[test]
    fn the_seed_decides_the_queries() {
        assert_eq!(queries(Class::Or, 7), queries(Class::Or, 7));
        assert_ne!(queries(Class::Or, 7), queries(Class::Or, 8));
    }

    #[test]
    fn words_are_long_distinct_and_from_one_document() {
        for (class, lengths) in [(Class::Term, 1..=1), (Class::And, 2..=3), (Class::Or, 2..=4)] {
            let lists = word_lists(class);
            assert_eq!(lists.iter().map(Vec::len).collect::<BTreeSet<_>>(), lengths.collect());
            for words in lists {
                assert!(words.iter().all(|word| word.len() >= 4 && word != "1900s"), "{words:?}");
                assert_eq!(words.iter().collect::<BTreeSet<_>>().len(), words.len());
                assert!(BODIES.iter().any(|body| words.iter().all(|word| body.contains(word))), "{words:?}");
            }
        }
    }

    #[test]
    fn phrases_are_adjacent_and_keep_stop_words() {
        let phrases: Vec<_> = word_lists(Class::Phrase).iter().map(|words| words.join(" ")).collect();
        assert!(phrases.iter().all(|phrase| BODIES.iter().any(|body| body.contains(phrase))));
        assert!(phrases.contains(&"on thorns".to_owned()));
    }

    #[test]
    fn instant_mistypes_some_long_words_and_leaves_the_last_unfinished() {
        let known = words::folded(&BODIES.join(" "));
        let lists = word_lists(Class::Instant);
        let mistyped: Vec<_> = lists.iter().filter(|words| !known.contains(&words[0])).collect();
        assert!((30..100).contains(&mistyped.len()), "{} of 200", mistyped.len());
        assert!(mistyped.iter().all(|words| words[0].len() >= MISTYPED_LETTERS_MIN));
        for words in &lists {
            assert!(known.iter().any(|word| word.starts_with(&words[1]) && *word != words[1]), "{words:?}");
        }
    }

    #[test]
    fn browse_takes_both_filters_from_one_document() {
        for query in queries(Class::Browse, 1) {
            let [Filter::Equals { value, .. }, Filter::AtMost { bound, .. }] = &query.filters[..] else {
                panic!("{query:?}")
            };
            assert_eq!(*value, format!("s{bound}"));
            assert_eq!(query.facets, ["section"]);
        }
    }

    #[test]
    fn an_infix_is_inside_a_title_and_never_starts_it() {
        let lists = word_lists(Class::Infix);
        assert!(lists.iter().all(|words| "utcherbird".contains(&words[0])), "{lists:?}");
        assert_eq!(lists.iter().map(|words| words[0].len()).collect::<BTreeSet<_>>(), (3..=6).collect());
    }

    #[test]
    fn a_class_that_the_corpus_cannot_serve_says_why() {
        let corpus = Corpus::of(r#"{"body":"solitary"}"#).unwrap();
        let error = |class| draw(&corpus, class, 1, 1).unwrap_err().to_string();
        assert!(error(Class::Facet).contains("--facet-fields"));
        assert!(error(Class::Infix).contains("--title-field"));
        assert!(error(Class::Highlight).contains("too few words"));
        assert!(error(Class::And).contains("too few documents"));
    }
}

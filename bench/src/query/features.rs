//! Draws the parts of queries that only derived collections can answer.

use fastrand::Rng;

use super::{Filter, Query};
use crate::corpus::derived::{Extra, INFIX_LETTERS, field};
use crate::corpus::{Document, Schema};

/// A query on the document's extra value, which that document matches.
pub fn on_extra(schema: &Schema, document: &Document, rng: &mut Rng) -> Option<Query> {
    let both = |category: &str, value: &str, number: &str, bound| {
        vec![
            Filter::Equals { field: category.into(), value: value.into() },
            Filter::AtLeast { field: number.into(), bound },
        ]
    };
    let (filter, nearest_to) = match document.extra.as_ref()? {
        &Extra::Location(centre) => (Filter::Within { centre, kilometres: rng.u32(1..=10) }, Some(centre)),
        Extra::Parts(parts) => {
            let part = rng.choice(parts)?;
            (Filter::OnePart(both(field::COLOR, part.color, field::QUANTITY, part.quantity.into())), None)
        }
        &Extra::Shop(position) => {
            let shop = &schema.shops()?.documents[position];
            (Filter::Shop(both(field::COUNTRY, shop.category.as_ref()?, field::RATING, shop.number?)), None)
        }
    };
    Some(Query { filters: vec![filter], nearest_to, ..Query::default() })
}

/// Some letters of `word` that do not include its first, so that no prefix search would do.
pub fn fragment(word: &str, rng: &mut Rng) -> Option<String> {
    let letters: Vec<_> = word.chars().skip(1).collect();
    let length = rng.usize(INFIX_LETTERS);
    Some(rng.choice(letters.windows(length))?.iter().collect())
}

//! The schema of a new collection, from what its input's fields were seen to hold.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::cli::output::{Cell, Table};

/// A field is a facet if it has at most this many values, none longer, and each about twice or more.
const MAX_FACET_VALUES: usize = 200;
const MAX_FACET_BYTES: usize = 64;
/// Longer text is not worth the memory that sorting by it takes.
const MAX_SORTED_BYTES: usize = 256;
const MAX_EXAMPLE_CHARS: usize = 40;

/// How a field's values vary.
#[derive(Default)]
pub(super) struct Spread {
    pub count: usize,
    distinct: HashSet<String>,
    longest: usize,
    links: usize,
    example: String,
}

impl Spread {
    pub fn add(&mut self, value: &str) {
        self.count += 1;
        self.longest = self.longest.max(value.len());
        let is_link =
            ["http://", "https://"].iter().any(|scheme| value.starts_with(scheme)) && !value.contains(' ');
        self.links += usize::from(is_link);
        if self.longest <= MAX_FACET_BYTES
            && self.distinct.len() <= MAX_FACET_VALUES
            && !self.distinct.contains(value)
        {
            self.distinct.insert(value.to_owned());
        }
        if self.example.is_empty() {
            self.example = value.chars().take(MAX_EXAMPLE_CHARS).collect();
        }
    }

    /// `is_all` says that every value was seen.
    pub fn guess(&self, name: &str, kind: &str, is_all: bool) -> Guess {
        let has_few = self.longest <= MAX_FACET_BYTES
            && (1..=MAX_FACET_VALUES.min(self.count / 2)).contains(&self.distinct.len());
        let guess = Guess {
            name: name.to_owned(),
            kind: kind.to_owned(),
            is_facet: kind == "bool"
                || (has_few && !kind.starts_with("object") && !kind.starts_with("float")),
            is_sorted_text: kind == "string" && self.longest <= MAX_SORTED_BYTES,
            is_indexed: true,
            example: self.example.clone(),
            remark: "",
        };
        match kind {
            // The server widens a field that it detected, and not one that was declared.
            "int64" | "int64[]" if !is_all => {
                Guess { kind: "auto".to_owned(), ..guess.remarking("whole numbers, until a fraction comes") }
            }
            // Or a search for `images` or `com` would find every document.
            "string" | "string[]" if self.count > 0 && self.links == self.count => guess.only_stored("links"),
            _ => guess,
        }
    }
}

/// One field of a new collection.
pub(super) struct Guess {
    pub name: String,
    kind: String,
    is_facet: bool,
    is_sorted_text: bool,
    is_indexed: bool,
    example: String,
    remark: &'static str,
}

impl Guess {
    pub fn remarking(self, remark: &'static str) -> Self {
        Self { remark, ..self }
    }

    pub fn only_stored(self, reason: &'static str) -> Self {
        Self { is_facet: false, is_sorted_text: false, is_indexed: false, remark: reason, ..self }
    }

    pub fn set_kind(&mut self, kind: &str) {
        (self.kind, self.remark, self.is_indexed) = (kind.to_owned(), "", true);
        self.is_sorted_text = kind == "string";
    }

    pub fn set_facet(&mut self) {
        (self.is_facet, self.is_indexed) = (true, true);
    }

    fn options(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let options = [
            (self.is_facet, "facet", true),
            (self.is_sorted_text, "sort", true),
            (!self.is_indexed, "index", false),
        ];
        options.into_iter().filter(|(applies, ..)| *applies).map(|(_, name, value)| (name, value))
    }
}

/// Every field is optional, and those that the sample lacked are detected when they come.
pub(super) fn schema(guesses: &[Guess]) -> Value {
    let field = |guess: &Guess| {
        let mut field = json!({"name": guess.name, "type": guess.kind, "optional": true});
        guess.options().for_each(|(option, value)| field[option] = value.into());
        field
    };
    // Such a name would be taken for a pattern.
    let declared =
        guesses.iter().filter(|guess| !guess.name.is_empty() && !guess.name.contains(".*")).map(field);
    json!({"fields": Vec::from_iter(declared.chain([json!({"name": ".*", "type": "auto"})])), "enable_nested_fields": true})
}

pub(super) fn table(guesses: &[Guess]) -> Table {
    let row = |guess: &Guess| {
        let options = guess.options().map(|(name, value)| if value { name } else { "only stored" });
        let options =
            Vec::from_iter(options.chain(Some(guess.remark).filter(|remark| !remark.is_empty()))).join(", ");
        [&guess.name, &guess.kind, &options, &guess.example].map(|text| Cell::from(text.as_str()))
    };
    Table::new(["field", "type", "options", "example"], guesses.iter().map(row))
}

/// Whether two names differ only in letter case, spaces and punctuation, as `In Stock` and `in_stock` do.
pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    let letters =
        |name: &str| String::from_iter(name.chars().filter(|letter| letter.is_alphanumeric())).to_lowercase();
    one == other || (letters(one) == letters(other) && !letters(one).is_empty())
}

/// The place of the one of `names` that is `name`, or else of the first that is much the same.
pub(super) fn find_name<'n>(mut names: impl Iterator<Item = &'n str> + Clone, name: &str) -> Option<usize> {
    names
        .clone()
        .position(|other| other == name)
        .or_else(|| names.position(|other| is_same_name(other, name)))
}

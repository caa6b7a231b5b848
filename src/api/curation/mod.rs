//! Presets, stopwords, synonyms and curations.

pub(super) mod named;
pub(super) mod own;
pub(super) mod presets;
pub(super) mod sets;
pub(super) mod stopwords;

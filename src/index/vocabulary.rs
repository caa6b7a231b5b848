//! The words of all of a segment's text fields, with what suggestions need to know of each.
//!
//! It is worked out from the segment when first needed and kept in memory, so a collection that is
//! never asked for suggestions pays nothing. Deleted documents are counted: a figure here is a bound.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use roaring::RoaringBitmap;

use super::dictionary::{Marker, TermSet, WordTree};
use super::doc_set::DocOrdinal;
use super::merge::union::Union;
use super::postings::BlockBuffer;
use super::segment::{Segment, TextField};
use super::sequences::{ACCENTED, FIRST_TERM, JOINED, NEXT_VALUE, UNSTEMMED};
use crate::schema::FieldId;
use crate::simd::{SimdLevel, with_simd};
use crate::text::Pattern;

/// A word's place in one segment's vocabulary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WordId(u32);

#[derive(Clone, Copy)]
struct Word {
    docs: u32,
    fields: u32,
}

/// The documents that hold a term only as a stem, without its accents, or as words joined.
enum Unwritten {
    All,
    Some(RoaringBitmap),
}

/// What a vocabulary knows of one field's terms, by their ordinals.
#[derive(Default)]
pub struct FieldWords {
    /// It increases.
    words: Vec<WordId>,
    block_bounds: Vec<u32>,
    /// Running totals of the cost of reading each term's documents. They may wrap.
    costs: Vec<u32>,
    /// Each term that has accents, after the same without them. In order.
    accented: Vec<(u32, u32)>,
    unwritten: HashMap<u32, Unwritten>,
}

impl FieldWords {
    /// So many terms share one of [`Self::block_bound`].
    pub const BLOCK_TERMS: u32 = 32;

    /// The word that a term is.
    #[inline]
    pub fn word(&self, ordinal: u32) -> WordId {
        self.words[ordinal as usize]
    }

    /// The term that a word is, if the field has it.
    pub fn ordinal(&self, word: WordId) -> Option<u32> {
        self.words.binary_search(&word).ok().map(|ordinal| ordinal as u32)
    }

    /// The terms among a range of words.
    pub fn terms_of(&self, words: &Range<u32>) -> Range<u32> {
        let start = self.words.partition_point(|word| word.0 < words.start);
        let near = &self.words[start..self.words.len().min(start + words.len())];
        start as u32..(start + near.partition_point(|word| word.0 < words.end)) as u32
    }

    /// The most [`Vocabulary::docs`] of any term in the block of this one.
    pub fn block_bound(&self, ordinal: u32) -> u32 {
        self.block_bounds[(ordinal / Self::BLOCK_TERMS) as usize]
    }

    /// Roughly how many nanoseconds it takes to read these terms' documents.
    pub fn reading_nanos(&self, terms: &Range<u32>) -> usize {
        self.costs[terms.end as usize].wrapping_sub(self.costs[terms.start as usize]) as usize
    }

    /// The terms that are one of `terms` with accents.
    pub fn accented(&self, terms: Range<u32>) -> impl Iterator<Item = u32> {
        let from = &self.accented[self.accented.partition_point(|&(bare, _)| bare < terms.start)..];
        from.iter().take_while(move |&&(bare, _)| bare < terms.end).map(|&(_, accented)| accented)
    }

    /// Whether the text of one of `docs`, which all hold the term, has it as it stands.
    pub fn is_written_in(&self, ordinal: u32, mut docs: impl Iterator<Item = DocOrdinal>) -> bool {
        match self.unwritten.get(&ordinal) {
            None => docs.next().is_some(),
            Some(Unwritten::All) => false,
            Some(Unwritten::Some(others)) => docs.any(|doc| !others.contains(doc.0)),
        }
    }

    /// The same for all the documents that hold it.
    pub fn is_ever_written(&self, ordinal: u32) -> bool {
        !matches!(self.unwritten.get(&ordinal), Some(Unwritten::All))
    }

    fn read_forms(&mut self, text: &TextField, level: SimdLevel) {
        let (mut codes, mut written, mut derived) = (Vec::new(), Vec::new(), Vec::new());
        let (mut accented, mut unwritten) = (HashSet::default(), HashMap::<_, RoaringBitmap>::default());
        let is_form = |code: &u32| (UNSTEMMED..FIRST_TERM).contains(code);
        for doc in 0..text.doc_count() {
            let count = with_simd!(level, simd => text.sequences().unpack(simd, DocOrdinal(doc), &mut codes));
            let codes = &codes[..count];
            if !codes.iter().any(is_form) {
                continue;
            }
            let mut is_joined = false;
            for (at, ordinal) in (0..count).filter_map(|at| Some((at, codes[at].checked_sub(FIRST_TERM)?))) {
                let before = at.checked_sub(1).map_or(NEXT_VALUE, |before| codes[before]);
                is_joined = before == JOINED || (is_joined && is_form(&before));
                if before == ACCENTED {
                    accented.insert((codes[at - 2] - FIRST_TERM, ordinal));
                }
                let has_fuller_form = matches!(codes.get(at + 1), Some(&(UNSTEMMED | ACCENTED)));
                if is_joined || has_fuller_form { &mut derived } else { &mut written }.push(ordinal);
            }
            written.sort_unstable();
            for ordinal in derived.drain(..).filter(|ordinal| written.binary_search(ordinal).is_err()) {
                unwritten.entry(ordinal).or_default().insert(doc);
            }
            written.clear();
        }
        self.accented = accented.into_iter().collect();
        self.accented.sort_unstable();
        let compact = |(ordinal, docs): (u32, RoaringBitmap)| {
            let is_all = docs.len() == u64::from(text.postings_at(ordinal).count());
            (ordinal, if is_all { Unwritten::All } else { Unwritten::Some(docs) })
        };
        self.unwritten = unwritten.into_iter().map(compact).collect();
    }
}

/// Every word of a segment, in order.
pub struct Vocabulary {
    text: String,
    /// Where each word begins in `text`, and where the last ends.
    starts: Vec<usize>,
    tree: WordTree,
    words: Vec<Word>,
    fields: Vec<(FieldId, FieldWords)>,
}

impl Vocabulary {
    pub(super) fn new(segment: &Segment, level: SimdLevel) -> Self {
        let texts = &segment.texts;
        let no_terms = || FieldWords { costs: vec![0], ..FieldWords::default() };
        let mut fields: Vec<_> = texts.iter().map(|(id, _)| (*id, no_terms())).collect();
        let (mut text, mut starts, mut words) = (String::new(), vec![0], Vec::new());
        let mut terms = Union::new(texts.iter().map(|(_, text)| text.dictionary.walk()).enumerate());
        let (mut holders, mut last_word_of) = (Vec::new(), vec![u32::MAX; segment.doc_count() as usize]);
        let mut block: BlockBuffer = [0; _];
        while terms.advance() && terms.bytes()[0] != Marker::TAG {
            let id = words.len() as u32;
            holders.clear();
            holders
                .extend(terms.holders().map(|(at, ordinal)| (at, texts[at].1.postings_at(ordinal as u32))));
            let mut docs = 0;
            for (_, postings) in &holders {
                if holders.len() == 1 {
                    docs = postings.count();
                    break;
                }
                for index in 0..postings.block_count() {
                    with_simd!(level, simd => postings.decode_docs(simd, index, &mut block));
                    for &doc in &block[..postings.block_len(index)] {
                        docs += u32::from(std::mem::replace(&mut last_word_of[doc as usize], id) != id);
                    }
                }
            }
            for (at, postings) in &holders {
                let field = &mut fields[*at].1;
                let cost = postings.bitset().map_or(postings.count(), |bits| bits.len() as u32);
                field.costs.push(field.costs[field.words.len()].wrapping_add(cost));
                field.words.push(WordId(id));
                match field.block_bounds.get_mut((field.words.len() - 1) / FieldWords::BLOCK_TERMS as usize) {
                    Some(bound) => *bound = docs.max(*bound),
                    None => field.block_bounds.push(docs),
                }
            }
            text.push_str(&String::from_utf8_lossy(terms.bytes()));
            starts.push(text.len());
            words.push(Word { docs, fields: holders.len() as u32 });
        }
        fields.iter_mut().zip(texts).for_each(|((_, field), (_, text))| field.read_forms(text, level));
        let word = |id: u32| &text.as_bytes()[starts[id as usize]..starts[id as usize + 1]];
        Self { tree: WordTree::new(words.len() as u32, word), text, starts, words, fields }
    }

    /// The words that belong to any of `patterns`, none an infix, with at most `typos` typos. Its ranges
    /// are for [`FieldWords::terms_of`].
    pub fn expand(&self, patterns: &[Pattern], typos: u8) -> TermSet {
        self.tree.expand(patterns, typos)
    }

    /// One field's part, if any document has words in it.
    pub fn field(&self, field: FieldId) -> Option<&FieldWords> {
        self.fields.binary_search_by_key(&field, |(id, _)| *id).ok().map(|at| &self.fields[at].1)
    }

    /// How a word is spelled.
    pub fn text(&self, WordId(id): WordId) -> &str {
        &self.text[self.starts[id as usize]..self.starts[id as usize + 1]]
    }

    /// The documents that hold a word in any field.
    #[inline]
    pub fn docs(&self, word: WordId) -> u32 {
        self.words[word.0 as usize].docs
    }

    /// The number of fields that hold a word.
    pub fn field_count(&self, word: WordId) -> usize {
        self.words[word.0 as usize].fields as usize
    }
}

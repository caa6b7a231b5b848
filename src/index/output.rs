//! Writing a segment front to back, and reading its sections in place.

use std::marker::PhantomData;
use std::ops::Deref;

use bytemuck::Pod;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::budget::{Budget, Paused, Resumable};

/// Sections begin at a multiple of this, so that any array can be read in place.
const ALIGNMENT: usize = 8;
/// A larger array is handed over whole: copying it would overrun a step.
const MAX_COPIED_BYTES: usize = 64 << 10;
const CHUNK_BYTES: usize = 256 << 10;

/// Where a run of bytes lies in its segment.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Section {
    start: u64,
    end: u64,
}

impl Section {
    /// From its start to the end of a later one.
    pub fn through(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }

    pub fn read(self, segment: &Bytes) -> Option<Bytes> {
        Some(segment.slice_ref(segment.get(self.start as usize..self.end as usize)?))
    }

    pub fn array<T: Pod>(self, segment: &Bytes) -> Option<Array<T>> {
        let bytes = self.read(segment)?;
        (bytes.is_empty() || bytemuck::try_cast_slice::<u8, T>(&bytes).is_ok())
            .then_some(Array { bytes, element: PhantomData })
    }
}

/// A section read as a slice of numbers.
#[derive(Clone, Debug)]
pub(super) struct Array<T> {
    bytes: Bytes,
    element: PhantomData<T>,
}

impl<T: Pod> Deref for Array<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // Only an empty section can be misaligned: `Section::array` checked the others.
        bytemuck::try_cast_slice(&self.bytes).unwrap_or_default()
    }
}

/// The bytes of a segment being written. Its owner may take finished chunks away at any time.
#[derive(Debug, Default)]
pub(super) struct Output {
    chunks: Vec<Bytes>,
    /// The bytes in `chunks` and in those already taken.
    sealed: u64,
    tail: Vec<u8>,
}

impl Output {
    pub fn position(&self) -> u64 {
        self.sealed + self.tail.len() as u64
    }

    /// The buffer to append to.
    #[inline]
    pub fn tail(&mut self) -> &mut Vec<u8> {
        if self.tail.len() >= CHUNK_BYTES {
            self.seal();
            self.tail.reserve(CHUNK_BYTES + CHUNK_BYTES / 8);
        }
        &mut self.tail
    }

    /// Pads to where a section may begin, and returns that position.
    pub fn align(&mut self) -> u64 {
        let padding = self.position().next_multiple_of(ALIGNMENT as u64) - self.position();
        self.tail.resize(self.tail.len() + padding as usize, 0);
        self.position()
    }

    /// The section from `start` to here.
    pub fn since(&self, start: u64) -> Section {
        Section { start, end: self.position() }
    }

    pub fn array<T: Pod + Send>(&mut self, values: Vec<T>) -> Section {
        let start = self.align();
        if size_of_val(values.as_slice()) <= MAX_COPIED_BYTES {
            self.tail().extend_from_slice(bytemuck::cast_slice(&values));
        } else {
            self.seal();
            self.push_chunk(Bytes::from_owner(Numbers(values)));
        }
        self.since(start)
    }

    /// Ends the current chunk.
    pub fn seal(&mut self) {
        let tail = std::mem::take(&mut self.tail);
        self.push_chunk(tail.into());
    }

    fn push_chunk(&mut self, chunk: Bytes) {
        self.sealed += chunk.len() as u64;
        self.chunks.push(chunk);
    }

    pub fn take_chunks(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.chunks)
    }
}

struct Numbers<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for Numbers<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Joins a segment's chunks in memory that is aligned for reading in place.
pub struct Concatenation<'a> {
    chunks: std::slice::Iter<'a, Bytes>,
    rest_of_chunk: &'a [u8],
    words: Vec<u64>,
    length: usize,
}

impl<'a> Concatenation<'a> {
    /// With nothing copied yet.
    pub fn new(chunks: &'a [Bytes]) -> Self {
        let words = Vec::with_capacity(chunks.iter().map(Bytes::len).sum::<usize>().div_ceil(ALIGNMENT));
        Self { chunks: chunks.iter(), rest_of_chunk: &[], words, length: 0 }
    }

    /// The bytes, once `step` has returned `Ok`.
    pub fn finish(self) -> Bytes {
        Bytes::from_owner(Numbers(self.words)).slice(..self.length)
    }
}

impl Resumable for Concatenation<'_> {
    fn step(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        loop {
            if self.rest_of_chunk.is_empty() {
                let Some(chunk) = self.chunks.next() else { return Ok(()) };
                self.rest_of_chunk = chunk;
            }
            let (piece, rest) = self.rest_of_chunk.split_at(self.rest_of_chunk.len().min(MAX_COPIED_BYTES));
            // Most of the cost is that of touching new pages.
            budget.spend(piece.len() / 2)?;
            let start = self.length;
            (self.rest_of_chunk, self.length) = (rest, start + piece.len());
            self.words.resize(self.length.div_ceil(ALIGNMENT), 0);
            bytemuck::cast_slice_mut(&mut self.words)[start..self.length].copy_from_slice(piece);
        }
    }
}

/// A [`Concatenation`] in one step.
pub fn concatenate(chunks: &[Bytes]) -> Bytes {
    let mut concatenation = Concatenation::new(chunks);
    concatenation.run(usize::MAX);
    concatenation.finish()
}

//! Packs stored documents with FSST: one table of 255 common strings for a whole segment.
//!
//! It halves English JSON. zstd would do better, but ten hits would then cost as much as a search.

use fsst::{Compressor, CompressorParts, Decompressor, Symbol};
use serde::{Deserialize, Serialize};

use super::doc_set::DocOrdinal;
use super::live::LiveSegment;

/// About this many documents teach a table, and this much of each.
const SAMPLE_DOCS: u64 = 256;
const SAMPLE_DOC_BYTES: usize = 4096;

/// Packs documents that are like those that it learned from.
pub struct Packer(Compressor);

impl Packer {
    /// Learns from documents spread over `sources`. It takes milliseconds, and cannot pause.
    pub fn learn(sources: &[LiveSegment]) -> Self {
        let doc_count: u64 = sources.iter().map(|source| u64::from(source.segment.doc_count())).sum();
        let stride = doc_count.div_ceil(SAMPLE_DOCS).max(1) as usize;
        let mut sample = Vec::new();
        for LiveSegment { segment, .. } in sources {
            for doc in (0..segment.doc_count()).step_by(stride) {
                let json = segment.stored().json(DocOrdinal(doc));
                sample.push(json[..json.len().min(SAMPLE_DOC_BYTES)].to_vec());
            }
        }
        Self(Compressor::train(&sample.iter().map(Vec::as_slice).collect()))
    }

    pub(super) fn pack(&self, json: &[u8]) -> Vec<u8> {
        self.0.compress(json)
    }

    pub(super) fn finish(self) -> SavedSymbols {
        let CompressorParts { symbols, lengths, .. } = self.0.into_parts();
        SavedSymbols(symbols.iter().map(|symbol| symbol.to_u64()).zip(lengths).collect())
    }
}

/// Each symbol's bytes, and how many there are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SavedSymbols(Vec<(u64, u8)>);

#[derive(Debug)]
pub(super) struct Unpacker {
    symbols: [Symbol; 255],
    lengths: [u8; 255],
}

impl Unpacker {
    pub fn open(SavedSymbols(saved): SavedSymbols) -> Option<Self> {
        // The decompressor advances by these lengths unchecked.
        if saved.iter().any(|&(_, length)| usize::from(length) > size_of::<Symbol>()) {
            return None;
        }
        let (symbols, lengths): (Vec<_>, Vec<_>) = saved
            .into_iter()
            .map(|(bytes, length)| (Symbol::from_slice(&bytes.to_le_bytes()), length))
            .unzip();
        Some(Self { symbols: symbols.try_into().ok()?, lengths: lengths.try_into().ok()? })
    }

    /// The `length` bytes that `packed` stands for.
    #[inline]
    pub fn unpack(&self, packed: &[u8], length: usize) -> Vec<u8> {
        // With room for eight whole symbols more, the fast loop runs to the end.
        let mut json = Vec::with_capacity(length + 64);
        let written = Decompressor::new(&self.symbols, &self.lengths)
            .decompress_into(packed, json.spare_capacity_mut());
        // SAFETY: the decompressor has initialised that many bytes.
        unsafe { json.set_len(written) };
        json
    }
}

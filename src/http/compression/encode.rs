//! Compresses replies, whole or as they are made.

use std::cell::Cell;
use std::io;

use bytes::Bytes;
use flate2::{Compress, FlushCompress, Status};
use futures_util::StreamExt;
use futures_util::stream::{LocalBoxStream, try_unfold};
use hyper::header::{CONTENT_ENCODING, HeaderValue, VARY};
use zstd_safe::zstd_sys::ZSTD_EndDirective;
use zstd_safe::{CCtx, CParameter, InBuffer, OutBuffer, ResetDirective};

use super::{Coding, GZIP_WINDOW_BITS, Step, append};
use crate::http::Response;
use crate::http::body::Content;
use crate::runtime::pace;

/// A smaller reply fits one packet as it is.
const MIN_COMPRESSED_BYTES: usize = 1 << 10;
/// The most that is read or written between two chances to yield.
const STEP_BYTES: usize = 16 << 10;
/// Room for a header, a trailer, and what a codec kept from earlier steps.
const MIN_ROOM_BYTES: usize = 1 << 10;
/// The lowest level at which zlib-rs fits its Huffman codes to the text.
const GZIP_LEVEL: u32 = 2;
const ZSTD_LEVEL: i32 = 1;
/// 64 KiB. It also bounds a block, which zstd compresses without a pause, and a stream's memory.
const ZSTD_WINDOW_BITS: u32 = 16;

/// How much of the input so far the client must be able to decode.
#[derive(Clone, Copy, PartialEq)]
enum Flush {
    None,
    All,
    AllAndEnd,
}

enum Encoder {
    Gzip(Compress),
    Zstd(CCtx<'static>),
}

impl Encoder {
    fn new(coding: Coding) -> io::Result<Self> {
        Ok(match coding {
            Coding::Gzip => {
                Self::Gzip(Compress::new_gzip(flate2::Compression::new(GZIP_LEVEL), GZIP_WINDOW_BITS))
            }
            Coding::Zstd => {
                let mut context = CCtx::create();
                context.set_parameter(CParameter::CompressionLevel(ZSTD_LEVEL)).map_err(zstd_error)?;
                context.set_parameter(CParameter::WindowLog(ZSTD_WINDOW_BITS)).map_err(zstd_error)?;
                Self::Zstd(context)
            }
        })
    }

    fn reset(&mut self) -> io::Result<()> {
        match self {
            Self::Gzip(stream) => stream.reset(),
            Self::Zstd(context) => _ = context.reset(ResetDirective::SessionOnly).map_err(zstd_error)?,
        }
        Ok(())
    }

    fn step(&mut self, input: &[u8], output: &mut [u8], flush: Flush) -> io::Result<Step> {
        match self {
            Self::Gzip(stream) => {
                let mode = match flush {
                    Flush::None => FlushCompress::None,
                    Flush::All => FlushCompress::Sync,
                    Flush::AllAndEnd => FlushCompress::Finish,
                };
                let before = (stream.total_in(), stream.total_out());
                let status = stream.compress(input, output, mode)?;
                let (read, written) = (stream.total_in() - before.0, stream.total_out() - before.1);
                let (read, written) = (read as usize, written as usize);
                let is_done = match flush {
                    Flush::AllAndEnd => status == Status::StreamEnd,
                    _ => read == input.len() && written < output.len(),
                };
                Ok(Step { read, written, is_done })
            }
            Self::Zstd(context) => {
                let mode = match flush {
                    Flush::None => ZSTD_EndDirective::ZSTD_e_continue,
                    Flush::All => ZSTD_EndDirective::ZSTD_e_flush,
                    Flush::AllAndEnd => ZSTD_EndDirective::ZSTD_e_end,
                };
                let (mut from, mut to) = (InBuffer::around(input), OutBuffer::around(output));
                let held = context.compress_stream2(&mut to, &mut from, mode).map_err(zstd_error)?;
                Ok(Step {
                    read: from.pos(),
                    written: to.pos(),
                    is_done: held == 0 && from.pos() == input.len(),
                })
            }
        }
    }

    async fn encode(&mut self, mut input: &[u8], flush: Flush) -> io::Result<Bytes> {
        let (mut output, room) = (Vec::new(), input.len().clamp(MIN_ROOM_BYTES, STEP_BYTES));
        loop {
            let (part, mode) = match input.len() {
                ..=STEP_BYTES => (input, flush),
                _ => (&input[..STEP_BYTES], Flush::None),
            };
            let step = append(&mut output, room, |room| self.step(part, room, mode))?;
            input = &input[step.read..];
            if mode == flush && step.is_done {
                return Ok(output.into());
            }
            pace().await;
        }
    }
}

fn zstd_error(code: usize) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}

/// One core's encoders. Setting one up costs more than a search's reply does, so one of each coding
/// is kept.
#[derive(Default)]
pub(in crate::http) struct Compressor {
    spare: [Cell<Option<Encoder>>; 2],
}

impl Compressor {
    /// Compresses `response` if it is large enough and the client has `accepted` a coding.
    pub async fn compress(&self, accepted: Option<Coding>, response: &mut Response) {
        let is_small =
            matches!(&response.body().content, Content::Whole(bytes) if bytes.len() < MIN_COMPRESSED_BYTES);
        if is_small || response.headers().contains_key(CONTENT_ENCODING) {
            return;
        }
        response.headers_mut().append(VARY, HeaderValue::from_static("Accept-Encoding"));
        let Some(coding) = accepted else { return };
        match self.replace(coding, &mut response.body_mut().content).await {
            Ok(()) => {
                _ = response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static(coding.name()))
            }
            Err(error) => tracing::warn!(%error, "a reply is sent uncompressed"),
        }
    }

    /// After an error, `content` is as it was.
    async fn replace(&self, coding: Coding, content: &mut Content) -> io::Result<()> {
        match content {
            Content::Whole(bytes) => {
                let spare = &self.spare[coding as usize];
                let mut encoder = spare.take().map_or_else(|| Encoder::new(coding), Ok)?;
                encoder.reset()?;
                *bytes = encoder.encode(bytes, Flush::AllAndEnd).await?;
                spare.set(Some(encoder));
            }
            Content::Streamed(chunks) => {
                let encoder = Encoder::new(coding)?;
                *chunks = encode_each(
                    encoder,
                    std::mem::replace(chunks, futures_util::stream::empty().boxed_local()),
                );
            }
        }
        Ok(())
    }
}

/// Each chunk can be decoded as soon as it arrives. After an error the stream is left without its end.
fn encode_each(
    encoder: Encoder,
    chunks: LocalBoxStream<'static, io::Result<Bytes>>,
) -> LocalBoxStream<'static, io::Result<Bytes>> {
    let encoded = try_unfold(Some((encoder, chunks)), |state| async {
        let Some((mut encoder, mut chunks)) = state else { return Ok(None) };
        Ok(Some(match chunks.next().await.transpose()? {
            Some(chunk) => (encoder.encode(&chunk, Flush::All).await?, Some((encoder, chunks))),
            None => (encoder.encode(&[], Flush::AllAndEnd).await?, None),
        }))
    });
    encoded.boxed_local()
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::http::compression::Decoder;

    fn inflate(decoder: &mut Decoder, input: &[u8], cut_every: usize) -> Vec<u8> {
        let mut inflated = Vec::new();
        for part in input.chunks(cut_every) {
            decoder.feed(Bytes::copy_from_slice(part));
            while !decoder.needs_input() {
                inflated.extend(decoder.inflate().now_or_never().unwrap().unwrap());
            }
        }
        inflated
    }

    #[test]
    fn every_chunk_decodes_at_once_whatever_its_size_and_however_it_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let sizes =
            [0, 0, 1, 1_000, 1_024, STEP_BYTES - 1, STEP_BYTES, STEP_BYTES + 1, 2 * STEP_BYTES, 600_000, 5];
        for coding in [Coding::Gzip, Coding::Zstd] {
            let (mut encoder, mut decoder) = (Encoder::new(coding).unwrap(), Decoder::new(coding));
            for (highest_byte, cut_every) in [(0, 1), (0, usize::MAX), (9, 333), (255, usize::MAX)] {
                for flush in [Flush::All, Flush::AllAndEnd] {
                    for size in sizes {
                        let chunk: Vec<_> = (0..size).map(|_| random.u8(..=highest_byte)).collect();
                        let encoded = encoder.encode(&chunk, flush).now_or_never().unwrap().unwrap();
                        assert!(
                            inflate(&mut decoder, &encoded, cut_every) == chunk,
                            "{coding:?}, {size} bytes"
                        );
                        if flush == Flush::AllAndEnd {
                            decoder.finish().unwrap();
                            encoder.reset().unwrap();
                        } else if size > 0 {
                            decoder.finish().unwrap_err();
                        }
                    }
                }
            }
        }
    }
}

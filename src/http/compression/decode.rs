//! Inflates a request's body in pieces of bounded size, however little it takes on the wire.

use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress, Status};
use zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer};

use super::{Coding, GZIP_WINDOW_BITS, Step, append};
use crate::http::BodyError;
use crate::runtime::pace;

/// About what hyper reads of a plain body at once.
const MAX_PIECE_BYTES: usize = 256 << 10;
/// The most that is read or written between two chances to yield.
const STEP_BYTES: usize = 32 << 10;
/// 8 MiB, RFC 9659's limit for HTTP. A frame's header could otherwise claim 128 MiB of memory.
const MAX_ZSTD_WINDOW_BITS: u32 = 23;

enum Codec {
    Gzip(Decompress),
    Zstd(DCtx<'static>),
}

impl Codec {
    fn new(coding: Coding) -> Result<Self, String> {
        Ok(match coding {
            Coding::Gzip => Self::Gzip(Decompress::new_gzip(GZIP_WINDOW_BITS)),
            Coding::Zstd => {
                let mut context = DCtx::create();
                context.set_parameter(DParameter::WindowLogMax(MAX_ZSTD_WINDOW_BITS)).map_err(zstd_cause)?;
                Self::Zstd(context)
            }
        })
    }

    fn step(&mut self, input: &[u8], output: &mut [u8]) -> Result<Step, String> {
        match self {
            Self::Gzip(member) => {
                let before = (member.total_in(), member.total_out());
                let status = member
                    .decompress(input, output, FlushDecompress::None)
                    .map_err(|error| error.message().unwrap_or("the data is damaged").to_owned())?;
                let (read, written) = (member.total_in() - before.0, member.total_out() - before.1);
                let is_done = status == Status::StreamEnd;
                if is_done {
                    // `reset` would expect a zlib header next.
                    *member = Decompress::new_gzip(GZIP_WINDOW_BITS);
                }
                Ok(Step { read: read as usize, written: written as usize, is_done })
            }
            Self::Zstd(context) => {
                let (mut input, mut output) = (InBuffer::around(input), OutBuffer::around(output));
                let wanted = context.decompress_stream(&mut output, &mut input).map_err(zstd_cause)?;
                Ok(Step { read: input.pos(), written: output.pos(), is_done: wanted == 0 })
            }
        }
    }
}

fn zstd_cause(code: usize) -> String {
    zstd_safe::get_error_name(code).to_lowercase()
}

/// Takes any number of gzip members or zstd frames, one after another.
pub(in crate::http) struct Decoder {
    coding: Coding,
    /// Made at the first read, so that a request without a key costs no memory.
    codec: Option<Codec>,
    input: Bytes,
    /// Whether the last step filled its room, so that the codec may hold more.
    may_hold_output: bool,
    is_within_frame: bool,
}

impl Decoder {
    pub fn new(coding: Coding) -> Box<Self> {
        Box::new(Self {
            coding,
            codec: None,
            input: Bytes::new(),
            may_hold_output: false,
            is_within_frame: false,
        })
    }

    pub fn needs_input(&self) -> bool {
        self.input.is_empty() && !self.may_hold_output
    }

    /// Call it only when [`Self::needs_input`].
    pub fn feed(&mut self, input: Bytes) {
        self.input = input;
    }

    /// The next piece of what has been fed. It may be empty.
    pub async fn inflate(&mut self) -> Result<Bytes, BodyError> {
        let mut piece = Vec::new();
        while !self.needs_input() && piece.len() + STEP_BYTES <= MAX_PIECE_BYTES {
            self.step(&mut piece).map_err(|cause| self.corrupt(cause))?;
            pace().await;
        }
        // An import holds its pieces until they are committed, and counts only their lengths.
        piece.shrink_to_fit();
        Ok(piece.into())
    }

    fn step(&mut self, piece: &mut Vec<u8>) -> Result<(), String> {
        let codec = match &mut self.codec {
            Some(codec) => codec,
            unmade => unmade.insert(Codec::new(self.coding)?),
        };
        let input = &self.input[..self.input.len().min(STEP_BYTES)];
        let step = append(piece, STEP_BYTES, |room| codec.step(input, room))?;
        self.input.advance(step.read);
        self.may_hold_output = step.written == STEP_BYTES && !step.is_done;
        self.is_within_frame = !step.is_done;
        Ok(())
    }

    /// Checks that the body may end here.
    pub fn finish(&self) -> Result<(), BodyError> {
        if self.is_within_frame { Err(self.corrupt("it is cut short".to_owned())) } else { Ok(()) }
    }

    fn corrupt(&self, cause: String) -> BodyError {
        BodyError::Corrupt { coding: self.coding.name(), cause }
    }
}

//! Bodies that stream in both directions.

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use futures_util::stream::{LocalBoxStream, Stream, StreamExt};
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::activity::{Activity, InRequest};
use super::compression::Decoder;
use crate::memory::{MemoryShortage, check_claim};
use crate::runtime::Departure;

/// HTTP/2 takes a piece of a reply only when the client has room for it. So with pieces no larger
/// than this, a slow reader can be told from one that has stopped.
const MAX_STREAM_PIECE_BYTES: usize = 64 << 10;

/// Why a request's body could not be read.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    /// It is over the route's limit.
    #[error("The body is larger than the limit of {0} bytes.")]
    TooLarge(usize),
    /// The connection ended early, or the chunks were malformed.
    #[error("The body could not be read: {}.", std::error::Error::source(.0).unwrap_or(.0))]
    Broken(#[from] hyper::Error),
    /// The client sent no more of it for too long.
    #[error("The body stopped coming before its end.")]
    Stalled,
    /// Other requests hold the memory that it needs.
    #[error(transparent)]
    NoRoom(#[from] MemoryShortage),
    /// It is not what its `Content-Encoding` says.
    #[error("The body is not valid {coding}: {cause}.")]
    Corrupt {
        /// `gzip` or `zstd`.
        coding: &'static str,
        /// What the decoder found.
        cause: String,
    },
}

/// A request's body, inflated if it came compressed. The client sends more only as this is read.
pub struct RequestBody {
    received: Received,
    decoder: Option<Box<Decoder>>,
    client: IpAddr,
    /// All of it, after [`Self::load`].
    loaded: Option<Bytes>,
}

/// A body as it is on the wire.
struct Received {
    /// Taken only by `drop`.
    incoming: Option<Incoming>,
    activity: Rc<Activity>,
}

impl Drop for Received {
    fn drop(&mut self) {
        if self.activity.is_stream && !self.is_at_end() && !self.activity.is_abandoned.get() {
            self.activity.unread_body.set(self.incoming.take());
        }
    }
}

impl Received {
    fn is_at_end(&self) -> bool {
        self.incoming.as_ref().is_none_or(Body::is_end_stream)
    }

    fn declared_length(&self) -> u64 {
        self.incoming.as_ref().map_or(0, |incoming| incoming.size_hint().lower())
    }

    fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, BodyError>> {
        let Some(incoming) = &mut self.incoming else { return Poll::Ready(Ok(None)) };
        loop {
            let frame = Pin::new(&mut *incoming).poll_frame(context);
            self.activity.set_waiting(&self.activity.is_awaiting_body, frame.is_pending());
            let Poll::Ready(frame) = frame else {
                return self.activity.poll_abandoned(context).map(|()| Err(BodyError::Stalled));
            };
            match frame.transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => return Poll::Ready(Ok(Some(data))),
                Some(Err(_trailers)) => {}
                None => {
                    self.activity.set_body_read(true);
                    return Poll::Ready(Ok(None));
                }
            }
        }
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        poll_fn(|context| self.poll_chunk(context)).await
    }
}

impl RequestBody {
    pub(super) fn new(
        incoming: Incoming,
        decoder: Option<Box<Decoder>>,
        activity: Rc<Activity>,
        client: IpAddr,
    ) -> Self {
        activity.set_body_read(incoming.is_end_stream());
        Self { received: Received { incoming: Some(incoming), activity }, decoder, client, loaded: None }
    }

    /// Who sent the request: the socket's peer or, if that is a trusted proxy, whom it speaks for.
    /// An IPv4 client of an IPv6 socket has its IPv4 address.
    pub fn client_address(&self) -> IpAddr {
        self.client
    }

    /// Has the client watched until the handler returns. A reset stream is noticed at once, and a closed
    /// HTTP/1.1 connection within two seconds.
    pub fn departure(&self) -> Departure {
        self.received.activity.is_watched.set(true);
        self.received.activity.departure().clone()
    }

    /// Whether there is nothing to wait for.
    pub fn has_arrived(&self) -> bool {
        self.received.is_at_end()
    }

    /// Receives all of it now, as [`Self::collect`] would, and keeps it for whoever reads it.
    pub async fn load(&mut self, limit: usize) -> Result<(), BodyError> {
        self.loaded = Some(self.gather(limit).await?);
        self.decoder = None;
        Ok(())
    }

    /// The next piece, or none at the end.
    pub async fn next_chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        if let Some(whole) = self.loaded.take() {
            return Ok(Some(whole));
        }
        let Some(decoder) = &mut self.decoder else { return self.received.next_chunk().await };
        loop {
            if decoder.needs_input() {
                match self.received.next_chunk().await? {
                    Some(chunk) => decoder.feed(chunk),
                    None => return decoder.finish().map(|()| None),
                }
            }
            let piece = decoder.inflate().await?;
            // Checked before the last piece is given out, so that a short import is refused whole.
            if decoder.needs_input() && self.received.is_at_end() {
                decoder.finish()?;
            }
            if !piece.is_empty() {
                return Ok(Some(piece));
            }
        }
    }

    /// All of it, if it is no larger than `limit` once inflated. A declared length over `limit` is
    /// refused before any of it is asked for.
    pub async fn collect(mut self, limit: usize) -> Result<Bytes, BodyError> {
        match self.loaded.take_if(|whole| whole.len() <= limit) {
            Some(whole) => Ok(whole),
            None => self.gather(limit).await,
        }
    }

    async fn gather(&mut self, limit: usize) -> Result<Bytes, BodyError> {
        let (mut whole, declared) = (BytesMut::new(), self.received.declared_length());
        while declared.max(whole.len() as u64) <= limit as u64 {
            match self.next_chunk().await? {
                Some(chunk) => {
                    check_claim(whole.len(), chunk.len())?;
                    whole.extend_from_slice(&chunk);
                }
                None => return Ok(whole.freeze()),
            }
        }
        Err(BodyError::TooLarge(limit))
    }
}

/// A reply's body.
pub struct ResponseBody {
    pub(super) content: Content,
    /// The rest of a piece that was too large to give out at once.
    rest: Bytes,
    pub(super) in_request: Option<InRequest>,
}

pub(super) enum Content {
    Whole(Bytes),
    Streamed(LocalBoxStream<'static, std::io::Result<Bytes>>),
}

impl Content {
    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Option<std::io::Result<Bytes>>> {
        match self {
            Self::Whole(bytes) => Poll::Ready((!bytes.is_empty()).then(|| Ok(std::mem::take(bytes)))),
            Self::Streamed(chunks) => chunks.poll_next_unpin(context),
        }
    }
}

impl ResponseBody {
    /// A body of known length.
    pub fn whole(bytes: impl Into<Bytes>) -> Self {
        Self { content: Content::Whole(bytes.into()), rest: Bytes::new(), in_request: None }
    }

    /// A body that is made as the client reads it.
    pub fn streamed(chunks: impl Stream<Item = Bytes> + 'static) -> Self {
        Self::fallible(chunks.map(Ok))
    }

    /// As [`Self::streamed`]. An error closes the connection without the last chunk, or resets the
    /// HTTP/2 stream, so that the client cannot take a part for the whole.
    pub fn fallible(chunks: impl Stream<Item = std::io::Result<Bytes>> + 'static) -> Self {
        Self { content: Content::Streamed(chunks.boxed_local()), rest: Bytes::new(), in_request: None }
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        let Self { content, rest, in_request } = &mut *self;
        let Some(InRequest(stream)) = in_request.as_ref().filter(|request| request.0.is_stream) else {
            return content.poll_piece(context).map_ok(Frame::data);
        };
        // From when a piece is given out until the next is asked for, the client is waited on.
        if stream.is_write_blocked.get() {
            stream.set_waiting(&stream.is_write_blocked, false);
        }
        if rest.is_empty() {
            match ready!(content.poll_piece(context)?) {
                Some(piece) => *rest = piece,
                None => return Poll::Ready(None),
            }
        }
        stream.set_waiting(&stream.is_write_blocked, true);
        Poll::Ready(Some(Ok(Frame::data(rest.split_to(rest.len().min(MAX_STREAM_PIECE_BYTES))))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && matches!(&self.content, Content::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.content {
            Content::Whole(bytes) => SizeHint::with_exact((bytes.len() + self.rest.len()) as u64),
            Content::Streamed(_) => SizeHint::default(),
        }
    }
}

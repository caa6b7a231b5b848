//! Bodies that stream in both directions.

use std::net::IpAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use futures_util::stream::{LocalBoxStream, Stream, StreamExt};
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::activity::{Activity, InRequest};

/// Why a request's body could not be read.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    /// It is over the route's limit.
    #[error("The body is larger than the limit of {0} bytes.")]
    TooLarge(usize),
    /// The connection ended early, or the chunks were malformed.
    #[error("The body could not be read: {}.", std::error::Error::source(.0).unwrap_or(.0))]
    Broken(#[from] hyper::Error),
}

/// A request's body. The client sends more only as this is read.
#[derive(Debug)]
pub struct RequestBody {
    incoming: Incoming,
    activity: Rc<Activity>,
    client: IpAddr,
}

impl RequestBody {
    pub(super) fn new(incoming: Incoming, activity: Rc<Activity>, client: IpAddr) -> Self {
        activity.set_body_read(incoming.is_end_stream());
        Self { incoming, activity, client }
    }

    /// Who sent the request: the socket's peer or, if that is a trusted proxy, whom it speaks for.
    /// An IPv4 client of an IPv6 socket has its IPv4 address.
    pub fn client_address(&self) -> IpAddr {
        self.client
    }

    /// The next piece, or none at the end.
    pub async fn next_chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        loop {
            let frame = std::future::poll_fn(|context| {
                let frame = Pin::new(&mut self.incoming).poll_frame(context);
                self.activity.set_waiting(&self.activity.is_awaiting_body, frame.is_pending());
                frame
            });
            match frame.await.transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => return Ok(Some(data)),
                Some(Err(_trailers)) => {}
                None => {
                    self.activity.set_body_read(true);
                    return Ok(None);
                }
            }
        }
    }

    /// All of it. A declared length over `limit` is refused before any of it is asked for.
    pub async fn collect(mut self, limit: usize) -> Result<Bytes, BodyError> {
        let mut whole = BytesMut::new();
        while whole.len() as u64 + self.incoming.size_hint().lower() <= limit as u64 {
            match self.next_chunk().await? {
                Some(chunk) => whole.extend_from_slice(&chunk),
                None => return Ok(whole.freeze()),
            }
        }
        Err(BodyError::TooLarge(limit))
    }
}

/// A reply's body.
pub struct ResponseBody {
    content: Content,
    pub(super) in_request: Option<InRequest>,
}

enum Content {
    Whole(Bytes),
    Streamed(LocalBoxStream<'static, std::io::Result<Bytes>>),
}

impl ResponseBody {
    /// A body of known length.
    pub fn whole(bytes: impl Into<Bytes>) -> Self {
        Self { content: Content::Whole(bytes.into()), in_request: None }
    }

    /// A body that is made as the client reads it.
    pub fn streamed(chunks: impl Stream<Item = Bytes> + 'static) -> Self {
        Self::fallible(chunks.map(Ok))
    }

    /// As [`Self::streamed`]. An error closes the connection without the last chunk, so that the
    /// client cannot take a part for the whole.
    pub fn fallible(chunks: impl Stream<Item = std::io::Result<Bytes>> + 'static) -> Self {
        Self { content: Content::Streamed(chunks.boxed_local()), in_request: None }
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        match &mut self.content {
            Content::Whole(bytes) => {
                Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes)))))
            }
            Content::Streamed(chunks) => chunks.poll_next_unpin(context).map_ok(Frame::data),
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.content, Content::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.content {
            Content::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Content::Streamed(_) => SizeHint::default(),
        }
    }
}

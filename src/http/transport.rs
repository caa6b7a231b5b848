//! A wire as hyper wants it, mending three things in HTTP/1.1 that hyper has no setting for.
//!
//! People type `filter_by=price:>10` into curl, which sends it as it is, and hyper refuses `<`, `>`
//! and `"` in a target. They are escaped here. And hyper answers a malformed request with no body,
//! so that answer is held back for the server to send one that names the cause. Lastly, hyper drops
//! a `Content-Length` that comes with a `Transfer-Encoding`, so it is noted here to be refused.
//!
//! It also finds out whether the client of a slow request has left, which hyper cannot.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use hyper::StatusCode;
use hyper::header::HeaderValue;
use hyper::rt::{Read, ReadBufCursor, Write};

use super::activity::Activity;
use super::wire::Wire;
use crate::runtime::{PeerState, pace};

pub(super) struct Transport<'a> {
    wire: &'a mut Wire,
    activity: &'a Activity,
    /// None for HTTP/2.
    mending: Option<&'a mut Mending>,
    /// Escaped bytes that hyper has not taken yet.
    escaped: Bytes,
}

impl<'a> Transport<'a> {
    pub fn new(wire: &'a mut Wire, activity: &'a Activity, mending: Option<&'a mut Mending>) -> Self {
        Self { wire, activity, mending, escaped: Bytes::new() }
    }

    /// A client that has closed looks like one that has only shut its own half and awaits its reply.
    /// But only the first answers data with a reset. Every reply begins with `H`, so that is sent early.
    /// Call it only while the next thing to be written is a reply's head.
    #[cold]
    fn look_for_client(&mut self, context: &mut Context<'_>) {
        let Some(mending) = &mut self.mending else { return };
        if !mending.is_a_byte_ahead && self.wire.peer_state() == PeerState::Finished {
            let sent = self.wire.poll_write(context, &[IoSlice::new(b"H")]);
            mending.is_a_byte_ahead = matches!(sent, Poll::Ready(Ok(1)));
        }
        if self.wire.peer_state() == PeerState::Gone {
            self.activity.departure().announce();
        }
    }
}

/// What has been seen of an HTTP/1.1 connection's bytes.
pub(super) struct Mending {
    in_request_line: bool,
    notes_origin: bool,
    /// The last head's `Origin`, for the answer to one that hyper cannot parse.
    pub origin: Option<HeaderValue>,
    /// The status of the answer that was held back.
    pub refusal: Option<StatusCode>,
    /// Whether the first byte of the next reply has been sent.
    is_a_byte_ahead: bool,
}

impl Mending {
    pub fn new(notes_origin: bool) -> Self {
        Self { in_request_line: false, notes_origin, origin: None, refusal: None, is_a_byte_ahead: false }
    }

    /// A copy of `received` with its part of a request line escaped, if that changes anything.
    fn escape(&mut self, received: &[u8], activity: &Activity) -> Option<Bytes> {
        if activity.expects_request.replace(false) {
            let method = received.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
            self.in_request_line = received[method..].starts_with(b" /");
            self.origin = None;
            // This sees only the part of a head that came first. If that misses the header, hyper is
            // still safe: it reads the chunks and then closes the connection.
            activity
                .has_content_length
                .set(!received.starts_with(b"GET ") && header_in(received, "content-length").is_some());
        }
        if self.notes_origin && self.origin.is_none() && activity.requests() == 0 {
            self.origin = origin_in(received);
        }
        if !self.in_request_line {
            return None;
        }
        let line_end = memchr::memchr(b'\n', received);
        self.in_request_line = line_end.is_none();
        let (line, rest) = received.split_at(line_end.unwrap_or(received.len()));
        memchr::memchr3(b'<', b'>', b'"', line)?;
        let escape = |byte| match byte {
            b'<' | b'>' | b'"' => percent_encoding::percent_encode_byte(byte).as_bytes().to_vec(),
            _ => vec![byte],
        };
        Some(line.iter().copied().flat_map(escape).chain(rest.iter().copied()).collect())
    }
}

/// A header's value, from part of a head that may be malformed.
fn header_in<'a>(head: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut lines = head.split(|&byte| byte == b'\n').take_while(|line| !line.trim_ascii().is_empty());
    lines.find_map(|line| {
        let (start, rest) = line.split_at_checked(name.len())?;
        rest.strip_prefix(b":")
            .filter(|_| start.eq_ignore_ascii_case(name.as_bytes()))
            .map(<[u8]>::trim_ascii)
    })
}

pub(super) fn origin_in(head: &[u8]) -> Option<HeaderValue> {
    HeaderValue::from_bytes(header_in(head, "origin")?).ok()
}

/// The status of hyper's own answer to a malformed request. Every 4xx of ours has a content type.
fn bare_refusal(written: &[u8]) -> Option<StatusCode> {
    let status = written.strip_prefix(b"HTTP/1.1 ")?.get(..3).filter(|status| status[0] == b'4')?;
    let is_bare = written.ends_with(b"\r\n\r\n") && memchr::memmem::find(written, b"content-type").is_none();
    StatusCode::from_bytes(status).ok().filter(|_| is_bare)
}

impl Read for Transport<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { wire, activity, mending, escaped: unread } = &mut *self;
        if mending.is_none() {
            // HTTP/2 reads frames for as long as there are any, so it is made to yield here.
            ready!(pin!(pace()).poll(context));
        }
        if unread.is_empty() {
            let room = buffer.initialize_unfilled();
            let count = ready!(wire.poll_read(context, room))?;
            activity.note_progress();
            let Some(escaped) = mending.as_mut().and_then(|mending| mending.escape(&room[..count], activity))
            else {
                // SAFETY: all of the unfilled part was initialised above, and `count` is within it.
                unsafe { buffer.advance(count) };
                return Poll::Ready(Ok(()));
            };
            *unread = escaped;
        }
        let count = unread.len().min(buffer.remaining());
        buffer.put_slice(&unread[..count]);
        unread.advance(count);
        Poll::Ready(Ok(()))
    }
}

impl Write for Transport<'_> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.mending.as_mut().is_some_and(|mending| std::mem::take(&mut mending.is_a_byte_ahead)) {
            return Poll::Ready(Ok(1));
        }
        if let (Some(mending), [only]) = (&mut self.mending, slices)
            && let Some(status) = bare_refusal(only)
        {
            mending.refusal = Some(status);
            return Poll::Ready(Ok(only.len()));
        }
        let written = self.wire.poll_write(context, slices);
        self.activity.set_waiting(&self.activity.is_write_blocked, written.is_pending());
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes only once it has written all that it had.
        if self.activity.is_look_due.take() && self.activity.is_watched.get() {
            self.look_for_client(context);
        }
        let flushed = self.wire.poll_flush(context);
        // hyper flushes at every poll, and one with nothing to send is no progress.
        if flushed.is_pending() || self.activity.is_write_blocked.get() {
            self.activity.set_waiting(&self.activity.is_write_blocked, flushed.is_pending());
        }
        flushed
    }

    /// The server closes the socket, as it may have more to say.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

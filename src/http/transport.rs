//! A socket as hyper wants it, mending three things that hyper has no setting for.
//!
//! People type `filter_by=price:>10` into curl, which sends it as it is, and hyper refuses `<`, `>`
//! and `"` in a target. They are escaped here. And hyper answers a malformed request with no body,
//! so that answer is held back for the server to send one that names the cause. Lastly, hyper drops
//! a `Content-Length` that comes with a `Transfer-Encoding`, so it is noted here to be refused.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use futures_util::io::{AsyncRead, AsyncWrite};
use hyper::StatusCode;
use hyper::rt::{Read, ReadBufCursor, Write};

use super::activity::Activity;
use crate::runtime::Socket;

pub(super) struct Transport<'a> {
    socket: &'a mut Socket,
    activity: &'a Activity,
    in_request_line: bool,
    /// Escaped bytes that hyper has not taken yet.
    escaped: Bytes,
    /// The status of the answer that was held back.
    refusal: &'a mut Option<StatusCode>,
}

impl<'a> Transport<'a> {
    pub fn new(socket: &'a mut Socket, activity: &'a Activity, refusal: &'a mut Option<StatusCode>) -> Self {
        Self { socket, activity, in_request_line: false, escaped: Bytes::new(), refusal }
    }

    /// A copy of `received` with its part of a request line escaped, if that changes anything.
    fn escape(&mut self, received: &[u8]) -> Option<Bytes> {
        if self.activity.expects_request.replace(false) {
            let method = received.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
            self.in_request_line = received[method..].starts_with(b" /");
            self.activity
                .has_content_length
                .set(!received.starts_with(b"GET ") && has_content_length(received));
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

/// Looks only at the part of a head that came first. If that misses one, hyper is still safe: it
/// reads the chunks and then closes the connection.
fn has_content_length(head: &[u8]) -> bool {
    const NAME: &[u8] = b"content-length:";
    let mut lines = head.split(|&byte| byte == b'\n').take_while(|line| !line.trim_ascii().is_empty());
    lines.any(|line| line.get(..NAME.len()).is_some_and(|start| start.eq_ignore_ascii_case(NAME)))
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
        if self.escaped.is_empty() {
            let room = buffer.initialize_unfilled();
            let count = ready!(Pin::new(&mut *self.socket).poll_read(context, room))?;
            self.activity.note_progress();
            let Some(escaped) = self.escape(&room[..count]) else {
                // SAFETY: all of the unfilled part was initialised above, and `count` is within it.
                unsafe { buffer.advance(count) };
                return Poll::Ready(Ok(()));
            };
            self.escaped = escaped;
        }
        let count = self.escaped.len().min(buffer.remaining());
        buffer.put_slice(&self.escaped[..count]);
        self.escaped.advance(count);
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
        if let [only] = slices
            && let Some(status) = bare_refusal(only)
        {
            *self.refusal = Some(status);
            return Poll::Ready(Ok(only.len()));
        }
        let written = Pin::new(&mut *self.socket).poll_write_vectored(context, slices);
        self.activity.set_waiting(&self.activity.is_write_blocked, written.is_pending());
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The server closes the socket, as it may have more to say.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

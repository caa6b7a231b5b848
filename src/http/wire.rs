//! A connection's bytes, plain or through TLS, and how it begins and ends.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_rustls::TlsAcceptor;
use futures_rustls::server::TlsStream;
use futures_util::future::Either;
use futures_util::io::BufReader;
use futures_util::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use rustls::{ContentType, ServerConfig};

use super::tls::ALPN_HTTP2;
use crate::runtime::{PeerState, Socket, pace, peer_state, timeout};

/// From the connection's start to the end of its TLS handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client that does not read may delay TLS's closing message.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// The size of hyper's own first read, so that it is given the same piece.
const FIRST_READ_BYTES: usize = 8 << 10;
/// The most that a TLS record holds. rustls alone would ask the socket for 4 KiB at a time.
const RECORD_BYTES: usize = 16 << 10;

type Encrypted = TlsStream<BufReader<Socket>>;

pub(super) struct Wire {
    link: Either<Socket, Box<Encrypted>>,
    /// Bytes that were read to tell the protocol, and are still to be given out.
    read_ahead: Bytes,
}

/// What a client turned out to speak.
pub(super) enum Protocol {
    Http1,
    Http2,
    /// Anything but TLS, on a port that requires it.
    Unencrypted,
}

impl Wire {
    /// Makes the handshake if there is `tls`, and finds the protocol.
    pub async fn open(socket: Socket, tls: Option<&Arc<ServerConfig>>) -> io::Result<(Self, Protocol)> {
        let Some(config) = tls else { return Self::open_plain(socket).await };
        // Boxed, or every plain connection's task would have room for a TLS session.
        let handshake = Box::pin(Self::open_tls(socket, config.clone()));
        timeout(HANDSHAKE_TIMEOUT, handshake).await.ok_or(ErrorKind::TimedOut)?
    }

    async fn open_plain(mut socket: Socket) -> io::Result<(Self, Protocol)> {
        let (mut first, mut filled) = (vec![0; FIRST_READ_BYTES], 0);
        while filled < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(&first[..filled]) {
            match socket.read(&mut first[filled..]).await? {
                0 => break,
                count => filled += count,
            }
        }
        first.truncate(filled);
        let protocol = if first.starts_with(HTTP2_PREFACE) { Protocol::Http2 } else { Protocol::Http1 };
        Ok((Self { link: Either::Left(socket), read_ahead: first.into() }, protocol))
    }

    async fn open_tls(socket: Socket, config: Arc<ServerConfig>) -> io::Result<(Self, Protocol)> {
        let mut socket = BufReader::with_capacity(RECORD_BYTES, socket);
        let first = socket.fill_buf().await?;
        if first.first().is_some_and(|&kind| ContentType::from(kind) != ContentType::Handshake) {
            let read_ahead = Bytes::copy_from_slice(first);
            return Ok((Self { link: Either::Left(socket.into_inner()), read_ahead }, Protocol::Unencrypted));
        }
        let stream = Box::new(TlsAcceptor::from(config).accept(socket).await?);
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(ALPN_HTTP2);
        let protocol = if is_http2 { Protocol::Http2 } else { Protocol::Http1 };
        Ok((Self { link: Either::Right(stream), read_ahead: Bytes::new() }, protocol))
    }

    pub fn is_tls(&self) -> bool {
        matches!(self.link, Either::Right(_))
    }

    pub fn peer_state(&self) -> PeerState {
        peer_state(match &self.link {
            Either::Left(socket) => socket,
            Either::Right(stream) => stream.get_ref().0.get_ref(),
        })
    }

    pub fn read_ahead(&self) -> &[u8] {
        &self.read_ahead
    }

    pub fn poll_read(&mut self, context: &mut Context<'_>, room: &mut [u8]) -> Poll<io::Result<usize>> {
        if !self.read_ahead.is_empty() {
            let count = self.read_ahead.len().min(room.len());
            self.read_ahead.copy_to_slice(&mut room[..count]);
            if self.read_ahead.is_empty() {
                self.read_ahead = Bytes::new();
            }
            return Poll::Ready(Ok(count));
        }
        match &mut self.link {
            Either::Left(socket) => Pin::new(socket).poll_read(context, room),
            Either::Right(stream) => poll_records(stream, context, room),
        }
    }

    pub fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.link).poll_write_vectored(context, slices)
    }

    /// Sends what TLS has taken and the socket had no room for.
    pub fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &mut self.link {
            Either::Left(_) => Poll::Ready(Ok(())),
            Either::Right(stream) => Pin::new(stream).poll_flush(context),
        }
    }

    /// Ends a connection on which nothing more is expected.
    pub async fn close(mut self) {
        if self.is_tls() {
            timeout(CLOSE_TIMEOUT, self.link.close()).await;
        }
    }

    /// Closing a socket with unread bytes resets it, and the client may never see what it was sent
    /// last. So whatever still comes is read and dropped, for at most `linger`.
    pub async fn say_last_and_drain(mut self, last: &[u8], linger: Duration) {
        let farewell = async {
            self.link.write_all(last).await?;
            self.link.close().await?;
            let mut discarded = vec![0; 64 << 10];
            while self.link.read(&mut discarded).await? > 0 {
                pace().await;
            }
            io::Result::Ok(())
        };
        timeout(linger, farewell).await;
    }
}

/// Reads on for as long as records are large, since each piece of an import becomes a batch. After
/// a small one, such as a search, another read would only be a wasted system call.
fn poll_records(
    stream: &mut Encrypted,
    context: &mut Context<'_>,
    room: &mut [u8],
) -> Poll<io::Result<usize>> {
    let mut filled = 0;
    loop {
        let count = match Pin::new(&mut *stream).poll_read(context, &mut room[filled..]) {
            Poll::Ready(Ok(count)) => count,
            // Many clients leave without TLS's closing message. HTTP's own framing shows a cut.
            Poll::Ready(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => 0,
            // What has been read is given out first. A broken stream fails again at the next read.
            _ if filled > 0 => 0,
            other => ready!(other)?,
        };
        filled += count;
        if count < RECORD_BYTES / 4 || filled == room.len() {
            return Poll::Ready(Ok(filled));
        }
    }
}

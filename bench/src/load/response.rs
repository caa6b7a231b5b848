//! Finds where an HTTP/1.1 response ends, without copying or decoding its body.

use std::mem::MaybeUninit;

use anyhow::{Context, Result, anyhow, ensure};
use httparse::Status;

const HEADERS_MAX: usize = 100;

/// A response that has arrived whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Response {
    pub status: u16,
    /// The offset of the body.
    pub body: usize,
    /// The offset just past the response.
    pub end: usize,
    pub keep_alive: bool,
}

#[derive(Clone, Copy)]
enum Body {
    /// Ends at `Response::end`.
    Sized,
    /// The first chunk that has not arrived whole starts at `Response::end`.
    Chunked,
    UntilClose,
}

/// Follows one response as it arrives, resuming where it left off.
#[derive(Default)]
pub struct Framer {
    head: Option<(Response, Body)>,
}

impl Framer {
    /// Takes every byte received since the request was sent, and whether the server has closed
    /// the connection. Returns the response once it is whole, and is then ready for the next.
    pub fn advance(&mut self, received: &[u8], closed: bool) -> Result<Option<Response>> {
        if self.head.is_none() {
            self.head = parse_head(received)?;
        }
        let Some((response, body)) = &mut self.head else { return Ok(None) };
        let whole = match body {
            Body::Sized => received.len() >= response.end,
            Body::Chunked => skip_chunks(received, &mut response.end)?,
            Body::UntilClose => {
                response.end = received.len();
                closed
            }
        };
        Ok(self.head.take_if(|_| whole).map(|(response, _)| response))
    }
}

fn parse_head(received: &[u8]) -> Result<Option<(Response, Body)>> {
    let mut headers = [const { MaybeUninit::uninit() }; HEADERS_MAX];
    let mut head = httparse::Response::new(&mut []);
    let parsed = httparse::ParserConfig::default().parse_response_with_uninit_headers(
        &mut head,
        received,
        &mut headers,
    );
    let Status::Complete(length) = parsed.context("the reply is not HTTP")? else { return Ok(None) };

    let status = head.code.unwrap_or_default();
    let mut response = Response { status, body: length, end: length, keep_alive: head.version == Some(1) };
    let mut body = if matches!(status, 204 | 304) { Body::Sized } else { Body::UntilClose };
    for header in head.headers.iter() {
        if header.name.eq_ignore_ascii_case("transfer-encoding") {
            (body, response.end) = (Body::Chunked, length);
        } else if header.name.eq_ignore_ascii_case("content-length") && matches!(body, Body::UntilClose) {
            let size = str::from_utf8(header.value).ok().and_then(|size| size.trim().parse::<u32>().ok());
            (body, response.end) = (Body::Sized, length + size.context("bad Content-Length")? as usize);
        } else if header.name.eq_ignore_ascii_case("connection") {
            response.keep_alive = !header.value.eq_ignore_ascii_case(b"close");
        }
    }
    response.keep_alive &= !matches!(body, Body::UntilClose);
    Ok(Some((response, body)))
}

/// Moves `offset` past each whole chunk. Returns whether it has passed the last, and its trailers.
fn skip_chunks(received: &[u8], offset: &mut usize) -> Result<bool> {
    loop {
        let rest = &received[*offset..];
        let parsed = httparse::parse_chunk_size(rest).map_err(|_| anyhow!("bad chunk size"))?;
        let Status::Complete((line, size)) = parsed else { return Ok(false) };
        if size == 0 {
            // The blank line follows the size's own line end if there are no trailers.
            let blank = rest[line - 2..].windows(4).position(|bytes| bytes == b"\r\n\r\n");
            *offset += blank.map_or(0, |position| line + position + 2);
            return Ok(blank.is_some());
        }
        let end = line + u32::try_from(size).context("bad chunk size")? as usize + 2;
        let Some(chunk) = rest.get(..end) else { return Ok(false) };
        ensure!(chunk.ends_with(b"\r\n"), "a chunk is longer than its size");
        *offset += end;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_ends_at_its_last_byte_however_it_arrives() {
        let mut framer = Framer::default();
        for (wire, status, keep_alive) in [
            ("HTTP/1.1 200 OK\r\ncontent-LENGTH: 5\r\n\r\nhello", 200, true),
            ("HTTP/1.1 503 Busy\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", 503, false),
            ("HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\nx", 200, false),
            ("HTTP/1.1 204 No Content\r\n\r\n", 204, true),
            // The second chunk's data looks like the end of the body.
            (
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nA;x=1\r\n0123456789\r\n5\r\n0\r\n\r\n\r\n0\r\n\r\n",
                200,
                true,
            ),
            (
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nTrailer: 1\r\n\r\n",
                200,
                true,
            ),
        ] {
            let body = wire.find("\r\n\r\n").unwrap() + 4;
            let expected = Some(Response { status, body, end: wire.len(), keep_alive });
            let wire = wire.as_bytes();
            assert_eq!(framer.advance(wire, false).unwrap(), expected);
            for length in 0..wire.len() {
                assert_eq!(framer.advance(&wire[..length], false).unwrap(), None, "after {length} bytes");
            }
            assert_eq!(framer.advance(wire, false).unwrap(), expected);
        }
    }

    #[test]
    fn a_body_without_a_length_ends_with_the_connection() {
        let wire = b"HTTP/1.1 200 OK\r\n\r\nhello";
        let mut framer = Framer::default();
        assert_eq!(framer.advance(wire, false).unwrap(), None);
        let response = framer.advance(wire, true).unwrap().unwrap();
        assert_eq!((response.end, response.keep_alive), (wire.len(), false));
    }

    #[test]
    fn malformed_responses_are_errors() {
        for wire in [
            "SSH-2.0\r\n",
            "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nxyz\r\n",
        ] {
            assert!(Framer::default().advance(wire.as_bytes(), false).is_err(), "{wire:?}");
        }
    }
}

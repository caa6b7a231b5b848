//! One keep-alive connection, with at most one request in flight.

use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use super::response::{Framer, Response};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const BUFFER_BYTES: usize = 32 << 10;
const RESPONSE_BYTES_MAX: usize = 256 << 20;

/// A non-blocking socket and the state of its exchange.
pub struct Connection<'a> {
    stream: TcpStream,
    unsent: &'a [u8],
    buffer: Vec<u8>,
    filled: usize,
    framer: Framer,
}

impl<'a> Connection<'a> {
    /// Connects, and registers for edge-triggered events.
    pub fn open(address: SocketAddr, registry: &Registry, token: Token) -> Result<Self> {
        let stream = std::net::TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)
            .with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let mut stream = TcpStream::from_std(stream);
        // Writability raises an event only after a write has blocked, so it costs nothing to ask.
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { stream, unsent: &[], buffer: vec![0; BUFFER_BYTES], filled: 0, framer: Framer::default() })
    }

    /// Starts an exchange.
    pub fn send(&mut self, request: &'a [u8]) -> Result<()> {
        self.unsent = request;
        self.filled = 0;
        self.flush()
    }

    /// Writes as much of the request as the socket takes.
    pub fn flush(&mut self) -> Result<()> {
        while !self.unsent.is_empty() {
            match self.stream.write(self.unsent) {
                Ok(written) => self.unsent = &self.unsent[written..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Reads what has arrived, and returns the response if it is whole. The usual cost is one
    /// system call, as nothing can follow a whole response.
    pub fn receive(&mut self) -> Result<Option<Response>> {
        loop {
            if self.filled == self.buffer.len() {
                ensure!(self.filled < RESPONSE_BYTES_MAX, "a reply is over {} MiB", RESPONSE_BYTES_MAX >> 20);
                self.buffer.resize(self.filled * 2, 0);
            }
            let read = match self.stream.read(&mut self.buffer[self.filled..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                result => result?,
            };
            self.filled += read;
            if let Some(response) = self.framer.advance(&self.buffer[..self.filled], read == 0)? {
                ensure!(response.end == self.filled, "the server sent bytes after the end of a reply");
                return Ok(Some(response));
            }
            ensure!(read > 0, "the server closed the connection before the end of a reply");
        }
    }

    /// The body of the response just received, chunk sizes and all.
    pub fn body(&self, response: Response) -> &[u8] {
        &self.buffer[response.body..response.end]
    }
}

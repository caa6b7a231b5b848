//! One keep-alive connection, with at most one request in flight.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

use super::response::{Framer, Response};
use crate::http::Endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const BUFFER_BYTES: usize = 32 << 10;
const RESPONSE_BYTES_MAX: usize = 256 << 20;

/// An endpoint, resolved once for all of its connections.
pub struct Peer {
    address: SocketAddr,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
}

impl Peer {
    pub fn of(endpoint: &Endpoint) -> Result<Self> {
        let address = endpoint.address()?;
        let host = endpoint.authority.rsplit_once(':').unwrap_or_default().0;
        let name = ServerName::try_from(host.to_owned()).unwrap_or_else(|_| address.ip().into());
        Ok(Self { address, tls: endpoint.tls.clone().map(|config| (config, name)) })
    }

    /// Blocks until the handshake is over, so that no request is charged for it.
    fn handshake(&self, stream: &mut std::net::TcpStream) -> Result<Option<ClientConnection>> {
        let Some((config, name)) = self.tls.clone() else { return Ok(None) };
        let mut session = ClientConnection::new(config, name)?;
        session.set_buffer_limit(None);
        stream.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        while session.is_handshaking() {
            session.complete_io(stream).with_context(|| format!("no TLS handshake with {}", self.address))?;
        }
        Ok(Some(session))
    }
}

/// A non-blocking socket and the state of its exchange.
pub struct Connection<'a> {
    /// Only TLS reads through the buffer: rustls would ask the socket for 4 KiB at a time.
    stream: BufReader<TcpStream>,
    tls: Option<ClientConnection>,
    unsent: &'a [u8],
    buffer: Vec<u8>,
    filled: usize,
    framer: Framer,
}

impl<'a> Connection<'a> {
    /// Connects, and registers for edge-triggered events.
    pub fn open(peer: &Peer, registry: &Registry, token: Token) -> Result<Self> {
        let mut stream = std::net::TcpStream::connect_timeout(&peer.address, CONNECT_TIMEOUT)
            .with_context(|| format!("cannot connect to {}", peer.address))?;
        stream.set_nodelay(true)?;
        let tls = peer.handshake(&mut stream)?;
        stream.set_nonblocking(true)?;
        let mut stream = TcpStream::from_std(stream);
        // Writability raises an event only after a write has blocked, so it costs nothing to ask.
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        let stream = BufReader::with_capacity(if tls.is_some() { BUFFER_BYTES } else { 0 }, stream);
        Ok(Self {
            stream,
            tls,
            unsent: &[],
            buffer: vec![0; BUFFER_BYTES],
            filled: 0,
            framer: Framer::default(),
        })
    }

    /// Starts an exchange.
    pub fn send(&mut self, request: &'a [u8]) -> Result<()> {
        self.unsent = request;
        self.filled = 0;
        self.flush()
    }

    /// Writes as much of the request as the socket takes.
    pub fn flush(&mut self) -> Result<()> {
        match self.write() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            result => Ok(result?),
        }
    }

    fn write(&mut self) -> io::Result<()> {
        if let Some(session) = &mut self.tls {
            session.writer().write_all(std::mem::take(&mut self.unsent))?;
            while session.wants_write() {
                session.write_tls(self.stream.get_mut())?;
            }
        }
        while !self.unsent.is_empty() {
            self.unsent = &self.unsent[self.stream.get_mut().write(self.unsent)?..];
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
            let read = match self.read() {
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

    /// One read into the buffer's free part.
    fn read(&mut self) -> io::Result<usize> {
        let room = &mut self.buffer[self.filled..];
        let Some(session) = &mut self.tls else { return self.stream.get_mut().read(room) };
        while session.wants_read() && session.read_tls(&mut self.stream)? > 0 {
            session.process_new_packets().map_err(io::Error::other)?;
        }
        session.reader().read(room)
    }

    /// The body of the response just received, chunk sizes and all.
    pub fn body(&self, response: Response) -> &[u8] {
        &self.buffer[response.body..response.end]
    }
}

//! A listening socket for each core, all on one port.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};

use socket2::{Domain, Type};

use super::machine::StartError;

const BACKLOG: i32 = 4096;

/// A connection, on the core that accepted it.
pub type Socket = glommio::net::TcpStream;

/// What the kernel knows of a connection's other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerState {
    /// It has not said that it is leaving.
    Open,
    /// It will send no more. It has closed the connection, or only its own half.
    Finished,
    /// The connection has been reset, or has failed.
    Gone,
}

/// Looks without reading or waiting.
pub fn peer_state(socket: &Socket) -> PeerState {
    let mut asked = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLRDHUP, revents: 0 };
    // SAFETY: the pointer is to one entry, which outlives the call. A failure leaves it without events.
    unsafe { libc::poll(&raw mut asked, 1, 0) };
    match asked.revents {
        0 => PeerState::Open,
        libc::POLLRDHUP => PeerState::Finished,
        _ => PeerState::Gone,
    }
}

/// Binds `count` sockets to one address, and returns the address with its port resolved. The
/// kernel spreads new connections over them.
pub fn bind_listeners(
    address: SocketAddr,
    count: usize,
) -> Result<(SocketAddr, Vec<TcpListener>), StartError> {
    let bind = |address: SocketAddr, is_first: bool| -> io::Result<TcpListener> {
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_tcp_nodelay(true)?;
        // The first socket shares the port only once it is bound. Were it shared from the start, a
        // second server would silently get half the connections, and not an error.
        socket.set_reuse_port(!is_first)?;
        socket.bind(&address.into())?;
        if is_first {
            socket.set_reuse_port(true)?;
        }
        socket.listen(BACKLOG)?;
        Ok(socket.into())
    };
    let bind_all = || {
        let mut listeners = vec![bind(address, true)?];
        let resolved = listeners[0].local_addr()?;
        while listeners.len() < count {
            listeners.push(bind(resolved, false)?);
        }
        Ok((resolved, listeners))
    };
    bind_all().map_err(|source: io::Error| match source.kind() {
        ErrorKind::AddrInUse => StartError::AddressInUse(address),
        _ => StartError::Listen { address, source },
    })
}

/// A listening socket on this core's reactor.
#[derive(Debug)]
pub struct Listener(glommio::net::TcpListener);

impl Listener {
    /// Takes over one of [`bind_listeners`]'s sockets.
    pub fn new(socket: TcpListener) -> Self {
        // SAFETY: `into_raw_fd` gives up an open listening socket, so the new value is its only owner.
        Self(unsafe { glommio::net::TcpListener::from_raw_fd(socket.into_raw_fd()) })
    }

    /// The next connection, and its peer's address in canonical form.
    pub async fn accept(&self) -> io::Result<(Socket, IpAddr)> {
        let socket = self.0.accept().await?;
        // A socket has no peer only if the client has reset it already.
        let peer = socket.peer_addr().or(Err(ErrorKind::ConnectionAborted))?;
        Ok((socket, peer.ip().to_canonical()))
    }
}

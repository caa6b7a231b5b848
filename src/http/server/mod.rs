//! Accepts connections on one core, serves them, and winds them down.

#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::future::poll_fn;
use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select;
use slab::Slab;

use super::activity::Activity;
use super::compression::Compressor;
use super::wire::{Protocol, Wire};
use super::{Compression, Cors, Handler, Tls, TrustedProxies};
use crate::meters::{Connections, list_connections_with};
use crate::runtime::{Listener, Notify, Priority, Socket, pace, sleep, spawn, timeout};

const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// When connections are short, one in so many may be closed at a time, since finding them takes a scan.
const EVICTED_ONE_IN: usize = 16;

/// How requests are served. Each core has its own copy.
#[derive(Clone, Debug)]
pub struct ServerOptions {
    /// Whose word is taken for a client's address.
    pub trusted_proxies: TrustedProxies,
    /// Which pages may read replies.
    pub cors: Cors,
    /// Whose replies are compressed.
    pub compression: Compression,
}

/// One core's HTTP server.
pub struct Server<H> {
    pub(super) handler: Rc<H>,
    pub(super) options: ServerOptions,
    pub(super) compressor: Compressor,
    tls: Option<Arc<rustls::ServerConfig>>,
    max_connections: usize,
    connections: RefCell<Slab<(IpAddr, Rc<Activity>)>>,
    accepted: Cell<u64>,
    /// Of all HTTP/2 connections.
    pub(super) streams: RefCell<Slab<Rc<Activity>>>,
    seconds: Rc<Cell<u64>>,
    is_stopping: Cell<bool>,
    /// Notified when a connection ends, and at the stop.
    changed: Notify,
}

impl<H: Handler> Server<H> {
    /// Starts serving. At `max_connections`, idle ones give way; if there are none, new clients wait
    /// in the kernel's backlog.
    pub fn start(
        listener: Listener,
        handler: H,
        options: ServerOptions,
        tls: Option<&Tls>,
        max_connections: usize,
    ) -> Rc<Self> {
        let server = Rc::new(Self {
            handler: Rc::new(handler),
            options,
            compressor: Compressor::default(),
            tls: tls.map(Tls::config_for_core),
            max_connections,
            connections: RefCell::default(),
            accepted: Cell::new(0),
            streams: RefCell::default(),
            seconds: Rc::default(),
            is_stopping: Cell::new(false),
            changed: Notify::default(),
        });
        let listed = Rc::downgrade(&server);
        list_connections_with(move |most| {
            listed.upgrade().map(|server| server.list(most)).unwrap_or_default()
        });
        let running = server.clone();
        spawn(Priority::Serve, async move {
            let stopped = running.changed.until(|| running.is_stopping.get());
            select(pin!(stopped), pin!(running.accept(&listener))).await;
        });
        spawn(Priority::Serve, server.clone().sweep());
        server
    }

    /// Takes no more connections, and gives the requests under way `grace` to finish.
    pub async fn stop(&self, grace: Duration) {
        self.is_stopping.set(true);
        self.changed.notify();
        self.connections.borrow().iter().for_each(|(_, (_, activity))| activity.wake());
        if timeout(grace, self.changed.until(|| self.connections.borrow().is_empty())).await.is_none() {
            tracing::warn!(
                connections = self.connections.borrow().len(),
                "stopping with requests unfinished"
            );
        }
    }

    fn list(&self, most: usize) -> Connections {
        let open = self.connections.borrow();
        let listed = open.iter().take(most).map(|(_, (peer, activity))| activity.describe(*peer)).collect();
        Connections { open: open.len(), limit: self.max_connections, accepted: self.accepted.get(), listed }
    }

    async fn accept(self: &Rc<Self>, listener: &Listener) {
        let has_room = || self.connections.borrow().len() < self.max_connections;
        let mut last_warning = None;
        loop {
            while !has_room() {
                self.evict_unused();
                timeout(ACCEPT_RETRY, self.changed.until(has_room)).await;
            }
            match listener.accept().await {
                Ok((socket, peer)) => self.add_connection(socket, peer),
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    let minute = Some(self.seconds.get() / 60);
                    if std::mem::replace(&mut last_warning, minute) != minute {
                        tracing::warn!(%error, "cannot accept a connection");
                    }
                    // Descriptors or memory have run out, and storage may need them too.
                    self.evict_unused();
                    sleep(ACCEPT_RETRY).await;
                }
            }
            pace().await;
        }
    }

    /// Closes some of the connections that have been idle or stalled for longest.
    fn evict_unused(&self) {
        let open = self.connections.borrow();
        let mut unused: Vec<_> = open
            .iter()
            .filter_map(|(_, (_, activity))| Some((activity.unused_seconds()?, activity)))
            .collect();
        unused.sort_unstable_by_key(|&(seconds, _)| Reverse(seconds));
        unused.iter().take(open.len().div_ceil(EVICTED_ONE_IN)).for_each(|(_, activity)| activity.evict());
    }

    fn add_connection(self: &Rc<Self>, socket: Socket, peer: IpAddr) {
        let (server, activity) = (self.clone(), Activity::new(self.seconds.clone()));
        let key = self.connections.borrow_mut().insert((peer, activity.clone()));
        self.accepted.set(self.accepted.get() + 1);
        spawn(Priority::Serve, async move {
            // A panic in a streamed reply costs its connection, and nothing more.
            AssertUnwindSafe(server.serve(socket, peer, &activity)).catch_unwind().await.ok();
            server.connections.borrow_mut().remove(key);
            server.changed.notify();
        });
    }

    async fn sweep(self: Rc<Self>) {
        loop {
            sleep(Duration::from_secs(1)).await;
            self.seconds.set(self.seconds.get() + 1);
            let (connections, streams) = (self.connections.borrow(), self.streams.borrow());
            for (_, (_, activity)) in connections.iter() {
                activity.is_look_due.set(activity.is_watched.get());
                if activity.is_look_due.get() || activity.has_expired() {
                    activity.wake();
                }
            }
            streams.iter().filter(|(_, stream)| stream.has_expired()).for_each(|(_, stream)| stream.wake());
        }
    }

    async fn serve(self: &Rc<Self>, socket: Socket, peer: IpAddr, activity: &Rc<Activity>) {
        let opened = {
            let mut opening = pin!(Wire::open(socket, self.tls.as_ref()));
            let unless_stopping = poll_fn(|context| match self.is_stopping.get() {
                true => Poll::Ready(None),
                false => opening.as_mut().poll(context).map(Some),
            });
            activity.unless_expired(unless_stopping).await.flatten()
        };
        match opened {
            Some(Ok((wire, Protocol::Http1))) => self.serve_http1(wire, peer, activity).await,
            // Boxed, or every connection's task would have room for HTTP/2's state.
            Some(Ok((wire, Protocol::Http2))) => Box::pin(self.serve_http2(wire, peer, activity)).await,
            Some(Ok((wire, Protocol::Unencrypted))) => self.refuse_plain(wire).await,
            Some(Err(error)) => {
                tracing::debug!(%peer, %error, "a connection failed before its first request")
            }
            None => {}
        }
    }

    /// Runs hyper's `connection` until it ends or expires, and calls `wind_down` at the stop.
    pub(super) async fn drive<C: Future>(
        &self,
        activity: &Activity,
        mut connection: Pin<&mut C>,
        wind_down: impl FnOnce(Pin<&mut C>),
    ) -> Option<C::Output> {
        let mut wind_down = Some(wind_down);
        let driven = poll_fn(|context| {
            if let Some(wind_down) = wind_down.take_if(|_| self.is_stopping.get()) {
                wind_down(connection.as_mut());
            }
            connection.as_mut().poll(context)
        });
        activity.unless_expired(driven).await
    }
}

//! Requests and replies between cores, over a bounded single-producer queue for each ordered pair.
//!
//! A core may have only so many requests out to each other core, and a queue has room for all of
//! those and for all the replies that it can owe. So a send never waits, an inbox is always
//! drained, and back-pressure falls on the task that wants to ask.

use std::cell::{OnceCell, RefCell};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::future::{join, join_all};
use glommio::channels::shared_channel::{
    ConnectedReceiver, ConnectedSender, SharedReceiver, SharedSender, new_bounded,
};
use slab::Slab;

use super::executor::CoreId;
use super::inbox::{Inbox, SentCount};
use super::tasks::{Permit, Priority, Semaphore, spawn};
use super::turns::{Doorbell, pace};

/// Each lane has its own limit, so that slow writes cannot shut searches out.
#[derive(Clone, Copy, Debug)]
pub enum Lane {
    /// Requests that wait for nothing but the CPU.
    Read,
    /// Requests that wait for the disk.
    Write,
}

const LANES: usize = 2;

/// Boxed, since every slot of every queue has room for one.
enum Message<Q, A> {
    Request { ticket: usize, request: Box<Q> },
    Reply { ticket: usize, reply: Option<Box<A>> },
}

/// The queues to and from one other core, and the count of each.
type Link<Q, A> = (SharedSender<Message<Q, A>>, SharedReceiver<Message<Q, A>>, [Arc<SentCount>; 2]);

/// One core's ends of the queues, before it has started.
pub struct MeshLinks<Q: Send, A: Send> {
    core: CoreId,
    in_flight: usize,
    /// None at the core's own place.
    links: Vec<Option<Link<Q, A>>>,
    doorbells: Vec<Arc<Doorbell>>,
}

impl<Q: Send, A: Send> MeshLinks<Q, A> {
    /// Links `cores` cores. Each may have `in_flight` requests out to each, on each lane.
    pub fn full(cores: usize, in_flight: usize) -> Vec<Self> {
        let doorbells: Vec<_> = (0..cores).map(|_| Arc::default()).collect();
        let unlinked = |core| Self {
            core: CoreId(core),
            in_flight,
            links: (0..cores).map(|_| None).collect(),
            doorbells: doorbells.clone(),
        };
        let mut all: Vec<_> = (0..cores).map(unlinked).collect();
        for a in 0..cores {
            for b in 0..a {
                let [(to_b, from_a), (to_a, from_b)] = [(); 2].map(|()| new_bounded(2 * LANES * in_flight));
                let [by_a, by_b]: [Arc<SentCount>; 2] = Default::default();
                all[a].links[b] = Some((to_b, from_b, [by_a.clone(), by_b.clone()]));
                all[b].links[a] = Some((to_a, from_a, [by_b, by_a]));
            }
        }
        all
    }
}

struct Peer<Q: Send, A: Send> {
    /// None for this core itself, which is called directly.
    outbox: Option<Counted<ConnectedSender<Message<Q, A>>>>,
    doorbell: Arc<Doorbell>,
    room: [Semaphore; LANES],
}

impl<Q: Send, A: Send> Peer<Q, A> {
    /// There is always room, so it fails only if the other core has stopped.
    fn post(&self, message: Message<Q, A>) -> bool {
        let Some((outbox, sent)) = &self.outbox else { return false };
        let is_sent = outbox.try_send(message).inspect(|()| sent.add_one()).is_ok();
        self.doorbell.ring();
        is_sent
    }
}

enum Ticket<A> {
    /// The permit is held until the reply has left its queue, even if nobody wants it any more.
    Waiting {
        waker: Option<Waker>,
        is_wanted: bool,
        _permit: Permit,
    },
    Answered(Option<A>),
}

type Counted<End> = (End, Arc<SentCount>);
type Unread<Q, A> = (CoreId, Counted<ConnectedReceiver<Message<Q, A>>>);
type Handler<Q, A> = Box<dyn Fn(Q, Responder<Q, A>)>;

/// One core's side of the mesh. `Q` is a request and `A` its answer.
pub struct Mesh<Q: Send, A: Send> {
    core: CoreId,
    peers: Vec<Peer<Q, A>>,
    tickets: RefCell<Slab<Ticket<A>>>,
    handler: OnceCell<Handler<Q, A>>,
    inboxes: RefCell<Vec<Unread<Q, A>>>,
}

impl<Q: Send + 'static, A: Send + 'static> Mesh<Q, A> {
    /// Waits until every other core has connected too.
    pub async fn connect(links: MeshLinks<Q, A>) -> Rc<Self> {
        let connect = async |link: Option<Link<Q, A>>| {
            let (outbox, inbox, [out_count, in_count]) = link?;
            let (outbox, inbox) = join(outbox.connect(), inbox.connect()).await;
            Some(((outbox, out_count), (inbox, in_count)))
        };
        let (mut peers, mut inboxes) = (Vec::new(), Vec::new());
        for (core, link) in join_all(links.links.into_iter().map(connect)).await.into_iter().enumerate() {
            let (outbox, inbox) = link.unzip();
            inboxes.extend(inbox.map(|inbox| (CoreId(core), inbox)));
            peers.push(Peer {
                outbox,
                doorbell: links.doorbells[core].clone(),
                room: [(); LANES].map(|()| Semaphore::new(links.in_flight)),
            });
        }
        Rc::new(Self {
            core: links.core,
            peers,
            tickets: RefCell::default(),
            handler: OnceCell::new(),
            inboxes: RefCell::new(inboxes),
        })
    }

    /// Starts giving requests to `handler`, in the order that each core sent them. It must not wait.
    pub fn serve(self: &Rc<Self>, handler: impl Fn(Q, Responder<Q, A>) + 'static) {
        self.handler.get_or_init(|| Box::new(handler));
        for (from, (queue, sent)) in self.inboxes.take() {
            let mesh = self.clone();
            spawn(Priority::Serve, async move {
                let mut inbox = Inbox::open(queue, sent, mesh.peers[mesh.core.0].doorbell.clone()).await;
                while let Some(message) = inbox.next().await {
                    match message {
                        Message::Request { ticket, request } => mesh.handle(from, ticket, *request),
                        Message::Reply { ticket, reply } => mesh.deliver(ticket, reply.map(|reply| *reply)),
                    }
                    pace().await;
                }
            });
        }
    }

    /// This core.
    pub fn core(&self) -> CoreId {
        self.core
    }

    /// The number of cores.
    pub fn core_count(&self) -> usize {
        self.peers.len()
    }

    /// The requests that this core has sent, and has not had or used the reply to.
    pub fn in_flight(&self) -> usize {
        self.tickets.borrow().len()
    }

    /// Waits for room, then sends a request. Requests that one task sends to one core stay in order.
    pub async fn send(self: &Rc<Self>, to: CoreId, lane: Lane, request: Q) -> Pending<Q, A> {
        let peer = &self.peers[to.0];
        let permit = peer.room[lane as usize].acquire(1).await;
        let ticket = self.tickets.borrow_mut().insert(Ticket::Waiting {
            waker: None,
            is_wanted: true,
            _permit: permit,
        });
        if to == self.core {
            self.handle(to, ticket, request);
        } else if !peer.post(Message::Request { ticket, request: Box::new(request) }) {
            self.deliver(ticket, None);
        }
        Pending { mesh: self.clone(), ticket: Some(ticket) }
    }

    fn handle(self: &Rc<Self>, from: CoreId, ticket: usize, request: Q) {
        let responder = Responder { mesh: Rc::downgrade(self), to: from, ticket, reply: None };
        if let Some(handler) = self.handler.get() {
            handler(request, responder);
        }
    }
}

impl<Q: Send, A: Send> Mesh<Q, A> {
    fn deliver(&self, ticket: usize, reply: Option<A>) {
        let previous = std::mem::replace(&mut self.tickets.borrow_mut()[ticket], Ticket::Answered(reply));
        match previous {
            Ticket::Waiting { is_wanted: false, .. } => self.discard(ticket),
            Ticket::Waiting { waker: Some(waker), .. } => waker.wake(),
            _ => {}
        }
    }

    fn discard(&self, ticket: usize) {
        // Dropped once the table is no longer borrowed.
        let _reply = self.tickets.borrow_mut().remove(ticket);
    }
}

/// The duty to answer one request. If it is dropped unanswered, the asker gets `None`.
pub struct Responder<Q: Send, A: Send> {
    mesh: Weak<Mesh<Q, A>>,
    to: CoreId,
    ticket: usize,
    reply: Option<A>,
}

impl<Q: Send, A: Send> Responder<Q, A> {
    /// Sends the answer.
    pub fn reply(mut self, reply: A) {
        self.reply = Some(reply);
    }
}

impl<Q: Send, A: Send> Drop for Responder<Q, A> {
    fn drop(&mut self) {
        let Some(mesh) = self.mesh.upgrade() else { return };
        let reply = self.reply.take();
        if self.to == mesh.core {
            mesh.deliver(self.ticket, reply);
        } else {
            mesh.peers[self.to.0].post(Message::Reply { ticket: self.ticket, reply: reply.map(Box::new) });
        }
    }
}

/// The answer to come. Dropping it does not stop the other core's work.
pub struct Pending<Q: Send, A: Send> {
    mesh: Rc<Mesh<Q, A>>,
    ticket: Option<usize>,
}

impl<Q: Send, A: Send> Future for Pending<Q, A> {
    type Output = Option<A>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<A>> {
        let Some(ticket) = self.ticket else { return Poll::Ready(None) };
        let reply = match &mut self.mesh.tickets.borrow_mut()[ticket] {
            Ticket::Answered(reply) => reply.take(),
            Ticket::Waiting { waker, .. } => {
                *waker = Some(context.waker().clone());
                return Poll::Pending;
            }
        };
        self.mesh.discard(ticket);
        self.ticket = None;
        Poll::Ready(reply)
    }
}

impl<Q: Send, A: Send> Drop for Pending<Q, A> {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        if let Ticket::Waiting { is_wanted, .. } = &mut self.mesh.tickets.borrow_mut()[ticket] {
            *is_wanted = false;
            return;
        }
        self.mesh.discard(ticket);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::sync::{Arc, mpsc};
    use std::time::Duration;

    use super::*;
    use crate::runtime::{CoreOptions, Cores, sleep};

    /// With room for one request, every core floods every other, and drops a third of its futures.
    #[test]
    fn the_smallest_mesh_answers_everything() {
        const CORES: usize = 3;
        let finished = Arc::new(AtomicUsize::new(0));
        let mut cores = Cores::new().unwrap();
        let (report, reports) = mpsc::channel();
        for (core, links) in MeshLinks::<usize, usize>::full(CORES, 1).into_iter().enumerate() {
            let (finished, report) = (finished.clone(), report.clone());
            let main = move |_| async move {
                let mesh = Mesh::connect(links).await;
                mesh.serve(|number, responder| {
                    if number % 10 != 0 {
                        spawn(Priority::Write, async move { responder.reply(number * 2) });
                    }
                });
                let ask = async |number: usize| {
                    let lane = if number.is_multiple_of(2) { Lane::Read } else { Lane::Write };
                    let pending = mesh.send(CoreId(number / 3 % CORES), lane, number).await;
                    number.is_multiple_of(3)
                        || pending.await == (!number.is_multiple_of(10)).then_some(number * 2)
                };
                report.send(join_all((0..600).map(ask)).await.into_iter().all(|is_right| is_right)).unwrap();
                finished.fetch_add(1, Ordering::SeqCst);
                while finished.load(Ordering::SeqCst) < CORES {
                    sleep(Duration::from_millis(1)).await;
                }
            };
            let options = CoreOptions { id: CoreId(core), cpu: None, spin: Duration::ZERO };
            cores.spawn(options, main).unwrap();
        }
        for _ in 0..CORES {
            assert_eq!(reports.recv_timeout(Duration::from_secs(30)), Ok(true));
        }
    }
}

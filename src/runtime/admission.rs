//! One core's queue for a kind of request, which refuses those that it could only serve late.
//!
//! A few requests run at once, and the rest wait here in order. So whatever is short (this core,
//! another, the side threads or the disk) and whatever a request costs, it shows as the wait here.
//! The reactor's own queue stays short, which keeps refusals and health checks prompt.
//!
//! As in CoDel, a long queue is no harm until it stands. Once a request has waited out [`PATIENCE`],
//! the queue holds only what the core serves in [`TARGET`], and the others are refused as they come.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::beat::{is_core_behind, running_time};
use super::tasks::{Priority, oneshot, sleep, spawn};

/// The longest wait, and how long refusals must have ceased for an overload to be over. A thousand
/// connections of ordinary searches stay well within it.
const PATIENCE: Duration = Duration::from_millis(500);
/// The wait during an overload, and how often the queue is looked at.
const TARGET: Duration = Duration::from_millis(100);

/// The request was refused before any of its work began.
#[derive(Debug)]
pub struct Overloaded;

/// Leave to run. Dropping it lets the next request in.
pub struct Turn(Rc<Admission>);

struct Waiter {
    since: Duration,
    /// Dropped unused, it is a refusal.
    turn: oneshot::Sender<Turn>,
}

/// The queue.
pub struct Admission {
    free_turns: Cell<usize>,
    waiting: RefCell<VecDeque<Waiter>>,
    /// The turns that have ended since the queue was last looked at.
    served: Cell<usize>,
    /// During an overload, how many may wait.
    room: Cell<Option<usize>>,
    last_refusal: Cell<Duration>,
    is_watched: Cell<bool>,
}

impl Admission {
    /// So many requests run at once, and are never refused however slow they are.
    pub fn new(turns: usize) -> Rc<Self> {
        Rc::new(Self {
            free_turns: Cell::new(turns),
            waiting: RefCell::default(),
            served: Cell::new(0),
            room: Cell::new(None),
            last_refusal: Cell::default(),
            is_watched: Cell::new(false),
        })
    }

    /// Refuses a request that [`Self::turn`] would refuse now, so that it need not even be read.
    #[inline]
    pub fn check(&self) -> Result<(), Overloaded> {
        if self.room.get().is_some_and(|room| self.waiting.borrow().len() >= room) {
            self.last_refusal.set(running_time());
            return Err(Overloaded);
        }
        Ok(())
    }

    /// Waits for a turn.
    pub async fn turn(self: &Rc<Self>) -> Result<Turn, Overloaded> {
        self.check()?;
        if let Some(left) = self.free_turns.get().checked_sub(1) {
            self.free_turns.set(left);
            let turn = Turn(self.clone());
            if !is_core_behind() {
                return Ok(turn);
            }
            // Requests that never wait would each find a turn free, and queue unseen in the reactor.
            // So the turn goes to the back of that queue, and those before it come here.
            spawn(Priority::Serve, async move { drop(turn) });
        }
        let (turn, granted) = oneshot::oneshot();
        self.waiting.borrow_mut().push_back(Waiter { since: running_time(), turn });
        if !self.is_watched.replace(true) {
            spawn(Priority::Serve, self.clone().watch());
        }
        granted.await.or(Err(Overloaded))
    }

    async fn watch(self: Rc<Self>) {
        while self.room.get().is_some() || !self.waiting.borrow().is_empty() {
            self.served.set(0);
            sleep(TARGET).await;
            let (now, room, waiting) =
                (running_time(), self.served.get() + 1, &mut *self.waiting.borrow_mut());
            let late = waiting.partition_point(|waiter| now - waiter.since >= PATIENCE);
            if late > 0 {
                // The oldest go, since their clients are the likeliest to have given up.
                waiting.drain(..late.max(waiting.len().saturating_sub(room)));
                self.last_refusal.set(now);
            }
            let lasts = self.room.get().is_some() && now - self.last_refusal.get() < PATIENCE;
            self.room.set((late > 0 || lasts).then_some(room));
        }
        self.is_watched.set(false);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let queue = &self.0;
        queue.served.update(|served| served + 1);
        let next = std::iter::from_fn(|| queue.waiting.borrow_mut().pop_front())
            .find(|waiter| !waiter.turn.is_closed());
        match next {
            Some(waiter) => _ = waiter.turn.send(Self(queue.clone())),
            None => queue.free_turns.update(|free| free + 1),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::{join, join_all};

    use super::*;
    use crate::runtime::{CoreId, CoreOptions, Cores};

    fn on_a_core<F: Future<Output = ()>>(test: impl FnOnce() -> F + Send + 'static) {
        let mut cores = Cores::new().unwrap();
        cores.spawn(CoreOptions { id: CoreId(0), cpu: None, spin: Duration::ZERO }, |_| test()).unwrap();
        cores.join();
    }

    #[test]
    fn a_queue_that_moves_refuses_nothing_and_keeps_its_order() {
        on_a_core(async || {
            let (queue, served) = (Admission::new(2), RefCell::new(Vec::new()));
            let first = join(queue.turn(), queue.turn()).await;
            let serve =
                async |number| queue.turn().await.map(|_turn| served.borrow_mut().push(number)).unwrap();
            join(join_all((0..30).map(serve)), async { drop(first) }).await;
            assert_eq!((served.take(), queue.free_turns.get()), (Vec::from_iter(0..30), 2));
        });
    }

    #[test]
    fn a_queue_that_stands_refuses_at_once_until_it_is_calm() {
        on_a_core(async || {
            let queue = Admission::new(1);
            let held = queue.turn().await.unwrap();
            assert!(queue.turn().await.is_err());
            let (waited, refused) = join(queue.turn(), async { queue.check() }).await;
            assert!(waited.is_err() && refused.is_err());
            drop(held);
            drop(queue.turn().await.unwrap());
            while queue.is_watched.get() {
                sleep(TARGET).await;
            }
            assert_eq!((queue.room.get(), queue.free_turns.get()), (None, 1));
        });
    }
}

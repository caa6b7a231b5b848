//! Everything that knows glommio: pinned executors, their task queues, the mesh between them, and
//! the side threads that take what a reactor must not do.

mod admission;
mod beat;
mod deadline;
mod executor;
mod inbox;
mod machine;
mod memory;
mod mesh;
mod net;
mod pool;
mod tasks;
mod thread_share;
mod turns;

pub use admission::{Admission, Overloaded, Turn};
pub use deadline::{Deadline, Departure};
pub use executor::{CoreId, CoreOptions, Cores};
pub use machine::{
    StartError, check_io_uring, check_locked_memory, default_core_count, prepare_process, raise_limits,
};
pub use memory::{release_free_memory, release_thread_memory};
pub use mesh::{Lane, Mesh, MeshLinks, Pending, Responder};
pub use net::{Listener, PeerState, Socket, bind_listeners, peer_state};
pub use pool::SidePool;
pub use tasks::{
    Notify, Permit, Priority, Semaphore, channel, discard, drive, oneshot, sleep, spawn, spawn_now, timeout,
};
pub use thread_share::start_with_share;
pub use turns::pace;

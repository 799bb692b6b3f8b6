//! Ways to move data that are faster than the driver's own.

mod copier;
mod counter_link;
mod direct;
mod engine;
mod file;
mod gather;
mod in_place;
mod mapped;
mod memory;
mod options;
mod parts;
mod pin;
mod pool;
mod rings;
mod staging_ring;
mod ticket_thread;
mod tickets;

// What `counter_link` is built from. tests/loom.rs builds it from loom's atomics instead.
use crate::driver::Signal;

pub use copier::Copier;
pub use gather::Method;
pub use options::CopierOptions;
pub use pin::pin;
pub use pool::PinnedPool;

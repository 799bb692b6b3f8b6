//! Ways to move data that are faster than the driver's own.

mod copier;
mod file;
mod gather;
mod memcpy;
mod pin;
mod pool;
mod staging_ring;
mod work_queue;
mod worker_pool;

/// What the work queue is built from. tests/loom.rs builds it from loom's instead.
mod sync {
    pub(super) use std::sync::{RwLock, atomic::AtomicU64};
    pub(super) use std::thread::yield_now;
}

pub use copier::{Copier, CopierOptions};
pub use gather::Method;
pub use pin::pin;
pub use pool::PinnedPool;

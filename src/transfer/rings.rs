//! A Copier's two staging rings, and who has them.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::staging_ring::StagingRing;
use crate::driver::{Gpu, Process, Result};
use crate::mutex::lock;

/// Two transfers can run at once, such as one in each direction. Tickets share one ring.
const RINGS: usize = 2;

pub(super) struct Rings {
    gpu: Gpu,
    process: Process,
    /// The size of each.
    pub bytes: usize,
    /// Those that nothing is using. Each is made when it is first needed.
    idle: Mutex<Vec<Option<StagingRing>>>,
    returned: Condvar,
}

/// A ring, which goes back when this is dropped.
pub(super) struct TakenRing {
    rings: Arc<Rings>,
    /// `None` only while it is being made.
    ring: Option<StagingRing>,
}

impl Rings {
    pub(super) fn new(gpu: &Gpu, pinned_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            gpu: gpu.clone(),
            process: Process::this(),
            bytes: pinned_bytes / RINGS,
            idle: Mutex::new((0..RINGS).map(|_| None).collect()),
            returned: Condvar::new(),
        })
    }

    /// Waits for an idle ring.
    pub(super) fn take(self: &Arc<Self>) -> Result<TakenRing> {
        let idle = self.returned.wait_while(lock(&self.idle), |idle| idle.is_empty());
        let mut idle = idle.unwrap_or_else(PoisonError::into_inner);
        let made = idle.iter().rposition(Option::is_some).unwrap_or(0);
        let mut taken = TakenRing { rings: self.clone(), ring: idle.swap_remove(made) };
        drop(idle);
        if taken.ring.is_none() {
            taken.ring = Some(StagingRing::new(&self.gpu, self.bytes)?);
        }
        Ok(taken)
    }
}

impl Deref for TakenRing {
    type Target = StagingRing;

    fn deref(&self) -> &StagingRing {
        self.ring.as_ref().expect("`take` has made it")
    }
}

impl DerefMut for TakenRing {
    fn deref_mut(&mut self) -> &mut StagingRing {
        self.ring.as_mut().expect("`take` has made it")
    }
}

impl Drop for TakenRing {
    fn drop(&mut self) {
        // A forked child may have inherited the lock locked.
        if self.rings.process.check().is_ok() {
            lock(&self.rings.idle).push(self.ring.take());
            self.rings.returned.notify_one();
        }
    }
}

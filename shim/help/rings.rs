//! The staging rings. Each is made in one context, when a copy first needs it, and ends with that.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::checks::require;
use super::gpu::Gpu;
use super::{pages, settings, workers};
use crate::driver::{Driver, NOT_READY, SUCCESS};
use crate::engine::FENCES;
use crate::protocol::functions::Symbol;
use crate::protocol::help::{BEFORE_A_RING, LEAST_PINNED, Reason};
use crate::sys;

const LARGEST_RING: usize = 32 << 20;
/// The number of the event that is not the engine's.
pub const OWN_FENCE: usize = FENCES;

pub struct Ring {
    pub start: usize,
    pub bytes: usize,
    context: u64,
    events: [usize; FENCES + 1],
    pub state: State,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Idle,
    /// The GPU may use it until [`OWN_FENCE`] has passed.
    Draining,
    /// There is no telling when the GPU will have finished with it.
    Lost,
}

struct Slot {
    is_taken: AtomicBool,
    ring: UnsafeCell<Option<Ring>>,
}

// SAFETY: only the thread that has set `is_taken` reaches the cell.
unsafe impl Sync for Slot {}

static SLOTS: [Slot; 64] =
    [const { Slot { is_taken: AtomicBool::new(false), ring: UnsafeCell::new(None) } }; 64];
/// What has gone to the driver for want of a ring, since one was last made or tried.
static UNSTAGED: AtomicUsize = AtomicUsize::new(0);

/// A slot that one thread has to itself, until this is dropped.
pub struct Taken(&'static Slot);

impl Taken {
    pub fn ring(&mut self) -> &mut Option<Ring> {
        // SAFETY: this thread has set `is_taken`.
        unsafe { &mut *self.0.ring.get() }
    }

    fn sweep(&mut self, driver: Driver) {
        if let Some(ring) = self.ring().take_if(|ring| pages::is_unpinned(driver, ring.start)) {
            // SAFETY: its context has ended, and with it all that used the ring.
            unsafe { sys::unmap(ring.start, ring.bytes) };
        }
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.0.is_taken.store(false, Release);
    }
}

fn ring_bytes() -> usize {
    settings::get().pinned.min(LARGEST_RING) / LEAST_PINNED * LEAST_PINNED
}

/// Each slot that the limit on pinned memory allows and no other thread has.
fn each() -> impl Iterator<Item = Taken> {
    let slots = SLOTS.iter().take(settings::get().pinned.checked_div(ring_bytes()).unwrap_or(0));
    slots.filter(|slot| !slot.is_taken.swap(true, Acquire)).map(Taken)
}

pub fn sweep(driver: Driver) {
    each().for_each(|mut slot| slot.sweep(driver));
}

/// A slot with an idle ring of this context, for a copy of `bytes`. It never waits for one.
pub fn take(gpu: Gpu, bytes: usize) -> Result<Taken, Reason> {
    for mut slot in each() {
        // A new context may have the handle of one that has ended.
        slot.sweep(gpu.driver);
        if slot.ring().as_mut().is_some_and(|it| it.context == gpu.context && it.is_idle(gpu)) {
            return Ok(slot);
        }
    }
    let empty = |mut slot: Taken| slot.ring().is_none().then_some(slot);
    let mut slot = each().find_map(empty).ok_or(Reason::NoFreeRing)?;
    let (unstaged, insists) = (UNSTAGED.fetch_add(bytes, Relaxed), settings::get().insists());
    require(insists || unstaged + bytes >= BEFORE_A_RING, Reason::TooFewYet)?;
    UNSTAGED.store(0, Relaxed);
    *slot.ring() = Some(Ring::new(gpu).ok_or(Reason::Failed)?);
    Ok(slot)
}

impl Ring {
    fn new(gpu: Gpu) -> Option<Self> {
        const DISABLE_TIMING: usize = 2;
        const MADV_DONTFORK: c_int = 10;
        let (bytes, mut events) = (ring_bytes(), [0usize; FENCES + 1]);
        let helpers = workers::start(gpu)?.for_transfer(bytes);
        let made = events.iter_mut().try_for_each(|event| {
            let arguments = [core::ptr::from_mut(event) as _, DISABLE_TIMING, 0, 0];
            // SAFETY: there is room for the handle.
            unsafe { gpu.driver.must(Symbol::cuEventCreate, arguments) }
        });
        let Some(start) = made.and_then(|()| pages::pin(gpu, helpers, bytes, 0)) else {
            for event in events.into_iter().filter(|&event| event != 0) {
                // SAFETY: it was made just now, and has not been used.
                unsafe { gpu.driver.call(Symbol::cuEventDestroy_v2, [event, 0, 0, 0]) };
            }
            return None;
        };
        // SAFETY: a child never uses its parent's rings.
        unsafe { sys::advise(start, bytes, MADV_DONTFORK) };
        Some(Self { start, bytes, context: gpu.context, events, state: State::Idle })
    }

    fn is_idle(&mut self, gpu: Gpu) -> bool {
        if self.state == State::Draining && self.has_passed(gpu, OWN_FENCE) == Some(true) {
            self.state = State::Idle;
        }
        self.state == State::Idle
    }

    pub fn record(&self, gpu: Gpu, fence: usize, stream: u64) -> Option<()> {
        let arguments = [*self.events.get(fence)?, stream as usize, 0, 0];
        // SAFETY: the event is live, and the program has just named the stream.
        unsafe { gpu.driver.must(Symbol::cuEventRecord, arguments) }
    }

    pub fn has_passed(&self, gpu: Gpu, fence: usize) -> Option<bool> {
        // SAFETY: the event is live.
        match unsafe { gpu.driver.call(Symbol::cuEventQuery, [*self.events.get(fence)?, 0, 0, 0]) }
        {
            Some(SUCCESS) => Some(true),
            Some(NOT_READY) => Some(false),
            _ => None,
        }
    }
}

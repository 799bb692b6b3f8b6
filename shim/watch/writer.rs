//! Writes one thread's events to its ring.

use core::arch::asm;
use core::cell::Cell;
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::compiler_fence;

use super::{memory, session};
use crate::protocol::event::{self, Head, Plain};
use crate::protocol::functions::Function;
use crate::protocol::rings::{RING_BYTES, Ring, state};
use crate::{hooks, sys};

/// How long to wait for the reader, in nanoseconds, and how often to look meanwhile.
const PATIENCE: u64 = 1_000_000_000;
const PAUSE: u32 = 200_000;

unsafe extern "C" {
    static program_invocation_short_name: *const c_char;
}

pub struct Writer {
    ring: Cell<Option<&'static Ring>>,
    index: Cell<usize>,
    process: Cell<u32>,
    /// How far it may write before it must look again at how far the reader has come.
    limit: Cell<u64>,
    /// Set while it writes, for a signal handler that comes in between.
    is_writing: Cell<bool>,
    /// Once events are being lost, waiting for each would slow the program to a crawl.
    is_losing: Cell<bool>,
}

impl Writer {
    /// Sends `parts` as one event. False if it was lost, and counted as that.
    #[inline(always)]
    pub fn send<const N: usize>(&self, kind: u32, parts: [&[u8]; N]) -> bool {
        if self.is_writing.replace(true) {
            count_loss();
            return false;
        }
        compiler_fence(SeqCst);
        let is_sent = self.ring_for_one_event().is_some_and(|ring| self.write(ring, kind, parts));
        compiler_fence(SeqCst);
        self.is_writing.set(false);
        is_sent
    }

    #[inline(always)]
    fn write<const N: usize>(&self, ring: &Ring, kind: u32, parts: [&[u8]; N]) -> bool {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let head = Head { kind, length: length as u32 };
        let mut position = ring.written.0.load(Relaxed);
        let end = position + (size_of::<Head>() + length) as u64;
        if end > self.limit.get() && !self.wait_for_room(ring, end) {
            return false;
        }
        let mut put = |part: &[u8]| {
            let [(first, count), (second, rest)] = ring.stretches(position, part.len());
            // SAFETY: the stretches lie in the ring, and the reader has finished with them.
            unsafe {
                if rest == 0 {
                    first.copy_from_nonoverlapping(part.as_ptr(), part.len());
                } else {
                    first.copy_from_nonoverlapping(part.as_ptr(), count);
                    second.copy_from_nonoverlapping(part.as_ptr().add(count), rest);
                }
            }
            position += part.len() as u64;
        };
        put(head.bytes());
        parts.into_iter().for_each(put);
        ring.written.0.store(end, Release);
        true
    }

    #[cold]
    fn wait_for_room(&self, ring: &Ring, end: u64) -> bool {
        self.wait_until(|| {
            self.limit.set(ring.read.0.load(Acquire) + RING_BYTES as u64);
            end <= self.limit.get()
        })
    }

    /// Shows the tracer a call that may never return, and gives the time.
    #[inline(always)]
    pub fn begin_call(&self, function: &Function) -> u64 {
        if self.ring.get().is_none() {
            self.claim();
        }
        let start = sys::now();
        if let Some(ring) = self.ring.get() {
            ring.current.0.start.store(start, Relaxed);
            ring.current.0.function.store(function.symbol as u32 + 1, Release);
        }
        start
    }

    /// Comes before the call's event, so that the tracer never counts it twice.
    #[inline(always)]
    pub fn end_call(&self) {
        if let Some(ring) = self.ring.get() {
            ring.current.0.function.store(0, Relaxed);
        }
    }

    /// Reports a call that the thread has jumped out of, maybe in the middle of an event.
    pub fn abandon(&self, function: &Function) {
        self.end_call();
        self.is_writing.set(false);
        self.send(event::ABANDONED, [(function.symbol as u64).bytes()]);
    }

    /// Its ring. If none can be had, one event counts as lost.
    #[inline(always)]
    pub fn ring_for_one_event(&self) -> Option<&'static Ring> {
        self.ring.get().or_else(|| self.wait_for_ring())
    }

    #[cold]
    #[inline(never)]
    fn wait_for_ring(&self) -> Option<&'static Ring> {
        sys::keeping_errno(|| self.wait_until(|| self.claim()));
        self.ring.get()
    }

    #[cold]
    fn claim(&self) -> bool {
        let Some(shared) = session::shared() else { return false };
        let Some(index) = shared.states.iter().take(memory::ring_count()).position(|it| {
            it.load(Relaxed) == state::FREE
                && it.compare_exchange(state::FREE, state::CLAIMED, Acquire, Relaxed).is_ok()
        }) else {
            return false;
        };
        let Some(ring) = memory::ring(shared, index) else {
            shared.states[index].store(state::FREE, Release);
            return false;
        };
        self.process.set(sys::getpid() as u32);
        ring.process.store(self.process.get(), Relaxed);
        ring.thread.store(sys::thread_id(), Relaxed);
        ring.rank.store(session::rank_plus_one(), Relaxed);
        // SAFETY: glibc points it at a C string before any library is initialised.
        let program = unsafe { CStr::from_ptr(program_invocation_short_name) };
        let program: [u8; 32] = sys::padded(program.to_bytes());
        ring.program.iter().zip(program).for_each(|(slot, byte)| slot.store(byte, Relaxed));
        shared.states[index].store(state::OPEN, Release);
        self.index.set(index);
        self.limit.set(0);
        self.ring.set(Some(ring));
        true
    }

    fn wait_until(&self, is_ready: impl Fn() -> bool) -> bool {
        let mut deadline = None;
        while !is_ready() {
            let has_waited_enough = self.is_losing.get()
                || !session::is_wanted()
                || sys::now() > *deadline.get_or_insert(sys::now() + PATIENCE);
            if has_waited_enough {
                self.is_losing.set(true);
                count_loss();
                return false;
            }
            sys::sleep(PAUSE);
        }
        self.is_losing.set(false);
        true
    }

    /// Fetches the place of the next event, which the reader's core had last, while the driver works.
    #[inline(always)]
    pub fn prefetch(&self) {
        if let Some(ring) = self.ring.get() {
            let next = ring.written.0.load(Relaxed);
            for ahead in [64, 128] {
                let [(place, _), _] = ring.stretches(next + ahead, 0);
                // SAFETY: a prefetch changes nothing that a program can see.
                unsafe {
                    #[cfg(target_arch = "x86_64")]
                    asm!("prefetchw [{}]", in(reg) place, options(nostack, preserves_flags));
                    #[cfg(target_arch = "aarch64")]
                    asm!("prfm pstl1keep, [{}]", in(reg) place, options(nostack, preserves_flags));
                }
            }
        }
    }

    /// Its process's id, once it has sent anything.
    pub fn process(&self) -> u32 {
        self.process.get()
    }

    /// Gives the ring back, as the thread ends.
    pub fn close(&self) {
        hooks::use_passes(None);
        if let Some((_, shared)) = self.ring.take().zip(session::shared()) {
            shared.states[self.index.get()].store(state::CLOSED, Release);
        }
    }

    /// Makes a forked child take a ring of its own.
    pub fn leave_to_parent(&self) {
        hooks::use_passes(None);
        self.ring.set(None);
        self.process.set(sys::getpid() as u32);
    }
}

fn count_loss() {
    if let Some(shared) = session::shared() {
        shared.lost.0.fetch_add(1, Relaxed);
    }
}

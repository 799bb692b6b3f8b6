//! Finds a call's native stack.
//!
//! Unwinding takes microseconds, which is more than a launch does. So a stack is unwound once, and
//! the places where its return addresses lie are remembered. A later call that finds the same
//! addresses in the same places has the same stack.

use core::cell::Cell;
use core::ops::ControlFlow::{Break, Continue};

use super::description::Scratch;
use crate::hooks::Invocation;
use crate::protocol::event::Call;
use crate::watch::sent::{self, mix};
use crate::watch::writer::Writer;
use crate::{sys, unwind};

/// Enough to get out of the runtime, a library such as cuBLAS, and Thrust's templates.
const DEPTH: usize = 24;
const SETS: usize = 64;
const WAYS: usize = 8;
/// Unwinding may take one part in so many of a thread's time, and so many nanoseconds at a stretch.
const SHARE: u64 = 50;
const BURST: u64 = 50_000_000;
/// A call of so many nanoseconds is worth unwinding for whatever that has cost so far.
const SLOW_CALL: u64 = 1_000_000;
/// aarch64 may sign a return address in its upper bits.
const ADDRESS_BITS: usize = (1 << 48) - 1;

#[derive(Clone, Copy, Default)]
struct Link {
    resume: usize,
    /// Where on the stack that address lies, or 0 if it was not found.
    place: usize,
}

/// The frames outside the hook, from the innermost.
#[derive(Clone, Copy, Default)]
pub struct Stack {
    links: [Link; DEPTH],
    depth: usize,
}

struct Entry {
    key: Cell<u64>,
    site: Cell<u64>,
    stack: Cell<Stack>,
}

pub struct Cache {
    /// The time by which the unwinding so far will have been paid for.
    paid_until: Cell<u64>,
    misses: Cell<usize>,
    sets: [[Entry; WAYS]; SETS],
}

impl Cache {
    #[inline(never)]
    pub fn find(
        &self,
        writer: &Writer,
        scratch: &Scratch,
        invocation: &Invocation,
        call: Option<&Call>,
    ) -> u64 {
        let caller = mix(invocation.caller.stack() as u64, invocation.caller.resume() as u64);
        // Many lines of one function reach the driver by the same frames, with different kernels.
        let key = mix(caller, invocation.kernel().unwrap_or(0));
        let set = &self.sets[key as usize % SETS];
        // SAFETY: only this thread uses its cache, and it writes none of it meanwhile.
        let holds = |entry: &&Entry| unsafe { (*entry.stack.as_ptr()).is_current() };
        if let Some(entry) = set.iter().filter(|entry| entry.key.get() == key).find(holds) {
            return entry.site.get();
        }
        let is_owing = |call: &Call| self.paid_until.get() > call.end + SHARE * BURST;
        if call.is_some_and(|call| is_owing(call) && call.end - call.start < SLOW_CALL) {
            return 0;
        }

        let start = sys::now();
        let stack = Stack::of(invocation);
        // SAFETY: no other description is alive.
        let mut description = unsafe { scratch.describe() };
        stack.addresses().for_each(|resume| description.add_native(resume));
        let site = description.id();
        sent::once(site, || description.send(writer, site));

        self.misses.set(self.misses.get() + 1);
        let free = set.iter().find(|entry| entry.site.get() == 0);
        let entry = free.unwrap_or(&set[mix(0, self.misses.get() as u64) as usize % WAYS]);
        entry.key.set(key);
        entry.site.set(site);
        entry.stack.set(stack);
        self.paid_until.set(self.paid_until.get().max(start) + SHARE * (sys::now() - start));
        site
    }
}

impl Stack {
    pub fn of(invocation: &Invocation) -> Self {
        let (mut stack, mut callee) = (Self::default(), 0);
        unwind::walk(|frame| {
            if frame.stack >= invocation.caller.stack() && frame.resume != 0 {
                let place = place_of(frame.resume, callee, frame.stack);
                stack.links[stack.depth] = Link { resume: frame.resume, place };
                stack.depth += 1;
            }
            callee = frame.stack;
            if stack.depth < DEPTH { Continue(()) } else { Break(()) }
        });
        stack
    }

    pub fn addresses(&self) -> impl Iterator<Item = usize> {
        self.links[..self.depth].iter().map(|link| link.resume)
    }

    /// Whether this is the stack now, given that the hook was called with the same stack pointer.
    fn is_current(&self) -> bool {
        // The first is in the key. Past one that was not found, the frames may be on another stack.
        let mut links = self.links[..self.depth].iter().skip(1).take_while(|link| link.place != 0);
        // SAFETY: each place is read only once the frames inside it are seen to be the same, so it
        // lies in a live frame.
        links.all(|link| unsafe { word_at(link.place) } == link.resume)
    }
}

/// Where in the frame from `low` to `high` its return address lies, or 0.
fn place_of(resume: usize, low: usize, high: usize) -> usize {
    // A signal handler's frame may be on a stack of its own.
    if low == 0 || !(8..1 << 20).contains(&high.wrapping_sub(low)) {
        return 0;
    }
    // x86-64 pushes it at the top. aarch64 saves it where it likes, mostly at the bottom.
    let first = if cfg!(target_arch = "x86_64") { high - 8 } else { low };
    // SAFETY: the range is a live frame of this thread's stack.
    (first..high).step_by(8).find(|&place| unsafe { word_at(place) } == resume).unwrap_or(0)
}

unsafe fn word_at(place: usize) -> usize {
    // SAFETY: the caller vouches for the place.
    unsafe { (place as *const usize).read_volatile() & ADDRESS_BITS }
}

//! Reads the rings that a traced program's threads write to.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use doorbell_host::units::bytes;
use memmap2::MmapRaw;
use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};

use crate::trace::calls::event::{self, Origin, TraceEvent};
use crate::trace::shim::protocol::functions::{FUNCTIONS, HOOKS_OF_A_FUNCTION};
use crate::trace::shim::protocol::pause::mail;
use crate::trace::shim::protocol::rings::{
    RING_BYTES, Ring, Shared, ring_offset, rings_within, state,
};
use crate::trace::shim::{now, seconds, until_nul};

/// How often to look for rings whose threads ended with their process, and never closed them.
const SWEEP: Duration = Duration::from_millis(100);

pub struct Rings {
    memory: MmapRaw,
    /// The program reaches the memory through this descriptor's name in /proc.
    _file: File,
    /// Whether each ring's thread has been announced.
    is_known: Vec<bool>,
    last_sweep: Instant,
    bytes: Vec<u8>,
    events: Vec<TraceEvent>,
}

impl Rings {
    /// The memory is in no filesystem, so it is never written to a disk, cannot fill one, and goes
    /// with its last user. `link` is made to lead to it.
    pub fn new(link: &Path) -> io::Result<Self> {
        let count = rings_within(getrlimit(Resource::RLIMIT_FSIZE)?.0);
        if count == 0 {
            let size = bytes(ring_offset(1) as u64);
            return Err(io::Error::other(format!("`ulimit -f` must allow a file of {size}")));
        }
        let file = File::from(memfd_create(c"doorbell-rings", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(ring_offset(count) as u64)?;
        let name = Path::new("/proc/self/fd").canonicalize()?.join(file.as_raw_fd().to_string());
        std::os::unix::fs::symlink(name, link)?;
        Ok(Self {
            memory: MmapRaw::map_raw(&file)?,
            _file: file,
            is_known: vec![false; count],
            last_sweep: Instant::now(),
            bytes: Vec::new(),
            events: Vec::new(),
        })
    }

    pub fn enter(&self, phase: u32) {
        let current = &self.shared().phase;
        // Every hook reads it, and a store would take it out of their caches.
        if current.load(Relaxed) != phase {
            current.store(phase, Relaxed);
        }
    }

    pub fn shared(&self) -> &Shared {
        shared(&self.memory)
    }

    /// The ring of a thread that has paused.
    pub fn paused(&self, Origin { process, thread }: Origin) -> Option<&Ring> {
        let all = rings(&self.memory).zip(&self.shared().states);
        let mut open = all.filter(|(_, it)| it.load(Acquire) == state::OPEN).map(|(ring, _)| ring);
        // After `exec`, a process's first thread has left an open ring behind, with its own ids.
        open.find(|ring| {
            (ring.process.load(Relaxed), ring.thread.load(Relaxed)) == (process, thread)
                && ring.mailbox.state.load(Acquire) == mail::PAUSED
        })
    }

    pub fn lost(&self) -> u64 {
        self.shared().lost.0.load(Relaxed)
    }

    /// Hands over what has been written, in the order of time. True if a ring was filling up.
    pub fn drain(&mut self, mut on_event: impl FnMut(&TraceEvent)) -> bool {
        let is_pressed = self.collect_and_sweep();
        self.events.drain(..).for_each(|event| on_event(&event));
        is_pressed
    }

    /// What has been written, in the order of time.
    pub fn take_events(&mut self) -> Vec<TraceEvent> {
        self.collect_and_sweep();
        std::mem::take(&mut self.events)
    }

    fn collect_and_sweep(&mut self) -> bool {
        let sweeps = self.last_sweep.elapsed() > SWEEP;
        if sweeps {
            self.last_sweep = Instant::now();
        }
        self.collect(now(), |ring| sweeps && has_gone(ring))
    }

    /// Hands over all that is left, once the trace is over, as it was `at` that time.
    pub fn drain_for_good(&mut self, at: u64, mut on_event: impl FnMut(&TraceEvent)) {
        self.collect(at, |_| true);
        self.events.drain(..).for_each(|event| on_event(&event));
    }

    /// Fills `events`, and frees the rings that are finished with.
    fn collect(&mut self, now: u64, is_finished: impl Fn(&Ring) -> bool) -> bool {
        let (shared, mut is_pressed) = (shared(&self.memory), false);
        for ((ring, ring_state), is_known) in
            rings(&self.memory).zip(&shared.states).zip(&mut self.is_known)
        {
            let is_last_time = match ring_state.load(Acquire) {
                state::OPEN => is_finished(ring),
                state::CLOSED => true,
                _ => continue,
            };
            let origin =
                Origin { process: ring.process.load(Relaxed), thread: ring.thread.load(Relaxed) };
            if !std::mem::replace(is_known, !is_last_time) {
                self.events.push(announce(ring, origin));
            }
            take_bytes(ring, &mut self.bytes);
            is_pressed |= self.bytes.len() > RING_BYTES / 4;
            self.events.extend(event::parse(&self.bytes, origin));
            if is_last_time {
                self.events.extend(take_getters(ring, origin));
                self.events.extend(take_current_call(ring, origin, now));
                ring_state.store(state::FREE, Release);
            }
        }
        self.events.sort_by_key(TraceEvent::time);
        is_pressed
    }
}

fn shared(memory: &MmapRaw) -> &Shared {
    // SAFETY: the mapping is larger than this and starts on a page. Any bytes are valid for it, and all
    // that another process changes is in a cell or an atomic.
    unsafe { &*memory.as_ptr().cast() }
}

fn rings(memory: &MmapRaw) -> impl Iterator<Item = &Ring> {
    // SAFETY: each lies in the mapping and starts on a page. The rest is as for `shared`.
    let ring = |index| unsafe { &*memory.as_ptr().add(ring_offset(index)).cast() };
    (0..rings_within(memory.len() as u64)).map(ring)
}

fn take_current_call(ring: &Ring, origin: Origin, now: u64) -> Option<TraceEvent> {
    let current = &ring.current.0;
    let function = FUNCTIONS.get(current.function.swap(0, Acquire).checked_sub(1)? as usize)?;
    Some(TraceEvent::Unfinished {
        origin,
        function,
        span: Some((current.start.load(Relaxed), now)),
    })
}

pub fn has_gone(ring: &Ring) -> bool {
    let [process, thread] =
        [&ring.process, &ring.thread].map(|id| id.load(Relaxed) as libc::c_long);
    // SAFETY: tgkill takes no pointer, and signal 0 is not sent.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, process, thread, 0 as libc::c_long) };
    Errno::result(result) == Err(Errno::ESRCH)
}

fn announce(ring: &Ring, origin: Origin) -> TraceEvent {
    let program = until_nul(&ring.program.each_ref().map(|byte| byte.load(Relaxed)));
    TraceEvent::Thread { origin, rank: ring.rank.load(Relaxed).checked_sub(1), program }
}

fn take_bytes(ring: &Ring, bytes: &mut Vec<u8>) {
    let (read, written) = (ring.read.0.load(Relaxed), ring.written.0.load(Acquire));
    bytes.clear();
    if read == written {
        return;
    }
    for (start, length) in ring.stretches(read, written.wrapping_sub(read) as usize) {
        // SAFETY: the stretch lies in the ring, and the writer keeps off it until `read` has moved.
        bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(start, length) });
    }
    ring.read.0.store(written, Release);
}

fn take_getters(ring: &Ring, origin: Origin) -> impl Iterator<Item = TraceEvent> {
    let all = FUNCTIONS.iter().zip(&ring.getters).zip(ring.passes.chunks(HOOKS_OF_A_FUNCTION));
    all.filter_map(move |((function, tally), passes)| {
        let counted = Some(tally.calls.swap(0, Relaxed)).filter(|&calls| calls > 0)?;
        let unspent: u64 = passes.iter().map(|left| u64::from(left.swap(0, Relaxed))).sum();
        let calls = counted.saturating_sub(unspent);
        let each = seconds(tally.nanoseconds.swap(0, Relaxed)) / counted as f64;
        Some(TraceEvent::Getter { origin, function, calls, seconds: each * calls as f64 })
    })
}

//! Each GPU's claim on the engine's workers, which are started when they are first needed.

use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicU8};

use super::gpu::Gpu;
use super::{quota, settings};
use crate::engine::{CpuSet, Workers, read_file};
use crate::sys::{self, number};

const UNCLAIMED: u8 = 0;
const STARTING: u8 = 1;
const READY: u8 = 2;

struct Claim {
    state: AtomicU8,
    workers: UnsafeCell<Option<Workers>>,
}

// SAFETY: the cell is written once, by the thread that set `STARTING`, and read only when `READY`.
unsafe impl Sync for Claim {}

static CLAIMS: [Claim; 64] =
    [const { Claim { state: AtomicU8::new(UNCLAIMED), workers: UnsafeCell::new(None) } }; 64];
/// The process that made the first claim, or 0.
static OWNER: AtomicI32 = AtomicI32::new(0);

/// Whether this is a child of the process that has them. No fork handler is relied on to say so.
pub fn are_inherited() -> bool {
    let owner = OWNER.load(Relaxed);
    owner != 0 && owner != sys::getpid()
}

/// Those that have been started. A signal handler may ask.
pub fn started(device: usize) -> Option<&'static Workers> {
    let claim = CLAIMS.get(device).filter(|claim| claim.state.load(Acquire) == READY)?;
    // SAFETY: it is never written again.
    unsafe { (*claim.workers.get()).as_ref() }
}

#[cfg(memcpy)]
pub fn any_started() -> Option<&'static Workers> {
    (0..CLAIMS.len()).find_map(started)
}

/// `None` while another thread is starting them.
pub fn start(gpu: Gpu) -> Option<&'static Workers> {
    let claim = CLAIMS.get(gpu.device)?;
    if claim.state.compare_exchange(UNCLAIMED, STARTING, Relaxed, Relaxed).is_ok() {
        OWNER.store(sys::getpid(), Relaxed);
        let (settings, cpus) = (settings::get(), cpus_for(gpu));
        let members = || (0..64 * cpus.len()).filter(|cpu| cpus[cpu / 64] >> (cpu % 64) & 1 == 1);
        let threads = members().count().min(quota::cpus().unwrap_or(usize::MAX));
        let count = threads.min(settings.threads).saturating_sub(1);
        let workers = Workers::claim(count, CpuSet::of(members()));
        // The first transfer counts the machine's CPUs, which a signal handler must not.
        workers.for_transfer(usize::MAX);
        let workers = if settings.insists() { workers.insisting() } else { workers };
        // SAFETY: this thread set `STARTING`.
        unsafe { claim.workers.get().write(Some(workers)) };
        claim.state.store(READY, Release);
    }
    started(gpu.device)
}

/// A mask of those that this thread may use and that are near the GPU, or of all if none is.
fn cpus_for(gpu: Gpu) -> [u64; 16] {
    let (mut allowed, mut path, mut text) = ([0u64; 16], [0u8; 96], [0u8; 512]);
    let (pattern, address) = (c"/sys/bus/pci/devices/%s/local_cpus", gpu.pci_address());
    // SAFETY: each buffer has the size that is given, and the address and the path end in a zero.
    let path = unsafe {
        sys::syscall(number::SCHED_GETAFFINITY, 0usize, size_of_val(&allowed), &mut allowed);
        sys::snprintf(path.as_mut_ptr().cast(), path.len(), pattern.as_ptr(), address.as_ptr());
        CStr::from_ptr(path.as_ptr().cast())
    };
    // It is in hexadecimal, with a comma after every 32 bits.
    let mask = read_file(path, &mut text).unwrap_or_default().iter().rev();
    let mut digits = mask.filter_map(|&digit| char::from(digit).to_digit(16));
    let near = allowed.map(|word| {
        let digits = digits.by_ref().take(16).zip((0..).step_by(4));
        word & digits.fold(0, |near, (digit, shift)| near | u64::from(digit) << shift)
    });
    if near == [0; 16] { allowed } else { near }
}

//! Large `cuMemHostAlloc` and `cuMemAllocHost`, and the calls that must not tell them from the driver's.

use super::checks::require;
use super::gpu::Gpu;
use super::pinned_ranges::{self, PinnedRange};
use super::undisturbed::undisturbed;
use super::{pages, settings, tally, workers};
use crate::driver::{Driver, INVALID_VALUE, SUCCESS};
use crate::engine::read_file;
use crate::hooks::Invocation;
use crate::protocol::functions::Symbol;
use crate::protocol::help::{Help, Reason};
use crate::protocol::role::{Handle, Role};
use crate::{capture, sys};

/// A pin is large from this many times the threshold for copies.
const LARGE: usize = 4;
/// The driver carves these out of blocks that it has already, and they report their block's flags.
const LARGEST_CARVED: usize = 2 << 20;
/// Both functions have these flags, with the same values: portable and mapped.
const COMMON_FLAGS: u32 = PORTABLE | 2;
const PORTABLE: u32 = 1;
const WRITE_COMBINED: u32 = 4;

pub fn perform(invocation: &Invocation) -> u32 {
    match invocation.function.role {
        Role::Acquire(_, Handle::Given) => register(invocation),
        Role::Acquire(..) => allocate(invocation),
        _ => release(invocation),
    }
}

fn is_large(bytes: usize) -> bool {
    bytes > LARGEST_CARVED && bytes / LARGE >= settings::get().threshold
}

fn allocate(invocation: &Invocation) -> u32 {
    let (place, bytes) = (invocation.argument(0) as *mut usize, invocation.argument(1) as usize);
    if !is_large(bytes) || place.is_null() {
        return invocation.forward();
    }
    if settings::get().pinning {
        let has_flags = invocation.function.symbol == Symbol::cuMemHostAlloc;
        let flags = if has_flags { invocation.argument(2) as u32 } else { 0 };
        match undisturbed(|| pin(Driver::of(invocation), bytes, flags)) {
            // SAFETY: the function writes its result there.
            Ok(start) => return (unsafe { place.write_unaligned(start) }, SUCCESS).1,
            Err(reason) => tally::passed(reason, bytes),
        }
    }
    let result = invocation.forward();
    if let (SUCCESS, Some(start)) = (result, invocation.word_behind(0, 0)) {
        note_drivers(Driver::of(invocation), start as usize, bytes);
    }
    result
}

fn pin(driver: Driver, bytes: usize, flags: u32) -> Result<usize, Reason> {
    let began = sys::now();
    require(flags & !(COMMON_FLAGS | WRITE_COMBINED) == 0, Reason::BadArguments)?;
    require(flags & WRITE_COMBINED == 0, Reason::WriteCombined)?;
    require(!capture::is_under_way(), Reason::Capture)?;
    let gpu = Gpu::current(driver)?;
    // Touching more than there is would not fail: the kernel would kill some process for it.
    let has_room = available_memory().is_none_or(|available| bytes <= available);
    require(has_room && gpu.registers_like_it_allocates(), Reason::Failed)?;
    let slot = pinned_ranges::hold_free().ok_or(Reason::Failed)?;
    let helpers = workers::start(gpu).ok_or(Reason::NoFreeCore)?.for_transfer(bytes);
    // What the driver allocates is pinned for every context, whatever its flags. What it registers is not.
    let start = pages::pin(gpu, helpers, bytes, flags | PORTABLE).ok_or(Reason::Failed)?;
    let hides_portable = flags & PORTABLE == 0;
    slot.put(PinnedRange { start, bytes, device: gpu.device, is_ours: true, hides_portable });
    tally::taken(Help::Pin, bytes, began);
    Ok(start)
}

/// `cuMemHostGetFlags`.
pub fn flags(invocation: &Invocation) -> u32 {
    let (result, range) =
        (invocation.forward(), pinned_ranges::at(invocation.argument(1) as usize));
    if result == SUCCESS && range.is_some_and(|it| it.hides_portable) {
        // SAFETY: the driver has just written there.
        unsafe { *(invocation.argument(0) as *mut u32) &= !PORTABLE };
    }
    result
}

fn available_memory() -> Option<usize> {
    let mut text = [0; 256];
    let text = str::from_utf8(read_file(c"/proc/meminfo", &mut text)?).ok()?;
    let line = text.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    line.split_ascii_whitespace().next()?.parse::<usize>().ok()?.checked_mul(1024)
}

fn register(invocation: &Invocation) -> u32 {
    let (start, bytes) = (invocation.argument(0) as usize, invocation.argument(1) as usize);
    // The driver refuses its own allocations so, and has another code for what is registered.
    if pinned_ranges::overlapping(start..start.saturating_add(bytes)).any(|it| it.is_ours) {
        return INVALID_VALUE;
    }
    let result = invocation.forward();
    if result == SUCCESS {
        note_drivers(Driver::of(invocation), start, bytes);
    }
    result
}

/// Remembers memory that the driver has pinned.
fn note_drivers(driver: Driver, start: usize, bytes: usize) {
    let (Ok(gpu), Some(slot)) = (Gpu::current(driver), pinned_ranges::hold_free()) else { return };
    slot.put(PinnedRange {
        start,
        bytes,
        device: gpu.device,
        is_ours: false,
        hides_portable: false,
    });
}

/// `cuMemFreeHost` or `cuMemHostUnregister`.
fn release(invocation: &Invocation) -> u32 {
    let Some((slot, range)) = pinned_ranges::take(invocation.argument(0) as usize) else {
        return invocation.forward();
    };
    let result = match (range.is_ours, invocation.function.symbol) {
        (false, _) => invocation.forward(),
        (true, Symbol::cuMemFreeHost) => free(Driver::of(invocation), range),
        (true, _) => INVALID_VALUE,
    };
    if result != SUCCESS {
        slot.put(range);
    }
    result
}

/// Unregistering waits for the GPU and fails as freeing does.
fn free(driver: Driver, range: PinnedRange) -> u32 {
    // SAFETY: we registered it, and the program has finished with it.
    unsafe {
        let result = driver.call(Symbol::cuMemHostUnregister, [range.start, 0, 0, 0]);
        if result == Some(SUCCESS) {
            sys::unmap(range.start, range.bytes);
        }
        result.unwrap_or(INVALID_VALUE)
    }
}

/// Forgets what a context that has ended had pinned, and frees it as the driver would its own.
pub fn sweep(driver: Driver) {
    let ended = pinned_ranges::overlapping(0..usize::MAX);
    for range in ended.filter(|range| pages::is_unpinned(driver, range.start)) {
        // Another thread may have freed it meanwhile, and pinned something else there.
        match pinned_ranges::take(range.start) {
            Some((slot, range)) if !pages::is_unpinned(driver, range.start) => slot.put(range),
            // SAFETY: to the program, its context's end has freed it.
            Some((_, range)) if range.is_ours => unsafe { sys::unmap(range.start, range.bytes) },
            _ => {}
        }
    }
}

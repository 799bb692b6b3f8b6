//! How long does a CPU load take through a BAR? The loop is the same; only the memory differs.

use std::hint::black_box;
use std::time::Instant;

use crate::trace::scene_log::Load;
use crate::trace::watch::memory::ThisProcess;
use crate::trace::watch::{Target, Watcher, mappings};
use doorbell::driver::{Gpu, HostFlags, Result};
use doorbell_decode::ioctl::is_card;

pub const CACHED: &str = "cached host memory";
pub const WRITE_COMBINED: &str = "write-combined host memory";
pub const THROUGH_BAR: &str = "device memory, through a BAR";

/// The bytes that are read, over and over.
const SPAN: usize = 4096;

pub(super) fn run(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    let cached = gpu.pinned::<u64>(SPAN / 8)?;
    let combined = gpu.pinned_with::<u64>(SPAN / 8, HostFlags::WRITE_COMBINED)?;
    let memories = [
        (CACHED, Some(cached.as_ptr())),
        (WRITE_COMBINED, Some(combined.as_ptr())),
        (THROUGH_BAR, ring_in_device_memory(w)),
    ];
    for (memory, start) in memories {
        // SAFETY: each is aligned, and readable for SPAN bytes while the buffers and `gpu` live.
        let nanoseconds = start.map(|start| unsafe { time_loads(start) });
        w.capture.loads.push(Load { memory: memory.to_owned(), nanoseconds });
    }
    Ok(())
}

/// A ring that libcuda has mapped from the card's node. It is plain memory, so unlike a register it
/// can be read with no side effect.
fn ring_in_device_memory(w: &Watcher) -> Option<*const u64> {
    let this = ThisProcess::new(None).ok()?;
    let mappings = mappings::of_devices(&mappings::shared(&this.folder()));
    let through_bar =
        |ring| mappings.iter().any(|m| is_card(&m.name) && m.offset_of(ring).is_some());
    w.setup()
        .channels
        .iter()
        .filter(|channel| channel.slots as usize * 8 >= SPAN && through_bar(channel.ring))
        .find(|channel| channel.ring.is_multiple_of(8) && this.is_readable(channel.ring, SPAN))
        .map(|channel| channel.ring as *const u64)
}

/// The median time of a load, in nanoseconds. Each address depends on the load before it, so that
/// the CPU cannot overlap them.
///
/// # Safety
/// `start` must be aligned, and readable for [`SPAN`] bytes.
unsafe fn time_loads(start: *const u64) -> f64 {
    const LOADS: usize = 2048;
    const WORDS_IN_A_LINE: usize = 8;
    let zero = black_box(0);
    let mut times = [0.0; 9].map(|_| {
        let (begin, mut word) = (Instant::now(), 0);
        for _ in 0..LOADS {
            // SAFETY: `word` stays below SPAN / 8.
            let value = unsafe { start.add(word).read_volatile() };
            word = (word + WORDS_IN_A_LINE + (value & zero) as usize) % (SPAN / 8);
        }
        begin.elapsed().as_secs_f64() * 1e9 / LOADS as f64
    });
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

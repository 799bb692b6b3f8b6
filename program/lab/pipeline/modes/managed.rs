//! Managed memory, worked on in place. The batch ends when the CPU has touched every page of the
//! result, since until then it may not have moved back.

use std::hint::black_box;
use std::time::Instant;

use super::chunked::Lanes;
use crate::lab::Outcome;
use crate::lab::check::same_bytes;
use crate::lab::pipeline::rig::{Pace, Rig, Sample};
use crate::lab::pipeline::variant::{Variant, Way};
use crate::lab::pipeline::{check_memory, kind};
use doorbell::driver::{Location, Managed, Result};
use doorbell_host::page_size;

pub fn run(
    rig: &Rig,
    memory: &mut Option<Managed<u8>>,
    variant: Variant,
    pace: Pace<'_>,
) -> Outcome<Sample> {
    let memory = match memory {
        Some(memory) => memory,
        None => {
            // The driver grants more than there is, and the kernel then kills the process.
            check_memory(&rig.gpu, rig.size(), (1, 1))?;
            memory.insert(rig.gpu.managed(rig.size())?)
        }
    };
    let prefetch = variant.way == Way::Prefetch;
    memory.copy_from_slice(&rig.input);
    let (before, mut after) = (touch(memory), 0.0);
    let sample = rig.time(pace, || batch(rig, memory, prefetch).map(|seconds| after = seconds))?;
    if sample.batches > 1 {
        // Each has worked on the result of the last.
        memory.copy_from_slice(&rig.input);
        batch(rig, memory, prefetch)?;
    }
    same_bytes(memory, &rig.expected)?;
    Ok(Sample { touches: Some([before, after]), ..sample })
}

/// Gives the seconds of the CPU's touch at its end.
fn batch(rig: &Rig, memory: &mut Managed<u8>, prefetch: bool) -> Result<f64> {
    let lent = &mut *memory;
    rig.batch(|s| {
        let (lanes, data) = (Lanes::of_streams(rig, s, &rig.streams[..1]), s.managed(lent)?);
        if prefetch {
            lanes.put(0, (kind::UPLOAD, 0), |queue| queue.prefetch(data, Location::Device))?;
        }
        // SAFETY: the slice has this length, and the kernel may work in place.
        lanes.put(0, (kind::KERNEL, 0), |queue| unsafe {
            rig.job.launch(queue, data, data, data.len())
        })?;
        if prefetch {
            lanes.put(0, (kind::DOWNLOAD, 0), |queue| queue.prefetch(data, Location::Host))?;
        }
        Ok(())
    })?;
    Ok(rig.tape.host(kind::CPU, 0, || touch(memory)))
}

/// The seconds that it takes to read one byte of each page.
fn touch(memory: &[u8]) -> f64 {
    let start = Instant::now();
    black_box(black_box(memory).iter().step_by(page_size()).fold(0, |sum, byte| sum ^ byte));
    start.elapsed().as_secs_f64()
}

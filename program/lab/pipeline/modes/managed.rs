//! Managed memory, worked on in place. The batch ends when the CPU has touched every page of the
//! result, since until then it may not have moved back.

use std::hint::black_box;
use std::time::Instant;

use super::chunked::BatchStreams;
use crate::lab::check::same_bytes;
use crate::lab::failure::Outcome;
use crate::lab::pipeline::room::check_memory;
use crate::lab::pipeline::variant::{Variant, Way};
use crate::lab::pipeline::workload::{Pace, Timing, Touches, Workload};
use doorbell::driver::{Location, Managed, Result};
use doorbell_host::page_size;
use doorbell_run::pipeline::kind;

pub fn run(
    workload: &Workload,
    memory: &mut Option<Managed<u8>>,
    variant: Variant,
    pace: Pace<'_>,
) -> Outcome<Timing> {
    let memory = match memory {
        Some(memory) => memory,
        None => {
            // The driver grants more than there is, and the kernel then kills the process.
            check_memory(&workload.gpu, workload.size(), (1, 1))?;
            memory.insert(workload.gpu.managed(workload.size())?)
        }
    };
    let prefetch = variant.way == Way::Prefetch;
    memory.copy_from_slice(&workload.input);
    let (before, mut after) = (touch(memory), 0.0);
    let timing =
        workload.time(pace, || batch(workload, memory, prefetch).map(|seconds| after = seconds))?;
    if timing.batches > 1 {
        // Each has worked on the result of the last.
        memory.copy_from_slice(&workload.input);
        batch(workload, memory, prefetch)?;
    }
    same_bytes(memory, &workload.expected)?;
    Ok(Timing { touches: Some(Touches { before, after }), ..timing })
}

/// Gives the seconds of the CPU's touch at its end.
fn batch(workload: &Workload, memory: &mut Managed<u8>, prefetch: bool) -> Result<f64> {
    let lent = &mut *memory;
    workload.batch(|s| {
        let (streams, data) =
            (BatchStreams::of_streams(workload, s, &workload.streams[..1]), s.managed(lent)?);
        if prefetch {
            streams.put(0, (kind::UPLOAD, 0), |queue| queue.prefetch(data, Location::Device))?;
        }
        // SAFETY: the slice has this length, and the kernel may work in place.
        streams.put(0, (kind::KERNEL, 0), |queue| unsafe {
            workload.job.launch(queue, data, data, data.len())
        })?;
        if prefetch {
            streams.put(0, (kind::DOWNLOAD, 0), |queue| queue.prefetch(data, Location::Host))?;
        }
        Ok(())
    })?;
    Ok(workload.recorder.host(kind::CPU, 0, || touch(memory)))
}

/// The seconds that it takes to read one byte of each page.
fn touch(memory: &[u8]) -> f64 {
    let start = Instant::now();
    black_box(black_box(memory).iter().step_by(page_size()).fold(0, |sum, byte| sum ^ byte));
    start.elapsed().as_secs_f64()
}

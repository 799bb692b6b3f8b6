//! One stage of `streams` by itself. The other stages run before and after it, untimed, so that its
//! result is checked like any other.

use crate::lab::failure::Outcome;
use crate::lab::pipeline::variant::{Stage, Variant};
use crate::lab::pipeline::workload::{Pace, Timing, Workload};
use doorbell::driver::{PinnedSlice, Result};

pub fn run(
    workload: &Workload,
    timed: Stage,
    variant: Variant,
    output: &mut PinnedSlice<u8>,
) -> Outcome<Timing> {
    use Stage::*;
    let (before, after): (&[Stage], &[Stage]) = match timed {
        Upload => (&[], &[Kernel, Download]),
        Kernel => (&[Upload], &[Download]),
        Download => (&[Upload, Kernel], &[]),
        BothWays => (&[Upload, Kernel], &[Kernel, Download]),
    };
    before.iter().try_for_each(|stage| alone(workload, *stage, variant, output))?;
    if timed == BothWays {
        workload.gpu.scope(|s| s.queue(&workload.streams[0]).fill(&workload.device_input, 0))?;
    }
    let timing = workload.time(Pace::ONCE, || alone(workload, timed, variant, output))?;
    if timed == BothWays {
        // This checks its downloads, and the stages after it check its uploads.
        workload.check(output)?;
    }
    after.iter().try_for_each(|stage| alone(workload, *stage, variant, output))?;
    Ok(timing)
}

fn alone(workload: &Workload, stage: Stage, variant: Variant, mut output: &mut [u8]) -> Result<()> {
    let (first, last) = (&workload.streams[0], &workload.streams[workload.streams.len() - 1]);
    workload.batch(move |s| {
        let (up, down) = (s.queue(first), s.queue(last));
        for range in variant.ranges() {
            let from = workload.device_input.slice(range.clone())?;
            let to = workload.device_output.slice(range.clone())?;
            let part;
            (part, output) = output.split_at_mut(range.len());
            if matches!(stage, Stage::Upload | Stage::BothWays) {
                up.upload(workload.pinned_input.slice(range)?, from)?;
            }
            if stage == Stage::Kernel {
                // SAFETY: both slices have this length.
                unsafe { workload.job.launch(up, from, to, to.len()) }?;
            }
            if matches!(stage, Stage::Download | Stage::BothWays) {
                down.download_pageable(to, part)?;
            }
        }
        Ok(())
    })
}

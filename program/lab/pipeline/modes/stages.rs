//! One stage of `streams` by itself. The other stages run before and after it, untimed, so that its
//! result is checked like any other.

use crate::lab::Outcome;
use crate::lab::pipeline::rig::{Pace, Rig, Sample};
use crate::lab::pipeline::variant::{Stage, Variant};
use doorbell::driver::{PinnedSlice, Result};

pub fn run(
    rig: &Rig,
    timed: Stage,
    variant: Variant,
    output: &mut PinnedSlice<u8>,
) -> Outcome<Sample> {
    use Stage::*;
    let (before, after): (&[Stage], &[Stage]) = match timed {
        Upload => (&[], &[Kernel, Download]),
        Kernel => (&[Upload], &[Download]),
        Download => (&[Upload, Kernel], &[]),
        BothWays => (&[Upload, Kernel], &[Kernel, Download]),
    };
    before.iter().try_for_each(|stage| alone(rig, *stage, variant, output))?;
    if timed == BothWays {
        rig.gpu.scope(|s| s.queue(&rig.streams[0]).fill(&rig.device_input, 0))?;
    }
    let sample = rig.time(Pace::ONCE, || alone(rig, timed, variant, output))?;
    if timed == BothWays {
        // This checks its downloads, and the stages after it check its uploads.
        rig.check(output)?;
    }
    after.iter().try_for_each(|stage| alone(rig, *stage, variant, output))?;
    Ok(sample)
}

fn alone(rig: &Rig, stage: Stage, variant: Variant, mut output: &mut [u8]) -> Result<()> {
    let (first, last) = (&rig.streams[0], &rig.streams[rig.streams.len() - 1]);
    rig.batch(move |s| {
        let (up, down) = (s.queue(first), s.queue(last));
        for range in variant.ranges() {
            let from = rig.device_input.slice(range.clone())?;
            let to = rig.device_output.slice(range.clone())?;
            let part;
            (part, output) = output.split_at_mut(range.len());
            if matches!(stage, Stage::Upload | Stage::BothWays) {
                up.upload(rig.pinned_input.slice(range)?, from)?;
            }
            if stage == Stage::Kernel {
                // SAFETY: both slices have this length.
                unsafe { rig.job.launch(up, from, to, to.len()) }?;
            }
            if matches!(stage, Stage::Download | Stage::BothWays) {
                down.download_pageable(to, part)?;
            }
        }
        Ok(())
    })
}

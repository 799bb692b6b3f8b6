//! What are the ceilings: the link with both directions busy, and device memory with no link at all?

use crate::lab::check::{Checker, randomise};
use crate::lab::{Experiment, Figure, Lab, Outcome, Unit, timed};
use doorbell_host::units::GIB;

const DUPLEX: &str = "link/duplex";
const DEVICE: &str = "staging/device-to-device";

pub const EXPERIMENT: Experiment = Experiment {
    ids: &[
        (DUPLEX, "pinned copies both ways at once, in GB/s each way"),
        (DEVICE, "a copy within device memory"),
    ],
    brief: true,
    run,
};

fn run(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
    let (size, (mut input, mut output, reference, target)) =
        lab.fit(DUPLEX, GIB, (2, 2), |size| {
            Ok((gpu.pinned(size)?, gpu.pinned(size)?, gpu.alloc(size)?, gpu.alloc::<u8>(size)?))
        })?;
    let (up, down) = (gpu.stream()?, gpu.stream()?);
    randomise(&mut input);
    checker.reference(&input, &reference)?;
    let variants = [DUPLEX, DEVICE].map(|id| (id, Figure::bytes(id, size, Unit::GBps)));
    lab.compare(&variants, |id| {
        let seconds = if id == DEVICE {
            timed(|| gpu.scope(|s| s.queue(&up).copy(&reference, &target)))?
        } else {
            let both = || {
                gpu.scope(|s| {
                    s.queue(&up)
                        .upload(&input, &target)
                        .and(s.queue(&down).download(&reference, &mut output))
                })
            };
            let seconds = timed(both)?;
            checker.pinned(&output, reference.as_slice())?;
            seconds
        };
        checker.device(target.as_slice(), reference.as_slice())?;
        // The checker has wiped the target, and that wipes the output.
        down.download_sync(&target, &mut output)?;
        Ok(seconds)
    })
}

//! What are the ceilings: the link with both directions busy, and device memory with no link at all?

use crate::lab::check::{Checker, randomise};
use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::{Lab, timed};
use doorbell_host::units::GIB;
use doorbell_run::figures::{link, staging};

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[link::DUPLEX, staging::DEVICE_TO_DEVICE],
    also: &[],
    headline_sizes: &[GIB],
    brief: true,
    run,
};

fn run(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
    let (size, (mut input, mut output, reference, target)) =
        lab.fit(link::DUPLEX, GIB, (2, 2), |size| {
            Ok((gpu.pinned(size)?, gpu.pinned(size)?, gpu.alloc(size)?, gpu.alloc::<u8>(size)?))
        })?;
    let (up, down) = (gpu.stream()?, gpu.stream()?);
    randomise(&mut input);
    checker.reference(&input, &reference)?;
    let variants =
        [link::DUPLEX, staging::DEVICE_TO_DEVICE].map(|figure| (figure, figure.at(size)));
    lab.compare(&variants, |figure| {
        let seconds = if figure == staging::DEVICE_TO_DEVICE {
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

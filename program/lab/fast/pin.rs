//! How long does it take to get pinned memory?
//!
//! Runs differ only in who allocates. Each gets fresh pages, except from the pool.

use std::time::Instant;

use crate::lab::check::{Checker, random_bytes};
use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::Lab;
use doorbell::transfer::{PinnedPool, pin};
use doorbell_host::units::GIB;
use doorbell_run::figures::pin;

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[pin::HOST_ALLOC, pin::FAST, pin::POOL],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run,
};

fn run(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
    let (size, (reference, _)) = lab.fit(pin::FAMILY, GIB, (2, 1), |size| {
        Ok((gpu.alloc::<u8>(size)?, gpu.pinned::<u8>(2 * size)?.len()))
    })?;
    let (stream, pool) = (gpu.stream()?, PinnedPool::new(gpu, size));
    checker.reference(&random_bytes(size), &reference)?;
    lab.compare(
        &[pin::HOST_ALLOC, pin::FAST, pin::POOL].map(|figure| (figure, figure.at(size))),
        |figure| {
            let start = Instant::now();
            let mut memory = match figure {
                pin::HOST_ALLOC => gpu.pinned::<u8>(size),
                pin::FAST => pin(gpu, size),
                _ => pool.get(size),
            }?;
            let seconds = start.elapsed().as_secs_f64();
            // The checker reads it through its mapping, so this fails unless all of it is pinned.
            stream.download_sync(&reference, &mut memory)?;
            checker.pinned(&memory, reference.as_slice()).map(|()| seconds)
        },
    )
}

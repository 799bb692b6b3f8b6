//! How many cores does Copier need, and how much of their time does it take?
//!
//! Runs differ in the CPUs that the calling thread may use, as if under `taskset`.

use std::time::Duration;

use nix::time::ClockId;

use super::copies::{Copies, Stager, wall_clock};
use crate::lab::experiment::Experiment;
use crate::lab::failure::{Failure, Outcome};
use crate::lab::harness::{Lab, per_count};
use doorbell::transfer::Copier;
use doorbell_host::units::{GIB, MIB};
use doorbell_host::{allowed_cpus, keep_thread_on, usable_cpus};
use doorbell_run::figures::staging;

pub const ONE_CPU: Experiment = Experiment {
    figures: &[staging::ONE_CPU_PAGEABLE, staging::ONE_CPU_COPIER],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run: one_cpu,
};

pub const BY_COUNT: Experiment = Experiment {
    figures: &[
        staging::CORES_UPLOAD,
        staging::CORES_DOWNLOAD,
        staging::CPU_TIME_UPLOAD,
        staging::CPU_TIME_DOWNLOAD,
    ],
    run: by_count,
    ..ONE_CPU
};

/// Runs `work` on the first `count` of this thread's CPUs.
fn confined<T>(count: usize, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let failed = |errno: nix::Error| Failure::Io("choose this thread's CPUs", errno.into());
    let all = allowed_cpus().map_err(failed)?;
    keep_thread_on(&all[..count.min(all.len())]).map_err(failed)?;
    let outcome = work();
    keep_thread_on(&all).map_err(failed).and(outcome)
}

fn cpu_clock(copy: &mut dyn FnMut() -> doorbell::Result<()>) -> Outcome<f64> {
    let now = || ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from);
    let start = now();
    copy()?;
    // The kernel counts another thread's time when it leaves its core, as idle workers soon do.
    std::thread::sleep(Duration::from_millis(1));
    Ok((now() - start).as_secs_f64())
}

fn one_cpu(lab: &mut Lab<'_>) -> Outcome {
    let mut copies = Copies::fitted(lab, staging::ONE_CPU, GIB)?;
    let copier = confined(1, || Ok(Copier::new(lab.gpu)?))?;
    for size in copies.fitting(&[32 * MIB, GIB]) {
        let variants = [
            (Stager::Driver, staging::ONE_CPU_PAGEABLE.at(size)),
            (Stager::Copier(&copier), staging::ONE_CPU_COPIER.at(size)),
        ];
        lab.compare(&variants, |by| {
            copies.upload(by, size, |copy| confined(1, || wall_clock(copy)))
        })?;
    }
    Ok(())
}

fn by_count(lab: &mut Lab<'_>) -> Outcome {
    let mut copies = Copies::fitted(lab, staging::CORES, 256 * MIB)?;
    let size = copies.arena();
    for cores in [1, 2, 4, 8, 16].into_iter().filter(|&cores| cores <= usable_cpus()) {
        let copier = confined(cores, || Ok(Copier::new(lab.gpu)?))?;
        let variants =
            Vec::from_iter(BY_COUNT.figures.iter().map(|&figure| (figure, figure.at(cores))));
        lab.compare(&variants, |figure| {
            let clock = |copy: &mut dyn FnMut() -> _| {
                confined(cores, || match staging::CPU_TIME.has(figure.id) {
                    true => Ok(cpu_clock(copy)? * GIB as f64 / size as f64),
                    false => Ok(per_count(wall_clock(copy)?, size, cores)),
                })
            };
            match figure {
                staging::CORES_UPLOAD | staging::CPU_TIME_UPLOAD => {
                    copies.upload(Stager::Copier(&copier), size, clock)
                }
                _ => copies.download(Stager::Copier(&copier), size, clock),
            }
        })?;
    }
    Ok(())
}

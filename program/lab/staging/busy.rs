//! Does Copier still pay when every core has other work?
//!
//! Runs differ from those of `staging/upload` and `staging/download` in one spinning process for
//! each CPU. A sample is the median of a batch, so that there are copies enough to show the tail.

use std::collections::HashMap;

use super::copies::{Copies, Stager, wall_clock};
use crate::lab::child::{Child, Role};
use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::Lab;
use doorbell::transfer::Copier;
use doorbell_host::units::MIB;
use doorbell_host::usable_cpus;
use doorbell_run::Figure;
use doorbell_run::figures::staging::*;

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[
        BUSY_UPLOAD_PAGEABLE,
        BUSY_UPLOAD_COPIER,
        BUSY_DOWNLOAD_PAGEABLE,
        BUSY_DOWNLOAD_COPIER,
        BUSY_UPLOAD_P99_PAGEABLE,
        BUSY_UPLOAD_P99_COPIER,
        BUSY_DOWNLOAD_P99_PAGEABLE,
        BUSY_DOWNLOAD_P99_COPIER,
    ],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run,
};

/// The driver's and Copier's rate, each with its 99th percentile.
const UPLOADS: [(Figure, Figure); 2] = [
    (BUSY_UPLOAD_PAGEABLE, BUSY_UPLOAD_P99_PAGEABLE),
    (BUSY_UPLOAD_COPIER, BUSY_UPLOAD_P99_COPIER),
];
const DOWNLOADS: [(Figure, Figure); 2] = [
    (BUSY_DOWNLOAD_PAGEABLE, BUSY_DOWNLOAD_P99_PAGEABLE),
    (BUSY_DOWNLOAD_COPIER, BUSY_DOWNLOAD_P99_COPIER),
];
const LARGEST_BATCH: usize = 32;

fn percentile(times: &mut [f64], percent: usize) -> f64 {
    times.sort_by(f64::total_cmp);
    times[(times.len() * percent).div_ceil(100) - 1]
}

fn run(lab: &mut Lab<'_>) -> Outcome {
    let mut copies = Copies::fitted(lab, BUSY, 512 * MIB)?;
    let copier = Copier::new(lab.gpu)?;
    let _spinners = Child::start(usable_cpus(), Role::Spin, lab.gpu, 0)?;
    for (figures, size) in [UPLOADS, DOWNLOADS]
        .into_iter()
        .flat_map(|figures| {
            copies
                .fitting(&[4 * MIB, 16 * MIB, 128 * MIB])
                .into_iter()
                .map(move |size| (figures, size))
        })
        .collect::<Vec<_>>()
    {
        let stagers = [Stager::Driver, Stager::Copier(&copier)].into_iter().zip(figures);
        // A percentile that is wanted without its rate needs the copies all the same.
        let variants = stagers.map(|(by, (rate, tail))| {
            ((by, tail), if lab.wants(rate) { rate } else { tail }.at(size))
        });
        let (variants, batch) =
            (Vec::from_iter(variants), (copies.arena() / size).min(LARGEST_BATCH));
        let mut all = HashMap::<Figure, Vec<f64>>::new();
        lab.compare(&variants, |(by, tail)| {
            let mut copy = || match figures == UPLOADS {
                true => copies.upload(by, size, wall_clock),
                false => copies.download(by, size, wall_clock),
            };
            let mut times = (0..batch).map(|_| copy()).collect::<Outcome<Vec<_>>>()?;
            // The first batch is the warm-up, which only makes the entry.
            all.entry(tail).and_modify(|all| all.extend(&times)).or_default();
            Ok(percentile(&mut times, 50))
        })?;
        for (_, tail) in figures {
            // What was recorded under its id just now is a median.
            lab.results
                .measurements
                .retain(|found| (&*found.id, found.size) != (tail.id, size as u64));
            if let Some(times) = all.get_mut(&tail).filter(|times| !times.is_empty()) {
                lab.record(tail.at(size), &[percentile(times, 99)]);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_percentile_is_the_least_time_that_so_many_keep_to() {
        let mut times = Vec::from_iter((1..=200).rev().map(f64::from));
        assert_eq!([50, 99].map(|percent| super::percentile(&mut times, percent)), [100.0, 198.0]);
        assert_eq!(super::percentile(&mut [7.0], 99), 7.0);
    }
}

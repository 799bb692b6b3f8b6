//! `doorbell --device all`.

use super::Common;
use super::failure::{Failure, Outcome, notice};
use super::measure::{Limits, Step, cannot_open, measure};
use super::views::Views;
use crate::lab::devices;
use crate::lab::harness::Settings;
use crate::report::devices::conclude;
use doorbell::driver::{Driver, Gpu};
use doorbell::measure::Turns;
use doorbell_run::figures::devices::{FAMILY, of_gpu};
use doorbell_run::{ComparedGpu, Reason, Skipped};

/// What `--device` names.
#[derive(Clone, Copy)]
pub enum Choice {
    One(usize),
    All,
}

impl std::str::FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "all" => Ok(Self::All),
            _ => text.parse().map(Self::One).map_err(|_| "expected a GPU's number, or `all`"),
        }
    }
}

pub fn run(limits: &Limits, views: &Views, common: &Common) -> Outcome {
    views.check(Vec::new(), common)?;
    let driver = Driver::load().map_err(cannot_open)?;
    let count = driver.device_count().map_err(cannot_open)?;
    let (mut gpus, mut closed) = (Vec::<(usize, Gpu)>::new(), Vec::new());
    // With none at all, this gives the driver's own account of it.
    if count == 0 {
        driver.device(0).map_err(cannot_open)?;
    }
    for ordinal in 0..count {
        match driver.device(ordinal).and_then(|device| device.open()) {
            Ok(gpu) => gpus.push((ordinal, gpu)),
            Err(error) => {
                notice(format_args!("doorbell: GPU {ordinal} cannot be opened: {error}"));
                let reason = Reason::NotOpened(error.to_string()).to_string();
                closed.push(Skipped { id: of_gpu(FAMILY.prefix(), ordinal), reason });
            }
        }
    }
    let Some((_, first)) = gpus.first() else {
        return Err(Failure::no_gpu(
            "no GPU could be opened. `doorbell inspect` looks for the cause.",
        ));
    };
    let step: Step<'_> = Box::new(|lab| {
        let outcome = devices::run(lab, &gpus);
        lab.or_skip(&[FAMILY], outcome).map(drop)
    });
    let settings = Settings { max_size: limits.max_size, ..Settings::default() };
    let mut measured = measure(first, settings, limits.sampler(Turns::default()), vec![step])?;
    let run = &mut measured.run;
    run.results.skipped.splice(..0, closed);
    if run.results.compared_gpus.len() > 1 {
        run.machine.gpu = models(&run.results.compared_gpus);
    }
    conclude(run);
    measured.finish(views, common)
}

/// `2 × NVIDIA L4 + 1 × NVIDIA T4`.
fn models(gpus: &[ComparedGpu]) -> String {
    let mut names = Vec::from_iter(gpus.iter().map(|gpu| &gpu.name));
    names.sort();
    let same = names.chunk_by(|a, b| a == b);
    Vec::from_iter(same.map(|same| format!("{} × {}", same.len(), same[0]))).join(" + ")
}

//! What does it cost that a model is many tensors, and not one?
//!
//! Each tensor is an allocation of its own, on both sides. Runs differ in whether Copier is given
//! them as a list, or one by one.

use crate::lab::check::{Checker, random_bytes, same_bytes};
use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::{Lab, per_count, timed};
use crate::lab::model::{self, TENSORS};
use doorbell::driver::DeviceBuffer;
use doorbell::transfer::Copier;
use doorbell_run::figures::staging::{
    MANY, MANY_COPIER, MANY_DOWNLOAD_COPIER, MANY_DOWNLOAD_ONE_BY_ONE, MANY_ONE_BY_ONE,
};

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[MANY_COPIER, MANY_ONE_BY_ONE, MANY_DOWNLOAD_COPIER, MANY_DOWNLOAD_ONE_BY_ONE],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run,
};

struct Tensor {
    data: Vec<u8>,
    landing: Vec<u8>,
    reference: DeviceBuffer<u8>,
    target: DeviceBuffer<u8>,
}

fn run(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
    let (_, on_gpu) = lab.fit(MANY, model::bytes(), (2, 2), |total| {
        let pair = |size| Ok((gpu.alloc::<u8>(size)?, gpu.alloc::<u8>(size)?));
        model::ranges(total)
            .into_iter()
            .map(|range| pair(range.len()))
            .collect::<Result<Vec<_>, _>>()
    })?;
    let (stream, copier) = (gpu.stream()?, Copier::new(gpu)?);
    let mut tensors = Vec::new();
    for (reference, target) in on_gpu {
        lab.announce(MANY.prefix())?;
        let data = random_bytes(reference.len());
        stream.upload_sync(&data, &reference)?;
        tensors.push(Tensor { data, landing: Vec::new(), reference, target });
    }
    let total = tensors.iter().map(|tensor| tensor.data.len()).sum();
    let variants =
        |figures: [_; 2]| figures.map(|figure: doorbell_run::Figure| (figure, figure.at(TENSORS)));

    lab.compare(&variants([MANY_COPIER, MANY_ONE_BY_ONE]), |figure| {
        let mut pieces = tensors.iter().map(|tensor| (&tensor.data[..], tensor.target.as_slice()));
        let seconds = timed(|| match figure {
            MANY_COPIER => copier.gather(&stream, pieces),
            _ => pieces.try_for_each(|(from, to)| copier.upload(&stream, from, to)),
        })?;
        for Tensor { target, reference, .. } in &tensors {
            checker.device(target.as_slice(), reference.as_slice())?;
        }
        Ok(per_count(seconds, total, TENSORS))
    })?;

    lab.compare(&variants([MANY_DOWNLOAD_COPIER, MANY_DOWNLOAD_ONE_BY_ONE]), |figure| {
        // This wipes the last download too.
        tensors.iter_mut().for_each(|Tensor { data, landing, .. }| {
            landing.clear();
            landing.resize(data.len(), 1);
        });
        let mut pieces =
            tensors.iter_mut().map(|tensor| (tensor.reference.as_slice(), &mut tensor.landing[..]));
        let seconds = timed(|| match figure {
            MANY_DOWNLOAD_COPIER => copier.scatter(&stream, pieces),
            _ => pieces.try_for_each(|(from, to)| copier.download(&stream, from, to)),
        })?;
        tensors.iter().try_for_each(|tensor| same_bytes(&tensor.landing, &tensor.data))?;
        Ok(per_count(seconds, total, TENSORS))
    })
}

//! How fast does device memory get into a file?
//!
//! Each run writes a new file in the temporary folder, and does not wait for the disk. Runs differ
//! in whether the data passes through Copier's ring or through a new `Vec`.

use std::io::Write;

use super::file::{Files, map, temporary_file};
use crate::lab::check::same_bytes;
use crate::lab::experiment::Experiment;
use crate::lab::failure::{Failure, Outcome};
use crate::lab::harness::{Lab, per_count, timed};
use crate::lab::model::{self, TENSORS};
use doorbell_run::Reason;
use doorbell_run::figures::file::{SAVE, SAVE_COPIER, SAVE_DOWNLOAD_WRITE, SAVE_RANGES};

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[SAVE_COPIER, SAVE_DOWNLOAD_WRITE, SAVE_RANGES],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run,
};

fn run(lab: &mut Lab<'_>) -> Outcome {
    let Files { stream, copier, data, reference, .. } = Files::new(lab, SAVE)?;
    let (size, ranges) = (data.len(), model::ranges(data.len()));
    let variants = [SAVE_COPIER.at(size), SAVE_DOWNLOAD_WRITE.at(size), SAVE_RANGES.at(TENSORS)];
    let saved = lab.compare(&variants.map(|point| (point.figure, point)), |figure| {
        let (file, mut len) = (temporary_file()?, size);
        let seconds = match figure {
            SAVE_COPIER => timed(|| copier.save(&stream, &reference, &file, 0))?,
            SAVE_RANGES => {
                len = ranges[TENSORS - 1].end;
                let list = ranges
                    .iter()
                    .map(|range| Ok((reference.slice(range.clone())?, &file, range.start as u64)));
                let list = list.collect::<doorbell::Result<Vec<_>>>()?;
                per_count(timed(|| copier.save_ranges(&stream, list))?, len, TENSORS)
            }
            _ => timed(|| -> Outcome<_> {
                let mut bytes = vec![0; size];
                stream.download_sync(&reference, &mut bytes)?;
                (&file).write_all(&bytes).map_err(|error| Failure::Io("write the file", error))?;
                Ok(bytes)
            })?,
        };
        same_bytes(&map(&file)?, &data[..len]).map(|()| seconds)
    });
    saved.map_err(|failure| match failure {
        Failure::Io(..) | Failure::Gpu(doorbell::Error::Io { .. }) => {
            Failure::Skipped(Reason::NoTemporaryFile(failure.to_string()))
        }
        other => other,
    })
}

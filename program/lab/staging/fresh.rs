//! What does it cost that a download's destination has never been touched?
//!
//! Each download goes to a new mapping, as one into a large `vec![0; n]` or by PyTorch's `.cpu()`
//! does. Runs differ from those of `staging/download` in that alone.

use memmap2::MmapMut;

use super::copies::{Copies, Stager};
use crate::lab::check::same_bytes;
use crate::lab::experiment::Experiment;
use crate::lab::failure::{Failure, Outcome};
use crate::lab::harness::{Lab, timed};
use doorbell::transfer::Copier;
use doorbell_host::units::{GIB, MIB};
use doorbell_run::figures::staging;

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[staging::FRESH_PAGEABLE, staging::FRESH_COPIER],
    also: &[],
    headline_sizes: &[],
    brief: true,
    run,
};

/// malloc keeps this much for itself at the start of a mapping.
const HEADER: usize = 16;

fn run(lab: &mut Lab<'_>) -> Outcome {
    let sizes = lab.sweep(&[MIB, 4 * MIB, 16 * MIB, 64 * MIB, GIB], &[MIB, 16 * MIB, 64 * MIB]);
    let mut copies = Copies::fitted(lab, staging::FRESH, sizes[sizes.len() - 1])?;
    let copier = Copier::new(lab.gpu)?;
    for size in copies.fitting(&sizes) {
        let variants = [
            (Stager::Driver, staging::FRESH_PAGEABLE.at(size)),
            (Stager::Copier(&copier), staging::FRESH_COPIER.at(size)),
        ];
        lab.compare(&variants, |by| {
            let source = copies.next_source(&(0..size));
            let from = copies.reference.slice(source.clone())?;
            let mut pages = MmapMut::map_anon(HEADER + size)
                .map_err(|error| Failure::Io("map fresh memory", error))?;
            let seconds = timed(|| by.download(&copies.stream, from, &mut pages[HEADER..]))?;
            same_bytes(&pages[HEADER..], &copies.data[source]).map(|()| seconds)
        })?;
    }
    Ok(())
}

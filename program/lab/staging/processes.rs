//! Does Copier still pay when eight processes upload at once, as the ranks of one job do?
//!
//! Each has an arena of its own, which it uploads in pieces of the size. The figure is all their
//! bytes over the time until the last has finished. Runs differ in who stages them.

use super::copies::{Copies, OnDevice, Stager};
use crate::lab::check::Checker;
use crate::lab::child::{Child, Role, answer_requests};
use crate::lab::experiment::Experiment;
use crate::lab::failure::{Failure, Outcome};
use crate::lab::harness::{Lab, timed};
use doorbell::driver::Gpu;
use doorbell::transfer::Copier;
use doorbell_host::units::MIB;
use doorbell_run::figures::staging;

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[staging::EIGHT_PROCESSES_PAGEABLE, staging::EIGHT_PROCESSES_COPIER],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run,
};

const PROCESSES: usize = 8;
/// About what a process needs beside its arena, on the host and on the GPU: a context, and a ring.
const OVERHEAD: usize = 512 * MIB;
const ARENA: usize = 256 * MIB;

fn run(lab: &mut Lab<'_>) -> Outcome {
    let each = 1 + OVERHEAD / ARENA;
    let buffers = (PROCESSES * each, PROCESSES * (each + 1));
    let (arena, ()) = lab.fit(staging::EIGHT_PROCESSES, ARENA, buffers, |_| Ok(()))?;
    let mut children = Child::start(PROCESSES, Role::Upload, lab.gpu, arena)?;
    let mut sizes = vec![arena.min(4 * MIB), arena.min(64 * MIB)];
    sizes.dedup();
    lab.beside_own_processes(PROCESSES, |lab| {
        sizes.into_iter().try_for_each(|size| {
            let variants = [
                ("driver", staging::EIGHT_PROCESSES_PAGEABLE.at(size)),
                ("copier", staging::EIGHT_PROCESSES_COPIER.at(size)),
            ];
            lab.compare(&variants, |by| {
                let seconds = timed(|| Child::ask_all(&mut children, &format!("{by} {size}")))?;
                Child::ask_all(&mut children, "check 0")?;
                Ok(seconds * size as f64 / (PROCESSES * arena) as f64)
            })
        })
    })
}

/// One of the processes.
pub fn upload_on_request(gpu: &Gpu, arena: usize) -> Outcome {
    let _current = gpu.make_current()?;
    let copies = Copies::new(Checker::on(gpu)?, OnDevice::new(gpu, arena)?)?;
    let (copier, Copies { stream, checker, data, reference, target, .. }) =
        (Copier::new(gpu)?, &copies);
    answer_requests(|request| {
        let unknown = || Failure::Check(format!("{request:?} is no request"));
        let (what, size) = request.split_once(' ').ok_or_else(unknown)?;
        let (by, size) = match (what, size.parse()) {
            ("check", _) => return checker.device(target.as_slice(), reference.slice(..arena)?),
            ("driver", Ok(size @ 1..)) => (Stager::Driver, size),
            ("copier", Ok(size @ 1..)) => (Stager::Copier(&copier), size),
            _ => return Err(unknown()),
        };
        for (index, piece) in data[..arena].chunks(size).enumerate() {
            by.upload(stream, piece, target.slice(index * size..)?.slice(..piece.len())?)?;
        }
        Ok(())
    })
}

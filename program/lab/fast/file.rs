//! How fast does a file get to the GPU?
//!
//! The file is in the temporary folder. Runs differ in who reads it, and in whether it is in the
//! page cache.

use std::fs::File;
use std::io::Write;

use memmap2::Mmap;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use crate::lab::check::{Checker, random_bytes};
use crate::lab::experiment::Experiment;
use crate::lab::failure::{Failure, Outcome};
use crate::lab::harness::{Lab, timed};
use crate::lab::sampling::exactly;
use doorbell::measure::TimeSample;
use doorbell::transfer::Copier;
use doorbell_host::page_size;
use doorbell_host::units::GIB;
use doorbell_run::Reason;
use doorbell_run::figures::file;

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[file::LOAD_COPIER, file::LOAD_MMAP, file::LOAD_COPIER_COLD],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run,
};

fn map(file: &File) -> Outcome<Mmap> {
    // SAFETY: the file has no name, so nothing else can change it.
    unsafe { Mmap::map(file) }.map_err(|error| Failure::Io("map the file", error))
}

/// Drops the file from the page cache, and makes sure that it has gone.
fn evict(file: &File) -> Outcome {
    file.sync_data().map_err(|error| Failure::Io("write the file out", error))?;
    let _ = posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
    let mapping = map(file)?;
    let mut resident = vec![1u8; mapping.len().div_ceil(page_size())];
    // SAFETY: the list has a byte for each page of the mapping. If the call fails, it stays all ones.
    unsafe {
        libc::mincore(mapping.as_ptr().cast_mut().cast(), mapping.len(), resident.as_mut_ptr())
    };
    if resident.iter().filter(|&&page| page & 1 == 1).count() > resident.len() / 100 {
        return Err(Failure::Skipped(Reason::FileStaysCached));
    }
    Ok(())
}

fn run(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
    let (size, (reference, target)) = lab.fit(file::FAMILY, GIB, (2, 2), |size| {
        Ok((gpu.alloc::<u8>(size)?, gpu.alloc::<u8>(size)?))
    })?;
    let (stream, copier, data) = (gpu.stream()?, Copier::new(gpu)?, random_bytes(size));
    checker.reference(&data, &reference)?;
    let file = tempfile::tempfile().and_then(|mut file| file.write_all(&data).map(|()| file));
    let file =
        file.map_err(|error| Failure::Skipped(Reason::NoTemporaryFile(error.to_string())))?;
    drop(data);
    let load = |figure| {
        let seconds = timed(|| -> Outcome<_> {
            if figure != file::LOAD_MMAP {
                return Ok(copier.load(&stream, &file, 0, &target).map(|()| None)?);
            }
            let mapping = map(&file)?;
            Ok(stream.upload_sync(&mapping, &target).map(|()| Some(mapping))?)
        })?;
        checker.device(target.as_slice(), reference.as_slice()).map(|()| seconds)
    };
    lab.compare(
        &[file::LOAD_COPIER, file::LOAD_MMAP].map(|figure| (figure, figure.at(size))),
        load,
    )?;
    if lab.wants(file::LOAD_COPIER_COLD) {
        // A disk may take many seconds over each sample, so there are few.
        let point = file::LOAD_COPIER_COLD.at(size);
        let found = exactly(3).run(&[file::LOAD_COPIER_COLD], |&figure| {
            lab.announce(figure.id)
                .and_then(|()| evict(&file))
                .and_then(|()| load(figure))
                .map(TimeSample::from_seconds)
        })?;
        lab.record_summary(point, &found[0]);
    }
    Ok(())
}

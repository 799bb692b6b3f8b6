//! How fast does a file get to the GPU?
//!
//! The file is in the temporary folder. Runs differ in who reads it, in whether it is one range or
//! a model's many, and in whether it is in the page cache.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Mutex;
use std::thread;

use memmap2::Mmap;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use crate::lab::check::{Checker, random_bytes, same_bytes};
use crate::lab::experiment::Experiment;
use crate::lab::failure::{Failure, Outcome};
use crate::lab::harness::{Lab, per_count, timed};
use crate::lab::model::{self, TENSORS};
use crate::lab::sampling::exactly;
use doorbell::driver::{DeviceBuffer, Stream};
use doorbell::measure::TimeSample;
use doorbell::transfer::{Copier, CopierOptions};
use doorbell_host::units::{GIB, MIB};
use doorbell_host::{anonymous_pages, resident_share};
use doorbell_run::figures::file::*;
use doorbell_run::{Figure, Label, Reason};

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[
        LOAD_COPIER,
        LOAD_MMAP,
        LOAD_RANGES,
        LOAD_COPIER_COLD,
        LOAD_BUFFERED_COLD,
        LOAD_DISK_COLD,
    ],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run,
};

const COLD: [Figure; 3] = [LOAD_COPIER_COLD, LOAD_BUFFERED_COLD, LOAD_DISK_COLD];

/// What the experiments on files work with.
pub struct Files {
    pub stream: Stream,
    pub copier: Copier,
    /// Random bytes, and the same on the GPU.
    pub data: Vec<u8>,
    pub reference: DeviceBuffer<u8>,
    target: DeviceBuffer<u8>,
    checker: Checker,
}

impl Files {
    pub fn new(lab: &mut Lab<'_>, label: impl Into<Label>) -> Outcome<Self> {
        let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
        let (size, (reference, target)) =
            lab.fit(label, GIB, (3, 2), |size| Ok((gpu.alloc(size)?, gpu.alloc(size)?)))?;
        let (stream, copier, data) = (gpu.stream()?, Copier::new(gpu)?, random_bytes(size));
        checker.reference(&data, &reference)?;
        Ok(Self { stream, copier, data, reference, target, checker })
    }
}

fn no_file(error: io::Error) -> Failure {
    Failure::Skipped(Reason::NoTemporaryFile(error.to_string()))
}

pub fn temporary_file() -> Outcome<File> {
    tempfile::tempfile().map_err(no_file)
}

pub fn map(file: &File) -> Outcome<Mmap> {
    // SAFETY: the file has no name, so nothing else can change it.
    unsafe { Mmap::map(file) }.map_err(|error| Failure::Io("map the file", error))
}

/// Drops the file from the page cache, and makes sure that it has gone.
fn evict(file: &File) -> Outcome {
    file.sync_data().map_err(|error| Failure::Io("write the file out", error))?;
    let _ = posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
    if !resident_share(&map(file)?).is_ok_and(|share| share <= 0.01) {
        return Err(Failure::Skipped(Reason::FileStaysCached));
    }
    Ok(())
}

/// The disk's own rate: sixteen direct reads at a time, into memory that is ready, with no GPU.
fn read_directly(direct: &File, to: &mut [u8]) -> Outcome {
    let requests = Mutex::new(to.chunks_mut(2 * MIB).zip((0..).step_by(2 * MIB)));
    let next = || requests.lock().ok()?.next();
    let read = || std::iter::from_fn(next).try_for_each(|(to, at)| direct.read_exact_at(to, at));
    thread::scope(|threads| {
        let mut readers = Vec::from_iter((0..16).map(|_| threads.spawn(read))).into_iter();
        readers.try_for_each(|reader| reader.join().unwrap_or(Err(io::ErrorKind::Other.into())))
    })
    .map_err(|error| Failure::Io("read the file directly", error))
}

fn run(lab: &mut Lab<'_>) -> Outcome {
    let Files { stream, copier, data, reference, target, checker } = Files::new(lab, FAMILY)?;
    let (size, ranges, mut file) = (data.len(), model::ranges(data.len()), temporary_file()?);
    file.write_all(&data).map_err(no_file)?;
    let checked = |seconds: f64, len: usize| {
        checker.device(target.slice(..len)?, reference.slice(..len)?).map(|()| seconds)
    };
    let load = |copier: &Copier| checked(timed(|| copier.load(&stream, &file, 0, &target))?, size);
    let variants = [LOAD_COPIER.at(size), LOAD_MMAP.at(size), LOAD_RANGES.at(TENSORS)];
    lab.compare(&variants.map(|point| (point.figure, point)), |figure| match figure {
        LOAD_COPIER => load(&copier),
        LOAD_RANGES => {
            let list = ranges
                .iter()
                .map(|range| Ok((&file, range.start as u64, target.slice(range.clone())?)));
            let (list, len) =
                (list.collect::<doorbell::Result<Vec<_>>>()?, ranges[TENSORS - 1].end);
            checked(per_count(timed(|| copier.load_ranges(&stream, list))?, len, TENSORS), len)
        }
        _ => {
            let seconds = timed(|| -> Outcome<_> {
                let mapping = map(&file)?;
                Ok(stream.upload_sync(&mapping, &target).map(|()| mapping)?)
            })?;
            checked(seconds, size)
        }
    })?;

    let mut cold = Vec::from_iter(COLD.into_iter().filter(|&figure| lab.wants(figure)));
    if cold.is_empty() {
        return Ok(());
    }
    evict(&file)?;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let direct = File::options().read(true).custom_flags(libc::O_DIRECT).open(path);
    let direct = direct.map_err(|error| Failure::Skipped(Reason::NoDirectReads(error.to_string())));
    let direct = lab.or_skip(&[LOAD_DISK_COLD], direct)?;
    cold.retain(|&figure| figure != LOAD_DISK_COLD || direct.is_some());
    let buffered = Copier::with_options(lab.gpu, CopierOptions::default().direct_reads(false))?;
    let mut pages =
        anonymous_pages(size, true).map_err(|error| Failure::Io("map memory", error))?;
    // A disk may take many seconds over each sample, so there are few.
    let found = exactly(3).run(&cold, |&figure| {
        lab.announce(figure.id).and_then(|()| evict(&file))?;
        match (figure, &direct) {
            (LOAD_DISK_COLD, Some(direct)) => {
                pages.fill(0);
                let seconds = timed(|| read_directly(direct, &mut pages))?;
                same_bytes(&pages, &data).map(|()| seconds)
            }
            (LOAD_BUFFERED_COLD, _) => load(&buffered),
            _ => load(&copier),
        }
        .map(TimeSample::from_seconds)
    })?;
    cold.iter().zip(found).for_each(|(figure, found)| lab.record_summary(figure.at(size), &found));
    Ok(())
}

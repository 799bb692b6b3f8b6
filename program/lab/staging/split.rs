//! Where does a pageable upload's time go, and when does pinning the memory instead pay?
//!
//! The driver's copy is set beside its two halves, each done alone as the driver does it: the staging::SPLIT_CPU_COPY
//! fills two pinned buffers of 1 MiB in turn, and the staging::SPLIT_DMA sends 1 MiB at a time.

use doorbell::measure::Rotation;

use crate::lab::check::{Checker, random_bytes, same_bytes};
use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::{Lab, timed};
use doorbell_host::units::{GIB, MIB};
use doorbell_run::figures::staging;
use doorbell_run::{Conclusion, Reason};

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[
        staging::SPLIT_DRIVER,
        staging::SPLIT_CPU_COPY,
        staging::SPLIT_DMA,
        staging::REUSE_REGISTER,
        staging::REUSE_REGISTERED_COPY,
    ],
    also: &[],
    headline_sizes: &[SIZE],
    brief: true,
    run,
};

const SIZE: usize = 64 * MIB;

fn run(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
    let (arena, reference) = lab.fit(staging::SPLIT, GIB, (2, 2), |size| gpu.alloc::<u8>(size))?;
    let (size, mut data) = (arena.min(SIZE), random_bytes(arena));
    let (stream, target, mut staging) =
        (gpu.stream()?, gpu.alloc::<u8>(size)?, gpu.pinned::<u8>(2 * MIB)?);
    let pinned = gpu.pinned_from(&data[..size])?;
    checker.reference(&data, &reference)?;
    let can_register = lab
        .or_skip(
            &[staging::REUSE_REGISTER, staging::REUSE_REGISTERED_COPY],
            gpu.register(Vec::<u8>::new()),
        )?
        .is_some();
    let mut figures = vec![staging::SPLIT_DRIVER, staging::SPLIT_CPU_COPY, staging::SPLIT_DMA];
    if can_register {
        figures.extend([staging::REUSE_REGISTER, staging::REUSE_REGISTERED_COPY]);
    }
    let variants: Vec<_> = figures.iter().map(|&figure| (figure, figure.at(size))).collect();
    let mut cold = Rotation::new(arena);
    lab.compare(&variants, |figure| {
        let start = if figure == staging::SPLIT_DMA { 0 } else { cold.next_piece(size).start };
        let source = &mut data[start..start + size];
        let seconds = match figure {
            staging::SPLIT_DRIVER => timed(|| stream.upload_sync(source, &target))?,
            staging::SPLIT_DMA => timed(|| {
                let mut pieces = pinned.pieces(MIB).zip((0..).step_by(MIB));
                gpu.scope(|s| {
                    pieces.try_for_each(|(piece, at)| {
                        s.queue(&stream).upload(piece, target.slice(at..at + piece.len())?)
                    })
                })
            })?,
            staging::REUSE_REGISTERED_COPY => {
                gpu.with_registered(source, |source| timed(|| stream.upload_sync(source, &target)))?
            }
            staging::REUSE_REGISTER => {
                return Ok(timed(|| gpu.with_registered(source, |_| Ok(())))?);
            }
            _ => return cpu_copy(source, &mut staging),
        };
        checker.device(target.as_slice(), reference.slice(start..start + size)?).map(|()| seconds)
    })?;
    conclude(lab, size);
    Ok(())
}

fn cpu_copy(source: &[u8], staging: &mut [u8]) -> Outcome<f64> {
    let mut seconds = 0.0;
    for (index, piece) in source.chunks(MIB).enumerate() {
        let buffer = &mut staging[index % 2 * MIB..][..piece.len()];
        let start = std::time::Instant::now();
        buffer.copy_from_slice(piece);
        seconds += start.elapsed().as_secs_f64();
        same_bytes(buffer, piece)?;
    }
    Ok(seconds)
}

fn conclude(lab: &mut Lab<'_>, size: usize) {
    let [driver, cpu, dma, register, registered] = [
        staging::SPLIT_DRIVER,
        staging::SPLIT_CPU_COPY,
        staging::SPLIT_DMA,
        staging::REUSE_REGISTER,
        staging::REUSE_REGISTERED_COPY,
    ]
    .map(|figure| lab.seconds(figure, size));
    let size = size as u64;
    if let (Some(driver), Some(cpu), Some(dma)) = (driver, cpu, dma) {
        lab.conclude(Conclusion::CpuShare { size, whole: driver, cpu, dma });
    }
    if let (Some(driver), Some(register), Some(registered)) = (driver, register, registered) {
        if registered >= driver {
            return lab.skip(staging::REUSES_TO_PAY, &Reason::RegisteringNeverPays);
        }
        lab.conclude(Conclusion::ReusesToPay { size, cost: register, saving: driver - registered });
    }
}

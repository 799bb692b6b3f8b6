//! Where does a pageable upload's time go, and when does pinning the memory instead pay?
//!
//! The driver's copy is set beside its two halves, each done alone as the driver does it: the CPU
//! fills two pinned buffers of 1 MiB in turn, and the DMA sends 1 MiB at a time.

use doorbell::measure::Rotation;

use crate::lab::check::{Checker, random_bytes, same_bytes};
use crate::lab::{Experiment, Figure, Lab, Outcome, Unit, timed};
use doorbell_host::units::{self, GIB, MIB};

const DRIVER: &str = "staging/split/driver";
const CPU: &str = "staging/split/cpu-copy";
const DMA: &str = "staging/split/dma";
const REGISTER: &str = "staging/reuse/register";
const REGISTERED: &str = "staging/reuse/registered-copy";

pub const EXPERIMENT: Experiment = Experiment {
    ids: &[
        (DRIVER, "a pageable upload"),
        (CPU, "its CPU copy alone"),
        (DMA, "its DMA alone"),
        (REGISTER, "registering and unregistering the same memory"),
        (REGISTERED, "an upload while it is registered"),
    ],
    brief: true,
    run,
};

fn run(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
    let (arena, reference) = lab.fit("staging/split", GIB, (2, 2), |size| gpu.alloc::<u8>(size))?;
    let (size, mut data) = (arena.min(64 * MIB), random_bytes(arena));
    let (stream, target, mut staging) =
        (gpu.stream()?, gpu.alloc::<u8>(size)?, gpu.pinned::<u8>(2 * MIB)?);
    let pinned = gpu.pinned_from(&data[..size])?;
    checker.reference(&data, &reference)?;
    let can_register =
        lab.or_skip(&[REGISTER, REGISTERED], gpu.register(Vec::<u8>::new()))?.is_some();
    let ids = &[DRIVER, CPU, DMA, REGISTER, REGISTERED][..if can_register { 5 } else { 3 }];
    let variants: Vec<_> = ids.iter().map(|&id| (id, Figure::bytes(id, size, Unit::Ms))).collect();
    let mut cold = Rotation::new(arena);
    lab.compare(&variants, |id| {
        let start = if id == DMA { 0 } else { cold.next_piece(size).start };
        let source = &mut data[start..start + size];
        let seconds = match id {
            DRIVER => timed(|| stream.upload_sync(source, &target))?,
            DMA => timed(|| {
                let mut pieces = pinned.pieces(MIB).zip((0..).step_by(MIB));
                gpu.scope(|s| {
                    pieces.try_for_each(|(piece, at)| {
                        s.queue(&stream).upload(piece, target.slice(at..at + piece.len())?)
                    })
                })
            })?,
            REGISTERED => {
                gpu.with_registered(source, |source| timed(|| stream.upload_sync(source, &target)))?
            }
            REGISTER => return Ok(timed(|| gpu.with_registered(source, |_| Ok(())))?),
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
    let [driver, cpu, dma, register, registered] =
        [DRIVER, CPU, DMA, REGISTER, REGISTERED].map(|id| lab.seconds(id, size));
    let amount = units::bytes(size as u64);
    if let (Some(driver), Some(cpu), Some(dma)) = (driver, cpu, dma) {
        let [whole, cpu_alone, dma_alone] = [driver, cpu, dma].map(units::seconds);
        let text = format!(
            "A pageable upload of {amount} takes {whole}. Alone, one thread's copy of it takes {cpu_alone} and its DMA {dma_alone}; the driver can overlap the two."
        );
        lab.derive("staging/cpu-share", 100.0 * cpu / driver, "%", text);
    }
    if let (Some(driver), Some(register), Some(registered)) = (driver, register, registered) {
        if registered >= driver {
            return lab.skip(
                "staging/reuses-to-pay",
                "registering never pays here: a registered copy is no faster",
            );
        }
        let reuses = (register / (driver - registered)).floor() + 1.0;
        let [cost, saving] = [register, driver - registered].map(units::seconds);
        let text = format!(
            "Registering {amount} costs {cost} and saves {saving} an upload, so against the driver's own copy it pays from upload number {reuses} on."
        );
        lab.derive("staging/reuses-to-pay", reuses, "copies", text);
    }
}

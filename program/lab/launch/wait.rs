//! How soon does the CPU learn that a kernel has ended, and what does waiting cost it?
//!
//! Runs differ only in the way of waiting: the driver spins on a fence, the thread sleeps until an
//! interrupt, or it polls a word that the kernel itself writes.

use std::time::Duration;

use super::mailbox::{digest, with_mailbox};
use crate::lab::{Experiment, Failure, Figure, Lab, Outcome, Unit, kernels, timed};
use doorbell::driver::{EventFlags, Grid, Result, Stream};
use doorbell_host::{gpu_interrupts, thread_cpu_time};

const SYNC: &str = "launch/round-trip/sync";
const FLAG: &str = "launch/round-trip/flag";
const MAILBOX: &str = "launch/round-trip/mailbox";

pub const ROUND_TRIP: Experiment = Experiment {
    ids: &[
        (SYNC, "launch a kernel and wait for its stream"),
        (FLAG, "launch one and poll a word that it writes"),
        (MAILBOX, "ring a resident kernel's doorbell and poll its fence"),
    ],
    brief: true,
    run: round_trip,
};

pub const WAITS: Experiment = Experiment {
    ids: &[
        (
            "launch/wait/spin/latency",
            "how much longer than a 200 us kernel it takes to launch it and spin",
        ),
        ("launch/wait/sleep/latency", "the same, sleeping until an interrupt"),
        ("launch/wait/flag/latency", "the same, polling a mapped word"),
        ("launch/wait/spin/cpu", "the CPU time of that launch and wait"),
        ("launch/wait/sleep/cpu", "the same, sleeping"),
        ("launch/wait/flag/cpu", "the same, polling"),
        ("launch/wait/spin/interrupts", "interrupts for each wait"),
        ("launch/wait/sleep/interrupts", "the same, sleeping"),
        ("launch/wait/flag/interrupts", "the same, polling"),
    ],
    brief: true,
    run: waits,
};

#[derive(Clone, Copy)]
enum Wait {
    Spin,
    Sleep,
    Flag,
}

/// Long enough that a sleeping thread really goes to sleep.
const KERNEL_TIME: Duration = Duration::from_micros(200);

/// Spins until `ready`. Now and then it asks the stream, which knows if the kernel has died.
fn poll(stream: &Stream, ready: impl Fn() -> bool) -> Result<()> {
    while !(0..1 << 16).any(|_| ready()) && !stream.is_done()? {}
    Ok(())
}

fn round_trip(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, empty, store) = (lab.gpu, lab.kernel("empty")?, lab.kernel("store_word")?);
    let (stream, flag) = (gpu.stream()?, gpu.signal()?);
    lab.compare(&[SYNC, FLAG, MAILBOX].map(|id| (id, Figure::count(id, 1, Unit::Us))), |id| {
        if id == MAILBOX {
            return through_mailbox(&stream);
        }
        flag.store(0);
        // SAFETY: these are the kernels' parameters, and the second writes only the flag.
        Ok(gpu.scope(|s| unsafe {
            let q = s.queue(&stream);
            each_trip(|trip| match id {
                SYNC => q.launch(&empty, Grid::ONE, ()).and_then(|()| stream.wait()),
                _ => q
                    .launch(&store, Grid::ONE, (&flag, trip))
                    .and_then(|()| poll(&stream, || flag.load() == trip)),
            })
        })?)
    })
}

/// The mean time of many trips in a row, numbered from 1, after as many to warm up.
fn each_trip(mut trip: impl FnMut(u32) -> Result<()>) -> Result<f64> {
    const TRIPS: u32 = 50;
    (1..=TRIPS).try_for_each(&mut trip)?;
    Ok(timed(|| (TRIPS + 1..=2 * TRIPS).try_for_each(trip))? / f64::from(TRIPS))
}

/// The kernel has exited when this returns, so it does not disturb the other ways' samples.
fn through_mailbox(stream: &Stream) -> Outcome<f64> {
    let (mut expected, mut all_right) = (0, true);
    let seconds = with_mailbox(stream, |mailbox| {
        each_trip(|command| {
            expected = digest(expected, command);
            mailbox.submit(command)?;
            mailbox.wait().map(|found| all_right &= found == expected)
        })
    })?;
    if all_right {
        Ok(seconds)
    } else {
        Err(Failure::Check("a command was lost or repeated".into()))
    }
}

fn waits(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, spin) = (lab.gpu, lab.gpu.load_ptx(kernels::MEASURE)?.kernel("gate")?);
    let (stream, sleeper) = (gpu.stream()?, gpu.event(EventFlags::SLEEP | EventFlags::NO_TIMING)?);
    let (never, ended) = (gpu.signal()?, gpu.signal()?);
    let once = |wait| {
        ended.store(0);
        gpu.scope(|s| {
            let (q, cpu_before) = (s.queue(&stream), thread_cpu_time());
            let wall = timed(|| {
                let args = (&never, &ended, 1u32, KERNEL_TIME.as_nanos() as u64);
                // SAFETY: these are the gate's parameters. Nothing opens it, so it ends at its deadline.
                unsafe { q.launch(&spin, Grid::ONE, args) }?;
                match wait {
                    Wait::Spin => stream.wait(),
                    Wait::Sleep => q.record(&sleeper).and_then(|()| sleeper.wait()),
                    Wait::Flag => poll(&stream, || ended.load() == 1),
                }
            })?;
            Ok([wall - KERNEL_TIME.as_secs_f64(), (thread_cpu_time() - cpu_before).as_secs_f64()])
        })
    };
    let ways = [Wait::Spin, Wait::Sleep, Wait::Flag];
    let id = |kind: usize, wait: Wait| WAITS.ids[kind * ways.len() + wait as usize].0;
    for kind in 0..2 {
        lab.compare(
            &ways.map(|wait| (wait, Figure::count(id(kind, wait), 1, Unit::Us))),
            |wait| Ok(once(wait)?[kind]),
        )?;
    }
    for (wait, name) in ways.into_iter().zip(["spinning", "sleeping", "flag-polling"]) {
        const WAITS_COUNTED: u32 = 200;
        if !lab.wants(id(2, wait)) {
            continue;
        }
        let before = gpu_interrupts();
        (0..WAITS_COUNTED).try_for_each(|_| once(wait).map(drop))?;
        match before.zip(gpu_interrupts()).map(|(before, after)| after.saturating_sub(before)) {
            None => lab.skip(id(2, wait), "/proc/interrupts does not show the GPU"),
            Some(taken) => {
                let text = format!(
                    "During {WAITS_COUNTED} {name} waits, this machine's GPUs raised {taken} interrupts."
                );
                lab.derive(
                    id(2, wait),
                    taken as f64 / f64::from(WAITS_COUNTED),
                    "interrupts",
                    text,
                );
            }
        }
    }
    Ok(())
}

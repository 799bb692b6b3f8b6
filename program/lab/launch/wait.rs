//! How soon does the CPU learn that a kernel has ended, and what does waiting cost it?
//!
//! Runs differ only in the way of waiting: the driver spins on a fence, the thread sleeps until an
//! interrupt, or it polls a word that the kernel itself writes.

use std::time::Duration;

use super::mailbox::{digest, with_mailbox};
use crate::lab::experiment::Experiment;
use crate::lab::failure::{Failure, Outcome};
use crate::lab::harness::{Lab, timed};
use crate::lab::kernels;
use doorbell::driver::{EventFlags, Grid, Result, Stream};
use doorbell_host::{gpu_interrupts, thread_cpu_time};
use doorbell_run::figures::launch;
use doorbell_run::{Conclusion, Reason, Wait};

pub const ROUND_TRIP: Experiment = Experiment {
    figures: &[launch::ROUND_TRIP_SYNC, launch::ROUND_TRIP_FLAG, launch::ROUND_TRIP_MAILBOX],
    also: &[],
    headline_sizes: &[1],
    brief: true,
    run: round_trip,
};

pub const WAITS: Experiment = Experiment {
    figures: &[
        launch::WAIT_SPIN_LATENCY,
        launch::WAIT_SLEEP_LATENCY,
        launch::WAIT_FLAG_LATENCY,
        launch::WAIT_SPIN_CPU,
        launch::WAIT_SLEEP_CPU,
        launch::WAIT_FLAG_CPU,
    ],
    also: &[
        Wait::Spin.interrupts().label(),
        Wait::Sleep.interrupts().label(),
        Wait::Flag.interrupts().label(),
    ],
    headline_sizes: &[1],
    brief: true,
    run: waits,
};

/// What one launch and wait took, in seconds.
struct Waited {
    /// Beyond the time of the kernel.
    latency: f64,
    cpu: f64,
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
    lab.compare(
        &[launch::ROUND_TRIP_SYNC, launch::ROUND_TRIP_FLAG, launch::ROUND_TRIP_MAILBOX]
            .map(|figure| (figure, figure.at(1))),
        |figure| {
            if figure == launch::ROUND_TRIP_MAILBOX {
                return through_mailbox(&stream);
            }
            flag.store(0);
            // SAFETY: these are the kernels' parameters, and the second writes only the flag.
            Ok(gpu.scope(|s| unsafe {
                let q = s.queue(&stream);
                each_trip(|trip| match figure {
                    launch::ROUND_TRIP_SYNC => {
                        q.launch(&empty, Grid::ONE, ()).and_then(|()| stream.wait())
                    }
                    _ => q
                        .launch(&store, Grid::ONE, (&flag, trip))
                        .and_then(|()| poll(&stream, || flag.load() == trip)),
                })
            })?)
        },
    )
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
            let cpu = (thread_cpu_time() - cpu_before).as_secs_f64();
            Ok(Waited { latency: wall - KERNEL_TIME.as_secs_f64(), cpu })
        })
    };
    let latencies = [
        (Wait::Spin, launch::WAIT_SPIN_LATENCY.at(1)),
        (Wait::Sleep, launch::WAIT_SLEEP_LATENCY.at(1)),
        (Wait::Flag, launch::WAIT_FLAG_LATENCY.at(1)),
    ];
    lab.compare(&latencies, |wait| Ok(once(wait)?.latency))?;
    let cpu_times = [
        (Wait::Spin, launch::WAIT_SPIN_CPU.at(1)),
        (Wait::Sleep, launch::WAIT_SLEEP_CPU.at(1)),
        (Wait::Flag, launch::WAIT_FLAG_CPU.at(1)),
    ];
    lab.compare(&cpu_times, |wait| Ok(once(wait)?.cpu))?;
    for wait in [Wait::Spin, Wait::Sleep, Wait::Flag] {
        const WAITS_COUNTED: u32 = 200;
        if !lab.wants(wait.interrupts()) {
            continue;
        }
        let before = gpu_interrupts();
        (0..WAITS_COUNTED).try_for_each(|_| once(wait).map(drop))?;
        match before.zip(gpu_interrupts()).map(|(before, after)| after.saturating_sub(before)) {
            None => lab.skip(wait.interrupts(), &Reason::NoInterruptCounts),
            Some(taken) => {
                lab.conclude(Conclusion::Interrupts { wait, waits: WAITS_COUNTED, taken })
            }
        }
    }
    Ok(())
}

//! How long does one piece take from a source, through a multiply on the GPU, to a sink? One piece
//! is in flight at a time. Only the pause between pieces differs: with none the flow's threads are
//! still polling, and after one they have gone to sleep.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use super::multiplies::{FACTOR, WRONG_ITEMS, multiplies};
use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::Lab;
use doorbell::flow::blocks::{sink_fn, source_fn};
use doorbell_host::units::{self, KIB, MIB};
use doorbell_run::Figure;
use doorbell_run::figures::flow;

/// A pause, and the figures of its percentiles.
const CASES: [(Duration, [(usize, Figure); 2]); 2] = [
    (Duration::ZERO, [(50, flow::LATENCY_BUSY_MEDIAN), (99, flow::LATENCY_BUSY_P99)]),
    (Duration::from_micros(400), [(50, flow::LATENCY_IDLE_MEDIAN), (99, flow::LATENCY_IDLE_P99)]),
];

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[
        flow::LATENCY_BUSY_MEDIAN,
        flow::LATENCY_BUSY_P99,
        flow::LATENCY_IDLE_MEDIAN,
        flow::LATENCY_IDLE_P99,
    ],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run,
};

const PIECES: [usize; 3] = [4 * KIB, 64 * KIB, MIB];
/// Each batch gives one sample of each percentile. The first is a warm-up.
const BATCHES: usize = 6;

fn run(lab: &mut Lab<'_>) -> Outcome {
    for (pause, percentiles) in CASES {
        let wanted = percentiles.iter().any(|&(_, figure)| lab.wants(figure));
        for piece in PIECES.into_iter().filter(|_| wanted) {
            lab.announce(&format!("{} at {}", percentiles[0].1, units::bytes(piece as u64)))?;
            // --max-size bounds the bytes of all batches together.
            let batch =
                lab.settings.max_size.map_or(200, |most| (most / BATCHES / piece).clamp(1, 200));
            let mut times = latencies(lab.gpu, piece, pause, BATCHES * batch)?;
            times.chunks_mut(batch).for_each(|batch| batch.sort_by(f64::total_cmp));
            for (percent, figure) in percentiles {
                let rank = (batch * percent).div_ceil(100) - 1;
                let samples = Vec::from_iter(times.chunks(batch).skip(1).map(|batch| batch[rank]));
                lab.record(figure.at(piece), &samples);
            }
        }
    }
    Ok(())
}

/// For each of `count` pieces, the seconds from the source's return until the sink has all of it.
fn latencies(
    gpu: &doorbell::Gpu,
    piece: usize,
    pause: Duration,
    count: usize,
) -> Outcome<Vec<f64>> {
    let len = piece / size_of::<f32>();
    // Each piece starts one item further into the pattern, so that a stale one is noticed.
    let pattern = Vec::from_iter((0..len + count).map(|_| fastrand::f32()));
    let expected = Vec::from_iter(pattern.iter().map(|item| item * FACTOR));
    let ((sent, departures), (arrived, arrivals)) = (mpsc::channel(), mpsc::channel());
    let (acknowledge, acknowledged) = mpsc::channel();

    let mut number = 0;
    let source = source_fn(move |room: &mut [f32]| {
        room.copy_from_slice(&pattern[number..][..room.len()]);
        if number > 0 {
            acknowledged.recv()?;
        }
        thread::sleep(pause);
        number += 1;
        sent.send(Instant::now())?;
        Ok(room.len())
    });
    let mut number = 0;
    let sink = sink_fn(move |items: &[f32]| {
        arrived.send(Instant::now())?;
        if items != &expected[number..][..len] {
            return Err(WRONG_ITEMS.into());
        }
        number += 1;
        // The source has gone by the time that the last piece arrives.
        let _ = acknowledge.send(());
        Ok(())
    });
    let mut flow = multiplies(source.take((count * len) as u64), 1, sink);
    flow.piece_size(piece);
    flow.run(gpu)?;
    Ok(departures.iter().zip(arrivals).map(|(start, end)| (end - start).as_secs_f64()).collect())
}

//! The pipeline's comparison, its power trace and its frame rates.

use super::blocks::Blocks;
use super::chart::{Chart, Curve, Scale};
use super::shown::Shown;
use crate::report::pipeline::{self, mode_name};
use doorbell_run::Unit;
use doorbell_run::figures::pipeline::{
    ENERGY, ITERATION_GRAPH, ITERATION_STREAMS, PREDICTED, REUSE_COPIED, REUSE_ZEROCOPY,
    SIZE_PINNED, SIZE_SYNC, SIZE_ZEROCOPY, STREAMS, SUBMIT_GRAPH, SUBMIT_STREAMS,
};

pub fn comparison(runs: &[Shown<'_>], blocks: &mut Blocks) {
    blocks.each(runs, |shown, blocks| {
        if let Some(table) = pipeline::modes(shown.run) {
            pipeline::workload(shown.run).into_iter().for_each(|text| blocks.intro(text));
            blocks.table(Some(table));
            blocks.paragraph(pipeline::COLUMNS);
        }
    });
    let (ms, us) = (("ms a batch", Scale::Linear), ("µs a batch", Scale::Log));
    let charts: [(_, _, _, _, &[_]); 4] = [
        (
            "Predicted beside measured",
            ("chunks", Scale::Doubling),
            ms,
            Unit::Ms,
            &[(STREAMS, "measured"), (PREDICTED, "predicted")],
        ),
        (
            "A graph against separate calls",
            ("size of a chunk", Scale::Bytes),
            us,
            Unit::Us,
            &[
                (ITERATION_STREAMS, "streams"),
                (ITERATION_GRAPH, "graph"),
                (SUBMIT_STREAMS, "CPU time, streams"),
                (SUBMIT_GRAPH, "CPU time, graph"),
            ],
        ),
        (
            "Data that is touched once",
            ("size of the batch", Scale::Bytes),
            us,
            Unit::Us,
            &[
                (SIZE_SYNC, "ordinary memory"),
                (SIZE_ZEROCOPY, "zero-copy"),
                (SIZE_PINNED, "pinned copies"),
            ],
        ),
        (
            "Data that is reused",
            ("passes of the kernel", Scale::Doubling),
            ms,
            Unit::Ms,
            &[(REUSE_COPIED, "pinned copies"), (REUSE_ZEROCOPY, "zero-copy")],
        ),
    ];
    for (title, x, y, unit, named) in charts {
        Chart::new(title, x, y).sweeps(runs, unit, named).add_to(blocks);
    }
}

pub fn power(runs: &[Shown<'_>], blocks: &mut Blocks) {
    blocks.each(runs, |shown, blocks| {
        let results = &shown.run.results;
        let Some(power) = &results.pipeline.power else {
            let skipped = results.skipped(ENERGY);
            return blocks
                .list(skipped.map(|skipped| format!("Not measured: {}.", skipped.reason)));
        };
        blocks.intro(format!("Each mode ran over and over. The sensor is {}.", power.sensor));
        let clock = ("seconds on the timelines' clock", Scale::Tight);
        let mut chart = Chart::new("Power while each mode is held", clock, ("W", Scale::Linear));
        let points = power.samples.iter().map(|sample| (sample.ms / 1e3, sample.watts)).collect();
        chart.curves.push(Curve { name: "power".into(), style: 2, run: 0, points });
        for hold in &power.holds {
            chart.bands.push((mode_name(&hold.id).into(), hold.start_ms / 1e3, hold.end_ms / 1e3));
        }
        Chart { wide: true, ..chart }.add_to(blocks);
        blocks.table(pipeline::energy(shown.run));
    });
}

pub fn frames(runs: &[Shown<'_>], blocks: &mut Blocks) {
    blocks.intro("A matrix of floats is transposed. A rate holds if 99 frames in 100 are in time.");
    blocks.each(runs, |shown, blocks| blocks.table(pipeline::frames(shown.run)));
}

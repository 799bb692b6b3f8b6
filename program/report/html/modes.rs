//! The pipeline's comparison, its power trace and its frame rates.

use super::Shown;
use super::blocks::Blocks;
use super::chart::{Chart, Scale, Series};
use crate::lab::Unit;
use crate::report::pipeline::{self, mode_name};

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
            &[("pipeline/streams", "measured"), ("pipeline/predicted", "predicted")],
        ),
        (
            "A graph against separate calls",
            ("size of a chunk", Scale::Bytes),
            us,
            Unit::Us,
            &[
                ("pipeline/iteration/streams", "streams"),
                ("pipeline/iteration/graph", "graph"),
                ("pipeline/submit/streams", "CPU time, streams"),
                ("pipeline/submit/graph", "CPU time, graph"),
            ],
        ),
        (
            "Data that is touched once",
            ("size of the batch", Scale::Bytes),
            us,
            Unit::Us,
            &[
                ("pipeline/size/sync", "ordinary memory"),
                ("pipeline/size/zerocopy", "zero-copy"),
                ("pipeline/size/pinned", "pinned copies"),
            ],
        ),
        (
            "Data that is reused",
            ("passes of the kernel", Scale::Doubling),
            ms,
            Unit::Ms,
            &[("pipeline/reuse/copied", "pinned copies"), ("pipeline/reuse/zerocopy", "zero-copy")],
        ),
    ];
    for (title, x, y, unit, ids) in charts {
        Chart::new(title, x, y).sweeps(runs, unit, ids).add_to(blocks);
    }
}

pub fn power(runs: &[Shown<'_>], blocks: &mut Blocks) {
    blocks.each(runs, |shown, blocks| {
        let results = &shown.run.results;
        let Some(power) = &results.pipeline.power else {
            let skipped = results.skipped.iter().find(|skipped| skipped.id == "pipeline/energy");
            return blocks
                .list(skipped.map(|skipped| format!("Not measured: {}.", skipped.reason)));
        };
        blocks.intro(format!("Each mode ran over and over. The sensor is {}.", power.sensor));
        let clock = ("seconds on the timelines' clock", Scale::Tight);
        let mut chart = Chart::new("Power while each mode is held", clock, ("W", Scale::Linear));
        let points = power.samples.iter().map(|sample| (sample.ms / 1e3, sample.watts)).collect();
        chart.series.push(Series { name: "power".into(), style: 2, run: 0, points });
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

//! The pipeline's modes, energy and frame rates, as tables for any view.

use crate::report::marks::mark;
use crate::report::significance::differ;
use crate::report::table::Table;
use doorbell_host::units::{bytes, figure, seconds};
use doorbell_run::figures::pipeline;
use doorbell_run::figures::pipeline::{GRAPH, PINNED, PREDICTED, STREAMS, SYNC};
use doorbell_run::pipeline::MOST_CHUNK_COUNTS;
use doorbell_run::{Figure, Measurement, Run};

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub fn mode_name(id: &str) -> &str {
    pipeline::FAMILY.short_name(id)
}

/// Whether the tables here show a measurement, so that no other table need.
pub fn shows(run: &Run, found: &Measurement) -> bool {
    let mut figures = pipeline::modes().chain(pipeline::modes().filter_map(pipeline::recorded));
    run.results.pipeline.pipeline.is_some() && figures.any(|figure| figure.id == found.id)
}

/// What the modes ran, in a sentence.
pub fn workload(run: &Run) -> Option<String> {
    let setup = run.results.pipeline.pipeline.as_ref()?;
    let kernel = match &setup.kernel {
        Some(file) => format!("the kernel of {file} (work {})", setup.work),
        None => format!("a kernel of {} multiply-adds a byte", setup.work),
    };
    Some(format!(
        "A batch is {} up, {kernel}, and as much down. Chunked modes use {} stream{}.",
        bytes(setup.size),
        setup.streams,
        if setup.streams == 1 { "" } else { "s" }
    ))
}

pub const COLUMNS: &str = "Overlap is the share of a batch in which two or three stages ran, and \
    idle the share in which none did; a copy of ordinary memory counts as running while it is \
    staged. Recorded is the batch's time with its timeline on; * marks one that differs by more \
    than the noise.";

/// The comparison: a row for each mode and number of chunks.
pub fn modes(run: &Run) -> Option<Table> {
    let (results, records) = (&run.results, &run.results.pipeline);
    let baseline = results.find(SYNC, 1).filter(|found| found.is_sound());
    let row = |(mode, found): (Figure, &Measurement)| {
        let is_sound = |other: &&Measurement| found.is_sound() && other.is_sound();
        let is_predicted = [PINNED, STREAMS, GRAPH].contains(&mode);
        let predicted =
            results.find(PREDICTED, found.size).filter(is_sound).filter(|_| is_predicted);
        let recorded = pipeline::recorded(mode)
            .and_then(|recorded| results.find(recorded, found.size))
            .filter(is_sound);
        let mut timelines = records.timelines.iter();
        let timeline = timelines.find(|line| line.id == found.id && line.chunks == found.size);
        let overlap =
            timeline.filter(|_| found.is_sound()).map(|timeline| timeline.measure_overlap());
        let cells = [
            Some(mode_name(&found.id).to_owned()),
            Some(found.size.to_string()),
            Some(figure(found.seconds() * 1e3) + mark(found)),
            Some(format!("±{}", percent((found.high - found.low).abs() / found.median / 2.0))),
            predicted.map(|predicted| figure(predicted.seconds() * 1e3)),
            records
                .pipeline
                .as_ref()
                .map(|setup| figure(setup.size as f64 / found.seconds() / 1e9) + mark(found)),
            baseline
                .filter(is_sound)
                .map(|baseline| format!("{:.1}×", baseline.seconds() / found.seconds())),
            overlap.as_ref().map(|found| percent(found.overlap)),
            overlap.as_ref().map(|found| percent(found.idle)),
            recorded.map(|recorded| {
                let mark = if differ(found, recorded) { "* " } else { "" };
                let change = (100.0 * (recorded.seconds() / found.seconds() - 1.0)).round() as i64;
                format!("{mark}{} ({change:+}%)", figure(recorded.seconds() * 1e3))
            }),
        ];
        cells.map(Option::unwrap_or_default).to_vec()
    };
    let header = [
        "mode",
        "chunks",
        "ms",
        "spread",
        "predicted, ms",
        "GB/s",
        "over sync",
        "overlap",
        "idle",
        "recorded, ms",
    ];
    let rows = pipeline::modes()
        .flat_map(|mode| {
            results.sweep(mode).take(MOST_CHUNK_COUNTS).map(move |found| (mode, found))
        })
        .map(row);
    Table::new(&header, 1, rows.collect())
}

pub fn energy(run: &Run) -> Option<Table> {
    let shown = |value: Option<f64>| value.map(figure).unwrap_or_default();
    let rows = run.results.pipeline.power.as_ref()?.holds.iter().map(|hold| {
        vec![
            mode_name(&hold.id).to_owned(),
            seconds((hold.end_ms - hold.start_ms) / 1e3),
            if hold.batches > 0 { hold.batches.to_string() } else { String::new() },
            hold.watts.map_or("held too briefly".into(), figure),
            hold.celsius.map(|celsius| format!("{celsius:.0}")).unwrap_or_default(),
            shown(hold.joules_per_batch),
        ]
    });
    Table::new(&["mode", "held", "batches", "W", "°C", "J a batch"], 1, rows.collect())
}

pub fn frames(run: &Run) -> Option<Table> {
    let rows = run.results.pipeline.frames.iter().map(|frames| {
        let verdict = |holds| match holds {
            _ if run.results.doubts(&frames.id) => "?".to_owned(),
            true => "holds".into(),
            false => "fails".into(),
        };
        vec![
            frames.id.clone(),
            format!("{0} × {0}", frames.side),
            frames.frames.to_string(),
            figure(frames.per_second),
            figure(frames.p99_ms),
            verdict(frames.holds_30),
            verdict(frames.holds_60),
            bytes(frames.host_bytes),
            bytes(frames.device_bytes),
        ]
    });
    let header =
        ["way", "matrix", "frames", "frames/s", "p99, ms", "30 fps", "60 fps", "pinned", "device"];
    Table::new(&header, 1, rows.collect())
}

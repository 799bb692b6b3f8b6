//! The modes' timelines, with a row for each stream and thread.

use askama::Template;

use super::blocks::{Blocks, percent_of};
use super::chart::{Axis, Scale};
use super::shown::Shown;
use crate::report::pipeline::percent;
use doorbell_host::units::seconds;
use doorbell_run::pipeline::{Row, Timeline, kind};

/// The close-up has the modes that take at most this many times as long as the fastest.
const CLOSE: f64 = 4.0;

/// The kinds that have a colour, and their names in the key.
const KINDS: [(&str, &str); 7] = [
    (kind::UPLOAD, "upload"),
    (kind::KERNEL, "kernel"),
    (kind::DOWNLOAD, "download"),
    (kind::LEGACY, "stray call"),
    (kind::GRAPH, "graph launch"),
    (kind::CPU, "CPU work"),
    (kind::WAIT, "waiting"),
];

#[derive(Template)]
#[template(path = "timelines.html")]
struct TimelinesBlock<'a> {
    class: &'static str,
    title: &'static str,
    key: Vec<(&'static str, &'static str)>,
    ticks: Vec<(f64, String)>,
    modes: Vec<Mode<'a>>,
}

struct Mode<'a> {
    name: String,
    summary: String,
    cause: Option<String>,
    rows: Vec<(&'a Row, Vec<Bar>)>,
}

struct Bar {
    class: &'static str,
    left: f64,
    width: f64,
    tip: String,
}

pub fn section(runs: &[Shown<'_>], blocks: &mut Blocks) {
    let mut all = Vec::new();
    for shown in runs {
        let timelines = shown.run.results.pipeline.timelines.iter();
        let drawable = timelines.filter(|line| Scale::Log.admits(line.total_us() / 1e3));
        all.extend(
            drawable
                .map(|line| (shown.tagged(line.mode()), line, shown.run.results.doubts(&line.id))),
        );
    }
    let Some(fastest) = all.iter().map(|(_, line, _)| line.total_us()).reduce(f64::min) else {
        return;
    };
    blocks.intro(
        "One batch of each mode. A stream's row comes from the GPU's timestamps. A thread's row \
         shows its calls, in the colour of what they queued.",
    );
    blocks.add(figure("all", "Every mode, on one scale", &all));
    let count = all.len();
    all.retain(|(_, line, _)| line.total_us() <= CLOSE * fastest);
    if all.len() < count {
        blocks.add(figure("close", "The fastest modes, close up", &all));
    }
}

fn figure<'a>(
    class: &'static str,
    title: &'static str,
    lines: &[(String, &'a Timeline, bool)],
) -> TimelinesBlock<'a> {
    let axis = Axis::new(Scale::Linear, lines.iter().map(|(_, line, _)| line.total_us() / 1e3));
    let longest_us = lines.iter().map(|(_, line, _)| line.total_us()).fold(0.0, f64::max);
    let ticks = axis.ticks.iter().filter(|&&ms| ms * 1e3 <= longest_us);
    let ticks =
        ticks.map(|&ms| (percent_of(ms * 1e3, longest_us), format!("{} ms", axis.label(ms))));
    let spans = || lines.iter().flat_map(|(_, line, _)| &line.rows).flat_map(|row| &row.spans);
    TimelinesBlock {
        class,
        title,
        key: KINDS.into_iter().filter(|(kind, _)| spans().any(|span| span.kind == *kind)).collect(),
        ticks: ticks.collect(),
        modes: lines
            .iter()
            .map(|(name, line, doubted)| mode(name, line, *doubted, longest_us))
            .collect(),
    }
}

fn mode<'a>(name: &str, line: &'a Timeline, doubted: bool, longest_us: f64) -> Mode<'a> {
    let found = line.measure_overlap();
    let bars = |row: &Row| {
        let bars = row.spans.iter().map(|span| Bar {
            class: KINDS
                .iter()
                .find(|(kind, _)| *kind == span.kind)
                .map_or("other", |known| known.0),
            left: percent_of(span.start_us, longest_us),
            width: percent_of(span.end_us - span.start_us, longest_us),
            tip: format!(
                "{} {}: {}",
                span.kind,
                span.chunk,
                seconds((span.end_us - span.start_us) / 1e6)
            ),
        });
        bars.collect()
    };
    Mode {
        name: name.to_owned(),
        summary: match doubted {
            true => format!("{}?", seconds(line.total_us() / 1e6)),
            false => format!(
                "{}, {} overlapped, GPU idle {}",
                seconds(line.total_us() / 1e6),
                percent(found.overlap),
                percent(found.idle)
            ),
        },
        cause: found.cause.filter(|_| !doubted),
        rows: line.rows.iter().map(|row| (row, bars(row))).collect(),
    }
}

//! The pipeline's tables for a terminal.

use super::tables::{COLUMNS, energy, frames, modes, workload};
use crate::report::grouping::grouped;
use crate::report::table::Table;
use crate::report::terminal::{table, wrapped};
use doorbell_host::text::plain;
use doorbell_run::Run;

pub fn text(run: &Run) -> String {
    let records = &run.results.pipeline;
    let line = |text: &str| wrapped(" ", text);
    let show = |found: Table| format!("\n{}", table(&found.header, found.text_columns, found.rows));
    let mut text = String::new();
    if let Some(modes) = modes(run) {
        text += "\n== modes: up, kernel and down\n";
        text.extend(workload(run).as_deref().map(line));
        text += &format!("{}\n{}", show(modes), line(COLUMNS));
    }
    let causes = records
        .timelines
        .iter()
        .filter(|timeline| !run.results.doubts(&timeline.id))
        .filter_map(|timeline| Some((timeline.measure_overlap().cause?, timeline.mode())));
    for (index, (cause, modes)) in
        grouped(causes, |(cause, _)| cause.clone()).into_iter().enumerate()
    {
        text += if index == 0 { "\n Where nothing overlapped:\n" } else { "" };
        let modes: Vec<_> = modes.into_iter().map(|(_, mode)| mode).collect();
        text += &wrapped(" - ", &format!("{}: {cause}", modes.join(", ")));
    }
    if let Some((power, energy)) = records.power.as_ref().zip(energy(run)) {
        text += &format!("\n== energy, from {}\n{}", plain(&power.sensor), show(energy));
    }
    if let Some(frames) = frames(run) {
        text +=
            &format!("\n== frames: a rate holds if 99 frames in 100 are in time\n{}", show(frames));
    }
    text
}

//! Runs as tables for a terminal.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use super::screen::{legend, mark, no_findings, screened};
use super::terminal::table;
use super::{Run, advice, driver_split, pipeline};
use crate::lab::{Measurement, Unit};
use doorbell_host::text::plain;
use doorbell_host::units;

/// A measurement's size as people read it.
pub fn size_of(measurement: &Measurement) -> String {
    if measurement.counts { measurement.size.to_string() } else { units::bytes(measurement.size) }
}

/// A median with its unit, and its mark if it is in doubt.
pub fn quantity(found: &Measurement) -> String {
    let value = match found.unit {
        Unit::GBps => format!("{} GB/s", units::figure(found.median)),
        _ => units::seconds(found.seconds()),
    };
    value + mark(found)
}

/// Whether two measurements can be held against each other. One sample has no spread to judge by.
pub fn comparable(a: &Measurement, b: &Measurement) -> bool {
    a.samples.min(b.samples) > 1 && a.is_sound() && b.is_sound()
}

/// Whether two measurements of one thing differ by more than their spreads.
pub fn differ(a: &Measurement, b: &Measurement) -> bool {
    comparable(a, b) && (a.low > b.high || b.low > a.high)
}

/// The median, and half the distance between the 10th and the 90th percentile.
fn cell(measurement: &Measurement) -> String {
    let spread = 50.0 * (measurement.high - measurement.low) / measurement.median;
    let spread = if spread.is_finite() { format!("±{:.0}%", spread.abs()) } else { String::new() };
    format!("{}{} {spread:>4}", units::figure(measurement.median), mark(measurement))
}

/// Groups items by a key, in the order in which the keys first appear.
pub fn grouped<T, K: Eq + Hash + Clone>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
}

/// The section that an id is shown in.
fn family(id: &str) -> &str {
    match id.split('/').next().unwrap_or(id) {
        "link" => "staging",
        first => first,
    }
}

fn heading(family: &str) -> String {
    let question = match family {
        "descriptor" => ": describing a copy to the GPU",
        "staging" => ": ordinary memory, which DMA cannot reach",
        "iommu" => ": pinning, mapping and translating",
        "launch" => ": starting a kernel, and learning of its end",
        _ => "",
    };
    format!("\n== {}{question}\n", plain(family))
}

/// The machine, and anything that a reader must know before the figures of a screened run.
pub(super) fn head(run: &Run) -> String {
    let recording = if run.recording { "RECORDING, not this machine: " } else { "" };
    let incomplete =
        run.incomplete.as_ref().map(|why| format!(" (incomplete: {why})")).unwrap_or_default();
    let warnings = run.disturbances.iter().map(|warning| advice::wrapped("WARNING: ", warning));
    plain(&format!("{recording}{}{incomplete}", run.machine.title()))
        + "\n"
        + &warnings.collect::<String>()
}

/// One run, whole.
pub fn run_text(run: &Run) -> String {
    let run = &screened(run);
    let results = &run.results;
    let mut text = head(run)
        + "Each figure is a median; ± is half the range from the 10th to the 90th percentile.\n";
    text.extend(legend(run).map(|legend| format!("{legend}\n")));
    let mut derived = grouped(&results.derived, |derived| family(&derived.id));
    let sentences = |all: Vec<&crate::lab::Derived>| {
        all.iter().map(|derived| format!(" {}\n", plain(&derived.text))).collect::<String>()
    };
    let tabled = results.measurements.iter().filter(|found| !pipeline::shows(run, found));
    for (name, measurements) in grouped(tabled, |measurement| family(&measurement.id)) {
        text += &(heading(name) + &tables(&measurements));
        if let Some((_, found)) = derived.iter_mut().find(|(other, _)| *other == name) {
            text += &format!("\n{}", sentences(std::mem::take(found)));
        }
    }
    for (name, rest) in derived.into_iter().filter(|(_, rest)| !rest.is_empty()) {
        text += &(heading(name) + &sentences(rest));
    }
    if !run.driver_split.is_empty() {
        text += &format!(
            "\n== causes: what the driver did (see `doorbell explain`)\n\n{}",
            driver_split::overview(&run.driver_split)
        );
    }
    text += &pipeline::text(run);
    if !results.skipped.is_empty() {
        text += "\n== skipped\n";
        text.extend(
            results
                .skipped
                .iter()
                .map(|skipped| format!(" {}: {}\n", plain(&skipped.id), plain(&skipped.reason))),
        );
    }
    if let Some((machine, diagnosis)) = run.hardware.as_ref().zip(run.diagnosis.as_ref()) {
        let (machine, diagnosis) = (
            doorbell_machine::text::machine_text(machine),
            doorbell_machine::text::diagnosis_text_or(diagnosis, no_findings(run)),
        );
        text += &format!("\n== the machine\n{machine}{diagnosis}");
    }
    text + &advice::text(run)
}

/// Sweeps of sibling ids share a table with a row for each size. The rest get a row each.
fn tables(measurements: &[&Measurement]) -> String {
    const MOST_COLUMNS: usize = 8;
    let (sweeps, singles): (Vec<_>, Vec<_>) =
        grouped(measurements.iter().copied(), |found| &found.id)
            .into_iter()
            .partition(|(_, sizes)| sizes.len() > 1);
    let parent = |id: &'_ str| id.rsplit_once('/').map_or("", |(parent, _)| parent).len();
    let mut text = String::new();
    for ((name, unit, _), siblings) in grouped(sweeps, |(id, sizes)| {
        (&id[..parent(id)], sizes[0].unit.to_string(), sizes[0].counts)
    }) {
        for columns in siblings.chunks(MOST_COLUMNS) {
            let mut header = vec![format!("{name}, {unit}")];
            header.extend(
                columns.iter().map(|(id, _)| id[name.len()..].trim_start_matches('/').to_owned()),
            );
            let by_size: Vec<HashMap<_, _>> = columns
                .iter()
                .map(|(_, sizes)| sizes.iter().map(|found| (found.size, *found)).collect())
                .collect();
            let sizes: BTreeSet<_> = by_size.iter().flat_map(HashMap::keys).collect();
            let rows = sizes.into_iter().map(|size| {
                let found = by_size.iter().map(|column| column.get(size).copied());
                let label = found.clone().flatten().next().map(size_of).unwrap_or_default();
                [label]
                    .into_iter()
                    .chain(found.map(|found| found.map(cell).unwrap_or_default()))
                    .collect()
            });
            text += &format!("\n{}", table(&header, 1, rows));
        }
    }
    if !singles.is_empty() {
        let rows = singles.iter().map(|(id, one)| {
            vec![id.to_string(), size_of(one[0]), cell(one[0]), one[0].unit.to_string()]
        });
        text += &format!("\n{}", table(&["measurement", "size", "median", "unit"], 1, rows));
    }
    text
}

/// Several runs side by side, each later one with its ratio to the first.
pub fn comparison_text(runs: &[(String, Run)]) -> String {
    let runs: Vec<_> = runs.iter().map(|(name, run)| (name, screened(run))).collect();
    let mut text = String::new();
    let mut header = vec!["measurement".to_owned(), "size".into(), "unit".into()];
    for (index, (name, run)) in runs.iter().enumerate() {
        text += &format!("run {}: {}: {}", index + 1, plain(name), head(run));
        header.push(format!("run {}", index + 1));
        header.extend((index > 0).then(|| format!("{} / 1", index + 1)));
    }
    let all = runs.iter().enumerate().flat_map(|(index, (_, run))| {
        run.results.measurements.iter().map(move |found| (index, found))
    });
    let mut groups = grouped(all, |(_, found)| (&found.id, found.size, found.unit.to_string()));
    groups.sort_by(|a, b| a.0.cmp(&b.0));
    let rows = groups.into_iter().map(|((id, _, unit), found)| {
        let of =
            |run: usize| found.iter().find(|(index, _)| *index == run).map(|(_, found)| *found);
        let are_sound = |(a, b): &(&Measurement, &Measurement)| a.is_sound() && b.is_sound();
        let ratio = |(first, this): (&Measurement, &Measurement)| {
            format!(
                "{:.2} {}",
                this.median / first.median,
                if differ(first, this) { '*' } else { ' ' }
            )
        };
        let mut row = vec![id.clone(), size_of(found[0].1), unit];
        for run in 0..runs.len() {
            row.push(of(run).map(cell).unwrap_or_default());
            row.extend(
                (run > 0)
                    .then(|| of(0).zip(of(run)).filter(are_sound).map(ratio).unwrap_or_default()),
            );
        }
        row
    });
    text.extend(runs.iter().find_map(|(_, run)| legend(run)).map(|legend| format!("{legend}\n")));
    text += &format!(
        "* marks a difference that is larger than the spreads.\n\n{}",
        table(&header, 1, rows)
    );
    for (index, (_, run)) in runs.iter().enumerate() {
        let derived = run.results.derived.iter().map(|derived| derived.text.clone());
        let skipped = run
            .results
            .skipped
            .iter()
            .map(|skipped| format!("Skipped {}: {}", skipped.id, skipped.reason));
        let lines: String =
            derived.chain(skipped).map(|line| format!(" {}\n", plain(&line))).collect();
        if !lines.is_empty() {
            text += &format!("\n== run {}\n{lines}", index + 1);
        }
    }
    text
}

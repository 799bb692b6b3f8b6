//! Measurements of any id: those that differ between runs, those with no section, and all of them.

use super::blocks::Blocks;
use super::costs;
use super::shown::Shown;
use crate::report::costs::covers;
use crate::report::grouping::grouped;
use crate::report::marks::mark;
use crate::report::significance::differ;
use crate::report::table::Table;
use doorbell_host::units::figure;
use doorbell_run::figures::{devices, pipeline, read, transpose};
use doorbell_run::{Measurement, Unit};

/// One id at one size, in each run that has it.
type Line<'a> = Vec<Option<&'a Measurement>>;

/// A table with more rows than this is folded, or cut short.
const LONG: usize = 30;

fn lines<'a>(runs: &[Shown<'a>]) -> Vec<Line<'a>> {
    let all = runs.iter().flat_map(|shown| {
        shown.run.results.measurements.iter().map(move |found| (shown.index, found))
    });
    let mut groups = grouped(all, |(_, found)| (&found.id, found.size, found.unit.to_string()));
    groups.sort_by(|a, b| a.0.cmp(&b.0));
    let line = |(_, found): (_, Vec<(usize, &'a Measurement)>)| {
        let mut line = vec![None; runs.len()];
        found.into_iter().for_each(|(index, found)| line[index] = Some(found));
        line
    };
    groups.into_iter().map(line).collect()
}

/// How many times as fast as the first run's it is, if they differ by more than the noise.
fn change(line: &Line<'_>, run: usize) -> Option<f64> {
    let (first, this) = (line[0]?, line[run]?);
    Some(first.seconds() / this.seconds()).filter(|ratio| differ(first, this) && ratio.is_normal())
}

fn table(runs: &[Shown<'_>], lines: &[Line<'_>]) -> Option<Table> {
    let mut header = vec!["measurement".to_owned(), "size".into(), "unit".into()];
    for shown in runs {
        let name = if shown.alone { "median".into() } else { shown.tag() };
        header.extend([name, "p10–p90".into()]);
        header.extend((shown.index > 0).then(|| "against run 1".into()));
    }
    let row = |line: &Line<'_>| {
        let any = line.iter().flatten().next()?;
        let mut row = vec![any.id.clone(), any.size_text(), any.unit.to_string()];
        for (run, found) in line.iter().enumerate() {
            let range = found.map(|found| format!("{}–{}", figure(found.low), figure(found.high)));
            row.extend(
                [found.map(|found| figure(found.median) + mark(found)), range]
                    .map(Option::unwrap_or_default),
            );
            row.extend((run > 0).then(|| match change(line, run) {
                Some(ratio) if ratio >= 1.0 => format!("▲ {ratio:.2}× as fast"),
                Some(ratio) => format!("▼ {:.2}× as slow", 1.0 / ratio),
                None => String::new(),
            }));
        }
        Some(row)
    };
    let header: Vec<_> = header.iter().map(String::as_str).collect();
    Table::new(&header, 1, lines.iter().filter_map(row).collect())
}

pub fn differences(runs: &[Shown<'_>], blocks: &mut Blocks) {
    if runs.len() < 2 {
        return;
    }
    let mut lines = lines(runs);
    lines.retain(|line| line[0].is_some() && line[1..].iter().any(Option::is_some));
    let in_both = lines.len();
    let is_sound = |found: &Option<&Measurement>| found.is_some_and(Measurement::is_sound);
    lines.retain(|line| is_sound(&line[0]) && line[1..].iter().any(is_sound));
    if lines.len() < in_both {
        let count = in_both - lines.len();
        blocks
            .paragraph(format!("Left out as noisy, throttled or disturbed: {count} of {in_both}."));
        if lines.is_empty() {
            return;
        }
    }
    let shared = lines.len();
    let weight = |line: &Line<'_>| {
        let changes = (1..runs.len()).filter_map(|run| change(line, run));
        changes.map(|ratio| ratio.abs().ln().abs()).reduce(f64::max)
    };
    lines.retain(|line| weight(line).is_some());
    lines.sort_by(|a, b| weight(b).unwrap_or(0.0).total_cmp(&weight(a).unwrap_or(0.0)));
    blocks.paragraph(format!(
        "{} of the {shared} figures that run 1 shares with another differ by more than the noise: \
         their ranges from the 10th to the 90th percentile do not meet.",
        lines.len()
    ));
    let (largest, rest) = lines.split_at(lines.len().min(LONG));
    blocks.table(table(runs, largest));
    blocks.folded(format!("{} smaller differences", rest.len()), table(runs, rest));
}

/// Bars for the ids that no section knows, such as a peer's or a Python program's.
pub fn others(runs: &[Shown<'_>], blocks: &mut Blocks) {
    let is_known = |id: &str| {
        covers(id)
            || devices::FAMILY.has(id)
            || read::FAMILY.has(id)
            || transpose::FAMILY.has(id)
            || (pipeline::FAMILY.has(id) && !pipeline::TOUCH.has(id))
    };
    let all = runs.iter().flat_map(|shown| {
        let unknown = shown.run.results.measurements.iter().filter(|found| !is_known(&found.id));
        let by_id = grouped(unknown, |found| &found.id).into_iter();
        by_id.filter_map(move |(_, sizes)| {
            Some((shown, sizes.into_iter().max_by_key(|found| found.size)?))
        })
    });
    let parent =
        |found: &Measurement| found.id.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned();
    let families = grouped(all, |(_, found)| (parent(found), found.unit == Unit::GBps));
    for ((family, is_rate), members) in families.into_iter().take(LONG) {
        let bars = members.into_iter().take(LONG).map(|(shown, found)| {
            let name = found.id[family.len()..].trim_start_matches('/');
            let size =
                if found.size == 1 { String::new() } else { format!(", {}", found.size_text()) };
            (shown.tagged(&format!("{name}{size}")), found)
        });
        let better = if is_rate { "longer" } else { "shorter" };
        blocks.bars(format!("{family} ({better} is faster)"), bars.collect());
    }
    blocks.list(costs::other_findings(runs));
}

pub fn all(runs: &[Shown<'_>], blocks: &mut Blocks) {
    let lines = lines(runs);
    runs.iter().find_map(Shown::legend).into_iter().for_each(|legend| blocks.paragraph(legend));
    match lines.len() {
        0 => blocks.paragraph("Nothing was measured."),
        1..=LONG => blocks.table(table(runs, &lines)),
        count => blocks.folded(format!("All {count} measurements"), table(runs, &lines)),
    }
    for shown in runs {
        blocks.heading(shown.tagged("Skipped"));
        let skipped = shown.run.results.skipped.iter();
        blocks.list(skipped.map(|skipped| format!("{}: {}", skipped.id, skipped.reason)));
    }
}

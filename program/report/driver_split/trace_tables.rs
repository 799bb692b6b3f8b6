//! The sentences and tables of a trace's report, which its text and its page share.

use crate::report::table::Table;
use crate::trace::findings::{Finding, Source};
use crate::trace::follow::digest::Report;
use crate::trace::follow::recurring::Recurring;
use crate::trace::follow::seen::Activity;
use crate::trace::words::counted;
use doorbell_host::units::{bytes, figure, seconds};

const UNKNOWN_CALL: &str = "(not told)";

pub fn headline(trace: &Report) -> String {
    let calls = trace.api.iter().map(|row| row.calls).fold(0, u64::saturating_add);
    let time: f64 = trace.api.iter().map(|row| row.seconds).sum();
    let waiting: f64 = trace.api.iter().map(|row| row.waiting_seconds).sum();
    let run = seconds(trace.summary.seconds);
    let seat = trace.rank.map(|rank| format!(" of rank {rank} on {}", trace.host));
    let opening = format!("In a run{} of {run}", seat.unwrap_or_default());
    match calls {
        0 => format!("{opening}, no driver call was seen."),
        _ => format!(
            "{opening}, {} took {}. Of that, {} was waiting for the GPU's own work, which is no loss.",
            counted(calls, "driver call"),
            seconds(time),
            seconds(waiting),
        ),
    }
}

/// `2.25 s (31%)`.
pub fn saving(finding: &Finding, trace: &Report) -> String {
    finding.saving_seconds.map_or("an unknown time".into(), |saving| {
        let bound = if finding.is_upper_bound { "up to " } else { "" };
        format!("{bound}{} ({:.0}%)", seconds(saving), 100.0 * saving / trace.summary.seconds)
    })
}

/// `train.py:22 in step, via peft/layer.py:7 in forward, on ranks 0 and 1`.
pub fn whereabouts(finding: &Finding, trace: &Report) -> String {
    let mut text = finding.site.as_ref().map_or("an unknown site".into(), ToString::to_string);
    text.extend(finding.via.as_ref().map(|via| format!(", via {via}")));
    let ranked = trace.by_process.iter().filter(|row| row.rank.is_some()).count();
    match &finding.ranks[..] {
        _ if ranked < 2 => {}
        [] => {}
        [rank] => text += &format!(", on rank {rank}"),
        ranks => {
            let ranks: Vec<_> = ranks.iter().map(u32::to_string).collect();
            text += &format!(", on ranks {}", ranks.join(", "));
        }
    }
    text
}

pub fn no_findings(trace: &Report) -> Option<&'static str> {
    (trace.findings.is_empty() && !trace.api.is_empty())
        .then_some("No findings: nothing that recurs would save 1% of the run.")
}

pub fn rates(trace: &Report) -> String {
    let rates = &trace.rates;
    let source = match (rates.source, &rates.file) {
        (Source::SavedRun, Some(file)) => format!("from the saved run {file}"),
        (Source::Link, _) => "from the PCIe link, since there is no saved run".into(),
        _ => "assumed, since there is no saved run and the link is not known".into(),
    };
    format!(
        "Savings take pinned copies at {} GB/s up and {} down, {source}.",
        figure(rates.upload_gbs),
        figure(rates.download_gbs)
    )
}

pub fn under_run(trace: &Report) -> Option<String> {
    trace.run_saving_seconds.map(|saving| {
        format!(
            "With no change to the program, `doorbell run` would save about {} ({:.0}%) of its large \
             copies and pinning.",
            seconds(saving),
            100.0 * saving / trace.summary.seconds
        )
    })
}

pub fn api(trace: &Report) -> Option<Table> {
    let time = |time: f64| if time > 0.0 { seconds(time) } else { String::new() };
    let rows = trace.api.iter().map(|row| {
        let is_its = |call: &str| call.split('_').next() == Some(row.name);
        let all = trace.summary.calls.iter();
        let own = all.filter(|it| it.call.as_deref().is_some_and(is_its)).map(|it| it.tally);
        let (ioctls, in_kernel) =
            own.fold((0, 0.0), |sum, it| (sum.0 + it.count, sum.1 + it.seconds));
        vec![
            row.name.to_owned(),
            row.calls.to_string(),
            seconds(row.seconds),
            time(row.waiting_seconds),
            row.bytes.map(bytes).unwrap_or_default(),
            ioctls.to_string(),
            time(in_kernel),
        ]
    });
    let header = ["driver call", "calls", "time", "waiting", "bytes", "ioctls", "in ioctls"];
    Table::new(&header, 1, rows.collect())
}

pub fn copies(trace: &Report) -> Option<Table> {
    let rows = trace.copies.iter().map(|row| {
        let ends = format!("{} to {}", row.from.name(), row.to.name());
        vec![ends, row.calls.to_string(), bytes(row.bytes), seconds(row.seconds)]
    });
    Table::new(&["copies", "calls", "bytes", "time"], 1, rows.collect())
}

/// Names are cut to `width` characters.
pub fn kernels(trace: &Report, width: usize) -> Option<Table> {
    let rows = trace.kernels.iter().map(|row| {
        let name = row.name.as_deref().unwrap_or(UNKNOWN_CALL);
        let name = name.strip_prefix("void ").unwrap_or(name);
        let cut = name.char_indices().nth(width).map(|(end, _)| format!("{}…", &name[..end]));
        vec![cut.unwrap_or(name.into()), row.launches.to_string(), seconds(row.seconds)]
    });
    Table::new(&["kernel", "launches", "to launch"], 1, rows.collect())
}

/// `None` unless there are several.
pub fn processes(trace: &Report) -> Option<Table> {
    let rows = trace.by_process.iter().map(|row| {
        vec![
            row.program.clone(),
            row.rank.map(|rank| rank.to_string()).unwrap_or_default(),
            row.pid.to_string(),
            row.calls.to_string(),
            seconds(row.seconds),
            seconds(row.waiting_seconds),
        ]
    });
    let header = ["process", "rank", "pid", "calls", "time", "waiting"];
    Table::new(&header, 1, rows.collect()).filter(|table| table.rows.len() > 1)
}

pub fn system_calls_headline(trace: &Report) -> String {
    let summary = &trace.summary;
    format!(
        "In the kernel driver, {} took {} and {} {}; {} in {}.",
        counted(summary.ioctls.count, "ioctl"),
        seconds(summary.ioctls.seconds),
        counted(summary.mmaps.count, "mmap"),
        seconds(summary.mmaps.seconds),
        counted(summary.threads as u64, "thread"),
        counted(summary.processes as u64, "process"),
    )
}

pub fn system_calls(trace: &Report) -> Option<Table> {
    let rows = trace.summary.kinds.iter().map(|row| {
        vec![
            row.kind.name.clone(),
            row.kind.node.clone(),
            row.kind.call.as_deref().unwrap_or(UNKNOWN_CALL).to_owned(),
            row.tally.count.to_string(),
            row.tally.failed.to_string(),
            seconds(row.tally.seconds),
            seconds(row.tally.longest_seconds),
        ]
    });
    let header = ["ioctl", "node", "made by", "ioctls", "failed", "time", "longest"];
    Table::new(&header, 3, rows.collect())
}

/// The kernel work that recurs, as far as it takes 1% of the run.
pub fn recurring(trace: &Report) -> impl Iterator<Item = String> {
    let matters = |found: &&Recurring| found.seconds >= 0.01 * trace.summary.seconds;
    trace.summary.recurring.iter().filter(matters).map(|found| {
        let did = match found.activity {
            Activity::CreatingContexts => "created a context".to_owned(),
            Activity::CreatingChannels => "created a channel".to_owned(),
            Activity::Pinning => "pinned host memory".to_owned(),
            Activity::Allocating => "allocated device memory".to_owned(),
            Activity::Migrating => "moved managed memory".to_owned(),
            Activity::Freeing => "freed memory or other objects".to_owned(),
            Activity::Other => format!("made {}", found.ioctl),
        };
        format!(
            "{} {did} {} times, from {} to {}, and spent {} in the kernel.",
            found.call.as_deref().unwrap_or("The program"),
            found.times,
            seconds(found.first),
            seconds(found.last),
            seconds(found.seconds)
        )
    })
}

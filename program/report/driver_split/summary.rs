//! The report of `doorbell trace`.

use super::detail::Detail;
use super::prose::{notes, paragraph};
use crate::report::terminal::table;
use crate::trace::follow::recurring::{Activity, Recurring};
use crate::trace::follow::summary::{Summary, Tally};
use crate::trace::words::counted;
use doorbell_host::units::seconds;

const MOST_ROWS: usize = 15;
const UNKNOWN_CALL: &str = "(not told)";

pub fn summary(trace: &Summary, detail: Detail) -> String {
    let mut text = paragraph("", &headline(trace));
    if !trace.kinds.is_empty() {
        let call = |call: &Option<String>| call.as_deref().unwrap_or(UNKNOWN_CALL).to_owned();
        let calls = trace.calls.iter().map(|row| (vec![call(&row.call)], row.tally));
        text += &tallies(&["driver call"], calls.collect(), detail);
        let kinds = trace.kinds.iter().map(|row| {
            (vec![row.kind.name.clone(), row.kind.node.clone(), call(&row.kind.call)], row.tally)
        });
        text += &tallies(&["kind", "node", "driver call"], kinds.collect(), detail);

        text += match trace.recurring.is_empty() {
            true => "\nNothing was found to recur after start-up.\n",
            false => "\nRecurring after start-up:\n",
        };
        for found in &trace.recurring {
            text += &paragraph("  ", &recurring(found));
            text += &paragraph("    ", advice(found.activity));
        }
    }
    text + &notes(&trace.notes)
}

fn headline(trace: &Summary) -> String {
    format!(
        "doorbell trace: {} took {} and {} {}, in a run of {}; {} in {}.",
        counted(trace.ioctls.count, "ioctl"),
        seconds(trace.ioctls.seconds),
        counted(trace.mmaps.count, "mmap"),
        seconds(trace.mmaps.seconds),
        seconds(trace.seconds),
        counted(trace.threads as u64, "thread"),
        counted(trace.processes as u64, "process"),
    )
}

fn tallies(names: &[&str], rows: Vec<(Vec<String>, Tally)>, detail: Detail) -> String {
    let most = if detail == Detail::Folded { MOST_ROWS } else { usize::MAX };
    let rest = rows.get(most..).unwrap_or_default();
    let more = match rest.len() {
        0 => String::new(),
        count => {
            let time = seconds(rest.iter().map(|(_, tally)| tally.seconds).sum());
            format!(" … and {count} more, which took {time}. --all lists them.\n")
        }
    };
    let rows = rows.into_iter().take(most).map(|(mut cells, tally)| {
        cells.extend([tally.count, tally.failed].map(|count| count.to_string()));
        cells.extend([tally.seconds, tally.longest_seconds].map(seconds));
        cells
    });
    let header = [names, &["count", "failed", "time", "longest"]].concat();
    format!("\n{}{more}", table(&header, names.len(), rows))
}

fn recurring(found: &Recurring) -> String {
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
}

fn advice(activity: Activity) -> &'static str {
    match activity {
        Activity::CreatingContexts | Activity::CreatingChannels => "Create it once, and keep it.",
        Activity::Pinning => {
            "Pin a buffer once and reuse it. In PyTorch, pin_memory() is such a call."
        }
        Activity::Allocating => "If this is a loop, keep the buffers or take them from a pool.",
        Activity::Migrating => "Keep data on the side that uses it, or move it in larger pieces.",
        Activity::Freeing => "Freeing memory can also wait for the GPU. Keep buffers for reuse.",
        Activity::Other => "If this is a loop, see whether the call can move out of it.",
    }
}

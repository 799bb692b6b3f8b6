//! The lines that `doorbell run` ends with.

use crate::run::summary::{Passed, Summary, Taken, Verified};
use crate::trace::words::counted;
use doorbell_host::units::{bytes, figure, seconds};

pub fn text(summary: &Summary) -> String {
    let headline = match summary.processes {
        _ if summary.saw_no_gpu() => {
            "no use of CUDA was seen. The program made none, is static or setuid, or clears LD_PRELOAD."
                .into()
        }
        _ if summary.taken_over.is_empty() && summary.passed_on.is_empty() => {
            "the program made no large call of the kinds that are helped, so nothing was taken over.".into()
        }
        0 | 1 => "of the program's large calls,".into(),
        count => format!("of the large calls of {count} processes,"),
    };
    let hint =
        "if the program copies to pinned memory itself, as safetensors and JAX do, try --memcpy";
    let lines = (summary.taken_over.iter().map(taken))
        .chain(summary.passed_on.iter().map(passed))
        .chain(summary.may_stage_itself.then(|| hint.into()))
        .chain(summary.verified.iter().filter(|_| !summary.saw_no_gpu()).map(verified));
    format!("doorbell run: {headline}\n{}", String::from_iter(lines.map(|it| format!("  {it}\n"))))
}

fn taken(row: &Taken) -> String {
    let noun = if row.id == "memcpy" { "memcpy call" } else { row.id };
    let (calls, rate) = (counted(row.calls, noun), figure(row.bytes as f64 / row.seconds / 1e9));
    format!("took over {calls}: {} in {}, or {rate} GB/s", bytes(row.bytes), seconds(row.seconds))
}

fn passed(row: &Passed) -> String {
    let size = if row.bytes > 0 { format!(", {} in all", bytes(row.bytes)) } else { String::new() };
    format!("passed on {}{size}: {}", counted(row.calls, "call"), row.why)
}

fn verified(checked: &Verified) -> String {
    let (copies, size) = (counted(checked.calls, "copy"), bytes(checked.bytes));
    match checked.wrong {
        _ if checked.calls == 0 => "verified nothing, since no copy was taken over".into(),
        0 => format!("verified {copies}, {size} in all: every byte was right"),
        wrong => format!("verified {copies}, {size} in all: {wrong} WRONG"),
    }
}

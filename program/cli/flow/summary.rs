//! A finished flow, as a table and as JSON.

use serde_json::{Value, json};

use crate::report::terminal::table;
use doorbell::flow::{BlockReport, Report, Role};
use doorbell_host::text::plain;
use doorbell_host::units::{bytes, figure, seconds};

fn role(block: &BlockReport) -> &'static str {
    match block.role {
        Role::Cpu => "cpu",
        Role::Gpu => "gpu",
        Role::Upload => "upload",
        Role::Download => "download",
        _ => "other",
    }
}

/// An amount for each second, or zero if no time passed.
fn rate(amount: f64, time: std::time::Duration) -> f64 {
    if time.is_zero() { 0.0 } else { amount / time.as_secs_f64() }
}

pub fn text(report: &Report) -> String {
    let rows = report.blocks.iter().map(|block| {
        vec![
            block.name.clone(),
            role(block).into(),
            block.items.to_string(),
            figure(rate(block.items as f64 / 1e6, report.elapsed)),
            figure(rate(block.bytes as f64 / 1e9, report.elapsed)),
            format!("{:.0}%", rate(100.0 * block.busy.as_secs_f64(), report.elapsed)),
        ]
    });
    let mut text = table(&["block", "role", "items", "Mitems/s", "GB/s", "busy"], 2, rows);
    text += &format!(
        "\nIt took {}, and the GPU read {} and wrote {} of host memory.\nThe limit is {}.\n",
        seconds(report.elapsed.as_secs_f64()),
        bytes(report.bytes_up),
        bytes(report.bytes_down),
        plain(&report.limit().name),
    );
    for block in report.blocks.iter().filter(|block| block.role == Role::Gpu && block.unread > 0) {
        text += &format!("{} ended with its shorter input.\n", plain(&block.name));
    }
    text
}

pub fn json(report: &Report) -> Value {
    let blocks = report.blocks.iter().map(|block| {
        json!({
            "name": block.name,
            "role": role(block),
            "items": block.items,
            "bytes": block.bytes,
            "calls": block.calls,
            "items_per_second": rate(block.items as f64, report.elapsed),
            "busy_seconds": block.busy.as_secs_f64(),
            "unread": block.unread,
        })
    });
    json!({
        "seconds": report.elapsed.as_secs_f64(),
        "bytes_up": report.bytes_up,
        "bytes_down": report.bytes_down,
        "limit": report.limit().name,
        "blocks": Vec::from_iter(blocks),
    })
}

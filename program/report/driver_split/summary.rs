//! The report of `doorbell trace`, as text. The findings come first, and fit on one screen.

use super::detail::Detail;
use super::prose::{notes, paragraph};
use super::trace_tables as tables;
use crate::report::table::Table;
use crate::report::terminal::table;
use crate::trace::follow::digest::Report;
use doorbell_host::text::plain;

/// Further findings get a line each.
const FULL_FINDINGS: usize = 5;
const MOST_FINDINGS: usize = 12;
const KERNEL_WIDTH: usize = 72;

pub fn summary(trace: &Report, detail: Detail) -> String {
    let is_folded = detail == Detail::Folded;
    let folded = |most| if is_folded { most } else { usize::MAX };
    let mut text = paragraph("", &format!("doorbell trace: {}", tables::headline(trace)));
    text += &findings(trace, folded(FULL_FINDINGS), folded(MOST_FINDINGS));
    text.extend(tables::under_run(trace).map(|it| format!("\n{}", paragraph("", &it))));
    text += &first_rows(tables::processes(trace), folded(16));
    text += &first_rows(tables::api(trace), folded(8));
    text += &first_rows(tables::copies(trace), folded(8));
    text += &first_rows(tables::kernels(trace, folded(KERNEL_WIDTH)), folded(3));
    if !trace.summary.kinds.is_empty() {
        text += &format!("\n{}", paragraph("", &tables::system_calls_headline(trace)));
        text.extend(tables::recurring(trace).map(|sentence| paragraph("", &sentence)));
        text += &first_rows(tables::system_calls(trace), folded(3));
    }
    text + &notes(&trace.summary.notes)
}

fn findings(trace: &Report, in_full: usize, most: usize) -> String {
    if trace.findings.is_empty() {
        return tables::no_findings(trace).map(|it| format!("\n{it}\n")).unwrap_or_default();
    }
    let mut text = String::from("\n");
    for (index, finding) in trace.findings.iter().enumerate().take(most) {
        let (saving, at) = (tables::saving(finding, trace), tables::whereabouts(finding, trace));
        // It is not wrapped, so that an editor or a terminal can follow the file and line.
        text += &plain(&format!("{}. Save {saving}: {} at {at}", index + 1, finding.id));
        text += "\n";
        if index < in_full {
            text += &paragraph("   ", &finding.cause);
            text += &paragraph("   ", &format!("Try: {}", finding.advice));
        }
    }
    text + &more(trace.findings.len(), most) + "\n" + &paragraph("", &tables::rates(trace))
}

fn first_rows(rows: Option<Table>, most: usize) -> String {
    let Some(Table { header, text_columns, rows }) = rows else { return String::new() };
    let more = more(rows.len(), most);
    format!("\n{}{more}", table(&header, text_columns, rows.into_iter().take(most)))
}

fn more(count: usize, shown: usize) -> String {
    match count.saturating_sub(shown) {
        0 => String::new(),
        rest => format!(" … and {rest} more. --all lists them.\n"),
    }
}

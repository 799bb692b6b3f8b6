//! The page of `doorbell trace`.

use askama::Template;

use super::Section;
use super::blocks::{Blocks, percent_of};
use crate::report::driver_split::trace_tables as tables;
use crate::report::table::Table;
use crate::trace::findings::Finding;
use crate::trace::follow::digest::Report;

/// Further rows open on a click.
const OPEN_ROWS: usize = 12;
const KERNEL_WIDTH: usize = 200;

#[derive(Template)]
#[template(path = "trace.html")]
struct Page<'a> {
    command: &'a str,
    headline: String,
    notes: &'a [String],
    sections: Vec<Section>,
}

#[derive(Template)]
#[template(path = "findings.html")]
struct Findings<'a> {
    cards: Vec<Card<'a>>,
}

struct Card<'a> {
    finding: &'a Finding,
    saving: String,
    percent: f64,
    whereabouts: String,
}

type Fill = fn(&Report, &mut Blocks);

const SECTIONS: [(&str, &str, Fill); 7] = [
    ("findings", "What mending would save", findings),
    ("run", "With no change", |trace, blocks| {
        tables::under_run(trace).into_iter().for_each(|text| blocks.paragraph(text))
    }),
    ("processes", "Processes", |trace, blocks| rows(tables::processes(trace), blocks)),
    ("calls", "Driver calls", |trace, blocks| rows(tables::api(trace), blocks)),
    ("copies", "Copies", |trace, blocks| rows(tables::copies(trace), blocks)),
    ("kernels", "Kernels", |trace, blocks| rows(tables::kernels(trace, KERNEL_WIDTH), blocks)),
    ("ioctls", "The kernel driver", system_calls),
];

pub fn trace_page(trace: &Report, command: &str) -> Result<String, String> {
    let mut sections = Vec::new();
    for (id, title, fill) in SECTIONS {
        let mut blocks = Blocks::default();
        fill(trace, &mut blocks);
        let html = blocks.finish()?;
        sections.extend((!html.is_empty()).then_some(Section { id, title, html }));
    }
    let (headline, notes) = (tables::headline(trace), &trace.summary.notes);
    Page { command, headline, notes, sections }.render().map_err(|error| error.to_string())
}

fn findings(trace: &Report, blocks: &mut Blocks) {
    if trace.findings.is_empty() {
        return tables::no_findings(trace).into_iter().for_each(|text| blocks.paragraph(text));
    }
    let cards = trace.findings.iter().map(|finding| Card {
        finding,
        saving: tables::saving(finding, trace),
        percent: percent_of(finding.saving_seconds.unwrap_or(0.0), trace.summary.seconds),
        whereabouts: tables::whereabouts(finding, trace),
    });
    blocks.add(Findings { cards: cards.collect() });
    blocks.paragraph(tables::rates(trace));
}

fn system_calls(trace: &Report, blocks: &mut Blocks) {
    blocks.intro(tables::system_calls_headline(trace));
    blocks.list(tables::recurring(trace));
    rows(tables::system_calls(trace), blocks);
}

fn rows(table: Option<Table>, blocks: &mut Blocks) {
    let Some(mut table) = table else { return };
    let rest = table.rows.split_off(OPEN_ROWS.min(table.rows.len()));
    let rest = Table { header: table.header.clone(), text_columns: table.text_columns, rows: rest };
    blocks.table(Some(table));
    blocks.folded(format!("{} more", rest.rows.len()), Some(rest).filter(|it| !it.rows.is_empty()));
}

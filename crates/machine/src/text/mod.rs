//! The hardware and its diagnosis in words.

mod gpu;
mod system;

use crate::diagnosis::Diagnosis;
use crate::machine::Machine;
use crate::pci::Address;
use doorbell_host::text::plain;

/// Paragraphs are broken to fit this many columns.
const WIDTH: usize = 100;

/// A titled list of labelled values, which any view can lay out. Its text is not yet escaped.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub title: String,
    /// An empty label continues the row above.
    pub rows: Vec<(&'static str, String)>,
}

impl Section {
    fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), rows: Vec::new() }
    }

    /// Adds a row for each of `values`: none for `None`.
    fn add(&mut self, mut label: &'static str, values: impl IntoIterator<Item = String>) {
        for value in values {
            self.rows.push((std::mem::take(&mut label), value));
        }
    }
}

/// The known `parts`, with commas between them.
fn joined(parts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// A section for the SoC, for each GPU, and for the system. What is not known is left out.
pub fn sections(machine: &Machine) -> Vec<Section> {
    let soc = machine.tegra.as_ref().map(|tegra| system::tegra(tegra, &machine.system));
    let gpus = machine.gpus.iter().map(|gpu| gpu::section(gpu, &machine.system));
    let system = Some(system::section(&machine.system)).filter(|section| !section.rows.is_empty());
    soc.into_iter().chain(gpus).chain(system).collect()
}

/// The whole machine, for a terminal.
pub fn machine_text(machine: &Machine) -> String {
    let mut text = String::new();
    if machine.gpus.is_empty() && machine.tegra.is_none() {
        text += "No GPU is on the PCI bus.\n\n";
    }
    for Section { title, rows } in sections(machine) {
        text += &paragraph("", &title);
        for (label, value) in rows {
            text += &paragraph(&format!("  {label:<15}"), &value);
        }
        text.push('\n');
    }
    for note in &machine.notes {
        text += &(paragraph("Note: ", note) + "\n");
    }
    text
}

/// The facts, then each finding with its evidence and what to try.
pub fn diagnosis_text(diagnosis: &Diagnosis) -> String {
    diagnosis_text_or(diagnosis, "No findings.")
}

/// [`diagnosis_text`], which says `if_none` where there is no finding.
pub fn diagnosis_text_or(diagnosis: &Diagnosis, if_none: &str) -> String {
    let about = |gpu: Option<Address>, what: &str| match gpu {
        Some(address) => format!("{address}: {what}"),
        None => what.to_owned(),
    };
    let mut text = String::new();
    if !diagnosis.facts.is_empty() {
        text += "Facts\n";
        text.extend(
            diagnosis.facts.iter().map(|fact| paragraph("  - ", &about(fact.gpu, &fact.text))),
        );
        text.push('\n');
    }
    text += &paragraph("", if diagnosis.findings.is_empty() { if_none } else { "Findings" });
    for (number, finding) in (1..).zip(&diagnosis.findings) {
        text += &paragraph(&format!("{number:>3}. "), &about(finding.gpu, &finding.title));
        text += &paragraph("     ", &finding.evidence);
        text += &paragraph("     Try: ", &finding.advice);
    }
    text
}

/// `lead`, then `body` made safe for a terminal and broken into lines that align after the lead.
fn paragraph(lead: &str, body: &str) -> String {
    let mut text = lead.to_owned();
    let mut column = lead.len();
    for (index, word) in plain(body).split(' ').enumerate() {
        let length = word.chars().count();
        if index > 0 && column + 1 + length > WIDTH {
            text += &format!("\n{:1$}", "", lead.len());
            column = lead.len();
        } else if index > 0 {
            text.push(' ');
            column += 1;
        }
        text += word;
        column += length;
    }
    text + "\n"
}

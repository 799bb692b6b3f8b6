//! What to do on this machine. Each piece of advice follows from figures of the run, and cites
//! them; where they are missing, in doubt or too close to call, it is left out.

mod copies;
mod launches;
mod modes;
#[cfg(test)]
mod tests;

use super::Run;
use super::screen::screened;
use super::text::{comparable, differ};
use crate::lab::{Measurement, Results};
use doorbell_host::text::plain;

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub action: String,
    pub evidence: String,
    /// Whether the conclusion may be another on a GPU with a PCIe link than on one without.
    pub depends_on_link: bool,
}

impl Advice {
    fn of_the_link(action: impl Into<String>, evidence: String) -> Option<Self> {
        Some(Self { action: action.into(), evidence, depends_on_link: true })
    }

    fn of_the_driver(action: impl Into<String>, evidence: String) -> Option<Self> {
        Some(Self { action: action.into(), evidence, depends_on_link: false })
    }
}

/// The advice that a run supports, the weightiest first.
pub fn advise(run: &Run) -> Vec<Advice> {
    let rules: [fn(&Results) -> Option<Advice>; 11] = [
        copies::large,
        modes::overlap,
        copies::registering,
        copies::small,
        modes::by_size,
        modes::by_reuse,
        modes::managed,
        launches::graphs,
        launches::graphs_of_copies,
        launches::waiting,
        modes::energy,
    ];
    let results = screened(run).results;
    rules.iter().filter_map(|rule| rule(&results)).collect()
}

/// Whether host memory is across a PCIe link from this GPU, if the run tells.
pub fn has_link(run: &Run) -> Option<bool> {
    let bypassed = run.hardware.as_ref().zip(run.machine.pci_address.as_ref());
    let bypassed = bypassed.and_then(|(machine, address)| machine.gpu(address));
    match bypassed {
        Some(gpu) if gpu.bypasses_link => Some(false),
        _ => run.machine.integrated.map(|integrated| !integrated),
    }
}

/// What it means here that some advice depends on the link.
pub fn link_note(run: &Run) -> &'static str {
    match has_link(run) {
        Some(false) => {
            "depends on there being no PCIe link between this GPU and host memory. With one, copies \
             and zero-copy cost more, and pinning gains more."
        }
        _ => {
            "depends on there being a PCIe link. Where the GPU shares the host's memory, as on a \
             Jetson, a copy can often be left out altogether: measure there."
        }
    }
}

/// A smaller gain is not worth acting on.
const WORTH_IT: f64 = 1.1;

/// Whether `a` is faster than `b` by more than the noise, and by enough to act on.
fn beats(a: &Measurement, b: &Measurement) -> bool {
    differ(a, b) && a.seconds() * WORTH_IT < b.seconds()
}

/// Whether `a` gains nothing worth having over `b`. This is more than not to beat it: where the
/// medians are far apart and the noise is too, neither holds.
fn gains_nothing(a: &Measurement, b: &Measurement) -> bool {
    comparable(a, b) && a.seconds() * WORTH_IT >= b.seconds()
}

/// `None` if any of `ids` is in doubt. To go on without it could crown a way that it beats.
fn require_sound(results: &Results, ids: &[&str]) -> Option<()> {
    (!ids.iter().any(|id| results.doubts(id))).then_some(())
}

fn fastest<'a>(ways: impl IntoIterator<Item = &'a Measurement>) -> Option<&'a Measurement> {
    ways.into_iter().min_by(|a, b| a.seconds().total_cmp(&b.seconds()))
}

/// `4 KiB, 1 MiB and 16 MiB`.
fn list_of_sizes(all: impl IntoIterator<Item = u64>) -> String {
    let mut names: Vec<_> = all.into_iter().map(doorbell_host::units::bytes).collect();
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

/// Two sweeps at the sizes that both have, from the smallest up.
fn paired<'a>(results: &'a Results, a: &str, b: &str) -> Vec<(&'a Measurement, &'a Measurement)> {
    let by_size = |id| -> std::collections::BTreeMap<_, _> {
        let all = results.measurements.iter().filter(|found| found.id == id);
        all.map(|found| (found.size, found)).collect()
    };
    let others = by_size(b);
    by_size(a).into_iter().filter_map(|(size, found)| Some((found, *others.get(&size)?))).collect()
}

fn time(found: &Measurement) -> String {
    doorbell_host::units::seconds(found.seconds())
}

/// `lead`, then `body` made safe for a terminal and broken into lines that align after the lead.
pub(super) fn wrapped(lead: &str, body: &str) -> String {
    const WIDTH: usize = 100;
    let indent = lead.chars().count();
    let mut lines = vec![String::new()];
    for word in plain(body).split(' ') {
        match lines.last_mut() {
            Some(line) if line.is_empty() => line.push_str(word),
            Some(line) if indent + line.chars().count() + word.chars().count() < WIDTH => {
                *line += &format!(" {word}");
            }
            _ => lines.push(word.to_owned()),
        }
    }
    format!("{lead}{}\n", lines.join(&format!("\n{:1$}", "", indent)))
}

pub fn text(run: &Run) -> String {
    let all = advise(run);
    let mut text = String::from(if all.is_empty() { "" } else { "\n== advice\n" });
    for (number, advice) in (1..).zip(&all) {
        let mark = if advice.depends_on_link { " [link]" } else { "" };
        text += &wrapped(&format!("{number:>3}. "), &format!("{}{mark}", advice.action));
        text += &wrapped("     ", &advice.evidence);
    }
    if all.iter().any(|advice| advice.depends_on_link) {
        text += &format!("\n{}", wrapped(" ", &format!("[link] {}", link_note(run))));
    }
    text
}

//! The table in /proc/interrupts.

use serde::{Deserialize, Serialize};

use super::tree::Tree;

/// One interrupt that a driver has asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interrupt {
    pub irq: u32,
    /// The name that its handler gave.
    pub name: Option<String>,
    /// How often it has fired since boot, on all CPUs.
    pub count: Option<u64>,
}

/// Every numbered line of the table.
pub(super) fn read(tree: &Tree) -> Vec<Interrupt> {
    let table = tree.text("proc/interrupts").unwrap_or_default();
    let mut lines = table.lines();
    let cpus = lines.next().map_or(0, |header| header.split_whitespace().count());
    lines.filter_map(|line| parse_line(line, cpus)).collect()
}

fn parse_line(line: &str, cpus: usize) -> Option<Interrupt> {
    let (irq, rest) = line.split_once(':')?;
    let mut words = rest.split_whitespace();
    let count = words.by_ref().take(cpus).flat_map(str::parse).fold(0, u64::saturating_add);
    let name = words.last().map(str::to_owned);
    Some(Interrupt { irq: irq.trim().parse().ok()?, name, count: Some(count) })
}

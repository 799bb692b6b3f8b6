//! The GPUs and their rates as tables, and those as text.

use super::{measured, on_pci};
use crate::report::table::Table;
use crate::report::terminal::{table, wrapped};
use crate::report::text::cell;
use doorbell_host::units::figure;
use doorbell_run::figures::devices::{self, DIRECTIONS, Direction, of_gpu};
use doorbell_run::{ComparedGpu, Measurement, Run};

/// Whether these tables and sentences stand for the figure with this id.
pub fn shows(run: &Run, id: &str) -> bool {
    devices::FAMILY.has(id) && !run.results.compared_gpus.is_empty()
}

/// Where each GPU is.
pub fn gpus(run: &Run) -> Option<Table> {
    let row = |gpu: &ComparedGpu| {
        let pci = on_pci(run, gpu);
        let known = |value: Option<String>| value.unwrap_or("unknown".into());
        let root = pci.and_then(|pci| pci.path.first()).map(|port| port.address.to_string());
        let [node, memory] = [pci.and_then(|pci| pci.pci.numa_node), gpu.memory_node]
            .map(|node| known(node.map(|node| node.to_string())));
        let (name, address) = (gpu.name.clone(), gpu.pci_address.clone());
        vec![gpu.ordinal.to_string(), name, address, known(root), node, memory]
    };
    let header = ["GPU", "name", "address", "root port", "NUMA node", "its buffers' node"];
    Table::new(&header, 4, run.results.compared_gpus.iter().map(row).collect())
}

/// A row for each GPU and one for their sum, in a screened run.
pub fn rates(run: &Run, way: &Direction) -> Option<Table> {
    let results = &run.results;
    let each = Vec::from_iter(
        results.compared_gpus.iter().filter_map(|gpu| Some((gpu, measured(run, way.alone, gpu)?))),
    );
    let unit = if way.uploads && way.downloads { "GB/s each way" } else { "GB/s" };
    let title = format!("{}, {}, {unit}", way.name, each.first()?.1.size_text());
    let sum = results.largest(way.sum);
    let row = |&(gpu, alone): &(&ComparedGpu, &Measurement)| {
        let mut row = vec![format!("GPU {}", gpu.ordinal), cell(alone)];
        if sum.is_some() {
            let id = of_gpu(way.ratio.id, gpu.ordinal);
            let ratio = results.derived.iter().find(|derived| derived.id == id);
            row.push(measured(run, way.together, gpu).map(cell).unwrap_or_default());
            row.push(ratio.map(|ratio| format!("{:.2}", ratio.value)).unwrap_or_default());
        }
        row
    };
    let mut rows = Vec::from_iter(each.iter().map(row));
    let Some(sum) = sum else { return Table::new(&[&title, "alone"], 1, rows) };
    let apart: f64 = each.iter().map(|(_, alone)| alone.median).sum();
    let is_sound = each.iter().all(|(_, alone)| alone.is_sound());
    let ratio = (is_sound && sum.is_sound()).then(|| format!("{:.2}", sum.median / apart));
    // Spaces stand where the other rows have their spread.
    let apart = figure(apart) + if is_sound { "" } else { "?" } + "     ";
    rows.push(vec!["sum".into(), apart, cell(sum), ratio.unwrap_or_default()]);
    Table::new(&[&title, "alone", "together", "ratio"], 1, rows)
}

/// Which GPUs slow down, and why.
pub fn verdict<'a>(run: &'a Run, way: &Direction) -> Option<&'a str> {
    run.results.derived(way.slowed).map(|derived| derived.text.as_str())
}

pub fn text(run: &Run) -> String {
    let show = |found: Table| format!("\n{}", table(&found.header, found.text_columns, found.rows));
    let Some(gpus) = gpus(run) else { return String::new() };
    let mut text = format!("\n== devices: pinned copies, alone and all at once\n{}", show(gpus));
    for way in &DIRECTIONS {
        text.extend(rates(run, way).map(show));
        text.extend(verdict(run, way).map(|said| format!("\n{}", wrapped(" ", said))));
    }
    text
}

//! The rates that `doorbell trace` works out savings by: a saved run's, or else the link's.

use std::path::Path;

use super::failure::Failure;
use crate::report::files::read_run;
use crate::trace::findings::{Rates, Source};
use doorbell_host::usable_cpus;
use doorbell_machine::Machine;
use doorbell_run::Run;
use doorbell_run::figures::{launch, link, staging};

/// What `doorbell` with no command writes.
const SAVED_RUN: &str = "doorbell-run.json";

/// `named` is a run file that the user chose.
pub fn find(named: Option<&Path>) -> Result<Rates, Failure> {
    let machine = Machine::live();
    let rates = of_copies(named, &machine)?;
    // A Jetson's GPU needs no staging.
    let threads = if machine.tegra.is_some() { 0 } else { usable_cpus().min(rates.threads) };
    Ok(Rates { threads, ..rates })
}

fn of_copies(named: Option<&Path>, machine: &Machine) -> Result<Rates, Failure> {
    if let Some(path) = named {
        let lacks = || {
            let file = path.display();
            Failure::input(format_args!("{file} has no pinned copies. Save a run of `doorbell`"))
        };
        return of_run(&read_run(path).map_err(Failure::input)?, path).ok_or_else(lacks);
    }
    let path = Path::new(SAVED_RUN);
    let saved = path.is_file().then(|| read_run(path).ok()).flatten();
    let saved = saved.filter(|run| is_of(run, machine)).and_then(|run| of_run(&run, path));
    Ok(saved.or_else(|| of_link(machine)).unwrap_or_else(Rates::assumed))
}

/// A folder may be shared by many machines. Where Linux lists no GPU, there is no telling.
fn is_of(run: &Run, machine: &Machine) -> bool {
    let is_here = |address: &String| {
        let (now, then) =
            (machine.gpu(address), run.hardware.as_ref().and_then(|it| it.gpu(address)));
        now.is_some_and(|now| then.is_none_or(|then| then.pci.device == now.pci.device))
    };
    !run.recording && (machine.gpus.is_empty() || run.machine.pci_address.iter().any(is_here))
}

fn of_run(run: &Run, path: &Path) -> Option<Rates> {
    let usable = |value: &f64| value.is_finite() && *value > 0.0;
    let largest = |figure| run.results.largest(figure);
    let gbs = |figure| largest(figure).map(|it| it.size as f64 / it.seconds() / 1e9).filter(usable);
    let each = |figure| largest(figure).map(|it| it.seconds() / it.size as f64);
    let round_trip = each(launch::ROUND_TRIP_SYNC).zip(each(launch::SUBMIT_WRAPPER));
    let usual = Rates::assumed();
    Some(Rates {
        source: Source::SavedRun,
        file: Some(path.display().to_string()),
        upload_gbs: gbs(staging::UPLOAD_PINNED)?,
        download_gbs: gbs(staging::DOWNLOAD_PINNED)?,
        duplex_gbs: gbs(link::DUPLEX),
        latency_seconds: (round_trip.map(|(whole, submit)| whole - submit).filter(usable))
            .unwrap_or(usual.latency_seconds),
        graph_node_seconds: (each(launch::CHAIN_GRAPH).filter(usable))
            .unwrap_or(usual.graph_node_seconds),
        ..usual
    })
}

/// The fastest, where GPUs differ: a slower one is most often there for a display.
fn of_link(machine: &Machine) -> Option<Rates> {
    let rates = machine.gpus.iter().filter_map(|gpu| gpu.bandwidth?.max_gbs);
    rates.reduce(f64::max).map(Rates::of_link)
}

//! What `--device all` found: each GPU alone and together, and what those that slow down share.

mod causes;
mod conclude;
pub mod tables;
#[cfg(test)]
mod tests;

pub use conclude::conclude;

use doorbell_machine::pci::PciGpu;
use doorbell_run::figures::devices::of_gpu;
use doorbell_run::{ComparedGpu, Figure, Measurement, Run};

fn measured<'a>(run: &'a Run, figure: Figure, gpu: &ComparedGpu) -> Option<&'a Measurement> {
    let id = of_gpu(figure.id, gpu.ordinal);
    run.results.measurements.iter().find(|found| found.id == id)
}

/// What Linux says of it.
fn on_pci<'a>(run: &'a Run, gpu: &ComparedGpu) -> Option<&'a PciGpu> {
    run.hardware.as_ref()?.gpu(&gpu.pci_address)
}

/// `GPU 0`, or `GPUs 0, 1 and 2`.
fn named(ordinals: impl IntoIterator<Item = usize>) -> String {
    match &Vec::from_iter(ordinals.into_iter().map(|ordinal| ordinal.to_string()))[..] {
        [] => "no GPU".into(),
        [one] => format!("GPU {one}"),
        [most @ .., last] => format!("GPUs {} and {last}", most.join(", ")),
    }
}

//! Whether a copy crosses a PCIe link, on which some advice depends.

use doorbell_run::Run;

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

//! What the diagnosis may claim.

use doorbell_machine::Machine;
use doorbell_machine::diagnosis::{Cuda, Diagnosis, Observed, diagnose};

/// A container with the driver and these entries in /dev, in which CUDA finds no device.
fn findings(variable: Option<&str>, node: &str) -> Vec<String> {
    let mut machine = Machine::default();
    machine.system.container = Some(true);
    machine.system.nvidia_driver = Some("580.178.04".into());
    machine.system.device_nodes = Some(vec![node.into()]);
    machine.system.cuda_visible_devices = variable.map(str::to_owned);
    let observed = Observed { cuda: Cuda::Failed(100), ..Observed::default() };
    diagnose(&machine, &observed).findings.into_iter().map(|finding| finding.id).collect()
}

#[test]
fn a_container_is_not_blamed_for_cuda_visible_devices() {
    for value in ["", " ", "-1", "3", "NoDevFiles"] {
        assert_eq!(findings(Some(value), "nvidia0"), ["devices-hidden"], "{value:?}");
    }
    assert_eq!(findings(Some(""), "nvidiactl"), ["devices-hidden", "container-no-gpu"]);
    for (value, node) in [(None, "nvidia0"), (Some("0"), "nvidia0"), (Some("3"), "nvidiactl")] {
        assert_eq!(findings(value, node), ["container-no-gpu"], "{value:?}");
    }
}

#[test]
fn nothing_unmeasured_is_said_of_an_integrated_gpu() {
    let observed = Observed { integrated: true, ..Observed::default() };
    let Diagnosis { facts, .. } = diagnose(&Machine::default(), &observed);
    assert_eq!(facts[0].text, "The GPU shares the host's memory, so a copy crosses no link.");
}

//! What can be learnt of the machine only while the GPU is open and busy.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::failure::Outcome;
use super::harness::Lab;
use doorbell_host::units::MIB;
use doorbell_host::{memory_node, path_of_code};
use doorbell_machine::Machine;
use doorbell_machine::pci::Hop;
use doorbell_machine::tree::Tree;

#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The library that was loaded.
    pub libcuda: Option<PathBuf>,
    /// An idle link drops to its lowest speed, so it is read while copies run.
    pub link_under_load: Option<Vec<Hop>>,
    /// The NUMA node on which pinned memory lands.
    pub memory_node: Option<u32>,
}

pub fn survey(lab: &Lab<'_>) -> Outcome<Survey> {
    lab.announce("the link under load")?;
    let (gpu, machine) = (lab.gpu, Machine::live());
    let (address, stream) = (gpu.device().pci_address()?, gpu.stream()?);
    let (mut source, target) = (gpu.pinned::<u8>(4 * MIB)?, gpu.alloc(4 * MIB)?);
    source.fill(1);
    // A link needs some milliseconds of traffic to come back up.
    let warm = Instant::now() + Duration::from_millis(200);
    while Instant::now() < warm {
        stream.upload_sync(&source, &target)?;
    }
    let link_under_load = gpu.scope(|s| {
        (0..64).try_for_each(|_| s.queue(&stream).upload(&source, &target))?;
        Ok(machine.reread_link(&Tree::live(), &address))
    })?;
    Ok(Survey {
        libcuda: gpu
            .driver()
            .api()
            .cuInit
            .get()
            .ok()
            .and_then(|function| path_of_code(function as usize)),
        link_under_load,
        memory_node: memory_node(&source[0]),
    })
}

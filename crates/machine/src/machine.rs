//! One snapshot of a machine, from whichever source.

use serde::{Deserialize, Serialize};

pub use super::interrupts::Interrupt;
use super::pci::{self, Address, Hop, PciGpu, lspci, sysfs};
use super::system::System;
use super::tegra::Tegra;
use super::tree::Tree;

/// What a source says of a machine. `None`, anywhere in it, means that the source cannot tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub source: Source,
    /// Every maker's GPUs on PCI, in address order.
    pub gpus: Vec<PciGpu>,
    pub tegra: Option<Tegra>,
    pub system: System,
    /// What the source leaves out, and what was odd in it.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    #[default]
    Live,
    Folder,
    Lspci,
}

impl Machine {
    /// The machine that this program runs on. Whatever cannot be read is left out.
    pub fn live() -> Self {
        Self::from_tree(&Tree::live())
    }

    pub fn from_tree(tree: &Tree) -> Self {
        let system = System::read(tree);
        let functions = sysfs::functions(tree);
        let mut notes = Vec::new();
        if functions.is_none() {
            notes.push("There is no sys/bus/pci/devices, so no PCI device can be seen.".into());
        }
        let functions = functions.unwrap_or_default();
        let mut gpus = pci::find_gpus(&functions, &system);
        sysfs::complete(tree, &mut gpus);
        notes.extend(pci::problems(&functions));
        if gpus.iter().any(|gpu| gpu.pci.capabilities_hidden == Some(true)) {
            notes.push(
                "Only 64 bytes of configuration space could be read. Root (CAP_SYS_ADMIN) would \
                 add payload sizes, the size of the MSI-X table, ATS, the error status bits, and \
                 Resizable BAR on kernels before 6.1."
                    .into(),
            );
        }
        let source = if tree.is_live() { Source::Live } else { Source::Folder };
        Self { source, gpus, tegra: Tegra::read(tree), system, notes }
    }

    /// The machine that some `lspci` output describes, wherever that stands in `text`.
    pub fn from_lspci(text: &[u8]) -> Result<Self, lspci::Error> {
        let lspci::Listing { functions, system, mut notes } = lspci::parse(text)?;
        let gpus = pci::find_gpus(&functions, &system);
        notes.extend(pci::problems(&functions));
        let unread = |gpu: &&PciGpu| gpu.pci.link.max_width.is_none() && gpu.pci.is_responding();
        if let Some(gpu) = gpus.iter().filter(|gpu| gpu.pci.is_nvidia()).find(unread) {
            let cause = match gpu.pci.capabilities_hidden {
                Some(true) => "lspci ran without root",
                _ => "The text gives no link",
            };
            notes.push(format!(
                "{cause}. `sudo lspci -vvnn` would add links, payload sizes, Resizable BAR, MSI-X, \
                 ATS and the error status bits."
            ));
        }
        let has_nvidia_ports = functions.iter().any(|f| f.is_nvidia() && f.is_bridge());
        if gpus.is_empty() && has_nvidia_ports {
            notes.push(
                "The NVIDIA devices here are bridges. On a Jetson before Thor the GPU is not on \
                 PCI: run `doorbell inspect` on the board."
                    .into(),
            );
        }
        Ok(Self { source: Source::Lspci, gpus, tegra: None, system, notes })
    }

    /// The GPU at `address`, spelled as CUDA, nvidia-smi or Linux does.
    pub fn gpu(&self, address: &str) -> Option<&PciGpu> {
        let address: Address = address.parse().ok()?;
        self.gpus.iter().find(|gpu| gpu.pci.address == address)
    }

    /// Adds what only CUDA knows: the size of a GPU's memory, and whether that is the host's.
    pub fn learn_from_cuda(&mut self, address: &str, device_memory: u64, integrated: bool) {
        let address = address.parse().ok();
        if let Some(gpu) = self.gpus.iter_mut().find(|gpu| Some(gpu.pci.address) == address) {
            gpu.set_device_memory(device_memory);
            gpu.bypasses_link |= integrated;
            gpu.bandwidth.take_if(|_| integrated);
        }
    }

    /// Reads the links to one GPU again. An idle GPU slows its link, so call this while a copy
    /// runs. It reads four small files for each device on the path.
    pub fn reread_link(&self, tree: &Tree, address: &str) -> Option<Vec<Hop>> {
        let gpu = self.gpu(address)?;
        let mut chain: Vec<_> = gpu.path.iter().chain([&gpu.pci]).cloned().collect();
        for function in &mut chain {
            function.link = sysfs::link_now(tree, function.address);
        }
        chain.last()?.link.width?;
        Some(pci::hops(&chain.iter().collect::<Vec<_>>(), self.system.is_guest()))
    }
}

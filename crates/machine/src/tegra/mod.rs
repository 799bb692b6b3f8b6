//! A Jetson's system on chip. Before Thor its GPU is no PCI device: the device tree describes it.

mod device_tree;
mod power;

use serde::{Deserialize, Serialize};

use super::interrupts::{self, Interrupt};
use super::pci::sysfs::iommu_mode;
use super::tree::Tree;
use device_tree::Node;
pub use device_tree::{Registers, Wire};
pub use power::{Clock, PowerMode, Rail, rails};

/// What the GPU's node and its platform device are called, from one release to the next.
const GPU_NAMES: [&str; 5] = ["gpu", "gm20b", "gp10b", "gv11b", "ga10b"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tegra {
    /// `tegra234`.
    pub soc: Option<String>,
    /// `Orin`.
    pub family: Option<String>,
    pub board: Option<String>,
    /// The release of Linux for Tegra: `36.4.3`.
    pub l4t: Option<String>,
    /// `None` on Thor, whose GPU is listed with the PCI devices.
    pub gpu: Option<PlatformGpu>,
    pub rails: Vec<Rail>,
    pub power_mode: Option<PowerMode>,
    pub clocks: Vec<Clock>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlatformGpu {
    /// The platform device: `17000000.gpu`.
    pub device: Option<String>,
    pub driver: Option<String>,
    /// The device tree's name for the hardware: `nvidia,ga10b`.
    pub compatible: Option<String>,
    pub registers: Vec<Registers>,
    /// Its interrupt lines as the device tree gives them, and as the driver uses them.
    pub wires: Vec<Wire>,
    pub interrupts: Vec<Interrupt>,
    /// Whether the device tree or the kernel puts it behind an SMMU.
    pub behind_smmu: Option<bool>,
    pub iommu_group: Option<u32>,
    pub iommu_mode: Option<String>,
}

impl Tegra {
    /// `None` on any other machine. A container may hide the device tree or the release file.
    pub(super) fn read(tree: &Tree) -> Option<Self> {
        let root = Node::root(tree);
        let compatible = root.as_ref().map(|root| root.strings("compatible")).unwrap_or_default();
        let soc = compatible.iter().rev().find_map(|name| name.strip_prefix("nvidia,tegra"));
        let release = tree.lines("etc/nv_tegra_release", |line| line.contains("(release)"));
        if soc.is_none() && release.is_none() {
            return None;
        }
        Some(Self {
            soc: soc.map(|number| format!("tegra{number}")),
            family: soc.and_then(family).map(str::to_owned),
            board: root.as_ref().and_then(|root| root.strings("model").pop()),
            l4t: release.as_deref().and_then(l4t_version),
            gpu: PlatformGpu::read(tree, root.as_ref()),
            rails: rails(tree),
            power_mode: power::mode(tree),
            clocks: power::clocks(tree),
        })
    }
}

fn family(soc: &str) -> Option<&'static str> {
    Some(match soc.get(..3)? {
        "210" => "Nano or TX1",
        "186" => "TX2",
        "194" => "Xavier",
        "234" => "Orin",
        "264" => "Thor",
        _ => return None,
    })
}

/// `# R36 (release), REVISION: 4.3, GCID: …` is 36.4.3.
fn l4t_version(line: &str) -> Option<String> {
    let major: u32 = line.split_once(" (release)")?.0.rsplit('R').next()?.parse().ok()?;
    let revision = line.split_once("REVISION:")?.1.split(',').next()?.trim();
    Some(format!("{major}.{revision}"))
}

impl PlatformGpu {
    fn read(tree: &Tree, root: Option<&Node>) -> Option<Self> {
        const DEVICES: &str = "sys/bus/platform/devices";
        let node = root.and_then(|root| root.find(&GPU_NAMES));
        let is_gpu = |name: &str| name.split_once('.').is_some_and(|(_, n)| GPU_NAMES.contains(&n));
        let device = tree.list(DEVICES, is_gpu).and_then(|names| names.into_iter().next());
        if node.is_none() && device.is_none() {
            return None;
        }
        let link = |name| tree.link_name(&format!("{DEVICES}/{}/{name}", device.as_ref()?));
        let iommu_group = link("iommu_group").and_then(|group| group.parse().ok());
        let is_ours = |name: &String| name.starts_with("gk20a") || name.starts_with("nvgpu");
        let mut interrupts = interrupts::read(tree);
        interrupts.retain(|line| line.name.as_ref().is_some_and(is_ours));
        Some(Self {
            driver: link("driver"),
            compatible: node.as_ref().and_then(|n| n.strings("compatible").into_iter().next()),
            registers: node.as_ref().map(Node::registers).unwrap_or_default(),
            wires: node.as_ref().map(Node::wires).unwrap_or_default(),
            interrupts,
            behind_smmu: iommu_group.map(|_| true).or(node.map(|node| node.has("iommus"))),
            iommu_group,
            iommu_mode: iommu_group.and_then(|group| iommu_mode(tree, group)),
            device,
        })
    }
}

//! The rows that describe the system, and a Jetson's SoC.

use super::{Section, joined};
use crate::system::{HugePages, System};
use crate::tegra::{Clock, PlatformGpu, Rail, Tegra};
use doorbell_host::units::{bytes, figure};

pub fn section(system: &System) -> Section {
    let mut section = Section::new("System");
    section.add("Kernel", system.kernel.clone());
    let guest = match &system.hypervisor {
        _ if system.wsl == Some(true) => Some("WSL2".into()),
        Some(name) => Some(format!("a virtual machine ({name})")),
        None => system.is_guest().then(|| "a virtual machine".into()),
    };
    let container = (system.container == Some(true)).then(|| "a container".into());
    section.add("Runs in", joined([guest, container]));
    let cpus = [
        system.allowed_cpus.as_ref().map(|cpus| format!("{cpus} allowed")),
        system.cpu_quota.map(|quota| format!("a quota of {}", figure(quota))),
    ];
    section.add("CPUs", joined(cpus));
    section.add("NUMA nodes", system.numa_nodes.map(|count| count.to_string()));
    section.add("Huge pages", huge_pages(&system.huge_pages));
    section.add("NVIDIA module", system.nvidia_driver.clone());
    section.add("libcuda", listed(&system.libcuda_versions));
    section.add("Device nodes", system.device_nodes.as_deref().and_then(listed));
    section
}

fn listed(names: &[String]) -> Option<String> {
    joined(names.iter().cloned().map(Some))
}

fn huge_pages(pages: &HugePages) -> Option<String> {
    joined([
        pages.transparent.as_ref().map(|mode| format!("transparent: {mode}")),
        pages
            .reserved
            .zip(pages.size)
            .map(|(count, size)| format!("{count} of {} reserved", bytes(size))),
        pages.free.filter(|_| pages.reserved > Some(0)).map(|free| format!("{free} free")),
    ])
}

pub fn tegra(tegra: &Tegra, system: &System) -> Section {
    let mut section = Section::new(tegra.board.as_deref().unwrap_or("NVIDIA Tegra"));
    section.add("SoC", joined([tegra.soc.clone(), tegra.family.clone()]));
    section.add("L4T", tegra.l4t.clone());
    if let Some(gpu) = &tegra.gpu {
        platform_gpu(gpu, &mut section);
    }
    section.add("SMMUs", system.iommus.as_deref().and_then(listed));
    let mode = tegra.power_mode.as_ref();
    section.add("Power mode", mode.and_then(|m| joined([Some(m.id.to_string()), m.name.clone()])));
    section.add("Clocks", tegra.clocks.iter().map(clock));
    section.add("Power rails", tegra.rails.iter().map(rail));
    section
}

fn platform_gpu(gpu: &PlatformGpu, section: &mut Section) {
    section.add("GPU", joined([gpu.device.clone(), gpu.compatible.clone()]));
    section.add("Driver", gpu.driver.clone());
    let registers = gpu.registers.iter();
    section.add("Registers", registers.map(|r| format!("{} at {:#x}", bytes(r.size), r.address)));
    let wires = gpu.wires.iter().map(|wire| match &wire.name {
        Some(name) => Some(format!("SPI {} ({name})", wire.spi)),
        None => Some(format!("SPI {}", wire.spi)),
    });
    section.add("Wired to", joined(wires));
    let interrupts = gpu.interrupts.iter().filter_map(|line| {
        let fired = line.count.map(|count| format!("{count} raised since boot"));
        joined([Some(format!("IRQ {}", line.irq)), line.name.clone(), fired])
    });
    section.add("Interrupts", interrupts);
    let smmu = gpu.behind_smmu.map(|behind| match behind {
        true => "the GPU is behind one".into(),
        false => "none is named for the GPU".into(),
    });
    let group = gpu.iommu_group.map(|group| format!("group {group}"));
    section.add("SMMU", joined([smmu, group, gpu.iommu_mode.clone()]));
}

fn clock(clock: &Clock) -> String {
    let figures = joined([
        clock.now_mhz.map(|mhz| format!("{mhz:.0} MHz")),
        clock.max_mhz.map(|mhz| format!("at most {mhz:.0} MHz")),
    ]);
    format!("{}: {}", clock.name, figures.as_deref().unwrap_or("unreadable"))
}

fn rail(rail: &Rail) -> String {
    let watts = rail.watts.map(|watts| format!("{} W", figure(watts)));
    format!("{}: {}", rail.name, watts.as_deref().unwrap_or("unreadable; root may read it"))
}

//! Faults of the card itself: gone from the bus, short of address space, or seeing errors.

use super::Diagnosis;
use crate::pci::{Bar, PciGpu, Role};
use doorbell_host::units::bytes;

/// A sound link corrects an error now and then. It does not correct this many.
const MANY_CORRECTED: u64 = 1000;

pub fn check_presence(gpu: &PciGpu, out: &mut Diagnosis) {
    if !gpu.pci.is_responding() {
        out.finding(
            "off-the-bus",
            Some(gpu),
            "The GPU has fallen off the bus",
            "Its configuration space reads all ones, which is what the host makes of no answer.",
            "Look for Xid 79 in `dmesg`. Switch the machine off and on, then check the power \
             cables, the riser and the cooling. On a laptop, the GPU may only have been switched \
             off, by bbswitch or the like.",
        );
    }
}

pub fn check_bars(gpu: &PciGpu, out: &mut Diagnosis) {
    // Nothing needs the I/O ports, and many hosts have none to give.
    let is_lost = |bar: &&Bar| bar.address.is_none() && bar.role != Some(Role::Io);
    let lost: Vec<_> = gpu.pci.bars.iter().filter(is_lost).map(describe).collect();
    if !lost.is_empty() {
        return out.finding(
            "bar-unassigned",
            Some(gpu),
            "A BAR has no address, so the driver cannot reach the GPU",
            format!("No room was found for {}.", lost.join(", or for ")),
            "In the firmware, turn on Above 4G Decoding and turn off CSM, or boot with \
             `pci=realloc`. In a virtual machine, enlarge the 64-bit MMIO window.",
        );
    }
    let Some(size) = gpu.memory_window().and_then(|window| window.size) else { return };
    match gpu.largest_window() {
        Some(largest) if largest > size && gpu.window_covers_memory != Some(true) => out.finding(
            "bar-small",
            Some(gpu),
            "The window on device memory is smaller than it could be",
            format!("It is {}, and the card offers {}.", bytes(size), bytes(largest)),
            "Turn on Resizable BAR and Above 4G Decoding in the firmware. GPUDirect RDMA, \
             peer-to-peer over PCIe and CPU mappings of device memory go through this window. \
             Ordinary copies do not.",
        ),
        _ if gpu.window_covers_memory == Some(false) => {
            let text = format!(
                "The CPU sees {} of device memory at a time. Ordinary copies do not depend on that.",
                bytes(size)
            );
            out.fact("bar-window", Some(gpu), text);
        }
        _ => {}
    }
}

fn describe(bar: &Bar) -> String {
    let name = bar.index.map_or("a BAR".into(), |index| format!("register {index}"));
    bar.size.map_or(name.clone(), |size| format!("{name} ({})", bytes(size)))
}

pub fn check_errors(gpu: &PciGpu, out: &mut Diagnosis) {
    let mut counts = Vec::new();
    for function in gpu.path.iter().chain([&gpu.pci]) {
        let errors = &function.errors;
        let (corrected, fatal) = (errors.correctable.unwrap_or(0), errors.fatal.unwrap_or(0));
        if corrected >= MANY_CORRECTED || fatal > 0 {
            counts.push(format!(
                "{} has had {corrected} corrected and {fatal} fatal",
                function.address
            ));
        }
    }
    if !counts.is_empty() {
        out.finding(
            "link-errors",
            Some(gpu),
            "The link has errors",
            format!("Since boot, {}.", counts.join("; ")),
            "Each corrected error is a packet sent again. Reseat the card and any riser. If the \
             count still rises, boot with `pcie_aspm=off` or set the slot one generation lower.",
        );
    }
}

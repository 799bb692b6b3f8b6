//! Base address registers: the windows through which the CPU reaches a device.

use serde::{Deserialize, Serialize};

use super::Id;
use super::fill::fill;

/// A device has six of these registers. A 64-bit BAR takes two.
pub(super) const REGISTERS: usize = 6;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bar {
    /// The register's number in configuration space, which `lspci -v` does not print.
    pub index: Option<u8>,
    pub size: Option<u64>,
    pub role: Option<Role>,
    /// `None` if neither the firmware nor the kernel found room for it.
    pub address: Option<u64>,
    pub bits: Option<u8>,
    pub prefetchable: Option<bool>,
    /// Whether the device answers at that address now.
    pub enabled: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Control registers and the doorbell. NVIDIA calls it BAR0.
    Registers,
    /// The window on device memory. NVIDIA calls it BAR1, whichever register holds it.
    Memory,
    /// The kernel driver's own window on page tables and channel state.
    Instance,
    Io,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResizableBar {
    pub present: Option<bool>,
    pub bars: Vec<Resizable>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resizable {
    pub index: u8,
    pub size: Option<u64>,
    pub supported: Vec<u64>,
}

/// The sizes in a Resizable BAR bitmap, whose bit 0 stands for 1 MiB.
pub(super) fn sizes_in(bitmap: u64) -> Vec<u64> {
    (0..44).filter(|bit| bitmap >> bit & 1 == 1).map(|bit| 1 << (20 + bit)).collect()
}

/// Adds a second account of the same device's BARs to `ours`.
pub(super) fn merge(ours: &mut Vec<Bar>, theirs: Vec<Bar>) {
    if ours.is_empty() {
        *ours = theirs;
        return;
    }
    let same_length = ours.len() == theirs.len();
    for (position, other) in theirs.into_iter().enumerate() {
        let is_same = |(at, bar): (usize, &Bar)| match (bar.index, other.index) {
            (Some(index), Some(other_index)) => index == other_index,
            _ if same_length => at == position,
            _ => bar.address.is_some() && bar.address == other.address,
        };
        if let Some(at) = ours.iter().enumerate().position(is_same) {
            fill!(ours[at], other; index, size, bits, prefetchable, enabled);
        } else if other.index.is_some() && ours.iter().all(|bar| bar.index.is_some()) {
            ours.push(other);
            ours.sort_by_key(|bar| bar.index);
        }
    }
}

/// Gives a GPU's BARs their roles, and the sizes that only Resizable BAR tells.
pub(super) fn complete(bars: &mut [Bar], vendor: Option<Id>, resizable: &ResizableBar) {
    let mut previous = None;
    for bar in bars {
        let resizable = resizable.bars.iter().find(|r| Some(r.index) == bar.index);
        bar.size = bar.size.or(resizable.and_then(|resizable| resizable.size));
        if bar.role == Some(Role::Io) {
            continue;
        }
        bar.role = match (vendor, bar.index) {
            (Some(Id::NVIDIA), _) => nvidia_role(bar, previous),
            (Some(Id::INTEL), Some(0)) | (Some(Id::AMD), Some(5)) => Some(Role::Registers),
            (Some(Id::INTEL), Some(2)) | (Some(Id::AMD), Some(0)) => Some(Role::Memory),
            _ => None,
        };
        previous = bar.role.or(previous);
    }
}

/// NVIDIA's order is always registers, memory, instance. The numbers are 0, 1, 3 where the first
/// is a 32-bit BAR, and 0, 2, 4 where it is a 64-bit one.
fn nvidia_role(bar: &Bar, previous: Option<Role>) -> Option<Role> {
    const LARGEST_REGISTERS: u64 = 64 << 20;
    match (bar.index, previous) {
        (Some(0), _) => Some(Role::Registers),
        (Some(1 | 2) | None, Some(Role::Registers)) | (Some(1 | 2), None) => Some(Role::Memory),
        (Some(2) | None, Some(Role::Memory)) | (Some(3 | 4), _) => Some(Role::Instance),
        (None, None) if bar.size > Some(LARGEST_REGISTERS) => Some(Role::Memory),
        (None, None) => Some(Role::Registers),
        _ => None,
    }
}

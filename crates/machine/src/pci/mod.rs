//! PCI devices, from sysfs, from configuration space or from `lspci`'s text.
//!
//! Each source fills in a [`Function`] for every device. [`PciGpu`]s are then put together from
//! those, in the same way whatever the source was.

mod address;
mod bar;
pub mod config;
mod fill;
mod function;
mod gpu;
mod hop;
mod link;
pub mod lspci;
mod names;
pub(super) mod sysfs;

pub use address::{Address, Id};
pub use bar::{Bar, Resizable, ResizableBar, Role};
pub use function::{Capability, Errors, Function, PortKind};
pub use gpu::{Iommu, PciGpu};
pub(super) use gpu::{find_gpus, problems};
pub(super) use hop::hops;
pub use hop::{Bandwidth, Hop, Medium};
pub use link::Link;
pub(crate) use link::speed_name;

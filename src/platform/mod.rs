//! What Linux says of the machine. Nothing here needs CUDA.

pub mod host;

#[cfg(feature = "cli")]
mod interrupts;
#[cfg(feature = "cli")]
pub mod machine;
#[cfg(feature = "cli")]
pub mod pci;
#[cfg(feature = "cli")]
pub mod power;
#[cfg(feature = "cli")]
pub mod system;
#[cfg(feature = "cli")]
pub mod tegra;
#[cfg(feature = "cli")]
pub mod tree;

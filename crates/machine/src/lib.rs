//! What Linux or `lspci` says of a GPU machine, what is wrong with it, and both as text.
//!
//! It needs no CUDA. It is a part of the `doorbell` program, and its API may change in any release.

pub mod diagnosis;
mod interrupts;
mod machine;
pub mod pci;
pub mod power;
pub mod system;
pub mod tegra;
pub mod text;
pub mod tree;

pub use machine::*;

//! Watches libcuda in a process that has the shim preloaded: its channels, rings and ioctls.
//!
//! [`State`] serves any [`Target`]. A scene's [`Watcher`] has it watch this very process.

mod channels;
mod cost;
mod hooks;
pub mod mappings;
pub mod memory;
mod nvgpu;
mod rings;
mod state;
mod target;
mod watcher;

pub use state::State;
pub use target::Target;
pub use watcher::Watcher;

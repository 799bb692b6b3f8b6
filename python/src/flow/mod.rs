//! Flows, and blocks whose code is Python.

mod block;
mod callback;
mod running;

pub use block::Block;
pub use running::Running;

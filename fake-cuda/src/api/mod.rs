//! The exported functions, grouped as the driver's manual groups them.

mod blocking;
mod copy;
mod device;
mod graph;
pub mod lookup;
mod memory;
mod module;
mod stream;
mod vmm;

//! The exported functions, grouped as the driver's manual groups them.

mod blocking;
mod copy;
mod device;
mod external;
mod graph;
mod launch;
pub mod lookup;
mod memory;
mod module;
mod node;
mod stream;
mod vmm;

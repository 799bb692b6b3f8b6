//! The exported functions, grouped as the driver's manual groups them.

mod copy;
mod device;
mod graph;
mod memory;
mod module;
mod stream;
mod vmm;

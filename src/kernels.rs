//! The PTX of the library's own kernels, each made from the CUDA C beside it.

pub const FLOW: &str = include_str!("../kernels/flow.ptx");
pub const MEASURE: &str = include_str!("../kernels/measure.ptx");
pub const TRANSFER: &str = include_str!("../kernels/transfer.ptx");

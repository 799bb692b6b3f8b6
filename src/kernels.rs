//! The PTX of each file in kernels/, for [`Gpu::load_ptx`](crate::Gpu::load_ptx).

include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

//! Shows, measures and removes the cost of talking to an NVIDIA GPU.
//!
//! - [`driver`] is a thin, safe wrapper on the CUDA Driver API. Start from [`Gpu::open`].
//! - [`transfer`] has paths that are faster than the driver's own, above all [`Copier`].
//! - [`flow`] streams a continuous signal through blocks on the GPU.
//! - [`measure`] times GPU work, by itself or under criterion.
//! - [`sys`] is the raw API.
//!
//! libcuda is loaded at run time, so building needs no CUDA toolkit. Turn the default features off
//! to leave out the `doorbell` program and its dependencies.
#![warn(missing_docs)]

pub mod driver;
pub mod flow;
mod kernels;
pub mod measure;
mod mutex;
pub mod transfer;

pub use doorbell_sys as sys;
pub use driver::{Error, Gpu, Result};
pub use transfer::Copier;

/// Compiles the README's examples.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

/// And those of docs/measure.md.
#[cfg(doctest)]
#[doc = include_str!("../docs/measure.md")]
struct MeasurePage;

//! Shows, measures and removes the cost of talking to an NVIDIA GPU.
//!
//! - [`driver`] is a thin, safe wrapper on the CUDA Driver API. Start from [`Gpu::open`].
//! - [`transfer`] has paths that are faster than the driver's own, above all [`Copier`].
//! - [`flow`] streams a continuous signal through blocks on the GPU.
//! - [`sys`] is the raw API.
//!
//! libcuda is loaded at run time, so building needs no CUDA toolkit. Turn the default features off
//! to leave out the `doorbell` program and its dependencies.
#![warn(missing_docs)]

pub mod driver;
pub mod flow;
pub mod transfer;

pub use doorbell_sys as sys;
pub use driver::{Error, Gpu, Result};
pub use transfer::Copier;

// The program's own parts. They are public only so that its benches and tests can reach them, and
// may change in any release.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod kernels;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod lab;
#[doc(hidden)]
pub mod output;
#[doc(hidden)]
pub mod platform;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod report;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod trace;
#[doc(hidden)]
pub mod units;

/// Compiles the README's examples.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

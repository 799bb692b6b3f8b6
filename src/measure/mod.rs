//! Timing GPU work so that the figures can be trusted.
//!
//! A [`Timer`] takes one [`TimeSample`] of a closure, by one of three [`Clock`]s. [`Turns`] runs
//! variants against each other, leaves out samples that were disturbed, and gives a [`Summary`] of
//! each. A [`Rotation`] keeps the caches from flattering them. With the `criterion` feature,
//! `GpuBencher` hands the same samples to criterion.
//!
//! ```
//! use doorbell::measure::{Clock, Timer, Turns};
//!
//! # fn main() -> doorbell::Result<()> {
//! # fake_cuda::stand_in(env!("OUT_DIR"));
//! let gpu = doorbell::Gpu::open(0)?;
//! let timer = Timer::new(&gpu.stream()?);
//! let (from, to) = (gpu.pinned::<u8>(1 << 20)?, gpu.alloc(1 << 20)?);
//! let clocks = [Clock::Submit, Clock::Gpu, Clock::RoundTrip];
//! let found = Turns::default().run(&clocks, |&clock| timer.time(clock, |q| q.upload(&from, &to)))?;
//! for (clock, summary) in clocks.iter().zip(found) {
//!     println!("{clock:?}: {summary}");
//! }
//! # Ok(()) }
//! ```

#[cfg(feature = "criterion")]
mod bencher;
mod gate;
mod rotation;
mod sample;
mod timer;
mod turns;

#[cfg(feature = "criterion")]
pub use bencher::GpuBencher;
pub use rotation::Rotation;
pub use sample::{Summary, TimeSample};
pub use timer::{Clock, TimedQueue, Timer};
pub use turns::Turns;

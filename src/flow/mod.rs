//! Double-mapped rings, and the blocks that stream through them.
//!
//! A [`Flow`] is a graph of [`Block`]s. Each output has a ring, which any number of inputs read.
//! The runtime makes the rings, puts copies where data enters and leaves the GPU, and orders each
//! GPU block's stream with its neighbours', so that a block holds only its launch.
//!
//! ```
//! use doorbell::flow::{Complex, Flow, Item, blocks};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # fake_cuda::stand_in(env!("OUT_DIR"));
//! let (sink, collected) = blocks::memory_sink::<f32>();
//! let mut flow = Flow::new();
//! flow.chain([
//!     blocks::memory_source([Complex::<i16> { re: 3, im: 4 }; 6]),
//!     blocks::to_complex(1.0),
//!     blocks::fir(Item::CF32, vec![1.0, 1.0], 2),
//!     blocks::magnitude(),
//!     sink,
//! ]);
//! let report = flow.run(&doorbell::Gpu::open(0)?)?;
//! assert_eq!(collected.take(), [5.0, 10.0, 10.0]);
//! println!("{} limits it", report.limit().name);
//! # Ok(()) }
//! ```
#![warn(missing_docs)]

mod block;
pub mod blocks;
mod check;
mod copy;
mod cpu_work;
mod error;
mod files;
mod gpu_work;
mod graph;
mod item;
mod launcher;
mod layout;
mod report;
mod ring;
mod run;
mod shape;

pub use block::{Block, CpuBlock, GpuBlock};
pub use cpu_work::CpuWork;
pub use error::{BlockResult, Cause, Error};
pub use gpu_work::{GpuWork, Setup, Window};
pub use graph::{BlockId, Flow, Input, Output};
pub use item::{Complex, Item, Sample};
pub use report::{BlockReport, Report, Role};
pub use ring::RingHandle;
pub use run::Running;
pub use shape::Shape;

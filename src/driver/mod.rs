//! A thin, safe wrapper on the CUDA Driver API.
//!
//! Start from [`Gpu::open`]. Work reaches the GPU through a [`Queue`], which comes from one of
//! three places, each of which keeps memory alive and untouched for as long as the GPU may use it:
//!
//! - [`Gpu::scope`] borrows the memory, and waits on every way out;
//! - [`Stream::submit`] takes it over, and gives it back through a [`Ticket`];
//! - [`Gpu::capture`] records the work into a [`Graph`], which holds on to the memory.

#[macro_use]
mod call;

mod code;
mod context;
mod cubin;
mod device;
mod error;
mod event;
mod fatbin;
mod graph;
mod grid;
mod kernel;
mod launch;
mod lend;
mod library;
mod memory;
mod module;
mod nvrtc;
mod peer;
mod queue;
mod scope;
mod stream;
mod ticket;

pub use code::Code;
pub use context::{Current, Gpu};
pub use device::{Attribute, Device};
pub use error::{Error, Rejected, Result};
pub use event::{Event, EventFlags};
pub use graph::{Capture, Graph, Update};
pub use grid::Grid;
pub use kernel::{Kernel, KernelAttribute};
pub use launch::{KernelArg, KernelArgs, Value};
pub use lend::Lend;
pub use library::{Driver, Version};
pub use memory::*;
pub use module::Module;
pub use peer::Peer;
pub use queue::{Batch, Queue, Rect, Until};
pub use scope::Scope;
pub use stream::{Stream, StreamFlags};
pub use ticket::Ticket;

pub(crate) use call::Handle;
pub(crate) use graph::SavedLaunch;
pub(crate) use library::Process;
pub(crate) use stream::Settled;
pub(crate) use ticket::{CpuWait, CpuWork};

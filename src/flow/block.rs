//! Blocks: a name, a shape, and code for the GPU or the CPU.

use std::fmt;

use super::files::FileUse;
use super::{BlockResult, CpuWork, GpuWork, Setup, Shape};

/// Code that queues work on the GPU. A closure that takes `&mut GpuWork` is one.
///
/// One thread calls all of a flow's GPU blocks, with the GPU's context current, so `work` should
/// queue and return. The block is dropped only when all that it queued has finished.
pub trait GpuBlock: Send + 'static {
    /// Loads kernels and allocates, before any block works.
    fn start(&mut self, _setup: &mut Setup<'_>) -> BlockResult {
        Ok(())
    }

    /// Queues [`GpuWork::steps`] steps, which must fill every output window.
    fn work(&mut self, work: &mut GpuWork<'_>) -> BlockResult;
}

/// Code that runs on a thread of its own, and may block. A closure that takes `&mut CpuWork` is one.
pub trait CpuBlock: Send + 'static {
    /// Opens what it needs, before any block works. Sinks start last.
    fn start(&mut self) -> BlockResult {
        Ok(())
    }

    /// Does [`CpuWork::steps`] steps.
    fn work(&mut self, work: &mut CpuWork<'_>) -> BlockResult;

    /// Follows the last `work`, unless the flow has failed. If a source fails here, the flow first
    /// delivers all that the source gave, and then ends with that error.
    fn finish(&mut self) -> BlockResult {
        Ok(())
    }
}

impl<F: FnMut(&mut GpuWork<'_>) -> BlockResult + Send + 'static> GpuBlock for F {
    fn work(&mut self, work: &mut GpuWork<'_>) -> BlockResult {
        self(work)
    }
}

impl<F: FnMut(&mut CpuWork<'_>) -> BlockResult + Send + 'static> CpuBlock for F {
    fn work(&mut self, work: &mut CpuWork<'_>) -> BlockResult {
        self(work)
    }
}

/// One stage of a [`Flow`](super::Flow). [`blocks`](super::blocks) has those that are shipped.
#[must_use = "a block does nothing until it is added to a flow"]
pub struct Block {
    pub(super) name: String,
    pub(super) shape: Shape,
    pub(super) code: Code,
    /// The steps after which it ends.
    pub(super) limit: u64,
    /// What is wrong with a shipped block's arguments, for the flow to refuse it with.
    pub(super) flaw: Option<String>,
    pub(super) file: Option<FileUse>,
}

pub(super) enum Code {
    Cpu(Box<dyn CpuBlock>),
    Gpu(Box<dyn GpuBlock>),
}

impl Block {
    /// A block on the GPU. Errors and reports call it `name`.
    pub fn gpu(name: impl Into<String>, shape: Shape, code: impl GpuBlock) -> Self {
        Self::new(name.into(), shape, Code::Gpu(Box::new(code)))
    }

    /// A block on the CPU: a source if it has no inputs, and a sink if it has no outputs.
    pub fn cpu(name: impl Into<String>, shape: Shape, code: impl CpuBlock) -> Self {
        Self::new(name.into(), shape, Code::Cpu(Box::new(code)))
    }

    fn new(name: String, shape: Shape, code: Code) -> Self {
        Self { name, shape, code, limit: u64::MAX, flaw: None, file: None }
    }

    /// Gives it another name.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Ends it after this many steps, which for a shipped source or sink are items.
    pub fn take(self, steps: u64) -> Self {
        Self { limit: steps.min(self.limit), ..self }
    }

    pub(super) fn refuse_if(mut self, flawed: bool, reason: impl Into<String>) -> Self {
        self.flaw = self.flaw.or(flawed.then(|| reason.into()));
        self
    }

    pub(super) fn on_gpu(&self) -> bool {
        matches!(self.code, Code::Gpu(_))
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Block({:?} on the {})", self.name, if self.on_gpu() { "GPU" } else { "CPU" })
    }
}

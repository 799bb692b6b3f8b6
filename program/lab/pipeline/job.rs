//! The kernel of the workload, its input, and what the CPU makes of that input.

use crate::lab::check::random_bytes;
use doorbell::driver::{Attribute, Gpu, Grid, Kernel, KernelArg, Module, Queue, Result};

/// The bytes of one element.
pub const WORD: usize = 4;
/// The kernel's name, in kernels/pipeline.cu and in a user's file.
pub const KERNEL_NAME: &str = "process";

const THREADS: u32 = 256;

pub struct Job {
    kernel: Kernel,
    /// The built-in kernel strides over its elements with a grid that leaves room on every
    /// multiprocessor, so that a graph's timestamps need not queue behind it. A user's kernel gets
    /// a thread for each element, which suits any way of writing it.
    striding: Option<Grid>,
    pub work: u32,
}

impl Job {
    pub fn new(gpu: &Gpu, built_in: &Module, users: Option<&Kernel>) -> Result<Self> {
        if let Some(kernel) = users {
            return Ok(Self { kernel: kernel.clone(), striding: None, work: 1 });
        }
        let multiprocessors = gpu.device().attribute(Attribute::MULTIPROCESSOR_COUNT)? as u32;
        let striding = Some(Grid::new(3 * multiprocessors, THREADS));
        Ok(Self { kernel: built_in.kernel(KERNEL_NAME)?, striding, work: 1 })
    }

    pub fn is_built_in(&self) -> bool {
        self.striding.is_some()
    }

    /// # Safety
    /// `from` and `to` must name `bytes` bytes each, and `to` must be writable.
    pub unsafe fn launch<'q>(
        &'q self,
        queue: Queue<'q>,
        from: impl KernelArg<'q>,
        to: impl KernelArg<'q>,
        bytes: usize,
    ) -> Result<()> {
        let count = bytes / WORD;
        let grid = match self.striding {
            Some(grid) => grid.at_most(count),
            None => Grid::new(1, THREADS).covering(count)?,
        };
        // SAFETY: these are the documented parameters, which a user's kernel is trusted to have.
        unsafe { queue.launch(&self.kernel, grid, (from, to, count, self.work)) }
    }

    /// What the built-in kernel makes of `input`.
    pub fn on_cpu(&self, input: &[u8], output: &mut [u8]) {
        let (factor, offset) = jump_ahead(4 * self.work + 1);
        for (from, to) in input.as_chunks::<WORD>().0.iter().zip(output.as_chunks_mut().0) {
            *to = u32::from_ne_bytes(*from).wrapping_mul(factor).wrapping_add(offset).to_ne_bytes();
        }
    }
}

/// Any number of steps of `x = a * x + c` is one step with other constants.
fn jump_ahead(steps: u32) -> (u32, u32) {
    const A: u32 = 1_664_525;
    const C: u32 = 1_013_904_223;
    (0..steps).fold((1, 0), |(a, c): (u32, u32), _| {
        (a.wrapping_mul(A), c.wrapping_mul(A).wrapping_add(C))
    })
}

/// Random elements that are also ordinary floats, with magnitudes from 0.5 to 1.
pub fn random_elements(size: usize) -> Vec<u8> {
    let mut bytes = random_bytes(size);
    for element in bytes.as_chunks_mut::<WORD>().0 {
        *element = (u32::from_ne_bytes(*element) & 0x807f_ffff | 0x3f00_0000).to_ne_bytes();
    }
    bytes
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_jump_lands_where_the_steps_do() {
        let stepped =
            (0..1001).fold(7u32, |x, _| x.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
        let (factor, offset) = super::jump_ahead(1001);
        assert_eq!(7u32.wrapping_mul(factor).wrapping_add(offset), stepped);
    }
}

//! CPU twins of the shipped kernels: one file for each file in kernels/.

mod basic;
mod flow;
mod measure;
mod pipeline;
pub mod supplied;
mod transfer;

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::time::Instant;

use doorbell_sys::*;

use crate::memory::Memory;
use crate::state::{Outcome, require};

#[derive(Clone, Copy)]
pub struct Twin {
    pub name: &'static str,
    /// Does the work of the whole grid. An error kills the context, as a fault does.
    pub run: fn(&Launch) -> Outcome,
    /// It waits for the CPU, so it gets a thread.
    pub polls: bool,
}

impl Twin {
    pub const fn new(name: &'static str, run: fn(&Launch) -> Outcome) -> Self {
        Self { name, run, polls: false }
    }

    pub const fn polling(name: &'static str, run: fn(&Launch) -> Outcome) -> Self {
        Self { name, run, polls: true }
    }

    pub fn find(name: &str) -> Option<Self> {
        let all = [basic::TWINS, flow::TWINS, measure::TWINS, pipeline::TWINS, transfer::TWINS];
        let shipped = || all.into_iter().flatten().find(|twin| twin.name == name).copied();
        supplied::find(name).or_else(shipped)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared: u32,
    pub cluster: Option<[u32; 3]>,
    pub cooperative: bool,
}

impl Shape {
    pub fn new(blocks: [u32; 3], threads: [u32; 3], shared: u32) -> Self {
        Self { blocks, threads, shared, ..Self::default() }
    }
}

pub struct Launch {
    pub kernel: &'static str,
    pub shape: Shape,
    pub arguments: Vec<Vec<u8>>,
    /// What was mapped when the kernel started.
    pub memory: Memory,
}

impl Clone for Launch {
    fn clone(&self) -> Self {
        Self { arguments: self.arguments.clone(), memory: Memory::default(), ..*self }
    }
}

impl Launch {
    pub fn argument<T: Copy>(&self, index: usize) -> T {
        assert_eq!(self.arguments[index].len(), size_of::<T>(), "the size of argument {index}");
        unsafe { self.arguments[index].as_ptr().cast::<T>().read_unaligned() }
    }

    fn reach<T>(&self, address: u64, count: usize, write: bool) -> Outcome<*mut T> {
        if count == 0 {
            return Ok(std::ptr::dangling_mut());
        }
        let address = self.memory.behind(address).ok_or(CUDA_ERROR_ILLEGAL_ADDRESS)?;
        require(
            self.memory.span(address, count * size_of::<T>(), write).is_some(),
            CUDA_ERROR_ILLEGAL_ADDRESS,
        )?;
        require((address as *mut T).is_aligned(), CUDA_ERROR_MISALIGNED_ADDRESS)
            .map(|()| address as *mut T)
    }

    pub fn items<T>(&self, address: u64, count: usize) -> Outcome<&[T]> {
        Ok(unsafe { std::slice::from_raw_parts(self.reach(address, count, false)?, count) })
    }

    #[allow(clippy::mut_from_ref)]
    pub fn items_mut<T>(&self, address: u64, count: usize) -> Outcome<&mut [T]> {
        Ok(unsafe { std::slice::from_raw_parts_mut(self.reach(address, count, true)?, count) })
    }

    pub fn word(&self, address: u64) -> Outcome<&AtomicU32> {
        Ok(unsafe { AtomicU32::from_ptr(self.reach(address, 1, true)?) })
    }
}

/// The twin of the GPU's clock.
pub fn now_ns() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

//! The copies that other programs make and doorbell does not: those that block, and the generic ones.

use std::ffi::c_void;

use doorbell_sys::*;

use super::copy::{Side, rows};
use super::lookup::PER_THREAD_HANDLE;
use crate::state::{Locked, Outcome};

const PER_THREAD: CUstream = PER_THREAD_HANDLE as CUstream;

impl Locked {
    fn copy_now(&mut self, stream: CUstream, copies: Vec<(Side, Side, usize)>) -> Outcome {
        self.copy(stream, copies)?;
        let marks = self.stream_marks(stream)?;
        self.wait(&marks)
    }

    /// A copy whose ends the driver finds out for itself.
    fn any(&self, to: u64, from: u64, size: usize) -> Vec<(Side, Side, usize)> {
        let side = |address| match self.memory.find(address) {
            Some((_, region)) if !region.kind.is_host() => Side::Device(address),
            _ => Side::Host(address),
        };
        vec![(side(to), side(from), size)]
    }
}

macro_rules! blocking {
    ($($plain:ident $per_thread:ident($state:ident, $($arg:ident: $type:ty),*) = $copies:expr;)*) => {
        unbound_exports! {$(
            fn $plain($state, $($arg: $type),*) {
                let copies = $copies;
                $state.copy_now(CU_STREAM_LEGACY, copies)?;
            }

            fn $per_thread($state, $($arg: $type),*) {
                let copies = $copies;
                $state.copy_now(PER_THREAD, copies)?;
            }
        )*}
    };
}

blocking! {
    cuMemcpy cuMemcpy_ptds(state, to: u64, from: u64, size: usize) = state.any(to, from, size);
    cuMemcpyHtoD_v2 cuMemcpyHtoD_v2_ptds(state, to: u64, from: *const c_void, size: usize) =
        vec![(Side::Device(to), Side::Host(from as u64), size)];
    cuMemcpyDtoH_v2 cuMemcpyDtoH_v2_ptds(state, to: *mut c_void, from: u64, size: usize) =
        vec![(Side::Host(to as u64), Side::Device(from), size)];
    cuMemcpy2D_v2 cuMemcpy2D_v2_ptds(state, copy: *const CUDA_MEMCPY2D) = rows(&*copy)?;
    cuMemcpy2DUnaligned_v2 cuMemcpy2DUnaligned_v2_ptds(state, copy: *const CUDA_MEMCPY2D) = rows(&*copy)?;
}

unbound_exports! {
    fn cuMemcpyAsync(state, to: u64, from: u64, size: usize, stream: CUstream) {
        let copies = state.any(to, from, size);
        state.copy(stream, copies)?;
    }
}

//! What earlier launches leave behind in the GPU, which slows every later graph.
//!
//! Each launch leaves an empty descriptor that waits to be counted down, in one of its stream's eight
//! places. Once sixteen wait, each kernel of a graph starts later. They go when the GPU switches to
//! another context. docs/driver-split.md has the evidence.

use std::ptr;

use crate::lab::failure::{Failure, Outcome};
use doorbell::driver::{Code, Error, Gpu, Grid, Kernel, Result};
use doorbell::sys;
use doorbell_run::Reason;

const ENOUGH: usize = 16;

pub fn leave(gpu: &Gpu, empty: &Kernel) -> Result<()> {
    let streams = (0..ENOUGH).map(|_| gpu.stream()).collect::<Result<Vec<_>>>()?;
    gpu.scope(|s| {
        // SAFETY: the kernel has no parameters, and does nothing.
        streams.iter().try_for_each(|it| unsafe { s.queue(it).launch(empty, Grid::ONE, ()) })
    })
}

/// Makes a second context and ends it. Setting one up runs work on the GPU.
pub fn clear(gpu: &Gpu) -> Outcome {
    /// How a GPU in exclusive mode refuses.
    const REFUSALS: [sys::CUresult; 3] = [
        sys::CUDA_ERROR_DEVICE_UNAVAILABLE,
        sys::CUDA_ERROR_INVALID_DEVICE,
        sys::CUDA_ERROR_CONTEXT_ALREADY_IN_USE,
    ];
    let (api, mut context) = (gpu.driver().api(), ptr::null_mut());
    let create = api.cuCtxCreate_v2.get().map_err(Error::from)?;
    let destroy = api.cuCtxDestroy_v2.get().map_err(Error::from)?;
    // SAFETY: the pointer is to a local.
    let code = unsafe { create(&mut context, 0, gpu.device().as_raw()) };
    Code::from_raw(code).check("cuCtxCreate").map_err(|error| match REFUSALS.contains(&code) {
        true => Failure::Skipped(Reason::Driver(error.to_string())),
        false => error.into(),
    })?;
    // SAFETY: the context is ours, and nothing was made in it. The one before is current again.
    Ok(Code::from_raw(unsafe { destroy(context) }).check("cuCtxDestroy")?)
}

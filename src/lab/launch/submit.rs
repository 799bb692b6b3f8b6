//! How much CPU time does a launch take?
//!
//! The kernels are empty. Runs differ in who makes the call, or in the size of the arguments.

use std::ptr;

use crate::driver::{Code, DeviceBuffer, Error, Grid, Kernel, Queue, Result, Stream, Value};
use crate::lab::{Experiment, Figure, Lab, Outcome, Unit, timed};

pub const WRAPPER: &str = "launch/submit/wrapper";
const RAW: &str = "launch/submit/raw";
const BY_SIZE: &str = "launch/arguments";

pub const SUBMIT: Experiment = Experiment {
    ids: &[
        (WRAPPER, "CPU time to launch a kernel with three buffers"),
        (RAW, "the same by a raw call"),
    ],
    brief: true,
    run: submit,
};
pub const ARGUMENTS: Experiment = Experiment {
    ids: &[(BY_SIZE, "CPU time to launch, by the size of the arguments")],
    brief: false,
    run: arguments,
};

/// Few enough that the channel's ring never fills.
const BURST: usize = 64;

/// The seconds that each of a burst of launches takes to submit.
pub fn burst<E>(mut launch: impl FnMut() -> Result<(), E>) -> Result<f64, E> {
    Ok(timed(|| (0..BURST).try_for_each(|_| launch()))? / BURST as f64)
}

/// The launch that the wrapper, a raw call and peers are all timed on.
pub struct ThreeBuffers {
    stream: Stream,
    kernel: Kernel,
    buffers: [DeviceBuffer<f32>; 3],
}

impl ThreeBuffers {
    pub fn new(lab: &mut Lab<'_>) -> Outcome<Self> {
        let gpu = lab.gpu;
        Ok(Self {
            stream: gpu.stream()?,
            kernel: lab.kernel("three_buffers")?,
            buffers: [gpu.alloc(1)?, gpu.alloc(1)?, gpu.alloc(1)?],
        })
    }

    pub fn through_wrapper(&self) -> Result<f64> {
        let [a, b, c] = &self.buffers;
        self.stream.gpu().scope(|s| {
            let q = s.queue(&self.stream);
            // SAFETY: these are the kernel's parameters, and it does nothing.
            burst(|| unsafe { q.launch(&self.kernel, Grid::ONE, (a, b, c)) })
        })
    }

    fn raw(&self) -> Result<f64> {
        let launch = self.stream.gpu().driver().api().cuLaunchKernel.get().map_err(Error::from)?;
        let (kernel, mut addresses) =
            (self.kernel.as_raw(), self.buffers.each_ref().map(DeviceBuffer::as_raw));
        let mut args = addresses.each_mut().map(|address| ptr::from_mut(address).cast());
        self.stream.gpu().scope(|s| {
            let stream = s.queue(&self.stream).as_raw();
            burst(|| {
                // SAFETY: as above. The lab has made the context current, and the scope waits.
                Code::from_raw(unsafe {
                    launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, args.as_mut_ptr(), ptr::null_mut())
                })
                .check("cuLaunchKernel")
            })
        })
    }
}

fn submit(lab: &mut Lab<'_>) -> Outcome {
    let bench = ThreeBuffers::new(lab)?;
    let variants = [WRAPPER, RAW].map(|id| (id, Figure::count(id, 1, Unit::Us)));
    lab.compare(&variants, |id| Ok(if id == RAW { bench.raw() } else { bench.through_wrapper() }?))
}

fn arguments(lab: &mut Lab<'_>) -> Outcome {
    /// # Safety
    /// The kernel must take `size` bytes of arguments, and do nothing.
    unsafe fn launch<'q>(q: Queue<'q>, kernel: &'q Kernel, size: usize) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            match size {
                0 => q.launch(kernel, Grid::ONE, ()),
                64 => q.launch(kernel, Grid::ONE, (Value([0u64; 8]),)),
                512 => q.launch(kernel, Grid::ONE, (Value([0u64; 64]),)),
                _ => q.launch(kernel, Grid::ONE, (Value([0u64; 512]),)),
            }
        }
    }

    let stream = lab.gpu.stream()?;
    let kernels =
        [(0, "empty"), (64, "arguments_64"), (512, "arguments_512"), (4096, "arguments_4096")];
    let kernels = kernels
        .into_iter()
        .map(|(size, name)| Ok((size, lab.kernel(name)?)))
        .collect::<Outcome<Vec<_>>>()?;
    let variants: Vec<_> =
        kernels.iter().map(|entry| (entry, Figure::bytes(BY_SIZE, entry.0, Unit::Us))).collect();
    lab.compare(&variants, |(size, kernel)| {
        // SAFETY: each kernel is paired with its size.
        Ok(stream.gpu().scope(|s| burst(|| unsafe { launch(s.queue(&stream), kernel, *size) }))?)
    })
}

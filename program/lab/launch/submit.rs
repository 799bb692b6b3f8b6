//! How much CPU time does a launch take?
//!
//! The kernels are empty. Runs differ in who makes the call, or in the size of the arguments.

use std::ptr;

use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::Lab;
use doorbell::driver::{Code, DeviceBuffer, Error, Grid, Kernel, Queue, Result, Value};
use doorbell::measure::{Clock, TimeSample, Timer};
use doorbell_run::figures::launch;

pub const SUBMIT: Experiment = Experiment {
    figures: &[launch::SUBMIT_WRAPPER, launch::SUBMIT_RAW],
    also: &[],
    headline_sizes: &[1],
    brief: true,
    run: submit,
};
pub const ARGUMENTS: Experiment = Experiment {
    figures: &[launch::ARGUMENTS],
    also: &[],
    headline_sizes: &[0, 64, 512, 4096],
    brief: false,
    run: arguments,
};

/// Few enough that the channel's ring never fills.
pub const BURST: usize = 64;

/// The launch that the wrapper, a raw call and peers are all timed on.
pub struct ThreeBuffers {
    timer: Timer,
    kernel: Kernel,
    buffers: [DeviceBuffer<f32>; 3],
}

impl ThreeBuffers {
    pub fn new(lab: &mut Lab<'_>) -> Outcome<Self> {
        let gpu = lab.gpu;
        Ok(Self {
            timer: lab.timer()?,
            kernel: lab.kernel("three_buffers")?,
            buffers: [gpu.alloc(1)?, gpu.alloc(1)?, gpu.alloc(1)?],
        })
    }

    pub fn through_wrapper(&self) -> Result<TimeSample> {
        let [a, b, c] = &self.buffers;
        let burst = self.timer.time(Clock::Submit, |q| {
            // SAFETY: these are the kernel's parameters, and it does nothing.
            (0..BURST).try_for_each(|_| unsafe { q.launch(&self.kernel, Grid::ONE, (a, b, c)) })
        });
        Ok(burst?.per(BURST))
    }

    fn raw(&self) -> Result<TimeSample> {
        let launch = self.kernel.gpu().driver().api().cuLaunchKernel.get().map_err(Error::from)?;
        let (kernel, mut addresses) =
            (self.kernel.as_raw(), self.buffers.each_ref().map(DeviceBuffer::as_raw));
        let mut args = addresses.each_mut().map(|address| ptr::from_mut(address).cast());
        let burst = self.timer.time(Clock::Submit, |q| {
            let stream = q.as_raw();
            (0..BURST).try_for_each(|_| {
                // SAFETY: as above. The timer makes the context current, and waits.
                Code::from_raw(unsafe {
                    launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, args.as_mut_ptr(), ptr::null_mut())
                })
                .check("cuLaunchKernel")
            })
        });
        Ok(burst?.per(BURST))
    }
}

fn submit(lab: &mut Lab<'_>) -> Outcome {
    let bench = ThreeBuffers::new(lab)?;
    let variants =
        [launch::SUBMIT_WRAPPER, launch::SUBMIT_RAW].map(|figure| (figure, figure.at(1)));
    lab.compare_samples(&variants, |figure| {
        Ok(if figure == launch::SUBMIT_RAW { bench.raw() } else { bench.through_wrapper() }?)
    })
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

    let timer = lab.timer()?;
    let kernels =
        [(0, "empty"), (64, "arguments_64"), (512, "arguments_512"), (4096, "arguments_4096")];
    let kernels = kernels
        .into_iter()
        .map(|(size, name)| Ok((size, lab.kernel(name)?)))
        .collect::<Outcome<Vec<_>>>()?;
    let variants: Vec<_> =
        kernels.iter().map(|entry| (entry, launch::ARGUMENTS.at(entry.0))).collect();
    lab.compare_samples(&variants, |(size, kernel)| {
        let burst = timer.time(Clock::Submit, |q| {
            // SAFETY: each kernel is paired with its size.
            (0..BURST).try_for_each(|_| unsafe { launch(*q, kernel, *size) })
        });
        Ok(burst?.per(BURST))
    })
}

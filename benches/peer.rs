//! doorbell beside cudarc, under criterion. `cargo bench --bench peer -- --json` runs them in turns
//! instead, and writes a run file to standard output.

#[allow(dead_code, unused_imports, reason = "the program and its unit tests use the rest")]
#[path = "../program/lab/mod.rs"]
mod lab;
mod runner;

use std::collections::HashMap;
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, DriverError, LaunchConfig, PushKernelArg,
};
use doorbell::driver::{DeviceSlice, Stream};
use doorbell::measure::{Clock, TimeSample, Timer};
use doorbell::{Copier, Gpu};
use doorbell_run::figures::{launch, peer};
use lab::check::{random_bytes, same_bytes};
use lab::experiment::Experiment;
use lab::failure::{Failure, Outcome};
use lab::harness::{Lab, timed};
use lab::launch::submit::{BURST, ThreeBuffers};

const LAUNCHES: Experiment = Experiment {
    figures: &[launch::SUBMIT_WRAPPER, launch::SUBMIT_CUDARC, launch::SUBMIT_CUDARC_UNTRACKED],
    also: &[],
    headline_sizes: &[1],
    brief: true,
    run: launches,
};
const COPIES: Experiment = Experiment {
    figures: &[
        peer::UPLOAD_COPIER,
        peer::UPLOAD_CUDARC,
        peer::DOWNLOAD_COPIER,
        peer::DOWNLOAD_CUDARC,
    ],
    also: &[],
    headline_sizes: &[SIZE],
    brief: true,
    run: copies,
};
const SIZE: usize = 1 << 30;

fn peer<T>(result: Result<T, DriverError>) -> Outcome<T> {
    result.map_err(|error| Failure::Check(format!("cudarc: {error}")))
}

/// The same launch as [`ThreeBuffers`], on a stream of cudarc's own.
struct PeerLaunch {
    /// It borrows the stream, and so comes before it.
    timer: Timer,
    stream: Arc<CudaStream>,
    kernel: CudaFunction,
    buffers: [CudaSlice<f32>; 3],
}

impl PeerLaunch {
    fn new(gpu: &Gpu, track_events: bool) -> Result<Self, DriverError> {
        let context = CudaContext::new(0)?;
        if !track_events {
            // SAFETY: its buffers are used on one stream only.
            unsafe { context.disable_event_tracking() };
        }
        let stream = context.new_stream()?;
        let kernel =
            context.load_module(lab::kernels::BASIC.into())?.load_function("three_buffers")?;
        // SAFETY: both use the primary context, and the stream outlives the timer.
        let timer = Timer::new(&unsafe { Stream::borrow_raw(gpu, stream.cu_stream().cast()) });
        Ok(Self {
            timer,
            buffers: [stream.alloc_zeros(1)?, stream.alloc_zeros(1)?, stream.alloc_zeros(1)?],
            stream,
            kernel,
        })
    }

    fn time(&mut self) -> Outcome<TimeSample> {
        let [a, b, c] = &mut self.buffers;
        let config =
            LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        let mut launch = |_| {
            // SAFETY: these are the kernel's parameters, and it does nothing.
            unsafe {
                self.stream
                    .launch_builder(&self.kernel)
                    .arg(&*a)
                    .arg(&*b)
                    .arg(&mut *c)
                    .launch(config)
            }
            .map(drop)
        };
        let mut launched = Ok(());
        let burst = self.timer.time(Clock::Submit, |_| {
            launched = (0..BURST).try_for_each(&mut launch);
            Ok(())
        })?;
        peer(launched).map(|()| burst.per(BURST))
    }
}

fn launches(lab: &mut Lab<'_>) -> Outcome {
    let ours = ThreeBuffers::new(lab)?;
    let mut theirs = HashMap::new();
    for (figure, track_events) in
        [(launch::SUBMIT_CUDARC, true), (launch::SUBMIT_CUDARC_UNTRACKED, false)]
    {
        if lab.wants(figure) {
            theirs.insert(figure, peer(PeerLaunch::new(lab.gpu, track_events))?);
        }
    }
    let variants = Vec::from_iter(LAUNCHES.figures.iter().map(|&figure| (figure, figure.at(1))));
    lab.compare_samples(&variants, |figure| match theirs.get_mut(&figure) {
        Some(launch) => launch.time(),
        None => Ok(ours.through_wrapper()?),
    })
}

/// Ordinary memory to and from the same buffer of cudarc's, by cudarc and by Copier.
fn copies(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, theirs) =
        (lab.gpu, peer(CudaContext::new(0).and_then(|context| context.new_stream()))?);
    let (size, _) = lab.fit(peer::FAMILY, SIZE, (3, 1), |size| gpu.alloc::<u8>(size))?;
    let (copier, stream, mut buffer) =
        (Copier::new(gpu)?, gpu.stream()?, peer(theirs.alloc_zeros::<u8>(size))?);
    let address = cudarc::driver::DevicePtr::device_ptr(&buffer, &theirs).0;
    peer(theirs.synchronize())?;
    // SAFETY: the buffer outlives this, and every copy is waited for before the next.
    let on_gpu = unsafe { DeviceSlice::<u8>::borrow_raw(gpu, address, size) };
    let (data, mut back, mut turn) = (random_bytes(size + (1 << 20)), random_bytes(size), 0);
    let variants = [
        (true, true, peer::UPLOAD_COPIER),
        (true, false, peer::UPLOAD_CUDARC),
        (false, true, peer::DOWNLOAD_COPIER),
        (false, false, peer::DOWNLOAD_CUDARC),
    ];
    lab.compare(&variants.map(|(up, ours, figure)| ((up, ours), figure.at(size))), |(up, ours)| {
        turn = (turn + 1) % 256;
        let source = &data[turn * 4096..][..size];
        let upload = timed(|| match up && !ours {
            true => {
                peer(theirs.memcpy_htod(source, &mut buffer).and_then(|()| theirs.synchronize()))
            }
            false => Ok(copier.upload(&stream, source, on_gpu)?),
        })?;
        let download = timed(|| match !up && !ours {
            true => {
                peer(theirs.memcpy_dtoh(&buffer, &mut back).and_then(|()| theirs.synchronize()))
            }
            false => Ok(copier.download(&stream, on_gpu, &mut back)?),
        })?;
        same_bytes(&back, source).map(|()| if up { upload } else { download })
    })
}

fn main() -> std::process::ExitCode {
    runner::run(&[LAUNCHES, COPIES])
}

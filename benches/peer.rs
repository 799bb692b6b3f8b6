//! doorbell beside cudarc, in turns within one run. `cargo bench --bench peer -- --json` writes a
//! run file to standard output.

#[allow(unused)]
#[path = "../program/lab/mod.rs"]
mod lab;
#[allow(unused)]
#[path = "../program/report/mod.rs"]
mod report;
#[allow(unused)]
#[path = "../program/trace/mod.rs"]
mod trace;

use std::error::Error;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, DriverError, LaunchConfig, PushKernelArg,
};
use doorbell::driver::{DeviceSlice, Stream};
use doorbell::measure::{Clock, Sample, Timer, Turns};
use doorbell::{Copier, Gpu};
use lab::check::{random_bytes, same_bytes};
use lab::launch::submit::{BURST, ThreeBuffers, WRAPPER};
use lab::{Failure, Figure, Lab, Outcome, Settings, Unit, timed};
use report::{Run, text::run_text};
use std::sync::Arc;

const CUDARC: &str = "launch/submit/cudarc";
const UNTRACKED: &str = "launch/submit/cudarc-untracked";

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

    fn time(&mut self) -> Outcome<Sample> {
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
    let (ours, mut tracked, mut untracked) = (
        ThreeBuffers::new(lab)?,
        peer(PeerLaunch::new(lab.gpu, true))?,
        peer(PeerLaunch::new(lab.gpu, false))?,
    );
    lab.compare_samples(
        &[WRAPPER, CUDARC, UNTRACKED].map(|id| (id, Figure::count(id, 1, Unit::Us))),
        |id| match id {
            WRAPPER => Ok(ours.through_wrapper()?),
            CUDARC => tracked.time(),
            _ => untracked.time(),
        },
    )
}

/// Ordinary memory to and from the same buffer of cudarc's, by cudarc and by Copier.
fn copies(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, theirs) =
        (lab.gpu, peer(CudaContext::new(0).and_then(|context| context.new_stream()))?);
    let (size, _) = lab.fit("peer", 1 << 30, (3, 1), |size| gpu.alloc::<u8>(size))?;
    let (copier, stream, mut buffer) =
        (Copier::new(gpu)?, gpu.stream()?, peer(theirs.alloc_zeros::<u8>(size))?);
    let address = cudarc::driver::DevicePtr::device_ptr(&buffer, &theirs).0;
    peer(theirs.synchronize())?;
    // SAFETY: the buffer outlives this, and every copy is waited for before the next.
    let on_gpu = unsafe { DeviceSlice::<u8>::borrow_raw(gpu, address, size) };
    let (data, mut back, mut turn) = (random_bytes(size + (1 << 20)), random_bytes(size), 0);
    let variants = [
        (true, true, "peer/upload/copier"),
        (true, false, "peer/upload/cudarc"),
        (false, true, "peer/download/copier"),
        (false, false, "peer/download/cudarc"),
    ];
    lab.compare(
        &variants.map(|(up, ours, id)| ((up, ours), Figure::bytes(id, size, Unit::GBps))),
        |(up, ours)| {
            turn = (turn + 1) % 256;
            let source = &data[turn * 4096..][..size];
            let upload = timed(|| match up && !ours {
                true => peer(
                    theirs.memcpy_htod(source, &mut buffer).and_then(|()| theirs.synchronize()),
                ),
                false => Ok(copier.upload(&stream, source, on_gpu)?),
            })?;
            let download = timed(|| match !up && !ours {
                true => {
                    peer(theirs.memcpy_dtoh(&buffer, &mut back).and_then(|()| theirs.synchronize()))
                }
                false => Ok(copier.download(&stream, on_gpu, &mut back)?),
            })?;
            same_bytes(&back, source).map(|()| if up { upload } else { download })
        },
    )
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = match Gpu::open(0) {
        Ok(gpu) => gpu,
        Err(error) => {
            eprintln!("There is no usable GPU, so nothing was measured: {error}");
            return Ok(());
        }
    };
    let (mut run, mut sampler, _current) = (Run::on(&gpu)?, Turns::default(), gpu.make_current()?);
    let prefixes = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let mut lab = Lab::new(&gpu, Settings { prefixes, ..Settings::default() }, &mut sampler);
    launches(&mut lab)?;
    if lab.settings.prefixes.is_empty()
        || lab.settings.prefixes.iter().any(|prefix| prefix.starts_with("peer"))
    {
        copies(&mut lab)?;
    }
    run.results = lab.results;
    print!(
        "{}",
        if std::env::args().any(|arg| arg == "--json") { run.to_json()? } else { run_text(&run) }
    );
    Ok(())
}

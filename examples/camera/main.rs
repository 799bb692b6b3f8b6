//! Equalises a camera's frames where they arrive, and times that against copying them.
//!
//!     cargo run --release --example camera
//!     cargo run --release --example camera -- --device /dev/video0
//!     cargo run --release --example camera -- --file clip.grey --format grey --width 640 --height 480
//!
//! Read source.rs for the ring of registered buffers, equaliser.rs for the graph, and pipeline.rs
//! for the tickets and the task that awaits them.

mod camera;
mod equaliser;
mod image;
mod pipeline;
mod recording;
mod source;
mod videodev2;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use doorbell::Gpu;

use camera::Camera;
use equaliser::Mode;
use image::{Format, Layout};
use pipeline::{Pipeline, Reading};
use recording::Recording;
use source::Source;

type Error = Box<dyn std::error::Error + Send + Sync>;
type Result<T> = std::result::Result<T, Error>;

/// Equalises frames on the GPU, in place and with copies. With no source, it makes random ones.
#[derive(Parser)]
pub struct Options {
    /// A file of raw frames, which is only read
    #[arg(long, conflicts_with = "device")]
    file: Option<PathBuf>,
    /// A V4L2 camera, such as /dev/video0
    #[arg(long)]
    device: Option<PathBuf>,
    #[arg(long, default_value = "yuyv")]
    format: Format,
    #[arg(long, default_value_t = 1280)]
    width: u32,
    #[arg(long, default_value_t = 720)]
    height: u32,
    /// How many frames to time each way. A shorter file is repeated
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u32).range(2..))]
    frames: u32,
}

fn main() -> ExitCode {
    if let Err(error) = run(Options::parse()) {
        eprintln!("camera: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

pub fn run(Options { file, device, format, width, height, frames }: Options) -> Result<()> {
    let gpu = Gpu::open(0)?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build()?;
    let packed = || Layout::new(format, width, height, 0);
    let mut source: Box<dyn Source> = match (device, file) {
        (Some(path), _) => Box::new(Camera::open(&gpu, &path, format, width, height)?),
        (_, Some(path)) => Box::new(Recording::open(&gpu, &path, packed()?)?),
        _ => Box::new(Recording::random(&gpu, packed()?)?),
    };
    let (layout, buffers) = (source.layout(), source.ring().len());
    let (Layout { width, height, stride, .. }, in_flight) = (layout, buffers / 2);
    println!("{frames} frames of {width}x{height} in rows of {stride} bytes, each way.");
    println!("{in_flight} of the ring's {buffers} buffers are in flight at once.");
    println!("Latency runs from taking a filled buffer until the task has read its histogram.");

    for (mode, name) in [(Mode::InPlace, "in place"), (Mode::WithCopies, "with copies")] {
        let refusal = source.ring().iter().find_map(|buffer| buffer.memory.refusal());
        if let (Mode::InPlace, Some(refusal)) = (mode, refusal) {
            println!("{name:>11}: not run, as the ring cannot be registered: {refusal}");
            println!("So the CPU also copies each frame to pinned memory, which is timed too.");
            continue;
        }
        let mut pipeline = Pipeline::new(&gpu, &mut *source, mode)?;
        // Twice round the ring, which also warms up.
        pipeline.run(&runtime, 2 * buffers, true)?;
        let readings = pipeline.run(&runtime, frames as usize, false)?;
        let in_source = pipeline.in_source;
        check_histograms(&*source, &readings)?;
        println!("{name:>11}: {}", summary(&readings, in_source, layout));
    }
    println!("The results agree with the CPU's.");
    Ok(())
}

/// A camera's timed frames are gone by now, so only their number of pixels is known.
fn check_histograms(source: &dyn Source, readings: &[Reading]) -> Result<()> {
    let layout = source.layout();
    for (number, Reading { histogram, .. }) in readings.iter().enumerate() {
        let is_right = match source.reread(number)? {
            Some(frame) => *histogram == layout.histogram(&frame),
            None => histogram.iter().copied().map(u64::from).sum::<u64>() == layout.pixels(),
        };
        if !is_right {
            return Err(wrong_frame(number));
        }
    }
    Ok(())
}

fn wrong_frame(number: usize) -> Error {
    format!("the GPU and the CPU disagree on frame {number}. Compare kernels.cu with image.rs.")
        .into()
}

fn summary(readings: &[Reading], in_source: Duration, layout: Layout) -> String {
    let (count, first, last) = (readings.len(), &readings[0], &readings[readings.len() - 1]);
    // From the first frame on, since a camera takes a while to start.
    let seconds = (last.read - first.arrived).as_secs_f64();
    let rate = (count - 1) as f64 / seconds;
    let waiting = 100.0 * in_source.as_secs_f64() / seconds;

    let mut latencies = Vec::from_iter(readings.iter().map(|frame| frame.read - frame.arrived));
    latencies.sort();
    let [median, p99] = [50, 99].map(|percent| latencies[(count * percent).div_ceil(100) - 1]);

    let bins = readings.iter().flat_map(|frame| frame.histogram.into_iter().zip(0..));
    let luma: u64 = bins.map(|(pixels, level)| u64::from(pixels) * level).sum();
    let mean = luma as f64 / (layout.pixels() * count as u64) as f64;
    format!(
        "{rate:.0} frames/s, waiting for the source {waiting:.0}% of the time; \
         median latency {median:.2?}, 99th percentile {p99:.2?}; mean luma {mean:.2}"
    )
}

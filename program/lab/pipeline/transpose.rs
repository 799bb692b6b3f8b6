//! Does a frame rate hold? A square matrix of floats is transposed, with copies or in host memory.
//! Beside those stand the kernel alone, and a plain copy in device memory, which is its ceiling.

use super::job::{WORD, random_elements};
use super::nvtx;
use crate::lab::check::Checker;
use crate::lab::failure::{Failure, Outcome};
use crate::lab::harness::{Lab, timed};
use doorbell::driver::{Grid, Kernel, KernelArg, Queue, Result};
use doorbell_run::Figure;
use doorbell_run::figures::transpose;
use doorbell_run::pipeline::Frames;

/// How many frames are on the host and on the device, the checks' included.
pub const BUFFERS: (usize, usize) = (4, 4);

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Copies,
    Zerocopy,
    Kernel,
    DeviceCopy,
}

/// Each with its figure, and the frames that it needs on the host and on the device.
const WAYS: [(Way, Figure, u64, u64); 4] = [
    (Way::Copies, transpose::COPIES, 2, 2),
    (Way::Zerocopy, transpose::ZEROCOPY, 2, 0),
    (Way::Kernel, transpose::KERNEL, 0, 2),
    (Way::DeviceCopy, transpose::DEVICE_TO_DEVICE, 0, 2),
];

pub fn run(lab: &mut Lab<'_>, side: usize, frames: usize) -> Outcome {
    let (gpu, size) = (lab.gpu, side * side * WORD);
    let _current = gpu.make_current()?;
    lab.announce("transpose: making the input")?;
    let (checker, stream) = (Checker::new(lab)?, gpu.stream()?);
    let kernel = gpu.load_ptx(crate::lab::kernels::PIPELINE)?.kernel("transpose")?;
    let (input, mut output) = (gpu.pinned_from(&random_elements(size))?, gpu.pinned(size)?);
    let [original, expected, uploaded, result] =
        [gpu.alloc(size)?, gpu.alloc(size)?, gpu.alloc(size)?, gpu.alloc::<u8>(size)?];
    checker.reference(&input, &original)?;
    checker.reference(&on_cpu(&input, side), &expected)?;

    let mut frame = |way: Way| -> Outcome<f64> {
        gpu.scope(|s| {
            let queue = s.queue(&stream);
            [&uploaded, &result].into_iter().try_for_each(|buffer| queue.fill(buffer, 0))?;
            queue.download(&result, &mut output)
        })?;
        let seconds = timed(|| {
            gpu.scope(|s| {
                let queue = s.queue(&stream);
                match way {
                    Way::Copies => {
                        queue.upload(&input, &uploaded)?;
                        launch(queue, &kernel, &uploaded, &result, side)?;
                        queue.download(&result, &mut output)
                    }
                    Way::Zerocopy => {
                        launch(queue, &kernel, input.mapped(gpu)?, output.mapped_mut(gpu)?, side)
                    }
                    Way::Kernel => launch(queue, &kernel, &original, &result, side),
                    Way::DeviceCopy => queue.copy(&original, &result),
                }
            })
        })?;
        match way {
            Way::Copies | Way::Zerocopy => checker.pinned(&output, expected.as_slice()),
            Way::Kernel => checker.device(result.as_slice(), expected.as_slice()),
            Way::DeviceCopy => checker.device(result.as_slice(), original.as_slice()),
        }
        .map(|()| seconds)
    };

    // The first round is the warm-up.
    let mut seconds = WAYS.map(|_| Vec::new());
    let outcome = (0..=frames).try_for_each(|round| {
        for ((way, figure, ..), seconds) in WAYS.into_iter().zip(&mut seconds) {
            lab.announce(&format!("transpose: frame {round} of {frames}"))?;
            let _range = nvtx::range(figure.id);
            let time = frame(way).map_err(|failure| match failure {
                Failure::Check(_) => {
                    Failure::Check(format!("{figure}: the result is not the CPU's"))
                }
                other => other,
            })?;
            seconds.extend((round > 0).then_some(time));
        }
        Ok(())
    });
    for ((_, figure, on_host, on_device), seconds) in WAYS.into_iter().zip(seconds) {
        lab.record(figure.at(size), &seconds);
        lab.results.pipeline.frames.extend(frame_rate(seconds).map(|rate| Frames {
            id: figure.id.into(),
            side: side as u64,
            host_bytes: on_host * size as u64,
            device_bytes: on_device * size as u64,
            ..rate
        }));
    }
    outcome
}

fn launch<'q>(
    queue: Queue<'q>,
    kernel: &'q Kernel,
    from: impl KernelArg<'q>,
    to: impl KernelArg<'q>,
    side: usize,
) -> Result<()> {
    let tiles = side.div_ceil(32) as u32;
    let grid = Grid::new_3d([tiles, tiles, 1], [32, 8, 1]);
    // SAFETY: these are the kernel's parameters, and every buffer in this file holds one frame.
    unsafe { queue.launch(kernel, grid, (from, to, side as u32)) }
}

fn on_cpu(input: &[u8], side: usize) -> Vec<u8> {
    let items = input.as_chunks::<WORD>().0;
    let column = |x| (0..side).map(move |y| items[y * side + x]);
    (0..side).flat_map(column).collect::<Vec<_>>().into_flattened()
}

fn frame_rate(mut seconds: Vec<f64>) -> Option<Frames> {
    seconds.sort_by(f64::total_cmp);
    let p99 = seconds[(seconds.len() * 99).div_ceil(100).checked_sub(1)?];
    Some(Frames {
        frames: seconds.len() as u64,
        per_second: seconds.len() as f64 / seconds.iter().sum::<f64>(),
        p99_ms: p99 * 1e3,
        holds_30: p99 <= 1.0 / 30.0,
        holds_60: p99 <= 1.0 / 60.0,
        ..Frames::default()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_rate_holds_if_99_frames_in_100_are_in_time() {
        let with_slow = |slow| {
            let rate = super::frame_rate([vec![0.02; slow], vec![0.001; 200 - slow]].concat());
            rate.map(|rate| (rate.holds_30, rate.holds_60))
        };
        assert_eq!([with_slow(2), with_slow(3)], [Some((true, true)), Some((true, false))]);
        assert_eq!(super::frame_rate(Vec::new()), None);
    }
}

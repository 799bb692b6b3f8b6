//! A criterion bench of your own kernel, by all three clocks, on memory that is not in the L2.
//! It uses only the library and its `criterion` feature, so it is the one to copy.

use criterion::{Criterion, Throughput};
use doorbell::driver::Grid;
use doorbell::measure::{Clock, GpuBencher, Rotation, Timer};

/// From `nvcc -ptx`. `gpu.compile` takes CUDA C instead, where NVRTC is installed.
const PTX: &str = include_str!("../kernels/basic.ptx");
const LEN: usize = 1 << 20;

fn scale(criterion: &mut Criterion, gpu: &doorbell::Gpu) -> doorbell::Result<()> {
    let (kernel, timer) = (gpu.load_ptx(PTX)?.kernel("scale")?, Timer::new(&gpu.stream()?));
    let (grid, mut cold) =
        (Grid::new(1, 256).covering(LEN)?, Rotation::past_caches::<f32>(gpu, LEN)?);
    let buffer = gpu.alloc::<f32>(cold.buffer_len())?;
    let mut group = criterion.benchmark_group("scale");
    group.throughput(Throughput::Elements(LEN as u64));
    for clock in [Clock::Submit, Clock::Gpu, Clock::RoundTrip] {
        group.bench_function(format!("{clock:?}"), |b| {
            b.iter_gpu(&timer, clock, |q| {
                let items = buffer.slice(cold.next_piece(LEN))?;
                // SAFETY: these are the kernel's parameters, and it keeps to `LEN` items.
                unsafe { q.launch(&kernel, grid, (items, 1.5f32, LEN)) }
            });
        });
    }
    Ok(())
}

fn main() -> doorbell::Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    match doorbell::Gpu::open(0) {
        Ok(gpu) => scale(&mut criterion, &gpu)?,
        Err(error) => eprintln!("There is no usable GPU, so nothing was measured: {error}"),
    }
    criterion.final_summary();
    Ok(())
}

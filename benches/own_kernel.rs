//! A criterion bench of your own kernel, by all three clocks, on memory that is not in the L2.
//! It uses only the library and its `criterion` feature, so it is the one to copy.

use criterion::{Criterion, Throughput};
use doorbell::Gpu;
use doorbell::driver::Grid;
use doorbell::measure::{Clock, GpuBencher, Rotation, Timer};

/// From `nvcc -ptx`. `gpu.compile` takes CUDA C instead, where NVRTC is installed.
const PTX: &str = include_str!("../kernels/basic.ptx");
const LEN: usize = 1 << 20;

fn scale(criterion: &mut Criterion) {
    let set_up = || -> doorbell::Result<_> {
        let gpu = Gpu::open(0)?;
        let (kernel, timer) = (gpu.load_ptx(PTX)?.kernel("scale")?, Timer::new(&gpu.stream()?));
        let cold = Rotation::past_caches::<f32>(&gpu, LEN)?;
        Ok((kernel, timer, gpu.alloc::<f32>(cold.buffer_len())?, cold))
    };
    // Lazy, so that `--list` and a filter that leaves these out set nothing up.
    let mut made = None;
    let mut group = criterion.benchmark_group("scale");
    group.throughput(Throughput::Elements(LEN as u64));
    for clock in [Clock::Submit, Clock::Gpu, Clock::RoundTrip] {
        group.bench_function(format!("{clock:?}"), |b| {
            let (kernel, timer, buffer, cold) = made.get_or_insert_with(|| set_up().unwrap());
            let (kernel, buffer) = (&*kernel, &*buffer);
            b.iter_gpu(timer, clock, |q| {
                let args = (buffer.slice(cold.next_piece(LEN))?, 1.5f32, LEN);
                // SAFETY: these are the kernel's parameters, and it keeps to `LEN` items.
                unsafe { q.launch(kernel, Grid::new((LEN / 256) as u32, 256), args) }
            });
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    match doorbell::driver::Driver::load() {
        Err(error) if std::env::args().all(|argument| argument != "--list") => {
            eprintln!("There is no usable GPU, so nothing was measured: {error}");
        }
        _ => scale(&mut criterion),
    }
    criterion.final_summary();
}

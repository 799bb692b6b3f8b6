//! A loop that needs pinned memory in every turn, and pins it only in the first.

use std::time::Instant;

use doorbell::transfer::PinnedPool;

const BATCH: usize = 16 << 20;

fn main() -> doorbell::Result<()> {
    let gpu = doorbell::Gpu::open(0)?;
    let (stream, on_gpu) = (gpu.stream()?, gpu.alloc::<f32>(BATCH)?);
    let pool = PinnedPool::new(&gpu, 256 << 20);
    for turn in 0..4 {
        let start = Instant::now();
        let mut batch = pool.get::<f32>(BATCH)?;
        println!("turn {turn}: got 64 MiB in {:.2?}", start.elapsed());
        batch.fill(turn as f32);
        gpu.scope(|s| s.queue(&stream).upload(&batch, &on_gpu))?;
    }
    Ok(())
}

//! Sends batches of ordinary memory up, through a kernel and down, and makes the next one meanwhile.

use std::collections::VecDeque;

use doorbell::{Copier, Gpu};

const PTX: &str = include_str!("../kernels/basic.ptx");
const LEN: usize = 1 << 20;
const BATCHES: usize = 12;
const IN_FLIGHT: usize = 2;

fn main() -> doorbell::Result<()> {
    let gpu = Gpu::open(0)?;
    let (copier, scale) = (Copier::new(&gpu)?, gpu.load_ptx(PTX)?.kernel("scale")?);
    let grid = scale.occupancy(0)?.at_most(LEN);
    let lanes = (0..IN_FLIGHT).map(|_| Ok((gpu.stream()?, gpu.alloc::<f32>(LEN)?)));
    let lanes = lanes.collect::<doorbell::Result<Vec<_>>>()?;

    let (mut pending, mut results) = (VecDeque::new(), Vec::new());
    gpu.scope(|s| {
        for (number, (stream, on_gpu)) in (0..BATCHES).zip(lanes.iter().cycle()) {
            let up = copier.upload_owned(stream, vec![number as f32; LEN], on_gpu)?;
            // SAFETY: the kernel is `scale(float *data, float factor, u64 count)`.
            unsafe { s.queue(stream).launch(&scale, grid, (on_gpu, 2.0f32, LEN))? };
            // Dropping a ticket waits for it, so the upload's is kept too.
            pending.push_back((up, copier.download_owned(stream, on_gpu, vec![0.0; LEN])?));
            while pending.len() >= IN_FLIGHT || number + 1 == BATCHES {
                let Some((_up, down)) = pending.pop_front() else { break };
                results.push(down.wait()?);
            }
        }
        Ok(())
    })?;

    let is_doubled =
        |(number, batch): (usize, &Vec<f32>)| batch.iter().all(|&item| item == 2.0 * number as f32);
    assert!(results.len() == BATCHES && results.iter().enumerate().all(is_doubled));
    println!("{BATCHES} batches came back doubled, with {IN_FLIGHT} on their way at a time.");
    Ok(())
}

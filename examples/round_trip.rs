//! Up, a kernel, down: the wrapper in a page.

const PTX: &str = include_str!("../kernels/basic.ptx");

fn main() -> doorbell::Result<()> {
    let gpu = doorbell::Gpu::open(0)?;
    let (stream, scale) = (gpu.stream()?, gpu.load_ptx(PTX)?.kernel("scale")?);
    let input = gpu.pinned_from(&[1.0f32, 2.0, 3.0])?;
    let n = input.len();
    let (on_gpu, mut output) = (gpu.alloc(n)?, gpu.pinned(n)?);
    let grid = scale.occupancy(0)?.at_most(n);

    gpu.scope(|s| {
        let q = s.queue(&stream);
        q.upload(&input, &on_gpu)?;
        // SAFETY: the kernel is `scale(float *data, float factor, u64 count)`.
        unsafe { q.launch(&scale, grid, (&on_gpu, 2.0f32, n))? };
        q.download(&on_gpu, &mut output)
    })?;

    assert_eq!(output[..], [2.0, 4.0, 6.0]);
    println!("{} doubled {:?} to {:?}", gpu.device().name()?, &input[..], &output[..]);
    Ok(())
}

//! A block of your own: a kernel, a shape and a launch. The runtime does the copies and the waits.
//! Compiling the kernel needs NVRTC; `Gpu::load_ptx` takes one that is compiled already.

use doorbell::Gpu;
use doorbell::flow::{Block, Flow, GpuWork, Item, Shape, blocks};

const SOURCE: &str = r#"
extern "C" __global__ void difference(const float *from, float *to, size_t count) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        to[i] = from[i + 1] - from[i];
}"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let gpu = Gpu::open(0)?;
    let kernel = gpu.compile(SOURCE, &[])?.kernel("difference")?;
    // Each window starts with one item of history.
    let shape = Shape::new().input_with_history(Item::F32, 1, 1).output(Item::F32, 1);
    let difference = Block::gpu("difference", shape, move |work: &mut GpuWork| {
        let (from, to) = (work.input(0)?, work.output(0)?);
        // SAFETY: these are the kernel's parameters, and `from` has one item more than `to`.
        unsafe { work.launch(&kernel, to.len(), (from.address(), to.address(), to.len())) }
    });

    let (sink, collected) = blocks::memory_sink::<f32>();
    let mut flow = Flow::new();
    flow.chain([blocks::memory_source([1.0f32, 4.0, 9.0, 16.0]), difference, sink]);
    flow.run(&gpu)?;
    assert_eq!(collected.take(), [1.0, 3.0, 5.0, 7.0]);
    println!("The differences of the squares are the odd numbers.");
    Ok(())
}

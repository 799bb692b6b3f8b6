//! Copier on cudarc's buffer and stream. Both libraries use the device's primary context, so each
//! can use the other's handles.

use std::time::Instant;

use cudarc::driver::{CudaContext, DevicePtrMut};
use doorbell::driver::{DeviceSlice, Stream};
use doorbell::{Copier, Gpu};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // This comes first because it reports a missing driver, where cudarc would panic.
    let gpu = Gpu::open(0)?;
    let copier = Copier::new(&gpu)?;

    let data: Vec<f32> = (0..1 << 26).map(|i| i as f32).collect();
    let their_stream = CudaContext::new(0)?.new_stream()?;
    let mut buffer = their_stream.alloc_zeros::<f32>(data.len())?;

    let start = Instant::now();
    {
        // The guard tells cudarc's own tracking that the buffer has been written.
        let (address, _guard) = buffer.device_ptr_mut(&their_stream);
        // SAFETY: the stream and the buffer outlive this block, and the stream is not capturing.
        let (stream, on_gpu) = unsafe {
            (
                Stream::borrow_raw(&gpu, their_stream.cu_stream().cast()),
                DeviceSlice::borrow_raw(&gpu, address, data.len()),
            )
        };
        copier.upload(&stream, &data, on_gpu)?;
    }
    let seconds = start.elapsed().as_secs_f64();

    assert!(their_stream.clone_dtoh(&buffer)? == data);
    println!(
        "Copier filled cudarc's buffer at {:.1} GB/s",
        size_of_val(&data[..]) as f64 / seconds / 1e9
    );
    Ok(())
}

//! Loads a file straight into device memory, as a program does with a model's weights.
//!
//!     cargo run --release --example load_file -- weights.bin

use std::fs::File;
use std::time::Instant;

use doorbell::{Copier, Gpu};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path =
        std::env::args_os().nth(1).map_or_else(std::env::current_exe, |path| Ok(path.into()))?;
    let file =
        File::open(&path).map_err(|error| format!("cannot open {}: {error}", path.display()))?;
    let gpu = Gpu::open(0)?;
    let (copier, stream) = (Copier::new(&gpu)?, gpu.stream()?);
    let on_gpu = gpu.alloc::<u8>(file.metadata()?.len().try_into()?)?;

    let start = Instant::now();
    copier.load(&stream, &file, 0, &on_gpu)?;
    println!("{} bytes of {} in {:.2?}", on_gpu.len(), path.display(), start.elapsed());
    Ok(())
}

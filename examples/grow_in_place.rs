//! A device buffer that grows without moving: reserve the addresses once, and map memory behind
//! them as it is needed.

use doorbell::driver::{Access, Gpu, Location};

fn main() -> doorbell::Result<()> {
    let gpu = Gpu::open(0)?;
    let (stream, step) = (gpu.stream()?, gpu.granularity(Location::Device)?);
    let mut range = gpu.reserve(512 * step)?;
    let mut expected = Vec::new();

    for round in 1..=4u8 {
        let added = expected.len()..expected.len() + step;
        range.map(added.start, &gpu.create_physical(step, Location::Device)?)?;
        range.set_access(added.clone(), Access::ReadWrite)?;
        gpu.scope(|s| s.queue(&stream).fill(range.slice(added.clone())?, round))?;
        expected.resize(added.end, round);

        let mut found = vec![0; added.end];
        stream.download_sync(range.slice(..added.end)?, &mut found)?;
        assert!(found == expected);
        println!("{} MiB at {:#x}, with nothing copied", added.end >> 20, range.as_raw());
    }
    Ok(())
}

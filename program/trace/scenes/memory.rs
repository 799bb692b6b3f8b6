//! Scenes about memory: what must the kernel do before the GPU can reach it?

use std::hint::black_box;
use std::mem;

use super::{SIZE, YOUR_BUFFER, YOUR_DEVICE_BUFFER, kernel, sized};
use crate::trace::watch::Watcher;
use doorbell::driver::{Access, Gpu, Grid, Location, Result};
use doorbell_host::units::MIB;

pub fn alloc(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    w.repeat(|w| {
        let buffer = w.call(&sized("cuMemAlloc", SIZE), || gpu.alloc::<u8>(SIZE))?;
        w.name(YOUR_DEVICE_BUFFER, buffer.as_raw(), SIZE);
        Ok(())
    })
}

pub fn host_alloc(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    w.repeat(|w| {
        let buffer = w.call(&sized("cuMemHostAlloc", SIZE), || gpu.pinned::<u8>(SIZE))?;
        w.name(YOUR_BUFFER, buffer.as_raw() as u64, SIZE);
        Ok(())
    })
}

pub fn register(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    let mut memory = vec![1u8; SIZE];
    w.name(YOUR_BUFFER, memory.as_ptr() as u64, SIZE);
    w.repeat(|w| {
        let call = sized("cuMemHostRegister", SIZE);
        memory = w.call(&call, || gpu.register(mem::take(&mut memory)))?.unregister()?;
        Ok(())
    })
}

pub fn vmm(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    let size = SIZE.next_multiple_of(gpu.granularity(Location::Device)?.max(1));
    w.repeat(|w| {
        let mut range = w.call(&sized("cuMemAddressReserve", size), || gpu.reserve(size))?;
        w.name(YOUR_DEVICE_BUFFER, range.as_raw(), size);
        let memory = w.call("cuMemCreate", || gpu.create_physical(size, Location::Device))?;
        w.call("cuMemMap", || range.map(0, &memory))?;
        w.call("cuMemSetAccess", || range.set_access(.., Access::ReadWrite))
    })
}

pub fn managed_fault(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    let (stream, store) = (gpu.stream()?, kernel(gpu, "store_word")?);
    w.repeat(|w| {
        // Fresh pages each time: the driver stops moving those that go back and forth.
        let mut memory = gpu.managed::<u32>(2 * MIB / 4)?;
        memory.fill(0);
        w.name(YOUR_BUFFER, memory.as_raw(), 2 * MIB);
        w.call("a kernel writes one word that the CPU holds", || {
            gpu.scope(|s| {
                let words = s.managed(&mut memory)?;
                // SAFETY: the kernel takes a pointer and a value, and writes that one word.
                unsafe { s.queue(&stream).launch(&store, Grid::ONE, (words, 1u32)) }
            })
        })?;
        w.call("the CPU reads that word", || black_box(black_box(&memory)[0]));
        Ok(())
    })
}

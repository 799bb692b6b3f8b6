//! Scenes that run kernels: how is the compute engine told what to run?

use super::{GRAPH_KERNELS, SIZE, YOUR_DEVICE_BUFFER, kernel, sized};
use crate::trace::scene_log::Kernel;
use crate::trace::watch::Watcher;
use doorbell::driver::{self, DeviceBuffer, Gpu, Graph, Grid, Result};
use doorbell_decode::arguments::Parameter;

/// Numbers that a reader can spot in the descriptor, and among the arguments.
const GRID: Grid = Grid::new_3d([7, 5, 3], [11, 3, 2]).shared(4096);
const VALUE: u32 = 0xc0ffee;

const STORE_WORD: &str = "store_word";

/// It takes a pointer and a value, and every thread writes that one word.
fn store_word() -> Kernel {
    let parameters = vec![Parameter { offset: 0, size: 8 }, Parameter { offset: 8, size: 4 }];
    Kernel { name: Some(STORE_WORD.to_owned()), parameters }
}

fn device_buffer<T: bytemuck::Pod>(
    w: &mut Watcher,
    gpu: &Gpu,
    len: usize,
) -> Result<DeviceBuffer<T>> {
    let buffer = gpu.alloc(len)?;
    gpu.wait()?;
    w.name(YOUR_DEVICE_BUFFER, buffer.as_raw(), len * size_of::<T>());
    Ok(buffer)
}

pub fn launch(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    let (stream, store) = (gpu.stream()?, kernel(gpu, STORE_WORD)?);
    let word = device_buffer(w, gpu, 1)?;
    w.repeat(|w| launch_once(w, &stream, &store, &word))
}

/// Nothing here can be repeated, so its costs are those of the watched run.
pub fn first_launch(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    let (stream, word) = (gpu.stream()?, device_buffer(w, gpu, 1)?);
    let module =
        w.call("cuModuleLoadDataEx of PTX", || gpu.load_ptx(crate::lab::kernels::BASIC))?;
    let store = w.call("cuModuleGetFunction", || module.kernel(STORE_WORD))?;
    launch_once(w, &stream, &store, &word)
}

fn launch_once(
    w: &mut Watcher,
    stream: &driver::Stream,
    store: &driver::Kernel,
    word: &DeviceBuffer<u32>,
) -> Result<()> {
    store.gpu().scope(|s| {
        let queue = s.queue(stream);
        // SAFETY: these are the kernel's parameters, and it writes only that word.
        w.launch("cuLaunchKernel", &store_word(), || unsafe {
            queue.launch(store, GRID, (word, VALUE))
        })
    })
}

pub fn memset(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    let (stream, buffer) = (gpu.stream()?, device_buffer(w, gpu, SIZE)?);
    w.repeat(|w| {
        gpu.scope(|s| {
            let queue = s.queue(&stream);
            w.call(&sized("cuMemsetD8Async", SIZE), || queue.fill(&buffer, 0xab_u8))
        })
    })
}

pub fn graph(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    let (stream, empty) = (gpu.stream()?, kernel(gpu, "empty")?);
    let graph = gpu.capture(|capture| {
        let queue = capture.queue()?;
        // SAFETY: the kernel takes no argument, and touches no memory.
        (0..GRAPH_KERNELS).try_for_each(|_| unsafe { queue.launch(&empty, Grid::ONE, ()) })
    })?;
    w.upload_graph(|| gpu.scope(|s| s.queue(&stream).replay(&graph)))?;
    w.repeat(|w| {
        gpu.scope(|s| {
            let queue = s.queue(&stream);
            w.call(&format!("cuGraphLaunch of {GRAPH_KERNELS} kernels"), || queue.replay(&graph))
        })
    })
}

pub fn graph_update(w: &mut Watcher, gpu: &Gpu) -> Result<()> {
    const NEW_VALUE: u32 = 0xdecaf;
    let (stream, store) = (gpu.stream()?, kernel(gpu, STORE_WORD)?);
    let word = device_buffer::<u32>(w, gpu, 1)?;
    // SAFETY: these are the kernel's parameters, and it writes only that word.
    let mut graph =
        gpu.capture(|capture| unsafe { capture.queue()?.launch(&store, GRID, (&word, VALUE)) })?;
    let replay = |graph: &Graph<'_>| gpu.scope(|s| s.queue(&stream).replay(graph));
    w.upload_graph(|| replay(&graph))?;
    w.repeat(|w| {
        // Each pass starts from what was uploaded.
        set_value(&mut graph, &store, &word, VALUE).and_then(|()| replay(&graph))?;
        w.call("cuGraphExecKernelNodeSetParams", || {
            set_value(&mut graph, &store, &word, NEW_VALUE)
        })?;
        gpu.scope(|s| {
            let queue = s.queue(&stream);
            w.launch("cuGraphLaunch", &store_word(), || queue.replay(&graph))
        })
    })
}

/// Gives the graph's one launch of `store` another value to write to `word`.
fn set_value<'env>(
    graph: &mut Graph<'env>,
    store: &'env driver::Kernel,
    word: &'env DeviceBuffer<u32>,
    value: u32,
) -> Result<()> {
    // SAFETY: these are the kernel's parameters, and it writes only that word.
    graph.update(|update, ()| unsafe { update.launch(0, store, GRID, (word, value)) })
}

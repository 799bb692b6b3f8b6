//! A block's launches on one stream: the kernels that it has used, and the launches that are held
//! back to go as one graph.
//!
//! Setting a node's arguments only writes to the driver's memory, so it costs the CPU a small part
//! of what a launch does, and the whole graph rings one doorbell.

use std::sync::{Mutex, PoisonError};

use crate::driver::{Code, Graph, Grid, Kernel, Queue, Result, SavedLaunch, Stream};

/// The launches in a graph. More would save little, and leave more to go one by one when a turn
/// ends.
const BATCH: usize = 32;

/// It must outlive the stream's work.
#[derive(Debug, Default)]
pub(super) struct Launcher {
    kernels: Vec<Known>,
    /// Fewer than a batch, all of the kernel at `held_kernel`.
    held: Vec<SavedLaunch>,
    held_kernel: usize,
}

#[derive(Debug)]
struct Known {
    /// Made for its first batch. The mutex is never locked: it keeps `GpuWork` `Sync`.
    graph: Option<Mutex<Graph<'static>>>,
    kernel: Kernel,
    /// The grid that fills the GPU.
    full: Grid,
}

impl Launcher {
    /// Keeps a kernel loaded, and gives its place here.
    pub fn keep(&mut self, kernel: &Kernel, stream: &Stream) -> Result<usize> {
        stream.gpu().check_owns(kernel.gpu(), "kernel")?;
        let known = self.kernels.iter().position(|known| known.kernel.as_raw() == kernel.as_raw());
        if let Some(place) = known {
            return Ok(place);
        }
        let full = kernel.occupancy(0)?;
        self.kernels.push(Known { graph: None, kernel: kernel.clone(), full });
        Ok(self.kernels.len() - 1)
    }

    /// Fits the kernel's full grid to `items`. Work that cannot fill it gets small blocks, which
    /// spread over more multiprocessors.
    pub fn grid(&self, place: usize, items: usize) -> Grid {
        const SMALL_BLOCK: u32 = 256;
        let full = self.kernels[place].full;
        let (blocks, threads) = (full.blocks[0], full.threads[0]);
        if items >= blocks as usize * threads as usize {
            return full;
        }
        let threads = threads.min(SMALL_BLOCK);
        Grid::new(items.div_ceil(threads as usize).max(1) as u32, threads)
    }

    /// Holds a launch until there is a batch, or until [`Launcher::flush`]. After an error this
    /// launch is dropped, and no earlier one is.
    ///
    /// # Safety
    /// As for [`GpuWork::launch_on`](super::GpuWork::launch_on). Every call on this launcher must
    /// name the same stream.
    pub unsafe fn hold(
        &mut self,
        place: usize,
        launch: SavedLaunch,
        stream: &Stream,
    ) -> Result<()> {
        if place != self.held_kernel {
            self.flush(stream)?;
            self.held_kernel = place;
        }
        self.held.push(launch);
        if self.held.len() < BATCH {
            return Ok(());
        }
        self.submit_batch(stream).inspect_err(|_| drop(self.held.pop()))
    }

    fn submit_batch(&mut self, stream: &Stream) -> Result<()> {
        let Known { graph, kernel, .. } = &mut self.kernels[self.held_kernel];
        let can_update = stream.gpu().driver().api().cuGraphExecKernelNodeSetParams.get().is_ok();
        if graph.is_none() && can_update {
            // SAFETY: the caller of `hold` vouched for the arguments, the kernel is dropped after
            // the graph, and every batch is as long as this one.
            match unsafe { Graph::chain(kernel, &self.held) } {
                Err(error) if error.code() == Some(Code::OUT_OF_MEMORY) => {}
                made => *graph = Some(Mutex::new(made?)),
            }
        }
        let Some(graph) = graph else { return self.flush(stream) };
        let graph = graph.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the caller of `hold` vouched for them, and this outlives the stream's work.
        unsafe {
            Queue::new(stream).replay_with(graph, |update| {
                let mut launches = self.held.iter().enumerate();
                launches.try_for_each(|(node, launch)| launch.set(kernel, update, node))
            })
        }?;
        self.held.clear();
        Ok(())
    }

    /// Launches what is held, one by one. A launch that fails stays held, with those after it.
    pub fn flush(&mut self, stream: &Stream) -> Result<()> {
        let mut launched = 0;
        let result = self.held.iter().try_for_each(|launch| {
            // SAFETY: the caller of `hold` vouched for it.
            unsafe { launch.launch(&self.kernels[self.held_kernel].kernel, Queue::new(stream)) }
                .map(|()| launched += 1)
        });
        self.held.drain(..launched);
        result
    }
}

//! What does a graph still save when its arguments change?
//!
//! The same chain of kernels gets new pointers for every run: by setting each node of a graph, and by
//! recording the graph again.

use doorbell::driver::{DeviceBuffer, DeviceSlice, Gpu, Graph, Grid, Kernel, Queue, Result};
use doorbell::measure::{Clock, TimeSample, Timer};

/// A kernel that takes three buffers and does nothing, and the memory that they are cut from.
pub struct Launches {
    kernel: Kernel,
    memory: DeviceBuffer<f32>,
    count: usize,
}

/// The two graphs of a chain, each changed in its own way.
pub struct Changing<'a> {
    launches: &'a Launches,
    set: Graph<'a>,
    recaptured: Graph<'a>,
    runs: usize,
}

/// Each run's pointers start this many items further on than the last's, round and round.
const SHIFTS: usize = 1021;

impl Launches {
    pub fn new(gpu: &Gpu, kernel: Kernel, count: usize) -> Result<Self> {
        gpu.driver().api().cuGraphExecKernelNodeSetParams.get()?;
        Ok(Self { kernel, memory: gpu.alloc(count + SHIFTS + 2)?, count })
    }

    fn arguments(&self, run: usize, node: usize) -> Result<[DeviceSlice<'_, f32>; 3]> {
        let from = |offset| self.memory.slice(run % SHIFTS + node + offset..);
        Ok([from(0)?, from(1)?, from(2)?])
    }

    fn queue<'q>(&'q self, q: Queue<'q>, run: usize) -> Result<()> {
        (0..self.count).try_for_each(|node| {
            let [a, b, c] = self.arguments(run, node)?;
            // SAFETY: these are the kernel's parameters, and it does nothing.
            unsafe { q.launch(&self.kernel, Grid::ONE, (a, b, c)) }
        })
    }

    pub fn graphs(&self) -> Result<Changing<'_>> {
        let record = || self.kernel.gpu().capture(|c| self.queue(c.queue()?, 0));
        Ok(Changing { launches: self, set: record()?, recaptured: record()?, runs: 0 })
    }
}

impl Changing<'_> {
    /// From the first node that is set until the replay has ended.
    pub fn set_and_replay(&mut self, timer: &Timer) -> Result<TimeSample> {
        self.runs += 1;
        let (launches, run) = (self.launches, self.runs);
        timer.time(Clock::RoundTrip, |q| {
            q.replay_with(&self.set, |update| {
                (0..launches.count).try_for_each(|node| {
                    let [a, b, c] = launches.arguments(run, node)?;
                    // SAFETY: these are the kernel's parameters, and it does nothing.
                    unsafe { update.launch(node, &launches.kernel, Grid::ONE, (a, b, c)) }
                })
            })
        })
    }

    /// From the start of the recording until the replay has ended.
    pub fn recapture_and_replay(&mut self, timer: &Timer) -> Result<TimeSample> {
        self.runs += 1;
        let (launches, run, graph) = (self.launches, self.runs, &mut self.recaptured);
        timer.time(Clock::RoundTrip, move |q| {
            let graph = graph;
            graph.recapture(|c, ()| launches.queue(c.queue()?, run))?;
            q.replay(graph)
        })
    }
}

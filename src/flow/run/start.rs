//! Starting a flow's blocks and threads, and gathering them at the end.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::control::{Control, Threads};
use super::gpu::GpuRunner;
use super::scheduler::Scheduler;
use super::state::FlowState;
use super::{Latch, Running, cpu};
use crate::driver::{self, Gpu};
use crate::flow::block::Code;
use crate::flow::error::guard;
use crate::flow::files::Drafts;
use crate::flow::layout::Layout;
use crate::flow::{CpuBlock, Error, Setup};
use crate::mutex::lock;

/// How long an ended flow waits for CPU blocks that are still inside a call.
const GRACE: Duration = Duration::from_secs(1);

/// The CPU blocks' threads, by node. Each sends its node's number as it ends.
struct CpuThreads {
    threads: HashMap<usize, JoinHandle<()>>,
    ended: Receiver<usize>,
}

impl Running {
    pub(in crate::flow) fn start(gpu: &Gpu, layout: Layout, drafts: Drafts) -> Result<Self, Error> {
        let _current = gpu.make_current()?;
        let Layout { nodes, code, links } = layout;
        let control = Arc::new(Control::new(FlowState::new(nodes, links, &gpu.stream()?)?)?);
        let nodes = &control.state.nodes;
        let mut scheduler = Scheduler { control: control.clone(), runners: Vec::new() };
        let (mut setup, mut cpu_blocks) = (Setup { gpu, modules: HashMap::new() }, Vec::new());
        for (index, (node, code)) in nodes.iter().zip(code).enumerate() {
            scheduler.runners.push(match code {
                Code::Gpu(mut block) => {
                    guard(&node.name, || block.start(&mut setup))?;
                    Some(GpuRunner::new(gpu, index, node.streams, block)?)
                }
                Code::Cpu(block) => {
                    cpu_blocks.push((index, block));
                    None
                }
            });
        }
        // Sinks come last, so that a source that cannot open makes nobody's file.
        cpu_blocks.sort_by_key(|(index, _)| nodes[*index].outputs.is_empty());
        for (index, block) in &mut cpu_blocks {
            guard(&nodes[*index].name, || block.start())?;
        }

        let cpu_threads = CpuThreads::spawn(&control, cpu_blocks);
        let by_node: HashMap<_, _> = cpu_threads
            .threads
            .iter()
            .map(|(&index, handle)| (index, handle.thread().clone()))
            .collect();
        let ended = Arc::new(Latch::default());
        let (its_gpu, latch) = (gpu.clone(), ended.clone());
        let thread = spawn("doorbell-flow", move || {
            supervise(&its_gpu, scheduler, cpu_threads, drafts, &latch)
        })
        .map_err(|error| control.abort(error.into()))
        .ok();
        let scheduler =
            thread.as_ref().map_or_else(thread::current, |handle| handle.thread().clone());
        let nodes = (0..nodes.len()).map(|index| by_node.get(&index).unwrap_or(&scheduler).clone());
        control.release(Threads { nodes: nodes.collect(), scheduler });
        match thread {
            Some(_) => Ok(Self { control, ended, thread }),
            None => Err(control.take_error().unwrap_or(Error::Cancelled)),
        }
    }
}

/// The scheduler's thread, from the release of the others until they have ended.
fn supervise(
    gpu: &Gpu,
    mut scheduler: Scheduler,
    cpu_threads: CpuThreads,
    drafts: Drafts,
    ended: &Latch,
) -> Duration {
    let control = scheduler.control.clone();
    control.wait_for_release();
    let start = Instant::now();
    let outcome = guard("the scheduler", || Ok(scheduler.run(gpu))).and_then(|outcome| outcome);
    let elapsed = start.elapsed();
    if control.process.check().is_err() {
        // A block forked, and this is the child, in which no other thread exists.
        std::mem::forget((cpu_threads, drafts));
        return elapsed;
    }
    let was_stopped = control.state.stopping.load(SeqCst);
    outcome.map_or_else(|error| control.abort(error), |()| control.stop());
    drop(scheduler);
    cpu_threads.join();
    if !control.is_aborted() {
        drafts
            .finish(was_stopped || control.has_error())
            .unwrap_or_else(|error| control.abort(error));
    }
    drop(drafts);
    *lock(&ended.0) = true;
    ended.1.notify_all();
    elapsed
}

impl CpuThreads {
    /// A thread that cannot be started aborts the flow.
    fn spawn(control: &Arc<Control>, blocks: Vec<(usize, Box<dyn CpuBlock>)>) -> Self {
        let ((sender, ended), mut threads) = (mpsc::channel(), HashMap::new());
        for (index, block) in blocks {
            let (its_control, sender) = (control.clone(), sender.clone());
            let body = move || {
                cpu::run(&its_control, index, block);
                let _ = sender.send(index);
            };
            match spawn("doorbell-block", body) {
                Ok(thread) => drop(threads.insert(index, thread)),
                Err(error) => control.abort(error.into()),
            }
        }
        Self { threads, ended }
    }

    fn join(mut self) {
        let deadline = Instant::now() + GRACE;
        while let Ok(index) =
            self.ended.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            self.threads.remove(&index).map(JoinHandle::join);
        }
    }
}

fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> driver::Result<JoinHandle<T>> {
    thread::Builder::new()
        .name(name.into())
        .spawn(body)
        .map_err(driver::Error::io("start a thread"))
}

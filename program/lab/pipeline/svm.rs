//! Shared virtual memory: can the GPU follow the CPU's pointers, and can both update one word? Only
//! the kind of memory differs between the runs.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use super::room::check_memory;
use crate::lab::experiment::Experiment;
use crate::lab::failure::{Failure, Outcome};
use crate::lab::harness::Lab;
use doorbell::driver::{
    Attribute, DeviceBuffer, Gpu, Grid, Kernel, KernelArg, Managed, Queue, Result, Signal, Stream,
};
use doorbell::measure::TimeSample;
use doorbell_run::Reason;
use doorbell_run::figures::svm;

pub const LIST: Experiment = Experiment {
    figures: &[svm::LIST_MAPPED, svm::LIST_MANAGED, svm::LIST_MANAGED_AGAIN, svm::LIST_DEVICE],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run: walk_lists,
};

pub const COUNTER: Experiment = Experiment {
    figures: &[svm::COUNTER_MAPPED, svm::COUNTER_MANAGED],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run: share_counters,
};

const NODES: usize = 4096;
/// A node is a pointer and a value, alone in 1 KiB, so that no load brings the next one with it.
const NODE_WORDS: usize = 128;
const WORDS: usize = NODES * NODE_WORDS;

/// Links the nodes in `order`, for a GPU that sees `memory` at `base`. Gives the first one's
/// address, and the hash that a walk must find.
fn build_list(memory: &mut [u64], base: u64, order: &[usize]) -> (u64, u64) {
    let address = |node: &usize| base + (node * NODE_WORDS * size_of::<u64>()) as u64;
    let mut hash = 0u64;
    for (place, node) in order.iter().enumerate() {
        let value = fastrand::u64(..);
        memory[node * NODE_WORDS] = order.get(place + 1).map_or(0, address);
        memory[node * NODE_WORDS + 1] = value;
        hash = hash.wrapping_mul(31).wrapping_add(value);
    }
    (address(&order[0]), hash)
}

fn managed<T: bytemuck::Pod>(gpu: &Gpu, len: usize) -> Outcome<Managed<T>> {
    check_memory(gpu, len * size_of::<T>(), (1, 1))?;
    Ok(gpu.managed(len)?)
}

fn walk_lists(lab: &mut Lab<'_>) -> Outcome {
    let gpu = lab.gpu;
    let kernel = gpu.load_ptx(crate::lab::kernels::PIPELINE)?.kernel("walk_list")?;
    let (stream, result) = (gpu.stream()?, gpu.alloc::<u64>(2)?);
    let (mut pinned, on_device) = (gpu.pinned::<u64>(WORDS)?, gpu.alloc::<u64>(WORDS)?);
    let mut managed =
        lab.or_skip(&[svm::LIST_MANAGED, svm::LIST_MANAGED_AGAIN], managed::<u64>(gpu, WORDS))?;
    let mut order = Vec::from_iter(0..NODES);
    fastrand::shuffle(&mut order);

    let is_managed = |figure| matches!(figure, svm::LIST_MANAGED | svm::LIST_MANAGED_AGAIN);
    let figures = [svm::LIST_MAPPED, svm::LIST_MANAGED, svm::LIST_MANAGED_AGAIN, svm::LIST_DEVICE]
        .into_iter();
    let figures = figures.filter(|&figure| managed.is_some() || !is_managed(figure));
    let variants: Vec<_> = figures.map(|figure| (figure, figure.at(NODES))).collect();
    lab.compare(&variants, |figure| {
        let mut managed = managed.as_mut().filter(|_| is_managed(figure));
        let (head, hash) = match &mut managed {
            Some(managed) => {
                let base = managed.as_raw();
                build_list(managed, base, &order)
            }
            None if figure == svm::LIST_MAPPED => {
                let base = pinned.mapped(gpu)?.as_raw();
                build_list(&mut pinned, base, &order)
            }
            None => {
                let list = build_list(&mut pinned, on_device.as_raw(), &order);
                stream.upload_sync(&pinned, &on_device).map(|()| list)?
            }
        };
        gpu.scope(|s| {
            managed.map(|managed| s.managed(managed)).transpose()?;
            // SAFETY: these are the kernel's parameters. It only reads the list, whose memory
            // outlives this scope and is not written during it.
            (0..if figure == svm::LIST_MANAGED_AGAIN { 2 } else { 1 }).try_for_each(|_| unsafe {
                s.queue(&stream).launch(&kernel, Grid::ONE, (head, NODES, &result))
            })
        })?;
        let mut found = [0; 2];
        stream.download_sync(&result, &mut found)?;
        if found[1] != hash {
            return Err(Failure::Check("the GPU did not find the list that the CPU built".into()));
        }
        Ok(found[0] as f64 / 1e9 / NODES as f64)
    })
}

/// The kernels' PTX with its atomic widened to the whole system, which needs sm_60.
fn with_system_atomics() -> String {
    crate::lab::kernels::PIPELINE
        .replace(".target sm_50", ".target sm_60")
        .replace("atom.add.u32", "atom.sys.add.u32")
}

fn share_counters(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, device) = (lab.gpu, lab.gpu.device());
    if device.compute_capability()? < (6, 0) {
        return Err(Failure::Skipped(Reason::NoSystemAtomics));
    }
    let mut variants = Vec::new();
    for (figure, needs, lack) in [
        (svm::COUNTER_MAPPED, Attribute::HOST_NATIVE_ATOMIC_SUPPORTED, Reason::NoHostAtomics),
        (
            svm::COUNTER_MANAGED,
            Attribute::CONCURRENT_MANAGED_ACCESS,
            Reason::NoConcurrentManagedAccess,
        ),
    ] {
        if device.has(needs)? {
            variants.push((figure, figure.at(1)));
        } else if lab.wants(figure) {
            lab.skip(figure, &lack);
        }
    }
    let contest = Contest::new(gpu)?;
    let mut pinned = gpu.pinned::<u32>(1)?;
    lab.compare_samples(&variants, |figure| {
        if figure == svm::COUNTER_MAPPED {
            let word = pinned.as_raw();
            let counter = pinned.mapped_mut(gpu)?;
            // SAFETY: both name the one word, which is borrowed until the scope ends.
            let added =
                gpu.scope(|s| unsafe { contest.run(s.queue(&contest.stream), counter, word) });
            contest.judge(added?, pinned[0])
        } else {
            let mut memory = managed::<u32>(gpu, 1)?;
            let word = memory.as_raw() as *mut u32;
            // SAFETY: as above, and this device lets the CPU at managed memory meanwhile.
            let added = gpu.scope(|s| unsafe {
                contest.run(s.queue(&contest.stream), s.managed(&mut memory)?, word)
            });
            contest.judge(added?, memory[0])
        }
    })
}

/// The CPU and one GPU thread add to one word for a while.
struct Contest {
    kernel: Kernel,
    stream: Stream,
    phase: Signal,
    result: DeviceBuffer<u64>,
}

impl Contest {
    const LENGTH: Duration = Duration::from_millis(10);

    fn new(gpu: &Gpu) -> Result<Self> {
        let kernel = gpu.load_ptx(&with_system_atomics())?.kernel("count_together")?;
        Ok(Self { kernel, stream: gpu.stream()?, phase: gpu.signal()?, result: gpu.alloc(2)? })
    }

    /// Gives the number of the CPU's additions, all made while the kernel ran.
    ///
    /// # Safety
    /// `counter` and `word` must be one word, which both sides may update at once, and which nothing
    /// else uses for `'q`.
    unsafe fn run<'q>(
        &'q self,
        queue: Queue<'q>,
        counter: impl KernelArg<'q>,
        word: *mut u32,
    ) -> Result<u32> {
        // SAFETY: passed on to the caller.
        let word = unsafe { AtomicU32::from_ptr(word) };
        word.store(0, Ordering::SeqCst);
        self.phase.store(0);
        let args = (counter, &self.phase, Self::LENGTH.as_nanos() as u64, &self.result);
        // SAFETY: these are the kernel's parameters, and it ends at its deadline.
        unsafe { queue.launch(&self.kernel, Grid::ONE, args) }?;
        // WSL2 holds a launch back until the stream is asked about.
        self.stream.is_done()?;
        let (deadline, mut added) = (Instant::now() + 50 * Self::LENGTH, 0);
        while self.phase.load() < 2 && Instant::now() < deadline {
            if self.phase.load() == 1 {
                word.fetch_add(1, Ordering::SeqCst);
                added += 1;
            }
        }
        Ok(added)
    }

    /// The seconds for each of the GPU's additions. The sample is void if the CPU made none.
    fn judge(&self, by_cpu: u32, total: u32) -> Outcome<TimeSample> {
        let mut found = [0; 2];
        self.stream.download_sync(&self.result, &mut found)?;
        let [ns, by_gpu] = found;
        if u64::from(total) != u64::from(by_cpu) + by_gpu {
            return Err(Failure::Check(format!(
                "the CPU added {by_cpu} and the GPU {by_gpu}, yet the counter is {total}"
            )));
        }
        // With no add by the CPU there was no contest.
        Ok(if by_cpu > 0 {
            TimeSample::from_seconds(ns as f64 / 1e9).per(by_gpu as usize)
        } else {
            TimeSample::VOID
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_atomic_is_widened() {
        let ptx = super::with_system_atomics();
        assert!(ptx.contains(".target sm_60"));
        assert_eq!((ptx.matches("atom.").count(), ptx.matches("atom.sys.").count()), (1, 1));
    }
}

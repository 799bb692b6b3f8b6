//! Whatever fails, the flow stops with that cause. The fake fails each test on a leak, or on a free
//! of memory that queued work uses.

use std::sync::mpsc;

use doorbell::Gpu;
use doorbell::flow::blocks::*;
use doorbell::flow::{
    Block, BlockResult, CpuBlock, CpuWork, Error, GpuBlock, GpuWork, Item, Setup, Shape,
};
use doorbell::sys::{CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_UNKNOWN};

use crate::support::{Fake, gpu, profile};
use crate::{assert_fails, double, ramp, small_chain};

#[derive(Clone, Copy)]
enum Job {
    /// Copies, waits and a block with memory of its own.
    Copies,
    /// One block on several streams.
    Lone,
    /// Enough calls in a turn for a graph, and some left over.
    Batches,
}

fn job(gpu: &Gpu, kind: Job) -> Result<(), Error> {
    let (sink, collected) = memory_sink::<f32>();
    let (source, middle, expected) = match kind {
        Job::Copies => {
            (memory_source(ramp(600, 1.0)), fir(Item::F32, vec![2.0, 0.0], 1), ramp(600, 2.0))
        }
        Job::Lone => (memory_source(ramp(600, 1.0)), double(), ramp(600, 2.0)),
        Job::Batches => (tone(Item::F32, 0.0, 3.0).take(34 * 250), double(), vec![6.0; 34 * 250]),
    };
    let mut flow = small_chain([source, middle, sink]);
    if let Job::Batches = kind {
        flow.ring_size(256 << 10);
    }
    flow.run(gpu)?;
    assert_eq!(collected.take(), expected);
    Ok(())
}

const JOBS: [(profile::Profile, Job); 4] = [
    (profile::DISCRETE, Job::Copies),
    (profile::DISCRETE, Job::Lone),
    (profile::DISCRETE, Job::Batches),
    (profile::NANO, Job::Copies),
];

#[test]
fn each_driver_call_fails_in_turn() {
    // Frees are left out: `Drop` tries again, and has nothing to report.
    const FREES: [&str; 7] =
        ["Destroy", "Free", "Unload", "Unregister", "Unmap", "Release", "Current"];
    for (profile, kind) in JOBS {
        let fake = Fake::new(profile);
        let gpu = fake.gpu();
        let mut names = fake.calls(|| job(&gpu, kind).unwrap());
        names.sort();
        names.dedup();
        for name in names {
            for skip in 0.. {
                fake.fail(&name, skip, 1, CUDA_ERROR_UNKNOWN);
                let result = job(&gpu, kind);
                assert_eq!(fake.live(), ["context"], "after call {skip} of {name} failed");
                if fake.heal() > 0 {
                    result.unwrap();
                    break;
                }
                if result.is_err() || !FREES.iter().any(|free| name.contains(free)) {
                    let call = name.trim_end_matches("_v2");
                    assert_fails(result.as_ref(), call);
                    assert_fails(result, "CUDA_ERROR_UNKNOWN");
                }
            }
        }
    }
}

#[test]
fn the_context_dies_in_the_middle() {
    for (profile, kind) in JOBS {
        for skip in 0.. {
            let fake = Fake::new(profile);
            let calls = "cuLaunchKernel|cuGraphLaunch|cuMemcpy|cuEventRecord|cuStreamWaitEvent|cuEventQuery";
            fake.fail(calls, skip, 1, CUDA_ERROR_ILLEGAL_ADDRESS);
            let result = job(&fake.gpu(), kind);
            if fake.heal() > 0 {
                assert!(skip > 4 && result.is_ok());
                break;
            }
            assert!(matches!(result, Err(Error::Gpu(_))), "no block is blamed: {result:?}");
            assert_fails(result, "CUDA_ERROR_ILLEGAL_ADDRESS");
        }
    }
}

#[test]
fn a_kernel_faults() {
    if !crate::is_own_process() {
        return;
    }
    let gpu = gpu();
    let kernel = gpu.load_ptx(crate::support::ptx::BASIC).unwrap().kernel("store_word").unwrap();
    let fault = move |work: &mut GpuWork| unsafe { work.launch(&kernel, 1, (16u64, 0u32)) };
    let block = Block::gpu("fault", Shape::one_to_one(Item::F32, Item::F32), fault);
    let flow = small_chain([null_source(Item::F32), block, null_sink(Item::F32)]);
    assert_fails(flow.run(&gpu), "CUDA_ERROR_ILLEGAL_ADDRESS");
}

/// Fails or panics in the method of this name. In `work` it waits until the chain is busy.
struct Faulty {
    at: &'static str,
    panics: bool,
}

impl Faulty {
    fn reach(&self, method: &str) -> BlockResult {
        match (self.at == method, self.panics) {
            (false, _) => Ok(()),
            (true, false) => Err(format!("bad {method}").into()),
            (true, true) => panic!("bad {method}"),
        }
    }
}

impl GpuBlock for Faulty {
    fn start(&mut self, _: &mut Setup) -> BlockResult {
        self.reach("start")
    }

    fn work(&mut self, work: &mut GpuWork) -> BlockResult {
        if work.position() > 5000 { self.reach("work") } else { Ok(()) }
    }
}

impl CpuBlock for Faulty {
    fn start(&mut self) -> BlockResult {
        self.reach("start")
    }

    fn work(&mut self, work: &mut CpuWork) -> BlockResult {
        if work.position() > 5000 { self.reach("work") } else { Ok(()) }
    }

    fn finish(&mut self) -> BlockResult {
        self.reach("finish")
    }
}

impl Drop for Faulty {
    fn drop(&mut self) {
        self.reach("drop").unwrap();
    }
}

#[test]
fn a_block_fails_or_panics_anywhere() {
    let gpu = gpu();
    for (on_gpu, place) in
        [true, false].into_iter().flat_map(|on_gpu| [0, 2, 4].map(|at| (on_gpu, at)))
    {
        let methods = ["start", "work", "finish", "drop"];
        for (at, panics) in methods.into_iter().flat_map(|at| [(at, false), (at, true)]) {
            if (on_gpu && at == "finish") || (at == "drop" && !panics) {
                continue;
            }
            let mut shape = Shape::new();
            shape = if place > 0 { shape.input(Item::F32, 1) } else { shape };
            shape = if place < 4 { shape.output(Item::F32, 1) } else { shape };
            let make = if on_gpu { Block::gpu } else { Block::cpu };
            let mut blocks =
                [null_source(Item::F32), double(), double(), double(), null_sink(Item::F32)];
            // The source is endless, unless the faulty block is the source.
            blocks[place] = make("mine", shape, Faulty { at, panics }).take(9000);
            let expected = format!("mine{}: bad {at}", if panics { " panicked" } else { "" });
            assert_eq!(small_chain(blocks).run(&gpu).unwrap_err().to_string(), expected);
        }
    }
}

#[test]
fn closures_panic_or_break_the_rules() {
    let (gpu, same) = (gpu(), || Shape::one_to_one(Item::F32, Item::F32));
    for (place, block, expected) in [
        (0, source_fn::<f32>(|_| panic!("no {}", 1)), "source panicked: no 1"),
        (0, source_fn::<f32>(|room| Ok(room.len() + 1)), "source: it gave 251 items to output 0"),
        (2, sink_fn::<f32>(|_| std::panic::panic_any(7)), "sink panicked: no message"),
        (1, Block::gpu("g", same(), |_: &mut GpuWork| panic!("no")), "g panicked: no"),
        (1, Block::cpu("c", same(), |_: &mut CpuWork| panic!("no")), "c panicked: no"),
        (
            1,
            Block::cpu("c", same(), |w: &mut CpuWork| w.input::<u8>(1).map(drop)),
            "c: it has no input 1",
        ),
        (
            1,
            Block::cpu("c", same(), |w: &mut CpuWork| w.output::<[u8; 999]>(0).map(drop)),
            "does not hold",
        ),
    ] {
        let mut blocks = [null_source(Item::F32), double(), null_sink(Item::F32)];
        blocks[place] = block;
        assert_fails(small_chain(blocks).run(&gpu), expected);
    }
}

#[test]
fn a_source_that_never_returns_does_not_hang_a_failed_flow() {
    let (gpu, (release, released), (entered, inside)) =
        (gpu(), mpsc::channel::<()>(), mpsc::channel());
    let source = source_fn(move |room: &mut [f32]| {
        entered.send(())?;
        let _ = released.recv();
        // The flow has ended, and the window is still there.
        room.fill(1.0);
        Ok(entered.send(()).map(|()| 0)?)
    });
    let running = small_chain([source, double(), null_sink(Item::F32)]).start(&gpu).unwrap();
    inside.recv().unwrap();
    running.cancel();
    assert!(matches!(running.wait(), Err(Error::Cancelled)));
    drop(release);
    inside.recv().unwrap();
    crate::escapes::wait_until_freed(&gpu);
}

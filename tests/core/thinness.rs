//! A hot-path method makes the call that it is named for, checks the context, and allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use doorbell::driver::{EventFlags, Grid, Rect};

use crate::kernel;
use crate::support::{TestGpu, profile};

struct Counting;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The calls that `work` makes besides looking at the context, after checking that it allocates nothing.
fn calls(gpu: &TestGpu, work: impl FnOnce()) -> Vec<String> {
    let mut calls = gpu.fake.as_ref().unwrap().calls(|| {
        let before = ALLOCATIONS.get();
        work();
        assert_eq!(ALLOCATIONS.get(), before, "allocations");
    });
    assert!(
        calls.len() <= 2 * calls.iter().filter(|call| *call != "cuCtxGetCurrent").count() + 2,
        "{calls:?}"
    );
    calls.retain(|call| call != "cuCtxGetCurrent");
    calls
}

#[test]
fn a_scope_makes_only_the_calls_that_it_is_asked_for() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (stream, scale, event) =
        (gpu.stream().unwrap(), kernel(&gpu, "scale"), gpu.event(EventFlags::empty()).unwrap());
    let (a, b, signal) =
        (gpu.alloc::<f32>(4).unwrap(), gpu.alloc::<f32>(4).unwrap(), gpu.signal().unwrap());
    let (input, mut output) = (gpu.pinned(4).unwrap(), gpu.pinned(4).unwrap());
    let graph = gpu.capture(|_| Ok(())).unwrap();
    let calls = calls(&gpu, || {
        gpu.scope(|s| {
            let q = s.queue(&stream);
            q.upload(input.slice(..2)?, a.slice(2..)?)?;
            unsafe { q.launch(&scale, Grid::ONE, (&a, 2.0f32, 4u64)) }?;
            q.copy(&a, &b).and(q.copy_2d(&a, &b, Rect::new(2, 2))).and(q.fill(&a, 1.5))?;
            q.record(&event).and(q.wait_for(&event)).and(q.write_value(&signal, 1))?;
            q.replay(&graph).and(q.download(&b, &mut output))
        })
        .unwrap()
    });
    let expected = "cuCtxSetCurrent cuMemcpyHtoDAsync_v2 cuLaunchKernel cuMemcpyDtoDAsync_v2 cuMemcpy2DAsync_v2 \
        cuMemsetD32Async cuEventRecord cuStreamWaitEvent cuStreamWriteValue32_v2 cuGraphLaunch cuMemcpyDtoHAsync_v2 \
        cuStreamSynchronize cuCtxSetCurrent";
    assert_eq!(calls.join(" "), expected);
}

#[test]
fn setting_a_node_is_one_call() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (_current, stream, scale) =
        (gpu.make_current().unwrap(), gpu.stream().unwrap(), kernel(&gpu, "scale"));
    let (a, input) = (gpu.alloc::<f32>(4).unwrap(), gpu.pinned(4).unwrap());
    let graph = gpu.capture(|c| {
        let q = c.queue()?;
        q.upload(&input, &a).and(unsafe { q.launch(&scale, Grid::ONE, (&a, 2f32, 4u64)) })
    });
    let graph = graph.unwrap();
    let round = || {
        let replayed = gpu.scope(|s| {
            s.queue(&stream).replay_with(&graph, |u| {
                u.upload(0, &input, &a)
                    .and(unsafe { u.launch(1, &scale, Grid::ONE, (&a, 3f32, 4u64)) })
            })
        });
        replayed.unwrap()
    };
    round();
    let expected = "cuGraphExecMemcpyNodeSetParams cuGraphExecKernelNodeSetParams cuGraphLaunch cuStreamSynchronize";
    assert_eq!(calls(&gpu, round).join(" "), expected);
}

#[test]
fn a_ticket_is_a_copy_and_one_reused_event() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (_current, stream, on_gpu) =
        (gpu.make_current().unwrap(), gpu.stream().unwrap(), gpu.alloc::<u8>(4).unwrap());
    let round = |input| stream.upload_owned(input, &on_gpu).unwrap().wait().unwrap();
    let mut input = Some(round(gpu.pinned(4).unwrap()));
    let calls = calls(&gpu, || input = input.take().map(round));
    assert_eq!(calls, ["cuMemcpyHtoDAsync_v2", "cuEventRecord", "cuEventSynchronize"]);
}

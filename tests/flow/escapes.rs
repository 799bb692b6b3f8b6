//! No safe program frees memory that the GPU may be using: not by a drop, `mem::forget`, a failed
//! wait or a fork.

use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use doorbell::driver::DeviceSlice;
use doorbell::flow::blocks::*;
use doorbell::flow::{Block, CpuWork, Flow, GpuWork, Item, Shape};
use doorbell::sys::CUDA_ERROR_UNKNOWN;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use crate::support::{TestGpu, every_gpu, gpu, profile};
use crate::{assert_fails, double, is_own_process, ramp, small_chain};

/// For a flow whose threads end after the test has stopped waiting for them.
pub fn wait_until_freed(gpu: &TestGpu) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while gpu.fake.as_ref().is_some_and(|fake| fake.live() != ["context"]) {
        assert!(Instant::now() < deadline, "the flow's memory was never freed");
        thread::sleep(Duration::from_millis(2));
    }
    // The last thread lets go of its count on the context just after that.
    thread::sleep(Duration::from_millis(50));
}

/// An endless flow, and a channel that hears from its sink. It fails when the channel is dropped.
fn endless() -> (Flow, mpsc::Receiver<()>) {
    let (tell, told) = mpsc::sync_channel(0);
    let sink = sink_fn(move |_: &[f32]| {
        Ok(tell.try_send(()).or_else(|error| match error {
            mpsc::TrySendError::Full(()) => Ok(()),
            gone => Err(gone),
        })?)
    });
    (small_chain([null_source(Item::F32), double(), double(), sink]), told)
}

#[test]
fn dropping_a_running_flow_waits_for_the_gpu() {
    for gpu in every_gpu() {
        let (flow, told) = endless();
        let running = flow.start(&gpu).unwrap();
        told.recv().unwrap();
        drop(running);
        gpu.fake.iter().for_each(|fake| assert_eq!((fake.pending(), fake.live().len()), (0, 1)));
    }
}

#[test]
fn a_forgotten_flow_runs_on_and_keeps_its_rings() {
    let (gpu, (flow, told)) = (gpu(), endless());
    gpu.allow_leaks();
    mem::forget(flow.start(&gpu).unwrap());
    (0..20).for_each(|_| told.recv().unwrap());
    gpu.fake.iter().for_each(|fake| assert!(fake.pinned_bytes() > 0));
}

#[test]
fn rings_are_leaked_if_no_wait_proves_the_gpu_quiet() {
    let (gpu, (flow, told)) = (TestGpu::fake(profile::DISCRETE), endless());
    let (fake, running) = (gpu.fake.as_ref().unwrap(), flow.start(&gpu).unwrap());
    told.recv().unwrap();
    let pinned = fake.pinned_bytes();
    fake.fail("cuEventQuery|Synchronize", 0, u32::MAX, CUDA_ERROR_UNKNOWN);
    assert_fails(running.wait(), "cuEventQuery failed");
    assert!(pinned > 0 && fake.pinned_bytes() == pinned);
    fake.allow_leaks();
}

#[test]
fn a_handle_keeps_its_ring_after_the_flow() {
    for gpu in every_gpu() {
        let (tell, told) = mpsc::channel();
        let keep = move |work: &mut GpuWork| {
            let window = work.input(0)?;
            assert_eq!(window.item(), &Item::F32);
            Ok(tell.send((window.ring(), window.address(), window.len()))?)
        };
        let sink = Block::gpu("keep", Shape::new().input(Item::F32, 1), keep);
        small_chain([memory_source(ramp(100, 1.0)), double(), sink]).run(&gpu).unwrap();
        let (_ring, address, len) = told.recv().unwrap();
        let mut found = vec![0.0f32; len];
        let items = unsafe { DeviceSlice::borrow_raw(&gpu, address, len) };
        gpu.stream().unwrap().download_sync(items, &mut found).unwrap();
        assert_eq!(found, ramp(100, 2.0));
    }
}

#[test]
fn a_cpu_blocks_handles_keep_its_rings_too() {
    let (gpu, (tell, told)) = (gpu(), mpsc::channel());
    let keep = move |work: &mut CpuWork| {
        let from = work.input::<f32>(0)?;
        let to = work.output::<f32>(0)?;
        to.copy_from_slice(from);
        let addresses = [from.as_ptr(), to.as_ptr()].map(|start| start.expose_provenance());
        Ok(tell.send((Vec::from_iter(work.rings()), addresses))?)
    };
    let keep = Block::cpu("keep", Shape::one_to_one(Item::F32, Item::F32), keep);
    small_chain([memory_source([7.0f32]), double(), keep, null_sink(Item::F32)]).run(&gpu).unwrap();
    let (_rings, addresses) = told.recv().unwrap();
    assert_eq!(
        addresses.map(|at| unsafe { *std::ptr::with_exposed_provenance::<f32>(at) }),
        [14.0; 2]
    );
}

#[test]
fn a_forked_child_gets_an_error_and_leaves_the_flow_alone() {
    if !is_own_process() {
        return;
    }
    let (gpu, (flow, told)) = (gpu(), endless());
    let running = flow.start(&gpu).unwrap();
    told.recv().unwrap();
    match unsafe { fork() }.unwrap() {
        ForkResult::Child => {
            running.stop();
            let says_forked = |error: doorbell::flow::Error| error.to_string().contains("forked");
            let refused = running.wait_timeout(Duration::MAX)
                && running.wait().is_err_and(says_forked)
                && endless().0.run(&gpu).is_err_and(says_forked);
            unsafe { libc::_exit(i32::from(!refused)) }
        }
        ForkResult::Parent { child } => {
            assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)))
        }
    }
    (0..20).for_each(|_| told.recv().unwrap());
    running.stop();
    running.wait().unwrap();
}

//! Safe blocks that do what the runtime does not expect, and sizes at the edges.

use std::sync::mpsc;
use std::time::Duration;
use std::{mem, thread};

use doorbell::flow::blocks::*;
use doorbell::flow::{Block, BlockResult, CpuWork, Error, GpuWork, Item, Running, Shape};
use doorbell::{Copier, Gpu};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use crate::escapes::wait_until_freed;
use crate::support::{TestGpu, every_gpu, gpu, profile, random_bytes};
use crate::{assert_fails, chain, double, is_own_process, ramp, small_chain, through};

/// A sink of floats that only calls `act`.
fn acting(on_gpu: bool, mut act: impl FnMut() -> BlockResult + Send + 'static) -> Block {
    let shape = Shape::new().input(Item::F32, 1);
    match on_gpu {
        true => Block::gpu("mine", shape, move |_: &mut GpuWork| act()),
        false => Block::cpu("mine", shape, move |_: &mut CpuWork| act()),
    }
}

/// Runs `block` on a branch of a flow, and checks the items of the other branch.
fn run_beside(gpu: &Gpu, block: Block) {
    let (sink, collected) = memory_sink::<f32>();
    let mut flow = small_chain([]);
    let ids = flow.chain([memory_source(ramp(5000, 1.0)), double(), double(), sink]);
    let block = flow.add(block);
    flow.connect(ids[1], block);
    flow.run(gpu).unwrap();
    assert_eq!(collected.take(), ramp(5000, 4.0));
}

#[test]
fn a_gpu_block_may_wait_on_its_stream_with_a_scope_a_ticket_or_copier() {
    let gpu = gpu();
    let (copier, buffer) = (Copier::new(&gpu).unwrap(), gpu.alloc::<u8>(4096).unwrap());
    let copy = move |work: &mut GpuWork| {
        let (stream, sent) = (work.stream(), random_bytes(4096, work.position()));
        let mut found = vec![0; 4096];
        copier.upload(stream, &sent, &buffer)?;
        stream.download_sync(&buffer, &mut found)?;
        assert_eq!(found, sent);
        let ticket = stream.download_owned(&buffer, stream.gpu().pinned(4096)?)?;
        assert_eq!(ticket.wait()?[..], sent[..]);
        Ok(())
    };
    run_beside(&gpu, Block::gpu("copy", Shape::new().input(Item::F32, 1), copy));
}

#[test]
fn a_block_may_run_another_flow_or_use_up_its_threads_wakeups() {
    let gpu = gpu();
    for on_gpu in [true, false] {
        let its_gpu = Gpu::clone(&gpu);
        let nested = move || {
            assert_eq!(through::<f32, f32>(&its_gpu, &[1.0], [double()]).0, [2.0]);
            Ok(())
        };
        run_beside(&gpu, acting(on_gpu, nested).take(500));
        let parks = || {
            thread::park_timeout(Duration::from_micros(300));
            Ok(())
        };
        run_beside(&gpu, acting(on_gpu, parks));
    }
}

#[test]
fn a_block_may_drop_its_own_flow() {
    for on_gpu in [true, false] {
        let (gpu, (give, given), (tell, told)) =
            (gpu(), mpsc::channel::<Running>(), mpsc::channel());
        let block = acting(on_gpu, move || {
            drop(given.recv()?);
            Ok(tell.send(())?)
        });
        let flow = small_chain([null_source(Item::F32), double(), double(), block]);
        give.send(flow.start(&gpu).unwrap()).unwrap();
        drop(give);
        told.recv_timeout(Duration::from_secs(20)).unwrap();
        wait_until_freed(&gpu);
    }
}

#[test]
fn a_forgotten_handle_leaks_its_ring() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let forget = |work: &mut CpuWork| {
        work.rings().for_each(mem::forget);
        Ok(())
    };
    run_beside(&gpu, Block::cpu("forget", Shape::new().input(Item::F32, 1), forget));
    assert!(gpu.fake.as_ref().unwrap().pinned_bytes() > 0);
    gpu.allow_leaks();
}

#[test]
fn what_a_source_writes_beyond_its_count_harms_no_item() {
    for gpu in every_gpu() {
        let mut rest = ramp(6000, 1.0);
        let source = source_fn(move |room: &mut [f32]| {
            room.fill(f32::NAN);
            let count = rest.len().min(room.len().div_ceil(3));
            room[..count].copy_from_slice(rest.drain(..count).as_slice());
            Ok(count)
        });
        let (sink, collected) = memory_sink::<f32>();
        small_chain([source, fir(Item::F32, vec![2.0, 0.0, 0.0], 1), sink]).run(&gpu).unwrap();
        assert_eq!(collected.take(), ramp(6000, 2.0));
    }
}

#[test]
fn a_block_that_forks_ends_its_thread_in_the_child() {
    if !is_own_process() {
        return;
    }
    let gpu = gpu();
    for on_gpu in [true, false] {
        let forks = || {
            if let ForkResult::Parent { child } = unsafe { fork() }? {
                assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
            }
            Ok(())
        };
        run_beside(&gpu, acting(on_gpu, forks).take(1));
    }
}

#[test]
fn huge_items_and_pieces_are_errors_and_tiny_ones_work() {
    for gpu in every_gpu() {
        let huge = Item::new("huge", 1 << 44);
        let on_host = chain([null_source(huge.clone()), null_sink(huge.clone())]);
        let on_gpu = |shape| Block::gpu("idle", shape, |_: &mut GpuWork| Ok(()));
        let shapes = [Shape::new().output(huge.clone(), 1), Shape::new().input(huge, 1)];
        let mut in_huge_pieces = chain([null_source(Item::F32), double(), null_sink(Item::F32)]);
        in_huge_pieces.piece_size(1 << 44);
        for flow in [on_host, chain(shapes.map(on_gpu)), in_huge_pieces] {
            assert!(matches!(flow.run(&gpu), Err(Error::Gpu(_))));
        }

        let (sink, collected) = memory_sink::<f32>();
        let mut tiny = chain([memory_source(ramp(100, 1.0)), double(), double(), sink]);
        assert_fails(tiny.ring_size(0).check(), "too small");
        tiny.ring_size(4).piece_size(1);
        tiny.run(&gpu).unwrap();
        assert_eq!(collected.take(), ramp(100, 4.0));
    }
}

/// A host ring is a memfd, and growing any file past the limit raises SIGXFSZ.
#[test]
fn a_ring_larger_than_the_file_size_limit_is_an_error() {
    if !is_own_process() {
        return;
    }
    let gpu = gpu();
    setrlimit(Resource::RLIMIT_FSIZE, 4 << 20, 4 << 20).unwrap();
    let blocks = || [null_source(Item::F32).take(10), double(), null_sink(Item::F32)];
    assert_fails(chain(blocks()).run(&gpu), "ulimit -f");
    let mut fits = chain(blocks());
    fits.ring_size(4 << 20);
    fits.run(&gpu).unwrap();
}

/// A block may hand it to scoped threads. The test is that this compiles.
const _: fn(&GpuWork) = |work| {
    fn share(_: impl Send) {}
    share(work)
};

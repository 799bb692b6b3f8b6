//! What the runtime does for the blocks: copies, waits, back-pressure, sleep and the report.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread::sleep;
use std::time::Duration;

use doorbell::flow::blocks::*;
use doorbell::flow::{Block, CpuWork, Flow, GpuWork, Item, Report, Role, Shape};
use nix::sys::resource::{UsageWho, getrusage};

use crate::support::{TestGpu, every_gpu, gpu, profile};
use crate::{assert_fails, chain, double, is_own_process, ramp, small_chain, through};

fn roles(report: &Report) -> Vec<Role> {
    report.blocks.iter().map(|block| block.role).collect()
}

fn count(calls: &[String], name: &str) -> usize {
    calls.iter().filter(|call| call.starts_with(name)).count()
}

#[test]
fn ten_blocks_cost_the_link_no_more_than_one() {
    let gpu = gpu();
    for blocks in [1, 10] {
        let (sink, collected) = memory_sink::<f32>();
        let middle = (0..blocks).map(|_| double());
        let flow = chain([memory_source(ramp(5000, 1.0))].into_iter().chain(middle).chain([sink]));
        let report = flow.run(&gpu).unwrap();
        assert_eq!(collected.take(), ramp(5000, 2f32.powi(blocks)));
        assert_eq!((report.bytes_up, report.bytes_down), (20_000, 20_000));
        let on_gpu = vec![Role::Gpu; blocks as usize];
        let expected = [&[Role::Cpu, Role::Upload], &on_gpu[..], &[Role::Download, Role::Cpu]];
        assert_eq!(roles(&report), expected.concat());
    }
}

#[test]
fn the_cpu_does_not_wait_between_gpu_blocks() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let calls = gpu.fake.as_ref().unwrap().calls(|| {
        through::<_, f32>(&gpu, &[1.0f32; 100], (0..10).map(|_| double()));
    });
    let at = |name| calls.iter().position(|call| call.starts_with(name)).unwrap();
    let between = &calls[at("cuMemcpyHtoD")..at("cuMemcpyDtoH")];
    assert_eq!((count(&calls, "cuMemcpy"), count(between, "cuLaunchKernel")), (2, 10));
    assert_eq!(count(between, "cuStreamWaitEvent"), 11);
    assert!(!between.iter().any(|call| call.contains("Synchronize") || call.contains("Query")));
}

#[test]
fn an_integrated_gpu_and_a_lone_block_need_no_copies() {
    for (profile, blocks) in [(profile::ORIN, 3), (profile::DISCRETE, 1)] {
        let gpu = TestGpu::fake(profile);
        let calls = gpu.fake.as_ref().unwrap().calls(|| {
            let found = through::<_, f32>(&gpu, &ramp(9000, 1.0), (0..blocks).map(|_| double())).0;
            assert_eq!(found, ramp(9000, 2f32.powi(blocks)));
        });
        assert_eq!(count(&calls, "cuMemcpy"), 0);
    }
}

#[test]
fn a_driver_that_will_not_register_shared_pages_gets_the_fallback() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let fake = gpu.fake.as_ref().unwrap();
    fake.fail("cuMemHostRegister", 0, 2, doorbell::sys::CUDA_ERROR_OPERATING_SYSTEM);
    assert_eq!(through::<_, f32>(&gpu, &ramp(9000, 1.0), [double(), double()]).0, ramp(9000, 4.0));
    assert_eq!(fake.heal(), 0);
}

#[test]
fn each_block_has_its_own_stream_and_no_call_exceeds_a_piece() {
    let (gpu, (tell, told), mut flow) = (gpu(), mpsc::channel(), Flow::new());
    let source = flow.add(null_source(Item::F32).take(50_000));
    for block in 0..3 {
        let tell = tell.clone();
        let look = move |work: &mut GpuWork| {
            assert!(work.input(0)?.len() <= 250 && !work.input(0)?.on_host());
            assert!(work.input(1).is_err() && work.output(0).is_err());
            Ok(tell.send((block, work.stream().as_raw().addr()))?)
        };
        let sink = flow.add(Block::gpu("look", Shape::new().input(Item::F32, 1), look));
        flow.connect(source, sink);
    }
    flow.piece_size(1000);
    assert_eq!(flow.run(&gpu).unwrap().bytes_up, 200_000, "three readers share one upload");
    let pairs: HashSet<_> = told.try_iter().collect();
    assert_eq!(
        (pairs.len(), HashSet::<_>::from_iter(pairs.iter().map(|pair| pair.1)).len()),
        (3, 3)
    );
}

#[test]
fn a_cpu_block_in_the_middle_may_vary_its_rate() {
    let keep = |work: &mut CpuWork| {
        let kept = Vec::from_iter(work.input::<f32>(0)?.iter().copied().filter(|x| x % 6.0 == 0.0));
        work.output(0)?[..kept.len()].copy_from_slice(&kept);
        work.truncate(0, kept.len())
    };
    for gpu in every_gpu() {
        let thirds = Block::cpu("thirds", Shape::one_to_one(Item::F32, Item::F32), keep);
        let found =
            through::<_, f32>(&gpu, &ramp(9000, 1.0), [double(), thirds, double(), double()]);
        assert_eq!(found.0, ramp(3000, 24.0));
    }
}

#[test]
fn items_that_make_no_step_are_reported() {
    let shape = Shape::new().input(Item::F32, 8).output(Item::F32, 1);
    let eighths = Block::cpu("eighths", shape, |_: &mut CpuWork| Ok(()));
    let (found, report) = through::<_, f32>(&gpu(), &ramp(8005, 1.0), [eighths]);
    assert_eq!((found.len(), report.blocks[1].unread), (1000, 5));
}

#[test]
fn a_slow_sink_holds_the_source_back_and_is_named_as_the_limit() {
    let (gpu, given, mut taken) = (gpu(), Arc::new(AtomicUsize::new(0)), 0);
    let counter = given.clone();
    let source = source_fn(move |room: &mut [f32]| {
        let first = counter.fetch_add(room.len(), SeqCst);
        room.iter_mut().zip(first..).for_each(|(item, n)| *item = n as f32);
        Ok(room.len())
    });
    let sink = sink_fn(move |items: &[f32]| {
        if taken == 0 {
            sleep(Duration::from_millis(400));
            assert!(given.load(SeqCst) <= 2 * (64 << 10) / 4, "more than two rings hold");
        }
        assert!(items.iter().zip(taken..).all(|(&item, n)| item == 2.0 * n as f32));
        taken += items.len();
        Ok(())
    });
    let report = small_chain([source.take(40_000), double(), sink]).run(&gpu).unwrap();
    assert_eq!((&report.limit().name[..], report.limit().items), ("sink", 40_000));
}

fn report_with_a_slow_filter(taps: usize) -> doorbell::flow::Report {
    let slow = fir(Item::F32, vec![1.0; taps], 1);
    let blocks = [null_source(Item::F32).take(20_000), double(), slow, null_sink(Item::F32)];
    let mut flow = chain(blocks);
    flow.piece_size(1024).ring_size(1 << 19);
    flow.run(&gpu()).unwrap()
}

#[test]
fn a_slow_gpu_block_is_busier_than_the_cpu_blocks() {
    let report =
        report_with_a_slow_filter(if crate::support::on_real_gpu() { 100_000 } else { 500 });
    let busy = |name| report.blocks.iter().find(|block| block.name == name).unwrap().busy;
    assert!(busy("fir") > busy("null") && busy("fir") > busy("zeros"), "{report:?}");
}

/// The fake runs every stream on one thread, so there each block's time includes the others'.
#[test]
#[ignore = "needs a GPU"]
fn on_a_real_gpu_the_slow_block_is_named_as_the_limit() {
    crate::support::require_real_gpu();
    let report = report_with_a_slow_filter(100_000);
    assert_eq!(report.limit().name, "fir", "{report:?}");
}

#[test]
fn calls_on_several_streams_share_their_time_only_with_those_that_ran() {
    const CALL: Duration = Duration::from_millis(5);
    let gpu = gpu();
    let gate = gpu.load_ptx(crate::support::ptx::MEASURE).unwrap().kernel("gate").unwrap();
    let spin = move |work: &mut GpuWork| {
        let never_opened = work.output(0)?.address();
        let args = (never_opened, never_opened + 4, 1u32, CALL.as_nanos() as u64);
        unsafe { work.launch_on(&gate, doorbell::driver::Grid::ONE, args) }
    };
    // The ring holds four pieces, so at most four of the forty calls run at once.
    let source = Block::gpu("spin", Shape::new().output(Item::U8, 1).pointwise(), spin);
    let mut flow = chain([source.take(40 << 16), null_sink(Item::U8)]);
    flow.piece_size(1 << 16).ring_size(4 << 16);
    let report = flow.run(&gpu).unwrap();
    assert!(report.blocks[0].busy >= CALL * 9, "{report:?}");
}

#[test]
fn stopping_delivers_all_that_the_source_gave() {
    let (gpu, (tell, told)) = (gpu(), mpsc::channel());
    let sink = sink_fn(move |items: &[f32]| Ok(tell.send(items.len())?));
    let running = small_chain([tone(Item::F32, 0.1, 1.0), double(), sink]).start(&gpu).unwrap();
    let first = told.recv().unwrap();
    assert!(!running.wait_timeout(Duration::from_millis(5)));
    running.stop();
    assert!(running.wait_timeout(Duration::MAX));
    let given = running.wait().unwrap().blocks[0].items;
    assert_eq!((first + told.iter().sum::<usize>()) as u64, given);
}

#[test]
fn paths_of_different_rates_that_meet_are_an_error_and_no_hang() {
    let mut flow = Flow::new();
    let halve = fir(Item::F32, vec![1.0], 64);
    let ids = flow.chain([null_source(Item::F32), halve, add(Item::F32), null_sink(Item::F32)]);
    flow.connect(ids[0], ids[2].input(1));
    flow.ring_size(1 << 16);
    assert_fails(flow.run(&gpu()), "add: one input is starved");
}

#[test]
fn an_idle_chain_uses_no_cpu() {
    if !is_own_process() {
        return;
    }
    let (gpu, (feed, fed), (tell, told)) = (gpu(), mpsc::channel(), mpsc::channel());
    let source =
        source_fn(move |room: &mut [f32]| Ok(fed.recv().map(|x| room[0] = x).map_or(0, |()| 1)));
    let sink = sink_fn(move |items: &[f32]| Ok(tell.send(items[0])?));
    let running = small_chain([source, double(), double(), sink]).start(&gpu).unwrap();
    let used = || {
        let usage = getrusage(UsageWho::RUSAGE_SELF).unwrap();
        let time = usage.user_time() + usage.system_time();
        (time.tv_sec() * 1_000_000 + time.tv_usec(), usage.voluntary_context_switches())
    };
    for item in [1.0, 2.0] {
        feed.send(item).unwrap();
        assert_eq!(told.recv().unwrap(), 4.0 * item, "a single item does not wait for more");
        sleep(Duration::from_millis(100));
        let before = used();
        sleep(Duration::from_millis(300));
        let (microseconds, wakeups) = (used().0 - before.0, used().1 - before.1);
        println!("idle for 300 ms: {microseconds} us of CPU, {wakeups} wakeups");
        assert!(microseconds < 5000 && wakeups < 30);
    }
    drop(feed);
    running.wait().unwrap();
}

//! Graphs that change, and the attempts to have one run on memory that is gone.

use std::panic::{AssertUnwindSafe, catch_unwind};

use doorbell::Gpu;
use doorbell::driver::{DeviceBuffer, EventFlags, Graph, Grid, Kernel, Pinned, Version};
use doorbell::sys::CUDA_ERROR_UNKNOWN;

use crate::support::{TestGpu, every_gpu, gpu, profile};
use crate::{assert_fails, kernel, read, while_held};

doorbell::lend! {
    struct Buffers => BuffersView {
        input: Pinned<f32>,
        on_gpu: DeviceBuffer<f32>,
        output: Pinned<f32>,
    }
}

/// Up, times two, and down.
fn doubling<'env>(gpu: &Gpu, scale: &'env Kernel) -> Graph<'env, Buffers> {
    let input = gpu.pinned_from(&[1.0, 2.0]).unwrap();
    let buffers = Buffers { input, on_gpu: gpu.alloc(2).unwrap(), output: gpu.pinned(2).unwrap() };
    let graph = gpu.capture_with(buffers, |c, BuffersView { input, on_gpu, output }| {
        let q = c.queue()?;
        q.upload(input, on_gpu)?;
        unsafe { q.launch(scale, Grid::ONE, (on_gpu, 2f32, 2u64)) }?;
        q.download(on_gpu, output)
    });
    graph.unwrap()
}

fn replay<H>(graph: &Graph<'_, H>) -> doorbell::Result<()> {
    let stream = graph.gpu().stream()?;
    graph.gpu().scope(|s| s.queue(&stream).replay(graph))
}

fn output_of(graph: &mut Graph<'_, Buffers>) -> Vec<f32> {
    replay(graph).unwrap();
    graph.buffers().output.to_vec()
}

#[test]
fn a_launch_and_each_kind_of_copy_can_be_set_for_good() {
    for gpu in every_gpu() {
        let (scale, other) = (kernel(&gpu, "scale"), gpu.pinned_from(&[5.0, 7.0]).unwrap());
        let mut graph = doubling(&gpu, &scale);
        assert_eq!(output_of(&mut graph), [2.0, 4.0]);
        let set = graph.update(|u, it| {
            u.upload(0, &other, it.on_gpu)?;
            unsafe { u.launch(1, &scale, Grid::new(2, 1), (it.on_gpu, 10f32, 2u64)) }
        });
        set.unwrap();
        assert_eq!([output_of(&mut graph), output_of(&mut graph)], [[50.0, 70.0]; 2]);
        graph
            .update(|u, it| u.download(2, it.on_gpu.slice(1..)?, it.output.slice_mut(..1)?))
            .unwrap();
        assert_eq!(output_of(&mut graph), [70.0, 70.0]);

        let items = gpu.alloc::<u8>(3).unwrap();
        gpu.stream().unwrap().upload_sync(&[1, 2, 3], &items).unwrap();
        let mut graph =
            gpu.capture(|c| c.queue()?.copy(items.slice(..1)?, items.slice(2..)?)).unwrap();
        graph.update(|u, ()| u.copy(0, items.slice(1..2)?, items.slice(..1)?)).unwrap();
        replay(&graph).unwrap();
        assert_eq!(read(&items), [2, 2, 3]);
    }
}

#[test]
fn nodes_are_numbered_as_they_were_recorded_across_branches() {
    let gpu = gpu();
    let (store, words) = (kernel(&gpu, "store_word"), gpu.alloc::<u32>(60).unwrap());
    let word = |node: usize| words.slice(node..=node).unwrap();
    let graph = gpu.capture(|c| {
        let (queues, mut random) =
            ([c.queue()?, c.queue()?, c.queue()?], fastrand::Rng::with_seed(1));
        (0..60).try_for_each(|node| {
            let [q, other] = [0; 2].map(|_| queues[random.usize(..3)]);
            unsafe { q.launch(&store, Grid::ONE, (word(node), 1u32)) }?;
            if node % 7 == 0 && q.as_raw() != other.as_raw() { c.order(q, other) } else { Ok(()) }
        })
    });
    let (graph, stream) = (graph.unwrap(), gpu.stream().unwrap());
    // A node that is set no longer writes its own word, so a wrong one would leave a zero behind.
    for node in 0..60 {
        let replayed = gpu.scope(|s| {
            s.queue(&stream).fill(&words, 0)?;
            s.queue(&stream).replay_with(&graph, |u| {
                (0..=node).try_for_each(|node| unsafe {
                    u.launch(node, &store, Grid::ONE, (word(node), 2u32))
                })
            })
        });
        replayed.unwrap();
        assert_eq!(read(&words), Vec::from_iter((0..60).map(|at| if at <= node { 2 } else { 1 })));
    }
}

#[test]
fn replays_that_are_queued_keep_their_own_arguments() {
    let gpu = gpu();
    let (scale, stream, on_gpu) =
        (kernel(&gpu, "scale"), gpu.stream().unwrap(), gpu.alloc(2).unwrap());
    let graph = doubling(&gpu, &scale);
    let mut frames =
        Vec::from_iter((0..40).map(|n| gpu.pinned_from(&[n as f32, 1.0, 0.0, 0.0]).unwrap()));
    let replayed = gpu.scope(|s| {
        frames.iter_mut().enumerate().try_for_each(|(n, frame)| {
            let (input, output) = frame.split_mut(2)?;
            s.queue(&stream).replay_with(&graph, |u| {
                u.upload(0, input, &on_gpu).and(u.download(2, &on_gpu, output))?;
                unsafe { u.launch(1, &scale, Grid::ONE, (&on_gpu, n as f32, 2u64)) }
            })
        })
    });
    replayed.unwrap();
    frames
        .iter()
        .enumerate()
        .for_each(|(n, frame)| assert_eq!(frame[2..], [(n * n) as f32, n as f32]));
}

#[test]
fn what_one_replay_was_lent_is_never_used_by_another() {
    let gpu = gpu();
    let (scale, stream, on_gpu) =
        (kernel(&gpu, "scale"), gpu.stream().unwrap(), gpu.alloc(2).unwrap());
    let mut graph = doubling(&gpu, &scale);
    let lend = |graph: &Graph<'_, Buffers>, then: &dyn Fn() -> doorbell::Result<()>| {
        let mut brief = gpu.pinned::<f32>(2).unwrap();
        gpu.scope(|s| {
            s.queue(&stream)
                .replay_with(graph, |u| u.download(2, &on_gpu, &mut brief).and_then(|()| then()))
        })
    };
    let ways_out: [&dyn Fn() -> doorbell::Result<()>; 3] =
        [&|| Ok(()), &|| gpu.reserve(1).map(drop), &|| panic!("on purpose")];
    for way_out in ways_out {
        let _ = catch_unwind(AssertUnwindSafe(|| lend(&graph, way_out)));
        assert_fails(replay(&graph), "node 2 of the graph was set for one earlier replay");
        assert_fails(gpu.scope(|s| s.queue(&stream).replay_with(&graph, |_| Ok(()))), "node 2");
        assert_fails(gpu.capture(|c| c.queue()?.replay(&graph)), "has been updated");
        graph.update(|u, it| u.download(2, it.on_gpu, it.output)).unwrap();
        assert_eq!(output_of(&mut graph), [2.0, 4.0]);
    }
    // An inner replay sets the node last, to memory that is freed before the outer one is queued.
    assert_fails(lend(&graph, &|| lend(&graph, &|| Ok(()))), "node 2");
    // And one that is queued meanwhile must not take the outer one's memory for its own.
    assert_fails(lend(&graph, &|| replay(&graph)), "node 2");
}

#[test]
fn a_kernel_that_one_replay_was_lent_may_be_dropped() {
    let gpu = gpu();
    let (scale, stream, on_gpu) =
        (kernel(&gpu, "scale"), gpu.stream().unwrap(), gpu.alloc::<f32>(2).unwrap());
    let mut graph = doubling(&gpu, &scale);
    let brief = kernel(&gpu, "scale");
    let replayed = gpu.scope(|s| {
        s.queue(&stream).replay_with(&graph, |u| unsafe {
            u.launch(1, &brief, Grid::ONE, (&on_gpu, 0f32, 2u64))
        })
    });
    replayed.unwrap();
    drop((brief, on_gpu));
    graph
        .update(|u, it| unsafe { u.launch(1, &scale, Grid::ONE, (it.on_gpu, 3f32, 2u64)) })
        .unwrap();
    assert_eq!(output_of(&mut graph), [3.0, 6.0]);
}

#[test]
fn a_node_that_the_driver_failed_to_lend_is_not_trusted() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (scale, stream, on_gpu) =
        (kernel(&gpu, "scale"), gpu.stream().unwrap(), gpu.alloc(2).unwrap());
    let (graph, input) = (doubling(&gpu, &scale), gpu.pinned::<f32>(2).unwrap());
    gpu.fake.as_ref().unwrap().fail("MemcpyNodeSetParams", 0, 1, CUDA_ERROR_UNKNOWN);
    let ignoring_it = gpu.scope(|s| {
        s.queue(&stream).replay_with(&graph, |u| {
            assert!(u.upload(0, &input, &on_gpu).is_err());
            Ok(())
        })
    });
    assert_fails(ignoring_it, "node 0 of the graph could not be set");
}

#[test]
fn a_wrong_update_says_why_and_changes_nothing() {
    let gpu = gpu();
    let scale = kernel(&gpu, "scale");
    let mut graph = doubling(&gpu, &scale);
    let refused = graph.update(|u, BuffersView { input, on_gpu, output }| {
        let (input, arguments) = (&*input, (on_gpu, 9f32, 2u64));
        assert_fails(u.upload(3, input, on_gpu), "no node 3: the graph has 3");
        assert_fails(u.upload(1, input, on_gpu), "node 1 of the graph is a launch, and not a copy");
        assert_fails(
            unsafe { u.launch(0, &scale, Grid::ONE, arguments) },
            "a copy, and not a launch",
        );
        assert_fails(unsafe { u.launch(1, &scale, Grid::new(1, 5000), arguments) }, "for node 1");
        assert_fails(
            unsafe { u.launch(1, &scale, Grid::ONE.cooperative(), arguments) },
            "recapture",
        );
        assert_fails(u.upload(0, input.slice(..1)?, on_gpu), "1 items and the destination 2");
        assert_fails(u.upload(0, input.slice(..0)?, on_gpu.slice(..0)?), "empty");
        assert_fails(u.copy(0, on_gpu, on_gpu), "overlap");
        u.download(0, on_gpu, output)
    });
    assert_fails(refused, "the kind of memory that was recorded");
    assert_eq!(output_of(&mut graph), [2.0, 4.0]);
    assert_fails(gpu.capture(|c| c.queue()?.replay_with(&graph, |_| Ok(()))), "during a capture");
}

#[test]
fn capturing_again_keeps_the_instance_where_it_can_and_sets_every_node() {
    for gpu in every_gpu() {
        let (scale, stream) = (kernel(&gpu, "scale"), gpu.stream().unwrap());
        let mut graph = doubling(&gpu, &scale);
        for (factors, is_kept) in
            [(&[2f32][..], true), (&[3.0], true), (&[3.0, 5.0], false), (&[2.0, 7.0], true)]
        {
            let (brief, on_gpu) = (gpu.pinned_from(&[9f32; 2]).unwrap(), gpu.alloc(2).unwrap());
            gpu.scope(|s| s.queue(&stream).replay_with(&graph, |u| u.upload(0, &brief, &on_gpu)))
                .unwrap();
            drop((brief, on_gpu));
            let kept = graph.recapture(|c, it| {
                let q = c.queue()?;
                q.upload(it.input, it.on_gpu)?;
                for &factor in factors {
                    unsafe { q.launch(&scale, Grid::ONE, (it.on_gpu, factor, 2u64)) }?;
                }
                q.download(it.on_gpu, it.output)
            });
            let product: f32 = factors.iter().product();
            assert_eq!((kept.unwrap(), graph.node_count().unwrap()), (is_kept, factors.len() + 2));
            assert_eq!(output_of(&mut graph), [product, 2.0 * product]);
        }
        assert_fails(graph.recapture(|c, it| c.queue()?.copy(it.on_gpu, it.on_gpu)), "overlap");
        assert!(
            catch_unwind(AssertUnwindSafe(|| graph.recapture(|_, _| panic!("on purpose"))))
                .is_err()
        );
        assert_eq!(output_of(&mut graph), [14.0, 28.0]);
    }
}

#[test]
fn a_child_runs_in_its_place_as_it_was_last_recorded() {
    for gpu in every_gpu() {
        let (scale, item) = (kernel(&gpu, "scale"), gpu.alloc::<f32>(1).unwrap());
        let mut output = gpu.pinned(1).unwrap();
        let mut child = gpu
            .capture(|c| unsafe { c.queue()?.launch(&scale, Grid::ONE, (&item, 2f32, 1u64)) })
            .unwrap();
        child
            .recapture(|c, ()| unsafe { c.queue()?.launch(&scale, Grid::ONE, (&item, 3f32, 1u64)) })
            .unwrap();
        let parent = gpu.capture(|c| {
            let q = c.queue()?;
            q.fill(&item, 1.5)?;
            q.replay(&child).and(q.replay(&child))?;
            q.download(&item, &mut output)
        });
        if gpu.driver().version() < Version::new(11, 3) {
            assert_fails(parent, "needs CUDA 11.3");
            continue;
        }
        let parent = parent.unwrap();
        assert_eq!(parent.node_count().unwrap(), 4);
        replay(&parent).unwrap();
        assert_eq!(output[0], 13.5);
    }
}

#[test]
fn each_replay_records_a_graphs_timestamps_anew() {
    let gpu = gpu();
    let (stream, buffer) = (gpu.stream().unwrap(), gpu.alloc::<u8>(1 << 20).unwrap());
    let [before, start, end] = [0; 3].map(|_| gpu.event(EventFlags::empty()).unwrap());
    let graph = gpu.capture(|c| {
        let q = c.queue()?;
        q.timestamp(&start).and(q.fill(&buffer, 1)).and(q.timestamp(&end))
    });
    let graph = graph.unwrap();
    replay(&graph).unwrap();
    for _ in 0..2 {
        gpu.scope(|s| s.queue(&stream).timestamp(&before).and(s.queue(&stream).replay(&graph)))
            .unwrap();
        // A start before `before` would be an error.
        start.since(&before).unwrap();
        assert!(!end.since(&start).unwrap().is_zero());
    }
}

#[test]
fn a_graph_and_a_frame_travel_in_one_ticket_and_leak_together() {
    let gpu = gpu();
    let (stream, on_gpu) = (gpu.stream().unwrap(), gpu.alloc::<u8>(4).unwrap());
    let buffers = (gpu.pinned(4).unwrap(), on_gpu.clone());
    let graph = gpu.capture_with(buffers, |c, (blank, on_gpu)| c.queue()?.upload(blank, on_gpu));
    let held = (graph.unwrap(), gpu.pinned_from(&[1, 2, 3, 4]).unwrap(), on_gpu.clone());
    while_held(&stream, || {
        let ticket = stream
            .submit(held, |q, (graph, frame, to)| q.replay_with(graph, |u| u.upload(0, frame, to)));
        std::mem::forget(ticket.unwrap());
    });
    stream.wait().unwrap();
    assert_eq!(read(&on_gpu), [1, 2, 3, 4]);
    gpu.allow_leaks();
}

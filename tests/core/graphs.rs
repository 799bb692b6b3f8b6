use std::panic::{AssertUnwindSafe, catch_unwind};

use doorbell::driver::{EventFlags, Grid, Version};

use crate::support::{every_gpu, gpu};
use crate::{assert_fails, kernel, read};

#[test]
fn a_graph_of_three_streams_replays_on_new_data() {
    for gpu in every_gpu() {
        let (stream, scale, on_gpu) =
            (gpu.stream().unwrap(), kernel(&gpu, "scale"), gpu.alloc::<f32>(64).unwrap());
        let buffers = (gpu.pinned(64).unwrap(), gpu.pinned(64).unwrap());
        let graph = gpu.capture_with(buffers, |c, (input, output)| {
            let (up, work, down) = (c.queue()?, c.queue()?, c.queue()?);
            for (at, (input, output)) in input.pieces(32).zip(output.pieces_mut(32)).enumerate() {
                let piece = on_gpu.slice(at * 32..at * 32 + 32)?;
                up.upload(input, piece).and(c.order(up, work))?;
                unsafe { work.launch(&scale, Grid::new(1, 32), (piece, 3.0f32, 32u64)) }?;
                c.order(work, down).and(down.download(piece, output))?;
            }
            Ok(())
        });
        let mut graph = graph.unwrap();
        assert_eq!(graph.node_count().unwrap(), 6);
        for frame in 0..10 {
            graph.buffers().0.fill(frame as f32);
            gpu.scope(|s| s.queue(&stream).replay(&graph)).unwrap();
            assert_eq!(graph.buffers().1[..], [frame as f32 * 3.0; 64]);
        }
        if gpu.driver().version() < Version::new(11, 3) {
            assert_fails(graph.to_dot(), "needs CUDA 11.3");
        } else {
            let dot = graph.to_dot().unwrap();
            assert!(dot.starts_with("digraph") && dot.matches("->").count() >= 6, "{dot}");
        }
    }
}

#[test]
fn capturing_runs_nothing_and_leaves_other_streams_alone() {
    let gpu = gpu();
    let (stream, buffer) = (gpu.stream().unwrap(), gpu.alloc::<u8>(2).unwrap());
    let graph = gpu.capture(|c| {
        c.queue()?.fill(buffer.slice(..1)?, 9)?;
        drop(gpu.alloc::<u8>(1)?);
        stream.upload_sync(&[1, 2], &buffer)
    });
    let graph = graph.unwrap();
    assert_eq!(read(&buffer), [1, 2]);
    gpu.scope(|s| s.queue(&stream).replay(&graph)).unwrap();
    assert_eq!(read(&buffer), [9, 2]);
}

#[test]
fn a_graph_that_owns_its_buffers_moves_into_a_ticket() {
    let gpu = gpu();
    let buffers = (gpu.alloc::<u32>(3).unwrap(), gpu.pinned(3).unwrap());
    let graph = gpu.capture_with(buffers, |c, (on_gpu, output)| {
        c.queue().and_then(|q| q.fill(on_gpu, 7).and(q.download(on_gpu, output)))
    });
    let ticket = gpu.stream().unwrap().submit(graph.unwrap(), |q, graph| q.replay(graph)).unwrap();
    assert_eq!(ticket.wait().unwrap().into_inner().1[..], [7; 3]);
}

#[test]
fn a_capture_that_fails_or_panics_leaves_nothing_behind() {
    let gpu = gpu();
    let (stream, buffer, event) = (
        gpu.stream().unwrap(),
        gpu.alloc::<u8>(2).unwrap(),
        gpu.event(EventFlags::empty()).unwrap(),
    );
    stream.upload_sync(&[1, 2], &buffer).unwrap();
    let live = || gpu.fake.as_ref().map(|fake| fake.live());
    let before = live();
    assert_fails(
        gpu.capture(|c| c.queue()?.fill(&buffer, 9).and(c.queue()?.record(&event))),
        "during a capture",
    );
    assert_fails(gpu.capture(|c| c.queue()?.wait_for(&event)), "during a capture");
    let panics = || gpu.capture(|c| c.queue()?.fill(&buffer, 9).map(|()| panic!("on purpose")));
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
    assert_eq!((live(), read(&buffer)), (before, vec![1, 2]));
    let empty = gpu.capture(|_| Ok(())).unwrap();
    gpu.scope(|s| s.queue(&stream).replay(&empty)).unwrap();
}

//! The calls of `streams`, captured once and submitted as a whole.

use super::chunked::BatchStreams;
use crate::lab::failure::Outcome;
use crate::lab::pipeline::variant::Variant;
use crate::lab::pipeline::workload::{Pace, Timing, Workload};
use doorbell::driver::{Graph, Pinned};
use doorbell_run::pipeline::kind;

pub fn run(
    workload: &Workload,
    output: &mut Pinned<u8>,
    variant: Variant,
    pace: Pace<'_>,
) -> Outcome<Timing> {
    // The graph owns the output for as long as it lives.
    let owned = std::mem::replace(output, workload.gpu.pinned(0)?);
    let captured = workload.gpu.capture_with(owned, |capture, output| {
        BatchStreams::of_capture(workload, capture)?.enqueue(
            variant,
            &workload.pinned_input,
            output,
        )
    });
    match captured {
        Ok(mut graph) => {
            let timing = replay(workload, &mut graph, variant.size, pace);
            *output = graph.into_inner();
            timing
        }
        Err(rejected) => {
            let (error, owned) = rejected.into_parts();
            *output = owned.map_or_else(|| workload.gpu.pinned(workload.size()), Ok)?;
            Err(error.into())
        }
    }
}

fn replay(
    workload: &Workload,
    graph: &mut Graph<'_, Pinned<u8>>,
    size: usize,
    pace: Pace<'_>,
) -> Outcome<Timing> {
    let batch = |graph: &Graph<'_, Pinned<u8>>| {
        workload.batch(|s| {
            workload.recorder.host(kind::GRAPH, 0, || s.queue(&workload.streams[0]).replay(graph))
        })
    };
    // The first launch also sends the graph to the GPU.
    batch(graph)?;
    workload.wipe(graph.buffers().slice_mut(..size)?)?;
    let timing = workload.time(pace, || batch(graph))?;
    workload.check(graph.buffers().slice(..size)?).map(|()| timing)
}

//! The calls of `streams`, captured once and submitted as a whole.

use super::chunked::Lanes;
use crate::lab::Outcome;
use crate::lab::pipeline::kind;
use crate::lab::pipeline::rig::{Pace, Rig, Sample};
use crate::lab::pipeline::variant::Variant;
use doorbell::driver::{Graph, Pinned};

pub fn run(
    rig: &Rig,
    output: &mut Pinned<u8>,
    variant: Variant,
    pace: Pace<'_>,
) -> Outcome<Sample> {
    // The graph owns the output for as long as it lives.
    let owned = std::mem::replace(output, rig.gpu.pinned(0)?);
    let captured = rig.gpu.capture_with(owned, |capture, output| {
        Lanes::of_capture(rig, capture)?.enqueue(variant, &rig.pinned_input, output)
    });
    match captured {
        Ok(mut graph) => {
            let sample = replay(rig, &mut graph, variant.size, pace);
            *output = graph.into_inner();
            sample
        }
        Err(rejected) => {
            let (error, owned) = rejected.into_parts();
            *output = owned.map_or_else(|| rig.gpu.pinned(rig.size()), Ok)?;
            Err(error.into())
        }
    }
}

fn replay(
    rig: &Rig,
    graph: &mut Graph<'_, Pinned<u8>>,
    size: usize,
    pace: Pace<'_>,
) -> Outcome<Sample> {
    let batch = |graph: &Graph<'_, Pinned<u8>>| {
        rig.batch(|s| rig.tape.host(kind::GRAPH, 0, || s.queue(&rig.streams[0]).replay(graph)))
    };
    // The first launch also sends the graph to the GPU.
    batch(graph)?;
    rig.wipe(graph.buffers().slice_mut(..size)?)?;
    let sample = rig.time(pace, || batch(graph))?;
    rig.check(graph.buffers().slice(..size)?).map(|()| sample)
}

//! What does a graph save?
//!
//! The same chain of empty kernels is launched one by one, and replayed as a graph.

use crate::lab::{Experiment, Figure, Lab, Outcome, Unit, timed};
use doorbell::driver::{Grid, Kernel, Queue, Result};
use doorbell::measure::Clock;
use doorbell_host::units;

const STREAM: &str = "launch/chain/stream";
const GRAPH: &str = "launch/chain/graph";
const SUBMIT: &str = "launch/chain/graph-submit";
const BUILD: &str = "launch/chain/graph-build";

pub const EXPERIMENT: Experiment = Experiment {
    ids: &[
        (STREAM, "N empty kernels launched one by one, until the last has ended"),
        (GRAPH, "the same as a graph"),
        (SUBMIT, "CPU time to submit that graph"),
        (BUILD, "capturing and instantiating it"),
    ],
    brief: true,
    run,
};

fn chain<'q>(q: Queue<'q>, empty: &'q Kernel, nodes: usize) -> Result<()> {
    // SAFETY: the kernel has no parameters, and does nothing.
    (0..nodes).try_for_each(|_| unsafe { q.launch(empty, Grid::ONE, ()) })
}

fn run(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, empty) = (lab.gpu, lab.kernel("empty")?);
    let timer = lab.timer()?;
    for nodes in lab.sweep(&[1, 3, 10, 30, 100, 300, 1000], &[1, 10, 100]) {
        let build = || gpu.capture(|c| chain(c.queue()?, &empty, nodes));
        let graph = build()?;
        let figure = |id| (id, Figure::count(id, nodes, Unit::Us));
        lab.compare_samples(&[STREAM, GRAPH, SUBMIT].map(figure), |id| {
            Ok(match id {
                STREAM => timer.time(Clock::RoundTrip, |q| chain(*q, &empty, nodes)),
                GRAPH => timer.time(Clock::RoundTrip, |q| q.replay(&graph)),
                _ => timer.time(Clock::Submit, |q| q.replay(&graph)),
            }?)
        })?;
        lab.compare(&[figure(BUILD)], |_| Ok(timed(build)?))?;
    }
    if let [Some(stream), Some(graph), Some(build)] =
        [STREAM, GRAPH, BUILD].map(|id| lab.seconds(id, 100))
        && graph < stream
    {
        let replays = (build / (stream - graph)).floor() + 1.0;
        let [cost, saving] = [build, stream - graph].map(units::seconds);
        let text = format!(
            "A graph of 100 kernels costs {cost} to build and saves {saving} a replay, so it pays from replay number {replays} on."
        );
        lab.derive("launch/replays-to-pay", replays, "replays", text);
    }
    Ok(())
}

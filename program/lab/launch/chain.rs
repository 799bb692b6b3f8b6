//! What does a graph save?
//!
//! The same chain of empty kernels is launched one by one, and replayed as a graph. The graph is
//! timed with and without the [`leftovers`] of other launches.

use super::leftovers;
use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::{Lab, timed};
use doorbell::driver::{Grid, Kernel, Queue, Result};
use doorbell::measure::Clock;
use doorbell_run::Conclusion;
use doorbell_run::Figure;
use doorbell_run::figures::launch;

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[
        launch::CHAIN_STREAM,
        launch::CHAIN_GRAPH,
        launch::CHAIN_GRAPH_CROWDED,
        launch::CHAIN_GRAPH_SUBMIT,
        launch::CHAIN_GRAPH_BUILD,
    ],
    also: &[],
    headline_sizes: LENGTHS,
    brief: true,
    run,
};

const LENGTHS: &[usize] = &[1, 10, 100];

fn chain<'q>(q: Queue<'q>, empty: &'q Kernel, nodes: usize) -> Result<()> {
    // SAFETY: the kernel has no parameters, and does nothing.
    (0..nodes).try_for_each(|_| unsafe { q.launch(empty, Grid::ONE, ()) })
}

fn run(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, empty) = (lab.gpu, lab.kernel("empty")?);
    let timer = lab.timer()?;
    let lengths = lab.sweep(&[1, 3, 10, 30, 100, 300, 1000], LENGTHS);
    let can_clear = lab.or_skip(&[launch::CHAIN_GRAPH_CROWDED], leftovers::clear(gpu))?.is_some();
    if can_clear && lab.wants(launch::CHAIN_GRAPH_CROWDED) {
        leftovers::leave(gpu, &empty)?;
        for &nodes in &lengths {
            let graph = gpu.capture(|c| chain(c.queue()?, &empty, nodes))?;
            lab.compare_samples(&[((), launch::CHAIN_GRAPH_CROWDED.at(nodes))], |()| {
                Ok(timer.time(Clock::RoundTrip, |q| q.replay(&graph))?)
            })?;
        }
        leftovers::clear(gpu)?;
    }
    for nodes in lengths {
        let build = || gpu.capture(|c| chain(c.queue()?, &empty, nodes));
        let graph = build()?;
        let variant = |figure: Figure| (figure, figure.at(nodes));
        lab.compare_samples(
            &[launch::CHAIN_STREAM, launch::CHAIN_GRAPH, launch::CHAIN_GRAPH_SUBMIT].map(variant),
            |figure| {
                Ok(match figure {
                    launch::CHAIN_STREAM => {
                        timer.time(Clock::RoundTrip, |q| chain(*q, &empty, nodes))
                    }
                    launch::CHAIN_GRAPH => timer.time(Clock::RoundTrip, |q| q.replay(&graph)),
                    _ => timer.time(Clock::Submit, |q| q.replay(&graph)),
                }?)
            },
        )?;
        lab.compare(&[variant(launch::CHAIN_GRAPH_BUILD)], |_| Ok(timed(build)?))?;
    }
    if let [Some(stream), Some(graph), Some(build)] =
        [launch::CHAIN_STREAM, launch::CHAIN_GRAPH, launch::CHAIN_GRAPH_BUILD]
            .map(|figure| lab.seconds(figure, 100))
        && graph < stream
    {
        lab.conclude(Conclusion::ReplaysToPay {
            kernels: 100,
            cost: build,
            saving: stream - graph,
        });
    }
    Ok(())
}

//! What does a graph save?
//!
//! The same chain of empty kernels is launched one by one, and replayed as a graph. The graph is
//! timed with and without the [`leftovers`] of other launches. Graphs that [change](super::update) are
//! timed in turns with them.

use super::leftovers;
use super::update::Launches;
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
        launch::UPDATE_GRAPH,
        launch::UPDATE_RECAPTURE,
    ],
    also: &[],
    headline_sizes: LENGTHS,
    brief: true,
    run,
};

const LENGTHS: &[usize] = &[1, 10, 100];
const UPDATES: [Figure; 2] = [launch::UPDATE_GRAPH, launch::UPDATE_RECAPTURE];

fn chain<'q>(q: Queue<'q>, empty: &'q Kernel, nodes: usize) -> Result<()> {
    // SAFETY: the kernel has no parameters, and does nothing.
    (0..nodes).try_for_each(|_| unsafe { q.launch(empty, Grid::ONE, ()) })
}

fn run(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, empty) = (lab.gpu, lab.kernel("empty")?);
    let (timer, three_buffers) = (lab.timer()?, lab.kernel("three_buffers")?);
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
        let launches = lab.or_skip(&UPDATES, Launches::new(gpu, three_buffers.clone(), nodes))?;
        let mut changing = launches.as_ref().map(Launches::graphs).transpose()?;
        let figures = [launch::CHAIN_STREAM, launch::CHAIN_GRAPH, launch::CHAIN_GRAPH_SUBMIT]
            .into_iter()
            .chain(UPDATES.into_iter().filter(|_| launches.is_some()));
        lab.compare_samples(&Vec::from_iter(figures.map(variant)), |figure| {
            Ok(match (figure, &mut changing) {
                (launch::CHAIN_STREAM, _) => {
                    timer.time(Clock::RoundTrip, |q| chain(*q, &empty, nodes))
                }
                (launch::CHAIN_GRAPH, _) => timer.time(Clock::RoundTrip, |q| q.replay(&graph)),
                (launch::UPDATE_GRAPH, Some(graphs)) => graphs.set_and_replay(&timer),
                (launch::UPDATE_RECAPTURE, Some(graphs)) => graphs.recapture_and_replay(&timer),
                _ => timer.time(Clock::Submit, |q| q.replay(&graph)),
            }?)
        })?;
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

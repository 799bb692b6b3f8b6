//! Advice on submitting work and waiting for it.

use super::{Advice, beats, paired, time};
use crate::lab::Results;
use crate::units::bytes;

pub fn graphs(results: &Results) -> Option<Advice> {
    let pairs = paired(results, "launch/chain/graph", "launch/chain/stream");
    let (graph, stream) = *pairs.iter().find(|(graph, _)| graph.size == 100).or(pairs.last())?;
    let mut evidence = format!(
        "{} short kernels take {} launched one by one, and {} as a graph.",
        graph.size,
        time(stream),
        time(graph)
    );
    if !beats(graph, stream) {
        return Advice::of_the_driver(
            "A graph does not speed up a chain of kernels here.",
            evidence,
        );
    }
    if let Some(build) = results.find("launch/chain/graph-build", graph.size) {
        let replays = (build.seconds() / (stream.seconds() - graph.seconds())).floor() + 1.0;
        evidence += &format!(
            " Building it costs {}, so it pays from replay number {replays} on.",
            time(build)
        );
    }
    Advice::of_the_driver("Replay a chain of short kernels as a graph.", evidence)
}

pub fn graphs_of_copies(results: &Results) -> Option<Advice> {
    let pairs = paired(results, "pipeline/iteration/graph", "pipeline/iteration/streams");
    let winning = pairs.iter().take_while(|(graph, streams)| beats(graph, streams)).last();
    let (graph, streams) = *winning.or(pairs.first())?;
    let chunk = bytes(graph.size);
    let mut evidence = format!(
        "With chunks of {chunk}, a batch takes {} on streams and {} as a graph.",
        time(streams),
        time(graph)
    );
    let submit = |id| results.find(id, graph.size).map(time);
    if let Some((graph, streams)) =
        submit("pipeline/submit/graph").zip(submit("pipeline/submit/streams"))
    {
        evidence += &format!(" Submitting it takes the CPU {streams} and {graph}.");
    }
    let action = match winning {
        Some(_) => format!("Make a pipeline a graph when its chunks are {chunk} or smaller."),
        None => "A graph does not make the pipeline faster here.".into(),
    };
    Advice::of_the_driver(action, evidence)
}

pub fn waiting(results: &Results) -> Option<Advice> {
    let find = |how, what| results.largest(&format!("launch/wait/{how}/{what}"));
    let (spin, sleep) = (find("spin", "latency")?, find("sleep", "latency")?);
    let (spin_cpu, sleep_cpu) = (find("spin", "cpu")?, find("sleep", "cpu")?);
    let action = match (beats(spin, sleep), beats(sleep_cpu, spin_cpu)) {
        (true, true) => "Spin on short waits, and sleep on those where a core is worth more.",
        (false, true) => "Sleep while waiting: it frees a core, and is no slower.",
        (_, false) => "Spin while waiting: sleeping saves no CPU time on short waits here.",
    };
    let evidence = format!(
        "Around one kernel, spinning adds {} and uses {} of CPU time; sleeping adds {} and uses {}.",
        time(spin),
        time(spin_cpu),
        time(sleep),
        time(sleep_cpu)
    );
    Advice::of_the_driver(action, evidence)
}

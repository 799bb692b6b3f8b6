//! Advice on submitting work and waiting for it.

use super::{Advice, beats, gains_nothing, list_of_sizes, paired, time};
use crate::lab::Results;
use doorbell_host::units::bytes;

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
        let action = format!("A graph does not speed up a chain of {} kernels here.", graph.size);
        return Advice::of_the_driver(action, evidence).filter(|_| gains_nothing(graph, stream));
    }
    if let Some(build) =
        results.find("launch/chain/graph-build", graph.size).filter(|build| build.is_sound())
    {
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
    let wins: Vec<_> =
        pairs.iter().copied().filter(|(graph, streams)| beats(graph, streams)).collect();
    let (graph, streams) = *wins.last().or(pairs.first())?;
    let chunk = bytes(graph.size);
    let mut evidence = format!(
        "With chunks of {chunk}, a batch takes {} on streams and {} as a graph.",
        time(streams),
        time(graph)
    );
    let submit = |id| results.find(id, graph.size).filter(|found| found.is_sound()).map(time);
    if let Some((graph, streams)) =
        submit("pipeline/submit/graph").zip(submit("pipeline/submit/streams"))
    {
        evidence += &format!(" Submitting it takes the CPU {streams} and {graph}.");
    }
    let action = if pairs.iter().all(|(graph, streams)| gains_nothing(graph, streams)) {
        "A graph does not make the pipeline faster here.".into()
    } else if wins.is_empty() {
        return None;
    } else if pairs.starts_with(&wins) {
        format!("Make a pipeline a graph when its chunks are {chunk} or smaller.")
    } else {
        let sizes = list_of_sizes(wins.iter().map(|(graph, _)| graph.size));
        format!("A graph makes the pipeline faster with chunks of {sizes}.")
    };
    Advice::of_the_driver(action, evidence)
}

pub fn waiting(results: &Results) -> Option<Advice> {
    let find = |how, what| results.largest(&format!("launch/wait/{how}/{what}"));
    let (spin, sleep) = (find("spin", "latency")?, find("sleep", "latency")?);
    let (spin_cpu, sleep_cpu) = (find("spin", "cpu")?, find("sleep", "cpu")?);
    let (sleep_saves, sleep_saves_nothing) =
        (beats(sleep_cpu, spin_cpu), gains_nothing(sleep_cpu, spin_cpu));
    let action = if sleep_saves && beats(spin, sleep) {
        "Spin on short waits, and sleep on those where a core is worth more."
    } else if sleep_saves && gains_nothing(spin, sleep) {
        "Sleep while waiting: it frees a core, and is no slower."
    } else if sleep_saves_nothing && beats(sleep, spin) {
        "Sleep while waiting: it is faster here, though it saves no CPU time."
    } else if sleep_saves_nothing && gains_nothing(sleep, spin) {
        "Spin while waiting: sleeping saves no CPU time on short waits here."
    } else {
        return None;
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

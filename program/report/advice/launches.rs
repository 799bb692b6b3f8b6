//! Advice on submitting work and waiting for it.

use super::evidence::{beats, gains_nothing, list_of_sizes, paired, time};
use super::piece::Advice;
use doorbell_host::units::bytes;
use doorbell_run::Results;
use doorbell_run::figures::launch;
use doorbell_run::figures::pipeline::{
    ITERATION_GRAPH, ITERATION_STREAMS, SUBMIT_GRAPH, SUBMIT_STREAMS,
};

pub fn graphs(results: &Results) -> Option<Advice> {
    let pairs = paired(results, launch::CHAIN_GRAPH, launch::CHAIN_STREAM);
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
        results.find(launch::CHAIN_GRAPH_BUILD, graph.size).filter(|build| build.is_sound())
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
    let pairs = paired(results, ITERATION_GRAPH, ITERATION_STREAMS);
    let wins: Vec<_> =
        pairs.iter().copied().filter(|(graph, streams)| beats(graph, streams)).collect();
    let (graph, streams) = *wins.last().or(pairs.first())?;
    let chunk = bytes(graph.size);
    let mut evidence = format!(
        "With chunks of {chunk}, a batch takes {} on streams and {} as a graph.",
        time(streams),
        time(graph)
    );
    let submit =
        |figure| results.find(figure, graph.size).filter(|found| found.is_sound()).map(time);
    if let Some((graph, streams)) = submit(SUBMIT_GRAPH).zip(submit(SUBMIT_STREAMS)) {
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
    let (spin, sleep) =
        (results.largest(launch::WAIT_SPIN_LATENCY)?, results.largest(launch::WAIT_SLEEP_LATENCY)?);
    let (spin_cpu, sleep_cpu) =
        (results.largest(launch::WAIT_SPIN_CPU)?, results.largest(launch::WAIT_SLEEP_CPU)?);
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

//! Advice turns with the figures, and cites them.

use super::{Advice, advise, text};
use doorbell_run::figures::pipeline::{
    ITERATION_GRAPH, ITERATION_STREAMS, PINNED, REUSE_COPIED, REUSE_ZEROCOPY, STREAMS,
};
use doorbell_run::figures::staging;
use doorbell_run::{Figure, Measurement, Run};
use serde_json::{Value, json};

const MIB: u64 = 1 << 20;

/// A measurement with a spread of 2% each way.
fn measured(figure: Figure, size: u64, median: f64) -> Value {
    let point = figure.at(size as usize);
    json!(Measurement::new(point, [0.98 * median, median, 1.02 * median], 9))
}

fn run_with(measurements: Vec<Value>) -> Value {
    json!({ "format": 1, "machine": { "gpu": "Made-up GPU" }, "measurements": measurements })
}

fn parse(run: &Value) -> Run {
    Run::parse(run.to_string().as_bytes()).unwrap()
}

fn only(measurements: Vec<Value>) -> Advice {
    let [advice] = advise(&parse(&run_with(measurements))).try_into().unwrap();
    advice
}

fn sweep(figure: Figure, points: &[(u64, f64)]) -> Vec<Value> {
    points.iter().map(|&(size, median)| measured(figure, size, median)).collect()
}

#[test]
fn no_figures_give_no_advice() {
    assert_eq!(text(&parse(&run_with(Vec::new()))), "");
}

#[test]
fn pinning_is_advised_from_the_size_at_which_it_wins() {
    let with_pinned = |rates: [f64; 3]| {
        let at = |rates: [f64; 3]| [(4096, rates[0]), (MIB, rates[1]), (64 * MIB, rates[2])];
        let pageable = sweep(staging::UPLOAD_PAGEABLE, &at([1.0, 5.0, 8.0]));
        only([pageable, sweep(staging::UPLOAD_PINNED, &at(rates))].concat())
    };
    let linked = with_pinned([1.0, 30.0, 50.0]);
    assert_eq!(linked.action, "From 1 MiB up, copy from pinned memory.");
    assert!(linked.depends_on_link && linked.evidence.contains("8.00 GB/s from ordinary"));
    assert!(with_pinned([1.0, 5.1, 8.2]).action.contains("pinning gains nothing"));
}

#[test]
fn fresh_pages_are_named_where_they_slow_a_download() {
    let with = |fresh, copier| {
        let figures = [staging::DOWNLOAD_PAGEABLE, staging::FRESH_PAGEABLE, staging::FRESH_COPIER];
        let rates = figures.into_iter().zip([14.0, fresh, copier]);
        advise(&parse(&run_with(rates.map(|(figure, rate)| measured(figure, MIB, rate)).collect())))
    };
    let [advice] = with(1.1, 20.0).try_into().unwrap();
    assert_eq!(
        advice.action,
        "Download into a buffer that you keep, or have Copier fill a new one."
    );
    assert!(["1.10", "14.0", "20.0"].iter().all(|rate| advice.evidence.contains(rate)));
    assert_eq!(with(1.1, 1.1)[0].action, "Download into a buffer that you keep.");
    assert!(with(13.5, 20.0).is_empty());
}

#[test]
fn registering_pays_after_its_cost_is_saved() {
    let with = |register, registered| {
        let figures =
            [staging::REUSE_REGISTER, staging::REUSE_REGISTERED_COPY, staging::SPLIT_DRIVER];
        only(
            figures
                .into_iter()
                .zip([register, registered, 10.0])
                .map(|(figure, ms)| measured(figure, MIB, ms))
                .collect(),
        )
    };
    assert!(with(20.0, 2.0).action.contains("copied 3 times or more"));
    assert!(with(4.0, 2.0).action.contains("even for one copy"));
    assert!(with(4.0, 10.0).action.starts_with("Do not register"));
}

#[test]
fn reuse_decides_between_zero_copy_and_a_copy() {
    let with_zerocopy = |each: f64| {
        let copied = sweep(REUSE_COPIED, &[(1, 5.0), (4, 5.5), (16, 7.0)]);
        let zerocopy = [1, 4, 16].map(|passes| (passes, each * passes as f64));
        only([copied, sweep(REUSE_ZEROCOPY, &zerocopy)].concat()).action
    };
    assert!(with_zerocopy(3.0).contains("4 times or more"));
    assert!(with_zerocopy(9.0).contains("even for one pass"));
    assert!(with_zerocopy(0.2).starts_with("Leave data in mapped memory"));
}

#[test]
fn a_graph_is_advised_only_for_the_chunks_at_which_it_wins() {
    let with_graph = |small| {
        let streams = sweep(ITERATION_STREAMS, &[(4096, 200.0), (MIB, 450.0)]);
        only([streams, sweep(ITERATION_GRAPH, &[(4096, small), (MIB, 449.0)])].concat())
    };
    let advice = with_graph(100.0);
    assert!(advice.action.contains("4 KiB or smaller") && !advice.depends_on_link);
    assert!(with_graph(199.0).action.contains("does not"));
}

#[test]
fn the_note_on_the_link_suits_the_machine() {
    let pair = vec![measured(PINNED, 1, 9.0), measured(STREAMS, 8, 4.0)];
    let mut run = run_with(pair);
    assert!(text(&parse(&run)).contains("there being a PCIe link"));
    run["machine"]["integrated"] = true.into();
    assert!(text(&parse(&run)).contains("there being no PCIe link"));
}

//! Runs experiments as criterion benchmarks, each named by its figure's id and its size.

mod options;

use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use criterion::{Bencher, BenchmarkId, Criterion, SamplingMode, Throughput};
use doorbell::Gpu;
use doorbell::measure::{GpuBencher, Summary, Turns};
use doorbell_run::{Point, Results, Unit};

use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::{Lab, Settings};
use crate::lab::machine::empty_run;
use crate::lab::sampling::{Sampler, Trial};
use options::Options;

type Ended = Result<(), Box<dyn Error>>;

/// A bench's `main`.
pub fn run(experiments: &[Experiment]) -> ExitCode {
    let options = Options::from_args();
    let ended = match options.json {
        true => print_run_file(experiments, options.filters),
        false => under_criterion(experiments, &options),
    };
    ended.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Runs the variants in turns, which criterion cannot.
fn print_run_file(experiments: &[Experiment], prefixes: Vec<String>) -> Ended {
    let gpu = Gpu::open(0)?;
    let mut run = empty_run(&gpu)?;
    run.results = measure(&gpu, experiments, prefixes, &mut Turns::default())?;
    print!("{}", run.to_json()?);
    Ok(())
}

fn under_criterion(experiments: &[Experiment], options: &Options) -> Ended {
    let criterion = Criterion::default()
        .sample_size(10)
        .nresamples(2000)
        .warm_up_time(Duration::from_millis(20))
        .measurement_time(Duration::from_millis(150));
    let (mut sampler, selects) =
        (ByCriterion(criterion.configure_from_args()), options.selector()?);
    let points = experiments.iter().flat_map(|experiment| {
        let sizes = experiment.headline_sizes.iter();
        sizes.flat_map(|&size| experiment.figures.iter().map(move |figure| figure.at(size)))
    });
    let selected =
        Vec::from_iter(points.filter(|point| selects(&format!("{}/{}", point.figure, point.size))));
    if options.list {
        selected.into_iter().for_each(|point| sampler.bench(point, |_| {}));
    } else if !selected.is_empty()
        && let Some(gpu) = open_gpu()
    {
        let ids = selected.iter().map(|point| point.figure.id.into()).collect();
        for skipped in measure(&gpu, experiments, ids, &mut sampler)?.skipped {
            println!("skipped {}: {}", skipped.id, skipped.reason);
        }
        sampler.0.final_summary();
    }
    Ok(())
}

fn open_gpu() -> Option<Gpu> {
    let tell = |error| eprintln!("There is no usable GPU, so nothing was measured: {error}");
    Gpu::open(0).map_err(tell).ok()
}

/// Sets up and runs only the experiments that have an id with one of the prefixes.
fn measure(
    gpu: &Gpu,
    experiments: &[Experiment],
    prefixes: Vec<String>,
    sampler: &mut dyn Sampler,
) -> Outcome<Results> {
    let mut lab = Lab::new(gpu, Settings { prefixes, brief: true, max_size: None }, sampler);
    for experiment in experiments {
        if experiment.figures.iter().any(|&figure| lab.wants(figure)) {
            experiment.run_in(&mut lab)?;
        }
    }
    Ok(lab.results)
}

struct ByCriterion(Criterion);

impl ByCriterion {
    fn bench(&mut self, point: Point, routine: impl FnMut(&mut Bencher<'_>)) {
        let mut group = self.0.benchmark_group(point.figure.id);
        if point.figure.unit == Unit::GBps {
            group.throughput(Throughput::BytesDecimal(point.size));
        }
        group
            .sampling_mode(SamplingMode::Flat)
            .bench_function(BenchmarkId::from_parameter(point.size), routine);
    }
}

impl Sampler for ByCriterion {
    fn sample(&mut self, points: &[Point], trial: &mut Trial<'_>) -> Outcome<Vec<Summary>> {
        for (index, &point) in points.iter().enumerate() {
            self.bench(point, |bencher| bencher.iter_samples(|| trial(index)));
        }
        Ok(Vec::new())
    }
}

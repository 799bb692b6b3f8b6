//! What does a batch cost in joules? Sensors move a few times a second, so each mode runs over and
//! over while a thread reads them. That is apart from the timing, which the reads could disturb.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::modes;
use super::session::Session;
use super::variant::{Entry, Way};
use super::workload::Pace;
use crate::lab::failure::Outcome;
use crate::lab::harness::Lab;
use doorbell_machine::power::{Reading, Sensor};
use doorbell_machine::tree::Tree;
use doorbell_run::Reason;
use doorbell_run::figures::pipeline::ENERGY;
use doorbell_run::pipeline::{Hold, Power, PowerSample, rounded};

const READ_EVERY: Duration = Duration::from_millis(10);
const TRACE_EVERY_MS: f64 = 40.0;
/// The start of a hold still shows the mode before it.
const SETTLING_SHARE: f64 = 0.25;
const BRIEF_WAYS: [Way; 3] = [Way::Sync, Way::Pinned, Way::Streams];

pub fn hold_each(session: &mut Session<'_>, lab: &mut Lab<'_>, entries: &[Entry]) -> Outcome {
    if !lab.wants(ENERGY) || session.options.hold.is_zero() {
        return Ok(());
    }
    let tree = session.options.sensors.as_deref().and_then(|folder| Tree::open(folder).ok());
    let sensor =
        match Sensor::find(tree.unwrap_or_else(Tree::live), &lab.gpu.device().pci_address()?) {
            Ok(sensor) => sensor,
            Err(why) => {
                lab.skip(ENERGY, &Reason::NoPowerSensor(why.to_string()));
                return Ok(());
            }
        };
    let (name, done, mut holds) = (sensor.name(), AtomicBool::new(false), Vec::new());
    let (outcome, readings) = thread::scope(|threads| {
        let reader = threads.spawn(|| read_until(sensor, &done));
        let outcome = {
            let _stop = SetOnDrop(&done);
            run_holds(session, lab, entries, &mut holds)
        };
        (outcome, reader.join().unwrap_or_default())
    });
    let readings: Vec<_> =
        readings.into_iter().map(|(at, found)| (session.ms(at), found)).collect();
    holds.iter_mut().for_each(|hold| sum_up(hold, &readings));
    let power = Power { sensor: name, holds, samples: trace(&readings) };
    lab.results.pipeline.power = Some(power);
    outcome
}

/// Stops the reader on every way out.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn read_until(sensor: Sensor, done: &AtomicBool) -> Vec<(Instant, Reading)> {
    let mut readings = Vec::new();
    while !done.load(Ordering::Relaxed) {
        readings.push((Instant::now(), sensor.read()));
        thread::sleep(READ_EVERY);
    }
    readings
}

fn run_holds(
    session: &mut Session<'_>,
    lab: &Lab<'_>,
    entries: &[Entry],
    holds: &mut Vec<Hold>,
) -> Outcome {
    let (brief, hold) = (lab.settings.brief, session.options.hold);
    let start = Instant::now();
    while start.elapsed() < hold {
        lab.announce("the power at idle")?;
        thread::sleep(READ_EVERY);
    }
    let (start_ms, end_ms) = (session.ms(start), session.ms(Instant::now()));
    holds.push(Hold { id: "idle".into(), start_ms, end_ms, ..Hold::default() });
    for entry in entries.iter().filter(|entry| !brief || BRIEF_WAYS.contains(&entry.way)) {
        let (what, variant) = (format!("the power of {}", entry.figure), session.variant(entry));
        let pace = Pace { hold, go_on: &|| lab.announce(&what) };
        let sample = modes::run(&session.workload, &mut session.outputs, variant, pace)?;
        holds.push(Hold {
            id: entry.figure.id.into(),
            start_ms: session.ms(sample.start),
            end_ms: session.ms(sample.start + Duration::from_secs_f64(sample.seconds)),
            batches: sample.batches,
            ..Hold::default()
        });
    }
    Ok(())
}

fn sum_up(hold: &mut Hold, readings: &[(f64, Reading)]) {
    let length = hold.end_ms - hold.start_ms;
    let settled = hold.start_ms + SETTLING_SHARE * length..=hold.end_ms;
    let readings: Vec<_> =
        readings.iter().filter(|(ms, _)| settled.contains(ms)).copied().collect();
    let watts = mean_watts(&readings);
    hold.watts = watts.map(rounded);
    hold.celsius = readings.iter().filter_map(|(_, found)| found.celsius).reduce(f64::max);
    hold.joules_per_batch =
        watts.filter(|_| hold.batches > 0).map(|watts| watts * length / 1e3 / hold.batches as f64);
}

/// An energy counter is exact at the moments when it moves, so the mean is taken between the first
/// and the last of those. With no counter it is the mean of the readings. `None` if there are too few.
fn mean_watts(readings: &[(f64, Reading)]) -> Option<f64> {
    const FEWEST: usize = 3;
    let counter: Vec<_> =
        readings.iter().filter_map(|(ms, found)| Some((*ms, found.joules?))).collect();
    if counter.is_empty() {
        let watts: Vec<_> = readings.iter().filter_map(|(_, found)| found.watts).collect();
        return (watts.len() >= FEWEST).then(|| watts.iter().sum::<f64>() / watts.len() as f64);
    }
    let moves: Vec<_> =
        counter.windows(2).filter(|pair| pair[1].1 > pair[0].1).map(|pair| pair[1]).collect();
    let (first, last) = (moves.first()?, moves.last()?);
    (moves.len() >= FEWEST).then(|| (last.1 - first.1) / (last.0 - first.0) * 1e3)
}

fn trace(readings: &[(f64, Reading)]) -> Vec<PowerSample> {
    let mut samples = Vec::<PowerSample>::new();
    for &(ms, Reading { watts, celsius, .. }) in readings {
        if samples.last().is_none_or(|last| ms - last.ms >= TRACE_EVERY_MS) {
            samples.extend(watts.map(|watts| PowerSample { ms, watts: rounded(watts), celsius }));
        }
    }
    samples
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_moves_in_steps_gives_the_true_mean() {
        // 200 W, shown as 20 J every 100 ms, beside a power reading that lags.
        let reading = |ms: u32| Reading {
            joules: Some(f64::from(ms / 100 * 20)),
            watts: Some(80.0),
            celsius: Some(f64::from(ms) / 10.0),
        };
        let readings = Vec::from_iter((0..200).map(|n| (f64::from(n * 10), reading(n * 10))));
        let mut hold = Hold { start_ms: 30.0, end_ms: 1030.0, batches: 50, ..Hold::default() };
        sum_up(&mut hold, &readings);
        assert_eq!(
            [hold.watts, hold.joules_per_batch, hold.celsius],
            [200.0, 4.0, 103.0].map(Some)
        );

        let mut short = Hold { end_ms: 150.0, ..hold };
        sum_up(&mut short, &readings);
        assert_eq!([short.watts, short.joules_per_batch], [None; 2]);
    }
}

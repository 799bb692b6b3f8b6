//! A source and a sink that keep up with the link, for timing a flow.
//!
//! No thread can fill or check a ring as fast as the link drains it. So the source fills its ring
//! with random floats on the first lap, and after that writes only a new stamp every 16 KiB. The
//! sink checks every stamp, times stretches in the middle, and checks every item of the last lap.

use std::sync::{Arc, mpsc};
use std::time::Instant;

use super::multiplies::{FACTOR, WRONG_ITEMS, multiplies};
use crate::lab::failure::{Failure, Outcome};
use doorbell::Gpu;
use doorbell::flow::{Block, BlockResult, CpuWork, Item, Report, Shape};
use doorbell_host::units::KIB;

const FLOAT: usize = size_of::<f32>();
/// In items: one for each of the smallest pieces.
const STAMP_SPACING: u64 = (16 * KIB / FLOAT) as u64;
/// The untimed laps: the slow first one and one more, and enough at the end to keep uploads going
/// until the clock has stopped.
const LAPS_BEFORE: u64 = 2;
const LAPS_AFTER: u64 = 4;
/// The timed stretches of one flow.
const STRETCHES: u64 = 5;

#[derive(Clone)]
pub struct Laps {
    pattern: Arc<[f32]>,
    piece: usize,
    /// In items. A lap is a power of two.
    lap: u64,
    stretch: u64,
}

impl Laps {
    /// Random floats for rings of up to this size.
    pub fn pattern(bytes: usize) -> Arc<[f32]> {
        let mut random = fastrand::Rng::new();
        (0..bytes / FLOAT).map(|_| random.f32()).collect()
    }

    /// The sizes are in bytes.
    pub fn new(pattern: &Arc<[f32]>, piece: usize, ring: usize, stretch: usize) -> Self {
        let [lap, stretch] = [ring, stretch].map(|bytes| (bytes / FLOAT) as u64);
        Self { pattern: pattern.clone(), piece, lap, stretch }
    }

    /// Runs a flow with this many multiplies. Gives the seconds for a piece in each stretch.
    pub fn run(&self, gpu: &Gpu, count: usize) -> Outcome<(Vec<f64>, Report)> {
        let total = (LAPS_BEFORE + LAPS_AFTER) * self.lap + STRETCHES * self.stretch;
        let laps = self.clone();
        let write = move |work: &mut CpuWork<'_>| laps.write(work);
        let source = Block::cpu("source", Shape::new().output(Item::F32, 1), write);

        let (laps, (mark, marks)) = (self.clone(), mpsc::channel());
        let (gain, mut passed) = (FACTOR.powi(count as i32), 0);
        let check = move |work: &mut CpuWork<'_>| {
            let position = work.position();
            if passed <= STRETCHES && position >= LAPS_BEFORE * laps.lap + passed * laps.stretch {
                mark.send((Instant::now(), position))?;
                passed += 1;
            }
            laps.check(work, gain, position >= total - laps.lap)
        };
        let sink = Block::cpu("sink", Shape::new().input(Item::F32, 1), check);

        let mut flow = multiplies(source.take(total), count, sink);
        flow.piece_size(self.piece).ring_size(self.lap as usize * FLOAT);
        let (report, marks) = (flow.run(gpu)?, Vec::from_iter(marks));
        if report.blocks.last().is_none_or(|sink| sink.items != total) {
            return Err(Failure::Check("the stream ended early".into()));
        }
        let seconds = marks.iter().zip(&marks[1..]).map(|((start, from), (end, to))| {
            (*end - *start).as_secs_f64() * (self.piece / FLOAT) as f64 / (to - from) as f64
        });
        Ok((seconds.collect(), report))
    }

    /// What stands at a position of the stream. A stamp is its own number.
    fn item(&self, position: u64) -> f32 {
        match position % STAMP_SPACING {
            0 => (position / STAMP_SPACING) as f32,
            _ => self.pattern[(position & (self.lap - 1)) as usize],
        }
    }

    fn write(&self, work: &mut CpuWork<'_>) -> BlockResult {
        let (position, items) = (work.position(), work.output::<f32>(0)?);
        for index in touched(position, items.len(), position < self.lap) {
            items[index] = self.item(position + index as u64);
        }
        Ok(())
    }

    fn check(&self, work: &CpuWork<'_>, gain: f32, all: bool) -> BlockResult {
        let (position, items) = (work.position(), work.input::<f32>(0)?);
        let right = |index: usize| items[index] == self.item(position + index as u64) * gain;
        if touched(position, items.len(), all).all(right) {
            Ok(())
        } else {
            Err(WRONG_ITEMS.into())
        }
    }
}

/// The indices, in a window at `position`, of all its items or of only the stamps.
fn touched(position: u64, len: usize, all: bool) -> impl Iterator<Item = usize> {
    let spacing = if all { 1 } else { STAMP_SPACING };
    ((position.next_multiple_of(spacing) - position) as usize..len).step_by(spacing as usize)
}

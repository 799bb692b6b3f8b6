//! Estimating a GPU block's busy time from a few of its turns, since timestamps cost time too.

use std::time::Duration;

use crate::driver::{Event, EventFlags, Gpu, Queue, Result};

const TURNS_FOR_A_SAMPLE: u64 = 32;

pub struct Stopwatch {
    start: Event,
    end: Event,
    /// The turn that the events are in.
    timing: Option<u64>,
    next_turn: u64,
    time: Duration,
    steps: u64,
    samples: u64,
}

impl Stopwatch {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let (start, end) = (gpu.event(EventFlags::empty())?, gpu.event(EventFlags::empty())?);
        Ok(Self {
            start,
            end,
            timing: None,
            next_turn: 0,
            time: Duration::ZERO,
            steps: 0,
            samples: 0,
        })
    }

    /// Goes after a turn's waits, and before its calls.
    pub fn before(&mut self, turn: u64, queue: Queue<'_>) -> Result<()> {
        if self.timing.is_none() && turn >= self.next_turn {
            self.timing = Some(turn);
            queue.record(&self.start)?;
        }
        Ok(())
    }

    pub fn after(&self, turn: u64, queue: Queue<'_>) -> Result<()> {
        if self.timing == Some(turn) { queue.record(&self.end) } else { Ok(()) }
    }

    /// Takes the reading, if this turn of `steps` steps was timed. Turns that ran `abreast` share
    /// their time.
    pub fn finished(&mut self, turn: u64, steps: u64, abreast: usize) -> Result<()> {
        if self.timing.take_if(|timed| *timed == turn).is_none() {
            return Ok(());
        }
        // The first turn pays for loading the kernel, so it counts only until there is another.
        if self.samples == 1 {
            (self.time, self.steps) = (Duration::ZERO, 0);
        }
        self.time += self.end.since(&self.start)? / abreast as u32;
        self.steps += steps;
        self.next_turn = turn + (1 << self.samples.min(8)).min(TURNS_FOR_A_SAMPLE);
        self.samples += 1;
        Ok(())
    }

    /// The time that this many steps took.
    pub fn estimate(&self, steps: u64) -> Duration {
        self.time.mul_f64(steps as f64 / self.steps.max(1) as f64)
    }
}

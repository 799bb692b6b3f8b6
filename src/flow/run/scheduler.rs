//! The one thread that queues all of a flow's GPU work, and never waits for any of it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::board::Next;
use super::control::{Control, PATIENCE};
use super::station::Station;
use crate::driver::{self, Gpu, Settled};
use crate::flow::Error;
use crate::flow::error::discard;

/// With work in flight it polls this long, and then naps between polls.
const POLLING: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_millis(2);

/// Dropping it waits for the streams, and only then lets go of the blocks and the rings.
pub struct Scheduler {
    pub control: Arc<Control>,
    /// By node. A CPU block has none.
    pub stations: Vec<Option<Station>>,
}

impl Scheduler {
    /// Runs until only sources are left open, or the flow is aborted.
    pub fn run(&mut self, gpu: &Gpu) -> Result<(), Error> {
        let _current = gpu.make_current()?;
        let control = self.control.clone();
        let board = &control.board;
        let drained =
            || (0..board.nodes.len()).all(|at| board.nodes[at].is_source() || board.is_closed(at));
        let mut idle_since = Instant::now();
        while !control.is_aborted() && !drained() {
            let mut moved = false;
            for index in 0..self.stations.len() {
                moved |= self.visit(&control, index)?;
            }
            if moved {
                idle_since = Instant::now();
            } else {
                self.rest(idle_since.elapsed())?;
            }
        }
        Ok(())
    }

    /// Does what can be done for one node now, and gives whether that was anything.
    fn visit(&mut self, control: &Control, index: usize) -> Result<bool, Error> {
        let board = &control.board;
        let Some(station) = self.stations[index].as_mut().filter(|_| !board.is_closed(index))
        else {
            return Ok(false);
        };
        let retired = station.retire(board)?;
        if retired {
            control.wake_neighbours(index);
        }
        match board.next(index) {
            Next::Steps(steps) if !station.is_full() => {
                self.queue_waits(index, steps)?;
                self.stations[index]
                    .iter_mut()
                    .try_for_each(|station| station.take_turn(board, steps))?;
            }
            Next::End if station.is_quiet() => control.close(index),
            _ => return Ok(retired),
        }
        Ok(true)
    }

    /// Holds a node's next turn until its inputs are ready, and what it will overwrite is read.
    /// CPU neighbours need no wait: the board shows only what they have finished.
    fn queue_waits(&self, index: usize, steps: usize) -> driver::Result<()> {
        let board = &self.control.board;
        let Some(station) = &self.stations[index] else { return Ok(()) };
        let node = &board.nodes[index];
        let last_step = board.progress[index].steps.load(SeqCst) + steps as u64;
        for (port, &link) in node.shape.inputs.iter().zip(&node.inputs) {
            let writer = board.links[link].writer;
            let Some(upstream) = &self.stations[writer.node] else { continue };
            let per_step = board.nodes[writer.node].shape.outputs[writer.port].per_step as u64;
            upstream.hold(station.lane(), (last_step * port.per_step as u64).div_ceil(per_step))?;
        }
        for (port, &link) in node.shape.outputs.iter().zip(&node.outputs) {
            for reader in &board.links[link].readers {
                let Some(downstream) = &self.stations[reader.node] else { continue };
                let read = &board.nodes[reader.node].shape.inputs[reader.port];
                let reach = last_step * port.per_step as u64 + read.history as u64;
                let passed = reach.saturating_sub(board.rings[link].capacity);
                downstream.hold(station.lane(), passed.div_ceil(read.per_step as u64))?;
            }
        }
        Ok(())
    }

    /// Passes time when nothing has moved for `idle`. With nothing in flight it sleeps until a CPU
    /// block wakes it.
    fn rest(&self, idle: Duration) -> Result<(), Error> {
        let board = &self.control.board;
        let quiet = self.stations.iter().flatten().all(Station::is_quiet);
        if idle < if quiet { PATIENCE } else { POLLING } {
            thread::yield_now();
        } else if !quiet {
            thread::park_timeout((idle / 16).min(LONGEST_NAP));
        } else if let Some(index) = board.stalled() {
            return Err(Error::Stalled { block: board.nodes[index].name.clone() });
        } else {
            thread::park();
        }
        Ok(())
    }

    /// Waits for every stream, and gives whether they are known to be quiet.
    fn settle(&self) -> bool {
        let mut quiet = true;
        for stream in self.stations.iter().flatten().flat_map(|station| &station.lanes) {
            match stream.settle() {
                Settled::Quiet(Ok(())) => {}
                Settled::Quiet(Err(error)) => self.control.abort(error.into()),
                Settled::Unknown(error) => {
                    self.control.abort(error.into());
                    quiet = false;
                }
            }
        }
        quiet
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        let forked = self.control.process.check().is_err();
        if forked || !self.settle() {
            // The GPU may still be using the rings and the blocks' memory, so they stay for good.
            return mem::forget((self.control.clone(), mem::take(&mut self.stations)));
        }
        let board = &self.control.board;
        for station in self.stations.drain(..).flatten() {
            let busy = station.busy(board).as_nanos() as u64;
            board.progress[station.node].busy_ns.store(busy, SeqCst);
            let name = &board.nodes[station.node].name;
            discard(name, station).unwrap_or_else(|error| self.control.abort(error));
        }
    }
}

//! What a CPU block sees in one call.

use std::any::type_name;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use bytemuck::Pod;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use smallvec::SmallVec;

use super::ring::Ring;
use super::{BlockResult, Cause, RingHandle};

/// A CPU block's windows on its rings. Each is one slice, wherever the ring wraps.
///
/// They cannot be kept beyond the call:
///
/// ```compile_fail,E0521
/// # use doorbell::flow::{Block, CpuWork, Item, Shape};
/// let mut kept: Vec<&[u8]> = Vec::new();
/// let keep = move |work: &mut CpuWork| Ok(kept.push(work.input(0)?));
/// let block = Block::cpu("keep", Shape::new().input(Item::U8, 1), keep);
/// ```
#[derive(Debug)]
pub struct CpuWork<'w> {
    pub(super) steps: usize,
    pub(super) position: u64,
    pub(super) inputs: SmallVec<[&'w [u8]; 2]>,
    pub(super) outputs: SmallVec<[Produced<'w>; 2]>,
    pub(super) rings: SmallVec<[&'w Arc<Ring>; 4]>,
    pub(super) ended: bool,
    /// Becomes readable when the flow wants no more of this block.
    pub(super) hangup: BorrowedFd<'w>,
}

#[derive(Debug)]
pub(super) struct Produced<'w> {
    pub window: &'w mut [u8],
    pub item_size: usize,
    /// How many of its items go downstream.
    pub items: usize,
}

impl<'w> CpuWork<'w> {
    /// How many steps to do. It is at least 1.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// How many steps came before these.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// An input's history and then its new items. `u8` gives the bytes of any type.
    pub fn input<T: Pod>(&self, port: usize) -> BlockResult<&'w [T]> {
        let window = self.inputs.get(port).ok_or_else(|| no_port("input", port))?;
        bytemuck::try_cast_slice(window).map_err(|_| not_of::<T>("input", port))
    }

    /// Room for an output's items. It holds whatever the ring held.
    pub fn output<T: Pod>(&mut self, port: usize) -> BlockResult<&mut [T]> {
        let output = self.outputs.get_mut(port).ok_or_else(|| no_port("output", port))?;
        bytemuck::try_cast_slice_mut(output.window).map_err(|_| not_of::<T>("output", port))
    }

    /// The inputs' rings and then the outputs', for views in another language, which may outlive
    /// the call.
    pub fn rings(&self) -> impl Iterator<Item = RingHandle> {
        self.rings.iter().map(|&ring| RingHandle(ring.clone()))
    }

    /// Passes on only the first `items` of an output, for a block whose rate varies. Inputs are
    /// always used up.
    pub fn truncate(&mut self, port: usize, items: usize) -> BlockResult {
        let output = self.outputs.get_mut(port).ok_or_else(|| no_port("output", port))?;
        let room = output.window.len() / output.item_size;
        if items > room {
            return Err(
                format!("it gave {items} items to output {port}, with room for {room}").into()
            );
        }
        output.items = items;
        Ok(())
    }

    /// Makes this call the block's last. Its outputs are still passed on.
    pub fn end(&mut self) {
        self.ended = true;
    }

    /// Sleeps until `file` is ready, and gives `false` if the flow hangs up first.
    pub(super) fn wait_for(&self, file: BorrowedFd<'_>, ready: PollFlags) -> io::Result<bool> {
        let mut watched = [PollFd::new(self.hangup, PollFlags::POLLIN), PollFd::new(file, ready)];
        loop {
            match poll(&mut watched, PollTimeout::NONE) {
                Ok(_) => return Ok(watched[0].any() == Some(false)),
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
    }
}

pub(super) fn no_port(side: &str, port: usize) -> Cause {
    format!("it has no {side} {port}").into()
}

fn not_of<T>(side: &str, port: usize) -> Cause {
    format!("{side} {port} does not hold items of {}", type_name::<T>()).into()
}

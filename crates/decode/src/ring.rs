//! A channel's ring (GPFIFO), and the doorbell that announces its new entries.
//!
//! Layouts: `GP_ENTRY` in open-gpu-kernel-modules' clc86f.h, `NV_CHANNEL_ALLOC_PARAMS` in its
//! alloc_channel.h, and dev_usermode.ref.txt in open-gpu-doc.

use serde::{Deserialize, Serialize};

use super::ioctl::is_card;
use super::tables::Branch;
use super::{bits, u32_at, u64_at};

/// The size of the USERMODE range of registers, which a process may map.
const DOORBELL_PAGE_SIZE: u64 = 64 << 10;
/// NOTIFY_CHANNEL_PENDING's offset in that range.
pub const DOORBELL: u64 = 0x90;
/// ERR_CONT's. It is read-only, and has bits for the errors that the GPU has contained: the
/// kernel driver's nv_gpu_ops.c reads those of ECC and NVLink there.
pub const ERROR_CONTAINMENT: u64 = 0x94;
/// GP_PUT's offset in USERD: the slot that the driver will fill next.
pub const PUT: u64 = 0x8c;
/// How much of a channel's parameters [`Channel::allocated`] reads.
pub const PARAMETERS_SIZE: usize = 80;

/// The name of another register in that range, from open-gpu-kernel-modules' turing/tu102/dev_vm.h.
pub fn register_name(offset: u64) -> Option<&'static str> {
    match offset {
        0x80 => Some("TIME_0"),
        0x84 => Some("TIME_1"),
        ERROR_CONTAINMENT => Some("ERR_CONT"),
        _ => None,
    }
}

/// libcuda maps the doorbell's registers, and nothing else, write-only from the card's node.
pub fn is_doorbell_page(node: &str, protection: u32, length: u64) -> bool {
    is_card(node) && protection == libc::PROT_WRITE as u32 && length == DOORBELL_PAGE_SIZE
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// Points at a stretch of the pushbuffer.
    Commands { address: u64, words: u32 },
    /// Gives the address bits above 40 for the entries after it, from Hopper on.
    SetBase(u64),
    /// Any other entry with no commands.
    Control,
}

impl Entry {
    pub fn decode(entry: u64, base: u64) -> Self {
        const SET_PB_SEGMENT_EXTENDED_BASE: u32 = 4;
        let (low, high) = (entry as u32, (entry >> 32) as u32);
        match (bits(high, 30, 10), bits(high, 7, 0)) {
            (0, SET_PB_SEGMENT_EXTENDED_BASE) => Self::SetBase(u64::from(bits(low, 24, 8)) << 40),
            (0, _) => Self::Control,
            (words, upper) => {
                let address = base | u64::from(upper) << 32 | u64::from(low & !3);
                Self::Commands { address, words }
            }
        }
    }
}

/// A queue of work that the GPU reads: a ring of entries, each pointing at command words.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Channel {
    pub class: u32,
    pub ring: u64,
    pub slots: u32,
    /// The channel's control block, in which the driver tells the GPU how far the ring is filled.
    #[serde(default)]
    pub userd: Option<u64>,
    /// The classes of the engines that were allocated on it.
    pub engines: Vec<u32>,
    /// What is stored to the doorbell to name this channel.
    pub token: Option<u32>,
}

impl Channel {
    /// From the parameters that allocated it.
    pub fn allocated(class: u32, parameters: &[u8], branch: Branch) -> Option<Self> {
        /// The driver maps the memory that holds its rings at a multiple of this.
        const ALIGNMENT: u64 = 2 << 20;
        let (ring, slots) = (u64_at(parameters, 8)?, u32_at(parameters, 16)?);
        let (memory, offset) = branch.userd_fields();
        // USERD is given as an offset in some memory, with no address. libcuda puts it just behind
        // the ring, which holds if that is the same memory and the offset agrees.
        let behind = ring.wrapping_add(8 * u64::from(slots));
        let is_behind = u32_at(parameters, memory)? == u32_at(parameters, 4)?
            && u64_at(parameters, offset)? == behind % ALIGNMENT;
        Some(Self { class, ring, slots, userd: is_behind.then_some(behind), ..Self::default() })
    }
}

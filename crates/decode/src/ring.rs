//! A channel's ring (GPFIFO), and the doorbell that announces its new entries.
//!
//! Layouts: `GP_ENTRY` in open-gpu-kernel-modules' clc86f.h, `NV_CHANNEL_ALLOC_PARAMS` in its
//! alloc_channel.h, and dev_usermode.ref.txt in open-gpu-doc.

use serde::{Deserialize, Serialize};

use super::ioctl::is_card;
use super::{bits, u32_at, u64_at};

/// The size of the USERMODE range of registers, which a process may map.
const DOORBELL_PAGE_SIZE: u64 = 64 << 10;
/// NOTIFY_CHANNEL_PENDING's offset in that range.
pub const DOORBELL: u64 = 0x90;
/// How much of a channel's parameters [`ring_of`] reads.
pub const PARAMETERS_SIZE: usize = 20;

/// libcuda maps the doorbell's registers, and nothing else, write-only from the card's node.
pub fn is_doorbell_page(node: &str, protection: u32, length: u64) -> bool {
    is_card(node) && protection == libc::PROT_WRITE as u32 && length == DOORBELL_PAGE_SIZE
}

/// The ring's address and its number of slots, from the parameters that allocated its channel.
pub fn ring_of(parameters: &[u8]) -> Option<(u64, u32)> {
    Some((u64_at(parameters, 8)?, u32_at(parameters, 16)?))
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
    /// The classes of the engines that were allocated on it.
    pub engines: Vec<u32>,
    /// What is stored to the doorbell to name this channel.
    pub token: Option<u32>,
}

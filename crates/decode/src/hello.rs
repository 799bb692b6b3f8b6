//! The two questions that the control node answers for anyone: its version, and its cards.
//!
//! Layouts: `nv_ioctl_rm_api_version_t` and `nv_ioctl_card_info_t` in open-gpu-kernel-modules'
//! nv-ioctl.h. They are the same in every release in branches.tsv.

use serde::Serialize;

use super::ioctl::Driver;
use super::{bytes_at, u32_at, u64_at};
use crate::until_nul;

pub const CHECK_VERSION_STR: u8 = 210;
pub const VERSION_SIZE: usize = 72;
/// NV_RM_API_VERSION_CMD_QUERY: tell the version, and compare it with nothing.
pub const VERSION_QUERY: u8 = b'2';
pub const CARD_INFO: u8 = 200;
pub const CARD_SIZE: usize = 72;
/// NV_MAX_DEVICES.
pub const MOST_CARDS: usize = 32;

/// `_IOWR('F', number, size)`.
pub const fn request(number: u8, size: usize) -> u32 {
    0xc000_4600 | (size as u32) << 16 | number as u32
}

/// The version in a finished version check, if that is what this is.
pub fn version(node: &str, code: u32, argument: &[u8]) -> Option<String> {
    if code != request(CHECK_VERSION_STR, VERSION_SIZE)
        || Driver::of(node) != Driver::ResourceManager
    {
        return None;
    }
    Some(until_nul(argument.get(8..VERSION_SIZE)?)).filter(|text| is_version(text))
}

pub fn is_version(text: &str) -> bool {
    text.contains('.') && text.split('.').all(|part| part.parse::<u32>().is_ok())
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Card {
    pub address: String,
    /// Vendor and device: `10de:2330`.
    pub id: String,
    pub node: String,
    /// The size of the BAR that holds the registers, the doorbell among them.
    pub register_bytes: u64,
    /// The size of the BAR that is a window on device memory.
    pub window_bytes: u64,
}

/// The valid cards in the answer to NV_ESC_CARD_INFO.
pub fn cards(answer: &[u8]) -> Vec<Card> {
    answer.chunks_exact(CARD_SIZE).filter(|card| card[0] != 0).filter_map(card).collect()
}

fn card(bytes: &[u8]) -> Option<Card> {
    let [bus, slot, function] = bytes_at(bytes, 8)?;
    let ids = u32_at(bytes, 12)?;
    Some(Card {
        address: format!("{:04x}:{bus:02x}:{slot:02x}.{function:x}", u32_at(bytes, 4)?),
        id: format!("{:04x}:{:04x}", ids & 0xffff, ids >> 16),
        node: format!("/dev/nvidia{}", u32_at(bytes, 56)?),
        register_bytes: u64_at(bytes, 32)?,
        window_bytes: u64_at(bytes, 48)?,
    })
}

//! Raw bytes to names and fields. These functions touch no device and accept any input.
//!
//! What the tables do not have stays a number.
//!
//! It is a part of `doorbell`, and its API may change in any release.

pub mod arguments;
pub mod commands;
pub mod effects;
pub mod hello;
pub mod ioctl;
pub mod nvgpu;
pub mod qmd;
pub mod ring;
pub mod tables;
pub mod uploads;

use std::fmt;

use serde::Serialize;

/// A number, with its name if the tables have one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Named {
    pub number: u32,
    pub name: Option<&'static str>,
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name {
            Some(name) => f.write_str(name),
            None => write!(f, "{:#x}", self.number),
        }
    }
}

fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

pub fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes_at(bytes, offset).map(u32::from_le_bytes)
}

pub fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    bytes_at(bytes, offset).map(u64::from_le_bytes)
}

/// Bits `high` to `low` of `word`, as NVIDIA's headers write a field: `high:low`.
fn bits(word: u32, high: u32, low: u32) -> u32 {
    word >> low & u32::MAX >> (31 - (high - low))
}

/// The text in a fixed-size C array.
pub fn until_nul(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

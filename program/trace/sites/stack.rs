//! Reads the shim's description of a call's stack.

use crate::trace::shim::protocol::event::{self as wire, Plain};

/// A frame as the shim described it.
pub struct Frame {
    pub kind: u32,
    /// A Python line, or a native return address.
    pub number: u64,
    pub file: String,
    pub function: String,
}

pub fn frames(mut bytes: &[u8]) -> Vec<Frame> {
    let next = || {
        let head = wire::Frame::take(&mut bytes)?;
        let mut text = |length: u16| {
            Some(String::from_utf8_lossy(bytes.split_off(..length.into())?).into_owned())
        };
        let (file, function) = (text(head.file_length)?, text(head.function_length)?);
        Some(Frame { kind: head.kind, number: head.number, file, function })
    };
    std::iter::from_fn(next).collect()
}

//! Telling raw samples, which have no header, from files that are plainly something else.

use crate::kind::Kind;

/// Any file but text and the common binary formats.
pub const RAW_SAMPLES: Kind =
    Kind { name: "raw samples", matches: |head| !is_text(head) && !has_signature(head) };

/// Each with its offset. General detectors also go by two bytes, which samples often match.
const SIGNATURES: [(usize, &[u8]); 16] = [
    (0, b"\x7fELF"),
    (0, b"\x93NUMPY"),
    (0, b"PK\x03\x04"),
    (0, b"\x89PNG"),
    (0, b"\x89HDF"),
    (0, b"%PDF-"),
    (0, b"RIFF"),
    (0, b"fLaC"),
    (0, b"GGUF"),
    (0, b"PAR1"),
    (0, b"SQLite"),
    // gzip, zstd and xz.
    (0, b"\x1f\x8b\x08"),
    (0, b"\x28\xb5\x2f\xfd"),
    (0, b"\xfd7zXZ"),
    // safetensors: the top of a header's length, and its start.
    (4, b"\0\0\0\0{\""),
    (257, b"ustar"),
];

fn has_signature(head: &[u8]) -> bool {
    SIGNATURES.iter().any(|(at, bytes)| head.get(*at..).is_some_and(|rest| rest.starts_with(bytes)))
}

fn is_text(head: &[u8]) -> bool {
    let is_plain = |byte: &u8| !byte.is_ascii_control() || b"\t\n\x0c\r\x1b".contains(byte);
    // The head may end inside a character. Older encodings are mostly ASCII.
    let is_utf8 = str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none());
    let is_mostly_ascii = head.iter().filter(|byte| !byte.is_ascii()).count() * 8 <= head.len();
    // A constant signal may read as text: 0.54 is "q=\n?". A sample has 2, 4 or 8 bytes.
    let is_constant =
        head.len().is_multiple_of(2) && head.iter().zip(head.iter().skip(8)).all(|(a, b)| a == b);
    head.iter().all(is_plain) && (is_utf8 || is_mostly_ascii) && !is_constant
}

//! Checking a fatbin before the driver reads it, for the same reason as a [cubin](super::cubin).
//!
//! It is a header and then entries, each a header of its own and a cubin, PTX or other code. NVIDIA
//! publishes only the first header; the entries' here are as CUDA 13's `fatbinary` writes them.

use object::elf::ELFMAG;

const MAGIC: u64 = 0xba55_ed50;
const HEADER_SIZE: u64 = 16;
const LEAST_ENTRY_HEADER_SIZE: u64 = 64;
const KIND_CUBIN: u64 = 2;

/// The error says what is wrong.
type Checked<T = ()> = Result<T, String>;

fn part<'a>(bytes: &'a [u8], start: u64, len: u64, what: &str) -> Checked<&'a [u8]> {
    let range = start.checked_add(len).map(|end| start as usize..end as usize);
    range.and_then(|range| bytes.get(range)).ok_or_else(|| format!("{what} runs past the end"))
}

fn number(header: &[u8], start: u64, len: u64) -> Checked<u64> {
    let bytes = part(header, start, len, "a header")?;
    Ok(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// `file` must be aligned to 8 bytes.
pub(super) fn check(file: &[u8]) -> Checked {
    if number(file, 0, 4)? != MAGIC || number(file, 6, 2)? != HEADER_SIZE {
        return Err("it does not start as `nvcc -fatbin` starts one".into());
    }
    let mut entries = part(file, HEADER_SIZE, number(file, 8, 8)?, "its list of entries")?;
    while !entries.is_empty() {
        entries = &entries[check_entry(entries)?..];
    }
    Ok(())
}

/// Gives the length of the first entry.
fn check_entry(entries: &[u8]) -> Checked<usize> {
    let (header_size, code_size) = (number(entries, 4, 4)?, number(entries, 8, 8)?);
    if header_size < LEAST_ENTRY_HEADER_SIZE || (header_size | code_size) % 8 != 0 {
        return Err("an entry's sizes are too small, or not aligned".into());
    }
    let header = part(entries, 0, header_size, "an entry's header")?;
    let code = part(entries, header_size, code_size, "an entry's code")?;
    let text_at = |at, what| part(header, number(header, at, 4)?, number(header, at + 4, 4)?, what);
    text_at(32, "an entry's name")?;
    match number(header, 20, 4)? {
        0 => {}
        options => _ = text_at(options, "an entry's list of options")?,
    }
    let compressed = part(code, 0, number(header, 16, 4)?, "an entry's compressed code")?;
    if code.starts_with(&ELFMAG) || (number(header, 0, 2)? == KIND_CUBIN && compressed.is_empty()) {
        super::cubin::check(code).map_err(|fault| format!("in one of its cubins, {fault}"))?;
    }
    Ok(header.len() + code.len())
}

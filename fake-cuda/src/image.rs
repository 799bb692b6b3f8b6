//! What the fake reads of a module: PTX's version, each kernel's parameters, and the variables.

use std::ffi::{CStr, c_void};

use doorbell_sys::*;

use crate::state::Outcome;

const FATBIN_MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const KIND_PTX: u16 = 1;

/// The PTX that `image` is, or that a fatbin holds uncompressed.
pub unsafe fn ptx(image: *const c_void) -> Outcome<String> {
    unsafe {
        let text = CStr::from_ptr(image.cast());
        if text.to_bytes().starts_with(b"\x7fELF") {
            return Err(CUDA_ERROR_NO_BINARY_FOR_GPU);
        }
        if !text.to_bytes().starts_with(&FATBIN_MAGIC) {
            return Ok(text.to_string_lossy().into());
        }
        let mut entry = image.byte_add(16);
        let end = entry.byte_add(*image.byte_add(8).cast::<usize>());
        while entry < end {
            let code = entry.byte_add(*entry.byte_add(4).cast::<u32>() as usize);
            if *entry.cast::<u16>() == KIND_PTX && *entry.byte_add(16).cast::<u32>() == 0 {
                return Ok(CStr::from_ptr(code.cast()).to_string_lossy().into());
            }
            entry = code.byte_add(*entry.byte_add(8).cast::<usize>());
        }
        Err(CUDA_ERROR_NO_BINARY_FOR_GPU)
    }
}

/// 10 × major + minor.
pub fn version(ptx: &str) -> Option<u32> {
    ptx.split_once(".version ")?.1.split_whitespace().next()?.replace('.', "").parse().ok()
}

/// The size of an item and their number, in `.param .u64 name` or `.global .align 8 .b8 name[64]`.
fn items(text: &str) -> Option<(usize, usize)> {
    let bits: usize =
        text.split_whitespace().find_map(|word| word.strip_prefix('.')?.get(1..)?.parse().ok())?;
    let count = text
        .split_once('[')
        .map_or(Some(1), |(_, rest)| rest.trim().trim_end_matches(']').parse().ok())?;
    Some((bits / 8, count))
}

/// Each with the sizes of its parameters.
pub fn kernels(ptx: &str) -> Option<Vec<(String, Vec<usize>)>> {
    let entries = ptx.split(".entry ").skip(1).map(|entry| {
        let (name, parameters) = entry.split_once(')')?.0.split_once('(')?;
        let parameters = parameters.split(',').filter(|text| !text.trim().is_empty());
        let sizes = parameters.map(|text| items(text).map(|(size, count)| size * count));
        Some((name.trim().to_owned(), sizes.collect::<Option<_>>()?))
    });
    entries.collect()
}

/// The first bytes of the variable `name`. One whose value is more than numbers is not found.
pub fn variable(ptx: &str, name: &str) -> Option<Vec<u8>> {
    ptx.lines().find_map(|line| {
        let line = line.split_once(';')?.0;
        let (declared, values) = line.split_once('=').unwrap_or((line, ""));
        let mut words = declared.split_whitespace();
        words.find(|word| [".global", ".const"].contains(word))?;
        words.last()?.split('[').next().filter(|&found| found == name)?;
        let ((size, count), mut bytes) = (items(declared)?, Vec::new());
        for value in values.split(['{', '}', ',', ' ']).filter(|value| !value.is_empty()) {
            let value = match value.get(..2) {
                Some("0f" | "0d" | "0x") => i128::from_str_radix(&value[2..], 16),
                _ => value.parse(),
            };
            bytes.extend(&value.ok()?.to_le_bytes()[..size]);
        }
        bytes.resize(size * count, 0);
        Some(bytes)
    })
}

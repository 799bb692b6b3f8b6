//! The header of a safetensors file: its length in eight bytes, and then JSON, which the format's
//! own crate reads, checks and writes.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Display;
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::error::from_io;
use crate::files::borrow_file;

const LENGTH_BYTES: usize = 8;
/// The format's limit, which the crate applies only to a file that is wholly in memory.
const LONGEST: usize = 100_000_000;

type Notes = Option<HashMap<String, String>>;
/// A name, a type as the format spells it, and a shape.
type Tensor = (String, String, Vec<usize>);

/// The file's metadata, and its tensors in order, each with its offset in the file.
#[pyfunction]
pub fn read_header(
    py: Python<'_>,
    descriptor: RawFd,
    name: &str,
) -> PyResult<(Notes, Vec<(Tensor, usize)>)> {
    let file = borrow_file(descriptor);
    let failed = |cause| from_io(&cause, format!("cannot read {name}: {cause}"));
    let refuse = |why: String| Err(PyValueError::new_err(format!("{name} {why}")));
    let read = |offset: usize, size| {
        let mut bytes = vec![0; size];
        py.detach(|| file.read_exact_at(&mut bytes, offset as u64)).map(|()| bytes).map_err(failed)
    };
    let size = file.metadata().map_err(failed)?.len() as usize;
    let cut_short = |part: &str, end: usize| {
        refuse(format!(
            "is cut short: it has {size} bytes, and its {part} should end at {end}. Fetch or save it again."
        ))
    };
    if size < LENGTH_BYTES {
        return cut_short("header's length", LENGTH_BYTES);
    }
    let first = read(0, LENGTH_BYTES)?;
    let length = usize::from_le_bytes(first[..].try_into()?);
    if length > LONGEST {
        return refuse(why_too_long(&first, length));
    }
    let start = LENGTH_BYTES + length;
    if size < start {
        return cut_short("header", start);
    }
    let header: Metadata = match serde_json::from_slice(&read(LENGTH_BYTES, length)?) {
        Ok(header) => header,
        // The crate's words for this do not say what is invalid about the offset.
        Err(error) if error.to_string().starts_with("invalid offset") => {
            return refuse(format!(
                "has a bad header, whose tensors overlap or leave a gap: {error}"
            ));
        }
        Err(error) => return refuse(format!("has a bad header: {error}")),
    };
    let end = start.saturating_add(header.data_len());
    if size < end {
        return cut_short("tensors", end);
    }
    if size > end {
        return refuse(format!(
            "has {} bytes after its last tensor, which is not allowed",
            size - end
        ));
    }
    let entry = |(name, info): (String, &TensorInfo)| {
        ((name, info.dtype.to_string(), info.shape.clone()), start + info.data_offsets.0)
    };
    let mut tensors: Vec<_> = header.tensors().into_iter().map(entry).collect();
    tensors.sort_by(|(a, at_a), (b, at_b)| (at_a, &a.0).cmp(&(at_b, &b.0)));
    Ok((header.metadata().clone(), tensors))
}

fn why_too_long(first: &[u8], length: usize) -> String {
    match first {
        b"version " => "is a Git LFS pointer, and not the file itself. Run `git lfs pull`.".into(),
        [b'P', b'K', 3, 4, ..] => "is a zip archive, as torch.save writes. Use torch.load.".into(),
        _ => format!(
            "is damaged, or is not a safetensors file: its header would have {length} bytes, which is too \
             large. The limit is {LONGEST}."
        ),
    }
}

/// What a file of these tensors starts with, and the offset of each in it.
#[pyfunction]
pub fn make_header(tensors: Vec<Tensor>, notes: Notes) -> PyResult<(Vec<u8>, Vec<usize>)> {
    fn invalid(error: impl Display) -> PyErr {
        PyValueError::new_err(format!("these tensors cannot be saved: {error}"))
    }
    let mut typed = Vec::new();
    for (index, (name, dtype, shape)) in tensors.into_iter().enumerate() {
        let dtype: Dtype = serde_json::from_value(dtype.into()).map_err(invalid)?;
        typed.push((index, name, dtype, shape));
    }
    // With the widest types first, every tensor is aligned for a reader that maps the file.
    typed.sort_by_key(|&(_, _, dtype, _)| Reverse(dtype.bitsize()));
    let (mut offsets, mut end) = (vec![0; typed.len()], 0);
    let place = |(index, name, dtype, shape): (usize, String, Dtype, Vec<usize>)| {
        offsets[index] = end;
        end += shape.iter().product::<usize>() * dtype.bitsize() / 8;
        (name, TensorInfo { dtype, shape, data_offsets: (offsets[index], end) })
    };
    // The crate writes broken JSON for empty metadata and no tensors.
    let notes = notes.filter(|notes| !notes.is_empty());
    let header = Metadata::new(notes, typed.into_iter().map(place).collect()).map_err(invalid)?;
    let mut json = serde_json::to_vec(&header).map_err(invalid)?;
    json.resize(json.len().next_multiple_of(LENGTH_BYTES), b' ');
    if json.len() > LONGEST {
        return Err(invalid(format!(
            "the header would be too large. The limit is {LONGEST} bytes."
        )));
    }
    let bytes = [&json.len().to_le_bytes()[..], &json].concat();
    offsets.iter_mut().for_each(|offset| *offset += bytes.len());
    Ok((bytes, offsets))
}

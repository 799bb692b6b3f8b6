//! Ranges of open files, to and from addresses.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::fs::FileExt;

use doorbell::driver::DeviceSlice;
use pyo3::prelude::*;

use crate::copy::{After, on_host};
use crate::error::from_io;

/// A descriptor, an offset in its file, an address, and a size.
type Range = (RawFd, u64, u64, usize);

pub fn borrow_file(descriptor: RawFd) -> ManuallyDrop<File> {
    // SAFETY: the module's caller has opened it and closes it afterwards, and this never does.
    ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) })
}

fn borrow_files(ranges: &[Range]) -> BTreeMap<RawFd, ManuallyDrop<File>> {
    ranges.iter().map(|&(descriptor, ..)| (descriptor, borrow_file(descriptor))).collect()
}

/// Reads the ranges to the GPU as one stream.
#[pyfunction]
pub fn load(py: Python<'_>, after: After, ranges: Vec<Range>) -> PyResult<()> {
    let files = borrow_files(&ranges);
    after.run(py, |copier, stream| {
        let ends = |&(descriptor, offset, address, size): &Range| {
            // SAFETY: the caller holds an array of that size there.
            let to = unsafe { DeviceSlice::<u8>::borrow_raw(stream.gpu(), address, size) };
            (&*files[&descriptor], offset, to)
        };
        copier.load_ranges(stream, ranges.iter().map(ends))
    })
}

/// Writes the ranges from the GPU as one stream.
#[pyfunction]
pub fn save(py: Python<'_>, after: After, ranges: Vec<Range>) -> PyResult<()> {
    let files = borrow_files(&ranges);
    after.run(py, |copier, stream| {
        let ends = |&(descriptor, offset, address, size): &Range| {
            // SAFETY: the caller holds an array of that size there.
            let from = unsafe { DeviceSlice::<u8>::borrow_raw(stream.gpu(), address, size) };
            (from, &*files[&descriptor], offset)
        };
        copier.save_ranges(stream, ranges.iter().map(ends))
    })
}

#[pyfunction]
pub fn read_to_host(py: Python<'_>, range: Range) -> PyResult<()> {
    // SAFETY: the caller holds a writable array of that size there.
    with_host(py, "read", range, |file, to, offset| file.read_exact_at(unsafe { &mut *to }, offset))
}

#[pyfunction]
pub fn write_from_host(py: Python<'_>, range: Range) -> PyResult<()> {
    // SAFETY: the caller holds an array of that size there.
    with_host(py, "write", range, |file, from, offset| file.write_all_at(unsafe { &*from }, offset))
}

/// This needs no GPU, and so works in a forked child.
fn with_host(
    py: Python<'_>,
    verb: &str,
    (descriptor, offset, address, size): Range,
    access: impl FnOnce(&File, *mut [u8], u64) -> io::Result<()> + Send,
) -> PyResult<()> {
    py.detach(|| access(&borrow_file(descriptor), on_host(address as usize, size), offset)).map_err(
        |cause| {
            let text =
                format!("cannot {verb} {size} bytes at offset {offset} of the file: {cause}");
            from_io(&cause, text)
        },
    )
}

//! Loading a file straight into device memory.
//!
//! The threads `pread` into the pinned ring. A mapping would be slower, for its page faults, and
//! would raise SIGBUS if the file shrank.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::slice;

use bytemuck::Pod;

use super::Copier;
use super::staging_ring::StagedPiece;
use crate::driver::{DeviceSlice, Error, Result, Stream};

impl Copier {
    /// Fills `to` from `file`, starting at byte `offset`, after the work that is in `stream`. It
    /// returns when the data has arrived, and leaves the file's position alone.
    ///
    /// A file that is too short is an error, and `to` is untouched. One that shrinks or fails to
    /// read midway is an error too, and leaves `to` partly written.
    pub fn load<'a, T: Pod>(
        &self,
        stream: &Stream,
        file: &File,
        offset: u64,
        to: impl Into<DeviceSlice<'a, T>>,
    ) -> Result<()> {
        let to = to.into().as_bytes();
        self.check_on_gpu(stream, to)?;
        let failed = |at: u64, len: usize, cause| {
            Error::io(format!("read {len} bytes at offset {at} of the file"))(cause)
        };
        let short = |text: String| io::Error::new(ErrorKind::UnexpectedEof, text);
        let metadata = file.metadata().map_err(|cause| failed(offset, to.len(), cause))?;
        // A device file has no length to check against.
        let available = if metadata.is_file() { metadata.len() } else { i64::MAX as u64 };
        if offset.checked_add(to.len() as u64).is_none_or(|end| end > available) {
            return Err(failed(offset, to.len(), short(format!("it has only {available} bytes"))));
        }
        let read = |StagedPiece { bytes, ring, .. }| {
            let at = offset + bytes.start as u64;
            // SAFETY: this call has that much of the ring to itself.
            file.read_exact_at(unsafe { slice::from_raw_parts_mut(ring, bytes.len()) }, at).map_err(
                |cause| match cause.kind() {
                    ErrorKind::UnexpectedEof => {
                        failed(at, bytes.len(), short("it ends before that".into()))
                    }
                    _ => failed(at, bytes.len(), cause),
                },
            )
        };
        self.with_ring(stream, |staging, pool| staging.upload(pool, &read, to))
    }
}

//! Moving ranges of files straight to and from device memory.
//!
//! The threads `pread` into the pinned ring: a mapping would be slower, for its page faults, and
//! would raise SIGBUS if the file shrank. They write from it by `pwrite`, or to a [`MappedEnd`].

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::slice;
use std::sync::OnceLock;

use bytemuck::Pod;
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, FcntlArg, OFlag, fallocate, fcntl};

use super::engine::{Direction, Helpers, Plan, StagedPiece};
use super::mapped::MappedEnd;
use super::parts::{Overlap, Parts};
use super::staging_ring::Staged;
use super::{Copier, direct};
use crate::driver::{DeviceSlice, Error, Result, Stream};
use doorbell_host::units::MIB;

/// The size of one direct read, or one write.
const REQUEST: usize = 2 * MIB;
/// Direct reads need this much to read, and this many workers, to keep the disk's queue full.
const SMALLEST_DIRECT: usize = 32 * MIB;
const LEAST_DIRECT_WORKERS: usize = 3;
/// `pwrite`s to one file take turns on its lock, so more workers than this only wait.
const MOST_WRITERS: usize = 3;
/// At how many places a load is looked for in the page cache.
const PROBES: usize = 8;

/// A range of a file, and the device memory of its size.
#[derive(Clone, Copy)]
struct FileRange<'a> {
    file: &'a File,
    offset: u64,
    on_gpu: DeviceSlice<'a, u8>,
}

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
        self.load_ranges(stream, [(file, offset, to.into())])
    }

    /// [`Copier::load`] for a list of files, offsets and device slices, as one stream. If any file
    /// is too short, nothing is copied.
    pub fn load_ranges<'f, 'd, T: Pod>(
        &self,
        stream: &Stream,
        ranges: impl IntoIterator<Item = (&'f File, u64, DeviceSlice<'d, T>)>,
    ) -> Result<()> {
        let ranges = self.file_ranges(stream, ranges, FileRange::check_readable)?;
        let total = ranges.iter().map(|range| range.on_gpu.len()).sum();
        let helpers = self.helpers(total);
        let direct = self.direct_files(&ranges, total, helpers);
        let next_start = |on_gpu: &Parts<_>, range: &FileRange<'_>| match direct.is_empty() {
            true => on_gpu.next_start(range.on_gpu.as_raw()),
            // Each range gets whole blocks of the ring, laid out as they are in the file.
            false => {
                on_gpu.len().next_multiple_of(direct::BLOCK) + range.offset as usize % direct::BLOCK
            }
        };
        let read = |file: &File, offset, bytes: *mut u8, len| {
            let direct = direct.get(&file.as_raw_fd()).and_then(Option::as_ref);
            // SAFETY: this call has that much of the ring to itself, and for a direct read its blocks.
            unsafe {
                if direct.is_some_and(|direct| direct::read(direct, offset, bytes, len)) {
                    return Ok(());
                }
                file.read_exact_at(slice::from_raw_parts_mut(bytes, len), offset)
            }
            .map_err(|cause| match cause.kind() {
                ErrorKind::UnexpectedEof => too_short("it ends before that".into()),
                _ => cause,
            })
        };
        let request = (!direct.is_empty()).then_some(REQUEST);
        self.stream_files(stream, (Direction::Up, helpers, request), &ranges, next_start, read)
    }

    /// Writes `from` to `file`, starting at byte `offset`, after the work that is in `stream`. The
    /// file grows as needed, and keeps its position and its other bytes. As after any write, the
    /// data is on the disk only once [`File::sync_data`] has returned.
    ///
    /// Room is reserved first, so on most file systems a full disk is an error that leaves the
    /// file's bytes as they were. A failure midway leaves the range partly written, and the file may
    /// have its full length before it has all its bytes.
    pub fn save<'a, T: Pod>(
        &self,
        stream: &Stream,
        from: impl Into<DeviceSlice<'a, T>>,
        file: &File,
        offset: u64,
    ) -> Result<()> {
        self.save_ranges(stream, [(from.into(), file, offset)])
    }

    /// [`Copier::save`] for a list of device slices, files and offsets, as one stream. Where
    /// ranges overlap, either may win.
    pub fn save_ranges<'f, 'd, T: Pod>(
        &self,
        stream: &Stream,
        ranges: impl IntoIterator<Item = (DeviceSlice<'d, T>, &'f File, u64)>,
    ) -> Result<()> {
        let ranges = ranges.into_iter().map(|(from, file, offset)| (file, offset, from));
        let ranges = self.file_ranges(stream, ranges, FileRange::check_writable)?;
        ranges.iter().try_for_each(FileRange::reserve)?;
        let helpers = self.helpers(ranges.iter().map(|range| range.on_gpu.len()).sum());
        let mapped =
            if helpers.count() > MOST_WRITERS { mapped_ends(&ranges) } else { HashMap::new() };
        let helpers = if mapped.is_empty() { helpers.at_most(MOST_WRITERS) } else { helpers };
        let next_start =
            |on_gpu: &Parts<_>, range: &FileRange<'_>| on_gpu.next_start(range.on_gpu.as_raw());
        let write = |file: &File, offset, bytes: *mut u8, len| {
            // SAFETY: this call has that much of the ring to itself.
            let bytes = unsafe { slice::from_raw_parts(bytes, len) };
            match mapped.get(&file.as_raw_fd()) {
                Some(end) if end.write(offset, bytes) => Ok(()),
                _ => file.write_all_at(bytes, offset),
            }
        };
        let how = (Direction::Down, helpers, Some(REQUEST));
        self.stream_files(stream, how, &ranges, next_start, write)
    }

    /// Checks every range, and keeps those that are not empty.
    fn file_ranges<'a, 'f: 'a, 'd: 'a, T: Pod>(
        &self,
        stream: &Stream,
        ranges: impl IntoIterator<Item = (&'f File, u64, DeviceSlice<'d, T>)>,
        check: impl Fn(&FileRange<'a>) -> Result<()>,
    ) -> Result<Vec<FileRange<'a>>> {
        let mut checked = Vec::new();
        for (file, offset, on_gpu) in ranges {
            let range = FileRange { file, offset, on_gpu: on_gpu.as_bytes() };
            self.check_on_gpu(stream, range.on_gpu)?;
            check(&range)?;
            checked.extend(Some(range).filter(|range| !range.on_gpu.is_empty()));
        }
        Ok(checked)
    }

    /// Each file opened for direct reads, or none at all where the page cache is the quicker way.
    fn direct_files(
        &self,
        ranges: &[FileRange<'_>],
        total: usize,
        helpers: Helpers<'_>,
    ) -> HashMap<RawFd, Option<File>> {
        // A look starts a small read, so the same places would be found cached the next time.
        let is_uncached = |_: &usize| {
            let mut at = fastrand::Rng::new().usize(..total);
            let range = ranges.iter().find(|range| {
                at.checked_sub(range.on_gpu.len()).map(|beyond| at = beyond).is_none()
            });
            range.is_some_and(|range| direct::is_uncached(range.file, range.offset + at as u64))
        };
        let mut files = HashMap::new();
        if self.options.direct_reads
            && total >= SMALLEST_DIRECT
            && helpers.count() >= LEAST_DIRECT_WORKERS
            && (0..PROBES).filter(is_uncached).count() > PROBES / 2
        {
            for FileRange { file, .. } in ranges {
                files.entry(file.as_raw_fd()).or_insert_with(|| direct::reopen(file));
            }
        }
        files
    }

    /// Has the threads `access` the files at an offset, for so many bytes of the ring. `request` is
    /// the size of a piece, if the pieces will block.
    fn stream_files<'a>(
        &self,
        stream: &Stream,
        (direction, helpers, request): (Direction, Helpers<'_>, Option<usize>),
        ranges: &[FileRange<'a>],
        next_start: impl Fn(&Parts<DeviceSlice<'a, u8>>, &FileRange<'a>) -> usize,
        access: impl Fn(&File, u64, *mut u8, usize) -> io::Result<()> + Sync,
    ) -> Result<()> {
        let (mut files, mut on_gpu) = (Parts::new(), Parts::new());
        for range in ranges {
            let (start, size) = (next_start(&on_gpu, range), range.on_gpu.len());
            files.put(start, (range.file, range.offset), size);
            on_gpu.put(start, range.on_gpu, size);
        }
        let failure = OnceLock::new();
        let stage = &|piece: &StagedPiece| {
            files.within(piece.bytes.clone()).all(|overlap| {
                let Overlap { place: &(file, start), in_part, in_stretch, len } = overlap;
                let offset = start + in_part as u64;
                access(file, offset, piece.ring.wrapping_add(in_stretch), len)
                    .map_err(|cause| failure.set(failed(direction, offset, len, cause)))
                    .is_ok()
            })
        };
        let plan = Plan::new(direction, on_gpu.len(), self.rings.bytes);
        let plan = request.map_or(plan, |request| plan.with_blocking_pieces(request));
        let staged = Staged { plan, helpers, stage, on_gpu: &on_gpu, in_place: None };
        let result = self.ring_after(stream)?.transfer(staged);
        failure.into_inner().map_or(result, Err)
    }
}

/// The files that are quicker to write through a mapping.
fn mapped_ends(ranges: &[FileRange<'_>]) -> HashMap<RawFd, MappedEnd> {
    let mut spans = HashMap::new();
    for &FileRange { file, offset, on_gpu } in ranges {
        let end = offset + on_gpu.len() as u64;
        let (_, span) = spans.entry(file.as_raw_fd()).or_insert((file, offset..end));
        *span = span.start.min(offset)..span.end.max(end);
    }
    let map = |(descriptor, (file, span))| Some((descriptor, MappedEnd::new(file, span)?));
    spans.into_iter().filter_map(map).collect()
}

impl FileRange<'_> {
    fn end(&self) -> Option<u64> {
        self.offset.checked_add(self.on_gpu.len() as u64).filter(|&end| end <= i64::MAX as u64)
    }

    fn check_readable(&self) -> Result<()> {
        let refuse = |cause| failed(Direction::Up, self.offset, self.on_gpu.len(), cause);
        let metadata = self.file.metadata().map_err(refuse)?;
        // A device file has no length to check against.
        let available = if metadata.is_file() { metadata.len() } else { i64::MAX as u64 };
        match self.end().filter(|&end| end <= available) {
            Some(_) => Ok(()),
            None => Err(refuse(too_short(format!("it has only {available} bytes")))),
        }
    }

    fn refuse_write(&self, cause: impl Into<io::Error>) -> Error {
        failed(Direction::Down, self.offset, self.on_gpu.len(), cause.into())
    }

    fn check_writable(&self) -> Result<()> {
        let flags =
            fcntl(self.file, FcntlArg::F_GETFL).map_err(|cause| self.refuse_write(cause))?;
        let flags = OFlag::from_bits_retain(flags);
        let flaw = match self.end() {
            None => "no file can be that long",
            _ if flags & OFlag::O_ACCMODE == OFlag::O_RDONLY => "it is open for reading only",
            _ if flags.contains(OFlag::O_APPEND) => {
                "it is open for appending, in which mode Linux ignores offsets"
            }
            _ => return Ok(()),
        };
        Err(self.refuse_write(io::Error::new(ErrorKind::InvalidInput, flaw)))
    }

    /// Where room cannot be reserved, a write finds out that there is none.
    fn reserve(&self) -> Result<()> {
        let (offset, len) = (self.offset as _, self.on_gpu.len() as _);
        match fallocate(self.file, FallocateFlags::FALLOC_FL_KEEP_SIZE, offset, len) {
            Err(cause @ (Errno::ENOSPC | Errno::EDQUOT | Errno::EFBIG)) => {
                Err(self.refuse_write(cause))
            }
            _ => Ok(()),
        }
    }
}

fn too_short(text: String) -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, text)
}

fn failed(direction: Direction, offset: u64, len: usize, cause: io::Error) -> Error {
    let verb = if direction == Direction::Up { "read" } else { "write" };
    Error::io(format!("{verb} {len} bytes at offset {offset} of the file"))(cause)
}

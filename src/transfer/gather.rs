//! Many pieces in one submission.
//!
//! The copy engine needs over a microsecond for each piece, however small. A kernel that reads a
//! list needs none, and ordinary memory has to be staged anyway, so it is packed on the way.

use std::ops::Range;

use bytemuck::Pod;

use super::Copier;
use super::engine::Direction;
use super::memory::HostMemory;
use super::parts::Parts;
use super::staging_ring::StagingRing;
use crate::driver::{
    DeviceSlice, Grid, Handle, Kernel, PinnedRanges, PinnedSlice, Result, Stream, same_length,
};
use doorbell_host::units::{KIB, MIB};

/// The mean sizes of pinned pieces for which the kernel is fastest: `bench gather/by-size`.
const KERNEL_SIZES: Range<usize> = 128..512 * KIB;
/// From this mean size, staged pieces get a DMA each, which is quicker than a kernel after them.
const OWN_DMA_SIZE: usize = 256 * KIB;
/// The most that one block of the kernel copies, so that a large piece is shared among several.
const BLOCK_BYTES: usize = 16 * KIB;
/// The device memory that packed pieces pass through.
const SCRATCH_BYTES: usize = 32 * MIB;

/// A way to move the pieces of [`Copier::gather_by`] and [`Copier::scatter_by`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// One kernel reads or writes them where they are.
    Kernel,
    /// The CPU packs them into the ring, and a kernel spreads them if they are apart on the device.
    Packing,
    /// The copy engine takes each.
    Batch,
}

#[derive(Clone)]
struct ListedPiece {
    host: Handle<u8>,
    device: u64,
    size: usize,
}

/// Pieces whose memory is borrowed for as long as this lives, the host's mutably if they go down.
struct PieceList<'a> {
    copier: &'a Copier,
    stream: &'a Stream,
    direction: Direction,
    list: Vec<ListedPiece>,
}

impl Copier {
    /// Copies each host slice to its device slice, after the work that is in `stream`. It returns
    /// when the data has arrived.
    ///
    /// Pieces may have any size and alignment, and be in pinned or ordinary memory. If one has the
    /// wrong length or GPU, nothing is copied. Where destinations overlap, either may win.
    ///
    /// ```
    /// # fn main() -> doorbell::Result<()> {
    /// # fake_cuda::stand_in(env!("OUT_DIR"));
    /// # let gpu = doorbell::Gpu::open(0)?;
    /// # let (copier, stream) = (doorbell::Copier::new(&gpu)?, gpu.stream()?);
    /// let (table, batch) = (vec![0.5f32; 64_000], gpu.alloc(128)?);
    /// copier.gather(&stream, [(&table[640..704], batch.slice(..64)?), (&table[..64], batch.slice(64..)?)])?;
    /// # Ok(()) }
    /// ```
    pub fn gather<'h, 'd, T: Pod>(
        &self,
        stream: &Stream,
        pieces: impl IntoIterator<Item = (&'h [T], DeviceSlice<'d, T>)>,
    ) -> Result<()> {
        self.gather_by(None, stream, pieces)
    }

    /// [`Copier::gather`] the other way: copies each device slice to its host slice.
    pub fn scatter<'h, 'd, T: Pod>(
        &self,
        stream: &Stream,
        pieces: impl IntoIterator<Item = (DeviceSlice<'d, T>, &'h mut [T])>,
    ) -> Result<()> {
        self.scatter_by(None, stream, pieces)
    }

    /// [`Copier::gather`] by a method of your choice, for finding the fastest on a machine. `None`
    /// chooses by the pieces' size. Pieces that are not all pinned are packed, whatever is asked.
    pub fn gather_by<'h, 'd, T: Pod>(
        &self,
        method: Option<Method>,
        stream: &Stream,
        pieces: impl IntoIterator<Item = (&'h [T], DeviceSlice<'d, T>)>,
    ) -> Result<()> {
        let pieces = pieces.into_iter().map(|(from, to)| {
            (from.as_ptr().cast_mut(), to, same_length::<T>(from.len(), to.len()))
        });
        PieceList::new(self, stream, Direction::Up, pieces)?.copy(method)
    }

    /// [`Copier::scatter`] by a method of your choice: see [`Copier::gather_by`].
    pub fn scatter_by<'h, 'd, T: Pod>(
        &self,
        method: Option<Method>,
        stream: &Stream,
        pieces: impl IntoIterator<Item = (DeviceSlice<'d, T>, &'h mut [T])>,
    ) -> Result<()> {
        let pieces = pieces
            .into_iter()
            .map(|(from, to)| (to.as_mut_ptr(), from, same_length::<T>(from.len(), to.len())));
        PieceList::new(self, stream, Direction::Down, pieces)?.copy(method)
    }
}

impl<'a> PieceList<'a> {
    fn new<'m, T: Pod>(
        copier: &'a Copier,
        stream: &'a Stream,
        direction: Direction,
        pieces: impl Iterator<Item = (*mut T, DeviceSlice<'m, T>, Result<Option<usize>>)>,
    ) -> Result<Self> {
        let mut list = Vec::with_capacity(pieces.size_hint().0.min(1 << 20));
        for (host, device, size) in pieces {
            copier.check_on_gpu(stream, device)?;
            list.extend(size?.map(|size| ListedPiece {
                host: Handle(host.cast()),
                device: device.as_raw(),
                size,
            }));
        }
        Ok(Self { copier, stream, direction, list })
    }

    fn copy(&self, method: Option<Method>) -> Result<()> {
        let total: usize = self.list.iter().map(|piece| piece.size).sum();
        let Some(mean) = total.checked_div(self.list.len()) else { return self.stream.wait() };
        let by_size = match mean {
            _ if KERNEL_SIZES.contains(&mean) => Method::Kernel,
            _ if mean < KERNEL_SIZES.start => Method::Packing,
            _ => Method::Batch,
        };
        let method = method.unwrap_or(by_size);
        match if method == Method::Packing { None } else { self.mapped_addresses()? } {
            Some(_) if method == Method::Batch => self.by_batch(),
            Some(mapped) => {
                let kernel = self.copier.copy_pieces_kernel()?;
                let mut staging = self.copier.ring_after(self.stream)?;
                self.by_kernel(&mut staging, kernel, &self.list, mapped)
            }
            None if mean >= OWN_DMA_SIZE => self.by_streaming(total),
            None => self.by_packing(),
        }
    }

    /// Where kernels see each piece's host memory, if all of it is pinned.
    fn mapped_addresses(&self) -> Result<Option<Vec<u64>>> {
        let mut ranges = PinnedRanges::new(self.stream.gpu());
        let mut addresses = Vec::with_capacity(self.list.len());
        for piece in &self.list {
            match ranges.find(piece.host.0 as u64, piece.size)? {
                Some(found) if found.whole => addresses.push(found.device_address),
                _ => return Ok(None),
            }
        }
        Ok(Some(addresses))
    }

    /// Copies between each piece's device memory and its one of `others`. The list goes in the ring.
    fn by_kernel(
        &self,
        staging: &mut StagingRing,
        kernel: &Kernel,
        pieces: &[ListedPiece],
        others: impl IntoIterator<Item = u64>,
    ) -> Result<()> {
        let gpu = self.stream.gpu();
        let entries = pieces.iter().zip(others).flat_map(|(piece, other)| {
            let (from, to) = if self.direction == Direction::Up {
                (other, piece.device)
            } else {
                (piece.device, other)
            };
            (0..piece.size).step_by(BLOCK_BYTES).map(move |at| {
                [from + at as u64, to + at as u64, BLOCK_BYTES.min(piece.size - at) as u64]
            })
        });
        let (_, room, _) = bytemuck::pod_align_to_mut::<u8, [u64; 3]>(staging.ring());
        let mut entries = entries.peekable();
        while entries.peek().is_some() {
            let count =
                room.iter_mut().zip(&mut entries).map(|(slot, entry)| *slot = entry).count();
            let list = PinnedSlice::assume_pinned(&room[..count]).mapped(gpu)?;
            let grid = Grid::new(count.min(4096) as u32, 256);
            // SAFETY: these are the kernel's parameters. Each entry is within a piece, or the scratch.
            gpu.scope(|s| unsafe { s.queue(self.stream).launch(kernel, grid, (list, count)) })?;
        }
        Ok(())
    }

    fn by_batch(&self) -> Result<()> {
        let gpu = self.stream.gpu();
        let can_batch =
            gpu.driver().api().cuMemcpyBatchAsync.get().is_ok() && self.stream.as_raw().addr() > 1;
        gpu.scope(|s| {
            let q = s.queue(self.stream);
            let mut batch = can_batch.then(|| q.batch());
            for piece in &self.list {
                // SAFETY: these are the slices that the piece was made from, and they are pinned.
                unsafe {
                    let (device, host) = (
                        DeviceSlice::borrow_raw(gpu, piece.device, piece.size),
                        std::ptr::slice_from_raw_parts_mut(piece.host.0, piece.size),
                    );
                    match (&mut batch, self.direction) {
                        (Some(batch), Direction::Up) => {
                            batch.upload(PinnedSlice::assume_pinned(&*host), device)
                        }
                        (Some(batch), Direction::Down) => {
                            batch.download(device, PinnedSlice::assume_pinned_mut(&mut *host))
                        }
                        (None, Direction::Up) => q.upload_pageable(&*host, device),
                        (None, Direction::Down) => q.download_pageable(device, &mut *host),
                    }
                }?;
            }
            batch.map_or(Ok(()), |batch| batch.submit())
        })
    }

    /// Stages the pieces as one stream, with no pause between them.
    fn by_streaming(&self, total: usize) -> Result<()> {
        let (mut host, mut on_gpu) = (HostMemory::new(self.direction, total), Parts::new());
        for piece in &self.list {
            let start = on_gpu.next_start(piece.device);
            // SAFETY: these are the slices that the piece was made from.
            unsafe {
                host.put(start, piece.host.0, piece.size);
                let slice = DeviceSlice::borrow_raw(self.stream.gpu(), piece.device, piece.size);
                on_gpu.put(start, slice, piece.size);
            }
        }
        let mut staging = self.copier.ring_after(self.stream)?;
        self.copier.stage(&mut staging, &host, &on_gpu, self.copier.helpers(total), None)
    }

    fn by_packing(&self) -> Result<()> {
        let gpu = self.stream.gpu();
        let staging = &mut *self.copier.ring_after(self.stream)?;
        let mut rest = &self.list[..];
        while !rest.is_empty() {
            // Take as many as fit the scratch, or more if they are one range on the device.
            // Allocations can be neighbours, and one copy may not run on from one into the next.
            let limit = gpu.pointer_attributes(rest[0].device)?.map_or(0, |at| at.range.end);
            let (mut starts, mut adjoin) = (vec![0, rest[0].size], true);
            for pair in rest.windows(2) {
                let (end, adjoins) = (
                    starts[starts.len() - 1] + pair[1].size,
                    pair[0].device + pair[0].size as u64 == pair[1].device
                        && pair[1].device < limit,
                );
                if end > SCRATCH_BYTES && !(adjoin && adjoins) {
                    break;
                }
                adjoin &= adjoins;
                starts.push(end);
            }
            let (group, size) =
                (rest.split_off(..starts.len() - 1).unwrap_or_default(), starts[starts.len() - 1]);
            if adjoin {
                // SAFETY: the range is exactly the pieces' device memory.
                self.stage(staging, group, &starts, unsafe {
                    DeviceSlice::borrow_raw(gpu, group[0].device, size)
                })?;
                continue;
            }
            let (scratch, kernel) =
                (staging.scratch(SCRATCH_BYTES)?, self.copier.copy_pieces_kernel()?);
            let in_scratch = starts.iter().map(|&start| scratch.as_raw() + start as u64);
            if self.direction == Direction::Up {
                self.stage(staging, group, &starts, scratch.slice(..size)?)?;
                self.by_kernel(staging, kernel, group, in_scratch)?;
            } else {
                self.by_kernel(staging, kernel, group, in_scratch)?;
                self.stage(staging, group, &starts, scratch.slice(..size)?)?;
            }
        }
        Ok(())
    }

    /// Copies between the pieces' host memory and `packed`, where each is at its one of `starts`.
    fn stage(
        &self,
        staging: &mut StagingRing,
        group: &[ListedPiece],
        starts: &[usize],
        packed: DeviceSlice<'_, u8>,
    ) -> Result<()> {
        let (size, mut host) = (packed.len(), HostMemory::new(self.direction, packed.len()));
        for (piece, &start) in group.iter().zip(starts) {
            // SAFETY: this is the slice that the piece was made from.
            unsafe { host.put(start, piece.host.0, piece.size) };
        }
        self.copier.stage(
            staging,
            &host,
            &Parts::one(packed, size),
            self.copier.helpers(size),
            None,
        )
    }
}

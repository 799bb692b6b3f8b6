//! The bytes of one copy: rows that lie some way apart on each side. A linear copy is one row.

use core::ops::Range;

#[derive(Clone, Copy)]
pub struct Side {
    pub address: usize,
    /// From the start of one row to that of the next.
    pub pitch: usize,
}

/// Neither its width nor its height is 0, and no side passes the end of the address space.
#[derive(Clone, Copy)]
pub struct Block {
    pub host: Side,
    pub device: Side,
    pub width: usize,
    pub height: usize,
}

/// A part of a block that is whole rows, or lies within one.
pub struct Patch {
    /// How far into the bytes that were asked for it starts.
    pub at: usize,
    pub address: usize,
    pub width: usize,
    pub rows: usize,
}

impl Block {
    pub fn new(host: Side, device: Side, width: usize, height: usize) -> Option<Self> {
        let fits = |side: Side| {
            let last_row = height.checked_sub(1)?.checked_mul(side.pitch)?;
            side.address.checked_add(last_row)?.checked_add(width).filter(|_| side.pitch >= width)
        };
        (width > 0 && fits(host).and(fits(device)).is_some()).then_some(Self {
            host,
            device,
            width,
            height,
        })
    }

    pub fn linear(host: usize, device: usize, bytes: usize) -> Option<Self> {
        let side = |address| Side { address, pitch: bytes };
        Self::new(side(host), side(device), bytes, 1)
    }

    pub fn bytes(&self) -> usize {
        self.width * self.height
    }

    /// From a side's first byte to its last.
    pub fn span(&self, side: Side) -> Range<usize> {
        side.address..side.address + (self.height - 1) * side.pitch + self.width
    }

    pub fn has_gaps(&self, side: Side) -> bool {
        self.height > 1 && side.pitch > self.width
    }

    /// Whether a whole page of the host's may lie between two rows.
    pub fn skips_pages(&self) -> bool {
        self.height > 1 && self.host.pitch - self.width >= crate::sys::page_size()
    }

    /// A front of at least `bytes`, and the rest. `None` if there would be no rest.
    pub fn split(&self, bytes: usize) -> Option<(Self, Self)> {
        let (columns, rows) = match self.height {
            1 => (bytes, 0),
            _ => (0, bytes.div_ceil(self.width.max(1))),
        };
        let front = match self.height {
            1 => Self { width: columns, ..*self },
            _ => Self { height: rows, ..*self },
        };
        let past =
            |side: Side| Side { address: side.address + rows * side.pitch + columns, ..side };
        (columns < self.width && rows < self.height).then(|| {
            let (width, height) = (self.width - columns, self.height - rows);
            (front, Self { host: past(self.host), device: past(self.device), width, height })
        })
    }

    /// Where some of its bytes, counted with no gaps, lie on one side. There are three at most.
    pub fn patches(&self, side: Side, bytes: Range<usize>) -> impl Iterator<Item = Patch> {
        let (has_gaps, row_width, mut next) = (self.has_gaps(side), self.width.max(1), bytes.start);
        core::iter::from_fn(move || {
            let left = bytes.end.checked_sub(next).filter(|&left| left > 0)?;
            let (row, column) = (next / row_width, next % row_width);
            let (width, rows) = match column {
                _ if !has_gaps => (left, 1),
                0 if left >= row_width => (row_width, left / row_width),
                _ => (left.min(row_width - column), 1),
            };
            let (at, address) = (next - bytes.start, side.address + row * side.pitch + column);
            next += width * rows;
            Some(Patch { at, address, width, rows })
        })
    }

    /// Few ranges that have those bytes on the host, and touch no other page.
    pub fn host_pages(&self, bytes: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let (pitch, skips_pages) = (self.host.pitch, self.skips_pages());
        self.patches(self.host, bytes).flat_map(move |Patch { address, width, rows, .. }| {
            let (count, len) =
                if skips_pages { (rows, width) } else { (1, (rows - 1) * pitch + width) };
            (0..count).map(move |row| address + row * pitch..address + row * pitch + len)
        })
    }

    /// Each unbroken stretch of those bytes on the host: how far in it starts, where, and its length.
    pub fn on_host(&self, bytes: Range<usize>) -> impl Iterator<Item = (usize, *mut u8, usize)> {
        let pitch = self.host.pitch;
        self.patches(self.host, bytes).flat_map(move |Patch { at, address, width, rows }| {
            (0..rows).map(move |row| (at + row * width, (address + row * pitch) as *mut u8, width))
        })
    }
}

//! Where a frame's luma lies, and what the kernels should make of it, worked out on the CPU.

use super::Result;

/// How many pixels have each level of luma.
pub type Histogram = [u32; 256];

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Grey = 1,
    Yuyv = 2,
}

/// Kernels take it by value.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Layout {
    pub width: u32,
    pub height: u32,
    /// The first of each pixel's bytes is its luma.
    pub pixel_bytes: u32,
    /// Bytes from one row to the next.
    pub stride: u32,
}

// SAFETY: it is four `u32`s, so it has no padding and any bytes are valid.
unsafe impl bytemuck::Zeroable for Layout {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Layout {}

impl Layout {
    /// A `stride` of 0 means rows with no padding.
    pub fn new(format: Format, width: u32, height: u32, stride: u32) -> Result<Self> {
        let row = width.saturating_mul(format as u32);
        let stride = if stride == 0 { row } else { stride };
        let is_sized = row > 0 && (1..1 << 30).contains(&stride.saturating_mul(height));
        if !is_sized || stride < row || !stride.is_multiple_of(4) {
            return Err(format!(
                "cannot process {width}x{height} frames with rows of {stride} bytes: a frame must \
                 have pixels, be under 1 GiB, and have rows of whole 4-byte words. Choose another \
                 --width or --height."
            )
            .into());
        }
        Ok(Self { width, height, pixel_bytes: format as u32, stride })
    }

    pub fn bytes(self) -> usize {
        (self.stride * self.height) as usize
    }

    pub fn pixels(self) -> u64 {
        (self.width * self.height).into()
    }

    /// The offset of each pixel's luma.
    fn luma(self) -> impl Iterator<Item = usize> {
        let row = move |y| (0..self.width).map(move |x| y * self.stride + x * self.pixel_bytes);
        (0..self.height).flat_map(row).map(|offset| offset as usize)
    }

    pub fn histogram(self, frame: &[u8]) -> Histogram {
        let mut histogram = [0; 256];
        self.luma().for_each(|at| histogram[usize::from(frame[at])] += 1);
        histogram
    }

    pub fn equalised(self, frame: &[u8]) -> Vec<u8> {
        let mut no_brighter = 0;
        let curve = self.histogram(frame).map(|count| {
            no_brighter += u64::from(count);
            (no_brighter * 255 / self.pixels()) as u8
        });
        let mut adjusted = frame.to_vec();
        self.luma().for_each(|at| adjusted[at] = curve[usize::from(frame[at])]);
        adjusted
    }
}

//! All that the engine asks of the GPU.

use core::ops::Range;

/// How many fences a [`Link`] has, which is the most DMAs in flight.
pub const FENCES: usize = 8;

/// The GPU's side of one transfer. What it is given runs in order.
pub trait Link {
    type Error;

    /// Queues the DMA of these bytes of the transfer, from or to `pinned`.
    ///
    /// # Safety
    /// Nothing else may touch that much at `pinned` until a fence behind the DMA has passed.
    unsafe fn copy(&mut self, bytes: Range<usize>, pinned: *mut u8) -> Result<(), Self::Error>;

    /// Queues the fence with this number.
    fn record(&mut self, fence: usize) -> Result<(), Self::Error>;

    /// Whether that fence has passed.
    fn query(&mut self, fence: usize) -> Result<bool, Self::Error>;

    /// Uploads these bytes from where they are, if it can, and says whether it did.
    fn send_in_place(&mut self, _bytes: Range<usize>) -> Result<bool, Self::Error> {
        Ok(false)
    }
}

//! A view of host memory that DMA can reach.

use std::ops::{Deref, DerefMut, RangeBounds};
use std::ptr;

use super::within;
use crate::driver::Result;

/// A slice that is known to be pinned. It derefs to `[T]`, and is only ever seen behind a
/// reference, so it cannot be moved out of the memory's owner.
#[derive(Debug)]
#[repr(transparent)]
pub struct PinnedSlice<T>([T]);

impl<T> PinnedSlice<T> {
    /// Marks memory that something else has pinned. If it has not, copies are slow, and still safe.
    #[inline]
    pub fn assume_pinned(items: &[T]) -> &Self {
        // SAFETY: the type is a transparent wrapper.
        unsafe { &*(ptr::from_ref(items) as *const Self) }
    }

    /// [`PinnedSlice::assume_pinned`] for writing.
    #[inline]
    pub fn assume_pinned_mut(items: &mut [T]) -> &mut Self {
        // SAFETY: the type is a transparent wrapper.
        unsafe { &mut *(ptr::from_mut(items) as *mut Self) }
    }

    /// Some of it.
    #[inline]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<&Self> {
        Ok(Self::assume_pinned(&self.0[within(range, self.0.len())?]))
    }

    /// Some of it, for writing.
    #[inline]
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<&mut Self> {
        let range = within(range, self.0.len())?;
        Ok(Self::assume_pinned_mut(&mut self.0[range]))
    }

    /// The items before `middle` and the rest, so that two copies can write it.
    pub fn split_mut(&mut self, middle: usize) -> Result<(&mut Self, &mut Self)> {
        within(..middle, self.0.len())?;
        let (front, back) = self.0.split_at_mut(middle);
        Ok((Self::assume_pinned_mut(front), Self::assume_pinned_mut(back)))
    }

    /// Pieces of `len` items, at least one; the last may be shorter.
    pub fn pieces(&self, len: usize) -> impl ExactSizeIterator<Item = &Self> {
        self.0.chunks(len.max(1)).map(Self::assume_pinned)
    }

    /// [`PinnedSlice::pieces`] for writing.
    pub fn pieces_mut(&mut self, len: usize) -> impl ExactSizeIterator<Item = &mut Self> {
        self.0.chunks_mut(len.max(1)).map(Self::assume_pinned_mut)
    }
}

impl<T> Deref for PinnedSlice<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for PinnedSlice<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

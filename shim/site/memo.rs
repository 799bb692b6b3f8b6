//! A small cache of one thread's, which starts as zeros.

use core::cell::Cell;

/// A key has two places, so that two keys of one loop seldom push each other out.
pub struct Memo<T, const SIZE: usize>([Cell<(u64, T)>; SIZE]);

impl<T: Copy, const SIZE: usize> Memo<T, SIZE> {
    /// `key` is a hash.
    #[inline(always)]
    pub fn get_or(&self, key: u64, work_out: impl FnOnce() -> T) -> T {
        let [first, second] = [key, key >> 32].map(|hash| &self.0[hash as usize % SIZE]);
        if let Some(slot) = [first, second].into_iter().find(|slot| slot.get().0 == key) {
            return slot.get().1;
        }
        let value = work_out();
        (if first.get().0 == 0 { first } else { second }).set((key, value));
        value
    }
}

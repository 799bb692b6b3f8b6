//! Remembers which sites and kernels this process has described. One that it forgets is sent again.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

const SETS: usize = 4096;
const WAYS: usize = 4;

static KEYS: [[AtomicU64; WAYS]; SETS] = [const { [const { AtomicU64::new(0) }; WAYS] }; SETS];

/// Calls `send`, unless it has returned true for `key` before.
#[inline(always)]
pub fn once(key: u64, send: impl FnOnce() -> bool) {
    let set = &KEYS[key as usize % SETS];
    if !set.iter().any(|slot| slot.load(Relaxed) == key) && send() {
        let free = set.iter().find(|slot| slot.load(Relaxed) == 0);
        free.unwrap_or(&set[(key >> 32) as usize % WAYS]).store(key, Relaxed);
    }
}

/// Adds a word to a hash.
pub fn mix(hash: u64, word: u64) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let product = u128::from(hash.wrapping_add(GOLDEN_RATIO) ^ word) * u128::from(GOLDEN_RATIO);
    product as u64 ^ (product >> 64) as u64
}

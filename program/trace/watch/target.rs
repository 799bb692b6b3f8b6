//! The process that is watched: this one for a scene, or another for a user's program.

use std::path::PathBuf;

pub trait Target {
    /// Its folder in /proc.
    fn folder(&self) -> PathBuf;

    /// `count` words from `address`, each by one aligned load, as a device's memory needs. `None` if
    /// any would fault.
    fn words(&self, address: u64, count: usize) -> Option<Vec<u32>>;

    /// Has its accesses to a doorbell's page reported, until the call ends. False if they cannot be.
    ///
    /// # Safety
    /// `page` must be the start of a 64 KiB write-only mapping.
    unsafe fn guard(&self, page: u64) -> bool;

    fn word(&self, address: u64) -> Option<u32> {
        self.words(address, 1)?.pop()
    }

    fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        Some(bytemuck::cast_slice(&self.words(address, length.div_ceil(4))?).to_vec())
    }
}

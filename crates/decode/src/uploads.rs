//! What the commands have put in device memory. The CPU cannot read it there, but saw it go by.

use std::collections::BTreeMap;

use super::commands::Commands;
use super::effects::Effect;

const LINE: u64 = 64;

/// Bytes that commands carry, and the address that they go to.
#[derive(Clone, Debug)]
pub struct Upload {
    pub address: u64,
    pub bytes: Vec<u8>,
}

/// Lines of memory by their number, in which a byte is `None` until it is written.
#[derive(Clone, Debug, Default)]
pub struct Uploads(BTreeMap<u64, [Option<u8>; LINE as usize]>);

impl Uploads {
    pub fn follow(&mut self, commands: &Commands) {
        for effect in commands.methods.iter().flat_map(|method| &method.effects) {
            if let Effect::Copy { destination, length, .. } = effect {
                self.forget(destination.address, *length);
            }
        }
        commands.uploads.iter().for_each(|upload| self.write(upload.address, &upload.bytes));
    }

    pub fn write(&mut self, start: u64, bytes: &[u8]) {
        for (&byte, address) in bytes.iter().zip(start..=u64::MAX) {
            let line = self.0.entry(address / LINE).or_insert([None; LINE as usize]);
            line[(address % LINE) as usize] = Some(byte);
        }
    }

    /// The bytes from `start` on, up to `most` of them or the first that is not known.
    pub fn read(&self, start: u64, most: usize) -> Vec<u8> {
        let lines = (start / LINE..).map_while(|number| self.0.get(&number));
        let bytes = lines.flatten().skip((start % LINE) as usize);
        bytes.take(most).map_while(|&byte| byte).collect()
    }

    /// A copy's bytes do not pass through the commands.
    fn forget(&mut self, start: u64, length: u64) {
        let end = start.saturating_add(length);
        for (number, line) in self.0.range_mut(start / LINE..=end / LINE) {
            let inside = (number * LINE..=u64::MAX).map(|address| (start..end).contains(&address));
            line.iter_mut().zip(inside).filter(|it| it.1).for_each(|(byte, _)| *byte = None);
        }
    }
}

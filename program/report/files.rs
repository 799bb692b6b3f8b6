//! Reading a user's file within a limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The most that any input file may hold.
pub const INPUT_LIMIT: u64 = 64 << 20;

/// Reads `path`, or standard input for `-`, refusing more than [`INPUT_LIMIT`].
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(INPUT_LIMIT + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > INPUT_LIMIT {
        return Err(io::Error::other(format!(
            "it is over {}",
            doorbell_host::units::bytes(INPUT_LIMIT)
        )));
    }
    Ok(bytes)
}

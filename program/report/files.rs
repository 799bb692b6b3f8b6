//! Reading a user's file within a limit, and the run that is built into the program.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use doorbell_run::Run;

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

pub fn read_run(path: &Path) -> Result<Run, String> {
    let run = read(path).map_err(|error| error.to_string()).and_then(|bytes| Run::parse(&bytes));
    run.map_err(|reason| format!("cannot read {}: {reason}", path.display()))
}

/// The real run that is built into the program.
pub fn bundled_run() -> Result<Run, String> {
    Run::parse(include_bytes!("../../recordings/run.json"))
        .map(|run| Run { recording: true, ..run })
}

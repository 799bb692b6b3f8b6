//! Writes a timeline in Chrome's trace event format, which Perfetto opens.

use std::io::{self, BufWriter, Write};

use serde_json::json;

use super::summary::Seen;

/// Writes each event as it comes, so a long trace takes no memory. The format lets the closing
/// bracket be missing, so a trace that was killed still opens.
pub struct Timeline<W: Write> {
    out: BufWriter<W>,
    is_empty: bool,
    /// The first failure. It is reported at the end, and never disturbs the program.
    result: io::Result<()>,
}

impl<W: Write> Timeline<W> {
    pub fn new(out: W) -> Self {
        let mut out = BufWriter::new(out);
        Self { result: out.write_all(b"["), out, is_empty: true }
    }

    pub fn add(&mut self, seen: &Seen) {
        if self.result.is_err() {
            return;
        }
        let microseconds = |seconds: f64| (seconds * 1e9).round() / 1e3;
        let event = json!({
            "name": seen.kind.name,
            "cat": seen.kind.call.as_deref().unwrap_or("unknown"),
            "ph": "X",
            "ts": microseconds(seen.at),
            "dur": microseconds(seen.seconds),
            "pid": seen.process,
            "tid": seen.thread,
            "args": {
                "call": seen.kind.call,
                "node": seen.kind.node,
                "bytes": seen.bytes,
                "error": seen.error,
            },
        });
        let separator = if std::mem::take(&mut self.is_empty) { "" } else { "," };
        self.result = write!(self.out, "{separator}\n{event}");
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.result?;
        self.out.write_all(b"\n]\n")?;
        Ok(self.out.into_inner()?)
    }
}

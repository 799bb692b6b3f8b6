//! Writes a timeline in Chrome's trace event format, which Perfetto opens.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::json;

use super::seen::Seen;
use crate::trace::calls::event::{Call, Memory};
use crate::trace::shim::protocol::role::Role;
use crate::trace::sites::Place;
use doorbell_output::Draft;

/// About a gigabyte, which is as much as a browser can open.
const MOST_CALLS: u64 = 4_000_000;

/// Writes each event as it comes, so a long trace takes no memory. The format lets the closing
/// bracket be missing, so a trace that was killed still opens. A viewer nests a call's ioctls under
/// it by their times.
pub struct Timeline {
    out: BufWriter<Draft>,
    is_empty: bool,
    calls: u64,
    /// The first failure. It is reported at the end, and never disturbs the program.
    result: io::Result<()>,
}

#[derive(Serialize)]
struct Span<'a, Details> {
    name: &'a str,
    cat: &'a str,
    ph: &'static str,
    ts: f64,
    dur: f64,
    pid: u32,
    tid: u32,
    args: Details,
}

#[derive(Serialize)]
struct CallDetails<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    site: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<Memory>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<Memory>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_was_busy: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finished_after_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<u32>,
}

impl Timeline {
    pub fn new(out: Draft) -> Self {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        Self { result: out.write_all(b"["), out, is_empty: true, calls: 0 }
    }

    pub fn add_system_call(&mut self, seen: &Seen) {
        self.write(&Span {
            name: &seen.kind.name,
            cat: seen.kind.call.as_deref().unwrap_or("unknown"),
            ph: "X",
            ts: microseconds(seen.at),
            dur: microseconds(seen.seconds),
            pid: seen.process,
            tid: seen.thread,
            args: json!({
                "call": seen.kind.call,
                "node": seen.kind.node,
                "bytes": seen.bytes,
                "error": seen.error,
            }),
        });
    }

    pub fn add_call(&mut self, call: &Call, site: Option<&Place>, kernel: Option<&str>) {
        self.calls += 1;
        if self.calls > MOST_CALLS {
            return;
        }
        let is_copy = matches!(call.function.role, Role::Copy(..));
        let args = CallDetails {
            site: site.map(Place::to_string),
            kernel,
            stream: Some(call.stream).filter(|&stream| stream != 0),
            bytes: Some(call.bytes).filter(|&bytes| bytes != 0),
            from: is_copy.then_some(call.from),
            to: is_copy.then_some(call.to),
            waited_us: call.queued.map(microseconds),
            stream_was_busy: call.had_backlog,
            finished_after_us: (call.watched_after > 0.0).then(|| microseconds(call.watched_after)),
            error: call.error,
        };
        self.write(&Span {
            name: call.function.base_name(),
            cat: "api",
            ph: "X",
            ts: microseconds(call.start),
            dur: microseconds(call.seconds()),
            pid: call.origin.process,
            tid: call.origin.thread,
            args,
        });
    }

    pub fn name_process(&mut self, pid: u32, name: &str) {
        self.write(&json!({"name": "process_name", "ph": "M", "pid": pid, "args": {"name": name}}));
    }

    fn write(&mut self, event: &impl Serialize) {
        if self.result.is_ok() {
            let separator = if std::mem::take(&mut self.is_empty) { "\n" } else { ",\n" };
            self.result = self.out.write_all(separator.as_bytes()).and_then(|()| {
                serde_json::to_writer(&mut self.out, event).map_err(io::Error::from)
            });
        }
    }

    /// What the report should say of it.
    pub fn note(&self) -> Option<String> {
        let left_out = self.calls.checked_sub(MOST_CALLS).filter(|&count| count > 0)?;
        Some(format!(
            "The timeline has the first {MOST_CALLS} driver calls, and lacks {left_out}. Choose a \
             part of the run with --delay and --duration."
        ))
    }

    pub fn finish(mut self) -> io::Result<Draft> {
        self.result?;
        self.out.write_all(b"\n]\n")?;
        Ok(self.out.into_inner()?)
    }
}

fn microseconds(seconds: f64) -> f64 {
    (seconds * 1e9).round() / 1e3
}

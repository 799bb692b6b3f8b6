//! The timelines and the power trace in Chrome's trace event format, which Perfetto opens.

use serde_json::{Value, json};

use doorbell_run::Run;

/// Each mode is a process, and each of its rows a thread. All share one clock.
pub fn chrome(run: &Run) -> String {
    let run = &run.screened();
    let records = &run.results.pipeline;
    let mut events = Vec::new();
    let name = |what: &str, pid: usize, tid: usize, name: &str| json!({ "name": what, "ph": "M", "pid": pid, "tid": tid, "args": { "name": name } });
    for warning in &run.disturbances {
        events.push(json!({ "name": format!("Warning: {warning}"), "ph": "i", "s": "g", "pid": 0, "tid": 0, "ts": 0 }));
    }
    for (pid, timeline) in (1..).zip(&records.timelines) {
        events.push(name("process_name", pid, 0, timeline.mode()));
        for (index, row) in timeline.rows.iter().enumerate() {
            // Perfetto takes a thread's id to be unique across processes.
            let tid = 1000 * pid + index;
            events.push(name("thread_name", pid, tid, &row.name));
            events.extend(row.spans.iter().map(|span| {
                json!({
                    "name": span.kind, "ph": "X", "pid": pid, "tid": tid,
                    "ts": timeline.start_ms * 1e3 + span.start_us,
                    "dur": span.end_us - span.start_us,
                    "args": { "chunk": span.chunk },
                })
            }));
        }
    }
    if let Some(power) = &records.power {
        let pid = records.timelines.len() + 1;
        events.push(name("process_name", pid, 0, "power"));
        events.push(name("thread_name", pid, 1000 * pid, "mode"));
        events.extend(power.holds.iter().map(|hold| {
            json!({
                "name": hold.id, "ph": "X", "pid": pid, "tid": 1000 * pid,
                "ts": hold.start_ms * 1e3, "dur": (hold.end_ms - hold.start_ms) * 1e3,
                "args": { "batches": hold.batches, "joules_per_batch": hold.joules_per_batch },
            })
        }));
        for sample in &power.samples {
            let counter = |name: &str, value: f64| json!({ "name": name, "ph": "C", "pid": pid, "ts": sample.ms * 1e3, "args": { "value": value } });
            events.push(counter("watts", sample.watts));
            events.extend(sample.celsius.map(|celsius| counter("celsius", celsius)));
        }
    }
    format!("[\n{}\n]\n", events.iter().map(Value::to_string).collect::<Vec<_>>().join(",\n"))
}

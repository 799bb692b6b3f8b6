//! Made-up runs, whose figures make the right answers plain.

use doorbell_run::Run;
use doorbell_run::pipeline::Timeline;
use serde_json::{Value, json};

pub const MIB: u64 = 1 << 20;

/// A measurement with a spread of 2% each way.
pub fn measured(id: &str, size: u64, unit: &str, median: f64) -> Value {
    let (low, high) = (0.98 * median, 1.02 * median);
    json!({ "id": id, "size": size, "unit": unit, "median": median, "low": low, "high": high, "samples": 9 })
}

pub fn run_with(measurements: Vec<Value>) -> Value {
    json!({ "format": 1, "machine": { "gpu": "Made-up GPU" }, "measurements": measurements })
}

/// Four chunks whose stages take 100 µs each and whose uploads are `period` apart. The host's
/// calls last as long as the operations if it `blocks`, and are otherwise over at once.
pub fn timeline(id: &str, period: f64, blocks: bool) -> Timeline {
    let (mut host, mut rows) = (Vec::new(), Vec::new());
    for (stage, kind) in ["upload", "kernel", "download"].into_iter().enumerate() {
        let span = |chunk: u32, start: f64, length: f64| json!({ "kind": kind, "chunk": chunk, "start_us": start, "end_us": start + length });
        let start = |chunk: u32| f64::from(chunk) * period + 100.0 * stage as f64;
        let spans = Vec::from_iter((0..4).map(|chunk| span(chunk, start(chunk), 100.0)));
        host.extend(if blocks {
            spans.clone()
        } else {
            Vec::from_iter((0..4).map(|chunk| span(chunk, 0.0, 1.0)))
        });
        rows.push(json!({ "name": format!("stream {}", stage + 1), "spans": spans }));
    }
    rows.insert(0, json!({ "name": "host", "host": true, "spans": host }));
    serde_json::from_value(json!({ "id": id, "chunks": 4, "rows": rows })).unwrap()
}

/// The bundled recording, with a made-up pipeline in place of its own.
pub fn whole() -> Value {
    let mut run = json!(Run::parse(include_bytes!("../../recordings/run.json")).unwrap());
    let measurements = run["measurements"].as_array_mut().unwrap();
    measurements.retain(|found| !found["id"].as_str().unwrap().starts_with("pipeline/"));
    measurements.extend([
        measured("pipeline/sync", 1, "ms", 9.0),
        measured("pipeline/pinned", 1, "ms", 1.2),
        measured("pipeline/pageable", 4, "ms", 1.2),
        measured("pipeline/streams", 4, "ms", 0.6),
        measured("pipeline/predicted", 4, "ms", 0.61),
        measured("python/upload/ours", MIB, "GB/s", 9.0),
    ]);
    let made_up = json!({
        "recording": false,
        "incomplete": "interrupted",
        "skipped": [{ "id": "gather/batch", "reason": "too old" }],
        "pipeline": { "size": MIB, "streams": 3, "work": 1, "kernel": "mine.cu" },
        "timelines": [timeline("pipeline/pageable", 300.0, true), timeline("pipeline/streams", 100.0, false)],
        "power": {
            "sensor": "a made-up one",
            "holds": [{ "id": "pipeline/streams", "start_ms": 0, "end_ms": 900, "batches": 9, "watts": 20, "joules_per_batch": 2 }],
            "samples": [{ "ms": 0, "watts": 10 }, { "ms": 500, "watts": 21 }, { "ms": 900, "watts": 20 }],
        },
        "frames": [{ "id": "transpose/copies", "side": 64, "frames": 9, "per_second": 50, "p99_ms": 21, "holds_30": true }],
    });
    run.as_object_mut().unwrap().extend(made_up.as_object().unwrap().clone());
    run
}

/// Changes each value that is not a list or an object. `change` gets its key.
pub fn for_each_leaf(value: &mut Value, key: &str, change: &impl Fn(&str, &mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_leaf(item, key, change)),
        Value::Object(map) => {
            map.iter_mut().for_each(|(key, item)| for_each_leaf(item, key, change))
        }
        leaf => change(key, leaf),
    }
}

/// [`whole`], with `markup` after every text that the page shows as it is.
pub fn with_markup(markup: &str) -> Value {
    let mut run = whole();
    let keys = "gpu driver incomplete reason text name kernel sensor scene shows notes title kind";
    for_each_leaf(&mut run, "", &|key, leaf| match leaf {
        // A fact's `gpu` is an address.
        Value::String(text)
            if keys.split(' ').any(|known| known == key) && !text.starts_with("0000:") =>
        {
            *text += markup;
        }
        _ => {}
    });
    for list in ["/timelines/0/id", "/power/holds/0/id", "/frames/0/id", "/measurements/0/id"] {
        *run.pointer_mut(list).unwrap() = json!(format!("{markup}/{markup}"));
    }
    run
}

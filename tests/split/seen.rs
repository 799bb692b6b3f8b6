//! Reads `explain --json`: a scene's, a program's, or one call of either.

use serde_json::Value;

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn steps<'a>(seen: &'a Value, kind: &str) -> Vec<&'a Value> {
    let calls = items(&seen["calls"]).iter().chain([seen]);
    calls.flat_map(|call| items(&call["steps"])).filter(|step| step["step"] == kind).collect()
}

pub fn effects<'a>(seen: &'a Value, kind: &str) -> Vec<&'a Value> {
    let methods = steps(seen, "entry").into_iter().flat_map(|e| items(&e["commands"]["methods"]));
    methods.flat_map(|method| items(&method["effects"])).filter(|e| e["effect"] == kind).collect()
}

/// The calls whose names start so.
pub fn calls<'a>(seen: &'a Value, name: &str) -> Vec<&'a Value> {
    let is_named = |call: &&Value| call["name"].as_str().unwrap().starts_with(name);
    items(&seen["calls"]).iter().filter(is_named).collect()
}

/// Each pointer among a launch's arguments: its buffer, and the offset in that.
pub fn pointers(launch: &Value) -> Vec<(&str, u64)> {
    let pointers = items(&launch["arguments"]).iter().flat_map(|it| items(&it["pointers"]));
    let places = pointers.map(|pointer| &pointer["place"]);
    places.filter_map(|place| place["region"].as_str().zip(place["offset"].as_u64())).collect()
}

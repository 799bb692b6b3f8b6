//! Tells of the driver calls that never returned.

use std::collections::BTreeMap;

use crate::trace::calls::event::Origin;
use crate::trace::shim::protocol::functions::Function;

/// By the function's name, and whether its calls were jumped out of.
#[derive(Default)]
pub struct Unfinished(BTreeMap<(&'static str, bool), Calls>);

#[derive(Default)]
struct Calls {
    count: u64,
    longest: f64,
    origin: Origin,
}

impl Unfinished {
    /// `seconds` is `None` for a call that was jumped out of.
    pub fn add(&mut self, origin: Origin, function: &Function, seconds: Option<f64>) {
        let calls = self.0.entry((function.base_name(), seconds.is_none())).or_default();
        calls.count += 1;
        if let Some(seconds) = seconds.filter(|&seconds| seconds >= calls.longest) {
            (calls.longest, calls.origin) = (seconds, origin);
        }
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(&(name, was_left), &Calls { count, longest, origin })| {
            let calls = if count == 1 { "1 call".into() } else { format!("{count} calls") };
            if was_left {
                return format!(
                    "The program jumped out of {calls} of {name}, whose time is unknown."
                );
            }
            let (which, Origin { process, thread }) =
                (if count == 1 { "It" } else { "The longest" }, origin);
            format!(
                "{calls} of {name} had not returned when the thread or the recording ended. \
                 {which} had taken {longest:.3} s, on thread {thread} of process {process}."
            )
        })
    }
}

//! Counts a program's driver calls: by function, by kind of copy, and by kernel.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::event::{Call, Memory};
use crate::trace::shim::protocol::functions::{COUNT, FUNCTIONS, Function};
use crate::trace::shim::protocol::role::Role;

/// Launches of further kernels are counted without a name.
const MOST_KERNELS: usize = 1 << 13;
const MOST_HANDLES: usize = 1 << 17;

#[derive(Clone, Debug, Default, Serialize)]
pub struct ApiRow {
    pub name: &'static str,
    pub calls: u64,
    pub failed: u64,
    pub seconds: f64,
    /// The part of `seconds` that it waited for the GPU to finish earlier work.
    pub waiting_seconds: f64,
    /// What it copied, allocated or pinned.
    pub bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CopyRow {
    pub from: Memory,
    pub to: Memory,
    pub calls: u64,
    pub seconds: f64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct KernelRow {
    pub name: Option<String>,
    pub launches: u64,
    /// In the calls that launched it, not on the GPU.
    pub seconds: f64,
}

pub struct Tallies {
    functions: Vec<ApiRow>,
    copies: BTreeMap<(Memory, Memory), CopyRow>,
}

impl Default for Tallies {
    fn default() -> Self {
        Self { functions: vec![ApiRow::default(); COUNT], copies: BTreeMap::new() }
    }
}

impl Tallies {
    pub fn add(&mut self, call: &Call, waited: f64) {
        let row = self.add_calls(call.function, 1, call.seconds());
        row.waiting_seconds += waited;
        if call.error.is_some() {
            row.failed += 1;
            return;
        }
        if call.bytes > 0 {
            row.bytes = Some(call.bytes.saturating_add(row.bytes.unwrap_or(0)));
        }
        if let Role::Copy(..) = call.function.role {
            let (from, to) = (call.from, call.to);
            let new = CopyRow { from, to, calls: 0, seconds: 0.0, bytes: 0 };
            let row = self.copies.entry((from, to)).or_insert(new);
            row.calls += 1;
            row.seconds += call.seconds();
            row.bytes = row.bytes.saturating_add(call.bytes);
        }
    }

    pub fn add_calls(&mut self, function: &Function, calls: u64, seconds: f64) -> &mut ApiRow {
        let row = &mut self.functions[function.symbol as usize];
        row.calls = row.calls.saturating_add(calls);
        row.seconds += seconds;
        row
    }

    /// Both lists are sorted by time, most first. A function's versions share a row.
    pub fn finish(self) -> (Vec<ApiRow>, Vec<CopyRow>) {
        let mut merged = BTreeMap::new();
        for (function, row) in FUNCTIONS.iter().zip(self.functions).filter(|it| it.1.calls > 0) {
            let name = function.base_name();
            let total = merged.entry(name).or_insert(ApiRow { name, ..ApiRow::default() });
            total.calls = total.calls.saturating_add(row.calls);
            total.failed += row.failed;
            total.seconds += row.seconds;
            total.waiting_seconds += row.waiting_seconds;
            total.bytes = total.bytes.into_iter().chain(row.bytes).reduce(u64::saturating_add);
        }
        let mut api = Vec::from_iter(merged.into_values());
        api.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let mut copies = Vec::from_iter(self.copies.into_values());
        copies.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        (api, copies)
    }
}

#[derive(Default)]
pub struct Kernels {
    rows: Vec<KernelRow>,
    unnamed: KernelRow,
    /// Places in `rows`, by the name that the driver gave, and by process and handle.
    by_symbol: HashMap<String, usize>,
    by_handle: HashMap<(u32, u64), usize>,
}

impl Kernels {
    pub fn define(&mut self, process: u32, handle: u64, symbol: &str) {
        if !self.by_symbol.contains_key(symbol) && self.rows.len() < MOST_KERNELS {
            self.by_symbol.insert(symbol.to_owned(), self.rows.len());
            let name = addr2line::demangle_auto(Cow::from(symbol), None).into_owned();
            self.rows.push(KernelRow { name: Some(name), ..KernelRow::default() });
        }
        self.by_handle.remove(&(process, handle));
        if let Some(&index) = self.by_symbol.get(symbol)
            && self.by_handle.len() < MOST_HANDLES
        {
            self.by_handle.insert((process, handle), index);
        }
    }

    pub fn name_of(&self, process: u32, handle: u64) -> Option<&str> {
        self.name(*self.by_handle.get(&(process, handle))?)
    }

    /// Counts a launch, and gives its kernel's place.
    pub fn add(&mut self, launch: &Call) -> Option<usize> {
        let index = self.by_handle.get(&(launch.origin.process, launch.object)).copied();
        let row = index.map_or(&mut self.unnamed, |index| &mut self.rows[index]);
        row.launches += 1;
        row.seconds += launch.seconds();
        index
    }

    pub fn name(&self, index: usize) -> Option<&str> {
        self.rows.get(index)?.name.as_deref()
    }

    /// Whether `symbol` is a kernel's, and so that of the host function which stands for it.
    pub fn has_symbol(&self, symbol: &str) -> bool {
        self.by_symbol.contains_key(symbol)
    }

    /// Those that were launched, most often first.
    pub fn finish(mut self) -> Vec<KernelRow> {
        self.rows.push(self.unnamed);
        self.rows.retain(|row| row.launches > 0);
        self.rows.sort_by_key(|row| std::cmp::Reverse(row.launches));
        self.rows
    }
}

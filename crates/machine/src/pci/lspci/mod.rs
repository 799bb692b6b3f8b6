//! Finds `lspci`'s output in whatever people paste.
//!
//! Pasting destroys indentation, so nothing here depends on it. A device's block starts at its
//! header line, and ends at the next one or at a line that is plainly not `lspci`'s.

mod block;
mod error;
mod header;
mod paste;

use std::collections::{BTreeMap, BTreeSet};

use super::{Address, Function, Id};
use crate::system::{System, driver_version_in};
use block::Block;
pub use error::Error;
use error::{MOST_DEVICES, MOST_GPUS};
use header::Header;

/// Words in the kernel driver's messages, and what they mean.
const LOGGED_EVENTS: [(&str, &str); 2] = [
    ("fallen off the bus", "a GPU fell off the bus"),
    ("API mismatch", "the kernel driver did not match its libraries"),
];

pub(crate) struct Listing {
    pub functions: Vec<Function>,
    pub system: System,
    pub notes: Vec<String>,
}

#[derive(Default)]
struct Reader {
    functions: BTreeMap<Address, Function>,
    block: Option<Block>,
    /// Empty lines just read, and how many stood before the block's last understood line. Some
    /// forums put one after every line.
    blanks: usize,
    spacing: usize,
    is_lspci: bool,
    system: System,
    /// Devices whose appearances disagree, and on what.
    changed: BTreeMap<Address, &'static str>,
    /// What a kernel log in the text says. It may be long past, so it makes no finding.
    logged: BTreeSet<&'static str>,
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Listing, Error> {
    let text = paste::decode(bytes)?;
    let mut reader = Reader::default();
    for line in paste::lines(&text) {
        reader.read(&line);
        if reader.functions.len() > MOST_DEVICES {
            return Err(Error::TooMany);
        }
    }
    reader.finish()
}

impl Reader {
    fn read(&mut self, line: &paste::Line) {
        let text = line.text.as_str();
        if text.is_empty() && !line.ends_block {
            self.blanks += 1;
            return;
        }
        let blanks = std::mem::take(&mut self.blanks);
        self.look_for_signs(text);
        if let Some(Header { function, is_certain }) = Header::find(text) {
            self.is_lspci |= is_certain;
            self.start(Some(Block::new(function)));
        } else if paste::is_command(text) {
            // `lspci -vv -s 01:00.0 | grep Lnk` prints no header, but the command names the device.
            self.start(paste::selected_device(text).map(|at| Block::new(Function::at(at))));
        } else if let Some(block) = &mut self.block {
            if block.read(text) {
                self.spacing = blanks;
            } else if blanks > self.spacing && !paste::looks_like_detail(text) {
                self.start(None);
            }
        }
        if line.ends_block {
            self.start(None);
        }
    }

    /// What the text says of the machine, wherever it says so.
    fn look_for_signs(&mut self, text: &str) {
        if let Some(banner) = text.strip_prefix("NVRM version:") {
            self.system.nvidia_driver = driver_version_in(banner).map(str::to_owned);
        }
        if text.contains("NVRM") {
            let events = LOGGED_EVENTS.iter().filter(|(words, _)| text.contains(words));
            self.logged.extend(events.map(|&(_, event)| event));
        }
        if self.block.is_some() && text.starts_with("Subsystem:") && text.contains("QEMU") {
            self.system.hypervisor = Some("QEMU".into());
        }
    }

    /// Ends the block in hand. Where a device appears again, the later account wins, and the
    /// earlier one fills its gaps.
    fn start(&mut self, next: Option<Block>) {
        self.spacing = 0;
        let Some(block) = std::mem::replace(&mut self.block, next) else { return };
        let mut function = block.finish();
        if let Some(earlier) = self.functions.remove(&function.address) {
            let difference = difference(&earlier, &function);
            self.changed.extend(difference.map(|what| (function.address, what)));
            if difference != Some("identity") {
                function.fill_from(earlier);
            }
        }
        self.functions.insert(function.address, function);
    }

    fn finish(mut self) -> Result<Listing, Error> {
        self.start(None);
        let functions: Vec<_> = self.functions.into_values().collect();
        if !self.is_lspci {
            return Err(Error::NotLspci);
        } else if functions.iter().filter(|function| function.is_gpu()).count() > MOST_GPUS {
            return Err(Error::TooMany);
        }
        let mut system = self.system;
        system.wsl = functions.iter().any(is_wsl_adapter).then_some(true);
        system.hypervisor = functions.iter().find_map(hypervisor).or(system.hypervisor);
        system.virtual_machine = system.hypervisor.as_ref().map(|_| true);

        let mut notes = Vec::new();
        for (address, what) in self.changed {
            notes.push(format!("{address} appears again with another {what}. The last is shown."));
        }
        for event in self.logged {
            notes.push(format!("A kernel log in the text says that at some time {event}."));
        }
        Ok(Listing { functions, system, notes })
    }
}

fn difference(a: &Function, b: &Function) -> Option<&'static str> {
    fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
        a.zip(b).is_some_and(|(a, b)| a != b)
    }
    let largest_bar = |function: &Function| function.bars.iter().filter_map(|bar| bar.size).max();
    if differ(a.vendor, b.vendor) || differ(a.device, b.device) {
        Some("identity")
    } else if differ(a.link.speed_gts, b.link.speed_gts) || differ(a.link.width, b.link.width) {
        Some("link")
    } else if differ(a.driver.as_ref(), b.driver.as_ref()) {
        Some("driver")
    } else {
        differ(largest_bar(a), largest_bar(b)).then_some("BAR size")
    }
}

/// WSL2 shows Microsoft's own adapter in place of each GPU.
fn is_wsl_adapter(function: &Function) -> bool {
    function.vendor == Some(Id(0x1414))
        && (function.device == Some(Id(0x008e)) || function.is_named(&["Basic Render Driver"]))
}

/// The hypervisor, if `function` is a device that only one makes.
fn hypervisor(function: &Function) -> Option<String> {
    let name = match function.vendor {
        Some(Id(0x5853)) => "Xen",
        Some(Id(0x15ad)) => "VMware",
        Some(Id(0x80ee)) => "VirtualBox",
        Some(Id(0x1b36)) => "QEMU",
        _ if function.is_named(&["QEMU"]) => "QEMU",
        _ if function.is_named(&["Hyper-V"]) || is_wsl_adapter(function) => "Hyper-V",
        _ => return None,
    };
    Some(name.into())
}

//! What is known of the driver's objects in this process, kept up to date from the shim's events.

use std::collections::BTreeSet;
use std::io;

use super::hooks::Stepper;
use super::memory::Reader;
use super::rings::{NewEntry, Ring};
use crate::trace::scene_log::{Channel, Region, SceneEvent};
use crate::trace::shim::record::{self, Record};
use crate::trace::version::Version;
use doorbell_decode::ioctl::{Driver, Ioctl};
use doorbell_decode::ring::{self, DOORBELL, Entry, is_doorbell_page};
use doorbell_decode::{hello, u32_at, u64_at};

/// The most words that are kept of one entry's commands.
const MOST_WORDS: u32 = 2048;

pub struct State {
    pub version: Version,
    pub nodes: BTreeSet<String>,
    channels: Vec<Tracked>,
    reader: Reader,
    stepper: Option<Stepper>,
    /// The watched call that is running, if any.
    pub window: Option<Window>,
}

struct Tracked {
    channel: Channel,
    /// The driver's handle for it, until it is freed.
    handle: Option<u32>,
    ring: Ring,
}

#[derive(Default)]
pub struct Window {
    /// Their times are on the shim's clock, less `overhead` so far.
    pub events: Vec<SceneEvent>,
    /// Nanoseconds spent watching.
    pub overhead: u64,
    /// Page faults that watching caused on the calling thread.
    pub own_faults: u64,
    pub thread: libc::pid_t,
    pub doorbells_guarded: bool,
    pub rings_read: bool,
}

impl State {
    pub fn new(version: Version, stepper: Option<Stepper>) -> io::Result<Self> {
        let (nodes, channels, window) = Default::default();
        Ok(Self { version, nodes, channels, reader: Reader::new()?, stepper, window })
    }

    pub fn channels(&self) -> Vec<Channel> {
        self.channels.iter().map(|tracked| tracked.channel.clone()).collect()
    }

    /// Starts to keep events, from the rings as they are now.
    pub fn open_window(&mut self, doorbell_pages: &[Region]) {
        self.sweep_rings();
        self.window = Some(Window {
            thread: nix::unistd::gettid().as_raw(),
            doorbells_guarded: self.stepper.is_some(),
            ..Window::default()
        });
        doorbell_pages.iter().for_each(|page| self.guard(page.start));
    }

    pub fn close_window(&mut self) -> Window {
        if let Some(stepper) = self.stepper {
            (stepper.unguard_all)();
        }
        let rings_read = self.sweep_rings();
        Window { rings_read, ..self.window.take().unwrap_or_default() }
    }

    pub fn handle(&mut self, record: &Record) {
        let at = record.start.saturating_sub(self.window.as_ref().map_or(0, |w| w.overhead));
        let event = match record.kind {
            record::IOCTL => self.on_ioctl(record, at),
            record::MMAP => self.on_mmap(record, at),
            _ => self.on_register(record, at),
        };
        self.keep(event);
    }

    fn keep(&mut self, event: SceneEvent) {
        if let Some(window) = &mut self.window {
            window.events.push(event);
        }
    }

    fn on_ioctl(&mut self, record: &Record, at: u64) -> SceneEvent {
        let (node, request) = (record.node_name(), record.request);
        let mut argument = record.filled_data().to_vec();
        self.nodes.insert(node.clone());
        self.version.learn(&node, request, &argument);
        let ioctl = Ioctl::decode(&node, request, &argument, self.version.branch());
        if record.errno == 0 && ioctl.status.is_some_and(|status| status.number == 0) {
            self.follow_channels(&ioctl, &argument);
        }

        let mut status = None;
        if Driver::of(&node) == Driver::UnifiedMemory {
            // Its size is not declared, so the shim's copy may have run past its end.
            argument.truncate(if ioctl.address.is_some() { 16 } else { 0 });
            let address =
                ioctl.layout.offset("status").map(|offset| record.address + offset as u64);
            status = address.and_then(|address| self.reader.read(address, 1)?.pop());
        } else if ioctl.is("NV_ESC_CARD_INFO") {
            let size = (request as usize >> 16 & 0x3fff).min(hello::CARD_SIZE * hello::MOST_CARDS);
            if let Some(all) = self.reader.bytes(record.address, size) {
                argument =
                    all.chunks(hello::CARD_SIZE).filter(|c| c[0] != 0).flatten().copied().collect();
            }
        }
        let (nanoseconds, errno) = (record.duration, record.errno);
        SceneEvent::Ioctl { at, nanoseconds, node, request, errno, argument, status }
    }

    /// Notes a channel's birth, its engines, its doorbell token and its end.
    fn follow_channels(&mut self, ioctl: &Ioctl, argument: &[u8]) -> Option<()> {
        let handle = |field| u32_at(argument, ioctl.layout.offset(field)?);
        let parameters =
            |size| self.reader.bytes(u64_at(argument, ioctl.layout.offset("parameters")?)?, size);
        let command = ioctl.command.and_then(|command| command.name);
        if ioctl.allocates_channel() {
            // Unreadable parameters leave a channel with no slots, whose ring is then not visible.
            let found = parameters(ring::PARAMETERS_SIZE).and_then(|bytes| ring::ring_of(&bytes));
            let (ring, slots) = found.unwrap_or_default();
            let channel = Channel { class: ioctl.class?.number, ring, slots, ..Channel::default() };
            let ring = Ring::new(&channel, &self.reader);
            self.channels.push(Tracked { channel, handle: handle("object"), ring });
        } else if ioctl.is("NV_ESC_RM_ALLOC") {
            self.channel_with(handle("parent")?)?.channel.engines.push(ioctl.class?.number);
        } else if command == Some("NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN") {
            let token = u32_at(&parameters(4)?, 0);
            self.channel_with(handle("object")?)?.channel.token = token;
        } else if ioctl.is("NV_ESC_RM_FREE") {
            self.channel_with(handle("object")?)?.handle = None;
        }
        Some(())
    }

    fn channel_with(&mut self, handle: u32) -> Option<&mut Tracked> {
        self.channels.iter_mut().rfind(|tracked| tracked.handle == Some(handle))
    }

    fn on_mmap(&mut self, record: &Record, at: u64) -> SceneEvent {
        let Record { duration: nanoseconds, request: protection, errno, address, length, .. } =
            *record;
        let node = record.node_name();
        if errno == 0 && is_doorbell_page(&node, protection, length) {
            self.guard(address);
        }
        SceneEvent::Mmap { at, nanoseconds, node, protection, errno, address, length }
    }

    fn guard(&mut self, page: u64) {
        if let Some((window, stepper)) = self.window.as_mut().zip(self.stepper) {
            // SAFETY: both callers have found it to be a 64 KiB write-only mapping.
            window.doorbells_guarded &= unsafe { (stepper.guard)(page as usize) };
        }
    }

    /// The store has not run yet, so the GPU has not been told, and the commands are still there.
    fn on_register(&mut self, record: &Record, at: u64) -> SceneEvent {
        if record.address == DOORBELL {
            for channel in 0..self.channels.len() {
                if self.channels[channel].handle.is_some() {
                    let added = self.channels[channel].ring.advance(&self.reader);
                    self.keep_entries(channel, added, Some(at));
                }
            }
        }
        SceneEvent::Register { at, offset: record.address, stored: u32_at(record.filled_data(), 0) }
    }

    /// Catches up with every ring. False if one cannot be read.
    fn sweep_rings(&mut self) -> bool {
        let mut all_read = true;
        for channel in 0..self.channels.len() {
            if self.channels[channel].handle.is_some() {
                match self.channels[channel].ring.sweep(&self.reader) {
                    Some(added) => self.keep_entries(channel, added, None),
                    None => all_read = false,
                }
            }
        }
        all_read
    }

    fn keep_entries(&mut self, channel: usize, added: Vec<NewEntry>, at: Option<u64>) {
        let Some(window) = &mut self.window else { return };
        for NewEntry { slot, entry, base } in added {
            let commands = match Entry::decode(entry, base) {
                Entry::Commands { address, words } => {
                    self.reader.bytes(address, 4 * words.min(MOST_WORDS) as usize)
                }
                _ => None,
            };
            let commands = commands.unwrap_or_default();
            window.events.push(SceneEvent::Entry { at, channel, slot, entry, base, commands });
        }
    }
}

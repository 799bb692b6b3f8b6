//! What is known of the driver's objects in a process, kept up to date from the shim's events.

use std::collections::BTreeSet;

use super::channels::{Channels, parameters};
use super::mappings;
use super::rings::NewEntry;
use super::target::Target;
use crate::trace::scene_log::{Region, SceneEvent, Setup, Watched};
use crate::trace::shim::record::{self, Record};
use crate::trace::shim::{self, until_nul};
use crate::trace::version::Version;
use doorbell_decode::commands::Decoder;
use doorbell_decode::ioctl::{Driver, Ioctl};
use doorbell_decode::ring::{DOORBELL, Entry, is_doorbell_page};
use doorbell_decode::{hello, nvgpu, u32_at};

/// The most words that are kept of one call's commands. A graph's first launch takes some 270 for
/// each kernel.
const MOST_WORDS: u32 = 1 << 20;

#[derive(Default)]
pub struct State {
    version: Version,
    nodes: BTreeSet<String>,
    /// The names of the GPUs that the process has asked about.
    pub gpus: BTreeSet<String>,
    channels: Channels,
    /// The watched call that is running, if any.
    pub window: Option<Window>,
}

#[derive(Default)]
pub struct Window {
    /// Their times are on the shim's clock, less `overhead` so far.
    events: Vec<SceneEvent>,
    /// Nanoseconds spent watching.
    overhead: u64,
    pub doorbells_guarded: bool,
    words_kept: u32,
}

impl Window {
    /// Counts the time since `record` ended as spent watching.
    pub fn add_overhead(&mut self, record: &Record) {
        self.overhead += shim::now().saturating_sub(record.start.saturating_add(record.duration));
    }
}

impl State {
    pub fn new(version: Version) -> Self {
        Self { version, ..Self::default() }
    }

    pub fn setup(&self) -> Setup {
        let channels = self.channels.all.iter().map(|tracked| tracked.channel.clone());
        Setup {
            driver: self.version.text().map(String::from),
            branch: self.version.branch().map(|branch| branch.number()),
            misfit: self.version.misfit().map(String::from),
            nodes: self.nodes.iter().cloned().collect(),
            channels: channels.filter(|_| self.version.misfit().is_none()).collect(),
        }
    }

    /// Starts to keep events, from the rings as they are now.
    pub fn open_window(&mut self, target: &impl Target, may_guard: bool) {
        self.window = None;
        self.sweep_rings(target);
        self.window = Some(Window { doorbells_guarded: may_guard, ..Window::default() });
        for page in mappings::doorbell_pages(&mappings::shared(&target.folder())) {
            self.guard(target, page);
        }
    }

    /// Gives what a call did from `start` to `end`, on the shim's clock, and the devices' mappings.
    /// The guards must have been lifted.
    pub fn close_window(
        &mut self,
        target: &impl Target,
        start: u64,
        end: u64,
    ) -> (Watched, Vec<Region>) {
        let rings_read = self.sweep_rings(target) && self.version.misfit().is_none();
        let mappings = mappings::shared(&target.folder());
        let doorbells_guarded = self.window.as_ref().is_some_and(|it| it.doorbells_guarded)
            && !mappings::doorbell_pages(&mappings).is_empty();
        let watched = Watched { rings_read, doorbells_guarded, ..self.abandon_window(start, end) };
        (watched, mappings::of_devices(&mappings))
    }

    /// Gives what has been seen of a call, where the process can be asked no more.
    pub fn abandon_window(&mut self, start: u64, end: u64) -> Watched {
        let Window { mut events, overhead, .. } = self.window.take().unwrap_or_default();
        if self.version.misfit().is_some() {
            events.retain(|event| !matches!(event, SceneEvent::Entry { .. }));
        }
        events.iter_mut().filter_map(SceneEvent::at).for_each(|at| *at = at.saturating_sub(start));
        let watched_seconds = shim::seconds(end.saturating_sub(start).saturating_sub(overhead));
        Watched { watched_seconds, events, ..Watched::default() }
    }

    /// Learns from an event, and puts it in the window if it `belongs` there.
    pub fn handle(&mut self, target: &impl Target, record: &Record, belongs: bool) {
        let at = record.start.saturating_sub(self.window.as_ref().map_or(0, |w| w.overhead));
        let event = match record.kind {
            record::IOCTL => self.on_ioctl(target, record, at),
            record::MMAP => self.on_mmap(target, record, at),
            _ => self.on_register(target, record, at),
        };
        if let Some(window) = self.window.as_mut().filter(|_| belongs) {
            window.events.push(event);
        }
    }

    fn on_ioctl(&mut self, target: &impl Target, record: &Record, at: u64) -> SceneEvent {
        let (node, request) = (record.node_name(), record.request);
        let mut argument = record.filled_data().to_vec();
        self.nodes.insert(node.clone());
        self.version.learn(&node, request, &argument);
        let ioctl = Ioctl::decode(&node, request, &argument, self.version.branch());
        if record.errno == 0 {
            self.learn(target, record, &ioctl, &argument);
        }

        let mut status = None;
        if Driver::of(&node) == Driver::UnifiedMemory {
            // Its size is not declared, so the shim's copy may have run past its end.
            argument.truncate(if ioctl.address.is_some() { 16 } else { 0 });
            let offset = ioctl.layout.offset("status");
            status = offset.and_then(|it| target.word(record.address.checked_add(it as u64)?));
        } else if ioctl.is("NV_ESC_CARD_INFO") {
            let size = (request as usize >> 16 & 0x3fff).min(hello::CARD_SIZE * hello::MOST_CARDS);
            if let Some(all) = target.bytes(record.address, size) {
                argument =
                    all.chunks(hello::CARD_SIZE).filter(|c| c[0] != 0).flatten().copied().collect();
            }
        }
        let (nanoseconds, errno) = (record.duration, record.errno);
        SceneEvent::Ioctl { at, nanoseconds, node, request, errno, argument, status }
    }

    fn learn(&mut self, target: &impl Target, record: &Record, ioctl: &Ioctl, argument: &[u8]) {
        if let Some(request) = nvgpu::Request::decode(ioctl, argument) {
            let Channels { all, nvgpu } = &mut self.channels;
            nvgpu.follow(target, record.descriptor as u32, request, all);
        }
        let has_succeeded = ioctl.status.is_some_and(|status| status.number == 0);
        if let Some(branch) = self.version.branch().filter(|_| has_succeeded) {
            self.channels.follow(target, ioctl, argument, branch);
            self.gpus.extend(gpu_name(target, ioctl, argument));
        }
    }

    fn on_mmap(&mut self, target: &impl Target, record: &Record, at: u64) -> SceneEvent {
        let Record { duration: nanoseconds, request: protection, errno, address, length, .. } =
            *record;
        let node = record.node_name();
        if errno == 0 && is_doorbell_page(&node, protection, length) {
            self.guard(target, address);
        }
        SceneEvent::Mmap { at, nanoseconds, node, protection, errno, address, length }
    }

    fn guard(&mut self, target: &impl Target, page: u64) {
        if let Some(window) = self.window.as_mut().filter(|window| window.doorbells_guarded) {
            // SAFETY: both callers have found it to be a 64 KiB write-only mapping.
            window.doorbells_guarded = unsafe { target.guard(page) };
        }
    }

    /// The store has not run yet, so the GPU has not been told, and the commands are still there.
    fn on_register(&mut self, target: &impl Target, record: &Record, at: u64) -> SceneEvent {
        if record.address == DOORBELL {
            for channel in self.live_channels() {
                let added = self.channels.all[channel].ring.advance(target);
                self.keep_entries(target, channel, added, Some(at));
            }
        }
        SceneEvent::Register { at, offset: record.address, stored: u32_at(record.filled_data(), 0) }
    }

    fn live_channels(&self) -> Vec<usize> {
        let all = self.channels.all.iter().enumerate();
        all.filter(|(_, tracked)| tracked.handle.is_some()).map(|(index, _)| index).collect()
    }

    /// Catches up with every ring. False if one cannot be read, or entries were lost.
    fn sweep_rings(&mut self, target: &impl Target) -> bool {
        self.channels.nvgpu.locate(target, &mut self.channels.all);
        let mut all_read = true;
        for channel in self.live_channels() {
            let tracked = &mut self.channels.all[channel];
            let sweep = tracked.ring.sweep(target);
            if sweep.is_none() || !tracked.channel.slots.is_power_of_two() {
                self.version.doubt("a channel's parameters lead to no ring");
            }
            all_read &= sweep.as_ref().is_some_and(|sweep| !sweep.has_lapped);
            self.keep_entries(target, channel, sweep.map_or(Vec::new(), |it| it.added), None);
        }
        all_read
    }

    fn keep_entries(
        &mut self,
        target: &impl Target,
        channel: usize,
        added: Vec<NewEntry>,
        at: Option<u64>,
    ) {
        let Some(window) = &mut self.window else { return };
        for NewEntry { slot, entry, base } in added {
            let mut commands = Vec::new();
            if let Entry::Commands { address, words } = Entry::decode(entry, base) {
                let words = words.min(MOST_WORDS - window.words_kept);
                let address = self.channels.nvgpu.on_cpu(address);
                commands =
                    address.and_then(|it| target.bytes(it, 4 * words as usize)).unwrap_or_default();
                window.words_kept += commands.len() as u32 / 4;
            }
            if u32_at(&commands, 0).is_some_and(|word| !Decoder::is_header(word)) {
                self.version.doubt("a ring's entry leads to no commands");
            }
            window.events.push(SceneEvent::Entry { at, channel, slot, entry, base, commands });
        }
    }
}

/// The answer to NV2080_CTRL_CMD_GPU_GET_NAME_STRING: flags that are 0 for ASCII, and then the name.
fn gpu_name(target: &impl Target, ioctl: &Ioctl, argument: &[u8]) -> Option<String> {
    ioctl.command.filter(|it| it.name == Some("NV2080_CTRL_CMD_GPU_GET_NAME_STRING"))?;
    let answer = parameters(target, ioctl, argument, 4 + 64)?;
    answer.strip_prefix(&[0; 4]).map(until_nul).filter(|name| !name.is_empty())
}

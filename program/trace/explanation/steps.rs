//! Decodes a capture's events, in order.

use serde::Serialize;

use super::CallPath;
use super::places::Places;
use crate::trace::scene_log::{Call, SceneEvent, SceneLog, hex};
use crate::trace::shim::seconds;
use doorbell_decode::commands::{Commands, Decoder};
use doorbell_decode::effects::{Effect, Place};
use doorbell_decode::ioctl::{Ioctl, errno_name};
use doorbell_decode::ring::{DOORBELL, Entry, is_doorbell_page};
use doorbell_decode::tables::{Branch, STATUSES};

/// `at` is in seconds since the call began.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    Ioctl {
        at: f64,
        seconds: f64,
        node: String,
        #[serde(flatten)]
        ioctl: Ioctl,
        /// The memory that it concerns.
        place: Option<Place>,
        error: Option<String>,
        #[serde(serialize_with = "hex::serialize")]
        argument: Vec<u8>,
    },
    Mmap {
        at: f64,
        seconds: f64,
        node: String,
        length: u64,
        holds_doorbell: bool,
        error: Option<String>,
    },
    /// A new entry in a channel's ring.
    Entry {
        at: Option<f64>,
        channel: usize,
        slot: u32,
        raw: u64,
        /// Where its commands are. A control entry has none.
        pushbuffer: Option<Place>,
        words: u32,
        /// How many of those words could not be read, or were not kept.
        words_unseen: u32,
        commands: Commands,
    },
    Doorbell {
        at: f64,
        token: Option<u32>,
        channel: Option<usize>,
    },
    /// An access to another register on the doorbell's page.
    Register {
        at: f64,
        offset: u64,
        stored: Option<u32>,
    },
}

impl Step {
    pub fn effects(&self) -> impl Iterator<Item = &Effect> {
        let methods = match self {
            Self::Entry { commands, .. } => &commands.methods[..],
            _ => &[],
        };
        methods.iter().flat_map(|method| &method.effects)
    }
}

pub fn decode(capture: &SceneLog, branch: Option<Branch>) -> Vec<CallPath> {
    let mut places = Places::new(capture);
    let mut paths = Vec::new();
    for call in &capture.calls {
        // Commands between the calls were not watched, so each call starts afresh.
        let decoders = capture.channels.iter().map(Decoder::new).collect();
        let mut reader = Reader { capture, branch, places: &mut places, decoders };
        let steps = call.events.iter().map(|event| reader.step(event)).collect();
        let Call { watched_seconds, cost, cost_is_unwatched, .. } = *call;
        let name = call.name.clone();
        paths.push(CallPath { name, watched_seconds, cost, cost_is_unwatched, steps });
    }
    paths
}

struct Reader<'a, 'p> {
    capture: &'a SceneLog,
    branch: Option<Branch>,
    places: &'p mut Places<'a>,
    decoders: Vec<Decoder>,
}

impl Reader<'_, '_> {
    fn step(&mut self, event: &SceneEvent) -> Step {
        let error = |errno| (errno != 0).then(|| errno_name(errno));
        match event.clone() {
            SceneEvent::Ioctl { at, nanoseconds, node, request, errno, argument, status } => {
                let mut ioctl = Ioctl::decode(&node, request, &argument, self.branch);
                let kept =
                    status.zip(self.branch).map(|(code, branch)| STATUSES.named(code, branch));
                // After a failed system call the field holds whatever it held before.
                ioctl.status = kept.or(ioctl.status).filter(|_| errno == 0);
                let place = ioctl.address.map(|address| self.places.page_at(address));
                let (at, seconds) = (seconds(at), seconds(nanoseconds));
                Step::Ioctl { at, seconds, node, ioctl, place, error: error(errno), argument }
            }
            SceneEvent::Mmap { at, nanoseconds, node, protection, errno, length, .. } => {
                Step::Mmap {
                    at: seconds(at),
                    seconds: seconds(nanoseconds),
                    holds_doorbell: is_doorbell_page(&node, protection, length),
                    node,
                    length,
                    error: error(errno),
                }
            }
            SceneEvent::Entry { at, channel, slot, entry, base, commands } => {
                let (pushbuffer, words) = match Entry::decode(entry, base) {
                    Entry::Commands { address, words } => (Some(self.places.at(address)), words),
                    Entry::SetBase(_) | Entry::Control => (None, 0),
                };
                let words_unseen = words.saturating_sub(commands.len() as u32 / 4);
                let commands = self.commands(channel, &commands, words_unseen == 0);
                let (at, raw) = (at.map(seconds), entry);
                Step::Entry { at, channel, slot, raw, pushbuffer, words, words_unseen, commands }
            }
            SceneEvent::Register { at, offset: DOORBELL, stored: token } => {
                let mut channels = self.capture.channels.iter();
                let channel = token.and_then(|_| channels.rposition(|c| c.token == token));
                Step::Doorbell { at: seconds(at), token, channel }
            }
            SceneEvent::Register { at, offset, stored } => {
                Step::Register { at: seconds(at), offset, stored }
            }
        }
    }

    fn commands(&mut self, channel: usize, bytes: &[u8], whole: bool) -> Commands {
        let Some(decoder) = self.decoders.get_mut(channel) else { return Commands::default() };
        let mut commands = decoder.decode(bytes);
        if !whole {
            decoder.skip();
        }
        let effects = commands.methods.iter_mut().flat_map(|method| &mut method.effects);
        effects.for_each(|effect| self.places.resolve(effect));
        commands
    }
}

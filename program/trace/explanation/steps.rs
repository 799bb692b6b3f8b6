//! The steps of a call's path.

use serde::Serialize;

use doorbell_decode::commands::{Commands, Method};
use doorbell_decode::effects::{Effect, Place};
use doorbell_decode::ioctl::Ioctl;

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
        name: Option<&'static str>,
        stored: Option<u32>,
    },
}

impl Step {
    pub fn methods(&self) -> &[Method] {
        match self {
            Self::Entry { commands, .. } => &commands.methods,
            _ => &[],
        }
    }

    pub fn effects(&self) -> impl Iterator<Item = &Effect> {
        self.methods().iter().flat_map(|method| &method.effects)
    }

    pub fn effects_mut(&mut self) -> impl Iterator<Item = &mut Effect> {
        let methods = match self {
            Self::Entry { commands, .. } => &mut commands.methods[..],
            _ => &mut [],
        };
        methods.iter_mut().flat_map(|method| &mut method.effects)
    }
}

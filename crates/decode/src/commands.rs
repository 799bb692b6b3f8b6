//! Splits command words into methods: writes to the registers of the GPU's engines.
//!
//! Layout: the `NV_FIFO_DMA` formats in open-gpu-doc's manuals/volta/gv100/dev_ram.ref.txt.

use std::collections::HashMap;
use std::ops::Range;

use serde::Serialize;

use super::effects::{Effect, Place, Registers};
use super::tables::Flag;
use super::uploads::Upload;
use super::{Named, bits, tables};
use crate::ring::Channel;

/// Methods below this offset are the channel's own, whatever their subchannel.
const FIRST_ENGINE_METHOD: u32 = 0x100;
const SET_OBJECT: u32 = 0;
const FIRST_INLINE_QMD_WORD: u32 = 0x320;
const COMPUTE_SUBCHANNEL: u32 = 1;
const COPY_SUBCHANNEL: u32 = 4;

/// The words written to one method, or to one array of methods.
#[derive(Clone, Debug, Serialize)]
pub struct Method {
    pub subchannel: u32,
    /// The class that receives it, if that can be told.
    pub class: Option<u32>,
    /// Its offset and name.
    #[serde(flatten)]
    pub method: Named,
    pub data: Vec<u32>,
    /// The fields of its first word that are not 0, for the methods that start work.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Flag>,
    /// What it sets off. Most methods only fill a register.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Commands {
    pub methods: Vec<Method>,
    /// The words from the first header that is unknown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub raw: Vec<u32>,
    #[serde(skip)]
    pub uploads: Vec<Upload>,
}

/// A header's remaining work, which may run on into the next ring entry.
#[derive(Clone, Copy, Default)]
struct Run {
    subchannel: u32,
    offset: u32,
    words: u32,
    /// How many more times the offset moves on to the next method.
    increments: u32,
}

/// Follows one channel's commands. Its engines keep their registers from one entry to the next.
pub struct Decoder {
    host_class: u32,
    subchannels: [Option<u32>; 8],
    registers: HashMap<u32, Registers>,
    run: Run,
    /// The addresses that inline data have yet to fill.
    inline: Range<u64>,
    /// Where an inline launch descriptor goes.
    descriptor: Option<u64>,
}

impl Decoder {
    pub fn new(channel: &Channel) -> Self {
        // Class numbers end in c0 for compute engines, and in b5 for copy engines.
        let engine = |kind| channel.engines.iter().copied().find(|class| class & 0xff == kind);
        let mut subchannels = [None; 8];
        subchannels[COMPUTE_SUBCHANNEL as usize] = engine(0xc0);
        subchannels[COPY_SUBCHANNEL as usize] = engine(0xb5);
        let (registers, run, inline, descriptor) = Default::default();
        Self { host_class: channel.class, subchannels, registers, run, inline, descriptor }
    }

    /// Forgets what words that were not seen may have changed.
    pub fn skip(&mut self) {
        self.registers.clear();
        (self.run, self.inline, self.descriptor) = Default::default();
    }

    pub fn decode(&mut self, bytes: &[u8]) -> Commands {
        let mut words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        let mut commands = Commands::default();
        while let Some(word) = words.next() {
            if self.run.words > 0 {
                self.write(word, &mut commands);
            } else if !self.start_run(word, &mut commands) {
                commands.raw = [word].into_iter().chain(words).collect();
                self.skip();
                break;
            }
        }
        commands
    }

    /// Whether commands could start with this word.
    pub fn is_header(word: u32) -> bool {
        Self::new(&Channel::default()).start_run(word, &mut Commands::default())
    }

    /// Reads a header. False if it is of an unknown kind.
    fn start_run(&mut self, header: u32, commands: &mut Commands) -> bool {
        const INCREMENTING: u32 = 1;
        const NON_INCREMENTING: u32 = 3;
        const IMMEDIATE: u32 = 4;
        const INCREMENT_ONCE: u32 = 5;
        let (kind, count) = (bits(header, 31, 29), bits(header, 28, 16));
        let (words, increments) = match kind {
            INCREMENTING => (count, count),
            NON_INCREMENTING => (count, 0),
            INCREMENT_ONCE => (count, 1),
            IMMEDIATE => (1, 0),
            // A word of zeros does nothing.
            _ => return header == 0,
        };
        let (subchannel, offset) = (bits(header, 15, 13), bits(header, 11, 0) * 4);
        self.run = Run { subchannel, offset, words, increments };
        if kind == IMMEDIATE {
            self.write(count, commands);
        }
        true
    }

    fn write(&mut self, value: u32, commands: &mut Commands) {
        let Run { subchannel, offset, .. } = self.run;
        self.run.words -= 1;
        if self.run.increments > 0 {
            self.run.increments -= 1;
            self.run.offset += 4;
        }

        let bound = &mut self.subchannels[subchannel as usize];
        if offset == SET_OBJECT {
            *bound = Some(bits(value, 15, 0));
        }
        let class = if offset < FIRST_ENGINE_METHOD { Some(self.host_class) } else { *bound };
        let name = class.and_then(|class| tables::method(class, offset));
        let effects = match class.zip(name) {
            Some((class, name)) => {
                self.registers.entry(class).or_default().write(class, name, value)
            }
            None => Vec::new(),
        };
        self.note_destination(class, &effects);
        self.upload(name, offset, value, &mut commands.uploads);
        let flags = class.zip(name).map(|(class, name)| tables::flags(class, name, value));
        let (flags, methods) = (flags.unwrap_or_default(), &mut commands.methods);

        let continues = |last: &&mut Method| {
            let same = last.method.name == name && (name.is_some() || last.method.number == offset);
            same && last.subchannel == subchannel
                && last.effects.is_empty()
                && effects.is_empty()
                && flags.is_empty()
        };
        match methods.last_mut().filter(continues) {
            Some(last) => last.data.push(value),
            None => {
                let method = Named { number: offset, name };
                methods.push(Method {
                    subchannel,
                    class,
                    method,
                    data: vec![value],
                    flags,
                    effects,
                });
            }
        }
    }

    fn note_destination(&mut self, class: Option<u32>, effects: &[Effect]) {
        match effects.first() {
            Some(&Effect::InlineData { destination: Place { address, .. }, length }) => {
                let registers = class.and_then(|class| self.registers.get(&class));
                let is_whole = registers.is_some_and(Registers::has_one_line);
                self.inline = if is_whole { address..address + length } else { 0..0 };
            }
            Some(Effect::Launch { descriptor, .. }) => self.descriptor = Some(descriptor.address),
            _ => {}
        }
    }

    /// Keeps a word that is data for memory.
    fn upload(&mut self, name: Option<&str>, offset: u32, value: u32, uploads: &mut Vec<Upload>) {
        let (address, length) = match (name, self.descriptor) {
            (Some("LOAD_INLINE_DATA"), _) if !self.inline.is_empty() => {
                let start = self.inline.start;
                self.inline.start = self.inline.end.min(start + 4);
                (start, self.inline.start - start)
            }
            (Some("LOAD_INLINE_QMD_DATA"), Some(start)) => {
                (start + u64::from(offset - FIRST_INLINE_QMD_WORD), 4)
            }
            _ => return,
        };
        let bytes = &value.to_le_bytes()[..length as usize];
        match uploads.last_mut().filter(|last| last.address + last.bytes.len() as u64 == address) {
            Some(last) => last.bytes.extend(bytes),
            None => uploads.push(Upload { address, bytes: bytes.to_vec() }),
        }
    }
}

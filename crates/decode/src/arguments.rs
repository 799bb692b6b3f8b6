//! A kernel's arguments, as they lie in its constant buffer.

use serde::{Deserialize, Serialize, Serializer};

use super::effects::Place;
use super::u64_at;

/// Where one parameter lies among a kernel's arguments. Only the kernel's code says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    pub offset: usize,
    pub size: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arguments {
    bytes: Vec<u8>,
    pub each: Vec<Argument>,
    /// Whether each is a parameter of the kernel, and not just the next eight bytes.
    pub are_parameters: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Argument {
    pub offset: usize,
    #[serde(serialize_with = "hex::serialize")]
    pub bytes: Vec<u8>,
    /// Its aligned words that point into known memory. A struct may have several.
    pub pointers: Vec<Pointer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Pointer {
    /// From the start of the argument.
    pub offset: usize,
    pub place: Place,
}

impl Arguments {
    pub(super) fn in_words(bytes: Vec<u8>) -> Self {
        let words = bytes.chunks(8).enumerate();
        let each = words.map(|(index, word)| Argument::new(8 * index, word)).collect();
        Self { bytes, each, are_parameters: false }
    }

    /// Cuts them at the kernel's parameters, unless those reach past what was uploaded.
    pub fn cut(&mut self, parameters: &[Parameter]) {
        let argument = |&Parameter { offset, size }| {
            Some(Argument::new(offset, self.bytes.get(offset..)?.get(..size)?))
        };
        if let Some(each) = parameters.iter().map(argument).collect() {
            (self.each, self.are_parameters) = (each, true);
        }
    }

    pub(super) fn find_pointers(&mut self, name: &impl Fn(u64) -> Place) {
        for Argument { offset: start, bytes, pointers } in &mut self.each {
            let pointer = |offset| {
                let place = name(u64_at(bytes, offset)?);
                place.region.is_some().then_some(Pointer { offset, place })
            };
            let aligned = (start.wrapping_neg() % 8..bytes.len()).step_by(8);
            *pointers = aligned.filter_map(pointer).collect();
        }
    }
}

impl Serialize for Arguments {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.each.serialize(serializer)
    }
}

impl Argument {
    fn new(offset: usize, bytes: &[u8]) -> Self {
        Self { offset, bytes: bytes.to_vec(), pointers: Vec::new() }
    }
}

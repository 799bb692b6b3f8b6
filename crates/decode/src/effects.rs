//! What the methods add up to. An engine's registers are filled one by one, and a last method sets
//! it going; together they are what books call a DMA descriptor.
//!
//! Fields: open-gpu-doc's classes/dma-copy/clc7b5.h, compute/clcbc0.h and host/clc56f.h.

use std::collections::HashMap;

use serde::Serialize;

use super::bits;
use super::qmd::Qmd;

/// An address, and whose memory it is where that is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    pub address: u64,
    pub region: Option<String>,
    /// From the start of a buffer.
    pub offset: Option<u64>,
}

impl Place {
    pub fn at(address: u64) -> Self {
        Self { address, region: None, offset: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "effect", rename_all = "snake_case")]
pub enum Effect {
    /// The copy engine moves bytes.
    Copy { source: Place, destination: Place, length: u64 },
    /// The words that follow are themselves the data.
    InlineData { destination: Place, length: u64 },
    /// Once earlier work is done, the GPU writes `value`, for the CPU or another channel to see.
    Fence { place: Place, value: u64 },
    /// The channel stalls until the value at `place` meets a condition.
    Wait { place: Place, value: u64 },
    /// The compute engine is handed a launch descriptor. `qmd` is what it holds, if that is known.
    Launch { descriptor: Place, qmd: Option<Box<Qmd>> },
    /// The GPU interrupts the CPU.
    Interrupt,
}

/// The values that one engine's methods were last given.
#[derive(Default)]
pub(super) struct Registers(HashMap<&'static str, u32>);

impl Registers {
    /// An effect is left out if a register that it needs was filled before we watched.
    pub fn write(&mut self, class: u32, method: &'static str, value: u32) -> Vec<Effect> {
        self.0.insert(method, value);
        let interrupt = |asked: bool| asked.then_some(Effect::Interrupt);
        let is_copy_engine = class & 0xff == 0xb5;
        let effects = match method {
            "LAUNCH_DMA" if is_copy_engine => {
                [self.copy(value), self.copy_fence(value), interrupt(bits(value, 6, 5) != 0)]
            }
            "LAUNCH_DMA" => {
                [self.inline_data(), self.inline_fence(value), interrupt(bits(value, 9, 8) == 1)]
            }
            "SET_REPORT_SEMAPHORE_D" => {
                [self.report_fence(value), interrupt(bits(value, 20, 20) == 1), None]
            }
            "REPORT_SEMAPHORE_EXECUTE" => {
                [self.wide_report_fence(value), interrupt(bits(value, 2, 2) == 1), None]
            }
            "SEM_EXECUTE" => [self.channel_semaphore(value), None, None],
            "SEMAPHORED" => [self.old_channel_semaphore(value), None, None],
            "SEND_PCAS_A" => [Some(launch(value.into())), None, None],
            "SET_INLINE_QMD_ADDRESS_B" => [self.inline_launch(value), None, None],
            "NON_STALL_INTERRUPT" => [interrupt(true), None, None],
            _ => return Vec::new(),
        };
        effects.into_iter().flatten().collect()
    }

    /// Whether inline data lie in one stretch at their destination.
    pub fn has_one_line(&self) -> bool {
        self.get("LINE_COUNT") == Some(1)
    }

    fn get(&self, method: &str) -> Option<u64> {
        self.0.get(method).map(|&value| value.into())
    }

    fn pair(&self, upper: &str, lower: &str) -> Option<u64> {
        Some(self.get(upper)? << 32 | self.get(lower)?)
    }

    fn place(&self, upper: &str, lower: &str) -> Option<Place> {
        // Addresses have 57 bits at most.
        self.pair(upper, lower).map(|address| Place::at(address & ((1 << 57) - 1)))
    }

    fn payload(&self, upper: &str, lower: &str, wide: bool) -> Option<u64> {
        if wide { self.pair(upper, lower) } else { self.get(lower) }
    }

    fn copy(&self, launch: u32) -> Option<Effect> {
        // 3 is PREFETCH, from clcab5 on, and reserved before.
        let transfers = matches!(bits(launch, 1, 0), 1 | 2);
        // With remapping it is a fill or a shuffle, and physical addresses are not the process's.
        let (remapped, physical) = (bits(launch, 10, 10) == 1, bits(launch, 13, 12) != 0);
        if !transfers || remapped || physical {
            return None;
        }
        let lines = if bits(launch, 9, 9) == 1 { self.get("LINE_COUNT")? } else { 1 };
        Some(Effect::Copy {
            source: self.place("OFFSET_IN_UPPER", "OFFSET_IN_LOWER")?,
            destination: self.place("OFFSET_OUT_UPPER", "OFFSET_OUT_LOWER")?,
            length: self.get("LINE_LENGTH_IN")? * lines,
        })
    }

    fn copy_fence(&self, launch: u32) -> Option<Effect> {
        let (releases, reduces) = (matches!(bits(launch, 4, 3), 1 | 2), bits(launch, 19, 19) == 1);
        let wide = bits(launch, 27, 27) == 1;
        (releases && !reduces).then_some(Effect::Fence {
            place: self.place("SET_SEMAPHORE_A", "SET_SEMAPHORE_B")?,
            value: self.payload("SET_SEMAPHORE_PAYLOAD_UPPER", "SET_SEMAPHORE_PAYLOAD", wide)?,
        })
    }

    fn inline_data(&self) -> Option<Effect> {
        Some(Effect::InlineData {
            destination: self.place("OFFSET_OUT_UPPER", "OFFSET_OUT")?,
            length: self.get("LINE_LENGTH_IN")? * self.get("LINE_COUNT")?,
        })
    }

    fn inline_fence(&self, launch: u32) -> Option<Effect> {
        (bits(launch, 5, 4) == 2).then_some(Effect::Fence {
            place: self.place("SET_I2M_SEMAPHORE_A", "SET_I2M_SEMAPHORE_B")?,
            value: self.get("SET_I2M_SEMAPHORE_C")?,
        })
    }

    fn report_fence(&self, operation: u32) -> Option<Effect> {
        (bits(operation, 1, 0) == 0).then_some(Effect::Fence {
            place: self.place("SET_REPORT_SEMAPHORE_A", "SET_REPORT_SEMAPHORE_B")?,
            value: self.get("SET_REPORT_SEMAPHORE_C")?,
        })
    }

    fn wide_report_fence(&self, operation: u32) -> Option<Effect> {
        let (upper, lower) =
            ("SET_REPORT_SEMAPHORE_ADDRESS_UPPER", "SET_REPORT_SEMAPHORE_ADDRESS_LOWER");
        let high = self.get("SET_REPORT_SEMAPHORE_PAYLOAD_UPPER").unwrap_or(0);
        (bits(operation, 1, 0) == 0).then_some(Effect::Fence {
            place: self.place(upper, lower)?,
            value: high << 32 | self.get("SET_REPORT_SEMAPHORE_PAYLOAD_LOWER")?,
        })
    }

    fn channel_semaphore(&self, operation: u32) -> Option<Effect> {
        let place = self.place("SEM_ADDR_HI", "SEM_ADDR_LO")?;
        let value =
            self.payload("SEM_PAYLOAD_HI", "SEM_PAYLOAD_LO", bits(operation, 24, 24) == 1)?;
        match bits(operation, 2, 0) {
            1 => Some(Effect::Fence { place, value }),
            0 | 2..=5 => Some(Effect::Wait { place, value }),
            _ => None,
        }
    }

    fn old_channel_semaphore(&self, operation: u32) -> Option<Effect> {
        let (place, value) = (self.place("SEMAPHOREA", "SEMAPHOREB")?, self.get("SEMAPHOREC")?);
        match bits(operation, 4, 0) {
            2 => Some(Effect::Fence { place, value }),
            1 | 4 | 8 => Some(Effect::Wait { place, value }),
            _ => None,
        }
    }

    fn inline_launch(&self, lower: u32) -> Option<Effect> {
        let upper = self.get("SET_INLINE_QMD_ADDRESS_A")? & 0x1ff;
        Some(launch(upper << 32 | u64::from(lower)))
    }
}

/// Launch descriptors are aligned to 256 bytes, and their addresses are sent without those zeros.
fn launch(shifted_address: u64) -> Effect {
    Effect::Launch { descriptor: Place::at(shifted_address << 8), qmd: None }
}

//! What an experiment concludes, as numbers. The report puts each into a sentence.

use crate::declare::DerivedFigure;
use crate::figures::{descriptor, flow, iommu, launch, staging};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamState {
    Idle,
    Busy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageKind {
    Ordinary,
    Huge,
}

/// How the CPU waits for a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Spin,
    Sleep,
    Flag,
}

/// Times are in seconds and sizes in bytes, unless a name says otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conclusion {
    /// The intercept of a line through the copies of `from_size` and more.
    FixedCost {
        fixed: f64,
        from_size: u64,
    },
    /// The slope of that line.
    CostPerByte {
        fixed: f64,
        per_byte: f64,
    },
    CostPerPiece {
        size: u64,
        pieces: u32,
        as_one: f64,
        as_pieces: f64,
    },
    InlineLimit {
        stream: StreamState,
        limit: u64,
        largest_tried: u64,
    },
    CpuShare {
        size: u64,
        whole: f64,
        cpu: f64,
        dma: f64,
    },
    ReusesToPay {
        size: u64,
        cost: f64,
        saving: f64,
    },
    CostPerPage {
        kind: PageKind,
        page_size: u64,
        each: f64,
    },
    /// `is_split` says whether the next two follow.
    Translation {
        narrowest: u64,
        widest: u64,
        ns: f64,
        is_split: bool,
    },
    TranslationInGpu {
        ns: f64,
    },
    TranslationOutside {
        ns: f64,
    },
    ReplaysToPay {
        kernels: u64,
        cost: f64,
        saving: f64,
    },
    Interrupts {
        wait: Wait,
        waits: u32,
        taken: u64,
    },
    LinkTraffic {
        one_block: u64,
        ten_blocks: u64,
    },
}

impl Wait {
    pub const fn interrupts(self) -> DerivedFigure {
        match self {
            Self::Spin => launch::WAIT_SPIN_INTERRUPTS,
            Self::Sleep => launch::WAIT_SLEEP_INTERRUPTS,
            Self::Flag => launch::WAIT_FLAG_INTERRUPTS,
        }
    }
}

impl Conclusion {
    /// Its figure, and its value in that figure's unit.
    pub fn derived(self) -> (DerivedFigure, f64) {
        let first_to_pay = |cost: f64, saving: f64| (cost / saving).floor() + 1.0;
        match self {
            Self::FixedCost { fixed, .. } => (descriptor::FIXED_COST, fixed * 1e6),
            Self::CostPerByte { per_byte, .. } => (descriptor::COST_PER_BYTE, per_byte * 1e9),
            Self::CostPerPiece { pieces, as_one, as_pieces, .. } => {
                (descriptor::COST_PER_PIECE, (as_pieces - as_one) / (f64::from(pieces) - 1.0) * 1e6)
            }
            Self::InlineLimit { stream, limit, .. } => match stream {
                StreamState::Idle => (descriptor::INLINE_LIMIT_IDLE, limit as f64),
                StreamState::Busy => (descriptor::INLINE_LIMIT_BUSY, limit as f64),
            },
            Self::CpuShare { whole, cpu, .. } => (staging::CPU_SHARE, 100.0 * cpu / whole),
            Self::ReusesToPay { cost, saving, .. } => {
                (staging::REUSES_TO_PAY, first_to_pay(cost, saving))
            }
            Self::CostPerPage { kind, each, .. } => match kind {
                PageKind::Ordinary => (iommu::COST_PER_PAGE_SMALL, each * 1e9),
                PageKind::Huge => (iommu::COST_PER_PAGE_HUGE, each * 1e9),
            },
            Self::Translation { ns, .. } => (iommu::TRANSLATION_TOTAL, ns),
            Self::TranslationInGpu { ns } => (iommu::TRANSLATION_GPU_MMU, ns),
            Self::TranslationOutside { ns } => (iommu::TRANSLATION_OUTSIDE, ns),
            Self::ReplaysToPay { cost, saving, .. } => {
                (launch::REPLAYS_TO_PAY, first_to_pay(cost, saving))
            }
            Self::Interrupts { wait, waits, taken } => {
                (wait.interrupts(), taken as f64 / f64::from(waits))
            }
            Self::LinkTraffic { one_block, ten_blocks } => {
                (flow::TEN_BLOCKS_LINK_TRAFFIC, ten_blocks as f64 / one_block as f64)
            }
        }
    }
}

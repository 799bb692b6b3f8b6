//! Each GPU's pinned copies, alone and while all the others copy too.
//!
//! In a run, each id but a sum's and a count's ends in the GPU's number: `devices/upload/alone/0`.

use crate::declare::{DerivedFigure, Figure, declare};

declare! {
    family "devices";
    measured {
        UPLOAD_ALONE = "devices/upload/alone", GBps by Bytes, "one GPU's upload, with the others idle";
        UPLOAD_TOGETHER = "devices/upload/together", GBps by Bytes, "the same while all upload";
        UPLOAD_SUM = "devices/upload/sum", GBps by Bytes, "what all of those add up to";
        DOWNLOAD_ALONE = "devices/download/alone", GBps by Bytes,
            "one GPU's download, with the others idle";
        DOWNLOAD_TOGETHER = "devices/download/together", GBps by Bytes,
            "the same while all download";
        DOWNLOAD_SUM = "devices/download/sum", GBps by Bytes, "what all of those add up to";
        DUPLEX_ALONE = "devices/duplex/alone", GBps by Bytes,
            "one GPU's copies both ways, in GB/s each way, with the others idle";
        DUPLEX_TOGETHER = "devices/duplex/together", GBps by Bytes, "the same while all do so";
        DUPLEX_SUM = "devices/duplex/sum", GBps by Bytes, "what all of those add up to";
    }
    derived {
        UPLOAD_RATIO = "devices/upload/ratio", "ratio", "together over alone";
        UPLOAD_SLOWED = "devices/upload/slowed", "GPUs", "how many slow down, and what they share";
        DOWNLOAD_RATIO = "devices/download/ratio", "ratio", "together over alone";
        DOWNLOAD_SLOWED = "devices/download/slowed", "GPUs",
            "how many slow down, and what they share";
        DUPLEX_RATIO = "devices/duplex/ratio", "ratio", "together over alone";
        DUPLEX_SLOWED = "devices/duplex/slowed", "GPUs", "how many slow down, and what they share";
    }
}

/// The figures of one way of copying.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Direction {
    pub name: &'static str,
    pub uploads: bool,
    pub downloads: bool,
    pub alone: Figure,
    pub together: Figure,
    pub sum: Figure,
    pub ratio: DerivedFigure,
    pub slowed: DerivedFigure,
}

pub const DIRECTIONS: [Direction; 3] = [
    Direction {
        name: "upload",
        uploads: true,
        downloads: false,
        alone: UPLOAD_ALONE,
        together: UPLOAD_TOGETHER,
        sum: UPLOAD_SUM,
        ratio: UPLOAD_RATIO,
        slowed: UPLOAD_SLOWED,
    },
    Direction {
        name: "download",
        uploads: false,
        downloads: true,
        alone: DOWNLOAD_ALONE,
        together: DOWNLOAD_TOGETHER,
        sum: DOWNLOAD_SUM,
        ratio: DOWNLOAD_RATIO,
        slowed: DOWNLOAD_SLOWED,
    },
    Direction {
        name: "both ways",
        uploads: true,
        downloads: true,
        alone: DUPLEX_ALONE,
        together: DUPLEX_TOGETHER,
        sum: DUPLEX_SUM,
        ratio: DUPLEX_RATIO,
        slowed: DUPLEX_SLOWED,
    },
];

/// `id` as it is for the GPU with this number.
pub fn of_gpu(id: &str, ordinal: usize) -> String {
    format!("{id}/{ordinal}")
}

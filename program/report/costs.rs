//! The four costs, and the figure that stands for each.

use crate::lab::{Measurement, Results};

pub struct Cost {
    pub name: &'static str,
    /// The headline, and what it is of. `{}` stands for its size.
    pub id: &'static str,
    pub what: &'static str,
    /// Whether its smallest size is meant, where it is not the largest.
    smallest: bool,
    /// Figures to hold it against, at its size if they have that.
    pub beside: &'static [(&'static str, &'static str)],
    /// The scene of `doorbell explain` that shows its cause.
    pub scene: &'static str,
}

pub const COSTS: [Cost; 4] = [
    Cost {
        name: "Descriptor",
        id: "descriptor/complete",
        what: "to describe, send and finish a copy of only {}",
        smallest: true,
        beside: &[("descriptor/submit/wrapper", "of it to submit")],
        scene: "copy-small",
    },
    Cost {
        name: "Staging",
        id: "staging/upload/pageable",
        what: "to upload {} of ordinary memory",
        smallest: false,
        beside: &[("staging/upload/copier", "with Copier"), ("staging/upload/pinned", "pinned")],
        scene: "copy-pageable",
    },
    Cost {
        name: "Pinning and IOMMU",
        id: "iommu/pin/small-pages",
        what: "to pin {} and map it for DMA",
        smallest: false,
        beside: &[
            ("iommu/pin/huge-pages", "in huge pages"),
            ("iommu/unpin/small-pages", "to unpin"),
        ],
        scene: "register",
    },
    Cost {
        name: "Launch",
        id: "launch/round-trip/sync",
        what: "to launch an empty kernel and learn of its end",
        smallest: false,
        beside: &[
            ("launch/submit/wrapper", "to submit one"),
            ("launch/round-trip/flag", "by polling a flag"),
        ],
        scene: "launch",
    },
];

impl Cost {
    pub fn find<'a>(&self, results: &'a Results) -> Option<&'a Measurement> {
        let all = results.measurements.iter().filter(|found| found.id == self.id);
        if self.smallest {
            all.min_by_key(|found| found.size)
        } else {
            all.max_by_key(|found| found.size)
        }
    }
}

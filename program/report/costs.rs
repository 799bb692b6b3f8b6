//! The four costs, and the figure that stands for each.

use doorbell_run::figures::{descriptor, iommu, launch, link, staging};
use doorbell_run::{Figure, Headline};

pub struct Cost {
    pub name: &'static str,
    /// The headline, and what it is of. `{}` stands for its size.
    pub headline: Headline,
    pub what: &'static str,

    /// Figures to hold it against, at its size if they have that.
    pub beside: &'static [(Figure, &'static str)],
    /// The scene of `doorbell explain` that shows its cause.
    pub scene: &'static str,
}

pub const COSTS: [Cost; 4] = [
    Cost {
        name: "Descriptor",
        headline: Headline::DESCRIPTOR,
        what: "to describe, send and finish a copy of only {}",

        beside: &[(descriptor::SUBMIT_WRAPPER, "of it to submit")],
        scene: "copy-small",
    },
    Cost {
        name: "Staging",
        headline: Headline::STAGING,
        what: "to upload {} of ordinary memory",

        beside: &[(staging::UPLOAD_COPIER, "with Copier"), (staging::UPLOAD_PINNED, "pinned")],
        scene: "copy-pageable",
    },
    Cost {
        name: "Pinning and IOMMU",
        headline: Headline::IOMMU,
        what: "to pin {} and map it for DMA",

        beside: &[(iommu::PIN_HUGE_PAGES, "in huge pages"), (iommu::UNPIN_SMALL_PAGES, "to unpin")],
        scene: "register",
    },
    Cost {
        name: "Launch",
        headline: Headline::LAUNCH,
        what: "to launch an empty kernel and learn of its end",

        beside: &[
            (launch::SUBMIT_WRAPPER, "to submit one"),
            (launch::ROUND_TRIP_FLAG, "by polling a flag"),
        ],
        scene: "launch",
    },
];

/// Whether an id belongs to one of the four costs.
pub fn covers(id: &str) -> bool {
    [descriptor::FAMILY, staging::FAMILY, link::FAMILY, iommu::FAMILY, launch::FAMILY]
        .iter()
        .any(|family| family.has(id))
}

//! The measurement that stands for each of the four costs.

use crate::declare::Figure;
use crate::figures::{descriptor, iommu, launch, staging};
use crate::results::{Measurement, Results};

#[derive(Clone, Copy, Debug)]
pub struct Headline {
    pub figure: Figure,
    /// Whether its smallest size is meant, and not its largest.
    smallest: bool,
}

impl Headline {
    pub const DESCRIPTOR: Self = Self { figure: descriptor::COMPLETE, smallest: true };
    pub const STAGING: Self = Self { figure: staging::UPLOAD_PAGEABLE, smallest: false };
    pub const IOMMU: Self = Self { figure: iommu::PIN_SMALL_PAGES, smallest: false };
    pub const LAUNCH: Self = Self { figure: launch::ROUND_TRIP_SYNC, smallest: false };
    pub const ALL: [Self; 4] = [Self::DESCRIPTOR, Self::STAGING, Self::IOMMU, Self::LAUNCH];

    pub fn find(self, results: &Results) -> Option<&Measurement> {
        match self.smallest {
            true => results.sweep(self.figure).min_by_key(|found| found.size),
            false => results.largest(self.figure),
        }
    }
}

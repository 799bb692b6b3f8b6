//! The names of the operations that `doorbell explain` can watch.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Scene {
    /// Load libcuda and find the GPUs
    Init,
    /// Create the primary context
    Context,
    /// Allocate device memory
    Alloc,
    /// Allocate pinned host memory
    HostAlloc,
    /// Pin memory that the program already has
    Register,
    /// Allocate device memory step by step: reserve, create, map, set access
    Vmm,
    /// Upload from pinned memory
    CopyPinned,
    /// Upload from ordinary memory
    CopyPageable,
    /// Upload 1 KiB
    CopySmall,
    /// Fill device memory with one byte
    Memset,
    /// Launch a kernel with an odd grid and two arguments
    Launch,
    /// Load a module, and launch one of its kernels for the first time
    FirstLaunch,
    /// Launch a graph of 100 empty kernels
    Graph,
    /// Change an argument of a graph's kernel, and launch the graph again
    GraphUpdate,
    /// Order two streams with an event
    Event,
    /// Wait for a copy by spinning
    WaitSpin,
    /// Wait for a copy by sleeping
    WaitSleep,
    /// Touch managed memory from the GPU, then from the CPU
    ManagedFault,
    /// Ask the kernel driver for its version and its cards, with no libcuda
    Hello,
    /// Time CPU loads through a BAR, beside cached and write-combined memory
    Bar,
    /// Let a child's kernel make an illegal access
    Fault,
}

impl Scene {
    /// The scenes of the table that `explain` shows when none is named.
    pub fn overview() -> Vec<Self> {
        let apart = [Self::Hello, Self::Bar, Self::Fault];
        Self::all().iter().copied().filter(|scene| !apart.contains(scene)).collect()
    }

    pub fn all() -> &'static [Self] {
        clap::ValueEnum::value_variants()
    }

    /// Its name on the command line.
    pub fn name(self) -> String {
        self.possible_value().get_name().to_owned()
    }

    /// What it does, in a line.
    pub fn title(self) -> String {
        self.possible_value().get_help().map(ToString::to_string).unwrap_or_default()
    }

    fn possible_value(self) -> clap::builder::PossibleValue {
        clap::ValueEnum::to_possible_value(&self).expect("no scene is hidden")
    }
}

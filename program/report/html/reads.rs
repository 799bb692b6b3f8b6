//! The CPU's reads of each kind of memory, against size.

use super::blocks::Blocks;
use super::chart::{Chart, Scale};
use super::shown::Shown;
use doorbell_run::figures::read;
use doorbell_run::{Figure, Unit};

pub fn section(runs: &[Shown<'_>], blocks: &mut Blocks) {
    blocks.intro(
        "One CPU thread reads a result that the GPU has just written, and then reads it again. Memory \
         that the CPU does not cache is no faster the second time.",
    );
    let kinds = ["ordinary memory", "pinned", "write-combined", "managed"];
    let charts: [(_, &[Figure], &[&str]); 3] = [
        (
            "The first read",
            &[
                read::FIRST_PAGEABLE,
                read::FIRST_PINNED,
                read::FIRST_WRITE_COMBINED,
                read::FIRST_MANAGED,
            ],
            &kinds,
        ),
        (
            "Reading again",
            &[
                read::AGAIN_PAGEABLE,
                read::AGAIN_PINNED,
                read::AGAIN_WRITE_COMBINED,
                read::AGAIN_MANAGED,
            ],
            &kinds,
        ),
        (
            "The first read of managed memory",
            &[read::FIRST_MANAGED, read::FIRST_PREFETCHED],
            &["as it is", "with a prefetch"],
        ),
    ];
    for (title, figures, names) in charts {
        let named = Vec::from_iter(figures.iter().copied().zip(names.iter().copied()));
        Chart::new(title, ("size of the result", Scale::Bytes), ("GB/s", Scale::Log))
            .sweeps(runs, Unit::GBps, &named)
            .add_to(blocks);
    }
}

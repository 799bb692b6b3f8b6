//! Loading a file.

use crate::declare::declare;

declare! {
    family "file";
    measured {
        LOAD_COPIER = "file/load/copier", GBps by Bytes, "Copier::load from the page cache";
        LOAD_MMAP = "file/load/mmap", GBps by Bytes,
            "mmap and the driver's copy, from the page cache";
        LOAD_COPIER_COLD = "file/load/copier-cold", GBps by Bytes,
            "Copier::load with nothing in the page cache";
    }
}

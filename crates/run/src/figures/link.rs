//! The link itself.

use crate::declare::declare;

declare! {
    family "link";
    measured {
        DUPLEX = "link/duplex", GBps by Bytes, "pinned copies both ways at once, in GB/s each way";
    }
    records {
        UNDER_LOAD = "link/under-load", "the link's speed and width while copies run";
    }
}

//! Describing a copy to the GPU.

use crate::declare::declare;

declare! {
    family "descriptor";
    measured {
        SUBMIT_WRAPPER = "descriptor/submit/wrapper", Us by Bytes,
            "CPU time to submit a copy through the wrapper";
        SUBMIT_RAW = "descriptor/submit/raw", Us by Bytes, "the same by a raw call";
        COMPLETE = "descriptor/complete", Us by Bytes,
            "time until a copy completes, fitted to a fixed cost and a cost per byte";
        PIECES = "descriptor/pieces", Us by Count, "4 MiB as one copy, and as N";
    }
    derived {
        FIXED_COST = "descriptor/fixed-cost", "us",
            "what a pinned upload costs before its first byte";
        COST_PER_BYTE = "descriptor/cost-per-byte", "ns", "what each byte adds";
        COST_PER_PIECE = "descriptor/cost-per-piece", "us",
            "what each further piece of a copy adds";
        INLINE_LIMIT_IDLE = "descriptor/inline-limit/idle", "B",
            "the largest copy whose data travels inside the commands";
        INLINE_LIMIT_BUSY = "descriptor/inline-limit/busy", "B", "the same behind other work";
    }
}

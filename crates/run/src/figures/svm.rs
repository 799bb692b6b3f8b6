//! Shared virtual memory.

use crate::declare::declare;

declare! {
    family "svm";
    measured {
        LIST_MAPPED = "svm/list/mapped", Ns by Count,
            "the GPU walks the CPU's linked list in mapped host memory, for each node";
        LIST_MANAGED = "svm/list/managed", Ns by Count,
            "the same in managed memory that the CPU has just written";
        LIST_MANAGED_AGAIN = "svm/list/managed-again", Ns by Count, "the second walk of that";
        LIST_DEVICE = "svm/list/device", Ns by Count,
            "the same in device memory, after the pointers are rewritten and copied";
        COUNTER_MAPPED = "svm/counter/mapped", Ns by Count,
            "an atomic add by the GPU while the CPU adds too, in mapped memory";
        COUNTER_MANAGED = "svm/counter/managed", Ns by Count, "the same in managed memory";
    }
}

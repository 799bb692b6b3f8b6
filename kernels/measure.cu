// The gate behind which the GPU is timed alone.
#include "prelude.h"

// Holds its stream until `*opened` is `turn`. If the deadline comes first, it sets `*expired` to `turn`.
KERNEL gate(const volatile u32 *opened, volatile u32 *expired, u32 turn, u64 limit_ns) {
    u64 start = now_ns();
    while (*opened != turn) {
        if (now_ns() - start > limit_ns) {
            *expired = turn;
            return;
        }
    }
}

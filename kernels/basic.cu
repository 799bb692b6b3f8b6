// Kernels for timing launches, waits and address translation.
#include "prelude.h"

KERNEL empty() {}

KERNEL three_buffers(const float *a, const float *b, float *c) {}

template <int SIZE> struct Block { u64 words[SIZE / 8]; };
KERNEL arguments_64(Block<64> block) {}
KERNEL arguments_512(Block<512> block) {}
KERNEL arguments_4096(Block<4096> block) {}

KERNEL scale(float *data, float factor, u64 count) {
    for (u64 i = first_item(); i < count; i += item_stride()) data[i] *= factor;
}

KERNEL store_word(volatile u32 *word, u32 value) {
    *word = value;
    fence_system();
}

// Makes a cycle: the word at each of `offsets` gets the next of them.
KERNEL link_chain(u8 *base, const u64 *offsets, u64 count) {
    for (u64 i = first_item(); i < count; i += item_stride())
        *(u64 *)(base + offsets[i]) = offsets[i + 1 == count ? 0 : i + 1];
}

// Follows such a cycle for `hops` to warm the TLBs, and for as many again against the clock.
// The result is that time, and the sum of the offsets that were visited.
KERNEL chase(const u8 *base, u64 offset, u64 hops, u64 *result) {
    u64 start = 0, sum = 0;
    for (int lap = 0; lap < 2; lap++) {
        start = now_ns();
        sum = 0;
        for (u64 hop = 0; hop < hops; hop++) sum += offset = *(const volatile u64 *)(base + offset);
        // The store waits for the last load, so the clock is not read early.
        *(volatile u64 *)(result + 1) = sum;
    }
    result[0] = now_ns() - start;
}

// Sets `*differs` if the two ranges do.
KERNEL compare(const u8 *a, const u8 *b, u64 size, volatile u32 *differs) {
    typedef u64 Wide __attribute__((ext_vector_type(2)));
    u64 wide_count = (((u64)a | (u64)b) & 15) ? 0 : size / 16, difference = 0;
    for (u64 i = first_item(); i < wide_count; i += item_stride()) {
        Wide bits = ((const Wide *)a)[i] ^ ((const Wide *)b)[i];
        difference |= bits.x | bits.y;
    }
    for (u64 i = wide_count * 16 + first_item(); i < size; i += item_stride()) difference |= a[i] ^ b[i];
    if (difference) *differs = 1;
}

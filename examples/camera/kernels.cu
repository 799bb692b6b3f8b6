// Histogram equalisation of a frame's luma. `scripts/ptx` makes kernels.ptx from this.
//
// The GPU does not cache mapped memory, so the frame is read and written a word at a time.
#include "../../kernels/prelude.h"

// `Layout` in image.rs.
struct Layout { u32 width, height, pixel_bytes, stride; };

INLINE u32 word_count(Layout layout) { return layout.stride / 4 * layout.height; }

// Whether this byte of this word is luma, and not colour or a row's padding.
INLINE bool is_luma(Layout layout, u32 word, u32 byte) {
    u32 column = word * 4 % layout.stride + byte;
    return column < layout.width * layout.pixel_bytes && byte % layout.pixel_bytes == 0;
}

// Adds each pixel to one of 256 bins. A block has 256 threads.
KERNEL count_luma(const u32 *frame, Layout layout, int *bins) {
    __shared__ int own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (u32 i = first_item(); i < word_count(layout); i += item_stride()) {
        u32 word = frame[i];
        for (u32 byte = 0; byte < 4; byte++)
            if (is_luma(layout, i, byte)) __nvvm_atom_add_gen_i(&own[word >> 8 * byte & 255], 1);
    }
    __syncthreads();
    __nvvm_atom_add_gen_i(&bins[threadIdx.x], own[threadIdx.x]);
}

// Maps each level to the share of pixels that are no brighter, and gives the CPU the histogram.
// It is one block of 256 threads.
KERNEL make_curve(const u32 *bins, Layout layout, u8 *curve, u32 *histogram) {
    u64 no_brighter = 0;
    for (u32 level = 0; level <= threadIdx.x; level++) no_brighter += bins[level];
    curve[threadIdx.x] = no_brighter * 255 / (layout.width * layout.height);
    histogram[threadIdx.x] = bins[threadIdx.x];
}

KERNEL apply_curve(u32 *frame, Layout layout, const u8 *curve) {
    for (u32 i = first_item(); i < word_count(layout); i += item_stride()) {
        u32 word = frame[i], adjusted = 0;
        for (u32 byte = 0; byte < 4; byte++) {
            u32 level = word >> 8 * byte & 255;
            adjusted |= (is_luma(layout, i, byte) ? curve[level] : level) << 8 * byte;
        }
        frame[i] = adjusted;
    }
}

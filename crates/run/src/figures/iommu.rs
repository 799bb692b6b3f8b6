//! Pinning, mapping and translating.

use crate::declare::declare;

declare! {
    family "iommu";
    measured {
        PIN_SMALL_PAGES = "iommu/pin/small-pages", Ms by Bytes,
            "cuMemHostRegister on resident ordinary pages";
        PIN_HUGE_PAGES = "iommu/pin/huge-pages", Ms by Bytes, "the same on huge pages";
        UNPIN_SMALL_PAGES = "iommu/unpin/small-pages", Ms by Bytes,
            "cuMemHostUnregister on ordinary pages";
        UNPIN_HUGE_PAGES = "iommu/unpin/huge-pages", Ms by Bytes, "the same on huge pages";
        MAP_ONCE = "iommu/map/once", GBps by Bytes, "an upload from memory that stays mapped";
        MAP_EACH_COPY = "iommu/map/each-copy", GBps by Bytes, "one that maps and unmaps its memory";
        CHASE_HOST = "iommu/chase/host", Ns by Bytes,
            "a dependent load from host memory, by the span of the lines";
        CHASE_ALIASED = "iommu/chase/aliased", Ns by Bytes,
            "the same with one host block mapped across the span";
        CHASE_DEVICE = "iommu/chase/device", Ns by Bytes, "the same in device memory";
    }
    derived {
        COST_PER_PAGE_SMALL = "iommu/cost-per-page/small", "ns",
            "pinning and mapping one ordinary page";
        COST_PER_PAGE_HUGE = "iommu/cost-per-page/huge", "ns", "the same bytes in huge pages";
        TRANSLATION_TOTAL = "iommu/translation/total", "ns", "what the widest span adds to a load";
        TRANSLATION_GPU_MMU = "iommu/translation/gpu-mmu", "ns", "the share of the GPU's own MMU";
        TRANSLATION_OUTSIDE = "iommu/translation/outside", "ns",
            "the share that arises outside the GPU";
    }
    families {
        PIN = "iommu/pin": PIN_SMALL_PAGES, PIN_HUGE_PAGES;
        MAP = "iommu/map": MAP_ONCE, MAP_EACH_COPY;
        CHASE = "iommu/chase": CHASE_HOST, CHASE_ALIASED, CHASE_DEVICE;
        TRANSLATION = "iommu/translation":
            TRANSLATION_TOTAL, TRANSLATION_GPU_MMU, TRANSLATION_OUTSIDE;
    }
}

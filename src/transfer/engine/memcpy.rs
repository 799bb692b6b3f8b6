//! The CPU's half of a staged copy: where its stores go decides how fast both halves run.

/// Copies past the caches, where the CPU can. An ordinary store first reads the line that it will
/// overwrite, which about halves what one thread can move.
///
/// # Safety
/// As for [`core::ptr::copy_nonoverlapping`].
pub unsafe fn streaming(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if len >= x86::SHORTEST && x86::has(x86::AVX) {
        // SAFETY: passed on to the caller, and the CPU has AVX.
        return unsafe { x86::by_lines(from, to, len, x86::stream_lines) };
    }
    // Arm cores notice a stream of whole lines, and stop reading them, by themselves.
    // SAFETY: passed on to the caller.
    unsafe { to.copy_from_nonoverlapping(from, len) }
}

/// Copies into the cache that all cores share, which DMA reads faster than DRAM or a core's own
/// cache. On a CPU that cannot be told to put lines there, it is [`streaming`].
///
/// # Safety
/// As for [`core::ptr::copy_nonoverlapping`].
pub(super) unsafe fn to_shared_cache(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if len >= x86::SHORTEST && x86::has(x86::AVX | x86::CLDEMOTE) {
        // SAFETY: passed on to the caller, and the CPU has AVX.
        return unsafe { x86::by_lines(from, to, len, x86::demote_lines) };
    }
    // SAFETY: passed on to the caller.
    unsafe { streaming(from, to, len) }
}

/// In assembly, so that a debug build copies as fast.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use core::arch::x86_64::{__cpuid_count, _xgetbv};
    use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

    /// A shorter copy gains less than its fence costs.
    pub(super) const SHORTEST: usize = 4096;

    const ASKED: u8 = 1;
    pub(super) const AVX: u8 = 2;
    pub(super) const CLDEMOTE: u8 = 4;

    /// Whether the CPU has all of these. The answer is kept, as asking is slow in a virtual machine.
    pub(super) fn has(features: u8) -> bool {
        static FOUND: AtomicU8 = AtomicU8::new(0);
        if FOUND.load(Relaxed) == 0 {
            FOUND.store(ask(), Relaxed);
        }
        FOUND.load(Relaxed) & features == features
    }

    fn ask() -> u8 {
        // SAFETY: every x86-64 CPU has CPUID, and XGETBV is run only if bit 27 says that it may be.
        unsafe {
            // Bit 28 is AVX, and the kernel must also save its registers.
            let avx = __cpuid_count(1, 0).ecx >> 27 & 3 == 3 && _xgetbv(0) & 6 == 6;
            let cldemote = __cpuid_count(0, 0).eax >= 7 && __cpuid_count(7, 0).ecx >> 25 & 1 == 1;
            ASKED | if avx { AVX } else { 0 } | if cldemote { CLDEMOTE } else { 0 }
        }
    }

    /// Copies the destination's whole cache lines with `lines`, and its two ends plainly.
    ///
    /// # Safety
    /// As for [`core::ptr::copy_nonoverlapping`], and the CPU must have AVX.
    pub(super) unsafe fn by_lines(
        from: *const u8,
        to: *mut u8,
        len: usize,
        lines: unsafe fn(*const u8, *mut u8, usize),
    ) {
        const LINE: usize = 64;
        let head = to.align_offset(LINE).min(len);
        let tail = head + (len - head) / LINE * LINE;
        // SAFETY: the three parts make up `len`, and the middle is one or more whole lines.
        unsafe {
            to.copy_from_nonoverlapping(from, head);
            if tail > head {
                lines(from.add(head), to.add(head), tail - head);
            }
            to.add(tail).copy_from_nonoverlapping(from.add(tail), len - tail);
        }
    }

    macro_rules! line_loop {
        ($name:ident, each: [$($store:literal),*], after: [$($end:literal),*]) => {
            /// # Safety
            /// Only [`by_lines`] may call it.
            pub(super) unsafe fn $name(from: *const u8, to: *mut u8, len: usize) {
                // SAFETY: the loop keeps to `len` bytes of each side. The hints that reach beyond
                // them change no byte, and never fault.
                unsafe {
                    core::arch::asm!(
                        "2:",
                        // The hardware's prefetcher stops at the end of each page.
                        "prefetcht1 [rsi + 4096]",
                        "vmovdqu ymm0, [rsi]",
                        "vmovdqu ymm1, [rsi + 32]",
                        $($store,)*
                        "add rsi, 64",
                        "add rdi, 64",
                        "sub rdx, 64",
                        "jnz 2b",
                        $($end,)*
                        "vzeroupper",
                        inout("rsi") from => _,
                        inout("rdi") to => _,
                        inout("rdx") len => _,
                        clobber_abi("C"),
                        options(nostack),
                    );
                }
            }
        };
    }

    // The release that reports a piece finished does not order non-temporal stores, hence the fence.
    line_loop!(stream_lines, each: ["vmovntdq [rdi], ymm0", "vmovntdq [rdi + 32], ymm1"], after: ["sfence"]);
    line_loop!(
        demote_lines,
        each: ["prefetchw [rdi + 1024]", "vmovdqa [rdi], ymm0", "vmovdqa [rdi + 32], ymm1", "cldemote [rdi - 2048]"],
        after: []
    );
}

#[cfg(test)]
mod tests {
    fn is_exact(copy: impl Fn(*const u8, *mut u8, usize)) {
        let from = Vec::from_iter(1..=200u8);
        for (start, len) in (0..64).flat_map(|start| (0..200).map(move |len| (start, len))) {
            let (mut to, mut expected) = ([0; 300], [0; 300]);
            expected[start..start + len].copy_from_slice(&from[..len]);
            copy(from.as_ptr(), to[start..].as_mut_ptr(), len);
            assert_eq!(to, expected);
        }
    }

    #[test]
    #[allow(clippy::undocumented_unsafe_blocks)]
    fn every_short_length_and_alignment_is_copied_exactly() {
        is_exact(|from, to, len| unsafe { super::streaming(from, to, len) });
        is_exact(|from, to, len| unsafe { super::to_shared_cache(from, to, len) });
        // A CPU without CLDEMOTE takes it for a no-op.
        #[cfg(target_arch = "x86_64")]
        {
            use super::x86::{AVX, by_lines, demote_lines, has, stream_lines};
            assert_eq!(has(AVX), is_x86_feature_detected!("avx"));
            for lines in [stream_lines, demote_lines].into_iter().filter(|_| has(AVX)) {
                is_exact(|from, to, len| unsafe { by_lines(from, to, len, lines) });
            }
        }
    }
}

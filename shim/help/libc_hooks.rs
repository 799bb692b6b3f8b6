//! Stands in front of `memcpy`, `memmove` and `memset`. A call that is not large costs a comparison
//! and a jump.

use core::arch::naked_asm;
use core::mem::transmute;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use super::host_copies::{LARGE, copy, fill};
use crate::{loader, sys};

/// The second argument is a source, or a value with junk above its lowest byte.
type Function = unsafe extern "C" fn(usize, usize, usize) -> usize;

macro_rules! stand_in_front_of {
    ($($name:ident, $checked:ident, $help:path;)*) => {
        $(mod $name {
            use super::*;

            pub static NEXT: AtomicPtr<()> = AtomicPtr::new(until_found as _);

            /// Other libraries' initialisers call it before the next definition has been found.
            unsafe extern "C" fn until_found(to: usize, with: usize, len: usize) -> usize {
                unsafe extern "C" {
                    fn $checked(to: usize, with: usize, len: usize, room: usize) -> usize;
                }
                // The compiler would make a plain call of one that it knew to pass the check.
                let room = core::hint::black_box(len);
                // SAFETY: the arguments are the caller's.
                unsafe { $checked(to, with, len, room) }
            }

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name(to: usize, with: usize, len: usize) -> usize {
                #[cfg(target_arch = "x86_64")]
                naked_asm!("cmp rdx, {}", "jae {}", "jmp [rip + {}]", const LARGE, sym large, sym NEXT);
                #[cfg(target_arch = "aarch64")]
                naked_asm!(
                    "cmp x2, {0}", "b.hs 2f",
                    "adrp x16, {2}", "ldr x16, [x16, :lo12:{2}]", "br x16",
                    "2: b {1}",
                    const LARGE, sym large, sym NEXT,
                );
            }

            unsafe extern "C" fn large(to: usize, with: usize, len: usize) -> usize {
                // SAFETY: the pointer is to a definition of this function, whose arguments these are.
                unsafe {
                    let next = transmute::<*mut (), Function>(NEXT.load(Relaxed));
                    if $help(to, with, len) { to } else { next(to, with, len) }
                }
            }
        })*

        pub fn find_next_definitions() {$(
            match loader::find(sys::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()) {
                0 => {}
                found => $name::NEXT.store(found as _, Relaxed),
            }
        )*}
    };
}

stand_in_front_of! {
    memcpy, __memmove_chk, copy;
    memmove, __memmove_chk, copy;
    memset, __memset_chk, fill;
}

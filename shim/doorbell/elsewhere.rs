//! On any CPU but x86-64 a thread cannot single-step itself, so nothing is ever guarded.

pub fn find_next_definitions() {}

pub fn exclusively<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub fn is_blocked() -> bool {
    false
}

/// # Safety
/// It does nothing.
pub unsafe fn guard(_page: usize) -> bool {
    false
}

pub fn lift_guards() {}

pub fn forget_guards(_address: usize, _length: usize) {}

pub fn after_fork() {}

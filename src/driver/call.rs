//! Making one driver call.

/// Calls a driver function and turns its result into ours. `call!(gpu => f(..))` makes the GPU's
/// context current for the call, and `call!(driver, f(..))` is for functions that need none.
macro_rules! call {
    ($gpu:expr => $function:ident($($arg:expr),* $(,)?)) => {
        match $gpu.make_current() {
            Ok(_current) => call!($gpu.driver(), $function($($arg),*)),
            Err(error) => Err(error),
        }
    };
    ($driver:expr, $function:ident($($arg:expr),* $(,)?)) => {
        match $driver.api().$function.get() {
            Ok(function) => $crate::driver::Code::from_raw(function($($arg),*)).check(stringify!($function)),
            Err(missing) => Err($crate::driver::Error::from(missing)),
        }
    };
}

/// A driver handle, or a pointer into memory that the driver owns.
#[derive(Debug)]
pub(crate) struct Handle<T>(pub(crate) *mut T);

// SAFETY: a handle is only a name, and the driver's functions may be called from any thread. The
// exception is graphs, whose wrapper is not `Sync`.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    pub(crate) const fn null() -> Self {
        Self(std::ptr::null_mut())
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

/// Runs a call that frees something, for `Drop`, which has nowhere to report a failure. It is tried
/// twice, since the first try may have failed only to make the context current. Gives whether the
/// driver has let go of the thing, as a dead context has.
pub(super) fn release(free: impl Fn() -> super::Result<()>) -> bool {
    (0..2).any(|_| free().err().is_none_or(|error| error.is_sticky()))
}

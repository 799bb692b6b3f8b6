//! Why a flow is refused, or stops.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::driver;

/// Whatever a block fails with.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What a block's methods return. An error stops the whole flow.
pub type BlockResult<T = ()> = Result<T, Cause>;

/// Why a flow was refused, or the first thing that went wrong in it.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// The graph cannot run. Nothing has been started.
    #[error("{block}: {reason}")]
    #[non_exhaustive]
    Refused { block: String, reason: String },

    /// A block returned `cause`, which can be downcast.
    #[error("{block}: {cause}")]
    #[non_exhaustive]
    Failed { block: String, cause: Cause },

    #[error("{block} panicked: {message}")]
    #[non_exhaustive]
    Panicked { block: String, message: String },

    /// Every block waits for another.
    #[error(
        "{block}: one input is starved while another's ring is full, so the flow cannot go on.\n\
         Give paths that part and meet again the same rate, or use larger rings."
    )]
    #[non_exhaustive]
    Stalled { block: String },

    /// [`Running::cancel`](super::Running::cancel) was called.
    #[error("the flow was cancelled")]
    Cancelled,

    /// The driver or the system failed the runtime, or a kernel faulted.
    #[error(transparent)]
    Gpu(#[from] driver::Error),
}

/// The same as `Display`, because that is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    pub(super) fn refused(block: &str, reason: impl Into<String>) -> Self {
        Self::Refused { block: block.into(), reason: reason.into() }
    }

    fn failed(block: &str, cause: Cause) -> Self {
        let cause = match cause.downcast::<driver::Error>() {
            // Any kernel may have killed the context, so the block that noticed is not blamed.
            Ok(error) if error.is_sticky() => return Self::Gpu(*error),
            Ok(error) => error,
            Err(cause) => cause,
        };
        Self::Failed { block: block.into(), cause }
    }
}

/// Runs a block's code, and gives its error or its panic the block's name.
pub(super) fn guard<T>(block: &str, code: impl FnOnce() -> BlockResult<T>) -> Result<T, Error> {
    let payload = match catch_unwind(AssertUnwindSafe(code)) {
        Ok(result) => return result.map_err(|cause| Error::failed(block, cause)),
        Err(payload) => payload,
    };
    let message = match payload.downcast::<String>() {
        Ok(text) => *text,
        Err(other) => {
            let text = other.downcast_ref::<&str>().copied().unwrap_or("no message").to_owned();
            // Dropping a payload can panic again.
            catch_unwind(AssertUnwindSafe(|| drop(other))).unwrap_or_else(std::mem::forget);
            text
        }
    };
    Err(Error::Panicked { block: block.into(), message })
}

/// Drops a block, whose `Drop` is its author's code too.
pub(super) fn discard<T>(name: &str, block: T) -> Result<(), Error> {
    guard(name, || {
        drop(block);
        Ok(())
    })
}

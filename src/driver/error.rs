//! What can go wrong.

use std::{fmt, io};

use super::Code;
use crate::sys;
use doorbell_host::units;

/// The result of everything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What failed, why, and where it is known, what to do.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// libcuda or NVRTC could not be loaded.
    #[error("cannot load {library}: {reason}.\n{advice}")]
    #[non_exhaustive]
    Load { library: String, reason: String, advice: &'static str },

    /// A driver function failed.
    #[error("{}", describe(call, *code, subject.as_deref(), advice.as_deref()))]
    #[non_exhaustive]
    Driver { call: &'static str, code: Code, subject: Option<Box<str>>, advice: Option<Box<str>> },

    /// The driver is too old to have a function.
    #[error("{0}, and this driver is older")]
    Unsupported(#[from] sys::Missing),

    /// The device's attributes say that it lacks a feature.
    #[error("this device does not support {0}")]
    NotOnDevice(&'static str),

    #[error("there is no device {ordinal}: the driver sees {count}, numbered from 0")]
    #[non_exhaustive]
    NoSuchDevice { ordinal: usize, count: usize },

    #[error("the source has {from} items and the destination {to}")]
    #[non_exhaustive]
    LengthMismatch { from: usize, to: usize },

    #[error("{len} items of {item_size} bytes are more than an address space holds")]
    #[non_exhaustive]
    SizeOverflow { len: usize, item_size: usize },

    #[error("the range {start}..{end} is not within a length of {len}")]
    #[non_exhaustive]
    OutOfRange { start: usize, end: usize, len: usize },

    /// A buffer, kernel, graph or stream was used with a GPU that it does not belong to.
    #[error("the {0} belongs to another GPU")]
    WrongDevice(&'static str),

    /// An argument breaks a rule, which the text states.
    #[error("{0}")]
    Invalid(String),

    /// NVRTC refused CUDA C.
    #[error("the kernel does not compile:\n{log}")]
    #[non_exhaustive]
    Compile { log: String },

    #[error(
        "CUDA cannot be used in a forked child. Start a new program, or fork before opening a GPU."
    )]
    Forked,

    /// The operating system refused something.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    Io { action: String, cause: io::Error },
}

fn describe(call: &str, code: Code, subject: Option<&str>, advice: Option<&str>) -> String {
    let call = call.trim_end_matches("_v2");
    let subject = subject.map(|subject| format!(" for {subject}")).unwrap_or_default();
    let advice = advice.or(code.advice()).map(|advice| format!("\n{advice}")).unwrap_or_default();
    format!("{call} failed{subject}: {code}.{advice}")
}

/// The same as `Display`, because that is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    /// The driver's result, if a driver function failed.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Driver { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the driver or the device lacks the feature, so that a fallback is called for.
    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::Unsupported(_) | Self::NotOnDevice(_))
            || self.code() == Some(Code::NOT_SUPPORTED)
    }

    pub(crate) fn is_sticky(&self) -> bool {
        self.code().is_some_and(Code::is_sticky)
    }

    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }

    /// Says what a failed driver call was for.
    pub(super) fn about(mut self, what: impl Into<Box<str>>) -> Self {
        if let Self::Driver { subject, .. } = &mut self {
            *subject = Some(what.into());
        }
        self
    }

    pub(super) fn advise(mut self, text: impl Into<Box<str>>) -> Self {
        if let Self::Driver { advice, .. } = &mut self {
            *advice = Some(text.into());
        }
        self
    }

    /// For a call whose input the driver can refuse with one of many codes.
    pub(super) fn advise_unless_sticky(self, text: &str) -> Self {
        if self.is_sticky() { self } else { self.advise(text) }
    }

    /// Names the size of a failed allocation, and if memory ran out, what to do.
    pub(super) fn allocating(self, bytes: usize, advice: impl FnOnce() -> Option<String>) -> Self {
        let error = self.about(units::bytes(bytes as u64));
        match (error.code() == Some(Code::OUT_OF_MEMORY)).then(advice).flatten() {
            Some(text) => error.advise(text),
            None => error,
        }
    }
}

/// The error of a call that took a value over, with that value.
pub struct Rejected<T> {
    error: Box<Error>,
    value: Option<T>,
}

// SAFETY: a shared reference leads only to the error, never to the value.
unsafe impl<T> Sync for Rejected<T> {}

impl<T> Rejected<T> {
    pub(super) fn new(error: Error, value: Option<T>) -> Self {
        Self { error: Box::new(error), value }
    }

    /// What went wrong.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The value, unless it had to be leaked because the GPU or the driver may still use it.
    pub fn into_inner(self) -> Option<T> {
        self.value
    }

    /// Both the error and the value.
    pub fn into_parts(self) -> (Error, Option<T>) {
        (*self.error, self.value)
    }
}

impl<T> From<Rejected<T>> for Error {
    fn from(rejected: Rejected<T>) -> Self {
        *rejected.error
    }
}

impl<T> fmt::Display for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<T> fmt::Debug for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<T> std::error::Error for Rejected<T> {}

/// The answer of a query: `NOT_READY` is a no, and not a failure.
pub(super) fn is_done(query: Result<()>) -> Result<bool> {
    match query {
        Err(error) if error.code() == Some(Code::NOT_READY) => Ok(false),
        other => other.map(|()| true),
    }
}

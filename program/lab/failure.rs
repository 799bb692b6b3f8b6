//! Why an experiment ends early.

use doorbell::driver::{Code, Error, Rejected};
use doorbell_run::Reason;

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// This machine cannot run it. The run goes on, and lists it with the reason.
    #[error("{0}")]
    Skipped(Reason),
    /// The data came out wrong, or a sample could not be taken.
    #[error("{0}")]
    Check(String),
    #[error(transparent)]
    Gpu(Error),
    #[error("cannot {0}: {1}")]
    Io(&'static str, std::io::Error),
    #[error("interrupted")]
    Interrupted,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.is_unsupported() || error.code() == Some(Code::OUT_OF_MEMORY) {
            Self::Skipped(Reason::Driver(error.to_string()))
        } else {
            Self::Gpu(error)
        }
    }
}

impl<T> From<Rejected<T>> for Failure {
    fn from(rejected: Rejected<T>) -> Self {
        Error::from(rejected).into()
    }
}

//! Keeping a job's inputs and outputs apart, whatever names they go by.

use std::path::PathBuf;

use super::Output;
use super::place::{Id, Place};

/// Something that a job reads.
#[derive(Clone, Debug)]
pub enum Input {
    /// It need not exist.
    Path(PathBuf),
    /// Descriptor 0.
    Standard,
}

impl Input {
    /// Whether it is standard input, under any name.
    pub fn is_standard(&self) -> bool {
        matches!(self, Self::Standard)
            || self.id().is_some_and(|id| Self::Standard.id() == Some(id))
    }

    fn id(&self) -> Option<Id> {
        match self {
            Self::Path(path) => Place::of(path).ok()?.id(),
            Self::Standard => Id::of_descriptor(libc::STDIN_FILENO),
        }
    }
}

/// The files of one job.
#[derive(Debug, Default)]
pub struct Claims {
    /// Each with the name that it was given by.
    taken: Vec<(Id, String)>,
    standard_output_is_taken: bool,
}

impl Claims {
    /// A job that reads these, and as yet writes nothing.
    pub fn reading(inputs: impl IntoIterator<Item = Input>) -> Self {
        let named = |input: Input| {
            Some((
                input.id()?,
                match input {
                    Input::Path(path) => path.display().to_string(),
                    Input::Standard => "standard input".into(),
                },
            ))
        };
        Self { taken: inputs.into_iter().filter_map(named).collect(), ..Self::default() }
    }

    /// Adds an output, or says why it would lose something. Whether it can be written at all is
    /// left to [`Output::check`].
    pub fn write(&mut self, output: &Output) -> Result<(), String> {
        let Ok(place) = output.place() else { return Ok(()) };
        if place.is_standard_output() && std::mem::replace(&mut self.standard_output_is_taken, true)
        {
            return Err("another output takes standard output. Name a file for one of them".into());
        }
        let Some(id) = place.id() else { return Ok(()) };
        if let Some((_, name)) = self.taken.iter().find(|(other, _)| *other == id) {
            return Err(format!(
                "that would overwrite {name}, which this job already reads or writes. Name another file"
            ));
        }
        self.taken.push((id, output.name()));
        Ok(())
    }
}

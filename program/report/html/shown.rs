//! A run among those of a page.

use crate::report::marks::legend;
use doorbell_run::Run;

/// A run, and what the page calls it where there are several.
#[derive(Clone, Copy)]
pub struct Shown<'a> {
    pub run: &'a Run,
    pub file: &'a str,
    pub index: usize,
    pub alone: bool,
}

impl Shown<'_> {
    /// `run 2`, or nothing if it is the only one.
    pub fn tag(&self) -> String {
        if self.alone { String::new() } else { format!("run {}", self.index + 1) }
    }

    pub fn legend(&self) -> Option<&'static str> {
        legend(self.run)
    }

    /// `text`, with the tag after it.
    pub fn tagged(&self, text: &str) -> String {
        if self.alone { text.to_owned() } else { format!("{text}, {}", self.tag()) }
    }
}

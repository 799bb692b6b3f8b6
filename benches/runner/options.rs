//! What criterion's command line selects. Criterion keeps its filter to itself until a benchmark is
//! registered, which is after the set-up.

use clap::{Arg, ArgAction, Command};
use regex::Regex;

/// Criterion's options, with their short forms.
const WITH_VALUE: [(&str, Option<char>); 17] = [
    ("color", Some('c')),
    ("colour", None),
    ("save-baseline", Some('s')),
    ("baseline", Some('b')),
    ("baseline-lenient", None),
    ("load-baseline", None),
    ("format", None),
    ("profile-time", None),
    ("sample-size", None),
    ("warm-up-time", None),
    ("measurement-time", None),
    ("nresamples", None),
    ("noise-threshold", None),
    ("confidence-level", None),
    ("significance-level", None),
    ("plotting-backend", None),
    ("output-format", None),
];
const FLAGS: [(&str, Option<char>); 15] = [
    ("verbose", Some('v')),
    ("noplot", Some('n')),
    ("version", Some('V')),
    ("quiet", None),
    ("discard-baseline", None),
    ("list", None),
    ("ignored", None),
    ("exact", None),
    ("quick", None),
    ("test", None),
    ("bench", None),
    ("nocapture", None),
    ("show-output", None),
    ("include-ignored", None),
    ("help", Some('h')),
];

pub struct Options {
    /// Criterion takes one at most.
    pub filters: Vec<String>,
    pub list: bool,
    /// The flag that criterion does not have.
    pub json: bool,
    exact: bool,
    ignored: bool,
}

impl Options {
    /// Exits with a message on an option that criterion does not have either.
    pub fn from_args() -> Self {
        let option =
            |(long, short): (&'static str, Option<char>)| Arg::new(long).long(long).short(short);
        let flags = FLAGS.into_iter().chain([("json", None)]);
        let found = Command::new("bench")
            .disable_help_flag(true)
            .args(WITH_VALUE.map(option))
            .args(flags.map(|flag| option(flag).action(ArgAction::SetTrue)))
            .arg(Arg::new("FILTER").action(ArgAction::Append))
            .get_matches();
        Self {
            filters: found.get_many("FILTER").into_iter().flatten().cloned().collect(),
            list: found.get_flag("list"),
            json: found.get_flag("json"),
            exact: found.get_flag("exact"),
            ignored: found.get_flag("ignored"),
        }
    }

    /// The test of whether criterion would run the benchmark of a name. None of ours is ignored.
    pub fn selector(&self) -> Result<impl Fn(&str) -> bool, regex::Error> {
        let pattern = match self.filters.first() {
            Some(name) if self.exact => format!("^{}$", regex::escape(name)),
            filter => filter.cloned().unwrap_or_default(),
        };
        let regex = Regex::new(&pattern)?;
        Ok(move |name: &str| !self.ignored && regex.is_match(name))
    }
}

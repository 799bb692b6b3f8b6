//! Kinds of file.

/// What an output holds, and so what it may replace.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// It completes "the file is not …".
    pub name: &'static str,
    /// Whether a file that starts with these bytes is of this kind.
    pub matches: fn(&[u8]) -> bool,
}

impl Kind {
    /// For bytes that could be anything.
    pub const ANY: Self = Self { name: "a file", matches: |_| true };
}

//! Joining what two sources say.

/// Gives each field of `$to` that is `None` the value that it has in `$from`.
macro_rules! fill {
    ($to:expr, $from:expr; $($($field:ident).+),+ $(,)?) => {$(
        if $to.$($field).+.is_none() {
            $to.$($field).+ = $from.$($field).+;
        }
    )+};
}
pub(super) use fill;

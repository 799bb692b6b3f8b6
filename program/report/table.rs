//! A table that any view can show.

/// Cells that are not yet escaped for any medium.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub header: Vec<String>,
    /// How many columns, from the left, hold text. The rest hold figures.
    pub text_columns: usize,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// `None` if it has no rows.
    pub fn new(header: &[&str], text_columns: usize, rows: Vec<Vec<String>>) -> Option<Self> {
        let header = header.iter().map(ToString::to_string).collect();
        (!rows.is_empty()).then_some(Self { header, text_columns, rows })
    }
}

//! Tables and untrusted text for a terminal.

use comfy_table::{CellAlignment, Table, presets};

/// `text` with control and direction characters written as escapes, so that it stays text.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A table whose first `text_columns` are aligned left and the rest right. Cells go through
/// [`plain`].
pub fn table<H: AsRef<str>>(
    header: &[H],
    text_columns: usize,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.iter().map(|cell| plain(cell.as_ref())));
    for row in rows {
        table.add_row(row.iter().map(|cell| plain(cell)));
    }
    for column in table.column_iter_mut().skip(text_columns) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt() + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_do_not_reach_the_terminal() {
        assert_eq!(plain("µ\x1b[2J\n\u{202e}"), "µ\\u{1b}[2J\\n\\u{202e}");
        assert_eq!(table(&["a", "bb"], 1, [vec!["\t".into(), "1".into()]]), " a   bb\n \\t   1\n");
    }
}

//! Tables and paragraphs for a terminal.

use comfy_table::{CellAlignment, Table, presets};
use doorbell_host::text::plain;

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

/// `lead`, then `body` made safe for a terminal and broken into lines that align after the lead.
pub fn wrapped(lead: &str, body: &str) -> String {
    const WIDTH: usize = 100;
    let indent = lead.chars().count();
    let mut lines = vec![String::new()];
    for word in plain(body).split(' ') {
        match lines.last_mut() {
            Some(line) if line.is_empty() => line.push_str(word),
            Some(line) if indent + line.chars().count() + word.chars().count() < WIDTH => {
                *line += &format!(" {word}");
            }
            _ => lines.push(word.to_owned()),
        }
    }
    format!("{lead}{}\n", lines.join(&format!("\n{:1$}", "", indent)))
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

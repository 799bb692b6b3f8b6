//! Words and paragraphs that these views share.

use doorbell_host::text::plain;

pub const NOT_VISIBLE: &str = "not visible";

pub fn or_not_visible(count: Option<u64>) -> String {
    count.map_or(NOT_VISIBLE.to_owned(), |count| count.to_string())
}

/// `text` as lines that fit a terminal, each after `indent`.
pub fn paragraph(indent: &str, text: &str) -> String {
    const WIDTH: usize = 100;
    let (mut lines, mut line) = (String::new(), String::new());
    for word in plain(text).split(' ') {
        if !line.is_empty() && indent.len() + line.chars().count() + word.len() > WIDTH {
            lines += &format!("{indent}{}\n", line.trim_end());
            line.clear();
        }
        line += word;
        line.push(' ');
    }
    lines + &format!("{indent}{}\n", line.trim_end())
}

/// Each note as a paragraph, after a blank line.
pub fn notes<'a>(notes: impl IntoIterator<Item = &'a String>) -> String {
    let text: String = notes.into_iter().map(|note| paragraph("", note)).collect();
    if text.is_empty() { text } else { format!("\n{text}") }
}

//! Undoes what editors, terminals, forums and mail do to pasted text.

use std::borrow::Cow;

use super::error::Error;
use crate::pci::Address;

/// No line of `lspci`'s comes near this many bytes. The rest of a longer one is passed over.
const LONGEST_LINE: usize = 2000;

/// Markup inside a line, and what it stands for.
const MARKUP: [(&str, &str); 12] = [
    ("&lt;", "<"),
    ("&gt;", ">"),
    ("&nbsp;", " "),
    ("&amp;", "&"),
    ("<br>", " "),
    ("<pre>", " "),
    ("<code>", " "),
    ("[code]", " "),
    ("[CODE]", " "),
    ("**", ""),
    ("`", " "),
    ("\\", ""),
];
const CLOSING_TAGS: [&str; 4] = ["</code>", "</pre>", "[/code]", "[/CODE]"];
const RULES: [&str; 6] = ["```", "~~~", "____", "*** ", "====", "----"];

pub struct Line {
    /// With no markup, no indentation, and single spaces between words.
    pub text: String,
    /// It is a fence or a rule, or it closes a quotation of code.
    pub ends_block: bool,
}

/// Text in UTF-8, or in the UTF-16 that PowerShell's `>` writes. A log may hold stray bytes.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect();
        Cow::Owned(String::from_utf16_lossy(&units))
    };
    let text = match bytes {
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            return Err(Error::Compressed);
        }
        [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes),
    };
    if text.trim_start_matches('\u{feff}').trim().is_empty() { Err(Error::Empty) } else { Ok(text) }
}

pub fn lines(text: &str) -> impl Iterator<Item = Line> {
    text.lines().flat_map(|line| line.split('\r')).map(clean)
}

fn clean(line: &str) -> Line {
    let mut text = visible(line);
    let is_rule = RULES.iter().any(|rule| unquoted(&text).starts_with(rule));
    // A fence with text on its line opens a block as often as it closes one.
    let mut ends_block = is_rule && !text.contains(':');
    ends_block |= !is_rule && text.trim_end().ends_with("```");
    if text.contains(['&', '<', '[', '*', '`', '\\']) {
        if let Some(at) = CLOSING_TAGS.iter().filter_map(|tag| text.find(tag)).min() {
            text.truncate(at);
            ends_block = true;
        }
        for (markup, meaning) in MARKUP {
            if text.contains(markup) {
                text = text.replace(markup, meaning);
            }
        }
    }
    Line { text: unquoted(&text).split_whitespace().collect::<Vec<_>>().join(" "), ends_block }
}

/// `line` without colour codes and characters of no width.
fn visible(line: &str) -> String {
    let mut text = String::new();
    let mut chars = line.chars();
    while let Some(c) = chars.next().filter(|_| text.len() < LONGEST_LINE) {
        match c {
            '\x1b' if chars.as_str().starts_with('[') => {
                chars.by_ref().skip(1).find(|c| ('@'..='~').contains(c));
            }
            '\u{feff}' | '\u{200b}' | '\0' => {}
            // What is left of a no-break space in an 8-bit encoding.
            '\u{fffd}' => text.push(' '),
            _ => text.push(c),
        }
    }
    text
}

/// `line` without the marks of a quotation or a list item.
fn unquoted(line: &str) -> &str {
    let line = line.trim_start_matches(|c: char| c == '>' || c.is_whitespace());
    line.strip_prefix("- ").or(line.strip_prefix("* ")).unwrap_or(line)
}

/// Whether `line` is a shell prompt, or otherwise announces another run of `lspci`.
pub fn is_command(line: &str) -> bool {
    let has_prompt = ["$ ", "# ", "% ", "❯ ", "➜ "].iter().any(|sign| line.starts_with(sign))
        || (line.contains('@') && (line.contains("$ ") || line.contains("# ")));
    has_prompt || line.split([' ', '/']).any(|word| word == "lspci")
}

/// The one device that a command such as `lspci -vvs 01:00.0` asks for.
pub fn selected_device(command: &str) -> Option<Address> {
    let (_, arguments) = command.split_once("lspci ")?;
    let mut words = arguments.split(' ');
    words.find(|word| word.starts_with('-') && word.ends_with('s'))?;
    words.next()?.parse().ok().filter(|_| !arguments.contains("lspci"))
}

/// Whether `line` could be one of the many detail lines that are not read: `DevSta: …`, a row of
/// flags, or `Max snoop latency: 0ns`.
pub fn looks_like_detail(line: &str) -> bool {
    let is_flag = |word: &str| word.len() > 2 && word.trim_end_matches(',').ends_with(['+', '-']);
    let has_label = line.split_once(':').is_some_and(|(label, value)| {
        label.split(' ').count() <= 4 && (!value.is_empty() || !label.contains(' '))
    });
    has_label || line.split(' ').any(is_flag)
}

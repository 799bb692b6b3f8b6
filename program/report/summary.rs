//! A run on one screen: the four costs, the findings, the main advice, and where the rest is.

use std::path::Path;

use super::advice::advise;
use super::costs::COSTS;
use super::marks::{no_findings, quantity};
use super::terminal::wrapped;
use super::text::head;
use doorbell_run::Run;

/// A terminal's 24 lines, less the two that name the files written, and the prompt.
const LINES: usize = 21;
const MOST_FINDINGS: usize = 3;
const MOST_ADVICE: usize = 3;

/// `saved` is the run file that is written beside it.
pub fn summary_text(run: &Run, saved: Option<&Path>) -> String {
    let run = &run.screened();
    let mut text = format!("{}\n{}\n{}", head(run), costs(run), findings(run));
    let source = match saved {
        _ if run.recording => "doorbell report --bundled".into(),
        Some(path) => format!("doorbell report {}", shell_word(&path.to_string_lossy())),
        None => "doorbell --all".into(),
    };
    let rest = wrapped("", &format!("Every table, finding and piece of advice: {source}"));
    let all = advise(run);
    for (number, advice) in (1..).zip(all.iter().take(MOST_ADVICE)) {
        let heading = if number == 1 { "Advice\n" } else { "" };
        let piece = heading.to_owned()
            + &wrapped(&format!("{number:>3}. "), &advice.action)
            + &wrapped("     ", &advice.evidence);
        if number > 1
            && [&text, &piece, &rest].map(|part| part.lines().count()).iter().sum::<usize>()
                >= LINES
        {
            break;
        }
        text += &piece;
    }
    format!("{text}\n{rest}")
}

fn costs(run: &Run) -> String {
    let line = |cost: &super::costs::Cost| {
        let lead = |value: &str| format!(" {:<18}{value:>11}  ", cost.name);
        let Some(found) = cost.headline.find(&run.results) else {
            return lead("") + "not measured\n";
        };
        wrapped(&lead(&quantity(found)), &cost.what.replace("{}", &found.size_text()))
    };
    COSTS.iter().map(line).collect()
}

fn findings(run: &Run) -> String {
    let Some(all) = run.diagnosis.as_ref().map(|diagnosis| &diagnosis.findings) else {
        return String::new();
    };
    let mut text = format!("{}\n", if all.is_empty() { no_findings(run) } else { "Findings" });
    for (number, finding) in (1..).zip(all.iter().take(MOST_FINDINGS)) {
        let more = match all.len() - number {
            more @ 1.. if number == MOST_FINDINGS => format!(" (and {more} more)"),
            _ => String::new(),
        };
        text += &wrapped(&format!("{number:>3}. "), &format!("{}{more}", finding.title));
        if all.len() == 1 {
            text += &wrapped("     Try: ", &finding.advice);
        }
    }
    text
}

/// `text` as one word of a shell's command.
fn shell_word(text: &str) -> String {
    let text = if text.starts_with('-') { format!("./{text}") } else { text.to_owned() };
    match text.chars().all(|c| c.is_alphanumeric() || "./_-+".contains(c)) {
        true => text,
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

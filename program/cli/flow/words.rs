//! Splitting a chain's text into branches, stages and words.

use std::mem;
use std::str::FromStr;

#[derive(Debug, PartialEq)]
pub enum Word {
    Text(String),
    /// `!`
    NextStage,
    /// `;`
    NextBranch,
}

/// Several arguments are a word each, as the shell split them. A single one is split here, at
/// spaces, `!` and `;`, except within quotes.
pub fn split(arguments: &[String]) -> Result<Vec<Word>, String> {
    let separator = |text: &str| match text {
        "!" => Some(Word::NextStage),
        ";" => Some(Word::NextBranch),
        _ => None,
    };
    let [chain] = arguments else {
        let word = |text: &String| separator(text).unwrap_or_else(|| Word::Text(text.clone()));
        return Ok(arguments.iter().map(word).collect());
    };
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for c in chain.chars() {
        match quote {
            Some(open) if c == open => quote = None,
            None if c == '"' || c == '\'' => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            None if c.is_whitespace() || c == '!' || c == ';' => {
                words.extend(word.take().map(Word::Text));
                words.extend(separator(&c.to_string()));
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word.map(Word::Text));
    quote.map_or(Ok(words), |open| Err(format!("the chain has a {open} that is not closed")))
}

/// The words after a stage's name. Whoever knows the stage takes its options first, and then its
/// argument, so that a path may hold a `=`.
pub struct Arguments<'a>(pub Vec<&'a str>);

impl<'a> Arguments<'a> {
    /// The text of `key=text`.
    pub fn text(&mut self, key: &str) -> Option<&'a str> {
        let value = |word: &'a str| word.strip_prefix(key)?.strip_prefix('=');
        let index = self.0.iter().position(|word| value(word).is_some())?;
        value(self.0.remove(index))
    }

    pub fn option<T: FromStr>(&mut self, key: &str) -> Result<Option<T>, String> {
        let parse =
            |text: &str| text.parse().map_err(|_| format!("{text:?} is no value for {key}"));
        self.text(key).map(parse).transpose()
    }

    /// The one word that is left.
    pub fn argument(&mut self, what: &str) -> Result<&'a str, String> {
        match mem::take(&mut self.0)[..] {
            [] => Err(format!("it needs {what}")),
            [word] => Ok(word),
            [first, second, ..] => {
                Err(unexpected(if first.contains('=') { first } else { second }))
            }
        }
    }

    pub fn finish(self) -> Result<(), String> {
        self.0.first().map_or(Ok(()), |word| Err(unexpected(word)))
    }
}

fn unexpected(word: &str) -> String {
    format!("{word:?} is not expected here; `doorbell flow --help` lists each stage's options")
}

/// A finite number.
pub fn number<T: FromStr + Into<f64> + Copy>(text: &str) -> Result<T, String> {
    let number = text.trim().parse().ok().filter(|&number: &T| number.into().is_finite());
    number.ok_or_else(|| format!("{text:?} is not a finite number"))
}

#[cfg(test)]
mod tests {
    use super::Word::*;
    use super::*;

    #[test]
    fn quotes_keep_a_word_whole() {
        let text = |text: &str| Text(text.into());
        assert_eq!(
            split(&["a 'b! c'\"'\"!d; ''".into()]).unwrap(),
            [text("a"), text("b! c'"), NextStage, text("d"), NextBranch, text("")]
        );
        assert_eq!(split(&["a b!".into(), "!".into()]).unwrap(), [text("a b!"), NextStage]);
        assert!(split(&["a 'b".into()]).is_err());
    }
}

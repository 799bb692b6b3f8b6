//! Turning a chain's words into a flow. Each stage takes its item type from the one before.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;

use super::words::{Arguments, Word, number};
use crate::cli::outputs::{input, output};
use doorbell::flow::{Block, BlockId, Complex, Flow, Item, blocks};
use doorbell_output::{Input, Output, RAW_SAMPLES};

const TYPES: [Item; 5] = [Item::U8, Item::I16, Item::F32, Item::CI16, Item::CF32];
const MOST_TAPS: usize = 1 << 20;

#[derive(Default)]
pub struct Chain {
    pub flow: Flow,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
}

/// A block's output.
#[derive(Clone)]
struct Stream {
    block: BlockId,
    item: Item,
}

#[derive(Default)]
struct Builder {
    chain: Chain,
    names: HashMap<String, Stream>,
}

/// A stage's block, what it gives, and its second input.
type Made = (Block, Option<Item>, Option<BlockId>);

pub fn build(words: &[Word]) -> Result<Chain, String> {
    let mut builder = Builder::default();
    for branch in words.split(|word| *word == Word::NextBranch).filter(|words| !words.is_empty()) {
        let mut stream = None;
        for (index, stage) in branch.split(|word| *word == Word::NextStage).enumerate() {
            let mut words = stage.iter().filter_map(|word| match word {
                Word::Text(text) => Some(text.as_str()),
                _ => None,
            });
            let name = words.next().ok_or("a `!` needs a stage on each side")?;
            if index > 0 && stream.is_none() {
                return Err(format!("{name}: the stage before it has no output"));
            }
            let added = builder.stage(name, Arguments(words.collect()), stream);
            stream = added.map_err(|reason| format!("{name}: {reason}"))?;
        }
    }
    Ok(builder.chain)
}

impl Builder {
    fn stage(
        &mut self,
        name: &str,
        mut arguments: Arguments<'_>,
        input: Option<Stream>,
    ) -> Result<Option<Stream>, String> {
        if name.starts_with('@') {
            arguments.finish()?;
            return self.label(name, input).map(Some);
        }
        let (block, gives, second) = match (name, &input) {
            ("read" | "tone" | "zeros", None) => self.source(name, &mut arguments)?,
            ("read" | "tone" | "zeros", Some(_)) => {
                return Err("a source must start a branch".into());
            }
            // With no input the type does not matter: the flow will refuse the open port.
            (_, None) => self.consumer(name, &mut arguments, Item::CF32)?,
            (_, Some(input)) => self.consumer(name, &mut arguments, input.item.clone())?,
        };
        arguments.finish()?;
        let block = self.chain.flow.add(block);
        for (port, from) in [input.map(|input| input.block), second].into_iter().enumerate() {
            from.inspect(|&from| self.chain.flow.connect(from, block.input(port)));
        }
        Ok(gives.map(|item| Stream { block, item }))
    }

    /// Names the stream, or with none, finds the one of that name.
    fn label(&mut self, name: &str, stream: Option<Stream>) -> Result<Stream, String> {
        match (stream, self.names.get(name)) {
            (None, Some(named)) => Ok(named.clone()),
            (None, None) => Err(format!("no earlier stream is named {name}")),
            (Some(_), Some(_)) => Err("an earlier stream has this name".into()),
            (Some(stream), None) => Ok(self.names.entry(name.into()).or_insert(stream).clone()),
        }
    }

    fn source(&mut self, name: &str, arguments: &mut Arguments<'_>) -> Result<Made, String> {
        let count = arguments.option("count")?.unwrap_or(u64::MAX);
        let item = match arguments.text("type") {
            None if name != "read" => Some(Item::CF32),
            text => TYPES.into_iter().find(|item| Some(item.name()) == text),
        };
        let item = item.ok_or("it needs type=u8, i16, f32, ci16 or cf32")?;
        let block = match name {
            "tone" => {
                let amplitude = arguments.text("amplitude").map_or(Ok(1.0), number)?;
                blocks::tone(item.clone(), number(arguments.argument("a frequency")?)?, amplitude)
            }
            "zeros" => blocks::null_source(item.clone()),
            _ => match self.reads(arguments.argument("a path")?)? {
                "-" => blocks::stdin_source(item.clone()),
                path => blocks::file_source(path, item.clone()),
            },
        };
        Ok((block.take(count), Some(item), None))
    }

    fn consumer(
        &mut self,
        name: &str,
        arguments: &mut Arguments<'_>,
        item: Item,
    ) -> Result<Made, String> {
        let same = Some(item.clone());
        Ok(match name {
            "complex" => {
                let scale = arguments.text("scale").map_or(Ok(1.0 / 32768.0), number)?;
                (blocks::to_complex(scale), Some(Item::CF32), None)
            }
            "magnitude" => (blocks::magnitude(), Some(Item::F32), None),
            "multiply" | "add" => match arguments.argument("a constant or a @name")? {
                other if other.starts_with('@') => {
                    let make = if name == "add" { blocks::add } else { blocks::multiply };
                    (make(item), same, Some(self.label(other, None)?.block))
                }
                text if name == "add" => (blocks::add_constant(item, constant(text)?), same, None),
                text => (blocks::multiply_by(item, constant(text)?), same, None),
            },
            "fir" | "lowpass" => {
                let decimation = arguments.option("decimate")?.unwrap_or(1);
                let taps = if name == "fir" { self.taps(arguments) } else { low_pass(arguments) };
                (blocks::fir(item, taps?, decimation).named(name), same, None)
            }
            "write" => match self.writes(arguments.argument("a path")?) {
                "-" => (blocks::stdout_sink(item), None, None),
                path => (blocks::file_sink(path, item), None, None),
            },
            "null" => (blocks::null_sink(item), None, None),
            _ => return Err("there is no such stage; `doorbell flow --help` lists them".into()),
        })
    }

    /// Taps from the argument or from a text file, with commas or spaces between them.
    fn taps(&mut self, arguments: &mut Arguments<'_>) -> Result<Vec<f32>, String> {
        const MOST_TEXT: usize = 32 * MOST_TAPS;
        let mut text = String::new();
        match arguments.text("file") {
            None => text += arguments.argument("taps, or file=PATH")?,
            Some(path) => {
                self.chain.inputs.push(Input::Path(path.into()));
                File::open(path)
                    .and_then(|file| file.take(MOST_TEXT as u64).read_to_string(&mut text))
                    .map_err(|error| format!("cannot read taps from {path}: {error}"))?;
            }
        }
        let words =
            text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
        if text.len() >= MOST_TEXT || words.clone().count() > MOST_TAPS {
            return Err(format!("it takes at most {MOST_TAPS} taps"));
        }
        words.map(number).collect()
    }

    /// Notes an input. Two readers of standard input would each get a part of it.
    fn reads<'a>(&mut self, path: &'a str) -> Result<&'a str, String> {
        let input = input(path.as_ref());
        if input.is_standard() && self.chain.inputs.iter().any(Input::is_standard) {
            return Err("another stage uses standard input".into());
        }
        self.chain.inputs.push(input);
        Ok(path)
    }

    /// Notes an output. The library lets bytes replace any file, but here they are samples too.
    fn writes<'a>(&mut self, path: &'a str) -> &'a str {
        self.chain.outputs.push(output(path.as_ref(), RAW_SAMPLES));
        path
    }
}

fn constant(text: &str) -> Result<Complex<f32>, String> {
    let (re, im) = text.split_once(',').unwrap_or((text, "0"));
    Ok(Complex { re: number(re)?, im: number(im)? })
}

fn low_pass(arguments: &mut Arguments<'_>) -> Result<Vec<f32>, String> {
    let count = arguments.option("taps")?.unwrap_or(65);
    let cutoff: f64 = number(arguments.argument("a cutoff frequency")?)?;
    if cutoff <= 0.0 || cutoff >= 0.5 {
        return Err("the cutoff must be between 0 and 0.5 cycles a sample".into());
    }
    if count > MOST_TAPS {
        return Err(format!("it takes at most {MOST_TAPS} taps"));
    }
    Ok(blocks::low_pass_taps(count, cutoff))
}

//! Reading and writing the run file.

use serde::{Deserialize, Serialize};

use crate::run::{FORMAT, Run};

impl Run {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            format: u64,
        }
        let explain = |error: serde_json::Error| match error.is_eof() {
            true => format!("it is cut short ({error})"),
            false => format!("it is not a run file ({error})"),
        };
        let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
        // The format is read first, since a newer one may not fit these types.
        match serde_json::from_slice::<Head>(bytes).map_err(explain)?.format {
            FORMAT => Self::of_format_1(bytes).map_err(explain),
            0 => Err("it is not a run file (there is no format 0)".into()),
            newer => Err(format!(
                "it is in format {newer}, and this doorbell reads format {FORMAT}; install a newer one"
            )),
        }
    }

    fn of_format_1(bytes: &[u8]) -> serde_json::Result<Self> {
        // 0.1.0 wrote the results' fields twice when it saved a run that it had read. A `Value`
        // takes that, but knows no line numbers for an error.
        let mut run: Self = serde_json::from_slice(bytes).or_else(|error| {
            serde_json::from_slice(bytes).and_then(serde_json::from_value).map_err(|_| error)
        })?;
        // serde leaves a copy of a flattened field's keys to `other` if that field flattens too.
        let known = serde_json::to_value(&run.results)?;
        run.other.retain(|key, _| known.get(key).is_none());
        Ok(run)
    }

    /// One measurement a line, so that files can be read and compared as text.
    pub fn to_json(&self) -> serde_json::Result<String> {
        let mut bytes = Vec::new();
        let disturbances = self.screened().disturbances;
        Self { disturbances, ..self.clone() }.serialize(
            &mut serde_json::Serializer::with_formatter(&mut bytes, ShallowLines::default()),
        )?;
        Ok(String::from_utf8_lossy(&bytes).into_owned() + "\n")
    }
}

/// Breaks lines between the top level's fields and between their items, and nowhere deeper.
#[derive(Default)]
struct ShallowLines {
    depth: usize,
}

impl ShallowLines {
    fn item(&self, out: &mut (impl std::io::Write + ?Sized), first: bool) -> std::io::Result<()> {
        let line = ["", "\n ", "\n  "].get(self.depth).unwrap_or(&"");
        write!(out, "{}{line}", if first { "" } else { "," })
    }
}

impl serde_json::ser::Formatter for ShallowLines {
    fn begin_array<W: std::io::Write + ?Sized>(&mut self, out: &mut W) -> std::io::Result<()> {
        self.depth += 1;
        out.write_all(b"[")
    }

    fn end_array<W: std::io::Write + ?Sized>(&mut self, out: &mut W) -> std::io::Result<()> {
        self.depth -= 1;
        out.write_all(b"]")
    }

    fn begin_object<W: std::io::Write + ?Sized>(&mut self, out: &mut W) -> std::io::Result<()> {
        self.depth += 1;
        out.write_all(b"{")
    }

    fn end_object<W: std::io::Write + ?Sized>(&mut self, out: &mut W) -> std::io::Result<()> {
        self.depth -= 1;
        out.write_all(b"}")
    }

    fn begin_array_value<W: std::io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> std::io::Result<()> {
        self.item(out, first)
    }

    fn begin_object_key<W: std::io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> std::io::Result<()> {
        self.item(out, first)
    }
}

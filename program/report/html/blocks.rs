//! The plain parts that sections are made of.

use askama::Template;

use super::shown::Shown;
use crate::report::marks::quantity;
use crate::report::table::Table;
use doorbell_run::Measurement;

/// A section's markup so far. Only a template can add to it.
#[derive(Default)]
pub struct Blocks {
    html: String,
    /// Text that is written only if something follows it.
    pending: Vec<Text>,
    error: Option<String>,
}

#[derive(Template)]
#[template(source = "<{{ tag }}>{{ text }}</{{ tag }}>\n", ext = "html")]
struct Text {
    tag: &'static str,
    text: String,
}

#[derive(Template)]
#[template(path = "list.html")]
struct List {
    items: Vec<String>,
}

#[derive(Template)]
#[template(path = "table.html")]
struct TableBlock {
    table: Table,
    /// What a closed table is opened by.
    folded: Option<String>,
}

impl Blocks {
    pub fn add(&mut self, block: impl Template) {
        for text in std::mem::take(&mut self.pending) {
            self.add_now(&text);
        }
        self.add_now(&block);
    }

    fn add_now(&mut self, block: &impl Template) {
        if let Err(error) = block.render_into(&mut self.html) {
            self.fail(error);
        }
    }

    pub fn fail(&mut self, error: impl ToString) {
        self.error = Some(error.to_string());
    }

    /// A paragraph that introduces whatever comes next.
    pub fn intro(&mut self, text: impl Into<String>) {
        self.pending.push(Text { tag: "p", text: text.into() });
    }

    /// A heading for whatever comes next. It replaces one that had nothing under it.
    pub fn heading(&mut self, text: impl Into<String>) {
        if let Some(unused) = self.pending.iter().position(|text| text.tag == "h3") {
            self.pending.truncate(unused);
        }
        self.pending.push(Text { tag: "h3", text: text.into() });
    }

    /// Calls `fill` for each run, under that run's heading if there are several.
    pub fn each<'a>(&mut self, runs: &[Shown<'a>], mut fill: impl FnMut(&Shown<'a>, &mut Self)) {
        for shown in runs {
            if !shown.alone {
                self.heading(format!("Run {}: {}", shown.index + 1, shown.run.machine.gpu));
            }
            fill(shown, self);
        }
        self.pending.clear();
    }

    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.add(Text { tag: "p", text: text.into() });
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        let items = Vec::from_iter(items);
        if !items.is_empty() {
            self.add(List { items });
        }
    }

    pub fn table(&mut self, table: Option<Table>) {
        if let Some(table) = table {
            self.add(TableBlock { table, folded: None });
        }
    }

    /// A table that opens when `summary` is clicked.
    pub fn folded(&mut self, summary: impl Into<String>, table: Option<Table>) {
        if let Some(table) = table {
            self.add(TableBlock { table, folded: Some(summary.into()) });
        }
    }

    /// Bars on one scale, each with a label and a value in the unit of the first.
    pub fn bars(&mut self, title: impl Into<String>, bars: Vec<(String, &Measurement)>) {
        let Some(unit) = bars.first().map(|(_, found)| found.unit) else { return };
        let value = |found: &Measurement| unit.of_seconds(found.seconds(), found.size);
        let longest = bars.iter().map(|(_, found)| value(found)).fold(f64::MIN_POSITIVE, f64::max);
        let bars = bars.into_iter().map(|(label, found)| Bar {
            label,
            percent: percent_of(value(found), longest),
            value: quantity(found),
        });
        self.add(Bars { title: title.into(), bars: bars.collect() });
    }

    pub fn finish(self) -> Result<String, String> {
        self.error.map_or(Ok(self.html), Err)
    }
}

#[derive(Template)]
#[template(path = "bars.html")]
struct Bars {
    title: String,
    bars: Vec<Bar>,
}

struct Bar {
    label: String,
    percent: f64,
    value: String,
}

/// `part` as a percentage of `whole`, from 0 to 100 whatever they are.
pub fn percent_of(part: f64, whole: f64) -> f64 {
    let share = part / whole;
    if share > 0.0 { (share.min(1.0) * 1e5).round() / 1e3 } else { 0.0 }
}

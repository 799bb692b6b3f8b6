//! Line charts. A curve has a colour and a marker, so that neither need be told apart alone, and
//! each run after the first has its own dashes.

mod axis;

use askama::Template;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub use axis::{Axis, Scale};

use super::shown::Shown;
use crate::report::html::blocks::Blocks;
use doorbell_run::{Figure, Unit};

/// From Okabe and Ito's palette for colour-blind readers.
const COLOURS: [RGBColor; 4] =
    [RGBColor(213, 94, 0), RGBColor(0, 158, 115), RGBColor(0, 114, 178), RGBColor(204, 121, 167)];
const MARKERS: [&str; 4] = ["●", "▲", "■", "✕"];
const INK: RGBColor = RGBColor(70, 76, 85);
const GRID: RGBColor = RGBColor(228, 231, 235);
const SHADE: RGBColor = RGBColor(240, 243, 247);
const FONT: (&str, u32) = ("sans-serif", 15);
/// Lines with more points than this have no markers.
const MOST_MARKERS: usize = 40;

pub struct Curve {
    pub name: String,
    pub style: usize,
    pub run: usize,
    pub points: Vec<(f64, f64)>,
}

pub struct Chart {
    pub title: String,
    /// Each axis has a name with its unit.
    pub x: (&'static str, Scale),
    pub y: (&'static str, Scale),
    pub curves: Vec<Curve>,
    /// Levels that no curve can pass.
    pub limits: Vec<(String, f64)>,
    /// Named stretches of x.
    pub bands: Vec<(String, f64, f64)>,
    pub wide: bool,
}

#[derive(Template)]
#[template(path = "chart.html")]
struct ChartBlock<'a> {
    chart: &'a Chart,
    svg: String,
}

type Drawn<T> = Result<T, Box<dyn std::error::Error>>;

impl Curve {
    fn colour(&self) -> RGBColor {
        COLOURS[self.style % COLOURS.len()]
    }

    fn css_colour(&self) -> String {
        let RGBColor(red, green, blue) = self.colour();
        format!("#{red:02x}{green:02x}{blue:02x}")
    }

    fn marker(&self) -> &'static str {
        if self.points.len() > MOST_MARKERS { "" } else { MARKERS[self.style % MARKERS.len()] }
    }

    /// The lengths of a dash and of a gap.
    fn dashes(&self) -> (u32, u32) {
        if self.run == 0 { (1, 0) } else { [(7, 4), (2, 4), (14, 6)][(self.run - 1) % 3] }
    }
}

impl Chart {
    pub fn new(
        title: impl Into<String>,
        x: (&'static str, Scale),
        y: (&'static str, Scale),
    ) -> Self {
        let (curves, limits, bands) = Default::default();
        Self { title: title.into(), x, y, curves, limits, bands, wide: false }
    }

    /// Adds each run's sweep of each figure, under its name, in `unit`.
    pub fn sweeps(mut self, runs: &[Shown<'_>], unit: Unit, named: &[(Figure, &str)]) -> Self {
        for (style, &(figure, name)) in named.iter().enumerate() {
            for shown in runs {
                let points = shown.run.results.sweep(figure);
                let points = points
                    .map(|found| (found.size as f64, unit.of_seconds(found.seconds(), found.size)));
                let (name, run) = (shown.tagged(name), shown.index);
                self.curves.push(Curve { name, style, run, points: points.collect() });
            }
        }
        self
    }

    /// Adds it to the page, if it has anything to draw.
    pub fn add_to(mut self, blocks: &mut Blocks) {
        let (x, y) = (self.x.1, self.y.1);
        for curve in &mut self.curves {
            curve.points.retain(|point| x.admits(point.0) && y.admits(point.1));
            curve.points.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        self.curves.retain(|curve| !curve.points.is_empty());
        self.limits.retain(|(_, level)| y.admits(*level));
        self.bands.retain(|(_, start, end)| x.admits(*start) && x.admits(*end));
        if !self.curves.is_empty() {
            match self.svg() {
                Ok(svg) => blocks.add(ChartBlock { chart: &self, svg }),
                Err(error) => blocks.fail(error),
            }
        }
    }

    fn svg(&self) -> Drawn<String> {
        let points = || self.curves.iter().flat_map(|curve| &curve.points);
        let x = Axis::new(self.x.1, points().map(|point| point.0));
        let levels = self.limits.iter().map(|(_, level)| *level);
        let y = Axis::new(self.y.1, points().map(|point| point.1).chain(levels));
        let mut svg = String::new();
        let size = if self.wide { (1120, 300) } else { (550, 320) };
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        let mut plot = ChartBuilder::on(&area)
            .margin_top(if self.bands.is_empty() { 14 } else { 40 })
            .margin_right(30)
            .margin_left(4)
            .x_label_area_size(44)
            .y_label_area_size(62)
            .build_cartesian_2d(x.clone(), y.clone())?;
        let text = || FONT.into_font().color(&INK);
        for (index, (name, start, end)) in self.bands.iter().enumerate() {
            let shade = Rectangle::new([(*start, y.low), (*end, y.high)], SHADE.filled());
            plot.draw_series([shade])?;
            // Names take two lines in turn, since a band may be narrower than its name.
            let (across, top) = plot.backend_coord(&(start.midpoint(*end), y.high));
            let style = text().pos(Pos::new(HPos::Center, VPos::Bottom));
            area.draw_text(name, &style, (across, top - 3 - 16 * (index % 2) as i32))?;
        }
        plot.configure_mesh()
            .x_desc(self.x.0)
            .y_desc(self.y.0)
            .label_style(text())
            .axis_desc_style(text())
            .axis_style(INK)
            .bold_line_style(GRID)
            .draw()?;
        for (_, level) in &self.limits {
            let ends = [(x.low, *level), (x.high, *level)];
            plot.draw_series(DashedLineSeries::new(ends, 3, 3, BLACK.stroke_width(1)))?;
        }
        for curve in &self.curves {
            let (points, colour) = (|| curve.points.iter().copied(), curve.colour());
            let (line, fill) = (colour.stroke_width(2), colour.filled());
            match curve.dashes() {
                (_, 0) => plot.draw_series(LineSeries::new(points(), line)),
                (dash, gap) => plot.draw_series(DashedLineSeries::new(points(), dash, gap, line)),
            }?;
            match curve.marker() {
                "" => continue,
                "●" => plot.draw_series(points().map(|at| Circle::new(at, 3, fill))),
                "▲" => plot.draw_series(points().map(|at| TriangleMarker::new(at, 5, fill))),
                "■" => plot.draw_series(
                    points()
                        .map(|at| EmptyElement::at(at) + Rectangle::new([(-3, -3), (3, 3)], fill)),
                ),
                _ => plot.draw_series(points().map(|at| Cross::new(at, 3, line))),
            }?;
        }
        area.present()?;
        drop(plot);
        drop(area);
        Ok(svg)
    }
}

//! Line and bar plots, as SVG text.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::Result;

const FONT: &str = "sans-serif";
const PANEL: (u32, u32) = (480, 300);
const LINE_HEIGHT: u32 = 20;
const GRID: RGBColor = RGBColor(225, 225, 225);
/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(150, 150, 150),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub struct Axis {
    label: String,
    is_logarithmic: bool,
}

pub struct Series {
    /// Series of one name share a colour and a line of the legend, across panels.
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

/// One panel of a line plot.
pub struct Lines {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
}

/// Horizontal bars from 0, each with its name and value.
pub struct Bars {
    pub title: String,
    pub unit: String,
    pub bars: Vec<(String, f64)>,
}

impl Axis {
    /// It includes 0.
    pub fn linear(label: impl Into<String>) -> Self {
        Self {
            label: label.into(),
            is_logarithmic: false,
        }
    }

    /// Points at or below 0 are left out.
    pub fn logarithmic(label: impl Into<String>) -> Self {
        Self {
            label: label.into(),
            is_logarithmic: true,
        }
    }

    fn place(&self, value: f64) -> f64 {
        if self.is_logarithmic {
            value.log10()
        } else {
            value
        }
    }

    fn text(&self, place: f64) -> String {
        short(if self.is_logarithmic {
            10_f64.powf(place)
        } else {
            place
        })
    }

    /// Round places that span all of `places`; at least two.
    fn ticks(&self, places: impl Iterator<Item = f64>) -> Vec<f64> {
        let span = places
            .map(|place| (place, place))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (mut low, mut high) = span.unwrap_or((0.0, 1.0));
        let mut step = 1.0;
        if !self.is_logarithmic {
            (low, high) = (low.min(0.0), high.max(0.0));
            let rough = if high > low { (high - low) / 8.0 } else { 1.0 };
            let power = 10_f64.powf(rough.log10().floor());
            let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
            step = steps.find(|step| *step >= rough).unwrap_or(10.0 * power);
        }
        let first = (low / step).floor() as i64;
        let last = ((high / step).ceil() as i64).max(first + 1);
        (first..=last).map(|tick| tick as f64 * step).collect()
    }
}

/// Three significant digits, with k, M or G.
fn short(value: f64) -> String {
    let rounded = |value: f64| format!("{value:.2e}").parse().unwrap_or(value);
    let scales = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let scale = scales
        .into_iter()
        .find(|(scale, _)| rounded(value).abs() >= *scale);
    let (scale, suffix) = scale.unwrap_or((1.0, ""));
    format!("{}{suffix}", rounded(value / scale))
}

/// Draws on a white page of `size`, with `origin` underneath.
fn page(size: (u32, u32), origin: &str, draw: impl FnOnce(&Area) -> Result<()>) -> Result<String> {
    let mut svg = String::new();
    {
        let whole = (size.0, size.1 + LINE_HEIGHT + 4);
        let root = SVGBackend::with_string(&mut svg, whole).into_drawing_area();
        root.fill(&WHITE)?;
        let (body, footer) = root.split_vertically(size.1);
        draw(&body)?;
        footer.draw(&Text::new(origin, (12, 6), (FONT, 14)))?;
        root.present()?;
    }
    Ok(svg)
}

pub(super) fn lines(panels: &[Lines], origin: &str) -> Result<String> {
    let mut names = Vec::new();
    for series in panels.iter().flat_map(|panel| &panel.series) {
        if !names.contains(&&*series.name) {
            names.push(&*series.name);
        }
    }
    let (rows, columns) = (panels.len().div_ceil(2).max(1), panels.len().clamp(1, 2));
    let (width, height) = (PANEL.0 * columns as u32, PANEL.1 * rows as u32);
    let legend_height = LINE_HEIGHT * names.len().div_ceil(columns) as u32;
    page((width, height + legend_height), origin, |area| {
        let (plots, legend) = area.split_vertically(height);
        for (panel, area) in panels.iter().zip(plots.split_evenly((rows, columns))) {
            draw_panel(panel, &names, &area)?;
        }
        for (index, name) in names.iter().enumerate() {
            let x = (index % columns) as i32 * PANEL.0 as i32 + 70;
            let y = (index / columns) as i32 * LINE_HEIGHT as i32 + 8;
            legend.draw(&PathElement::new(
                [(x, y), (x + 24, y)],
                colour(index).stroke_width(3),
            ))?;
            legend.draw(&Text::new(*name, (x + 32, y), beside(HPos::Left)))?;
        }
        Ok(())
    })
}

fn colour(index: usize) -> RGBColor {
    COLOURS[index % COLOURS.len()]
}

fn beside(side: HPos) -> TextStyle<'static> {
    TextStyle::from((FONT, 15)).pos(Pos::new(side, VPos::Center))
}

fn draw_panel(panel: &Lines, names: &[&str], area: &Area) -> Result<()> {
    let places = |series: &Series| -> Vec<(f64, f64)> {
        let places = series
            .points
            .iter()
            .map(|&(x, y)| (panel.x.place(x), panel.y.place(y)));
        places
            .filter(|(x, y)| x.is_finite() && y.is_finite())
            .collect()
    };
    let all = || panel.series.iter().flat_map(places);
    let (xs, ys) = (
        panel.x.ticks(all().map(|it| it.0)),
        panel.y.ticks(all().map(|it| it.1)),
    );
    let (left, right, bottom, top) = (xs[0], xs[xs.len() - 1], ys[0], ys[ys.len() - 1]);
    let mut chart = ChartBuilder::on(area)
        .caption(&panel.title, (FONT, 18))
        .margin(10)
        .margin_right(20)
        .x_label_area_size(38)
        .y_label_area_size(60)
        .build_cartesian_2d(Ticked(left..right, xs), Ticked(bottom..top, ys))?;
    chart
        .configure_mesh()
        .bold_line_style(GRID)
        .label_style((FONT, 14))
        .x_desc(&panel.x.label)
        .y_desc(&panel.y.label)
        .x_label_formatter(&|place| panel.x.text(*place))
        .y_label_formatter(&|place| panel.y.text(*place))
        .draw()?;
    for (order, series) in panel.series.iter().enumerate() {
        let colour = colour(
            names
                .iter()
                .position(|name| *name == series.name)
                .unwrap_or(0),
        );
        // Later dots are smaller, so that series which coincide all show.
        let radius = 2 + (panel.series.len() - 1 - order) as u32 % 4;
        let line = LineSeries::new(places(series), colour.filled().stroke_width(2));
        chart.draw_series(line.point_size(radius))?;
    }
    Ok(())
}

/// A linear range with the given ticks.
struct Ticked(std::ops::Range<f64>, Vec<f64>);

impl Ranged for Ticked {
    type FormatOption = plotters::coord::ranged1d::DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        let share = (value - self.0.start) / (self.0.end - self.0.start);
        from + (share * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: plotters::coord::ranged1d::KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        match hint.weight().allow_light_points() {
            true => Vec::new(),
            false => self.1.clone(),
        }
    }

    fn range(&self) -> std::ops::Range<f64> {
        self.0.clone()
    }
}

pub(super) fn bars(plot: &Bars, origin: &str) -> Result<String> {
    const LONGEST_BAR: f64 = 360.0;
    let letters = plot.bars.iter().map(|(name, _)| name.chars().count());
    let left = 24 + 7 * letters.max().unwrap_or(0) as i32;
    let most = plot
        .bars
        .iter()
        .map(|bar| bar.1)
        .fold(f64::MIN_POSITIVE, f64::max);
    let width = (left as u32 + LONGEST_BAR as u32 + 70).max(640);
    let height = 44 + LINE_HEIGHT * plot.bars.len() as u32;
    page((width, height), origin, |area| {
        let title = format!("{} ({})", plot.title, plot.unit);
        area.draw(&Text::new(title, (12, 10), (FONT, 18)))?;
        for (index, (name, value)) in plot.bars.iter().enumerate() {
            let y = 48 + LINE_HEIGHT as i32 * index as i32;
            let end = left + (value.max(0.0) / most * LONGEST_BAR).round() as i32;
            area.draw(&Text::new(&**name, (left - 8, y), beside(HPos::Right)))?;
            area.draw(&Rectangle::new(
                [(left, y - 7), (end, y + 7)],
                colour(0).filled(),
            ))?;
            area.draw(&Text::new(short(*value), (end + 6, y), beside(HPos::Left)))?;
        }
        Ok(())
    })
}

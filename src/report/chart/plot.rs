//! A chart's frame, axes and series as SVG.
//!
//! Horizontal places are percentages, and paths lie in an inner picture that stretches. So one
//! drawing fits any width, and zoom.js needs to change only that picture's `viewBox`.

use maud::{Html, html};

use super::marks::{Pen, SHADE, path};
use super::scale::{Scale, ends_of};
use super::{Chart, LETTER, Mark, Series, Shape, shortened};

/// The size of the inner picture on a page: fine enough for every point of a zoomed record.
const FLUID_UNITS: [f64; 2] = [200_000.0, 30_000.0];
/// Its units to a pixel in a saved picture.
const SAVED_UNITS: f64 = 20.0;
const RIGHT_MARGIN: f64 = 24.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Width {
    /// That of its place on the page.
    Fluid,
    /// With its margins, this many pixels.
    Within(f64),
}

pub(super) struct Plot<'a> {
    chart: &'a Chart,
    x: Scale,
    y: Scale,
    /// In pixels, unless it is fluid.
    width: Option<f64>,
    pub height: f64,
    /// The room that the axes' labels need beside and below the frame.
    pub left: f64,
    pub below: f64,
    is_saved: bool,
    /// Whether the names of categories stand upright, for want of room.
    is_upright: bool,
}

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// The x and the y values that the axes must cover.
fn extents(chart: &Chart) -> [Vec<f64>; 2] {
    let mut values = [Vec::new(), Vec::new()];
    for series in &chart.series {
        values[0].extend(series.points.iter().map(|point| point[0]));
        values[1].extend(series.points.iter().map(|point| point[1]));
        values[1].extend(series.intervals.iter().flat_map(|interval| &interval[1..]));
    }
    if chart.shape == Shape::Square && !chart.x.may_be_log {
        // The narrower range grows about its middle.
        let ends = [0, 1].map(|axis| ends_of(values[axis].iter().copied()));
        let reach = (ends[0][1] - ends[0][0]).max(ends[1][1] - ends[1][0]) / 2.0;
        for (values, [low, high]) in values.iter_mut().zip(ends) {
            let middle = (low + high) / 2.0;
            values.extend([middle - reach, middle + reach]);
        }
    }
    values
}

impl<'a> Plot<'a> {
    pub fn new(chart: &'a Chart, width: Width) -> Plot<'a> {
        let height = match chart.shape {
            Shape::Plain | Shape::Square => 230.0,
            Shape::Record => 190.0,
            Shape::Small => 130.0,
            Shape::Strip => 100.0,
        };
        let [xs, ys] = extents(chart);
        let mut y = Scale::fit(&chart.y, &ys, 0.05);
        y.mark(&chart.y, (height / 36.0f64).max(4.5));
        // Records stand above each other, and their labels grow when they are zoomed.
        let least_left = if chart.shape.is_zoomable() {
            76.0
        } else {
            58.0
        };
        let left = (y.widest() + 24.0).max(least_left);
        let pixels = match width {
            _ if chart.shape == Shape::Square => Some(height),
            Width::Fluid => None,
            Width::Within(whole) => Some(whole - left - RIGHT_MARGIN),
        };
        let narrowest = pixels.unwrap_or(if chart.shape == Shape::Small {
            170.0
        } else {
            240.0
        });
        let margin = if chart.shape.is_zoomable() { 0.0 } else { 0.05 };
        let mut x = Scale::fit(&chart.x, &xs, margin);
        for count in [7.0, 5.0, 3.5, 2.5] {
            x.mark(&chart.x, count);
            if !x.is_crowded(narrowest) {
                break;
            }
        }
        let is_upright = !chart.x.categories.is_empty() && x.is_crowded(narrowest);
        Plot {
            below: if is_upright { x.widest() + 30.0 } else { 38.0 },
            is_saved: width != Width::Fluid,
            width: pixels,
            chart,
            x,
            y,
            height,
            left,
            is_upright,
        }
    }

    /// The frame, with its top left corner at `corner`. Its labels lie outside it.
    pub fn svg(&self, corner: [f64; 2]) -> Html {
        let [across, down] = self.units();
        let range = |scale: &Scale| format!("{:e} {:e}", scale.low, scale.high);
        let zooms = self.chart.shape.is_zoomable() && !self.is_saved;
        let drawn = || {
            self.chart
                .series
                .iter()
                .zip(Pen::for_each(self.chart))
                .enumerate()
        };
        html! {
            svg.plot x=(corner[0]) y=(corner[1]) height=(self.height) overflow="visible"
                width=(self.width.map_or("100%".into(), |width| width.to_string()))
                data-x=[zooms.then(|| range(&self.x))] data-y=[zooms.then(|| range(&self.y))]
            {
                g.ticks { (self.ticks()) }
                svg.paths width="100%" height="100%" viewBox={"0 0 " (across) " " (down)}
                    preserveAspectRatio="none"
                {
                    @for (_, (series, pen)) in drawn() { (self.area(series, pen)) }
                    @for (i, (series, pen)) in drawn() { (self.lines(i, series, pen)) }
                }
                rect width="100%" height="100%" fill="none" stroke="#6e6e6e" {}
                @if !self.chart.shape.is_zoomable() {
                    @for (i, (series, pen)) in drawn() { (self.markers(i, series, pen)) }
                }
                (self.labels())
            }
        }
    }

    fn units(&self) -> [f64; 2] {
        match self.width.filter(|_| self.is_saved) {
            Some(width) => [width * SAVED_UNITS, self.height * SAVED_UNITS],
            None => FLUID_UNITS,
        }
    }

    /// On a page, the style sheet keeps strokes from stretching.
    fn stroke_units(&self) -> f64 {
        if self.is_saved { SAVED_UNITS } else { 1.0 }
    }

    fn ticks(&self) -> Html {
        let below = self.height + if self.is_upright { 6.0 } else { 15.0 };
        html! {
            @for (share, text) in &self.x.ticks {
                @let x = percent(*share);
                line x1=(x) x2=(x) y2="100%" stroke="#e4e4e4" {}
                @if self.is_upright {
                    svg x=(x) y=(below) overflow="visible" {
                        text y="4" transform="rotate(-90)" text-anchor="end" { (text) }
                    }
                } @else {
                    text x=(x) y=(below) text-anchor="middle" { (text) }
                }
            }
            @for (share, text) in &self.y.ticks {
                @let y = percent(1.0 - share);
                line y1=(y) y2=(y) x2="100%" stroke="#e4e4e4" {}
                text x="-5" y=(y) dy="4" text-anchor="end" { (text) }
            }
        }
    }

    fn labels(&self) -> Html {
        let letters = ((self.height + 50.0) / LETTER) as usize;
        html! {
            text x="50%" y=(self.height + self.below - 6.0) text-anchor="middle" {
                (shortened(&self.chart.x.label, 42))
            }
            text transform="rotate(-90)" x=(-self.height / 2.0) y=(13.0 - self.left)
                text-anchor="middle"
            {
                (shortened(&self.chart.y.label, letters))
            }
        }
    }

    /// Series stand side by side within a category, so that intervals do not hide each other.
    fn shift(&self, i: usize) -> f64 {
        let series = &self.chart.series;
        if self.chart.x.categories.is_empty() || series[i].mark == Mark::Guide {
            return 0.0;
        }
        0.6 * ((i as f64 + 0.5) / series.len() as f64 - 0.5)
    }

    /// A point in the inner picture; `None` if it has no place.
    fn place(&self, x: f64, y: f64) -> Option<[i64; 2]> {
        let [across, down] = self.units();
        let place = [self.x.share(x) * across, (1.0 - self.y.share(y)) * down];
        let is_known = !place.iter().any(|value| value.is_nan());
        is_known.then(|| place.map(|value| value.round() as i64))
    }

    fn area(&self, series: &Series, pen: Pen) -> Html {
        let mut outline = Vec::new();
        if pen.mark == Mark::Shaded {
            let has_gap = |interval: &[f64; 3]| interval.iter().any(|value| value.is_nan());
            for run in series
                .intervals
                .split(has_gap)
                .filter(|run| !run.is_empty())
            {
                outline.extend(run.iter().map(|&[x, low, _]| self.place(x, low)));
                outline.extend(run.iter().rev().map(|&[x, _, high]| self.place(x, high)));
                outline.push(None);
            }
        }
        html! {
            @if !outline.is_empty() {
                path.area d=(path(outline)) fill=(pen.colour) opacity=(SHADE) {}
            }
        }
    }

    fn lines(&self, i: usize, series: &Series, pen: Pen) -> Html {
        let place = |x: f64, y: f64| self.place(x + self.shift(i), y);
        let points = || series.points.iter().map(|&[x, y]| place(x, y));
        let bar = |&[x, low, high]: &[f64; 3]| [place(x, low), place(x, high), None];
        let units = self.stroke_units();
        html! {
            @if pen.mark != Mark::Shaded && !series.intervals.is_empty() {
                g opacity="0.7" { (pen.line(&path(series.intervals.iter().flat_map(bar)), units)) }
            }
            @if pen.mark != Mark::Dots {
                (pen.line(&path(points()), units))
            } @else if self.chart.shape.is_zoomable() {
                // Round caps of lines with no length: dots that move with the zoom.
                path d=(path(points().flat_map(|point| [point, None]))) stroke=(pen.colour)
                    stroke-width=(11.0 * units) stroke-linecap="round" {}
            }
        }
    }

    fn markers(&self, i: usize, series: &Series, pen: Pen) -> Html {
        let radius = if series.points.len() > 40 { 2.0 } else { 3.5 };
        let is_known = |point: &&[f64; 2]| !point[0].is_nan() && !point[1].is_nan();
        html! {
            @if pen.has_dots() {
                g fill=(pen.colour) fill-opacity="0.85" {
                    @for &[x, y] in series.points.iter().filter(is_known) {
                        @let down = (10.0 * self.height * (1.0 - self.y.share(y))).round() / 10.0;
                        (pen.marker(&percent(self.x.share(x + self.shift(i))), down, radius))
                    }
                }
            }
        }
    }
}

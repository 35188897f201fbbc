//! One kind of chart, drawn as SVG: lines, dots and intervals on two labelled axes.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::error::{At, Result};
use crate::table::number;

/// Okabe and Ito's colours, which colour-blind readers tell apart. Marker shapes differ as well.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
const GREY: RGBColor = RGBColor(110, 110, 110);
const WIDTH: i32 = 540;
const FONT: (&str, i32) = ("sans-serif", 16);
/// About the width of a letter in that font.
const LETTER: i32 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Line,
    Dots,
    /// Dots joined by a line.
    Both,
    /// A dashed grey line that the others are read against.
    Guide,
    /// The same as a broad pale line, which shows under a curve that follows it.
    Band,
}

pub(super) struct Series {
    pub name: String,
    pub mark: Mark,
    pub points: Vec<[f64; 2]>,
    /// An x with the low and high y.
    pub intervals: Vec<[f64; 3]>,
}

#[derive(Default)]
pub(super) struct Axis {
    pub label: String,
    /// Logarithmic, if the values are positive and span a factor of 30.
    pub may_be_log: bool,
    /// Names of the positions 0, 1, ...; empty for a numeric axis.
    pub categories: Vec<String>,
}

#[derive(Default)]
pub(super) struct Chart {
    pub title: String,
    /// How to read it.
    pub note: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// Both axes get one scale.
    pub is_square: bool,
}

impl Series {
    pub fn new(
        name: impl ToString,
        mark: Mark,
        points: impl IntoIterator<Item = [f64; 2]>,
    ) -> Series {
        Series {
            name: name.to_string(),
            mark,
            points: points.into_iter().collect(),
            intervals: Vec::new(),
        }
    }
}

impl Axis {
    pub fn linear(label: impl ToString) -> Axis {
        Axis {
            label: label.to_string(),
            ..Default::default()
        }
    }

    pub fn log(label: impl ToString) -> Axis {
        Axis {
            may_be_log: true,
            ..Axis::linear(label)
        }
    }
}

/// The least and the greatest of the values that can be drawn.
fn ends_of(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values
        .filter(|x| x.abs() < 1e300)
        .fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], x| {
            [low.min(x), high.max(x)]
        })
}

/// An axis fitted to its values.
struct Scale {
    is_log: bool,
    low: f64,
    high: f64,
    ticks: Vec<(f64, String)>,
}

impl Scale {
    fn fit(axis: &Axis, values: Vec<f64>) -> Scale {
        let ([least, most], [least_positive, _]) = (
            ends_of(values.iter().copied()),
            ends_of(values.iter().copied().filter(|&x| x > 0.0)),
        );
        let is_log = axis.may_be_log && least >= 0.0 && most > 30.0 * least_positive;
        let [low, high] = match axis.categories.len() {
            0 if is_log => [
                least_positive.log10().max(most.log10() - 20.0),
                most.log10(),
            ],
            0 if least <= most => [least, most],
            count => [-0.4, count as f64 - 0.6],
        };
        let margin = if high - low > 1e-9 * high.abs() {
            0.05 * (high - low)
        } else {
            0.1 * high.abs() + f64::from(high == 0.0)
        };
        let (low, high) = (low - margin, high + margin);
        let rough = (high - low) / 6.0;
        let step = [1.0, 2.0, 5.0, 10.0]
            .map(|factor| factor * 10f64.powf(rough.log10().floor()))
            .into_iter()
            .find(|&step| step >= rough)
            .unwrap_or(rough);
        let step = if is_log { step.max(1.0) } else { step };
        let tick = |i: i64| {
            (
                i as f64 * step,
                number(
                    if is_log {
                        10f64.powf(i as f64 * step)
                    } else {
                        i as f64 * step
                    },
                    Some(10),
                ),
            )
        };
        let named = axis
            .categories
            .iter()
            .enumerate()
            .step_by(axis.categories.len().div_ceil(24).max(1))
            .map(|(i, name)| (i as f64, shortened(name, 16)));
        let ticks = if axis.categories.is_empty() {
            ((low / step).ceil() as i64..=(high / step).floor() as i64)
                .take(12)
                .map(tick)
                .collect()
        } else {
            named.collect()
        };
        Scale {
            is_log,
            low,
            high,
            ticks,
        }
    }

    /// From 0 to 1. What lies beyond, such as zero on a log axis or a diverged error, goes to the edge.
    fn share(&self, value: f64) -> f64 {
        (((if self.is_log {
            value.max(0.0).log10()
        } else {
            value
        }) - self.low)
            / (self.high - self.low))
            .clamp(0.0, 1.0)
    }
}

pub(super) fn shortened(text: &str, most: usize) -> String {
    let text = text.replace(char::is_control, " ");
    if text.chars().count() <= most {
        text
    } else {
        text.chars().take(most - 1).chain(['…']).collect()
    }
}

impl Chart {
    pub fn is_empty(&self) -> bool {
        self.series
            .iter()
            .filter(|series| !matches!(series.mark, Mark::Guide | Mark::Band))
            .flat_map(|series| &series.points)
            .all(|point| point[1].is_nan())
    }

    pub fn svg(&self) -> Result<String> {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let ends = self
            .series
            .iter()
            .flat_map(|series| &series.intervals)
            .flat_map(|interval| [interval[1], interval[2]]);
        let (mut xs, mut ys): (Vec<f64>, Vec<f64>) = (
            points().map(|point| point[0]).collect(),
            points().map(|point| point[1]).chain(ends).collect(),
        );
        if self.is_square {
            // The narrower range grows about its middle.
            let [across, up] = [&xs, &ys].map(|values| ends_of(values.iter().copied()));
            let reach = (across[1] - across[0]).max(up[1] - up[0]) / 2.0;
            for (values, [low, high]) in [(&mut xs, across), (&mut ys, up)]
                .into_iter()
                .filter(|_| !self.x.may_be_log)
            {
                values.extend([-reach, reach].map(|side| (low + high) / 2.0 + side));
            }
        }
        let (x, y) = (Scale::fit(&self.x, xs), Scale::fit(&self.y, ys));
        let length = |text: &str| text.chars().count() as i32 * LETTER;
        let longest = |scale: &Scale| {
            scale
                .ticks
                .iter()
                .map(|tick| length(&tick.1))
                .max()
                .unwrap_or(0)
        };
        let (top, bottom) = (34, 34 + 260);
        let left = if self.is_square {
            140
        } else {
            36 + longest(&y)
        };
        let right = if self.is_square {
            left + bottom - top
        } else {
            WIDTH - 24
        };
        let is_upright = !self.x.categories.is_empty()
            && (longest(&x) + 4) * x.ticks.len() as i32 > right - left;
        let label_line = bottom + if is_upright { longest(&x) + 22 } else { 36 };
        // The legend flows below the chart.
        let (mut cursor, mut legend) = ((16, label_line + 22), Vec::new());
        for (i, series) in self
            .series
            .iter()
            .enumerate()
            .filter(|(_, series)| !series.name.is_empty())
        {
            let name = shortened(&series.name, 60);
            cursor = if cursor.0 + length(&name) + 36 > WIDTH {
                (16, cursor.1 + 18)
            } else {
                cursor
            };
            legend.push((i, cursor, name.clone()));
            cursor.0 += length(&name) + 40;
        }

        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, (WIDTH as u32, cursor.1 as u32 + 14))
            .into_drawing_area();
        let across = |share: f64| left + (share * f64::from(right - left)).round() as i32;
        let down = |share: f64| bottom - (share * f64::from(bottom - top)).round() as i32;
        let draw = || {
            let write = |text: &str, at: (i32, i32), side: HPos, upright: bool| {
                let style = TextStyle::from(FONT.into_font()).pos(Pos::new(side, VPos::Center));
                area.draw_text(
                    text,
                    &if upright {
                        style.transform(FontTransform::Rotate270)
                    } else {
                        style
                    },
                    at,
                )
            };
            let line = |ends: Vec<(i32, i32)>, style: ShapeStyle| {
                area.draw(&PathElement::new(ends, style))
            };
            let (faint, bands) = (
                RGBColor(228, 228, 228).stroke_width(1),
                self.series
                    .iter()
                    .filter(|series| series.mark == Mark::Band)
                    .count(),
            );
            let pen = |i: usize| COLOURS[i.saturating_sub(bands) % COLOURS.len()];
            let marker = |i: usize, (x, y): (i32, i32), r: i32| match i % 4 {
                0 => area.draw(&Circle::new((x, y), r, pen(i).mix(0.85).filled())),
                1 => area.draw(&Rectangle::new(
                    [(x - r, y - r), (x + r, y + r)],
                    pen(i).mix(0.85).filled(),
                )),
                2 => area.draw(&TriangleMarker::new(
                    (x, y),
                    r + 2,
                    pen(i).mix(0.85).filled(),
                )),
                _ => area.draw(&Cross::new((x, y), r, pen(i).stroke_width(2))),
            };
            let trace = |i: usize, places: Vec<(i32, i32)>| match self.series[i].mark {
                Mark::Guide => area.draw(&plotters::element::DashedPathElement::new(
                    places,
                    5,
                    4,
                    GREY.stroke_width(1),
                )),
                Mark::Band => line(places, RGBColor(200, 200, 200).stroke_width(6)),
                Mark::Dots => Ok(()),
                _ => line(places, pen(i).stroke_width(2)),
            };
            area.fill(&WHITE)?;
            write(
                &shortened(&self.title, 74),
                (WIDTH / 2, 16),
                HPos::Center,
                false,
            )?;
            for (value, text) in &x.ticks {
                let at = across((value - x.low) / (x.high - x.low));
                line(vec![(at, top), (at, bottom)], faint)?;
                write(
                    text,
                    (at, bottom + if is_upright { 6 } else { 14 }),
                    if is_upright {
                        HPos::Right
                    } else {
                        HPos::Center
                    },
                    is_upright,
                )?;
            }
            for (value, text) in &y.ticks {
                let at = down((value - y.low) / (y.high - y.low));
                line(vec![(left, at), (right, at)], faint)?;
                write(text, (left - 6, at), HPos::Right, false)?;
            }
            area.draw(&Rectangle::new(
                [(left, top), (right, bottom)],
                GREY.stroke_width(1),
            ))?;
            write(
                &shortened(&self.x.label, 60),
                ((left + right) / 2, label_line),
                HPos::Center,
                false,
            )?;
            write(
                &shortened(&self.y.label, 38),
                (left - 22 - longest(&y), (top + bottom) / 2),
                HPos::Center,
                true,
            )?;
            for (i, series) in self.series.iter().enumerate() {
                // Side by side within a category, so that intervals do not hide each other.
                let is_dodged = !self.x.categories.is_empty() && series.mark != Mark::Guide;
                let shift = if is_dodged {
                    0.6 * ((i as f64 + 0.5) / self.series.len() as f64 - 0.5)
                } else {
                    0.0
                };
                let place = |[a, b]: [f64; 2]| (across(x.share(a + shift)), down(y.share(b)));
                let places: Vec<_> = series
                    .points
                    .iter()
                    .filter(|point| !point[0].is_nan() && !point[1].is_nan())
                    .map(|&point| place(point))
                    .collect();
                for &[at, low, high] in series
                    .intervals
                    .iter()
                    .filter(|interval| !interval.iter().any(|x| x.is_nan()))
                {
                    line(
                        vec![place([at, low]), place([at, high])],
                        pen(i).mix(0.7).stroke_width(2),
                    )?;
                }
                let dots = places
                    .iter()
                    .filter(|_| matches!(series.mark, Mark::Dots | Mark::Both));
                dots.into_iter()
                    .try_for_each(|&at| marker(i, at, if places.len() > 40 { 2 } else { 4 }))?;
                trace(i, places)?;
            }
            for (i, (x, y), name) in legend {
                trace(i, vec![(x, y), (x + 20, y)])?;
                if matches!(self.series[i].mark, Mark::Dots | Mark::Both) {
                    marker(i, (x + 10, y), 4)?;
                }
                write(&name, (x + 25, y), HPos::Left, false)?;
            }
            area.present()
        };
        draw().at("drawing a figure")?;
        drop(area);
        Ok(svg)
    }
}
